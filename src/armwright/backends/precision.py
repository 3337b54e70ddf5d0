"""The floating-point types that back ends compute in, and their constants."""

import math
from dataclasses import dataclass

import numpy as np

from armwright.errors import unknown_name


@dataclass(frozen=True)
class Precision:
    """A floating-point type, as C and NumPy name it."""

    name: str  # of the C type
    suffix: str  # of its constants, and of its functions in <math.h>
    dtype: type[np.float64] | type[np.float32]

    def nearest(self, value: float) -> float:
        """In this type. What is finite stays so, and what is not 0 too: it may guard a division."""
        if not value or not math.isfinite(value):
            return value
        extent = np.finfo(self.dtype)
        return math.copysign(self.dtype(min(max(abs(value), float(extent.tiny)), float(extent.max))), value)

    def literal(self, value: float) -> str:
        """The shortest constant in C that gives the `nearest` number."""
        if not math.isfinite(value):
            macro = "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
            return macro if self.suffix else f"({self.name}){macro}"  # the macros are floats
        return f"{self.dtype(self.nearest(value) + 0.0)!s}{self.suffix}"


DOUBLE = Precision("double", "", np.float64)
FLOAT = Precision("float", "f", np.float32)


def precision_of(dtype: str) -> Precision:
    """By NumPy's name for it."""
    choices = {"float64": DOUBLE, "float32": FLOAT}
    if not isinstance(dtype, str) or dtype not in choices:
        raise unknown_name("dtype", dtype, choices)
    return choices[dtype]


def precision_named(name: str) -> Precision:
    for precision in (DOUBLE, FLOAT):
        if isinstance(name, str) and name == precision.name:
            return precision
    raise unknown_name("precision", name, [DOUBLE.name, FLOAT.name])
