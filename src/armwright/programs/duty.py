"""What a cycle asks of each drive, against its ratings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.findings import Finding
from armwright.trajectory.checking import TrajectoryCheck
from armwright.trajectory.samples import Samples
from armwright.values import Array, per_joint


@dataclass(frozen=True, eq=False)
class Duty:
    """One value a joint, on the joint's side of its gears. A rating that is unknown is infinite."""

    joint_names: tuple[str, ...]
    rms_torque: Array  # over the whole cycle, with its waits
    rated_torque: Array
    peak_power: Array  # W, mechanical, whether it drives or brakes
    rated_power: Array

    @staticmethod
    def of(
        samples: Samples,
        check: TrajectoryCheck,
        rated_torque: ArrayLike | None,
        rated_power: ArrayLike | None,
    ) -> Duty:
        dof, power = len(check.joint_names), np.abs(samples.effort * samples.velocity).max(axis=0)
        ratings = _rating("rated_torque", rated_torque, dof), _rating("rated_power", rated_power, dof)
        return Duty(check.joint_names, check.rms_effort, ratings[0], power, ratings[1])

    def findings(self) -> Iterator[Finding]:
        """An error for each rating that is exceeded."""
        for code, words, values, ratings in (
            ("rated-torque", "RMS torque", self.rms_torque, self.rated_torque),
            ("rated-power", "peak power", self.peak_power, self.rated_power),
        ):
            for joint, value, rating in zip(self.joint_names, values, ratings, strict=True):
                if value > rating:
                    message = f"The {words} of joint {joint!r} is {value:.4g}; it is rated for {rating:.4g}."
                    yield Finding("error", code, joint, message)


def _rating(name: str, value: ArrayLike | None, dof: int) -> Array:
    ratings = per_joint(name, np.inf if value is None else value, dof, finite=False)
    if ratings.min() <= 0:
        raise InputError(f"{name} must be positive, not {ratings.min():g}.")
    return ratings
