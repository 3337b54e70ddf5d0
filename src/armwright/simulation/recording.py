"""Collects a simulation's stretches into a `Run`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from armwright.control import State
from armwright.errors import InputError
from armwright.robot.robot import Robot
from armwright.simulation.stepping import Loop, Row, Sample
from armwright.simulation.rig import Rig
from armwright.simulation.run import Run
from armwright.trace.trees import Structure, as_vector, flatten, unflatten, vector_reader
from armwright.values import Array, allocate

MOST_RECORDED = 1_500_000_000  # values: 12 GB
MOST_STEPS = 10_000_000_000
_FORMS_KEPT = 256


class _Forms(NamedTuple):
    read_loop: Callable[[Array], Loop]
    loop_size: int
    sample: Sample
    sample_leaves: list[Any]
    sample_structure: Structure


_known_forms: dict[Structure, _Forms] = {}


def _forms(rig: Rig) -> _Forms:
    """One run's start, with ones for all numbers, shows the form of the loop's state and of a sample."""
    structure = rig.tree_flatten()[1]
    forms = _known_forms.get(structure)
    if forms is None:
        ones = np.ones(rig.plant.model.dof)
        with np.errstate(all="ignore"):
            like = rig.for_run(ones, np.ones(sum(rig.gain_sizes)), np.ones(len(rig.varied)))
            loop = Loop.start(like, ones, ones)
            sample = Sample.of(like, loop.plant, loop.electronics, ones)
        forms = _Forms(vector_reader(loop), as_vector(loop).size, sample, *flatten(sample))
        if len(_known_forms) >= _FORMS_KEPT:
            _known_forms.clear()
        _known_forms[structure] = forms
    return forms


class Recording:
    def __init__(self, rig: Rig, batch: tuple[int, ...], samples: int) -> None:
        self._rig, self._batch, self._samples = rig, batch, samples
        self._read_loop, size, self.sample_like, leaves, self._structure = _forms(rig)
        self.vector = np.zeros((*batch, size))
        kept, runs = samples if rig.record else 0, math.prod(batch)
        if samples > MOST_STEPS or max(runs, 1) * kept * sum(map(np.size, leaves)) > MOST_RECORDED:
            raise InputError(
                f"{runs:,} run(s) of {samples - 1:,} steps are more than the limit of {MOST_RECORDED:,} "
                f"recorded values or {MOST_STEPS:,} steps. Use a larger dt, a shorter run, or record=False."
            )
        self._signals = [allocate((*batch, kept, *np.shape(leaf))) for leaf in leaves]
        self._q_ref = np.zeros((0, rig.plant.model.dof))

    def take(self, loop: Any, given: tuple[Array, ...], rows: Row, steps: slice) -> None:
        """Run one stretch."""
        out = []
        if self._rig.record:
            out = [signal[(*(slice(None),) * len(self._batch), steps)] for signal in self._signals]
            self.keep_reference(rows, steps)
        self.vector = loop(*given, self.vector, *rows, out=out)[1]

    def keep_reference(self, rows: Row, steps: slice) -> None:
        if steps.start == 0:
            self._q_ref = allocate((*rows.q_ref.shape[:-2], self._samples, rows.q_ref.shape[-1]))
        self._q_ref[..., steps, :] = rows.q_ref

    def loop(self, row: tuple[Any, ...] = ()) -> Loop:
        return self._read_loop(self.vector[row])

    def run(self, plant: Robot) -> Run:
        loop = self.loop()
        totals, diverged = loop.totals, np.asarray(loop.totals.diverged) > 0
        for row in map(tuple, np.argwhere(diverged) if diverged.any() else []):
            for signal in self._signals:
                signal[row][int(np.asarray(totals.steps)[row]) + 1 :] = np.nan
        sample: Sample = unflatten(self._structure, self._signals)
        steps = (totals.steps + diverged)[..., None]

        def unless_diverged(errors: Array) -> Array:
            return np.where(diverged[..., None], np.inf, errors)

        return Run(
            plant,
            t=np.arange(self._samples if self._rig.record else 0) * self._rig.dt,
            q=sample.q,
            qd=sample.qd,
            tau=sample.tau,
            q_ref=self._q_ref
            if self._q_ref.shape == sample.q.shape
            else np.broadcast_to(self._q_ref, sample.q.shape),
            q_motor=sample.q if sample.q_motor is None else sample.q_motor,
            measured=sample.measured or State(sample.q, sample.qd),
            signals=sample.signals,
            memory=loop.electronics.memory,
            rms_error=unless_diverged(np.sqrt(totals.squared_error / steps)),
            peak_error=unless_diverged(totals.peak_error),
            rms_torque=np.sqrt(totals.squared_torque / steps),
            peak_torque=totals.peak_torque,
            saturation=totals.saturated / steps,
            at_stop=totals.stopped / steps,
            diverged=diverged if diverged.ndim else bool(diverged),
        )
