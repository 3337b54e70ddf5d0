"""What a trajectory asks of an arm, on samples that are dense enough to hold its peaks."""

import functools
from dataclasses import dataclass

import numpy as np

from armwright.errors import InputError
from armwright.model.model import Drives
from armwright.trajectory.limits import RATES, InfeasibleError, MotionLimits, shown
from armwright.trajectory.polynomials import derivative, stretched, subdivide
from armwright.trajectory.trajectory import LARGEST_GAP, REST, Trajectory
from armwright.values import Array

MOST_SAMPLES = 10_000_000
_SAMPLES_PER_CHANGE = 150  # of one radian in position, or of its own peak in velocity or acceleration
_FEWEST, _MOST = 2, 512  # steps in a piece, however little or much its rates change
_STEP = 1e-6  # of the largest: a larger change of velocity or acceleration between pieces is a step


@dataclass(frozen=True, eq=False)
class Samples:
    """Samples on both sides of every break, and of every reversal of a drive with dry friction."""

    limits: MotionLimits
    move: Trajectory
    t: Array
    q: Array
    velocity: Array
    acceleration: Array

    @staticmethod
    def of(move: Trajectory, limits: MotionLimits) -> "Samples":
        t = _dense_times(move)
        state = move(t)
        columns = [t[:, None], state.q, np.where(np.abs(state.qd) > REST, state.qd, 0.0), state.qdd]
        if limits.robot and limits.robot.model.drives.has("friction", "stiction", "load_friction"):
            columns = _with_reversals(columns, limits.robot.model.drives)
        return Samples(limits, move, columns[0][:, 0], *columns[1:])

    @functools.cached_property
    def effort(self) -> Array:
        return self.limits.torques(self.q, self.velocity, self.acceleration)

    @functools.cached_property
    def jerk(self) -> Array:
        return Trajectory(self.move.breaks, derivative(self.move.coefficients))(self.t).qdd

    def peak(self, quantity: str) -> tuple[Array, Array]:
        """Each joint's largest magnitude, and its time. A step in a rate makes the next one infinite."""
        values = np.abs(getattr(self, quantity).T, order="C")
        peak, time = values.max(axis=1), self.t[values.argmax(axis=1)]
        if quantity != "velocity" and len(self.move.breaks) > 2:
            steps = self._steps[: 2 if quantity == "jerk" else 1].any(axis=0)
            stepping = steps.any(axis=0)
            time = np.where(stepping, self.move.breaks[1 + steps.argmax(axis=0)], time)
            peak = np.where(stepping, np.inf, peak)
        return peak, time

    def share(self, quantity: str) -> Array:
        """Each joint's peak over its limit; 0 where that is unknown."""
        limit = getattr(self.limits, quantity)
        known = np.isfinite(limit)
        if not known.any():
            return np.zeros_like(limit)
        return np.divide(self.peak(quantity)[0], limit, out=np.zeros_like(limit), where=known)

    def usage(self, quantities: tuple[str, ...] = RATES) -> float:
        """The largest share of any of those limits."""
        return float(max(self.share(quantity).max() for quantity in quantities))

    def excess(self, what: str, quantities: tuple[str, ...] = RATES, advice: str = "") -> InfeasibleError:
        """The error that names the largest share. `what` is its subject, such as "A move of 2 s"."""
        shares = np.array([self.share(quantity) for quantity in quantities])
        kind, j = map(int, np.unravel_index(shares.argmax(), shares.shape))
        quantity, limits = quantities[kind], self.limits
        peak, time = (values[j] for values in self.peak(quantity))
        unit, limit = limits.unit(quantity, j), getattr(limits, quantity)[j]
        q = self.move(time).q
        return InfeasibleError(
            f"{what} needs {peak:.4g} {unit} of joint {limits.name(j)!r}, whose {quantity} limit is "
            f"{limit:.4g}, {self._place(time):.1%} of the way along, at q = {shown(q)}. {advice}".strip(),
            limits.name(j),
            self._place(time),
            q,
        )

    def require_positions(self, what: str) -> None:
        overshoot = self.limits.overshoot(self.q)
        if overshoot.max() > 0:
            i = overshoot.argmax() // self.move.dof
            (joint, words), place = self.limits.past_limit(self.q[i]), self._place(self.t[i])
            raise InfeasibleError(
                f"{what} has {words}, {place:.1%} of the way along.", joint, place, self.q[i]
            )

    def _place(self, time: float) -> float:
        return float(time / self.move.duration) if self.move.duration else 0.0

    @functools.cached_property
    def _steps(self) -> Array:
        """For velocity and for acceleration, inner breaks × joints: whether it jumps there."""
        inner = self.move.breaks[1:-1]
        sides = self.move(np.stack([np.nextafter(inner, -np.inf), inner]))
        rates = np.array([sides.qd, sides.qdd])
        least = _STEP * np.abs(rates).max(axis=(1, 2, 3), keepdims=True)[:, 0] + LARGEST_GAP
        inside = (inner > 0) & (inner < self.move.duration)
        return (np.abs(rates[:, 1] - rates[:, 0]) > least) & inside[:, None]


def _dense_times(move: Trajectory) -> Array:
    spans = np.diff(move.breaks)
    position = move.coefficients
    changes = []
    for pieces in (position, velocity := derivative(position), derivative(velocity)):
        sizes = np.abs(stretched(pieces, spans))
        change = sizes[:, 1:].sum(axis=1)  # no smaller than the true change over the piece
        if pieces is not position:
            peak = np.maximum(sizes[:, 0].max(axis=0), change.max(axis=0) / 4.0 ** (sizes.shape[1] - 2))
            change = np.minimum(change / (peak + 1e-3 * peak.max() + 1e-5), _MOST / _SAMPLES_PER_CHANGE)
        changes.append(change.max(axis=1))
    counts = np.maximum(np.ceil(_SAMPLES_PER_CHANGE * np.max(changes, axis=0)), _FEWEST) + 1
    if counts.sum() > MOST_SAMPLES:
        raise InputError(
            f"The trajectory needs {counts.sum():.3g} samples to be checked, and the limit is "
            f"{MOST_SAMPLES:,}. Are its positions in radians and metres?"
        )
    counts = counts.astype(int)
    piece, share = subdivide(counts)
    t = move.breaks[piece] + share * (spans * counts / (counts - 1))[piece]
    last = np.append(np.nextafter(move.breaks[1:-1], 0.0), move.breaks[-1])
    return np.minimum(t, np.maximum(last, move.breaks[:-1])[piece])


def _with_reversals(columns: list[Array], drives: Drives) -> list[Array]:
    """The samples (t, q, qd, qdd), with one more on each side of where a drive starts, stops or turns."""
    v = columns[2] @ drives.coupling.T
    rows, turning = np.nonzero(np.sign(v[:-1]) != np.sign(v[1:]))
    before, after = v[rows, turning], v[rows + 1, turning]
    share = np.repeat(before / (before - after), 2)
    rows, turning = np.repeat(rows, 2), np.repeat(turning, 2)
    added = [x[rows] + share[:, None] * (x[rows + 1] - x[rows]) for x in columns]
    creep = REST * np.sign(np.column_stack([before, after]).ravel())
    error = (added[2] * drives.coupling[turning]).sum(axis=1) - creep
    added[2] -= error[:, None] * drives.uncoupling.T[turning]
    order = np.argsort(rows + share, kind="stable")
    return [
        np.insert(x, rows[order] + 1, more[order], axis=0) for x, more in zip(columns, added, strict=True)
    ]
