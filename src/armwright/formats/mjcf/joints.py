"""The limits, drives and couplings of the joints of a compiled MuJoCo model."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from armwright.errors import DescriptionError
from armwright.findings import Finding
from armwright.formats.mjcf.actuators import MjcfActuators
from armwright.formats.mjcf.source import MjcfFile
from armwright.model.build import is_regular
from armwright.model.description import Drive, JointLimits, Mimic


class MjcfJoints:
    """By joint index. MuJoCo spreads them over joints, actuators, tendons and equalities."""

    def __init__(self, mjcf: MjcfFile, names: list[str]) -> None:
        self.mjcf, self.names = mjcf, names
        self.mujoco, self.model = mjcf.mujoco, mjcf.model
        model = self.model
        self.reference = model.qpos0[model.jnt_qposadr]  # a joint moves its body by q - reference
        limited = model.jnt_limited.astype(bool)[:, None] & self.mjcf.enabled("LIMIT")
        self.range = np.where(limited, model.jnt_range, [-math.inf, math.inf])
        self.armature = model.dof_armature[model.jnt_dofadr]
        self.damping = model.dof_damping[model.jnt_dofadr]
        self.friction = model.dof_frictionloss[model.jnt_dofadr]
        self.gears: list[set[float]] = [set() for _ in names]  # of the actuators on each joint
        self.couplings: dict[int, tuple[tuple[str, float], ...]] = {}
        self.tendon_terms = np.array([model.tendon_armature, model.tendon_damping, model.tendon_frictionloss])
        self.mimics: dict[int, Mimic] = {}
        self.locked: dict[str, float] = {}
        self._add_rotors()
        for equality in mjcf.spec.equalities if self.mjcf.enabled("EQUALITY") else ():
            if equality.active and equality.type == self.mujoco.mjtEq.mjEQ_JOINT:
                self._couple(equality)
        actuators = MjcfActuators(mjcf, self._leaders())
        self.effort, self.servos = actuators.efforts(), actuators.servos()
        self._add_tendons()

    def limits(self, joint: int) -> JointLimits:
        lower, upper = self.range[joint].tolist()
        return JointLimits(lower, upper, effort=float(self.effort[joint]))

    def drive(self, joint: int) -> Drive:
        gears = self.gears[joint] - {0.0}
        stiffness = self.model.jnt_stiffness[joint] * self.mjcf.enabled("SPRING")
        return Drive(
            self.armature[joint],
            self.damping[joint] * self.mjcf.enabled("DAMPER"),
            self.friction[joint] * self.mjcf.enabled("FRICTIONLOSS"),
            parallel_stiffness=stiffness,
            rest_position=self.model.qpos_spring[self.model.jnt_qposadr[joint]] if stiffness else 0.0,
            gear_ratio=gears.pop() if len(gears) == 1 else 1.0,
            servo_kp=self.servos[joint, 0],
            servo_kd=self.servos[joint, 1],
            servo_delay=self.servos[joint, 2],
            coupling=self.couplings.get(joint, ()),
        )

    def ignored(self) -> Iterator[Finding]:
        """The passive forces that a description has no place for."""

        def ignoring(element: Any, what: str) -> Finding:
            return Finding("warning", "ignored", element.name, f"{self.mjcf.place(element)}: {what} ignored.")

        model, spec = self.model, self.mjcf.spec
        armature, damping, friction = self.tendon_terms
        forces = [
            ("joint", spec.joints, "nonlinear stiffness", (model.jnt_stiffnesspoly,)),
            ("joint", spec.joints, "nonlinear damping", (model.dof_dampingpoly[model.jnt_dofadr],)),
            ("actuator", spec.actuators, "nonlinear damping", (model.actuator_dampingpoly,)),
            ("body", spec.bodies, "gravity compensation", (model.body_gravcomp,)),
            ("tendon", spec.tendons, "spring", (model.tendon_stiffness, model.tendon_stiffnesspoly)),
            ("tendon", spec.tendons, "damping", (damping, model.tendon_dampingpoly)),
            ("tendon", spec.tendons, "friction", (friction,)),
            ("tendon", spec.tendons, "armature", (armature,)),
            ("tendon", spec.tendons, "range", (model.tendon_limited,)),
        ]
        for kind, elements, force, columns in forces:
            for element in elements:
                if any(np.any(column[element.id]) for column in columns):
                    yield ignoring(element, f"the {force} of {kind} {element.name!r} is")
        for actuator in spec.actuators:
            if not self.mjcf.on_joint(actuator.id) and (actuator.armature or np.any(actuator.damping)):
                yield ignoring(actuator, f"the armature and damping of {actuator.name!r} are")
        for motor in self.mjcf.root.descendants():
            if motor.tag == "dcmotor" and (keys := [k for k in ("cogging", "lugre") if k in motor.attrib]):
                yield motor.note(f"<dcmotor> has attributes that are ignored: {', '.join(keys)}.")
        if model.opt.density or model.opt.viscosity:
            message = f"{self.mjcf.source}: the density and viscosity of the medium are ignored."
            yield Finding("warning", "ignored", "", message)

    def _add_rotors(self) -> None:
        """An actuator's armature and damping act through its gear."""
        model = self.model
        for actuator in (x for x in self.mjcf.spec.actuators if self.mjcf.on_joint(x.id)):
            gear, joint = float(actuator.gear[0]), model.actuator_trnid[i := actuator.id, 0]
            self.gears[joint].add(gear)
            self.armature[joint] += gear * gear * model.actuator_armature[i]
            self.damping[joint] += gear * gear * model.actuator_damping[i]

    def _add_tendons(self) -> None:
        """A fixed tendon's armature, damping and friction are the coupled drive of a joint that has none."""
        coupling = np.eye(len(self.names)) if self.tendon_terms.any() else np.eye(0)
        own = self.armature, self.damping, self.friction
        constrained = {*self.locked, *(self.names[j] for j in self.mimics)}
        with_driven_mimic = {rule.leader for j, rule in self.mimics.items() if any(terms[j] for terms in own)}
        for tendon in np.flatnonzero(self.tendon_terms.any(axis=0)).tolist():
            arms = self.mjcf.tendon_arms(tendon)
            if len(dict(arms)) < len(arms) or any(self.names[j] in constrained for j, _ in arms):
                continue
            for joint, arm in arms:
                if self.names[joint] in with_driven_mimic or any(terms[joint] for terms in own):
                    continue
                trial = coupling.copy()
                trial[joint, [j for j, _ in arms]] = [other / arm for _, other in arms]
                if is_regular(trial):
                    coupling, scales = trial, (arm * arm, arm * arm, abs(arm))
                    for terms, scale, value in zip(own, scales, self.tendon_terms[:, tendon], strict=True):
                        terms[joint] = scale * value
                    self.couplings[joint] = tuple((self.names[j], x / arm) for j, x in arms if j != joint)
                    self.tendon_terms[:, tendon] = 0.0  # nothing of it is ignored
                    break

    def _couple(self, equality: Any) -> None:
        """y - y0 = a0 + a1 (x - x0) + ..., where joint1 is y and follows joint2."""
        y, x = self.model.eq_obj1id[equality.id], self.model.eq_obj2id[equality.id]
        a0, a1, *higher = self.model.eq_data[equality.id, :5].tolist()
        what = f"{self.mjcf.place(equality)}: joint {self.names[y]!r}"
        if y in self.mimics or self.names[y] in self.locked:
            raise DescriptionError(f"{what} is joint1 of two equalities. Swap joint1 and joint2 in one.")
        if x < 0:
            self.locked[self.names[y]] = self.reference[y] + a0
            return
        if any(higher):
            raise DescriptionError(
                f"{what} follows {self.names[x]!r} along a curve, which cannot be modelled. Keep only the "
                "first two of polycoef, or remove the equality."
            )
        offset = self.reference[y] + a0 - a1 * self.reference[x]
        self.mimics[y] = Mimic(self.names[x], a1, offset)

    def _leaders(self) -> dict[int, tuple[int, float]]:
        """For each follower, the joint at the head of its chain, and how many times as fast it moves."""
        index = {name: i for i, name in enumerate(self.names)}
        leaders: dict[int, tuple[int, float]] = {}
        for joint in self.mimics:
            chain = {}
            while (
                joint in self.mimics and joint not in leaders and joint not in chain
            ):  # a cycle is refused later
                chain[joint] = self.mimics[joint].multiplier
                joint = index[self.mimics[joint].leader]
            head, k = leaders.get(joint, (joint, 1.0))
            for follower, multiplier in reversed(chain.items()):
                leaders[follower] = head, (k := k * multiplier)
        return leaders
