"""The contact task: press on a surface that is not quite where it should be, and wipe along it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from armwright.control.controller import Controller
from armwright.control.default_gains import BANDWIDTH, PERIOD, tuning_period
from armwright.control.registry import CONTACT_CONTROLLERS, controller_key, named_controller
from armwright.control.tool_reference import ToolReference
from armwright.errors import InputError
from armwright.mechanics.dexterity import DIRECTIONS, moving_coordinates
from armwright.mechanics.kinematics import body_poses
from armwright.model.model import sampled_poses
from armwright.results import Judged
from armwright.robot.robot import Robot, require_robot
from armwright.simulation.mujoco_plant import MujocoPlant
from armwright.simulation.run import Run
from armwright.simulation.setup import IDEAL, Plane, Setup, require_setup
from armwright.simulation.simulate import simulate
from armwright.studies.choice import Choice
from armwright.studies.controllers import chosen_label, named_controllers, shaped_goals
from armwright.values import Array, Progress, as_array, as_positive

if TYPE_CHECKING:
    from armwright.studies.pressing_report import ContactReport

SETTLING, DURATION = 0.5, 4.0  # s; the force is judged between them
TOLERANCE = 0.05  # of the force
_STROKE, _STROKE_SHARE, _STROKE_TIME = 0.1, 0.15, 2.0  # m; of the tool's leverage, if less; s, there and back
_TEACHING_ROUNDS = 3
_DEEPEST = 0.2  # of the leverage, for a reference below the surface


@dataclass(frozen=True, eq=False)
class Press:
    """The tool starts on the surface as it should be, at `start`. It presses down, or along x or y."""

    robot: Robot
    start: Array
    force: float  # N
    offset: float  # m, by which the surface is too far, and then too near
    surface: Plane  # as it should be
    along: Array  # the direction of the wipe
    leverage: float  # m that the tool moves for each rad, at least

    @staticmethod
    def of(
        robot: Robot,
        force: float = 20.0,
        *,
        offset: float = 0.003,
        stiffness: float = 1e4,
        friction: float = 0.3,
        start: ArrayLike | None = None,
    ) -> Press:
        """By default it starts where the tool points at the surface and can move well."""
        require_robot("Press.of", robot)
        poses = sampled_poses(robot.model)
        poses = (
            0.8 * poses + 0.2 * poses.mean(axis=0)
            if start is None
            else as_array("start", start, (robot.dof,))[None]
        )
        J = robot.jacobian(poses)[:, :3]
        axes = [k for k in (2, 1, 0) if np.abs(J[:, k]).max() > 1e-3 * np.abs(J).max()]
        joints = len(moving_coordinates(robot.model, None))
        if len(axes) < 2 or joints < 2:
            raise InputError(f"To press and wipe, the tip of {robot.name!r} must move in two directions.")
        normal, along = np.eye(3)[axes[:2]]
        tools = robot.pose(poses)
        leverage = np.linalg.svd(J[:, axes], compute_uv=False)[:, -1]
        ease = np.linalg.svd(robot.jacobian(poses), compute_uv=False)[:, min(joints, 6) - 1]
        lowest = np.array(
            [min(x.translation @ normal for x in body_poses(robot.model, q).values()) for q in poses]
        )
        upright = np.where(np.minimum(lowest, tools[:, :3, 3] @ normal) < -1e-9, 0.01, 1.0)  # above the floor
        best = np.argmax(ease * leverage * (1.2 - tools[:, :3, 2] @ normal) ** 2 * upright)
        surface = Plane(tools[best, :3, 3], normal, stiffness, friction=friction)
        amounts = as_positive("The force", force), as_positive("The surface's offset", offset)
        return Press(robot, poses[best], *amounts, surface, along, float(leverage[best]))

    @property
    def direction(self) -> str:
        """Of the force, as a law's `force` or `task` names it."""
        return DIRECTIONS[np.argmax(self.surface.normal)]

    @property
    def stroke(self) -> float:
        """In m."""
        return min(_STROKE, _STROKE_SHARE * self.leverage)

    def reference(self, depth: float | None = None) -> ToolReference:
        """With the wrench or, for a law that takes none, that many metres into the surface."""
        normal, point = np.asarray(self.surface.normal), np.asarray(self.surface.point)

        def position(t: Array) -> Array:
            sunk = (depth or 0.0) * np.sin(np.pi / 2 * np.minimum(2 * t / SETTLING, 1.0)) ** 2
            wiped = self.stroke * np.sin(np.pi * t / _STROKE_TIME) ** 2
            return point + np.outer(wiped, self.along) - np.outer(sunk, normal)

        wrench = np.append(-self.force * normal, np.zeros(3)) if depth is None else None
        return ToolReference(self.robot, self.start, pose=position, wrench=wrench, duration=DURATION)

    def controllers(
        self,
        names: Iterable[str] | None = None,
        *,
        bandwidth: float = BANDWIDTH,
        dt: float = PERIOD,
        setup: Setup = IDEAL,
        gains: Mapping[str, Mapping[str, ArrayLike]] | None = None,
    ) -> dict[str, Controller]:
        """As `named_controllers`, with "hybrid" and "admittance". The default is those, and a blind one."""
        usual = ["admittance", "servo"] if setup.servo else ["hybrid", "admittance", "cartesian-impedance"]
        typed = usual if names is None else [names] if isinstance(names, str) else list(names)
        keys, given = (
            set(map(controller_key, typed)),
            {controller_key(k): x for k, x in (gains or {}).items()},
        )
        period, laws = tuning_period(setup.control_period or dt, setup.delay), {}
        shared = {"bandwidth": bandwidth, "period": period, "gravity": not setup.holds_gravity}
        if keys & {"hybrid", "all"}:
            law = named_controller(
                self.robot, "hybrid", given.pop("hybrid", {}), force=self.direction, **shared
            )
            laws[CONTACT_CONTROLLERS["hybrid"].label] = law
        if keys & {"admittance", "all"}:
            robot = (
                shaped_goals(self.robot, setup, dt, {}).robot if setup.servo else self.robot
            )  # with the servo
            own, options = (
                {"stiffness": 0.0, **given.pop("admittance", {})},
                {"goals": bool(setup.servo), **shared},
            )
            laws["admittance"] = named_controller(robot, "admittance", own, task=self.direction, **options)
        others = [name for name in typed if controller_key(name) not in CONTACT_CONTROLLERS]
        return laws | named_controllers(
            self.robot, others, bandwidth=bandwidth, dt=dt, setup=setup, gains=given
        )


class Score(NamedTuple):
    """The worse of the two surfaces. All are infinite if a run diverged."""

    force_error: float  # N, after `SETTLING`
    peak_force: float  # N
    settling: float  # s, after which the force stays within `TOLERANCE`; infinite if it does not
    path_error: float  # m along the surface, after `SETTLING`


@dataclass(frozen=True, eq=False, repr=False)
class ContactComparison(Judged):
    """By the controllers' labels."""

    press: Press
    controllers: dict[str, Controller]
    setup: Setup  # without the surface, and with its control period
    runs: dict[str, tuple[Run, Run]]  # on the surface that is too far, and on the one that is too near
    scores: dict[str, Score]
    conditions: tuple[str, ...] = ()  # how the arm and its model were made, in sentences

    @property
    def ranking(self) -> list[str]:
        """By the error of the force, best first."""
        return sorted(self.scores, key=lambda label: self.scores[label].force_error)

    def holds(self, label: str) -> bool:
        """Whether it keeps the force within 5% from 0.5 s on."""
        return self.scores[label].force_error <= TOLERANCE * self.press.force

    def choice(self, label: str | None = None) -> Choice:
        """The best controller, or the one named, with the setup: what the exports take."""
        if not np.isfinite(self.scores[label := chosen_label(label, self.ranking)].force_error):
            raise InputError(f"{label!r} diverged, so it cannot be chosen.")
        return Choice(self.controllers[label], self.setup)

    def report(self) -> ContactReport:
        from armwright.studies.pressing_report import ContactReport

        return ContactReport(self)

    def __repr__(self) -> str:
        return f"<ContactComparison: {self.report().verdict()}>"


def compare_contact(
    plant: Robot | MujocoPlant,
    controllers: Mapping[str, Controller] | None = None,
    press: Press | None = None,
    *,
    dt: float = PERIOD,
    setup: Setup = IDEAL,
    progress: Progress | None = None,
) -> ContactComparison:
    """Each controller presses and wipes on a surface that is too far, and on one that is too near.

    A law that takes no wrench gets a reference below the surface, as deep as gives the force where the
    surface is right. `press` is by default `Press.of(plant)`, and `controllers` are `press.controllers()`.
    """
    require_setup(setup)
    task = Press.of(plant.robot if isinstance(plant, MujocoPlant) else plant) if press is None else press
    if not isinstance(task, Press):
        raise InputError(f"press must be made by armwright.Press.of(robot), not {task!r}.")
    laws = task.controllers(setup=setup, dt=dt) if controllers is None else controllers
    if not (isinstance(laws, Mapping) and laws and all(isinstance(x, Controller) for x in laws.values())):
        raise InputError("controllers must map labels to controllers, as in {'hybrid': HybridForce(robot)}.")
    normal = np.asarray(task.surface.normal)

    def pressed(law: Controller, reference: ToolReference, height: float) -> Run:
        surface = replace(task.surface, point=task.surface.point + height * normal)
        own = replace(setup, planes=(surface, *setup.planes))
        run = simulate(plant, law, reference, dt=dt, setup=own, on_divergence="mark")
        if run.q.ndim > 2:
            raise InputError("A contact comparison takes one set of gains and one seed, not a batch.")
        return run

    def taught(law: Controller) -> ToolReference:
        depth = task.force / task.surface.stiffness
        for _ in range(_TEACHING_ROUNDS):
            run = pressed(law, task.reference(depth), 0.0)
            force = np.nan_to_num(np.mean(run.contact[run.t >= SETTLING, 0] @ normal), nan=task.force)
            depth = min(depth * task.force / max(force, 0.01 * task.force), _DEEPEST * task.leverage)
        return task.reference(depth)

    runs = {}
    for done, (label, law) in enumerate(laws.items(), start=1):
        reference = task.reference() if takes_wrench(law) else taught(law)
        runs[label] = pressed(law, reference, -task.offset), pressed(law, reference, task.offset)
        if progress:
            progress(done / len(laws))
    scores = {
        label: Score(*np.max([_score(task, run) for run in pair], axis=0).tolist())
        for label, pair in runs.items()
    }
    return ContactComparison(
        task, dict(laws), replace(setup, control_period=setup.control_period or dt), runs, scores
    )


def takes_wrench(law: Controller) -> bool:
    """A plain function is given any wrench, but has no sensor to control it by."""
    return law.exerts_wrench and law.sensed_frame is not None


def path_errors(press: Press, run: Run) -> Array:
    """The tool's distance from its reference along the surface, in m. It is 0 after a divergence."""
    q = np.where(np.isnan(run.q), run.q_ref, run.q)
    gaps = (press.robot.pose(q) - press.robot.pose(run.q_ref))[:, :3, 3]
    return np.linalg.norm(gaps * (1.0 - np.asarray(press.surface.normal)), axis=1)


def _score(press: Press, run: Run) -> Score:
    if run.diverged:
        return Score(np.inf, np.inf, np.inf, np.inf)
    force, judged = run.contact[:, 0] @ press.surface.normal, run.t >= SETTLING
    error = np.abs(force - press.force)
    last = run.t[error > TOLERANCE * press.force].max(initial=0.0)
    settling = last if last < DURATION - _STROKE_TIME else np.inf  # it must hold for a whole stroke
    return Score(error[judged].max(), force.max(), settling, path_errors(press, run)[judged].max())
