"""MuJoCo as the plant."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from armwright.errors import InputError, unknown_name
from armwright.files import PathLike
from armwright.formats.mjcf.source import import_mujoco
from armwright.formats.mjcf.writer import write_mjcf
from armwright.model.drive import SERVO_TERMS, Drive
from armwright.model.model import WORLD, Model
from armwright.robot.robot import Robot, require_robot
from armwright.spatial import cross
from armwright.values import Array

_IN_MUJOCO = ("rotor_inertia", "damping", "friction", "gear_ratio", "stribeck_velocity", *SERVO_TERMS)
_IN_MUJOCO += ("parallel_stiffness", "rest_position", "offset", "sensor_offset", "passive")


@dataclass(frozen=True, eq=False)
class MujocoRun:
    """One run in MuJoCo."""

    mujoco: Any
    robot: Robot
    model: Any
    data: Any
    substeps: int
    positions: Array  # the places of the robot's joints in qpos
    velocities: Array  # and in qvel
    offset: Array  # of the drives, which MuJoCo lacks

    def __call__(self, tau: Array) -> tuple[Array, Array]:
        """Holds the torque for one step, and gives the new position and velocity."""
        self.data.qfrc_applied[self.velocities] = tau - self.offset
        self.mujoco.mj_step(self.model, self.data, self.substeps)
        return self.data.qpos[self.positions], self.data.qvel[self.velocities]

    def sensor(self, frame: str) -> Callable[[], Array]:
        """Of the last step's contacts on the frame's body and beyond: at its origin, and in world axes."""
        ours, model, data, wrench = self.robot.model, self.model, self.data, np.zeros(6)
        beyond = np.zeros(model.nbody)
        if (body := ours.frame(frame).body) != WORLD:
            beyond[model.joint(ours.bodies[body].joint).bodyid] = 1.0
        for i in range(1, model.nbody):  # parents come first
            beyond[i] = max(beyond[i], beyond[model.body_parentid[i]])

        def read() -> Array:
            total = np.zeros(6)
            origin = self.robot.pose(data.qpos[self.positions], frame)[:3, 3] if data.ncon else total[:3]
            for i, contact in enumerate(data.contact):
                first, second = beyond[model.geom_bodyid[contact.geom]]
                if first != second:
                    self.mujoco.mj_contactForce(model, data, i, wrench)  # on the second geom
                    force, torque = (second - first) * wrench.reshape(2, 3) @ contact.frame.reshape(3, 3)
                    total += np.append(force, torque + cross(contact.pos - origin, force))
            return total

        return read


class MujocoPlant:
    """Give this to `simulate` in place of a robot, and MuJoCo moves the arm.

    Torques act on the joints directly, and the model's own actuators are off. Joints match by name.
    """

    def __init__(self, robot: Robot, model: Any = None) -> None:
        """`model` is a `mujoco.MjModel` or an MJCF scene, which is run as it is. By default `robot`'s."""
        self._mujoco, self.robot = import_mujoco(), robot
        require_robot("MujocoPlant", robot)
        self._offset = np.zeros(robot.dof)
        if model is None:
            drives = robot.model.drives
            model, self._offset = self._model_of(robot), drives.coupling.T @ drives.offset
        elif isinstance(model, str | os.PathLike):
            model = _compile_file(self._mujoco, model)
        elif not isinstance(model, self._mujoco.MjModel):
            raise InputError(f"model must be a mujoco.MjModel or an MJCF file, not {type(model).__name__}.")
        self.model = model
        names = [model.joint(i).name for i in range(model.njnt)]
        if missing := [name for name in robot.joint_names if name not in names]:
            raise unknown_name("MuJoCo joint", missing[0], names)
        locked = {
            name: (np.zeros(robot.dof), x) for name, x in robot.description.locked.items() if name in names
        }
        self._maps = locked | _joint_maps(robot.model, names)

    def start(self, q: Array, qd: Array, dt: float, *, stops: bool) -> MujocoRun:
        """A function that holds a torque for `dt`, and gives the new position and velocity."""
        mujoco, model = self._mujoco, self.model.__copy__()
        substeps = max(1, int(np.ceil(dt / model.opt.timestep - 1e-9)))
        model.opt.timestep = dt / substeps
        off = mujoco.mjtDisableBit
        model.opt.disableflags |= off.mjDSBL_ACTUATION | off.mjDSBL_AUTORESET
        model.opt.disableflags |= 0 if stops else int(off.mjDSBL_LIMIT)
        data = mujoco.MjData(model)
        for name, (row, offset) in self._maps.items():
            data.joint(name).qpos, data.joint(name).qvel = row @ q + offset, row @ qd
        joints = [model.joint(name) for name in self.robot.joint_names]
        positions, velocities = np.concatenate([[j.qposadr, j.dofadr] for j in joints], axis=1)
        return MujocoRun(mujoco, self.robot, model, data, substeps, positions, velocities, self._offset)

    def _model_of(self, robot: Robot) -> Any:
        for joint in robot.description.joints:
            for term, value in vars(joint.drive).items():
                if term not in _IN_MUJOCO and value != getattr(Drive, term):
                    raise InputError(f"Joint {joint.name!r} has {term}, which cannot be given to MuJoCo.")
        bare = tuple(replace(link, shapes=()) for link in robot.description.links)
        text = write_mjcf(replace(robot.description, links=bare, mjcf=()), Path("arm.xml")).text
        try:
            model = self._mujoco.MjModel.from_xml_string(text)
        except ValueError as error:
            raise InputError(f"MuJoCo refuses {robot.name!r}: {' '.join(str(error).split())}") from None
        integrators, drives = self._mujoco.mjtIntegrator, robot.model.drives
        stiff = drives.has("damping", "friction")
        model.opt.integrator = integrators.mjINT_IMPLICITFAST if stiff else integrators.mjINT_RK4
        return model


def _compile_file(mujoco: Any, path: PathLike) -> Any:
    """By MuJoCo alone, so that contacts, meshes and options are as it reads them."""
    try:
        return mujoco.MjModel.from_xml_path(os.fspath(path))
    except (ValueError, mujoco.FatalError) as error:
        raise InputError(
            f"MuJoCo cannot run {path}: {' '.join(str(error).split()).rstrip('.')}. "
            "Without a file, a MujocoPlant is the robot alone, with no contacts."
        ) from None


def _joint_maps(model: Model, names: list[str]) -> dict[str, tuple[Array, float]]:
    """By MuJoCo's joint, the row and the offset that give its position from q.

    A joint that follows several, as a palletiser's elbow does, is for us a chain of bodies on one axis.
    """
    maps = {}
    for body in model.bodies:
        row, offset, part = np.zeros(model.dof), 0.0, body
        while True:
            row[part.coordinate] += part.multiplier
            offset += part.offset
            if part.parent == WORLD or part.placement.translation.any():
                break
            if (part := model.bodies[part.parent]).joint in names:
                break
        maps[body.joint] = row, offset
    return {name: x for name, x in maps.items() if name in names}
