"""What a simulation is given at each step: the reference and the applied wrenches."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.control.controller import Controller
from armwright.control.setpoint import Setpoint, as_rows, checked_preview
from armwright.control.tool_reference import ToolReference
from armwright.errors import InputError
from armwright.simulation.setup import Setup
from armwright.simulation.stepping import Row
from armwright.trajectory import Reference, Trajectory
from armwright.trajectory.trajectory import refuse_plan
from armwright.values import Array, as_finite, as_numbers, as_positive, batch_axes, require_finite

ReferenceFunction = Callable[[Array], Reference]
_NEARLY = 0.05  # of a turn
_PARTS = ("q", "qd", "qdd")


class RowSource:
    """Makes the rows a chunk at a time, in order. Each array's axes are (batch..., time, ...)."""

    def __init__(
        self,
        reference: ReferenceFunction | ArrayLike,
        setup: Setup,
        continuous: Array,
        law: Controller | None,
    ) -> None:
        refuse_plan("reference", reference)
        self._name, self._exerts = type(law).__name__, law is not None and law.exerts_wrench
        times = law.preview if law else ()
        self.preview = checked_preview(self._name, times, len(continuous)) if len(times) else np.zeros(0)
        self._motion = reference if callable(reference) else _standing_at(reference)
        self._setup, self._dof = setup, len(continuous)
        self.first = self._reference(np.zeros(1))
        self._wraps = continuous & (callable(reference) and not isinstance(reference, Trajectory))
        self._last, self._turns = self.first.q, np.zeros(())
        self.batches = {f"reference.{name}": getattr(self.first, name).shape[:-2] for name in _PARTS}
        self.batches["reference.wrench"] = self.first.wrench.shape[:-2]

    def count_steps(self, duration: float | None, dt: float) -> int:
        if duration is None:
            if not isinstance(self._motion, Trajectory | ToolReference):
                raise InputError("Give a duration: only a trajectory has one of its own.")
            duration = np.max(self._motion.duration, initial=dt)
        steps = as_positive("duration", duration) / dt
        return max(1, math.ceil(min(steps, 1e18) - 1e-6))  # 3.2 / 5e-4 is 6400, whichever way it rounds

    def rows(self, t: Array) -> Row:
        ref = self._reference(t)
        q = self._unwrapped(ref.q)
        return Row(q, ref.qd, ref.qdd, self._setup.wrenches_at(t), self._ahead(t, q), ref.wrench)

    def _ahead(self, t: Array, q: Array) -> Array:
        if not len(self.preview):
            return np.zeros((len(t), 0, 3, self._dof))
        ref = self._reference(np.add.outer(t, self.preview).ravel())
        rows = as_rows(Reference(*np.broadcast_arrays(ref.q, ref.qd, ref.qdd)))
        rows = rows.reshape(*rows.shape[:-3], len(t), len(self.preview), 3, self._dof)
        if self._wraps.any():  # each is then taken to be within half a turn of the one before
            now = np.broadcast_to(q[..., None, :], rows[..., :1, 0, :].shape)
            smooth = np.unwrap(np.concatenate([now, rows[..., 0, :]], axis=-2), axis=-2)[..., 1:, :]
            rows[..., 0, :] = np.where(self._wraps, smooth, rows[..., 0, :])
        return rows

    def _unwrapped(self, q: Array) -> Array:
        """A continuous joint that jumps by about a whole turn in one step has only wrapped round."""
        if not self._wraps.any():
            return q
        steps = np.diff(q, axis=-2, prepend=self._last) / (2.0 * np.pi)
        wrapped = self._wraps & (np.abs(np.abs(steps) - 1.0) < _NEARLY)
        turns = self._turns + (np.sign(steps) * wrapped).cumsum(axis=-2)
        self._last, self._turns = q[..., -1:, :], turns[..., -1:, :]
        return np.asarray(q - 2.0 * np.pi * turns)

    def _reference(self, t: Array) -> Setpoint:
        ref: Any = self._motion(t)
        if not all(hasattr(ref, name) for name in _PARTS):
            raise InputError(f"The reference must give an armwright.Reference, not {type(ref).__name__}.")
        arrays = {f"reference.{name}": as_numbers(name, getattr(ref, name)) for name in _PARTS}
        for name, array in arrays.items():
            batch_axes(name, array, (self._dof,))
            batch_axes(name, array, (len(t), self._dof))
            if not isinstance(self._motion, Trajectory):
                require_finite(f"From t = {t[0]:g} s, {name}", array)
        return Setpoint(*arrays.values(), wrench=self._wrench(ref, len(t)))

    def _wrench(self, ref: Reference, count: int) -> Array:
        if not (isinstance(ref, Setpoint) and np.size(ref.wrench)):
            return np.zeros((count, 6 * self._exerts))
        wrench = as_finite("reference.wrench", ref.wrench)
        if not self._exerts and wrench.any():
            raise InputError(f"The reference asks for a wrench, and {self._name} does not control force.")
        wrench = np.broadcast_to(wrench, (count, 6)) if wrench.shape == (6,) else wrench
        batch_axes("reference.wrench", wrench, (count, 6))
        return wrench if self._exerts else np.zeros((count, 0))


def _standing_at(position: ArrayLike) -> ReferenceFunction:
    q = np.atleast_1d(as_finite("reference", position))[..., None, :]

    def motion(t: Array) -> Reference:
        rest = np.zeros((len(t), q.shape[-1]))
        return Reference(q + rest, rest, rest)

    return motion
