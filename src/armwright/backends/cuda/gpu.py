"""Which GPU works on NumPy arrays, and in what precision."""

import re
import reprlib
from dataclasses import dataclass
from typing import Literal

from armwright.backends.precision import Precision, precision_of
from armwright.errors import InputError


@dataclass(frozen=True)
class Gpu:
    """A value for `device=`. The string "cuda:1" is short for `Gpu(1)`."""

    index: int = 0
    dtype: Literal["float64", "float32"] = "float64"  # of the arithmetic; results are float64 either way

    def __post_init__(self) -> None:
        if type(self.index) is not int or self.index < 0:
            raise InputError(f"A GPU's index must be a whole number from 0, not {reprlib.repr(self.index)}.")
        precision_of(self.dtype)

    @property
    def precision(self) -> Precision:
        """The C type of `dtype`."""
        return precision_of(self.dtype)


def as_gpu(device: Gpu | str | None) -> Gpu | None:
    """None for the CPU."""
    if device is None or isinstance(device, Gpu):
        return device
    if not (match := re.fullmatch(r"(cpu)|cuda(?::(\d{1,4}))?", str(device).strip().lower())):
        raise InputError(
            f"device must be 'cpu', 'cuda', 'cuda:N' or an armwright.Gpu, not {reprlib.repr(device)}."
        )
    return None if match[1] else Gpu(int(match[2] or 0))
