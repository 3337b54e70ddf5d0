"""C's floating-point types, and how their constants are spelt."""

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

    def literal(self, value: float) -> str:
        """The shortest constant that gives the nearest number of this type.

        What is finite stays so, and what is not 0 too: a tiny constant may guard a division.
        """
        if not math.isfinite(value):
            macro = "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
            return macro if self.suffix else f"({self.name}){macro}"  # the macros are floats
        extent = np.finfo(self.dtype)
        size = min(max(abs(value), float(extent.tiny)), float(extent.max)) if value else 0.0
        return f"{'-' if value < 0 else ''}{self.dtype(size)!s}{self.suffix}"


DOUBLE = Precision("double", "", np.float64)
FLOAT = Precision("float", "f", np.float32)


def precision_named(name: str) -> Precision:
    for precision in (DOUBLE, FLOAT):
        if isinstance(name, str) and name == precision.name:
            return precision
    raise unknown_name("precision", name, [DOUBLE.name, FLOAT.name])
