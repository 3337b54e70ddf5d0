"""Timing and reporting that every benchmark shares."""

import functools
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from dataclasses import dataclass
from pathlib import Path

import armwright as aw

ROBOTS = Path(__file__).resolve().parents[2] / "shared" / "robots"
FILES = [Path(word) for word in sys.argv[1:] if Path(word).is_file()]  # for benchmarks that take more robots
_XACROS = {
    "ur10e": ("ur_description/urdf/ur.urdf.xacro", {"name": "ur", "ur_type": "ur10e"}),
    "xarm7": ("xarm_description/urdf/xarm_device.urdf.xacro", {}),
}
_SCRATCH = tempfile.TemporaryDirectory()
_ROUNDS = 15
_SECONDS_PER_ROUND = 0.01


@dataclass(frozen=True)
class Row:
    """A time in seconds, beside a peer's; or, with a `unit`, any other figure.

    `target` is the least ratio of the peer's time to ours or, with no peer, the most that ours may be.
    """

    case: str
    ours: float
    peer: str = ""
    peers: float | None = None
    target: float | None = None
    unit: str = "s"

    def __str__(self):
        line = f"{self.case:<62}{self._shown(self.ours):>11}"
        if self.peers is not None:
            ratio = self.peers / self.ours
            line += f"  {self.peer:<22}{self._shown(self.peers):>10}{ratio:>8.{1 if ratio >= 1 else 3}f}x"
            if self.target:
                line += f"  (target {self.target:g}x){'' if ratio >= self.target else '  MISS'}"
        elif self.target is not None:
            line += f"  (at most {self._shown(self.target)}){'' if self.ours <= self.target else '  MISS'}"
        return line

    def _shown(self, value):
        if self.unit != "s":
            return f"{value:.5g} {self.unit}"
        scale, unit = next((p for p in [(1, "s"), (1e-3, "ms"), (1e-6, "µs")] if value >= p[0]), (1e-9, "ns"))
        return f"{value / scale:.4g} {unit}"


def race(statements, names, rounds=_ROUNDS):
    """Seconds for one run of each statement: the best of several rounds, in which they take turns."""
    timers = [timeit.Timer(statement, globals=names) for statement in statements]
    for timer in timers:
        timer.timeit(2)  # compiles
    counts = [max(1, int(_SECONDS_PER_ROUND / (timer.timeit(3) / 3))) for timer in timers]
    times = [[timer.timeit(n) / n for timer, n in zip(timers, counts, strict=True)] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def timed(function, *arguments, repeats=3, **options):
    """The result, and the least CPU time of a few calls."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = function(*arguments, **options)
        times.append(time.process_time() - start)
    return result, min(times)


def fresh_process(*arguments, runs=5):
    """The best wall time of `python *arguments`."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


@functools.cache
def urdf(folder):
    """Of a folder's robot, or one of `_XACROS` as a file that the peers can read."""
    if folder in _XACROS:
        source, arguments = _XACROS[folder]
        path = Path(_SCRATCH.name, f"{folder}.urdf")
        aw.save(quietly(aw.load, ROBOTS / source, xacro_args=arguments), path)
        return path
    (path,) = (ROBOTS / folder).glob("*.urdf")
    return path


def quietly(function, *arguments, **options):
    with warnings.catch_warnings(action="ignore", category=aw.ArmwrightWarning):
        return function(*arguments, **options)


def load(folder, **options):
    return quietly(aw.load, urdf(folder), **options)
