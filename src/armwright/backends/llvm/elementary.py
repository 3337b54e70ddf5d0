"""Transcendental functions as branch-free polynomials, for scalars and vectors alike."""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from armwright.backends.llvm.builder import Builder, Value

LARGEST_ANGLE = 1e15  # rad; doubles beyond it are over 0.1 rad apart, and their sine is NaN here

_QUARTER_TURN = Fraction("3.14159265358979323846264338327950288419716939937510") / 2
_LN2 = Fraction("0.69314718055994530941723212145817656807550013436026")
# Taylor series in x², cut where the next term is below 1e-16 on the reduced range.
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 8)]  # |x| <= π/4
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(1, 9)]
_ARCTANGENT = [(-1) ** k / (2 * k + 1) for k in range(1, 20)]  # |x| <= tan(π/8)
_EXPONENTIAL = [1 / math.factorial(k) for k in range(1, 14)]  # in x, for |x| <= ln(2) / 2
_AREA_TANGENT = [1 / (2 * k + 1) for k in range(1, 11)]  # |x| <= 0.172


def _split(exact: Fraction, *places: int) -> list[float]:
    """As a sum of numbers that end at these binary places, and a rest. A small k times each is exact."""
    pieces = []
    for place in places:
        pieces.append(round(exact * 2**place) / 2**place)
        exact -= Fraction(pieces[-1])
    return [*pieces, float(exact)]


class _Format(NamedTuple):
    """What the functions need to know of a floating-point type."""

    integer: str  # of the same size
    bits: int
    fraction: int  # bits
    largest_angle: float
    largest_exponent: float  # past it, exp is 0 or infinite
    smallest_normal: float  # or a little more
    quarter_turn: list[float]
    ln2: list[float]
    share_of_terms: float  # of each series

    @property
    def rounder(self) -> float:
        """Adding it rounds to a whole number, which the low bits then hold."""
        return 1.5 * 2.0**self.fraction

    def terms(self, series: list[float]) -> list[float]:
        return series[: math.ceil(self.share_of_terms * len(series))]


_FORMATS = {
    "double": _Format(
        "i64", 64, 52, LARGEST_ANGLE, 750.0, 1e-300, _split(_QUARTER_TURN, 25, 51), _split(_LN2, 32), 1.0
    ),
    "float": _Format("i32", 32, 23, 1e6, 110.0, 1e-37, _split(_QUARTER_TURN, 10, 22), _split(_LN2, 14), 0.5),
}


def _polynomial(b: Builder, coefficients: Sequence[Any], x: Value) -> Any:
    """Estrin's scheme, whose chain of dependent operations is log2(n) long."""
    terms = list(coefficients)
    while len(terms) > 1:
        pairs = [b.add(low, b.mul(high, x)) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms = pairs + terms[2 * len(pairs) :]
        x = b.mul(x, x)
    return terms[0]


def round_to_whole(b: Builder, x: Any) -> Value:
    real = _FORMATS[b.real]
    rounded = b.sub(b.add(x, real.rounder), real.rounder)
    return b.select(b.compare("olt", b.intrinsic("fabs", x), 2.0 ** (real.fraction - 1)), rounded, x)


def sine_and_cosine(b: Builder, angle: Value) -> tuple[Value, Value]:
    real = _FORMATS[b.real]
    whole = functools.partial(b.binary, kind=real.integer)
    # angle = k·π/2 + x
    shifted = b.add(b.mul(angle, 2 / math.pi), real.rounder)
    k = b.sub(shifted, real.rounder)
    x = b.select(b.compare("ole", b.intrinsic("fabs", angle), real.largest_angle), angle, math.nan)
    for piece in real.quarter_turn:
        x = b.sub(x, b.mul(k, piece))
    square = b.mul(x, x)
    sine = b.add(x, b.mul(b.mul(x, square), _polynomial(b, real.terms(_SINE), square)))
    cosine = b.add(1.0, b.mul(square, _polynomial(b, real.terms(_COSINE), square)))

    # An odd k swaps the two; bit 1 of k is the sine's sign, and bit 1 of k + 1 the cosine's.
    quadrant = _bits(b, shifted)
    odd = b.compare("ne", whole("and", quadrant, 1), 0, real.integer)

    def signed(value: Value, turns: Value) -> Value:
        sign_bit = whole("shl", whole("and", turns, 2), real.bits - 2)
        return b.cast("bitcast", whole("xor", _bits(b, value), sign_bit), b.real)

    return (
        signed(b.select(odd, cosine, sine), quadrant),
        signed(b.select(odd, sine, cosine), whole("add", quadrant, 1)),
    )


def arctangent(b: Builder, y: Value, x: Value) -> Value:
    """atan2(y, x), and 0 at the origin."""
    real = _FORMATS[b.real]
    across, up = b.intrinsic("fabs", x), b.intrinsic("fabs", y)
    steep = b.compare("ogt", up, across)
    small, large = b.select(steep, across, up), b.select(steep, up, across)

    # Above tan(π/8), atan t = π/4 + atan((t - 1) / (t + 1)).
    shift = b.compare("ogt", small, b.mul(large, math.tan(math.pi / 8)))
    denominator = b.select(shift, b.add(small, large), b.select(b.compare("oeq", large, 0.0), 1.0, large))
    t = b.div(b.select(shift, b.sub(small, large), small), denominator)
    square = b.mul(t, t)
    angle = b.add(t, b.mul(b.mul(t, square), _polynomial(b, real.terms(_ARCTANGENT), square)))

    angle = b.add(angle, b.select(shift, math.pi / 4, 0.0))
    angle = b.select(steep, b.sub(math.pi / 2, angle), angle)
    angle = b.select(b.compare("olt", x, 0.0), b.sub(math.pi, angle), angle)
    return b.intrinsic("copysign", angle, y)


def _bits(b: Builder, x: Value | float) -> Value:
    return b.cast("bitcast", b.convert(x, b.real), _FORMATS[b.real].integer)


def exponential(b: Builder, x: Value) -> Value:
    real = _FORMATS[b.real]
    whole, most = functools.partial(b.binary, kind=real.integer), real.largest_exponent
    # x = k·ln 2 + r
    x = b.select(b.compare("ogt", b.intrinsic("fabs", x), most), b.intrinsic("copysign", most, x), x)
    shifted = b.add(b.mul(x, 1 / math.log(2)), real.rounder)
    k = b.sub(shifted, real.rounder)
    r = b.sub(b.sub(x, b.mul(k, real.ln2[0])), b.mul(k, real.ln2[1]))
    result = b.add(1.0, b.mul(r, _polynomial(b, real.terms(_EXPONENTIAL), r)))

    # 2^k in two factors, each of which is a normal number.
    exponent = whole("sub", _bits(b, shifted), _bits(b, real.rounder))
    half = whole("ashr", exponent, 1)
    for power in (half, whole("sub", exponent, half)):
        factor = whole("add", whole("shl", power, real.fraction), _bits(b, 1.0))
        result = b.mul(result, b.cast("bitcast", factor, b.real))
    return result


def logarithm(b: Builder, x: Value) -> Value:
    real = _FORMATS[b.real]
    whole = functools.partial(b.binary, kind=real.integer)
    # x = 2^k·m with m in [√½, √2), and ln m = 2 artanh((m - 1) / (m + 1)).
    tiny = b.compare("olt", x, real.smallest_normal)
    bits = _bits(b, b.mul(x, b.select(tiny, 2.0**100, 1.0)))
    power = whole("ashr", whole("sub", bits, _bits(b, math.sqrt(0.5))), real.fraction)
    m = b.cast("bitcast", whole("sub", bits, whole("shl", power, real.fraction)), b.real)
    k = b.sub(b.convert(power, b.real), b.select(tiny, 100.0, 0.0))
    t = b.div(b.sub(m, 1.0), b.add(m, 1.0))
    square = b.mul(t, t)
    area = b.add(t, b.mul(b.mul(t, square), _polynomial(b, real.terms(_AREA_TANGENT), square)))
    result = b.add(b.mul(k, real.ln2[0]), b.add(b.mul(k, real.ln2[1]), b.add(area, area)))
    result = b.select(
        b.compare("ogt", x, 0.0), result, b.select(b.compare("oeq", x, 0.0), -math.inf, math.nan)
    )
    return b.select(b.compare("oeq", x, math.inf), x, result)
