"""Edits. Each returns a new robot and leaves the old one as it was."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Self

from numpy.typing import ArrayLike

from armwright.errors import InputError, unknown_name
from armwright.findings import warn_of
from armwright.formats.reading import Source, load_findings, lock_findings, read_description
from armwright.model import edits
from armwright.robot.base import RobotBase
from armwright.spatial import Transform
from armwright.spatial.inertia import as_body, inertia_fault
from armwright.spatial.poses import as_transform
from armwright.values import Array, as_array

Pose = ArrayLike | Transform  # 4 × 4, SciPy's RigidTransform, or a position alone
_ORIGIN = (0.0, 0.0, 0.0)


class Edits(RobotBase):
    def rigid(self) -> Self:
        """The rigid bodies alone: no rotor inertia, friction or other term of a drive."""
        return type(self)(edits.rigid(self.description))

    def with_drives(self, joints: Iterable[str] | None = None, **terms: ArrayLike) -> Self:
        """With these of `Drive`'s terms set on some free joints, by default all. Other terms stay.

        Each is one value, or one for each of the joints, as seen from the joint side.
        """
        return type(self)(edits.set_drives(self.description, self._free_joints(joints), terms))

    def with_limits(
        self,
        joints: Iterable[str] | None = None,
        *,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        velocity: ArrayLike | None = None,
        acceleration: ArrayLike | None = None,
        jerk: ArrayLike | None = None,
        effort: ArrayLike | None = None,
    ) -> Self:
        """With these limits set on some free joints, by default all. Other limits stay.

        Each is one value, or one for each of the joints. An infinite one is no limit.
        """
        rates = {"velocity": velocity, "acceleration": acceleration, "jerk": jerk, "effort": effort}
        given = {key: x for key, x in {"lower": lower, "upper": upper, **rates}.items() if x is not None}
        return type(self)(edits.set_limits(self.description, self._free_joints(joints), given))

    def _free_joints(self, joints: Iterable[str] | None) -> Sequence[str]:
        names = self.joint_names if joints is None else [joints] if isinstance(joints, str) else list(joints)
        if strangers := [name for name in names if name not in self.joint_names]:
            raise unknown_name("free joint", strangers[0], self.joint_names)
        return names

    def with_gear_ratio(self, ratio: ArrayLike) -> Self:
        """With the same motors behind other gearboxes: one ratio, or one a joint.

        Rotor inertia and friction are taken to be the motor's, and scale with the ratio. Limits stay.
        """
        return type(self)(edits.regear(self.description, self.joint_names, ratio))

    def with_transmission(self, matrix: ArrayLike) -> Self:
        """With motor angles = matrix @ q, which sets gear ratios and couplings. Joint-side terms stay."""
        return type(self)(edits.set_transmission(self.description, self.joint_names, matrix))

    @property
    def transmission(self) -> Array:
        """The matrix for which motor angles = transmission @ q."""
        return self.model.drives.gear_ratio[:, None] * self.model.drives.coupling

    def with_gravity(self, vector: ArrayLike) -> Self:
        """Under another gravity, in m/s² and world axes."""
        return type(self)(replace(self.description, gravity=as_array("Gravity", vector, (3,))))

    def with_payload(
        self,
        mass: float,
        com: ArrayLike = _ORIGIN,
        inertia: ArrayLike | None = None,
        frame: str | None = None,
    ) -> Self:
        """Carrying `mass` (kg) at `com` in a frame, by default the tip, in place of any payload there.

        `inertia` is about the centre of mass, in the frame's axes: 3 × 3, its diagonal, or None for a point.
        """
        payload = as_body("The payload", mass, com, inertia)
        if fault := inertia_fault(payload):
            raise InputError(f"The payload {fault}.")
        payloads = {**self.description.payloads, self.model.frame_name(frame): payload}
        return type(self)(replace(self.description, payloads=payloads))

    def with_tip(self, frame: str) -> Self:
        """With another default frame."""
        return type(self)(replace(self.description, tip=self.model.frame_name(frame)))

    def with_tool(self, pose: Pose, name: str = "tcp", frame: str | None = None) -> Self:
        """With a new tip `name` at `pose` in a frame, by default the present tip."""
        origin = as_transform("The tool's pose", pose)
        description = edits.add_frame(self.description, name, self.model.frame_name(frame), origin)
        return type(self)(replace(description, tip=name))

    def with_base(self, pose: Pose) -> Self:
        """With its root link at `pose` in the world, as on a wall or ceiling. Gravity stays as it is."""
        return type(self)(replace(self.description, base=as_transform("The base pose", pose)))

    def with_locked(self, positions: Mapping[str, float]) -> Self:
        """With these joints, and those that mimic them, held still and gone from `q`."""
        robot = type(self)(edits.lock(self.description, positions))
        warn_of(note for note in lock_findings(robot.description) if note.subject in positions)
        return robot

    def with_joint_order(self, names: Iterable[str]) -> Self:
        """With the free joints in this order in `q`."""
        return type(self)(replace(self.description, order=tuple(names)))

    def with_attached(
        self, part: RobotBase | Source, frame: str | None = None, pose: Pose = _ORIGIN, prefix: str = ""
    ) -> Self:
        """With a gripper or other robot fixed at `pose` in a frame, by default the tip.

        `part` is a robot or what `load` takes. Its names gain `prefix`, and its joints come last in `q`.
        Its tool frame becomes the tip, if it has one.
        """
        added = part.description if isinstance(part, RobotBase) else read_description(part)
        origin = as_transform("The attached part's pose", pose)
        robot = type(self)(
            edits.attach(self.description, added, self.model.frame_name(frame), origin, str(prefix))
        )
        if not isinstance(part, RobotBase):
            warn_of(note for note in load_findings(added) if note.code != "free-base")
        return robot
