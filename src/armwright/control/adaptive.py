"""Slotine and Li's adaptive control, with estimates that stay physical."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from armwright.control.controller import Gains, Memory, Resolved, State, gain
from armwright.control.default_gains import Tuned, least_inertias, sampled_masses, stable_frequency
from armwright.control.friction import drive_inertias, friction_compensator
from armwright.control.link_estimates import as_factor, as_inertia, first_estimates, natural_step
from armwright.control.saturation import limit_effort
from armwright.mechanics.dynamics import frictionless_torque, joint_friction, passive_torque
from armwright.mechanics.joints import placements
from armwright.mechanics.newton_euler import body_motions
from armwright.model.model import Model
from armwright.model.parameters import DRIVE_UNITS, parameters_of
from armwright.spatial import Inertia
from armwright.trace import Scalar, clip, less, maximum, minimum, sqrt, where
from armwright.trace.derivatives import vjp
from armwright.trajectory import Reference
from armwright.trajectory.trajectory import REST
from armwright.values import Array, as_finite, as_positive, check_fields

_G = 9.81  # m/s^2: the acceleration at which `adaptation` is stated, whatever the gravity
_HEADROOM = 4.0  # a link's step shrinks once its ∫ a² dm is this many times its weight's
_TRUSTED_ERROR = 1.0  # rad/s: a velocity error beyond this comes from a step or from chatter, and misleads
_LINK_LEAK, _DRIVE_LEAK = 1e-3, np.array([[0.1], [0.01], [0.01]])  # s²/rad, times adaptation and the error
_LEAK_ERROR = 0.1  # rad/s, of slope · e: a larger error comes from the model, and adds no leak
_EPSILON = 1e-30  # keeps a root differentiable
_USUAL_MOTION = np.array([[10.0], [1.0], [1.0]])  # of what each drive term multiplies: qdd, qd, sign(qd)
_DRIVE_GROWTH = np.array([[5.0], [30.0], [30.0]])  # the most each may gain, over the joint's least inertia


@dataclass(frozen=True, eq=False)
class Adaptive(Tuned):
    """tau = M (qdd_r + kd s) + C qd_r + g, of an estimated model that moves along Yᵀ s.

    Here qd_r = qd_ref + slope e and s = qd_r - qd. Each link's inertia is estimated, and each joint's rotor
    inertia, damping and dry friction. The estimates are bounded, and rest while a torque is at its limit.
    Y is the regressor of the reference's own motion, as in Sadegh and Horowitz's law.
    """

    _: KW_ONLY
    slope: Gains = gain()  # 1/s
    kd: Gains = gain(1)  # 1/s
    adaptation: Gains = gain(1)  # 1/s^2: the squared frequency at which a link's weight is learnt
    max_payload: float | None = None  # kg that a link's estimate may gain; the arm's moving mass if None

    def __post_init__(self) -> None:
        if self.max_payload is not None:
            check_fields(self, max_payload=as_positive)
        super().__post_init__()

    @property
    def links(self) -> Array:
        """Links × 3 × 10: the first estimate of each link's Cholesky factor, then its two bounds."""
        return self.resolved.constants["links"]

    @property
    def least_inertia(self) -> Array:
        """The least that each joint shows, with the others free."""
        return self.resolved.constants["least_inertia"]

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
        model, gains, (q, qd) = self.robot.model, self.gains, (state.q, state.qd)
        slope = gains["slope"]
        qd_r, qdd_r = ref.qd + slope * (ref.q - q), ref.qdd + slope * (ref.qd - qd)
        s, moving = qd_r - qd, where(less(abs(ref.qd), REST), 0.0, ref.qd)
        inertias, drives = np.array([as_inertia(x).parameters for x in memory["links"]]), memory["drives"]
        believed = self._believed(inertias, drives)
        load = passive_torque(believed, q, qd, qd_r, qdd_r + gains["kd"] * s)
        inertia = self.resolved.constants["drive_inertia"]
        modelled = friction_compensator(model, inertia, state, ref, dt, ref.q - q, slope)
        # What is learnt acts at the reference's velocity, so it cannot chatter at rest.
        learnt = joint_friction(believed, moving) - joint_friction(model, moving) if self.friction else 0.0
        tau, saturated = limit_effort(model, q, load, lambda load: modelled(load) + learnt, believed)

        # Y is taken on the reference: noise in both factors of Yᵀ s would make the estimates drift.
        def drive_torque(drives: Array) -> Array:
            trial = self._believed(inertias, drives)
            inertial = frictionless_torque(trial, ref.q, np.zeros(model.dof), ref.qdd)
            return inertial + joint_friction(trial, moving) if self.friction else inertial

        (by_link,) = vjp(
            lambda x: frictionless_torque(self._believed(x, drives), ref.q, ref.qd, ref.qdd), [inertias], s
        )
        (by_drive,) = vjp(drive_torque, [drives], s)
        mistrust = np.sum((ref.qd - qd) ** 2) / _TRUSTED_ERROR**2
        size = where(saturated, 0.0, dt * gains["adaptation"][0] / (1.0 + mistrust))
        # Narendra and Annaswamy's e-modification: an estimate stays only as far from the first as it goes on
        # explaining the error. Otherwise it would fit a delay, say, with huge terms that nearly cancel.
        leak = size * minimum(sqrt(np.sum((slope * (ref.q - q)) ** 2) + _EPSILON), _LEAK_ERROR)
        links = memory["links"] + minimum(leak * _LINK_LEAK, 1.0) * (self.links[:, 0] - memory["links"])
        drives = drives + minimum(leak * _DRIVE_LEAK, 1.0) * (self._own_drives() - drives)
        return self._to_send(tau, q), {
            "links": self._learn_links(links, by_link, size, ref),
            "drives": self._learn_drives(drives, by_drive, size, ref),
        }

    def _learn_links(self, links: Array, gradients: Array, size: Scalar, ref: Reference) -> Array:
        """Dividing by ∫ a² dm keeps the loop through the estimate as fast for any link, in any motion."""
        model = self.robot.model
        motions = body_motions(model, placements(model, ref.q), ref.qd, ref.qdd, model.gravity)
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

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        model, masses = self.robot.model, sampled_masses(self.robot)
        payload = self.max_payload or sum(body.inertia.mass for body in model.bodies)
        total, lowered = stable_frequency(2 * self.bandwidth, self.period)  # slope + kd acts on the velocity
        gains = {"slope": total / 2, "kd": total / 2, "adaptation": given.get("kd", total / 2) ** 2}
        constants = {
            "links": first_estimates(model, payload),
            "least_inertia": least_inertias(np.linalg.inv(masses)),
            "drive_inertia": drive_inertias(self.robot) if self.friction else None,
        }
        return Resolved(gains, constants, lowered)
