"""What a law is told to do in one step: the joints' reference, the time, a preview and a wrench."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from armwright.errors import InputError
from armwright.trace import Scalar, less, maximum, minimum, where
from armwright.trajectory import Reference
from armwright.values import Array, as_finite

MOST_PREVIEWED = 4096  # numbers, which is the tracer's longest row
_EPSILON = 1e-12  # keeps a divisor above 0


@dataclass(frozen=True, eq=False)
class Setpoint(Reference):
    """The `ref` of a law's `step`. A reference function may return one too, to ask for a wrench."""

    _: KW_ONLY
    t: Scalar = 0.0  # s since the law's first step
    # The reference at each of the times in the law's `preview`, with the axes (time, joint).
    ahead: Reference = field(default_factory=lambda: Reference(*np.zeros((3, 0, 0))))
    # That the law's `sensed_frame` should exert, at its origin and in world axes. Empty if none is asked for.
    wrench: Array = field(default_factory=lambda: np.zeros(0))


def as_reference(rows: Array) -> Reference:
    """From the axes (time, derivative, joint), as a preview is stored."""
    return Reference(*rows.swapaxes(0, 1))


def as_rows(ahead: Reference) -> Array:
    return np.stack([ahead.q, ahead.qd, ahead.qdd], axis=-2)


def carried_on(ref: Reference, times: Any) -> Array:
    """A preview's rows where only the present is known: a joint that brakes stops, and any other coasts."""
    braking = where(less(ref.qd * ref.qdd, 0.0), ref.qdd, 0.0)
    stop = where(less(ref.qd * ref.qdd, 0.0), abs(ref.qd) / maximum(abs(braking), _EPSILON), np.inf)
    rows = []
    for time in times:
        t, moving = minimum(stop, time), less(time, stop)
        q = ref.q + t * (ref.qd + 0.5 * t * braking)
        rows.append([q, where(moving, ref.qd + t * braking, 0.0), where(moving, braking, 0.0)])
    return np.array(rows).reshape(len(rows), 3, len(ref.q))


def checked_preview(name: str, preview: Any, dof: int) -> Array:
    times = as_finite(f"{name}.preview", preview)
    if times.ndim != 1 or (times < 0).any():
        raise InputError(f"{name}.preview must list seconds ahead, as in (0.01, 0.02), not {preview!r}.")
    if 3 * dof * len(times) > MOST_PREVIEWED:
        raise InputError(
            f"{name}.preview has {len(times):,} times, and the limit for {dof} joints is "
            f"{MOST_PREVIEWED // (3 * dof):,}."
        )
    return times
