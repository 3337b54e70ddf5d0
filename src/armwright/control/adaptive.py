"""Slotine and Li's adaptive control, with estimates that stay physical."""

from dataclasses import KW_ONLY, dataclass, field, replace

import numpy as np

from armwright.control.cancelling import Cancelling
from armwright.control.controller import Gains, Memory, State, gain
from armwright.control.default_gains import sampled_masses
from armwright.control.link_estimates import as_factor, as_inertia, first_estimates, natural_step
from armwright.mechanics.dynamics import frictionless_torque, joint_friction, passive_torque
from armwright.mechanics.joints import placements
from armwright.mechanics.newton_euler import body_motions
from armwright.model.model import Model
from armwright.model.parameters import DRIVE_UNITS, parameters_of
from armwright.spatial import Inertia
from armwright.trace import Scalar, clip, less, maximum, where
from armwright.trace.derivatives import vjp
from armwright.trajectory import Reference
from armwright.trajectory.trajectory import REST
from armwright.values import Array, as_finite, as_positive

_G = 9.81  # m/s^2: the acceleration at which `adaptation` is stated, whatever the gravity
_HEADROOM = 4.0  # a link's step shrinks once its ∫ a² dm is this many times its weight's
_TRUSTED = 1.0  # rad/s: a velocity error beyond this comes from a step or from chatter, and misleads
_USUAL_MOTION = np.array([[10.0], [1.0], [1.0]])  # of what each drive term multiplies: qdd, qd, sign(qd)
_DRIVE_GROWTH = np.array([[5.0], [30.0], [30.0]])  # the most each may gain, over the joint's least inertia


@dataclass(frozen=True, eq=False)
class Adaptive(Cancelling):
    """tau = M (qdd_r + kd s) + C qd_r + g, of an estimated model that moves along Yᵀ s.

    Here qd_r = qd_ref + slope e and s = qd_r - qd. Each link's inertia is estimated, and each joint's rotor
    inertia, damping and dry friction. The estimates are bounded, and rest while a torque is at its limit.
    """

    _: KW_ONLY
    slope: Gains = gain()  # 1/s
    kd: Gains = gain(1)  # 1/s
    adaptation: Gains = gain(1)  # 1/s^2: the squared frequency at which a link's weight is learnt
    max_payload: float | None = None  # kg that a link's estimate may gain; the arm's moving mass if None
    links: Array = field(init=False, repr=False)  # see `first_estimates`
    least_inertia: Array = field(init=False, repr=False)  # that each joint shows with the others free

    def __post_init__(self) -> None:
        super().__post_init__()
        model, masses = self.robot.model, sampled_masses(self.robot)
        payload = sum(body.inertia.mass for body in model.bodies)
        if self.max_payload is not None:
            payload = vars(self)["max_payload"] = as_positive("max_payload", self.max_payload)
        least = 1 / np.linalg.inv(masses).diagonal(axis1=1, axis2=2).max(axis=0)
        vars(self).update(links=first_estimates(model, payload), least_inertia=least)

    def initial_memory(self, state: State) -> Memory:
        return {"links": self.links[:, 0], "drives": self._own_drives()}

    def signals(self, memory: Memory) -> dict[str, Array]:
        return {"mass": memory["links"][..., 0] ** 2}

    def parameters(self, memory: Memory) -> Array:
        """The estimates in a memory, such as `run.memory`, in the form of `robot.parameters`."""
        links, drives = (as_finite(name, memory[name]) for name in ("links", "drives"))
        rows = [
            parameters_of(self._believed(np.array([as_inertia(x).parameters for x in links[i]]), drives[i]))
            for i in np.ndindex(links.shape[:-2])
        ]
        return np.reshape(rows, (*links.shape[:-2], -1))

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        model, (q, qd) = self.robot.model, (state.q, state.qd)
        qd_r, qdd_r = ref.qd + self.slope * (ref.q - q), ref.qdd + self.slope * (ref.qd - qd)
        s, moving = qd_r - qd, where(less(abs(ref.qd), REST), 0.0, ref.qd)
        inertias, drives = np.array([as_inertia(x).parameters for x in memory["links"]]), memory["drives"]
        believed = self._believed(inertias, drives)
        load = passive_torque(believed, q, qd, qd_r, qdd_r + self.kd * s)
        modelled = self._friction_law(state, ref, dt, ref.q - q, self.slope)
        # What is learnt acts at the reference's velocity, so it cannot chatter at rest.
        learnt = joint_friction(believed, moving) - joint_friction(model, moving) if self.friction else 0.0
        tau, saturated = self._within_effort(believed, q, load, lambda load: modelled(load) + learnt)

        def drive_torque(drives: Array) -> Array:
            """On the reference, as noise in both factors of Yᵀ s would make the estimates drift."""
            trial = self._believed(inertias, drives)
            inertial = frictionless_torque(trial, q, np.zeros(model.dof), ref.qdd)
            return inertial + joint_friction(trial, moving) if self.friction else inertial

        (by_link,) = vjp(
            lambda x: passive_torque(self._believed(x, drives), q, qd, qd_r, qdd_r), [inertias], s
        )
        (by_drive,) = vjp(drive_torque, [drives], s)
        unrest = np.sum((ref.qd - qd) ** 2) / _TRUSTED**2
        size = where(saturated, 0.0, dt * self.adaptation[0] / (1.0 + unrest))
        return self._sent(tau, q), {
            "links": self._learn_links(memory["links"], by_link, size, state, qdd_r),
            "drives": self._learn_drives(drives, by_drive, size, ref),
        }

    def _learn_links(self, links: Array, gradients: Array, size: Scalar, state: State, qdd: Array) -> Array:
        """Dividing by ∫ a² dm keeps the loop through the estimate as fast for any link, in any motion."""
        model = self.robot.model
        motions = body_motions(model, placements(model, state.q), state.qd, qdd, model.gravity)
        learnt = []
        for i, (entries, (first, least, most)) in enumerate(zip(links, self.links, strict=True)):
            field = np.column_stack([motions[i].acceleration, motions[i].gradient]) @ as_factor(entries)
            scale = maximum((first[0] * _G) ** 2, np.sum(field * field) / _HEADROOM)
            learnt.append(clip(natural_step(entries, gradients[i], size / scale), least, most))
        return np.array(learnt)

    def _learn_drives(self, drives: Array, gradients: Array, size: Scalar, ref: Reference) -> Array:
        scale = maximum(np.array([ref.qdd**2, ref.qd**2, np.zeros(len(ref.q))]), _USUAL_MOTION**2)
        most = 2.0 * self._own_drives() + _DRIVE_GROWTH * self.least_inertia
        return clip(drives + gradients * (self.least_inertia * size) / scale, 0.0, most)

    def _own_drives(self) -> Array:
        return np.array([getattr(self.robot.model.drives, name) for name in DRIVE_UNITS])

    def _believed(self, inertias: Array, drives: Array) -> Model:
        model = self.robot.model.with_inertias(dict(enumerate(map(Inertia.from_parameters, inertias))))
        return replace(model, drives=replace(model.drives, **dict(zip(DRIVE_UNITS, drives, strict=True))))

    def _complete_gains(self, **given: Array) -> dict[str, Gains]:
        frequency = self._frequency(2.0) / 2
        return {"slope": frequency, "kd": frequency, "adaptation": given.get("kd", frequency) ** 2}
