"""How far a loop is from instability.

Each margin is for the same change in all joints at once. So it is read from the characteristic loci, the
eigenvalues λ(ω) of the open loop: the closed loop turns unstable when one of them is moved onto -1.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from armwright.control.controller import Controller
from armwright.control.default_gains import PERIOD
from armwright.linear.loop import NEUTRAL, LinearLoop, linearise
from armwright.linear.system import Modes
from armwright.results import Judged
from armwright.robot.robot import Robot
from armwright.simulation.setup import IDEAL, Setup
from armwright.values import Array

if TYPE_CHECKING:
    from armwright.linear.report import MarginsReport

_SLOWEST = 1e-2  # rad/s
_PER_DECADE = 20
_ACROSS_A_PEAK = np.array([-8, -3, -1, 0, 1, 3, 8])  # in half-widths
_REFINEMENTS = 4
_ALIASED = 0.2  # rad a period: above it, a delay of part of a period does more than turn the phase
_BRACKETS = np.array([0.7, 0.97, 1.03, 1.3, 2.0, 3.0])  # of the first estimate
_MOST_BRACKETS = 48
_PRECISION = 2e-3


@dataclass(frozen=True, eq=False, repr=False)
class Margins(Judged):
    """Each is worked out when it is first read. An unstable loop has none: 0 s, 0 rad and factors of 1."""

    loop: LinearLoop

    @property
    def stable(self) -> bool:
        """Whether the arm comes back from any small push."""
        return self.loop.stable

    @cached_property
    def delay(self) -> float:
        """How many more seconds of delay the loop bears, in all joints at once."""
        if not self.stable:
            return 0.0
        frequency, lag = self._unit_crossings
        estimate, period = float((lag / frequency).min(initial=np.inf)), self.loop.law.dt
        ringing = self.loop.plant.modes.frequency
        ringing = ringing[ringing * period > _ALIASED]
        delays = estimate * _BRACKETS if (frequency * period > _ALIASED).any() or len(ringing) else []
        if len(ringing):  # what a delay does to such a mode repeats with the mode's own period
            count = min(_MOST_BRACKETS, math.ceil(10 * ringing.max() / ringing.min()))
            delays = np.union1d(delays, np.linspace(0.0, 2 * np.pi / ringing.min(), count + 1)[1:])
        low = 0.0
        for high in filter(lambda x: x <= min(3 * estimate, 30 * period), delays):
            if self.loop.delayed(high).growth() > NEUTRAL:
                while high - low > _PRECISION * high + 1e-9:
                    middle = (low + high) / 2
                    low, high = (
                        (low, middle) if self.loop.delayed(middle).growth() > NEUTRAL else (middle, high)
                    )
                return float(low + high) / 2
            low = high
        return estimate

    @property
    def phase(self) -> float:
        """The least turn of phase, lag or lead, that makes the loop unstable, in rad."""
        lag = self._unit_crossings[1]
        return float(np.minimum(lag, 2 * np.pi - lag).min(initial=np.inf)) if self.stable else 0.0

    @property
    def gain(self) -> float:
        """The factor above 1 on all feedback that makes the loop unstable. A lighter arm does the same."""
        return float(self._critical_gains[self._critical_gains >= 1].min(initial=np.inf))

    @property
    def gain_reduction(self) -> float:
        """The factor below 1 that does so, or 0 if there is none."""
        return float(self._critical_gains[self._critical_gains <= 1].max(initial=0.0))

    @property
    def crossover(self) -> float:
        """The highest frequency at which the loop's gain is 1, in rad/s; 0 if it never is."""
        return float(self._unit_crossings[0].max(initial=0.0))

    @cached_property
    def bandwidth(self) -> Array:
        """For each joint, in rad/s: where it follows its reference by 3 dB less than a slow one.

        No acceleration is fed forward, as a law with an exact model would then follow at any frequency.
        """
        dof = len(self.loop.pose)

        def followed(frequency: Array) -> Array:
            L, moved, sent = self.loop.gains_at(frequency)
            sent = sent[..., :dof] + 1j * frequency[:, None, None] * sent[..., dof : 2 * dof]
            return np.abs((moved @ np.linalg.solve(np.eye(dof) + L, sent)).diagonal(axis1=1, axis2=2))

        gains = followed(self.frequencies)
        level = gains[0] * 10 ** (-3 / 20)
        frequency, joint = _roots(lambda x: followed(x) - level, self.frequencies, gains - level)
        found = np.full(dof, np.inf)
        np.minimum.at(found, joint, frequency)
        return np.where(gains[0] > 0, found, 0.0) * self.stable

    @property
    def modes(self) -> Modes:
        """The closed loop's vibrations. The arm's own are `loop.plant.modes`."""
        return self.loop.closed_loop.modes

    @property
    def relative_gains(self) -> Array:
        """The real part of the plant's G ∘ G⁻ᵀ at `crossover`, which is the identity without coupling."""
        G = self.loop.plant.response(max(self.crossover, _SLOWEST))
        return np.asarray((G * np.linalg.pinv(G).T).real)

    @cached_property
    def weakest_joint(self) -> str:
        """The joint that swings most as the loop turns unstable."""
        loop = self.loop.delayed(1.02 * self.delay if self.delay < 100 * self.loop.law.dt else 0.0)
        rates, swings = loop.closed_modes()
        swings = np.abs(swings[: len(loop.pose)])
        mode = np.argmax(np.where(swings.max(axis=0) > 1e-9, rates.real, -np.inf))
        return loop.robot.joint_names[np.argmax(swings[:, mode])]

    @cached_property
    def frequencies(self) -> Array:
        """Those that are searched, up to Nyquist's: closer where the plant rings, or the delay turns fast."""
        period = self.loop.law.dt
        top = np.pi / period
        grid = np.geomspace(_SLOWEST, top, max(2, math.ceil(_PER_DECADE * math.log10(top / _SLOWEST))))
        turning = np.linspace(0.0, top, 2 + math.ceil(4 * self.loop.delay.max() / period))
        rings, ratio, _ = self.loop.plant.modes
        peaks = rings[:, None] * (1.0 + np.maximum(np.abs(ratio), 1e-3)[:, None] * (_ACROSS_A_PEAK + 0.1))
        peaks = np.abs((peaks.ravel() + top) % (2 * top) - top)  # as the samples show them
        return np.unique(np.clip(np.concatenate([grid, turning, peaks]), _SLOWEST, top))

    @cached_property
    def open_gains(self) -> Array:
        """The open loop's response at `frequencies`."""
        return self.loop.gains_at(self.frequencies)[0]

    @cached_property
    def _loci(self) -> Array:
        return np.linalg.eigvals(self.open_gains)

    @cached_property
    def _unit_crossings(self) -> tuple[Array, Array]:
        """Where |λ| = 1: the frequencies, and the lag that takes each λ to -1."""
        frequency, loci = self._crossings(lambda loci: np.log(np.abs(loci) + 1e-300))
        return frequency, np.angle(-loci) % (2 * np.pi)

    @cached_property
    def _critical_gains(self) -> Array:
        """-1 / λ wherever λ is real and negative, as it may be at either end of the frequencies too."""
        if not self.stable:
            return np.ones(1)
        ends = np.append(np.linalg.eigvals(self.loop.gains_at(np.array([NEUTRAL]))[0]), self._loci[-1])
        loci = np.append(self._crossings(lambda loci: np.sin(np.angle(loci)))[1], ends)
        real = loci[(loci.real < -1e-9) & (np.abs(loci.imag) < -0.02 * loci.real)]
        return np.asarray(np.where(np.abs(real) < 1e6, 1 / np.abs(real), 0.0))

    def _crossings(self, measure: Callable[[Array], Array]) -> tuple[Array, Array]:
        """The frequencies and loci at which `measure` is 0. Sorted by it, each locus is continuous."""

        def loci_at(frequency: Array) -> Array:
            return np.linalg.eigvals(self.loop.gains_at(frequency)[0])

        sampled = np.sort(measure(self._loci))
        frequency, rank = _roots(lambda x: np.sort(measure(loci_at(x))), self.frequencies, sampled)
        loci, rows = loci_at(frequency), np.arange(len(rank))
        return frequency, loci[rows, np.argsort(measure(loci))[rows, rank]]

    def report(self) -> MarginsReport:
        from armwright.linear.report import MarginsReport

        return MarginsReport(self)

    def __repr__(self) -> str:
        if not self.stable:
            return f"<Margins: {'unstable' if self.loop.unstable else 'free'} in {self.weakest_joint!r}>"
        return (
            f"<Margins: stable; delay {1e3 * self.delay:.3g} ms, gain {self.gain:.3g} times, "
            f"phase {math.degrees(self.phase):.3g}°>"
        )


def _roots(function: Callable[[Array], Array], x: Array, values: Array) -> tuple[Array, Array]:
    """Each sign change in a column of `values = function(x)`, by false position in log x; and its column."""
    row, column = np.nonzero((values[:-1] < 0) != (values[1:] < 0))
    ends, heights = np.log([x[row], x[row + 1]]), np.array([values[row, column], values[row + 1, column]])
    each = np.arange(len(row))
    for remaining in reversed(range(_REFINEMENTS + 1)):
        root = ends[0] + (ends[1] - ends[0]) * heights[0] / (heights[0] - heights[1])
        if remaining:
            height = function(np.exp(root))[each, column]
            side = ((height < 0) != (heights[0] < 0)).astype(int)
            ends[side, each], heights[side, each] = root, height
    return np.exp(root), column


def margins(
    plant: Robot, law: Controller | None, q: ArrayLike, dt: float = PERIOD, *, setup: Setup = IDEAL
) -> Margins:
    """Whether `law` holds `plant` at `q`, and how much more delay, gain or phase lag it would bear.

    The loop is that of `linearise`. Its period is the setup's `control_period`, or else `dt`.
    """
    return Margins(linearise(plant, law, q, dt, setup=setup))
