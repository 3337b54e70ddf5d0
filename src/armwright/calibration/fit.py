"""The result of `calibrate`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from armwright.calibration.diagnosis import check_fits, findings_of
from armwright.calibration.estimates import Offset, determined_offsets
from armwright.calibration.kinematics import displacement, turn_between
from armwright.calibration.measurements import Measurements
from armwright.calibration.problem import Problem, Reading
from armwright.calibration.solver import Solution, posterior
from armwright.calibration.terms import FURTHER, GEOMETRY, LEVER
from armwright.errors import InputError
from armwright.files import PathLike, check_output
from armwright.findings import Finding, messages
from armwright.model import edits
from armwright.model.model import sampled_poses
from armwright.model.tree import fresh_name
from armwright.results import Judged
from armwright.robot.loading import save
from armwright.robot.robot import Robot
from armwright.spatial import Transform
from armwright.values import Array, as_finite, batch_axes, common_batch

if TYPE_CHECKING:
    from armwright.calibration.report import CalibrationReport

_PIECE = 1024  # rows at a time, which bounds the memory of a batch
_CORRECTIONS = 4
_DAMPING = 0.01  # of the arm's size; at a singularity it keeps a correction small


@dataclass(frozen=True, eq=False)
class PoseErrors:
    """How far some measurements are from what was predicted."""

    rms: float  # m, of the distance between each measured and predicted point; or of the lengths
    worst: float  # m
    rotation: float | None  # rad, RMS, if orientations were measured
    by_pose: Array  # m, RMS over the markers; NaN where none was seen

    @staticmethod
    def of(problem: Problem, residuals: Array, counted: Array | None = None) -> PoseErrors:
        """The figures are of the `counted` poses."""
        lengths = residuals[:, ~problem.is_angle]
        if problem.frames.anchors is None:
            lengths = np.linalg.norm(lengths.reshape(len(lengths), -1, 3), axis=-1)
        seen = np.sum(~np.isnan(lengths), axis=1)
        by_pose = np.sqrt(np.nansum(lengths**2, axis=1) / np.where(seen, seen, np.nan))
        rows = slice(None) if counted is None else counted
        turns = residuals[rows][:, problem.is_angle]
        rotation = None if np.isnan(turns).all() else math.sqrt(3 * np.nanmean(turns**2))
        rms, worst = math.sqrt(np.nanmean(lengths[rows] ** 2)), float(np.nanmax(np.abs(lengths[rows])))
        return PoseErrors(rms, worst, rotation, by_pose)


class Calibration(Judged):
    """An arm's fitted geometry, with the instrument's frame and the markers' places."""

    nominal: Robot  # as it was given
    measurements: Measurements  # those at which something was seen
    validation: Measurements | None
    terms: tuple[str, ...]  # those that were fitted
    trials: dict[tuple[str, ...], PoseErrors]  # for each set of terms that was tried, on left-out poses
    outliers: Array  # rows of `measurements`
    findings: tuple[Finding, ...]

    def __init__(
        self,
        measurements: Measurements,
        validation: Measurements | None,
        solution: Solution,
        trials: Sequence[Solution],
    ) -> None:
        """The first of the `trials` has no terms."""
        self.measurements, self.validation = measurements, validation
        self.solution, self._before, self._problem = solution, trials[0], solution.problem
        self.arm, self.terms = solution.problem.arm, solution.problem.terms
        self.nominal, self.outliers = self.arm.robot, np.flatnonzero(solution.weights == 0)
        self.trials = {x.problem.terms: PoseErrors.of(x.problem, x.left_out, x.weights > 0) for x in trials}
        self._left_out = next(x.left_out for x in trials if x.problem.terms == self.terms)
        self.findings = tuple(findings_of(self))

    @functools.cached_property
    def robot(self) -> Robot:
        """With the fitted geometry, and a frame for each marker. After touches, that frame is the tip.

        Of compliance and harmonics it holds what geometry can imitate. `correct` adds the rest.
        """
        old, chain = self.nominal, self.arm.chain
        joints = {joint.name: joint for joint in old.description.joints}
        for body, offset in zip(chain.bodies, self._mounts[1:-1], strict=True):
            if offset.any():
                T_body_child, joint = old.model.frames[body.link].placement, joints[body.joint]
                change = T_body_child.inverse() @ displacement(offset) @ T_body_child
                joints[body.joint] = replace(joint, origin=joint.origin @ change)
        description = replace(old.description, joints=tuple(joints.values()), tip=old.tip)
        if self.measurements.touches:
            return Robot(description).with_tool(self.markers[0], self.marker_names[0], chain.frame)
        for name, pose in zip(self.marker_names, self.markers, strict=True):
            description = edits.add_frame(
                description, name, chain.frame, Transform(pose[:3, :3], pose[:3, 3])
            )
        return Robot(description)

    @property
    def frame(self) -> str:
        """The frame that carries the markers."""
        return self.arm.chain.frame

    @property
    def marker_names(self) -> tuple[str, ...]:
        """Their frames in `robot`: `marker1`.., `camera` or `tcp`, unless the file has such names."""
        data, taken = self.measurements, set(self.nominal.frame_names)
        names = [f"marker{i + 1}" for i in range(len(self.markers))]
        return tuple(
            fresh_name(x, taken) for x in (["tcp"] if data.touches else ["camera"] if data.camera else names)
        )

    @property
    def markers(self) -> Array:
        """(markers, 4, 4): the pose in `frame` of each marker, the camera, or the tool's tip.

        They have the frame's own axes, unless orientations were measured.
        """
        turn, own = displacement(self._mounts[-1]).rotation, self._problem.frames.rotation
        rotation = turn if own is None else turn @ own
        points = self._problem.markers(self.solution.values)
        return np.array([Transform(rotation, turn @ point).matrix() for point in points])

    @property
    def marker_deviations(self) -> Array:
        """(markers, 3): the standard deviations of their positions, in m."""
        return np.sqrt(np.diag(self.solution.covariance)[: self._problem.frames.markers.size]).reshape(-1, 3)

    @property
    def instrument(self) -> Array:
        """Its 4 × 4 pose in the world; or that of a camera's target, the spot or the first anchor."""
        return (displacement(self._mounts[0]).inverse() @ self._instrument).matrix()

    @property
    def anchors(self) -> Array:
        """(anchors, 4), for distances: each one's x, y and z in the world, and what it reads at no length."""
        return self._problem.anchors(self.solution.values)

    @property
    def noise(self) -> float:
        """The deviation of one measured coordinate or length, in m, with all that the model leaves out."""
        return float(self.solution.noise[0])

    @functools.cached_property
    def estimates(self) -> dict[str, Offset]:
        """By name, the independent changes to the file, each with its deviation and what determines it."""
        return determined_offsets(self.solution)

    @functools.cached_property
    def errors(self) -> PoseErrors:
        """On the validation poses; or else on each pose when it is left out, outliers apart."""
        return self.trials[self.terms] if self.validation is None else self.errors_on(self.validation)

    @functools.cached_property
    def errors_before(self) -> PoseErrors:
        """The same for the file's geometry, with the instrument and markers fitted to it."""
        if self.validation is None:
            return self.trials[()]
        before = self._before
        return PoseErrors.of(before.problem, _residuals(before.problem, before.values, self.validation))

    @functools.cached_property
    def errors_uncorrected(self) -> PoseErrors:
        """The same for `robot` alone, with goals that are not put through `correct`."""
        problem, found = self._problem, self.solution
        if self.validation is not None:
            return PoseErrors.of(problem, _residuals(problem, self._rigid, self.validation))
        rigid, whole = (_residuals(problem, x, self.measurements) for x in (self._rigid, found.values))
        return PoseErrors.of(problem, self._left_out + rigid - whole, found.weights > 0)

    @property
    def problems(self) -> tuple[str, ...]:
        """Why it should not be used."""
        return messages(self.findings, "error")

    def errors_on(self, measurements: Measurements) -> PoseErrors:
        """On other poses, with the instrument and markers unmoved."""
        check_fits(self.arm, "measurements", measurements, self.measurements)
        return PoseErrors.of(self._problem, _residuals(self._problem, self.solution.values, measurements))

    def predict(self, q: ArrayLike, direction: ArrayLike | None = None) -> Array:
        """(..., markers, 3): where the markers are, in the instrument's frame.

        `direction` is 1 or -1 for a joint that last moved up or down. Without it, backlash is at its middle.
        """
        T = self._instrument
        return self._readings(lambda x: (x.points - T.translation) @ T.rotation, q, direction)

    def predict_rotation(self, q: ArrayLike, direction: ArrayLike | None = None) -> Array:
        """(..., 3, 3): the markers' orientation, in the instrument's frame."""
        own = np.eye(3) if self._problem.frames.rotation is None else self._problem.frames.rotation
        return self._readings(lambda x: self._instrument.rotation.T @ x.rotations @ own, q, direction)

    def predict_distances(self, q: ArrayLike, direction: ArrayLike | None = None) -> Array:
        """(..., anchors): what the instrument would read, for a fit of distances."""
        if self.measurements.distances is None:
            raise InputError(f"This calibration is of {self.measurements.kind}, and has no anchors.")
        return self._readings(lambda x: x.distances, q, direction)

    def deviation(self, q: ArrayLike, direction: ArrayLike | None = None) -> Array:
        """(..., markers, 3): the standard deviation of `predict`, without a new measurement's noise."""

        def of(reading: Reading) -> Array:
            J = self._instrument.rotation.T @ reading.by_points
            if len(self.anchors):  # the origin is uncertain too
                J[..., 3:6] -= np.eye(3)
            return self._spread(J)

        return self._readings(of, q, direction, derivatives=True)

    @functools.cached_property
    def range_deviation(self) -> float:
        """The RMS deviation of a predicted point or distance, over the joints' whole range, in m."""
        q = sampled_poses(self.nominal.model, homing=False)
        if not len(self.anchors):
            return math.sqrt(3 * np.mean(self.deviation(q) ** 2))
        return math.sqrt(
            np.mean(self._readings(lambda x: self._spread(x.jacobian), q, None, derivatives=True) ** 2)
        )

    def correct(self, q: ArrayLike, direction: ArrayLike | None = None) -> Array:
        """The goals to send, so that the real arm's `frame` gets to where `robot` has it at `q`.

        They make up for compliance, harmonics and, given the `direction` of each joint's approach, backlash.
        A goal within the limits stays within them.
        """
        arm, unknowns, limits = self.arm, self._problem.unknowns, self.nominal.limits
        scale = np.repeat([1 / arm.chain.size, LEVER], 3)

        def corrected(goal: Array, direction: Array) -> Array:
            wanted, x = arm.at(goal, self._mounts.ravel()), goal
            lower, upper = np.minimum(limits.lower, goal), np.maximum(limits.upper, goal)
            for _ in range(_CORRECTIONS if set(self.terms) & set(FURTHER) else 0):
                real = arm.at(
                    x, arm.offsets(unknowns, self._problem.features(x, direction) * self.solution.values)
                )
                gap = np.hstack(
                    [wanted.position - real.position, turn_between(real.rotation, wanted.rotation)]
                )
                J = scale[:, None] * (real.jacobian @ arm.along_joints())
                normal = J.swapaxes(1, 2) @ J + (_DAMPING * LEVER) ** 2 * np.eye(len(lower.T))
                pull = J.swapaxes(1, 2) @ (scale * gap)[..., None]
                x = np.clip(x + np.linalg.solve(normal, pull)[..., 0], lower, upper)
            return x

        return self._in_pieces(corrected, q, direction)

    @property
    def sources(self) -> tuple[str, ...]:
        """The files that it was made from."""
        tables = (x.source for x in (self.measurements, self.validation) if x is not None and x.source)
        return *self.nominal.description.sources, *tables

    def save(self, path: PathLike, *, force: bool = False, inputs: Iterable[PathLike] = ()) -> None:
        """Write `robot` as URDF or MJCF. A fit with `problems` needs `force`."""
        if self.problems and not force:
            raise InputError(f"Will not save this fit without force=True. {' '.join(self.problems)}")
        save(self.robot, check_output(Path(path).expanduser(), [*inputs, *self.sources]))

    def report(self) -> CalibrationReport:
        from armwright.calibration.report import CalibrationReport

        return CalibrationReport(self)

    def __repr__(self) -> str:
        terms = ", ".join(self.terms) or "frames only"
        return f"<Calibration of {self.nominal.name!r}: {terms}; {1e3 * self.errors.rms:.3g} mm>"

    @property
    def _instrument(self) -> Transform:
        """In the world of the readings."""
        return (
            Transform(translation=self.anchors[0, :3])
            if len(self.anchors)
            else self._problem.frames.instrument
        )

    @functools.cached_property
    def _rigid(self) -> Array:
        """The values without further terms, and with the geometry that best stands in for those."""
        found, data = self.solution, self.measurements
        further, rigid = (
            np.array([x.term in y for x in self._problem.unknowns]) for y in (FURTHER, GEOMETRY)
        )
        values = np.where(further, 0.0, found.values)
        if further.any() and rigid.any():
            J = self._problem.read(found.values, data.q, self._problem.features(data.q)).jacobian
            J = (J / found.noise[:, None]).reshape(-1, len(values))
            covariance = posterior(J[:, rigid].T @ J[:, rigid], self._problem.usual[rigid])
            values[rigid] += covariance @ J[:, rigid].T @ (J @ (further * found.values))
        return values

    @functools.cached_property
    def _mounts(self) -> Array:
        """The six offsets of D₀, of each joint and of D_last."""
        unknowns = self._problem.unknowns
        return self.arm.offsets(unknowns, self._rigid * [x.factor for x in unknowns]).reshape(-1, 6)

    def _spread(self, jacobian: Array) -> Array:
        """√diag(J Σ Jᵀ)."""
        rows = jacobian.reshape(-1, jacobian.shape[-1])
        return np.sqrt(np.abs(np.sum(rows @ self.solution.covariance * rows, axis=1))).reshape(
            jacobian.shape[:-1]
        )

    def _readings(
        self,
        pick: Callable[[Reading], Array],
        q: ArrayLike,
        direction: ArrayLike | None,
        *,
        derivatives: bool = False,
    ) -> Array:
        read = functools.partial(self._problem.read, self.solution.values, derivatives=derivatives)
        return self._in_pieces(lambda x, way: pick(read(x, self._problem.features(x, way))), q, direction)

    def _in_pieces(
        self, function: Callable[[Array, Array], Array], q: ArrayLike, direction: ArrayLike | None
    ) -> Array:
        dof = self.nominal.dof
        given = {"q": as_finite("q", q)}
        given["direction"] = (
            np.zeros(dof) if direction is None else np.sign(as_finite("direction", direction))
        )
        batch = common_batch({name: batch_axes(name, x, (dof,)) for name, x in given.items()})
        rows, ways = (np.broadcast_to(x, (*batch, dof)).reshape(-1, dof) for x in given.values())
        starts = range(0, max(len(rows), 1), _PIECE)
        result = np.concatenate([function(rows[i : i + _PIECE], ways[i : i + _PIECE]) for i in starts])
        return result.reshape(batch + result.shape[1:])


def _residuals(problem: Problem, values: Array, data: Measurements) -> Array:
    reading = problem.read(values, data.q, problem.features(data.q, data.direction), derivatives=False)
    return problem.residuals(reading, data)
