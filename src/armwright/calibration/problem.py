"""What the instrument should read for given unknowns, and how that changes with them."""

from typing import NamedTuple

import numpy as np

from armwright.calibration.kinematics import skews, turn_between
from armwright.calibration.measurements import Measurements
from armwright.calibration.terms import FRAMES, GROUPS, ErrorModel, Unknown
from armwright.spatial import Transform
from armwright.values import Array


class Frames(NamedTuple):
    """A first guess at where the instrument and markers are. The unknowns are changes to it."""

    instrument: Transform  # T_world_instrument
    markers: Array  # (markers, 3), in the measured frame
    rotation: Array | None = None  # R_frame_marker, if orientations are measured
    anchors: Array | None = None  # (anchors, 4), for distances: x, y, z in the world, and the reading at 0
    is_spot: bool = False  # the instrument is a point that the tool touches, and has no axes


class Reading(NamedTuple):
    """In the world of `Frames`, where the instrument stays put and D₀ moves the arm."""

    points: Array  # (rows, markers, 3)
    rotations: Array  # (rows, 3, 3), of the frame
    distances: Array  # (rows, anchors)
    by_points: Array = np.empty(0)  # (rows, markers, 3, unknowns)
    jacobian: Array = np.empty(0)  # (rows, numbers measured, unknowns)


class Problem:
    """The unknowns are those of `terms`, after those of the instrument and the markers.

    Orientations count as if their noise were `discount` times what it is.
    """

    def __init__(
        self, arm: ErrorModel, frames: Frames, terms: tuple[str, ...], discount: float = 1.0
    ) -> None:
        self.arm, self.frames, self.terms, self.discount = arm, frames, terms, discount
        axes = list(enumerate(["x", "y", "z", "rx", "ry", "rz"]))
        own = [(f"marker{i + 1}.{c}", -1) for i in range(len(frames.markers)) for c in "xyz"]
        if frames.anchors is None:
            own += [(f"instrument.{c}", k) for k, c in axes[: 3 if frames.is_spot else 6]]
        else:
            own += [(f"anchor{i + 1}.{c}", -1) for i in range(len(frames.anchors)) for c in [*"xyz", "zero"]]
        if frames.rotation is not None:
            own += [(f"marker1.{c}", arm.last + k) for k, c in axes[3:]]
        self.unknowns = [Unknown(name, FRAMES, "rad" if ".r" in name else "m", k) for name, k in own]
        self.unknowns += [x for x in arm.unknowns if x.term in terms]
        self.names = [x.name for x in self.unknowns]
        self._offsets = np.array([x.offset for x in self.unknowns])
        self.lengths = np.array([arm.chain.size if x.unit == "m" else 1.0 for x in self.unknowns])
        self.usual = self.lengths * [GROUPS[x.group][1] for x in self.unknowns]  # the priors' widths
        lengths = frames.markers.size if frames.anchors is None else len(frames.anchors)
        self.is_angle = (
            np.arange(lengths + 3 * (frames.rotation is not None)) >= lengths
        )  # by number measured

    def features(self, q: Array, direction: Array | None = None) -> Array:
        return self.arm.features(self.unknowns, q, direction)

    def markers(self, values: Array) -> Array:
        return self.frames.markers + values[: self.frames.markers.size].reshape(-1, 3)

    def anchors(self, values: Array) -> Array:
        first = np.zeros((0, 4)) if self.frames.anchors is None else self.frames.anchors
        return first + values[self.frames.markers.size :][: first.size].reshape(-1, 4)

    def read(self, values: Array, q: Array, features: Array, *, derivatives: bool = True) -> Reading:
        """A point is p = position + R marker, and a distance is |p - anchor| + zero."""
        frame, anchors = (
            self.arm.at(q, self.arm.offsets(self.unknowns, features * values)),
            self.anchors(values),
        )
        levers = (frame.rotation @ self.markers(values).T).swapaxes(1, 2)
        points = frame.position[:, None] + levers
        cables = points[:, :1] - anchors[:, :3]
        lengths = np.linalg.norm(cables, axis=-1)
        reading = Reading(points, frame.rotation, lengths + anchors[:, 3])
        if not derivatives:
            return reading

        # dp = v + ω × R marker + R d(marker). The points' rows come first, then any of the orientation.
        count = levers.shape[1]
        rows = [frame.jacobian[:, :3] - skews(levers[:, i]) @ frame.jacobian[:, 3:] for i in range(count)]
        rows += [] if self.frames.rotation is None else [frame.jacobian[:, 3:]]
        jacobian = np.take(np.concatenate(rows, axis=1), self._offsets, axis=2, mode="clip")
        jacobian *= (features * (self._offsets >= 0))[:, None]
        for i in range(0, 3 * count, 3):
            jacobian[:, i : i + 3, i : i + 3] = frame.rotation
        by_points = jacobian[:, : 3 * count].reshape(len(q), count, 3, len(values))
        if len(anchors):
            along = cables / lengths[..., None]
            jacobian = along @ by_points[:, 0]
            for i in range(len(anchors)):
                jacobian[:, i, 3 + 4 * i : 6 + 4 * i], jacobian[:, i, 6 + 4 * i] = -along[:, i], 1.0
        return reading._replace(by_points=by_points, jacobian=jacobian)

    def residuals(self, reading: Reading, data: Measurements) -> Array:
        """Measured less predicted, rows × numbers. NaN where a marker was not seen."""
        if data.distances is not None:
            return data.distances - reading.distances
        instrument = self.frames.instrument
        points = np.zeros_like(reading.points) if data.points is None else data.points
        gaps = (points @ instrument.rotation.T + instrument.translation - reading.points).reshape(
            len(data), -1
        )
        if data.rotations is None:
            return gaps
        turns = turn_between(reading.rotations @ self.frames.rotation, instrument.rotation @ data.rotations)
        return np.column_stack([gaps, turns])
