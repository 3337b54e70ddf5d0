"""Whether margins and verdicts hold in the simulator. VERDICT_SETUPS=100 gives the figure of the manual."""

import os
import sys
import time
from pathlib import Path

import numpy as np

import armwright as aw
from armwright.studies.controllers import named_controllers
from armwright.studies.soundness import torque_noise
from benchmarks.harness import Row

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from random_loops import grows, random_loop

SETUPS = int(os.environ.get("VERDICT_SETUPS", "6"))
_LAWS = ["pid", "feedforward", "computed-torque", "computed-torque-integral", "adaptive", "sliding-mode"]
_MINUTES = 10


def random_setup(seed):
    """The model, a plant with an unknown payload and maybe elastic drives, and the setup."""
    random = np.random.default_rng([seed, 3])
    arm = aw.load(random.choice(["two_link", "scara", "puma560", "ur5e", "panda"]))
    effort = np.where(np.isfinite(arm.limits.effort), arm.limits.effort, 60.0)
    if geared := random.random() < 0.75:
        shares = random.uniform([0.002, 0.0, 0.0], [0.015, 0.05, 0.04])
        arm = arm.with_drives(
            **dict(zip(("rotor_inertia", "damping", "friction"), np.outer(shares, effort), strict=True))
        )
    plant = arm.with_payload(random.uniform(0.0, 1.0))
    if geared and random.random() < 0.3:
        stiffness = effort * random.uniform(100, 400) * (np.arange(arm.dof) < 3)  # a wrist rings too fast
        plant = plant.with_drives(stiffness=stiffness, spring_damping=1e-3 * stiffness)
    setup = aw.Setup(
        delay=1e-3 * random.integers(5), encoder_step=random.choice([0, 1e-6, 1e-5, 1e-4, 3.8e-4])
    )
    return arm, plant, setup, [str(x) for x in random.choice(_LAWS, 3, replace=False)]


def ten_minutes(seed):
    """The comparison; and how the winner's error and torque noise grow from the first minute to the last.

    Each is that of the worst joint. The run has other noise than the comparison's, and code of its own.
    """
    arm, plant, setup, names = random_setup(seed)
    result = aw.compare(plant, named_controllers(arm, names, setup=setup), setup=setup, tune=seed % 5 == 0)
    if result.winner is None:
        return result, None
    there = result.moves["fast"]
    each_minute = round(30 / there.duration)
    cycle = [there, aw.quintic(there.end, there.start, there.duration)] * each_minute * _MINUTES
    law, setup = result.controllers[result.winner], aw.Setup(**vars(setup) | {"seed": 99})
    run = aw.simulate(
        plant, law, cycle[0].then(*cycle[1:]), setup=setup, on_divergence="mark", optimise=False
    )
    if run.diverged:
        return result, (np.inf, np.inf)
    minutes = np.s_[: len(run.t) // _MINUTES], np.s_[-(len(run.t) // _MINUTES) :]
    errors = [np.sqrt((run.error[x] ** 2).mean(axis=0)).max() for x in minutes]
    noises = [torque_noise(run.tau[x]).max() for x in minutes]
    return result, (errors[1] / errors[0], noises[1] / noises[0])


def run():
    loops = (random_loop(seed) for seed in range(1000))
    held, tried, seconds = 0, 0, []
    while tried < min(30, 2 * SETUPS):
        arm, law, q, setup = loop = next(loops)
        if (margins := aw.margins(arm, law, q, setup=setup)).stable:
            tried += 1
            held += not grows(*loop, 0.975 * margins.delay) and grows(*loop, 1.025 * margins.delay)
    yield Row(f"of {tried} random loops, delay margins that are over 3% off", tried - held, target=0, unit="")

    panda = aw.load("panda")
    for _ in range(5):
        begun = time.perf_counter()
        repr(
            aw.margins(
                panda, aw.ComputedTorque(panda), [0, -0.5, 0, -2, 0, 1.5, 0], setup=aw.Setup(delay=2e-3)
            )
        )
        seconds.append(time.perf_counter() - begun)
    yield Row("panda: delay, gain and phase margins", min(seconds))
    yield Row("panda: the same, with compiling", seconds[0])

    growths = np.array([x for seed in range(SETUPS) if (x := ten_minutes(seed)[1])])
    yield Row(f"of {SETUPS} random setups, those with no sound law", SETUPS - len(growths), unit="")
    for what, worst in zip(("error", "torque noise"), growths.max(axis=0), strict=True):
        yield Row(
            f"the winner's {what} in minute 10 over minute 1, at worst", worst, target=1.1, unit="times"
        )
