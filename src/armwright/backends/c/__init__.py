"""Traced programs as C99 statements, which are CUDA C++ too. The file around them is the caller's."""

from armwright.backends.c.statements import Slot, statements
from armwright.backends.precision import DOUBLE, FLOAT, Precision, precision_named

__all__ = ["DOUBLE", "FLOAT", "Precision", "Slot", "precision_named", "statements"]
