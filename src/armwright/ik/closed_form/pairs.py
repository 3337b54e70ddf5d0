"""Two neighbouring axes in one plane.

They cannot change a point's height, if parallel, or else its distance from their crossing.
So a third joint must get that right on its own, and then the pair can do the rest.
"""

from dataclasses import dataclass, replace

from armwright.ik.closed_form.axes import Angles, JointAxis
from armwright.trace import Scalar
from armwright.values import Array

ROUNDING = 5e-3  # rad, and m for each m of arm; covers a file that writes π as 3.14


@dataclass(frozen=True)
class ParallelPair:
    first: JointAxis
    second: JointAxis

    def prepare(self, angles: Angles, axis: JointAxis, moved: Array, fixed: Array, sign: Scalar) -> None:
        """Turn `moved` about `axis` until the pair could carry it to `fixed`, or back."""
        up = self.first.direction
        angles.project(axis, moved - axis.point, up, up @ (fixed - axis.point), sign)

    def carry(self, angles: Angles, point: Array, wanted: Array, sign: Scalar) -> None:
        """The planar two-link problem."""
        first, second = self.first, self.second
        reach = first.across(wanted - first.point)
        link, forearm = first.across(first.point - second.point), first.across(point - second.point)
        angles.space(second, forearm, link, reach @ reach, sign)
        angles.align(first, second.turned(point, angles[second]) - first.point, reach)


@dataclass(frozen=True)
class CrossingPair:
    first: JointAxis
    second: JointAxis
    centre: Array

    def prepare(self, angles: Angles, axis: JointAxis, moved: Array, fixed: Array, sign: Scalar) -> None:
        radius = fixed - self.centre
        angles.space(axis, moved - axis.point, self.centre - axis.point, radius @ radius, sign)

    def carry(self, angles: Angles, point: Array, wanted: Array, sign: Scalar) -> None:
        self.aim(angles, point - self.centre, wanted - self.centre, sign)

    def aim(self, angles: Angles, vector: Array, wanted: Array, sign: Scalar) -> None:
        angles.swing(self.first, self.second, vector, wanted, sign)
        angles.align(self.first, self.second.rotation(angles[self.second]) @ vector, wanted)


class Survey:
    """Recognises relations between axes, and keeps the largest error that it overlooked in doing so."""

    def __init__(self, size: float) -> None:
        self.size = size  # m
        self.overlooked = 0.0

    def _is_zero(self, value: float) -> bool:
        if value < ROUNDING:
            self.overlooked = max(self.overlooked, value)
        return value < ROUNDING

    def are_parallel(self, a: JointAxis, b: JointAxis) -> bool:
        return self._is_zero(a.tilt(b))

    def are_square(self, a: JointAxis, b: JointAxis) -> bool:
        return self._is_zero(abs(float(a.direction @ b.direction)))

    def lies_on(self, point: Array, axis: JointAxis) -> bool:
        return self._is_zero(axis.distance(point) / self.size)

    def parallel(self, first: JointAxis, second: JointAxis) -> ParallelPair | None:
        if not self.are_parallel(first, second) or first.distance(second.point) < ROUNDING * self.size:
            return None
        return ParallelPair(first, second)

    def crossing(self, first: JointAxis, second: JointAxis) -> CrossingPair | None:
        if first.tilt(second) < ROUNDING or not self.lies_on(centre := second.nearest_to(first), first):
            return None
        return CrossingPair(first, second, centre)


def prepare_backwards(
    pair: ParallelPair | CrossingPair,
    angles: Angles,
    axis: JointAxis,
    point: Array,
    wanted: Array,
    sign: Scalar,
) -> Array:
    """Solve for a joint before the pair, and return where the pair must then carry `point`."""
    pair.prepare(angles, replace(axis, direction=-axis.direction), wanted, point, sign)
    return axis.turned(wanted, -angles[axis])
