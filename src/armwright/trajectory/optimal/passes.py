"""The two passes over the grid that find the greatest speeds within `SpeedBounds`. Both are traced."""

from typing import Any

from armwright.trace import Scalar, length, less, maximum, minimum, row, scan, where
from armwright.values import Array

_MOST_CROSSINGS = 50


def backward(_: None, caps: Any, ahead: Any, behind: Any) -> Array:
    """The greatest x at the start of each interval from which the end can be reached.

    `caps` is each interval's cap on x₀. Like the result, it runs from the last interval to the first.
    """

    def retreat(state: tuple[Scalar, Scalar], cap: Scalar) -> Any:
        reachable, i = state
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
        return (x0, i - 1.0), x0, False

    return scan(retreat, (0.0, length(caps) - 1.0), caps)[1]


def forward(_: None, ceilings: Any, ahead: Any) -> Array:
    """The greatest x at the end of each interval that can be reached from the start, under its ceiling."""

    def advance(x0: Scalar, rows: tuple[Scalar, Array]) -> Any:
        ceiling, gains = rows
        x1 = maximum(minimum(ceiling, _tightest(list(gains), x0)[0]), 0.0)
        return x1, x1, False

    return scan(advance, 0.0, (ceilings, ahead))[1]


def _tightest(lines: list[Any], x: Scalar) -> tuple[Scalar, ...]:
    """The value, offset and slope of the line that is lowest at `x`; by halves, which the CPU overlaps."""
    if len(lines) == 1:
        offset, slope = lines[0]
        return offset + slope * x, offset, slope
    a, b = _tightest(lines[: len(lines) // 2], x), _tightest(lines[len(lines) // 2 :], x)
    return tuple(where(less(b[0], a[0]), second, first) for first, second in zip(a, b, strict=True))
