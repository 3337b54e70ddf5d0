"""The limits, drives and couplings of the joints of a compiled MuJoCo model."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from armwright.errors import DescriptionError
from armwright.findings import Finding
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
        limited = model.jnt_limited.astype(bool)[:, None] & self._enabled("LIMIT")
        self.range = np.where(limited, model.jnt_range, [-math.inf, math.inf])
        self.armature = model.dof_armature[model.jnt_dofadr]
        self.damping = model.dof_damping[model.jnt_dofadr]
        self.friction = model.dof_frictionloss[model.jnt_dofadr]
        self.gears: list[set[float]] = [set() for _ in names]  # of the actuators on each joint
        self.couplings: dict[int, tuple[tuple[str, float], ...]] = {}
        self.tendon_terms = np.array([model.tendon_armature, model.tendon_damping, model.tendon_frictionloss])
        self.effort = np.zeros(model.njnt)  # 0 until something drives the joint
        self.mimics: dict[int, Mimic] = {}
        self.locked: dict[str, float] = {}
        self._add_actuators()
        for equality in mjcf.spec.equalities if self._enabled("EQUALITY") else ():
            if equality.active and equality.type == self.mujoco.mjtEq.mjEQ_JOINT:
                self._couple(equality)
        self._pass_limits_to_leaders()
        self._add_tendons()

    def limits(self, joint: int) -> JointLimits:
        lower, upper = self.range[joint].tolist()
        return JointLimits(lower, upper, effort=float(self.effort[joint]))

    def drive(self, joint: int) -> Drive:
        gears = self.gears[joint] - {0.0}
        return Drive(
            self.armature[joint],
            self.damping[joint] * self._enabled("DAMPER"),
            self.friction[joint] * self._enabled("FRICTIONLOSS"),
            gear_ratio=gears.pop() if len(gears) == 1 else 1.0,
            coupling=self.couplings.get(joint, ()),
        )

    def ignored(self) -> Iterator[Finding]:
        """The passive forces that a description has no place for."""

        def ignoring(element: Any, what: str) -> Finding:
            return Finding("warning", "ignored", element.name, f"{self.mjcf.place(element)}: {what} ignored.")

        model, spec = self.model, self.mjcf.spec
        armature, damping, friction = self.tendon_terms
        forces = [
            ("joint", spec.joints, "spring", (model.jnt_stiffness, model.jnt_stiffnesspoly)),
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
            if not self._on_joint(actuator.id) and (actuator.armature or np.any(actuator.damping)):
                yield ignoring(actuator, f"the armature and damping of {actuator.name!r} are")
        for motor in self.mjcf.root.descendants():
            if motor.tag == "dcmotor" and (keys := [k for k in ("cogging", "lugre") if k in motor.attrib]):
                yield motor.note(f"<dcmotor> has attributes that are ignored: {', '.join(keys)}.")
        if model.opt.density or model.opt.viscosity:
            message = f"{self.mjcf.source}: the density and viscosity of the medium are ignored."
            yield Finding("warning", "ignored", "", message)

    def _enabled(self, feature: str) -> bool:
        return not self.model.opt.disableflags & getattr(self.mujoco.mjtDisableBit, f"mjDSBL_{feature}").value

    def _on_joint(self, actuator: int) -> bool:
        kinds = self.mujoco.mjtTrn
        return int(self.model.actuator_trntype[actuator]) in (kinds.mjTRN_JOINT, kinds.mjTRN_JOINTINPARENT)

    def _add_actuators(self) -> None:
        model, tendon_forces = self.model, np.zeros(self.model.ntendon)
        for actuator in self.mjcf.spec.actuators:
            gear, target = float(actuator.gear[0]), model.actuator_trnid[actuator.id, 0]
            if self._on_joint(actuator.id):
                self.gears[target].add(gear)
                self.armature[target] += gear * gear * model.actuator_armature[actuator.id]
                self.damping[target] += gear * gear * model.actuator_damping[actuator.id]
            if gear and not (0 <= actuator.group <= 30 and model.opt.disableactuator >> actuator.group & 1):
                force = abs(gear) * self._largest_force(actuator)
                if self._on_joint(actuator.id):
                    self.effort[target] += force
                elif model.actuator_trntype[actuator.id] == self.mujoco.mjtTrn.mjTRN_TENDON:
                    tendon_forces[target] += force
        for tendon in np.flatnonzero(tendon_forces).tolist():
            most = (
                _bound(model.tendon_actfrcrange[tendon]) if model.tendon_actfrclimited[tendon] else math.inf
            )
            for joint, arm in self._tendon_arms(tendon):
                self.effort[joint] += abs(arm) * min(tendon_forces[tendon], most)
        for joint in np.flatnonzero(model.jnt_actfrclimited).tolist():
            self.effort[joint] = min(self.effort[joint] or math.inf, _bound(model.jnt_actfrcrange[joint]))

    def _tendon_arms(self, tendon: int) -> list[tuple[int, float]]:
        """The joints of a fixed tendon, with their coefficients. A spatial tendon has none."""
        model = self.model
        wraps = model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon])
        on_joints = wraps[model.wrap_type[wraps] == self.mujoco.mjtWrap.mjWRAP_JOINT.value]
        return [(model.wrap_objid[i], model.wrap_prm[i]) for i in on_joints if model.wrap_prm[i]]

    def _add_tendons(self) -> None:
        """A fixed tendon's armature, damping and friction are the coupled drive of a joint that has none."""
        coupling = np.eye(len(self.names)) if self.tendon_terms.any() else np.eye(0)
        own = self.armature, self.damping, self.friction
        constrained = {*self.locked, *(self.names[j] for j in self.mimics)}
        with_driven_mimic = {rule.leader for j, rule in self.mimics.items() if any(terms[j] for terms in own)}
        for tendon in np.flatnonzero(self.tendon_terms.any(axis=0)).tolist():
            arms = self._tendon_arms(tendon)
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

    def _largest_force(self, actuator: Any) -> float:
        """A motor's control range bounds its force too; a servo's is a range of set points."""
        model, mujoco, i = self.model, self.mujoco, actuator.id
        force = _bound(model.actuator_forcerange[i]) if model.actuator_forcelimited[i] else math.inf
        proportional = (
            actuator.gaintype == mujoco.mjtGain.mjGAIN_FIXED
            and actuator.biastype == mujoco.mjtBias.mjBIAS_NONE
            and actuator.dyntype != mujoco.mjtDyn.mjDYN_INTEGRATOR
        )
        if proportional and model.actuator_ctrllimited[control := model.actuator_ctrladr[i]]:
            force = min(force, abs(actuator.gainprm[0]) * _bound(model.actuator_ctrlrange[control]))
        return force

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

    def _pass_limits_to_leaders(self) -> None:
        """A follower's actuator drives its leader, and its stops stop it. A chain is taken from its end."""
        index = {name: i for i, name in enumerate(self.names)}
        followers = Counter(index[mimic.leader] for mimic in self.mimics.values())
        ready = [y for y in self.mimics if not followers[y]]
        while ready:
            mimic = self.mimics[y := ready.pop()]
            x = index[mimic.leader]
            if mimic.multiplier:
                self.effort[x] += abs(mimic.multiplier) * self.effort[y]
                self.effort[y] = 0.0
                lower, upper = sorted((self.range[y] - mimic.offset) / mimic.multiplier)
                self.range[x] = max(self.range[x, 0], lower), min(self.range[x, 1], upper)
            followers[x] -= 1
            if x in self.mimics and not followers[x]:
                ready.append(x)


def _bound(interval: Any) -> float:
    """The force that is to be had both ways; for a one-way actuator, the force that way."""
    lower, upper = interval.tolist()
    return min(-lower, upper) if lower < 0 < upper else max(-lower, upper)
