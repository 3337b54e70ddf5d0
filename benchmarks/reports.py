"""Pages: the time to write them, and their size."""

import tempfile
from pathlib import Path

import numpy as np

import armwright as aw
from armwright.report.playback import Playback
from armwright.simulation.report import clip_of
from benchmarks.harness import Row, fresh_process, race


def run():
    robot = aw.load("panda")
    comparison = aw.compare(robot)

    def players():
        playback = Playback(robot, len(comparison.runs))
        return "".join(playback.player(clip_of(x)) for x in comparison.runs.values())

    yield Row("playback in the report of compare panda", *race(["players()"], locals(), rounds=3))
    yield Row("playback in the report of compare panda, size", len(players()) / 1e6, unit="MB")

    middle = (robot.limits.lower + robot.limits.upper) / 2
    waves = 0.2 * np.random.default_rng(0).normal(size=(2, 5, robot.dof))
    long = aw.simulate(robot, aw.ComputedTorque(robot), aw.fourier(middle, *waves, 100.0, 10), dt=1e-3)
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "page.html")
        yield Row("page of a million steps, panda", *race(["long.to_html(page)"], locals(), rounds=2))
        yield Row("page of a million steps, panda, size", page.stat().st_size / 1e6, target=10, unit="MB")
        seconds = fresh_process("-m", "armwright", "compare", "panda", "-o", page, runs=3)
        yield Row("armwright compare panda, with its report", seconds, target=3)
