"""Collects a simulation's chunks into a `Run`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from armwright.control.controller import State
from armwright.errors import InputError
from armwright.robot.robot import Robot
from armwright.simulation.closed_loop import ClosedLoop, RunInputs
from armwright.simulation.run import Run
from armwright.simulation.stepping import DIVERGED, LoopState, Row, Sample
from armwright.trace.trees import Structure, as_vector, flatten, unflatten, vector_reader
from armwright.values import Array, allocate

MOST_RECORDED = 1_500_000_000  # values: 12 GB
MOST_STEPS = 10_000_000_000
_MOST_FORMS_CACHED = 256


class _Forms(NamedTuple):
    read_state: Callable[[Array], LoopState]
    state_size: int
    sample: Sample
    sample_leaves: list[Any]
    sample_structure: Structure


_known_forms: dict[Structure, _Forms] = {}


def _forms(loop: ClosedLoop) -> _Forms:
    """One run's start, with ones for all numbers, shows the form of the loop's state and of a sample."""
    structure = loop.tree_flatten()[1]
    forms = _known_forms.get(structure)
    if forms is None:
        ones = np.ones(loop.sampled.dof)
        with np.errstate(all="ignore"):
            generator = loop.sampled.generators(np.array(0))
            inputs = RunInputs(
                ones, ones, np.ones(loop.gain_count), np.ones(loop.sampled.own_size), generator
            )
            like = loop.for_run(inputs)
            state = LoopState.start(like, inputs)
            sample = Sample.of(like, state.plant, state.memory, ones)
        forms = _Forms(vector_reader(state), as_vector(state).size, sample, *flatten(sample))
        if len(_known_forms) >= _MOST_FORMS_CACHED:
            _known_forms.clear()
        _known_forms[structure] = forms
    return forms


class Recording:
    def __init__(self, loop: ClosedLoop, batch: tuple[int, ...], samples: int) -> None:
        self._loop, self._batch, self._samples = loop, batch, samples
        self._read_state, size, self.sample_like, leaves, self._structure = _forms(loop)
        self.vector = np.zeros((*batch, size))
        recorded, runs = samples if loop.record else 0, math.prod(batch)
        if samples > MOST_STEPS or max(runs, 1) * recorded * sum(map(np.size, leaves)) > MOST_RECORDED:
            raise InputError(
                f"{runs:,} run(s) of {samples - 1:,} steps are more than the limit of {MOST_RECORDED:,} "
                f"recorded values or {MOST_STEPS:,} steps. Use a larger dt, a shorter run, or record=False."
            )
        self._signals = [allocate((*batch, recorded, *np.shape(leaf))) for leaf in leaves]
        self._q_ref = np.zeros((0, loop.sampled.dof))

    def take(
        self, chunk: Callable[..., tuple[Any, Array]], inputs: RunInputs, rows: Row, steps: slice
    ) -> None:
        """Run one chunk."""
        out = []
        if self._loop.record:
            out = [signal[(*(slice(None),) * len(self._batch), steps)] for signal in self._signals]
            self.record_reference(rows, steps)
        _, self.vector = chunk(*inputs, self.vector, *rows, out=out)

    def record_reference(self, rows: Row, steps: slice) -> None:
        if steps.start == 0:
            self._q_ref = allocate((*rows.q_ref.shape[:-2], self._samples, rows.q_ref.shape[-1]))
        self._q_ref[..., steps, :] = rows.q_ref

    @property
    def diverged(self) -> Array:
        return self.vector[..., DIVERGED] > 0

    def state(self, row: tuple[Any, ...] = ()) -> LoopState:
        return self._read_state(self.vector[row])

    def run(self, plant: Robot) -> Run:
        state, diverged = self.state(), self.diverged
        totals = state.totals
        for row in map(tuple, np.argwhere(diverged) if diverged.any() else []):
            for signal in self._signals:
                signal[row][int(np.asarray(totals.steps)[row]) + 1 :] = np.nan
        sample: Sample = unflatten(self._structure, self._signals)
        steps = (totals.steps + diverged)[..., None]

        def unless_diverged(errors: Array) -> Array:
            return np.where(diverged[..., None], np.inf, errors)

        return Run(
            plant,
            t=np.arange(self._samples if self._loop.record else 0) * self._loop.sampled.dt,
            q=sample.q,
            qd=sample.qd,
            tau=sample.tau,
            q_ref=self._q_ref
            if self._q_ref.shape == sample.q.shape
            else np.broadcast_to(self._q_ref, sample.q.shape),
            q_motor=sample.q if sample.q_motor is None else sample.q_motor,
            measured=sample.measured or State(sample.q, sample.qd),
            contact=np.zeros((*sample.q.shape[:-1], 0, 3)) if sample.contact is None else sample.contact,
            signals=sample.signals,
            memory=state.memory,
            rms_error=unless_diverged(np.sqrt(totals.squared_error / steps)),
            peak_error=unless_diverged(totals.peak_error),
            rms_torque=np.sqrt(totals.squared_torque / steps),
            peak_torque=totals.peak_torque,
            saturation=totals.saturated / steps,
            at_stop=totals.stopped / steps,
            diverged=diverged if diverged.ndim else bool(diverged),
        )
