"""What a trajectory asks of an arm, on samples that are dense enough to hold its peaks."""

import copy
import functools
from dataclasses import dataclass, field

import numpy as np

from armwright.errors import InputError
from armwright.model.model import Drives
from armwright.trace import Scalar, any_of, less, maximum, minimum, sqrt, where
from armwright.trajectory.limits import RATES, InfeasibleError, MotionLimits, shown
from armwright.trajectory.payloads import torques_along
from armwright.trajectory.polynomials import (
    derivative,
    each_piece,
    evaluate,
    in_blocks,
    largest,
    padded,
    stretched,
    subdivide,
)
from armwright.trajectory.trajectory import LARGEST_GAP, REST, Trajectory, describe_jump
from armwright.values import Array, set_fields

MOST_SAMPLES = 10_000_000
_SAMPLES_PER_CHANGE = 150  # of one radian in position, or of its own peak in velocity or acceleration
_MOST = 512  # steps in a piece, however much its rates change
_NOISE = 0.0, 0.0, 1e-6  # in q, qd and qdd; rounding puts so much into the quintic between rows at 1 kHz
_FLAT = 1e-6  # a dip that could be no deeper than this is rounding
_STEP = 1e-6  # of the largest: a larger change of velocity or acceleration between pieces is a step


@dataclass(frozen=True, eq=False)
class Samples:
    """Samples at every break, and on both sides of every step and of every reversal under dry friction.

    Of a long motion, only those are kept that tell something.
    """

    limits: MotionLimits
    move: Trajectory
    t: Array
    q: Array
    velocity: Array
    acceleration: Array
    jerk: Array
    steps: Array  # for position, velocity and acceleration × joints: the time of the first, or infinity
    _peaks: dict[str, tuple[Array, Array]] = field(default_factory=dict)

    @staticmethod
    def of(move: Trajectory, limits: MotionLimits) -> "Samples":
        begins, pieces = move.breaks[:-1], move.coefficients
        spans = move.breaks[1:] - begins
        if not spans.all():  # a piece that takes no time is never sampled, unless it is the last
            kept = np.append(spans[:-1] > 0, True)
            begins, spans, pieces = begins[kept], spans[kept], pieces[kept]
        limits, blocks = limits.admitting(pieces[0, 0]), in_blocks(len(pieces))
        peaks, parts, count = functools.reduce(np.maximum, (_peak_rates(pieces[x]) for x in blocks)), [], 0
        for rows in blocks:
            piece, since, steps = _dense_times(begins, spans, pieces, rows, peaks, count)
            t, *states = each_piece(_state, pieces.take(piece, axis=0), begins[piece], since)
            if limits.robot and limits.has_dry_friction:
                times, *states = _with_reversals([t[:, None], *states], limits.robot.model.drives)
                t = times[:, 0]
            q, velocity, acceleration, jerk = states
            part = Samples(limits, move, t, q, velocity, acceleration, jerk, steps)
            if len(blocks) == 1:
                return part
            kept, count = part._telling(), count + len(piece)
            parts.append([t[kept], *(x[kept] for x in states), steps[None]])
        t, q, velocity, acceleration, jerk, steps = map(np.concatenate, zip(*parts, strict=True))
        return Samples(limits, move, t, q, velocity, acceleration, jerk, steps.min(axis=0))

    def _telling(self) -> Array:
        """The rows that hold a peak, and those on both sides of each noticeable change."""
        tool = self.limits.tool_shares(self.q, self.velocity)[:, None]
        columns = np.hstack([self.q, self.velocity, self.acceleration, self.jerk, self.effort, tool])
        rows = [self.spaced(2 * _SAMPLES_PER_CHANGE), columns.argmin(axis=0), columns.argmax(axis=0)]
        for values in self.velocity, self.acceleration, self.effort:
            levels = np.rint(values * (_SAMPLES_PER_CHANGE / (np.abs(values).max() + 1e-3)))
            changes = np.flatnonzero((levels[1:] != levels[:-1]).any(axis=1))
            rows += [changes, changes + 1]
        return np.unique(np.concatenate(rows))

    def against(self, limits: MotionLimits) -> "Samples":
        """For other limits of the same arm, with all that has been worked out."""
        other = copy.copy(self)
        set_fields(other, {"limits": limits.admitting(self.q[0])})
        return other

    @functools.cached_property
    def effort(self) -> Array:
        state = self.q, self.velocity, self.acceleration
        if self.limits.robot and self.move.payloads is not None:
            return torques_along(self.limits.robot, self.move, self.t, *state)
        return self.limits.torques(*state)

    @functools.cached_property
    def _by_joint(self) -> Array:
        return self.q.T.copy()

    @functools.cached_property
    def _travel(self) -> Array:
        """Up to each sample after the first, of whichever joint moves most."""
        return np.abs(self._by_joint[:, 1:] - self._by_joint[:, :-1]).max(axis=0).cumsum()

    def near_dips(self, rows: Array, values: Array) -> Array:
        """The samples to search for the least of a function of position, given its `values` at some `rows`.

        They lie round each dip that could be the deepest, if it were twice as steep as it looks.
        """
        beside = np.concatenate([values[1:2], values, values[-2:-1]])
        lower, higher = np.minimum(beside[:-2], beside[2:]), np.maximum(beside[:-2], beside[2:])
        lowest = values.argmin()
        dips = (values <= lower) & (values - 2.0 * (higher - values) < values[lowest] - _FLAT)
        fine = self.spaced(_SAMPLES_PER_CHANGE)
        return np.concatenate([rows[lowest, None], fine[(dips[:-1] | dips[1:])[rows[1:].searchsorted(fine)]]])

    def spaced(self, density: float) -> Array:
        """The rows of the first and last samples, and of about `density` for each radian or metre between."""
        marks = np.floor(self._travel * density)
        return np.concatenate([[0], (marks[1:] != marks[:-1]).nonzero()[0] + 1, [len(marks)]])

    @functools.cached_property
    def extremes(self) -> tuple[Array, Array]:
        """Each joint's lowest and highest position, and the rows that hold them; both are 2 × joints."""
        by_joint = self._by_joint
        rows = np.array([by_joint.argmin(axis=1), by_joint.argmax(axis=1)])
        return self.q[rows, np.arange(len(by_joint))], rows

    @property
    def overshoot(self) -> float:
        """The furthest that any position is past its limits."""
        return self.limits.overshoot(self.extremes[0]).max()

    @property
    def jump(self) -> str | None:
        """As `describe_jump`."""
        return None if np.isinf(self.steps[0]).all() else describe_jump(self.move)

    def peak(self, quantity: str) -> tuple[Array, Array]:
        """Each joint's largest magnitude, and its time. A step in a rate makes the next one infinite."""
        if quantity not in self._peaks:
            values = np.abs(getattr(self, quantity).T, order="C")
            rows = values.argmax(axis=1)
            peak, time = values[np.arange(len(rows)), rows], self.t[rows]
            if quantity != "velocity":
                step = np.minimum(self.steps[1], self.steps[2]) if quantity == "jerk" else self.steps[1]
                if np.count_nonzero(stepping := step < np.inf):
                    peak[stepping], time[stepping] = np.inf, step[stepping]
            self._peaks[quantity] = peak, time
        return self._peaks[quantity]

    def share(self, quantity: str) -> Array:
        """Each joint's peak over its limit; 0 where that is unknown."""
        limit = getattr(self.limits, quantity)
        if not self.limits.knows(quantity):
            return np.zeros(len(limit))
        return np.divide(self.peak(quantity)[0], limit, out=np.zeros(len(limit)), where=limit < np.inf)

    def usage(self, quantities: tuple[str, ...] = RATES) -> float:
        """The largest share of any of those limits, or of the cap on the tool's speed."""
        return float(max(self.tool_peak()[0], *(self.share(quantity).max() for quantity in quantities)))

    def tool_peak(self) -> tuple[float, float]:
        """The tool's top speed over its cap, and the time of that."""
        if not self.limits.knows("tool_speed"):
            return 0.0, 0.0
        i = (shares := self.limits.tool_shares(self.q, self.velocity)).argmax()
        return float(shares[i]), float(self.t[i])

    def excess(self, what: str, quantities: tuple[str, ...] = RATES, advice: str = "") -> InfeasibleError:
        """The error that names the largest share. `what` is its subject, such as "A move of 2 s"."""
        shares = np.array([self.share(quantity) for quantity in quantities])
        if (tool := self.tool_peak())[0] > shares.max():
            cap, place = self.limits.tool_speed, self._place(tool[1])
            message = (
                f"{what} moves the tool at {tool[0] * cap:.4g} m/s, past its cap of {cap:.4g}, "
                f"{place:.1%} of the way along. {advice}"
            )
            return InfeasibleError(message.strip(), None, place, self.move(tool[1]).q)
        kind, j = map(int, np.unravel_index(shares.argmax(), shares.shape))
        quantity, limits = quantities[kind], self.limits
        peak, time = (values[j] for values in self.peak(quantity))
        unit, limit = limits.unit(quantity, j), getattr(limits, quantity)[j]
        q = self.move(time).q
        return InfeasibleError(
            f"{what} needs {peak:.4g} {unit} of joint {limits.name(j)!r}, whose {quantity} limit is "
            f"{limit:.4g}{limits.origin(quantity, j, limit)}, "
            f"{self._place(time):.1%} of the way along, at q = {shown(q)}. {advice}".strip(),
            limits.name(j),
            self._place(time),
            q,
        )

    def require_positions(self, what: str) -> None:
        if self.overshoot > 0:
            i = self.limits.overshoot(self.q).argmax() // self.move.dof
            (joint, words), place = self.limits.past_limit(self.q[i]), self._place(self.t[i])
            raise InfeasibleError(
                f"{what} has {words}, {place:.1%} of the way along.", joint, place, self.q[i]
            )

    def _place(self, time: float) -> float:
        return float(time / self.move.duration) if self.move.duration else 0.0


def _starts(pieces: Array) -> Array:
    return pieces[:, :3] if pieces.shape[1] >= 3 else padded(pieces, 3)


def _peak_rates(pieces: Array) -> Array:
    """Each joint's largest velocity and acceleration at the start of a piece."""
    peaks = np.abs(_starts(pieces)[:, 1:].transpose(1, 2, 0), order="C").max(axis=2)
    peaks[1] *= 2.0
    return peaks


def _dense_times(
    begins: Array, spans: Array, pieces: Array, block: slice, peaks: Array, earlier: int
) -> tuple[Array, Array, Array]:
    """For one block: each sample's piece and its time since that began, and `Samples.steps`.

    `earlier` counts the samples of the blocks before.
    """
    (order, dof), end, spans = pieces.shape[1:], begins[-1] + spans[-1], spans[block]
    following = _starts(pieces[block.start + 1 : block.stop + 1])
    if (joins := len(following)) < len(spans):
        following = np.concatenate([following, _starts(pieces[:1])])
    counts, stepping, jumps = each_piece(_needs, pieces[block], following, spans, peaks, common=1)
    if earlier + counts.sum() > MOST_SAMPLES:
        raise InputError(
            f"The trajectory needs at least {earlier + counts.sum():.3g} samples to be checked, and the "
            f"limit is {MOST_SAMPLES:,}. Are its positions in radians and metres?"
        )
    steps, rows = np.full((3, dof), np.inf), stepping[:joins].nonzero()[0]
    if len(rows):
        steps = np.where(jumps[rows], begins[block.start + rows + 1, None, None], np.inf).min(axis=0)
        steps[1:][steps[1:] >= end] = np.inf  # to rest, at the end
    # Where cubics join smoothly, the start of one stands for the end of the one before.
    closed = stepping | (order > 4)
    closed[-1] = True
    counts = np.ceil(counts).astype(int)
    piece, share = subdivide(counts + closed)
    return block.start + piece, share * (spans * (counts + closed) / counts)[piece], steps


def _needs(
    _: None, piece: Array, following: Array, span: Scalar, peaks: Array
) -> tuple[Scalar, Scalar, Array]:
    """The steps that a piece needs, whether anything jumps at its end, and what does.

    Between two samples a quantity leaves its chord by its second-order terms, which fall with the square of
    the count. In the torque those include the squares and products of the changes in q, qd and qdd.
    """
    changes, bends, rate = [], [], piece
    for peak, noise in zip((None, *peaks), _NOISE, strict=True):
        sizes = abs(stretched(padded(rate, max(len(rate), 3)), np.array(span)))
        change = sizes[1:].sum(axis=0)  # no smaller than the true change over the piece
        bend = np.array([k * (k - 1) / 2 for k in range(len(sizes))]) @ sizes
        if peak is not None:
            peak = maximum(peak, change / 4.0 ** max(len(rate) - 2, 0))
            floor = 1e-3 * largest(peak) + 1e-5
            change = maximum(change - noise, 0.0) / (largest(peak) + floor)
            bend = maximum(bend - noise, 0.0) / (peak + floor)
        changes.append(largest(change))
        bends.append(largest(bend))
        rate = derivative(rate)
    dq, dv, da = changes
    for_rates = maximum(dv, sqrt(largest([*bends, dq * da])))
    count = maximum(_SAMPLES_PER_CHANGE * dq, minimum(_SAMPLES_PER_CHANGE * for_rates, _MOST))
    jumps = _jumps(piece, following, span, peaks)
    return maximum(count, 1.0 + (len(piece) > 4)), any_of(jumps.flat), jumps


def _jumps(piece: Array, following: Array, span: Scalar, peaks: Array) -> Array:
    """For position, velocity and acceleration × joints: whether it jumps from `piece` to the `following`."""
    ends = evaluate(piece, span)
    least = [0.0, *(_STEP * largest([*peak, *abs(end)]) for peak, end in zip(peaks, ends[1:], strict=True))]
    jumps = abs(np.array(ends) - following * [[1.0], [1.0], [2.0]])
    return less(np.array(least)[:, None] + LARGEST_GAP, jumps)


def _state(_: None, piece: Array, begin: Scalar, since: Scalar) -> tuple[Scalar, Array, Array, Array, Array]:
    q, qd, qdd = evaluate(piece, since)
    return begin + since, q, where(less(REST, abs(qd)), qd, 0.0), qdd, evaluate(derivative(piece), since)[2]


def _with_reversals(columns: list[Array], drives: Drives) -> list[Array]:
    """The samples (t, q, qd, qdd, jerk), with one more on each side where a drive starts, stops or turns."""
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
