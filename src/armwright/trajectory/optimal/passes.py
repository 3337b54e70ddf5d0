"""The two passes over the grid that find the greatest speeds within `SpeedBounds`. Both are traced."""

from typing import Any

from armwright.trace import Scalar, length, less, local_table, maximum, minimum, row, scan, set_row, where
from armwright.trajectory.optimal.grid import MOST_REFINED
from armwright.values import Array

_MOST_CROSSINGS = 50


def greatest_speeds(_: None, caps: Any, ahead: Any, behind: Any) -> Array:
    """x at the end of each interval. `caps` has each one's caps on x₀ and x₁."""
    ceilings = local_table(MOST_REFINED + 1)  # from the last node to the first
    _backward(caps, ahead, behind, ceilings)

    def advance(state: tuple[Scalar, Scalar], gains: Array) -> Any:
        """As fast as can be reached from the start, under the ceiling."""
        x0, left = state
        x1 = maximum(minimum(row(ceilings, left), _tightest(list(gains), x0)[0]), 0.0)
        return (x1, left - 1.0), x1, False

    return scan(advance, (0.0, length(caps) - 1.0), ahead)[1]


def _backward(caps: Any, ahead: Any, behind: Any, ceilings: Any) -> None:
    """Fill in the greatest x at each node from which the end can be reached."""

    def retreat(reachable: Scalar, step: Scalar) -> Any:
        i = length(caps) - 1.0 - step
        cap = minimum(row(caps, i)[0], row(caps, i - 1.0)[1])
        gains, brakes = row(ahead, i), row(behind, i)

        # Newton's method on x₁ = gain(brake(x₁)), which is concave and piecewise linear, from above.
        def lower(pair: tuple[Scalar, Scalar], _: Scalar) -> Any:
            x1 = pair[1]
            x0, offset, slope = _tightest([(cap, 0.0), *brakes], x1)
            attained, own_offset, own_slope = _tightest(list(gains), x0)
            crossing = (own_offset + own_slope * offset) / (1.0 - own_slope * slope)
            done = (attained >= x1 * (1.0 - 1e-10)) | ~((crossing >= 0.0) & (crossing < x1))
            return (maximum(x0, 0.0), crossing), None, done

        (x0, _x1), _none = scan(lower, (0.0, reachable), _MOST_CROSSINGS)
        set_row(ceilings, step + 1.0, x0)
        return x0, None, False

    scan(retreat, 0.0, length(caps))


def _tightest(lines: list[Any], x: Scalar) -> tuple[Scalar, ...]:
    """The value, offset and slope of the line that is lowest at `x`; by halves, which the CPU overlaps."""
    if len(lines) == 1:
        offset, slope = lines[0]
        return offset + slope * x, offset, slope
    a, b = _tightest(lines[: len(lines) // 2], x), _tightest(lines[len(lines) // 2 :], x)
    return tuple(where(less(b[0], a[0]), second, first) for first, second in zip(a, b, strict=True))
