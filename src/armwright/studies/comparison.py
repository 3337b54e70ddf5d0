"""Several controllers on the same moves."""

from __future__ import annotations

import math
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from armwright import identification
from armwright.backends.cuda import driver
from armwright.backends.cuda.gpu import Gpu, as_gpu
from armwright.control.computed_torque import ComputedTorque
from armwright.control.controller import Controller
from armwright.control.default_gains import PERIOD
from armwright.control.pid import PID
from armwright.errors import DivergenceError, InputError
from armwright.files import PathLike
from armwright.findings import Finding
from armwright.linear.margins import Margins
from armwright.mechanics.kinematics import frame_pose
from armwright.model.model import Model
from armwright.results import Judged, Recorded
from armwright.robot.loading import two_link
from armwright.robot.robot import Robot
from armwright.simulation.mujoco_plant import MujocoPlant
from armwright.simulation.plain_loop import PlainLaw, Policy
from armwright.simulation.run import Run
from armwright.simulation.servo import Servo
from armwright.simulation.setup import IDEAL, Setup
from armwright.studies.choice import Choice
from armwright.studies.controllers import chosen_label, named_controllers
from armwright.studies.doubts import Doubt, Scrutiny, doubts_of, on_shared_code, paced, scrutinise
from armwright.studies.model_errors import checked_samples, fitted_parameters, fitted_servos
from armwright.studies.moves import NEGLIGIBLE, SETTLING, default_moves, moving_joints, tuning_move
from armwright.studies.sweeps import Trials, error_tolerance, run_trials
from armwright.studies.tuning import Budget, Tuning, run_tuning
from armwright.studies.verdict import cautions, notes
from armwright.studies.work import Experiment, Workers
from armwright.trace import Argument, Scalar, sqrt
from armwright.trajectory import Trajectory
from armwright.trajectory.point_to_point import quintic
from armwright.values import Array, Progress, as_flag

if TYPE_CHECKING:
    from armwright.studies.report import ComparisonReport

_TUNING_PLANTS = 4  # of the trials' plants


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Judged, Recorded):
    """Every figure is per joint, or a ratio of such, so metres and radians are never pooled."""

    plant: Robot
    controllers: Mapping[str, Controller]  # with their tuned gains; the first is the baseline
    moves: Mapping[str, Trajectory]
    dt: float
    setup: Setup
    runs: Mapping[str, Mapping[str, Run]]  # by move, then by controller
    divergences: Mapping[tuple[str, str], str]  # when, where and why, by move and controller
    trials: Mapping[str, Mapping[str, Trials]]  # as `runs`, or empty
    tunings: Mapping[str, Tuning]  # of each controller that was tuned
    _: KW_ONLY
    mujoco: bool = False
    conditions: tuple[str, ...] = ()  # how the arm and its model were made, in sentences
    doubts: tuple[Doubt, ...] = ()  # what else was tried
    scrutiny: Mapping[str, Scrutiny] = field(default_factory=dict)  # by controller; empty without doubts

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """Notes of what was simulated, and warnings of what went wrong."""
        return (*notes(self), *cautions(self))

    @property
    def baseline(self) -> str:
        """The first controller's name. The others' leads are over it."""
        return next(iter(self.controllers))

    @cached_property
    def moving(self) -> Array:
        """Which joints any of the moves turns or slides."""
        return moving_joints(self.moves.values())

    def lead(self, move: str, controller: str) -> Array:
        """The baseline's RMS error over this controller's: infinite if that has none, 0 if it diverged."""
        return _ratio(self.runs[move][self.baseline].rms_error, self.runs[move][controller].rms_error)

    def degradation(self, controller: str) -> Array:
        """The RMS error on the last move over that on the first."""
        runs = [by_controller[controller] for by_controller in self.runs.values()]
        return _ratio(runs[-1].rms_error, runs[0].rms_error)

    def errors(self, controller: str) -> Array:
        """What it is ranked by: its RMS error, or the trials' median, by move and by joint that moves."""
        if self.trials:
            errors = [trials[controller].spread(50) for trials in self.trials.values()]
        else:
            errors = [runs[controller].rms_error for runs in self.runs.values()]
        return np.array(errors)[:, self._counted]

    def error_ratios(self, controller: str, other: str) -> Array:
        """Its `errors` over the other's."""
        return _ratio(self.errors(controller), self.errors(other))

    def typical_ratio(self, controller: str, other: str) -> float:
        """The geometric mean of `error_ratios`, which does not depend on the joints' units."""
        own, theirs = self._log_error(controller), self._log_error(other)
        return 1.0 if own == theirs else math.exp(own - theirs)

    def failed_share(self, controller: str) -> float:
        """Of the trials, those that failed on any move. Without trials, 1 if it diverged and else 0."""
        if self.trials:
            return float(np.any([x[controller].failed for x in self.trials.values()], axis=0).mean())
        return float(any(name == controller for _, name in self.divergences))

    def flaw(self, controller: str) -> str:
        """Why it cannot win, such as "chatters in elbow": empty for a controller that is sound."""
        if any(name == controller for _, name in self.divergences):
            return "diverged"
        found = self.scrutiny[controller].flaw if self.scrutiny else None
        return found.text if found else ""

    def margins(self, controller: str) -> Margins | None:
        """In the pose along the moves with the least delay margin. None if they are unknown."""
        return self.scrutiny[controller].margins if self.scrutiny else None

    def tool_error(self, controller: str) -> float:
        """The tip's peak distance from its reference, in m. NaN with no tip, or with `record=False`."""
        runs = [by_controller[controller] for by_controller in self.runs.values()]
        if any(run.diverged for run in runs):
            return math.inf
        if self.plant.tip is None or not len(runs[0].t):
            return math.nan
        arguments = Argument("q", (self.plant.dof,)), Argument("q_ref", (self.plant.dof,))
        miss = self.plant.kernel(_tool_miss, arguments, optimise=False)
        return max(float(miss(run.q, run.q_ref).max()) for run in runs)

    def doubted_errors(self, controller: str, condition: str) -> Array:
        """Its `errors`, changed by as much as that doubt changes its run on the plant itself."""
        usual = np.array([runs[controller].rms_error for runs in self.runs.values()])
        change = self.scrutiny[controller].outcomes[condition].rms_error - usual
        return np.maximum(self.errors(controller) + change[:, self._counted], NEGLIGIBLE)

    @property
    def _counted(self) -> Array:
        return self.moving | ~self.moving.any()

    @property
    def winner(self) -> str | None:
        """The first of the ranking, or None if no controller is sound."""
        return None if self.flaw(self.ranking[0]) else self.ranking[0]

    def over_budget(self, controller: str) -> bool:
        """Whether it was tuned, and no gains were found that keep to the budget."""
        return controller in self.tunings and not self.tunings[controller].within_budget

    @cached_property
    def ranking(self) -> tuple[str, ...]:
        """Best first: the sound, those tuned within the budget, then by the share that failed, and error."""

        def standing(name: str) -> tuple[bool, bool, bool, float, float]:
            error = self._log_error(name)
            return (
                bool(self.flaw(name)),
                math.isinf(error),
                self.over_budget(name),
                self.failed_share(name),
                error,
            )

        return tuple(sorted(self.controllers, key=standing))

    def choice(self, controller: str | None = None) -> Choice:
        """That controller, by default the best, with its tuned gains and this setup: for an export."""
        name = chosen_label(controller, self.ranking)
        if flaw := self.flaw(name):
            raise InputError(f"{name!r} {flaw}, so it cannot be chosen.")
        period = self.setup.control_period or self.dt
        return Choice(self.controllers[name], replace(self.setup, control_period=period))

    def _log_error(self, controller: str) -> float:
        return float(np.log(np.maximum(self.errors(controller), NEGLIGIBLE)).mean())

    def report(self) -> ComparisonReport:
        from armwright.studies.report import ComparisonReport

        return ComparisonReport(self)

    def __repr__(self) -> str:
        return f"<Comparison on {self.plant.name!r}, best first: {', '.join(self.ranking)}>"


def _tool_miss(model: Model, q: Array, q_ref: Array) -> Scalar:
    miss = frame_pose(model, q, None).translation - frame_pose(model, q_ref, None).translation
    return sqrt(miss @ miss)


def _ratio(errors: Array, others: Array) -> Array:
    """Two errors that are both negligible, or both infinite, are equal."""
    fallback = np.where((errors > NEGLIGIBLE) & (errors != others), np.inf, 1.0)
    return np.divide(errors, others, out=fallback, where=(others > NEGLIGIBLE) & (errors != others))


def compare(
    plant: Robot | MujocoPlant,
    controllers: Mapping[str, Controller | Policy] | None = None,
    moves: Mapping[str, Trajectory] | None = None,
    dt: float = PERIOD,
    *,
    setup: Setup = IDEAL,
    tune: Budget | bool = False,
    parameters: ArrayLike | None = None,
    servos: Servo | None = None,
    uncertainty: identification.Uncertainty | PathLike | None = None,
    trials: int | None = None,
    tolerance: ArrayLike | None = None,
    doubts: bool = True,
    record: bool = True,
    executor: Executor | None = None,
    progress: Progress | None = None,
    device: Gpu | str | None = None,
) -> Comparison:
    """Simulate each named controller on each named move, and on a hold of 0.6 times its duration after it.

    The defaults are PID with gravity compensation against computed torque, on a slow and a fast move.
    `tune` first tunes each under one budget, on another move. Rows of `parameters` add Monte Carlo trials,
    the same for every controller, which fail past `tolerance`. A controller may be a plain function.
    A fit's `uncertainty`, or its file, gives the rows instead: `trials` (100) draws, from the setup's seed.
    With `device="cuda"` or a `Gpu`, the trials run there. `servos` is a batch with one for each row.
    An arm that takes only goals gets its own servo, on which shaped goals are compared with plain ones.
    With `doubts`, one that is unstable, drifts or chatters cannot win, and the rest are also tried with an
    error in the model, missing rotors, more delay and noise.
    """
    robot, mujoco = (plant.robot, plant) if isinstance(plant, MujocoPlant) else (plant, None)
    expected = ("plant", robot, Robot), ("setup", setup, Setup), ("tune", tune, Budget | bool)
    for name, value, kind in expected:
        if not isinstance(value, kind):
            raise InputError(f"{name} cannot be a {type(value).__name__}.")
    if controllers is None and setup.servo is None and robot.model.drives.take_goals_only:
        setup = replace(setup, servo=Servo.of(robot))
    laws = named_controllers(robot, dt=dt, setup=setup) if controllers is None else _laws(robot, controllers)
    moves = default_moves(robot) if moves is None else moves
    _check_entries(robot, laws, moves)
    experiments = {
        (move_name, name): Experiment(robot, law, move, SETTLING * move.duration, dt, setup)
        for move_name, move in moves.items()
        for name, law in laws.items()
    }
    for experiment in experiments.values():
        experiment.require_single()
    if uncertainty is not None:
        if parameters is not None:
            raise InputError("Give parameters or uncertainty, not both.")
        parameters = fitted_parameters(robot, uncertainty, trials, experiment.seed)
        servos = servos or fitted_servos(robot, setup, uncertainty, parameters, experiment.seed)
    elif trials is not None:
        raise InputError("trials counts the draws from an uncertainty, and none was given.")
    if mujoco and parameters is not None:
        raise InputError("Monte Carlo trials run as batches, which MuJoCo as the plant cannot do.")
    rows = None if parameters is None else checked_samples(robot, parameters)
    if servos is not None and (rows is None or getattr(servos, "batch_shape", None) != (len(rows),)):
        raise InputError("servos must be a Servo with one batch axis, as long as the rows of parameters.")
    bound = error_tolerance(robot, tolerance)
    if (gpu := as_gpu(device)) and rows is None:
        raise InputError("Only Monte Carlo trials run on a GPU, and none were asked for.")
    if gpu and executor is None:
        driver.device(gpu.index)  # a missing one is reported before the long work
    wanted = {"tuning": tune, "runs": True, "doubts": as_flag("doubts", doubts), "trials": rows is not None}
    stages = [stage for stage in wanted if wanted[stage]]
    workers = {stage: Workers(executor, progress, gpu).part(i, len(stages)) for i, stage in enumerate(stages)}

    tunings = {}
    if tune:
        budget, move = tune if isinstance(tune, Budget) else Budget(), tuning_move(moves.values())
        plants = None if rows is None else rows[-_TUNING_PLANTS:]
        tunable = [name for name, law in laws.items() if law.gains and not law.sends_goals]
        for i, name in enumerate(tunable):
            experiment = Experiment(robot, laws[name], move, None, dt, setup)
            part = workers["tuning"].part(i, len(tunable))
            tunings[name] = run_tuning(experiment, plants, budget, part, moves.values())
        laws = {**laws, **{name: tuning.law for name, tuning in tunings.items()}}
        experiments = {(move, name): replace(x, law=laws[name]) for (move, name), x in experiments.items()}

    unknown, scrutiny = doubts_of(experiment, trials=rows is not None) if doubts else [], {}
    own = {law: paced([experiments[move, law] for move in moves], unknown) for law in laws if doubts}
    nominal = list(experiments.values())
    if doubts and not mujoco:
        nominal = [on_shared_code(own[law][i]) for i in range(len(moves)) for law in laws]
    tasks = [partial(_run, experiment, mujoco=mujoco, record=record) for experiment in nominal]
    runners = replace(workers["runs"], executor=None) if mujoco else workers["runs"]
    results = dict(zip(experiments, runners.run(tasks), strict=True))
    runs = {move: {law: results[move, law][0] for law in laws} for move in moves}
    divergences = {pair: cause for pair, (_, cause) in results.items() if cause}

    if doubts:
        peaks = {law: np.array([runs[move][law].peak_error for move in moves]) for law in laws}
        checks = [partial(scrutinise, own[law], unknown, bound, peaks[law]) for law in laws]
        scrutiny = dict(zip(laws, workers["doubts"].run(checks), strict=True))

    tried: dict[str, dict[str, Trials]] = {}
    if rows is not None:
        for i, ((move_name, name), experiment) in enumerate(experiments.items()):
            part = workers["trials"].part(i, len(experiments))
            tried.setdefault(move_name, {})[name] = run_trials(experiment, rows, bound, part, servos)
    found = Comparison(robot, dict(laws), dict(moves), dt, setup, runs, divergences, tried, tunings)
    return replace(found, mujoco=bool(mujoco), doubts=tuple(unknown), scrutiny=scrutiny)


def _laws(robot: Robot, given: Any) -> Any:
    """With each plain function as a controller. What is neither is left for `_check_entries`."""
    if not isinstance(given, Mapping):
        return given
    plain = {name for name, x in given.items() if callable(x) and not isinstance(x, Controller | type)}
    return {name: PlainLaw(robot, policy=x) if name in plain else x for name, x in given.items()}


def _check_entries(robot: Robot, laws: Mapping[str, Controller], moves: Mapping[str, Trajectory]) -> None:
    for name, items, kind in (("controllers", laws, Controller), ("moves", moves, Trajectory)):
        if not (isinstance(items, Mapping) and items and all(isinstance(x, kind) for x in items.values())):
            raise InputError(f"{name} must be a dict from names to at least one {kind.__name__}.")
    for name, move in moves.items():
        if move.dof != robot.dof:
            raise InputError(f"The move {name!r} has {move.dof} joints, and the plant has {robot.dof}.")


def _run(
    experiment: Experiment, *, mujoco: MujocoPlant | None, record: bool, progress: Progress | None = None
) -> tuple[Run, str]:
    """The run and, if it diverged, the explanation."""
    try:
        return experiment.simulate(mujoco, record=record, progress=progress), ""
    except DivergenceError as error:
        return experiment.simulate(mujoco, record=record, on_divergence="mark"), str(error)


def published_comparison() -> Comparison:
    """The two-link experiment of the AEGLOSLAB control engineering handbook, section 7.10.6."""
    arm = two_link()
    controllers = {
        "PID + gravity": PID(arm, kp=225, ki=20, kd=30),
        "computed torque": ComputedTorque(arm, kp=225, kd=30),
        "computed torque believing m2 = 1.2": ComputedTorque(two_link(m2=1.2), kp=225, kd=30),
    }
    moves = {name: quintic([0.0, 0.0], [math.pi / 2] * 2, T) for name, T in (("slow", 2.0), ("fast", 0.4))}
    return compare(arm, controllers, moves, dt=5e-4)
