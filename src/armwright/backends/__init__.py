"""Turns traced programs into native code, and runs it on single states and batches."""

from armwright.backends.batch import get_threads, set_threads
from armwright.backends.compiled import Compiled
from armwright.backends.methods import Call, native

__all__ = ["Call", "Compiled", "get_threads", "native", "set_threads"]
