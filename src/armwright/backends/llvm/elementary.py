"""Transcendental functions as branch-free polynomials, for scalars and vectors alike."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from armwright.backends.llvm.builder import Builder, Value, constant

LARGEST_ANGLE = 1e15  # rad; doubles beyond it are over 0.1 rad apart, and their sine is NaN here
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which the low bits then hold


def _split_quarter_turn() -> tuple[float, float, float]:
    """π/2 as three doubles. The first two have 26 bits, so k·piece is exact up to 2^27 even without FMA."""
    exact = Fraction("3.14159265358979323846264338327950288419716939937510") / 2
    high = Fraction(round(exact * 2**25), 2**25)
    middle = Fraction(round((exact - high) * 2**51), 2**51)
    return float(high), float(middle), float(exact - high - middle)


_QUARTER_TURN = _split_quarter_turn()
# Taylor series in x², cut where the next term is below 1e-16 on the reduced range.
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 8)]  # |x| <= π/4
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(1, 9)]
_ARCTANGENT = [(-1) ** k / (2 * k + 1) for k in range(1, 20)]  # |x| <= tan(π/8)
_EXPONENTIAL = [1 / math.factorial(k) for k in range(1, 14)]  # in x, for |x| <= ln(2) / 2
_AREA_TANGENT = [1 / (2 * k + 1) for k in range(1, 11)]  # |x| <= 0.172
_LN2 = Fraction("0.69314718055994530941723212145817656807550013436026")
_LN2_HIGH = round(_LN2 * 2**32) / 2**32  # k times it is exact
_LN2_LOW = float(_LN2 - Fraction(_LN2_HIGH))


def _polynomial(b: Builder, coefficients: Sequence[Any], x: Value) -> Any:
    """Estrin's scheme, whose chain of dependent operations is log2(n) long."""
    terms = list(coefficients)
    while len(terms) > 1:
        pairs = [b.add(low, b.mul(high, x)) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms = pairs + terms[2 * len(pairs) :]
        x = b.mul(x, x)
    return terms[0]


def round_to_whole(b: Builder, x: Any) -> Value:
    rounded = b.sub(b.add(x, _ROUNDER), _ROUNDER)
    return b.select(b.compare("olt", b.intrinsic("fabs", x), 2.0**51), rounded, x)


def sine_and_cosine(b: Builder, angle: Value) -> tuple[Value, Value]:
    # angle = k·π/2 + x
    shifted = b.add(b.mul(angle, 2 / math.pi), _ROUNDER)
    k = b.sub(shifted, _ROUNDER)
    x = b.select(b.compare("ole", b.intrinsic("fabs", angle), LARGEST_ANGLE), angle, math.nan)
    for piece in _QUARTER_TURN:
        x = b.sub(x, b.mul(k, piece))
    square = b.mul(x, x)
    sine = b.add(x, b.mul(b.mul(x, square), _polynomial(b, _SINE, square)))
    cosine = b.add(1.0, b.mul(square, _polynomial(b, _COSINE, square)))

    # An odd k swaps the two; bit 1 of k is the sine's sign, and bit 1 of k + 1 the cosine's.
    quadrant = b.cast("bitcast", shifted, "i64")
    odd = b.compare("ne", b.integer("and", quadrant, 1), 0, "i64")

    def signed(value: Value, turns: Value) -> Value:
        sign_bit = b.integer("shl", b.integer("and", turns, 2), 62)
        return b.cast("bitcast", b.integer("xor", b.cast("bitcast", value, "i64"), sign_bit), "double")

    return (
        signed(b.select(odd, cosine, sine), quadrant),
        signed(b.select(odd, sine, cosine), b.integer("add", quadrant, 1)),
    )


def arctangent(b: Builder, y: Value, x: Value) -> Value:
    """atan2(y, x), and 0 at the origin."""
    across, up = b.intrinsic("fabs", x), b.intrinsic("fabs", y)
    steep = b.compare("ogt", up, across)
    small, large = b.select(steep, across, up), b.select(steep, up, across)

    # Above tan(π/8), atan t = π/4 + atan((t - 1) / (t + 1)).
    shift = b.compare("ogt", small, b.mul(large, math.tan(math.pi / 8)))
    denominator = b.select(shift, b.add(small, large), b.select(b.compare("oeq", large, 0.0), 1.0, large))
    t = b.div(b.select(shift, b.sub(small, large), small), denominator)
    square = b.mul(t, t)
    angle = b.add(t, b.mul(b.mul(t, square), _polynomial(b, _ARCTANGENT, square)))

    angle = b.add(angle, b.select(shift, math.pi / 4, 0.0))
    angle = b.select(steep, b.sub(math.pi / 2, angle), angle)
    angle = b.select(b.compare("olt", x, 0.0), b.sub(math.pi, angle), angle)
    return b.intrinsic("copysign", angle, y)


def exponential(b: Builder, x: Value) -> Value:
    # x = k·ln 2 + r. Past ±750 the result is 0 or infinite all the same.
    x = b.select(b.compare("ogt", b.intrinsic("fabs", x), 750.0), b.intrinsic("copysign", 750.0, x), x)
    shifted = b.add(b.mul(x, 1 / math.log(2)), _ROUNDER)
    k = b.sub(shifted, _ROUNDER)
    r = b.sub(b.sub(x, b.mul(k, _LN2_HIGH)), b.mul(k, _LN2_LOW))
    result = b.add(1.0, b.mul(r, _polynomial(b, _EXPONENTIAL, r)))

    # 2^k in two factors, each of which is a normal number.
    whole = b.integer("sub", b.cast("bitcast", shifted, "i64"), b.cast("bitcast", constant(_ROUNDER), "i64"))
    half = b.integer("ashr", whole, 1)
    for power in (half, b.integer("sub", whole, half)):
        result = b.mul(
            result, b.cast("bitcast", b.integer("shl", b.integer("add", power, 1023), 52), "double")
        )
    return result


def logarithm(b: Builder, x: Value) -> Value:
    # x = 2^k·m with m in [√½, √2), and ln m = 2 artanh((m - 1) / (m + 1)).
    tiny = b.compare("olt", x, 1e-300)
    bits = b.cast("bitcast", b.mul(x, b.select(tiny, 2.0**100, 1.0)), "i64")
    power = b.integer("ashr", b.integer("sub", bits, b.cast("bitcast", constant(math.sqrt(0.5)), "i64")), 52)
    m = b.cast("bitcast", b.integer("sub", bits, b.integer("shl", power, 52)), "double")
    k = b.sub(b.convert(power, "double"), b.select(tiny, 100.0, 0.0))
    t = b.div(b.sub(m, 1.0), b.add(m, 1.0))
    square = b.mul(t, t)
    area = b.add(t, b.mul(b.mul(t, square), _polynomial(b, _AREA_TANGENT, square)))
    result = b.add(b.mul(k, _LN2_HIGH), b.add(b.mul(k, _LN2_LOW), b.add(area, area)))
    result = b.select(
        b.compare("ogt", x, 0.0), result, b.select(b.compare("oeq", x, 0.0), -math.inf, math.nan)
    )
    return b.select(b.compare("oeq", x, math.inf), x, result)
