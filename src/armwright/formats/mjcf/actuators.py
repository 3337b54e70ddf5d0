"""What the actuators of a compiled MuJoCo model mean for its joints: effort limits and servo gains."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from armwright.formats.mjcf.source import MjcfFile
from armwright.values import Array

_ANY = np.array([-math.inf, math.inf])


class MjcfActuators:
    """By joint index. A force is an interval: the least and the most that the controls can give."""

    def __init__(self, mjcf: MjcfFile, leaders: Mapping[int, tuple[int, float]]) -> None:
        """`leaders` gives each follower the free joint that moves it, and how many times as fast."""
        self.mjcf, self.model, self.leaders = mjcf, mjcf.model, leaders
        disabled = self.model.opt.disableactuator
        self.working = [
            x
            for x in mjcf.spec.actuators
            if x.gear[0] and not (0 <= x.group <= 30 and disabled >> x.group & 1)
        ]

    def efforts(self) -> Array:
        """What a free joint can count on both ways, or the one way that it is driven; 0 if unknown."""
        model = self.model
        at_joints, at_tendons = np.zeros((model.njnt, 2)), np.zeros((model.ntendon, 2))
        for actuator in self.working:
            if self.mjcf.on_joint(actuator.id) or actuator.trntype.name == "mjTRN_TENDON":
                forces = at_joints if self.mjcf.on_joint(actuator.id) else at_tendons
                forces[model.actuator_trnid[actuator.id, 0]] += _times(
                    actuator.gear[0], self._force(actuator)
                )
        at_leaders = np.zeros((model.njnt, 2))
        for tendon in np.flatnonzero(at_tendons.any(axis=1)).tolist():
            force = _clipped(at_tendons, model.tendon_actfrclimited, model.tendon_actfrcrange, tendon)
            arms, forces = self.mjcf.tendon_arms(tendon), at_joints
            if not any(model.jnt_actfrclimited[joint] for joint, _ in arms):  # opposed arms then cancel
                arms, forces = list(self._leader_arms(arms).items()), at_leaders
            for joint, arm in arms:
                forces[joint] += _times(arm, force)
        driven = {self._leader(int(j))[0] for j in np.flatnonzero(at_joints.any(1) | at_leaders.any(1))}
        for joint in range(model.njnt):
            leader, k = self._leader(joint)
            if leader not in driven and model.jnt_actfrclimited[joint]:  # that range is all that is known
                at_joints[joint] = _ANY
            force = _clipped(at_joints, model.jnt_actfrclimited, model.jnt_actfrcrange, joint)
            at_leaders[leader] += _times(k, force)
        back, forth = -at_leaders[:, 0], at_leaders[:, 1]
        return np.where((back > 0) & (forth > 0), np.minimum(back, forth), np.maximum(back, forth))

    def servos(self) -> Array:
        """Rows of kp, kd and the delay, from the actuators that move one free joint towards a goal."""
        gains = np.zeros((self.model.njnt, 3))
        for actuator in self.working:
            if len(arms := self._leader_arms(self._arms(actuator))) == 1:
                [(leader, arm)] = arms.items()
                gains[leader, :2] += (arm * actuator.gear[0]) ** 2 * (own := self._gains(actuator))
                gains[leader, 2] = max(gains[leader, 2], actuator.delay * (own[0] > 0))
        return np.where(gains[:, :1] > 0, np.maximum(gains, 0.0), 0.0)

    def _leader(self, joint: int) -> tuple[int, float]:
        return self.leaders.get(joint, (joint, 1.0))

    def _arms(self, actuator: Any) -> list[tuple[int, float]]:
        target = self.model.actuator_trnid[actuator.id, 0]
        if self.mjcf.on_joint(actuator.id):
            return [(target, 1.0)]
        return self.mjcf.tendon_arms(target) if actuator.trntype.name == "mjTRN_TENDON" else []

    def _leader_arms(self, arms: list[tuple[int, float]]) -> dict[int, float]:
        summed: dict[int, float] = {}
        for joint, arm in arms:
            leader, k = self._leader(joint)
            summed[leader] = summed.get(leader, 0.0) + k * arm
        return {leader: arm for leader, arm in summed.items() if arm}

    def _gains(self, actuator: Any) -> Array:
        """force = gain · control + b0 + b1 · length + b2 · velocity. With no gain, that is a spring."""
        gain, bias = self.model.actuator_gainprm[actuator.id], self.model.actuator_biasprm[actuator.id]
        steered = actuator.gaintype.name == "mjGAIN_PID" or (
            actuator.gaintype.name == "mjGAIN_FIXED" and gain[0]
        )
        steered = steered and not actuator.plugin.active
        return -bias[1:3] if steered and actuator.biastype.name == "mjBIAS_AFFINE" else np.zeros(2)

    def _force(self, actuator: Any) -> Array:
        model, i, force = self.model, actuator.id, _ANY
        gain, bias = model.actuator_gainprm[i], model.actuator_biasprm[i]
        bias = bias * (actuator.biastype.name != "mjBIAS_NONE")
        match "" if actuator.plugin.active else actuator.gaintype.name:
            case "mjGAIN_FIXED" if actuator.biastype.name in ("mjBIAS_NONE", "mjBIAS_AFFINE"):
                if not bias[1:3].any():  # a servo's control is a goal, which bounds no force
                    force = _times(gain[0], self._activation(actuator)) + bias[0]
            case "mjGAIN_AFFINE" if not gain[:2].any() and not bias.any():  # a damper only brakes
                force = np.zeros(2)
            case "mjGAIN_MUSCLE":  # it only pulls
                peak = gain[2] if gain[2] >= 0 else gain[3] / max(model.actuator_acc0[i], 1e-15)
                force = _times(-peak, np.clip(self._activation(actuator), 0.0, 1.0))
        return np.clip(force, *model.actuator_forcerange[i]) if model.actuator_forcelimited[i] else force

    def _activation(self, actuator: Any) -> Array:
        """A filter settles on its control, and an integrator goes as far as it may."""
        model, i, reach = self.model, actuator.id, _ANY
        settles = actuator.dyntype.name not in ("mjDYN_INTEGRATOR", "mjDYN_USER")
        if settles and self.mjcf.enabled("CLAMPCTRL"):
            control = model.actuator_ctrladr[i]
            reach = model.actuator_ctrlrange[control] if model.actuator_ctrllimited[control] else _ANY
        return np.clip(reach, *model.actuator_actrange[i]) if model.actuator_actlimited[i] else reach


def _times(factor: float, interval: Array) -> Array:
    return np.sort(factor * interval) if factor else np.zeros(2)


def _clipped(forces: Array, limited: Array, ranges: Array, i: int) -> Array:
    clipped: Array = np.clip(forces[i], *ranges[i]) if limited[i] else forces[i]
    return clipped
