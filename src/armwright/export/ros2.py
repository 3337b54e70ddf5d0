"""A colcon package with a ros2_control plugin, for Humble and Jazzy."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Unpack

import numpy as np

from armwright.backends.precision import DOUBLE
from armwright.errors import InputError
from armwright.export.c import c_files
from armwright.export.folder import Export, as_folder, write_folder
from armwright.export.functions import ExportedFunction
from armwright.export.law import Exportable, ExportOptions, exported_law
from armwright.export.routines import Port, routine
from armwright.export.text import render, require_name
from armwright.files import PathLike
from armwright.findings import Finding, warn_of
from armwright.robot.robot import Robot
from armwright.spatial import Inertia, cross, rotation_rpy
from armwright.values import Array

_CORE = ("trajectory", "loop", "goals", "goal_server")
_SOURCES = (
    *("CMakeLists.txt", "package.xml", "plugin.xml", "README.md"),
    *("config/controllers.yaml", "config/moveit_controllers.yaml", "launch/controller.launch.py"),
    *(f"src/core/{name}.hpp" for name in ("arm", "triple_buffer", "messages", *_CORE)),
    *(f"src/core/{name}.cpp" for name in _CORE),
    *("src/conversions.hpp", "src/parameters.hpp", "src/controller.cpp"),
)
_OF_VERSION_0_1 = ("desk.hpp", "desk.cpp", "path.hpp", "path.cpp", "mailbox.hpp")
# Packages and namespaces that the plugin uses, and what its sources call their own things.
_TAKEN = re.compile(
    r"rclcpp\w*|rcl|rcutils|ament_cmake|pluginlib|class_loader|(controller|hardware)_interface|controller_manager"
    r"|(control|diagnostic|trajectory|std|action|lifecycle)_(msgs|srvs)|(builtin|rcl)_interfaces|launch(_ros)?"
    r"|xacro|ament_index_python|joint_state_broadcaster|robot_state_publisher|test|all|install|clean|help|core|law"
)
# In rad and in m.
_TOLERANCES = {"trajectory": (0.2, 0.05), "goal": (0.02, 0.005), "start": (0.05, 0.005)}


def export_ros2(
    law: Exportable, folder: PathLike, name: str | None = None, **safety: Unpack[ExportOptions]
) -> Export:
    """Write the package into `folder`, whose last part names it unless `name` does.

    The plugin `name`/Controller follows `JointTrajectory` messages and `FollowJointTrajectory` goals.
    `safety` is as for `export_c`. Who holds gravity is the plugin's parameter, and has no default there.
    """
    kind = "name" if name is not None else "The package is named after its folder unless name is given. That"
    name = require_name(kind, as_folder(folder).resolve().name if name is None else name, "a-z")
    if _TAKEN.fullmatch(name):
        raise InputError(f"{kind} cannot be {name!r}, which ROS or the build needs for something else.")
    exported = exported_law(law, DOUBLE, safety)
    robot, frame = exported.controller.robot, exported.controller.sensed_frame
    values = {
        "name": name,
        "NAME": name.upper(),
        "precision": DOUBLE,
        "robot": robot,
        "law": exported,
        "rate": max(round(1 / exported.envelope.period), 1),
        "continuous": robot.model.continuous,
        "payload": _payload(robot) if exported.payload else None,
        "driver_holds": robot.description.driver.holds_gravity,
        "tolerances": {key: robot.model.by_kind(*pair) for key, pair in _TOLERANCES.items()},
    }
    files = {path: render(f"ros2/{path}", **values) for path in _SOURCES}
    sources = c_files(name, robot, exported, [_sensed_wrench(robot, frame)] if frame else [], DOUBLE)
    files |= {f"src/law/{path}": text for path, text in sources.items()}
    done = write_folder(folder, files, obsolete=[f"src/core/{name}" for name in _OF_VERSION_0_1])
    warn_of(exported.findings)
    return replace(done, findings=(*exported.findings, _gravity_note(robot)))


def _gravity_note(robot: Robot) -> Finding:
    holds = robot.description.driver.holds_gravity
    real = "if the driver holds the arm's weight" if holds is None else f"for a real {robot.name}"
    message = (
        "The controller does not configure until its parameter holds_gravity is set: "
        f"{'false' if holds is False else 'true'} {real}, and false for Gazebo or MuJoCo."
    )
    return Finding("note", "gravity", robot.name, message)


def _payload(robot: Robot) -> Array:
    """The tip's: its mass, its centre, and xx xy xz yy yz zz about that."""
    load = robot.description.payloads.get(robot.tip or "", Inertia())
    return np.array([load.mass, *load.com, *load.central_tensor[np.triu_indices(3)]])


def _sensed_wrench(robot: Robot, frame: str) -> ExportedFunction:
    def wrench(q: Array, reading: Array, pose: Array, load: Array) -> Array:
        R_world_frame, R_frame_sensor = robot.pose(q, frame)[:3, :3], rotation_rpy(*pose[3:])
        force, weight = R_frame_sensor @ reading[:3], load[0] * (robot.gravity @ R_world_frame)
        torque = R_frame_sensor @ reading[3:] + cross(pose[:3], force) - cross(load[1:], weight)
        return np.concatenate([R_world_frame @ (force - weight), R_world_frame @ torque])

    inputs = [Port("q", (robot.dof,)), Port("reading", (6,)), Port("pose", (6,)), Port("load", (4,))]
    code = routine(lambda _, *values: wrench(*values), None, inputs, lambda _: ["wrench"], DOUBLE)
    summary = "A sensor's reading, less the weight of its load, as the wrench that the step takes."
    return ExportedFunction("sensed_wrench", summary, code, wrench)
