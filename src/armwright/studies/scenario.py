"""A whole comparison as plain data: what the command's options and a scenario file both hold."""

from __future__ import annotations

import os
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from armwright import identification
from armwright.backends.cuda.gpu import Gpu
from armwright.control.controller import Controller
from armwright.control.registry import controller_key
from armwright.errors import InputError, unknown_name
from armwright.files import PathLike
from armwright.findings import Finding, messages, warn_of
from armwright.formats.assets import read_bytes
from armwright.formats.reading import is_xacro
from armwright.model.drive import SERVO_TERMS
from armwright.model.parameters import describe_parameters
from armwright.robot.loading import load
from armwright.robot.robot import Robot
from armwright.settings import KINDS, Hardware, StudySettings, Values, read_setting
from armwright.simulation.mujoco_plant import MujocoPlant
from armwright.simulation.servo import Servo
from armwright.simulation.setup import Setup
from armwright.studies.comparison import Comparison, compare
from armwright.studies.controller_files import controller_file
from armwright.studies.controllers import named_controllers
from armwright.studies.gearing import geared
from armwright.studies.model_errors import (
    error_factors,
    fitted_parameters,
    fitted_servos,
    perturbed_parameters,
    read_samples,
)
from armwright.studies.moves import default_moves
from armwright.studies.pressing import ContactComparison, Press, compare_contact
from armwright.studies.tuning import Budget
from armwright.studies.work import as_seed
from armwright.tables.toml import parse_toml
from armwright.trajectory import Trajectory
from armwright.trajectory.exchange import read_trajectory
from armwright.units import check_joint_units
from armwright.values import Array, Progress

VERSION = 1  # of scenario files

# Settings that mean nothing without one of some others.
_NEEDS = {
    "servo_kp": ("servo_kd",),
    "servo_kd": ("servo_kp",),
    "servo_tracks_velocity": ("servo_kp",),
    **dict.fromkeys(("surface_offset", "surface_stiffness", "surface_friction"), ("press",)),
    "torque_budget": ("tune",),
    "noise_budget": ("tune",),
    "trials": ("model_error", "samples", "uncertainty", "position_noise", "velocity_noise"),
    "tolerance": ("trials", "samples", "uncertainty"),
}
_EXCLUDES = {
    "follow": ("start", "goal", "duration"),
    "press": ("follow", "goal", "duration", "tune", "trials", "samples", "uncertainty"),
    "samples": ("model_error",),
    "uncertainty": ("model_error", "samples"),
}
_PLANT_EDITS = (
    *("lock", "gravity", "payload", "gear_ratio", "rotor_inertia", "motor", "drive", "plant_drive"),
    *("plant_payload", "mass_error", "friction_error", "model_error"),
)


@dataclass(frozen=True, kw_only=True)
class Scenario(StudySettings):
    """The fields are the options of `armwright compare` and the keys of a scenario file, in SI units."""

    def overridden(self, changes: Mapping[str, Any]) -> Scenario:
        """Tables are merged. A change also clears the settings that it excludes or that depend on it."""
        cleared = set()
        for name in changes:
            if name not in vars(self):
                raise unknown_name("setting", name, vars(self))
            cleared |= {*_EXCLUDES.get(name, ()), *(key for key, x in _EXCLUDES.items() if name in x)}
            cleared |= {key for key, x in _NEEDS.items() if x == (name,) and changes[name] is False}
        values = {name: getattr(_DEFAULTS, name) for name in cleared}
        return replace(self, **values | _merged({name: getattr(self, name) for name in changes}, changes))

    def prepare(self) -> Study:
        """Read and check every input, but simulate nothing."""
        self._check_combinations()
        model, arm, inputs, gearing = self._arms()
        warn_of(gearing)
        known = _with_terms(arm, self.plant_drive)
        plant, factors = known, error_factors(known, self.mass_error, self.friction_error)
        if self.mass_error or self.friction_error:
            plant = _with_parameters(known, known.parameters * factors)
        plant = _loaded(plant, self.plant_payload)
        parameters = self._trial_parameters(known, plant)
        if self.model_error:
            plant = _with_parameters(plant, perturbed_parameters(plant, self.model_error, 1, self.seed)[0])

        setup = self._setup(plant)
        press = None if self.press is None else self._press(model, self.press)
        named = press.controllers if press else partial(named_controllers, model)
        laws = named(self.controllers, bandwidth=self.bandwidth, dt=self.dt, setup=setup, gains=self.gains)
        moves: dict[str, Trajectory]
        if press:
            moves = {}
        elif self.follow is None:
            moves = default_moves(model, self.start, self.goal, self.duration)
        else:
            moves = {"followed": read_trajectory(self.follow, model)}
        own_file = self.plant is not None and self._is_mjcf_as_it_stands(arm)
        options: CompareOptions = {
            "plant": MujocoPlant(plant, self.plant if own_file else None) if self.mujoco else plant,
            "controllers": laws,
            "moves": moves,
            "dt": self.dt,
            "setup": setup,
            "tune": self.tune and Budget(self.torque_budget, self.noise_budget),
            "parameters": parameters,
            "servos": fitted_servos(known, setup, self.uncertainty, parameters, self.seed),
            "tolerance": self.tolerance,
            "doubts": self.doubts,
        }
        inputs += [
            os.fspath(path)
            for path in (self.follow, self.samples, *map(controller_file, laws))
            if path is not None
        ]
        if self.uncertainty is not None:
            inputs.append(os.fspath(identification.uncertainty_path(self.uncertainty)))
        notes = *self._edits(), *messages(gearing, "warning"), *self._differences(own_file=own_file)
        return Study(options, tuple(inputs), notes, press)

    def run(
        self,
        executor: Executor | None = None,
        progress: Progress | None = None,
        device: Gpu | str | None = None,
    ) -> Comparison:
        """Prepare the study, and run it."""
        return self.prepare().run(executor, progress, device)

    def run_contact(self, progress: Progress | None = None) -> ContactComparison:
        """The same, for a scenario with `press`."""
        return self.prepare().run_contact(progress)

    def _press(self, model: Robot, force: float) -> Press:
        surface = {x: getattr(self, f"surface_{x}") for x in ("offset", "stiffness", "friction")}
        return Press.of(model, force, start=self.start, **surface)

    def _check_combinations(self) -> None:
        for name in filter(self._given, _NEEDS):
            if not any(map(self._given, _NEEDS[name])):
                raise InputError(f"{name} needs {' or '.join(_NEEDS[name])}.")
        for name in filter(self._given, _EXCLUDES):
            if other := next(filter(self._given, _EXCLUDES[name]), None):
                raise InputError(f"Give {name} or {other}, not both.")
        if self.rotor_inertia is not None and "rotor_inertia" in self.motor:
            raise InputError("The motors' rotor inertia is given twice.")

    def _given(self, name: str) -> bool:
        return not np.array_equal(getattr(self, name), getattr(_DEFAULTS, name))

    def _arms(self) -> tuple[Robot, Robot, list[str], list[Finding]]:
        """The controllers' model, the plant before its errors, the files read, and warnings."""
        sources = [self.robot] if self.plant is None else [self.robot, self.plant]
        xacro = [is_xacro(os.fspath(source)) for source in sources]
        arms = [
            load(
                source,
                tip=self.tip if i == 0 else None,
                lock=self.lock if len(sources) == 1 else None,
                gravity=self.gravity,
                xacro_args=(self.arg or None) if xacro[i] or not any(xacro) else None,
                packages=self.package,
            )
            for i, source in enumerate(sources)
        ]
        inputs = [path for arm in arms for path in arm.description.sources]
        if self.plant is not None:
            arms = _matched(arms[0], arms[1], self.lock)
        kinds = {joint.name: joint.kind for arm in arms for joint in arm.description.joints}
        for name, value in vars(self).items():
            check_joint_units(name, value, arms[0].joint_names, kinds)
        motor = dict(self.motor)
        if self.rotor_inertia is not None:
            motor["rotor_inertia"] = self.rotor_inertia
        findings: dict[str, Finding] = {}  # by message, as both arms may give the same
        for i, arm in enumerate(arms):
            arm, warnings = geared(_loaded(arm, self.payload), self.gear_ratio, motor)
            arms[i] = _with_terms(arm, self.drive)
            findings |= {warning.message: warning for warning in warnings}
        return arms[0], arms[-1], inputs, list(findings.values())

    def _trial_parameters(self, known: Robot, plant: Robot) -> Array | None:
        """A file describes the arm before the errors and the payload that only the plant has."""
        if self.samples is not None:
            rows = read_samples(self.samples, known)
            if not 0 < (count := len(rows) if self.trials is None else self.trials) <= len(rows):
                raise InputError(f"{self.samples} has {len(rows)} samples, so it cannot give {count} trials.")
            rows = rows[:count]
        elif self.uncertainty is not None:
            rows = fitted_parameters(known, self.uncertainty, self.trials, self.seed)
        elif self.trials is None:
            return None
        else:
            return perturbed_parameters(plant, self.model_error, self.trials, self.seed)
        added = _loaded(known, self.plant_payload).parameters - known.parameters
        return rows * error_factors(known, self.mass_error, self.friction_error) + added

    def _setup(self, plant: Robot) -> Setup:
        """The plant's own servo acts if it is asked for, if its terms are set here, or for goals only."""
        names = [self.controllers] if isinstance(self.controllers, str) else self.controllers or ()
        servo = None
        if self.servo_kp is not None and self.servo_kd is not None:
            servo = Servo(self.servo_kp, self.servo_kd, tracks_velocity=self.servo_tracks_velocity)
        elif (
            {"servo", "shaped"} & {*map(controller_key, names)}
            or {*SERVO_TERMS} & {*self.drive, *self.plant_drive}
            or (plant.model.drives.take_goals_only and {*map(controller_key, names)} <= {"all"})
        ):
            servo = Servo.of(plant)
        hardware = {each.name: getattr(self, each.name) for each in fields(Hardware)}
        return Setup(**hardware, seed=as_seed(self.seed), servo=servo)

    def _is_mjcf_as_it_stands(self, arm: Robot) -> bool:
        suffix = Path(arm.description.source or "").suffix.lower()
        return self.mujoco and suffix in (".xml", ".mjcf") and not any(map(self._given, _PLANT_EDITS))

    def _edits(self) -> list[str]:
        amounts = {
            "payload": self.payload,
            "gear ratio": self.gear_ratio,
            "motor rotor_inertia": self.rotor_inertia,
            **{f"motor {term}": values for term, values in self.motor.items()},
            **{f"joint {term}": values for term, values in self.drive.items()},
        }
        said = [f"{name} {_shown(values)}" for name, values in amounts.items() if values is not None]
        return [f"Known to the controllers: {'; '.join(said).replace('_', ' ')}."] if said else []

    def _differences(self, *, own_file: bool) -> list[str]:
        engine = "as it stands" if own_file else "from the arm's joints and inertias, without its shapes"
        drives = ", ".join(f"{name} {_shown(value)}" for name, value in self.plant_drive.items())
        draws = "one draw; " + ("each trial is another" if self.trials else "trials would show the spread")
        differences = {
            "plant": f"is read from {self.plant}",
            "mujoco": f"is moved by MuJoCo, {engine}",
            "plant_drive": f"has drives with {drives}".replace("_", " "),
            "mass_error": f"has {100 * self.mass_error:+g}% mass",
            "friction_error": f"has {100 * self.friction_error:+g}% friction",
            "plant_payload": f"carries {_shown(np.ravel(self.plant_payload or 0)[0])} kg more",
            "model_error": f"is off at random by up to {100 * self.model_error:g}% ({draws})",
            "samples": f"takes its parameters from {self.samples} in the trials",
            "uncertainty": f"is drawn from the fit's uncertainty, {self.uncertainty}, in the trials",
        }
        said = [text for name, text in differences.items() if self._given(name)]
        return [f"Unknown to the controllers, the plant {'; '.join(said)}."] if said else []


_DEFAULTS = Scenario(robot="")


class CompareOptions(TypedDict):
    """The arguments of `compare` that a scenario sets."""

    plant: Robot | MujocoPlant
    controllers: dict[str, Controller]
    moves: dict[str, Trajectory]
    dt: float
    setup: Setup
    tune: Budget | bool
    parameters: Array | None
    servos: Servo | None
    tolerance: Values | None
    doubts: bool


@dataclass(frozen=True, eq=False)
class Study:
    """A scenario that is ready to run."""

    options: CompareOptions
    inputs: tuple[str, ...]  # the files that were read
    conditions: tuple[str, ...]  # how the arm and its model were made, in sentences
    press: Press | None = None  # the task, in place of the moves

    def run(
        self,
        executor: Executor | None = None,
        progress: Progress | None = None,
        device: Gpu | str | None = None,
    ) -> Comparison:
        """`compare` on these options."""
        if self.press:
            raise InputError("This scenario presses on a surface, so call run_contact.")
        comparison = compare(**self.options, executor=executor, progress=progress, device=device)
        return replace(comparison, conditions=self.conditions)

    def run_contact(self, progress: Progress | None = None) -> ContactComparison:
        """`compare_contact` on them."""
        if not self.press:
            raise InputError("Give press, the force in N.")
        given = self.options
        task = given["plant"], given["controllers"], self.press
        comparison = compare_contact(*task, dt=given["dt"], setup=given["setup"], progress=progress)
        return replace(comparison, conditions=self.conditions)


def read_scenario(path: PathLike, **overrides: Any) -> Scenario:
    """Paths in the file count from its folder. `overrides` take the place of its settings."""
    source = os.path.expanduser(path)
    values = parse_toml(read_bytes(source), source, "a scenario", VERSION)
    settings: dict[str, Any] = {}
    try:
        for key, value in values.items():
            if (name := key.casefold().replace("-", "_")) not in KINDS:
                raise unknown_name("key", key, KINDS)
            if name in settings:
                raise InputError(f"{name} is given twice.")
            settings[name] = read_setting(KINDS[name], name, value, os.path.dirname(source))
        if "robot" not in settings | overrides:
            raise InputError('the scenario needs a robot, as in robot = "arm.urdf".')
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    settings.setdefault("robot", "")
    return Scenario(**settings).overridden(overrides)


def _matched(model: Robot, plant: Robot, lock: Mapping[str, float]) -> list[Robot]:
    """Both with the same free joints, in the model's order. A lock holds in whichever has the joint."""
    joints = [{joint.name for joint in arm.description.joints} for arm in (model, plant)]
    if unknown := lock.keys() - joints[0] - joints[1]:
        raise unknown_name("joint", min(unknown), sorted(joints[0] | joints[1]))
    model, plant = (
        arm.with_locked({name: q for name, q in lock.items() if name in own})
        for arm, own in zip((model, plant), joints, strict=True)
    )
    lone = {
        side: [name for name in ours.joint_names if name not in theirs.joint_names]
        for side, ours, theirs in (("robot", model, plant), ("plant", plant, model))
    }
    if said := [f"only the {side} has {', '.join(names)}" for side, names in lone.items() if names]:
        raise InputError(
            f"Joints are matched by name, but {' and '.join(said)}. "
            "Rename them, or hold them still with lock=."
        )
    plant = plant.with_joint_order(model.joint_names)
    if (unlike := model.model.prismatic != plant.model.prismatic).any():
        name = model.joint_names[np.argmax(unlike)]
        raise InputError(f"Joint {name!r} turns in one of the two files and slides in the other.")
    return [model, plant.with_tip(model.tip) if model.tip and model.tip in plant.frame_names else plant]


def _loaded(arm: Robot, payload: Values | None) -> Robot:
    """With a mass at the tip, or a mass and its offset, beside any payload that is there."""
    if payload is None:
        return arm
    mass, *centre = np.ravel(payload)
    if len(centre) not in (0, 3):
        raise InputError(f"A payload is a mass, or a mass and the x, y and z of its centre, not {payload}.")
    if arm.model.frame_name() in arm.description.payloads:
        name = f"{arm.tip}_unknown_payload"
        return arm.with_tool((0, 0, 0), name).with_payload(mass, centre or (0, 0, 0)).with_tip(str(arm.tip))
    return arm.with_payload(mass, centre or (0, 0, 0))


def _with_parameters(arm: Robot, parameters: Array) -> Robot:
    """Errors keep a physical link physical. One that the file got wrong has been warned of already."""
    return Robot(describe_parameters(arm.description, arm.model, parameters))


def _with_terms(arm: Robot, terms: Mapping[str, Any]) -> Robot:
    return arm.with_drives(**terms) if terms else arm


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, Mapping) and isinstance(new, Mapping)):
        return new
    return {**old, **{key: _merged(old.get(key), value) for key, value in new.items()}}


def _shown(values: Values) -> str:
    return ",".join(f"{value:g}" for value in np.ravel(values))
