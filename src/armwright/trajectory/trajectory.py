"""The one trajectory type, a piecewise polynomial in each joint, and the ways to make one without limits."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.errors import InputError
from armwright.results import Recorded, Shown
from armwright.trace import Argument, Rows, Scalar, clip, length, less, rint, row, scan, where
from armwright.trajectory.polynomials import evaluate, hermite, in_blocks, padded, stretched, taylor
from armwright.values import Array, as_finite, as_numbers, as_positive, as_whole, common_batch, set_fields

MOST_PIECES = 2_000_000
_PIECES_PER_WAVE, _ORDER = 48, 10  # Taylor's remainder in acceleration is (2π/48)⁸ / 8! = 2e-12

if TYPE_CHECKING:
    from armwright.trajectory.report import TrajectoryReport

REST = 1e-9  # rad/s or m/s; rounding leaves less than this of a velocity that should be 0
LARGEST_GAP = 1e-6  # rad or m, between two pieces that meet
_BUCKETS_PER_PIECE = 4


@dataclass(frozen=True, eq=False)
class Reference:
    """Where the joints should be, and how they should move."""

    q: Array
    qd: Array
    qdd: Array


@dataclass(frozen=True, eq=False, repr=False)
class Trajectory(Shown, Recorded):
    """It starts at time 0, and holds still before that and after its end. It may be a batch of them."""

    breaks: Array  # (..., pieces + 1), s
    coefficients: Array  # (..., pieces, order, dof), of rising powers of the time since the piece began
    # A row for each time from which the tip holds another part, or none: that time, the mass, the centre of
    # mass, and xx, xy, xz, yy, yz, zz of the inertia about that, in the tip's frame.
    payloads: Array | None = None

    def __post_init__(self) -> None:
        breaks, pieces = as_finite("breaks", self.breaks), as_finite("coefficients", self.coefficients)
        if pieces.ndim < 3 or 0 in pieces.shape[-3:] or breaks.shape[-1:] != (pieces.shape[-3] + 1,):
            raise InputError(
                "A trajectory needs breaks of shape (..., pieces + 1) and coefficients of shape "
                f"(..., pieces, order, dof), not {breaks.shape} and {pieces.shape}."
            )
        if np.count_nonzero(breaks[..., 0]) or np.count_nonzero(breaks[..., 1:] < breaks[..., :-1]):
            raise InputError("A trajectory's breaks must start at 0 and rise.")
        common_batch({"breaks": breaks.shape[:-1], "coefficients": pieces.shape[:-3]})
        object.__setattr__(self, "breaks", breaks)
        object.__setattr__(self, "coefficients", pieces)
        if self.payloads is not None:
            rows = as_finite("payloads", self.payloads)
            if rows.shape[1:] != (11,) or (np.diff(rows[:, 0]) < 0).any() or self.batch_shape:
                raise InputError("payloads must be rows of 11 values at rising times, for a single motion.")
            object.__setattr__(self, "payloads", rows)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The leading axes of a batch of motions; () for a single one."""
        return common_batch({"breaks": self.breaks.shape[:-1], "coefficients": self.coefficients.shape[:-3]})

    @property
    def dof(self) -> int:
        """The number of joints."""
        return self.coefficients.shape[-1]

    @property
    def duration(self) -> float:
        """In seconds; an array if the trajectories of a batch were given several."""
        return cast(float, self.breaks[..., -1]) if self.breaks.ndim > 1 else float(self.breaks[-1])

    @property
    def start(self) -> Array:
        """The first position."""
        return self(0.0).q

    @property
    def end(self) -> Array:
        """The last position."""
        return self(self.breaks.max(initial=0.0)).q

    def __call__(self, t: ArrayLike) -> Reference:
        """The results' axes are the trajectory's batch axes, then those of `t`, then the joints."""
        return self._sampler(t)

    def then(self, *others: Trajectory) -> Trajectory:
        """This one followed by the others, each of which must start where the one before it ends."""
        moves = (self, *others)
        for number, (before, move) in enumerate(zip(moves, others, strict=False), start=1):
            if not isinstance(move, Trajectory) or move.dof != self.dof:
                raise InputError(f"Only a trajectory of {self.dof} joints can follow this one, not {move!r}.")
            common_batch({"one trajectory": before.batch_shape, "the next": move.batch_shape})
            if (gaps := np.abs(move.start - before.end)).max(initial=0.0) > LARGEST_GAP:
                raise InputError(
                    f"Trajectory {number} ends {gaps.max():.3g} from where the next starts, in "
                    f"q[{gaps.argmax() % self.dof}]. Put a move between them."
                )
        batch = common_batch({f"trajectory {i}": move.batch_shape for i, move in enumerate(moves, start=1)})
        order = max(move.coefficients.shape[-2] for move in moves)
        breaks, pieces = [np.zeros((*batch, 1))], []
        for move in moves:
            breaks.append(breaks[-1][..., -1:] + move.breaks[..., 1:])
            own = padded(move.coefficients, order)
            pieces.append(np.broadcast_to(own, batch + own.shape[-3:]))
        payloads = [
            move.payloads + np.eye(11)[0] * before.max()
            for move, before in zip(moves, breaks, strict=False)
            if move.payloads is not None
        ]
        held = np.vstack(payloads) if payloads else None
        return Trajectory(np.concatenate(breaks, axis=-1), np.concatenate(pieces, axis=-3), held)

    def rescaled(self, duration: float) -> Trajectory:
        """The same path, evenly sped up or slowed down to take `duration` seconds."""
        old, new = self.breaks[..., -1:], as_positive("duration", duration)
        shares = np.divide(self.breaks, old, out=np.zeros_like(self.breaks), where=old > 0)
        shares[..., -1] = 1.0
        return with_payloads_of(self, Trajectory(shares * new, stretched(self.coefficients, old / new)))

    @functools.cached_property
    def _sampler(self) -> Callable[[ArrayLike], Reference]:
        if self.batch_shape:
            return functools.partial(_sample_batch, self.breaks, self.coefficients)
        context = Rows(self.breaks), Rows(self.coefficients), Rows(_buckets(self.breaks))
        return functools.partial(self._sample_first, Compiled(_sample_one, context, [Argument("t", ())]))

    def _sample_first(self, compiled: Compiled, t: ArrayLike) -> Reference:
        """Once it has compiled, later calls go straight to its native entry."""
        state = compiled(t)
        set_fields(self, {"_sampler": compiled.entry})
        return state

    def __reduce__(self) -> tuple[Any, ...]:
        return Trajectory, (self.breaks, self.coefficients, self.payloads)

    def report(self) -> TrajectoryReport:
        from armwright.trajectory.report import TrajectoryReport

        return TrajectoryReport(self)

    def __repr__(self) -> str:
        size = f"a batch of shape {self.batch_shape}" if self.batch_shape else f"{self.duration:.6g} s"
        return f"<Trajectory of {self.dof} joints: {size}>"


def with_payloads_of(move: Trajectory, retimed: Trajectory) -> Trajectory:
    """`retimed`, with those of `move` at the same shares of its duration."""
    if move.payloads is None:
        return retimed
    rows = move.payloads.copy()
    rows[:, 0] *= retimed.duration / move.duration if move.duration else 0.0
    return Trajectory(retimed.breaks, retimed.coefficients, rows)


def hold(q: ArrayLike, duration: float = 0.0) -> Trajectory:
    """Stand still at `q`, for example as a pause between two moves."""
    seconds = 0.0 if np.array_equal(duration, 0) else as_positive("duration", duration)
    return Trajectory(np.array([0.0, seconds]), np.atleast_1d(as_finite("q", q))[..., None, None, :])


def through(times: Array, *states: Array) -> Trajectory:
    """Cubics through rows of (q, qd), or quintics through rows of (q, qd, qdd), at rising times from 0."""
    if len(times) == 1:
        return hold(states[0][0])
    spans, pieces = np.diff(times), np.empty((len(times) - 1, 2 * len(states), states[0].shape[1]))
    for rows in in_blocks(len(spans)):
        starts, ends = tuple(x[:-1][rows] for x in states), tuple(x[1:][rows] for x in states)
        pieces[rows] = hermite(spans[rows], starts, ends)
    return Trajectory(times, pieces)


def parts_of(move: Trajectory) -> Iterator[tuple[float, Trajectory]]:
    """A long motion in blocks of pieces, each with the time at which it begins."""
    for rows in (blocks := in_blocks(len(move.coefficients))):
        breaks = move.breaks[rows.start : rows.stop + 1]
        yield breaks[0], move if len(blocks) == 1 else Trajectory(breaks - breaks[0], move.coefficients[rows])


def fourier(
    mean: ArrayLike, sines: ArrayLike, cosines: ArrayLike, period: float, cycles: int = 1
) -> Trajectory:
    """q(t) = mean + Σₖ sines[k-1] sin(2πkt/period) + cosines[k-1] cos(2πkt/period), for `cycles` periods.

    `sines` and `cosines` have a row for each harmonic and a column for each joint. The motion starts and
    ends at rest if Σₖ k sines[k-1] = 0.
    """
    centre, a, b = as_finite("mean", mean), as_finite("sines", sines), as_finite("cosines", cosines)
    if centre.ndim != 1 or a.shape != b.shape or a.shape[1:] != centre.shape or not a.size:
        raise InputError(
            "mean must have the shape (joints,), and sines and cosines (harmonics, joints), not "
            f"{centre.shape}, {a.shape} and {b.shape}."
        )
    count, seconds = _PIECES_PER_WAVE * len(a), as_positive("period", period)
    cycles = as_whole("cycles", cycles, 1, MOST_PIECES // count)

    rates = 2j * np.pi * np.arange(1, len(a) + 1) / seconds
    waves = np.exp(np.outer(np.arange(count) * (seconds / count), rates))
    pieces = taylor(*(((waves * rates**k) @ (b - 1j * a)).real for k in range(_ORDER)))
    pieces[:, 0] += centre
    return Trajectory(np.linspace(0.0, cycles * seconds, cycles * count + 1), np.tile(pieces, (cycles, 1, 1)))


def refuse_plan(name: str, value: object) -> None:
    """Say what to pass in place of a `Plan`, known by its move as its class builds on this module."""
    if not callable(value) and isinstance(getattr(value, "move", None), Trajectory):
        raise InputError(f"{name} must be a Trajectory, not a {type(value).__name__}. Pass plan.move.")


def require_single(name: str, move: object, dof: int) -> None:
    """Refuse all but one trajectory of `dof` joints."""
    refuse_plan(name, move)
    if not isinstance(move, Trajectory):
        raise InputError(
            f"{name} must be a Trajectory, such as armwright.spline(waypoints), not {type(move).__name__}."
        )
    if move.batch_shape:
        raise InputError(f"{name} must be one trajectory, not a batch of shape {move.batch_shape}.")
    if move.dof != dof:
        raise InputError(f"{name} has {move.dof} joints, but the robot has {dof}.")


def describe_jump(move: Trajectory) -> str | None:
    """The largest step in position from one piece to the next, in words; None if they all meet."""
    ends = stretched(move.coefficients[:-1], np.diff(move.breaks[:-1])).sum(axis=1)
    gaps = np.abs(move.coefficients[1:, 0] - ends)
    if gaps.max(initial=0.0) <= LARGEST_GAP:
        return None
    piece, joint = np.unravel_index(gaps.argmax(), gaps.shape)
    return f"jumps by {gaps.max():.3g} in q[{joint}] at its time {move.breaks[piece + 1]:g}"


def _buckets(breaks: Array) -> Array:
    """For times near each of some evenly spaced ones: the first piece they can be in, and the first not."""
    count = _BUCKETS_PER_PIECE * (len(breaks) - 1)
    centres, reach = np.linspace(0.0, breaks[-1], count + 1), 0.501 * breaks[-1] / count
    first, last = (np.searchsorted(breaks[1:-1], centres + side, "right") for side in (-reach, reach))
    return np.column_stack([first, last + 1])


def _sample_one(tables: tuple[Any, Any, Any], t: Scalar) -> Reference:
    breaks, coefficients, buckets = tables
    bucket = rint(t * ((length(buckets) - 1.0) / row(breaks, length(coefficients))))
    return _sample(t, breaks, coefficients, *row(buckets, bucket))


def sample_tables(_: None, t: Scalar, breaks: Any, coefficients: Any) -> Reference:
    """The state at `t` of a trajectory that is given as traced tables."""
    return _sample(t, breaks, coefficients, 0.0, length(coefficients))


def _sample_batch(breaks: Array, pieces: Array, t: ArrayLike) -> Reference:
    times = as_numbers("t", t)
    spare = (1,) * times.ndim
    tables = Argument("breaks", (), table=True), Argument("coefficients", pieces.shape[-2:], table=True)
    return Compiled.shared(sample_tables, Argument("t", ()), *tables)(
        times,
        breaks.reshape(*breaks.shape[:-1], *spare, breaks.shape[-1]),
        pieces.reshape(*pieces.shape[:-3], *spare, *pieces.shape[-3:]),
    )


def _sample(t: Scalar, breaks: Any, coefficients: Any, low: Scalar, high: Scalar) -> Reference:
    """The state at `t`, which lies in a piece from `low` up to but not including `high`."""

    def bisect(bounds: tuple[Scalar, Scalar], _: Scalar) -> Any:
        low, high = bounds
        middle = rint((low + high) / 2 - 0.25)
        later = row(breaks, middle) <= t
        low, high = where(later, middle, low), where(later, high, middle)
        return (low, high), None, high - low <= 1

    (piece, _high), _none = scan(bisect, (low, high), high - low - 1)
    end = row(breaks, length(coefficients))
    q, qd, qdd = evaluate(row(coefficients, piece), clip(t, 0.0, end) - row(breaks, piece))
    moving = (t >= 0.0) & (t <= end)
    # The last velocity is made exactly 0, as dry friction would take the sign of its rounding error.
    slowest = where(moving, where(t < end, 0.0, REST), np.inf)
    return Reference(q, where(less(slowest, abs(qd)), qd, 0.0), where(moving, qdd, 0.0))
