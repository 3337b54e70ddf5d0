"""The joints that move one frame: their limits, their turns, and starts spread between them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping

import numpy as np

from armwright.errors import InputError
from armwright.mechanics import kinematics
from armwright.model.model import Model
from armwright.spatial import Transform
from armwright.trace import Scalar, clip, less, rint, where
from armwright.values import Array

TURN = 2 * math.pi
_MARGIN = 1e-12  # rad or m; keeps answers strictly inside the limits


class Chain:
    """Its methods take `x`, the positions of these joints alone, where the robot's take `q`."""

    def __init__(self, model: Model, frame: str | None, held: Mapping[int, Scalar] | None = None) -> None:
        """Joints that are `held`, at those positions, are no part of it."""
        self.held = held or {}
        self.model, self.frame = model, model.frame_name(frame)
        self.indices = model.chain(model.frame(frame).body)
        self.bodies = bodies = [model.bodies[i] for i in self.indices]
        self.joints = sorted({body.coordinate for body in bodies} - set(self.held))
        if not self.joints:
            raise InputError(f"No joint moves the frame {self.frame!r}, so there is nothing to solve for.")
        self.others = sorted(set(range(model.dof)) - set(self.joints))
        lower, upper = model.limits.soft_lower[self.joints], model.limits.soft_upper[self.joints]
        margin = np.minimum(_MARGIN, (upper - lower) / 2)
        self.lower, self.upper = lower + margin, upper - margin

        # A full turn changes nothing, unless the joint or a mimic of it slides or turns by a fraction.
        uneven = {body.coordinate for body in bodies if body.prismatic or body.multiplier % 1}
        self.periodic = np.array([joint not in uneven for joint in self.joints])
        placements = [*(body.placement for body in bodies[1:]), model.frame(frame).placement]
        self.size = float(np.linalg.norm([x.translation for x in placements], axis=1).sum()) or 1.0  # m

        # Starts come from the joint's range, or from one turn of it.
        bounded = np.isfinite(lower) & np.isfinite(upper)
        usual = np.where(model.prismatic[self.joints], 2 * self.size, TURN)
        self.span = np.where(bounded & ~self.periodic, upper - lower, np.minimum(upper - lower, usual))
        self.middle = np.clip(0.0, lower + self.span / 2, upper - self.span / 2)
        self.middle[bounded] = (lower[bounded] + upper[bounded]) / 2

    def __len__(self) -> int:
        return len(self.joints)

    def default_start(self) -> Array:
        """A whole q: these joints in the middle of their ranges, and the others as near 0 as they go."""
        return self.merged(
            self.middle, np.clip(0.0, self.model.limits.soft_lower, self.model.limits.soft_upper)
        )

    def merged(self, x: Array, q: Array | None = None) -> Array:
        """`q` with these joints at `x`."""
        values = [self.held.get(i, 0.0) for i in range(self.model.dof)] if q is None else list(q)
        for joint, position in zip(self.joints, x, strict=True):
            values[joint] = position
        return np.array(values)

    def pose(self, x: Array) -> Transform:
        return kinematics.frame_pose(self.model, self.merged(x), self.frame)

    def jacobian(self, x: Array) -> Array:
        return kinematics.jacobian(self.model, self.merged(x), self.frame)[:, self.joints]

    def off_centre(self, x: Array) -> Array:
        """From -1 to 1 over a joint's range; 0 for a joint that lacks a limit, or any range."""
        width = self.upper - self.lower
        return (x - self.middle) * np.divide(2.0, width, out=np.zeros(len(self)), where=width > 0)

    def whole_turns(self, difference: Array) -> Array:
        """The whole turns nearest to a difference of positions; 0 for joints that are not periodic."""
        return rint(difference * (self.periodic / TURN)) * TURN

    def is_within(self, difference: Array, distance: Scalar) -> Scalar:
        """Whether a difference of positions is that short, but for whole turns."""
        gap = difference - self.whole_turns(difference)
        return less(gap @ gap, distance * distance)

    def nearest_turn(self, x: Array, start: Array, slack: float = 0.0) -> Array:
        """`x` on the turn within limits that is nearest `start`, or else at the limit that it is nearest.

        A position up to `slack` past a limit is put on that limit, and not a turn away.
        """
        # Within half a turn of `centre` lie only positions within limits, or all of them.
        lowest = np.minimum(self.lower - slack + math.pi, self.middle)
        highest = np.maximum(self.upper + slack - math.pi, self.middle)
        centre = clip(start, lowest, highest)
        return clip(x - self.whole_turns(x - centre), self.lower, self.upper)

    def admitted(self, start: Array) -> Array:
        """A user's start within limits: clipped if it is just outside, and else on another turn."""
        return self.nearest_turn(start, start, slack=0.1)

    def restart(self, number: Scalar) -> Array:
        """A point of the Kronecker sequence frac(number · √prime), which fills the ranges evenly."""
        primes = (n for n in itertools.count(2) if all(n % d for d in range(2, math.isqrt(n) + 1)))
        phase = number * (np.sqrt(list(itertools.islice(primes, len(self)))) % 1)
        return self.middle + self.span * (phase - rint(phase))

    def joint_at_limit(self, x: Array) -> Scalar:
        """The index in q of the first joint that is at a limit, or -1."""
        index = -1.0
        for i in reversed(range(len(self))):
            free = less(self.lower[i], x[i]) & less(x[i], self.upper[i])
            index = where(free, index, float(self.joints[i]))
        return index

    def stray_joint(self, q: Array) -> Scalar:
        """The index of the first joint off the chain that is outside its limits, or -1."""
        limits, index = self.model.limits, -1.0
        for joint in reversed(self.others):
            outside = less(q[joint], limits.soft_lower[joint]) | less(limits.soft_upper[joint], q[joint])
            index = where(outside, float(joint), index)
        return index
