"""A colcon package with a ros2_control plugin, for Humble and Jazzy."""

from __future__ import annotations

import re
from typing import Unpack

from armwright.backends.precision import DOUBLE
from armwright.control.controller import Controller
from armwright.control.guard.envelope import SafetyOptions, continuous_joints
from armwright.control.guard.guard import require_traced
from armwright.errors import InputError
from armwright.export.c import c_files
from armwright.export.folder import Export, as_folder, write_folder
from armwright.export.law import exported_law
from armwright.export.text import render, require_name
from armwright.files import PathLike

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
    r"|(control|trajectory|std|action|lifecycle)_(msgs|srvs)|(builtin|rcl)_interfaces|launch(_ros)?|xacro"
    r"|joint_state_broadcaster|robot_state_publisher|test|all|install|clean|help|core|law"
)
# In rad and in m.
_TOLERANCES = {"trajectory": (0.2, 0.05), "goal": (0.02, 0.005), "start": (0.05, 0.005)}


def export_ros2(
    law: Controller, folder: PathLike, name: str | None = None, **safety: Unpack[SafetyOptions]
) -> Export:
    """Write the package into `folder`, whose last part names it unless `name` does.

    The plugin `name`/Controller follows `JointTrajectory` messages and `FollowJointTrajectory` goals.
    `safety` is as for `export_c`.
    """
    kind = "name" if name is not None else "The package is named after its folder unless name is given. That"
    name = require_name(kind, as_folder(folder).resolve().name if name is None else name, "a-z")
    if _TAKEN.fullmatch(name):
        raise InputError(f"{kind} cannot be {name!r}, which ROS or the build needs for something else.")
    if frame := require_traced(law).sensed_frame:
        raise InputError(
            f"{type(law).__name__} needs the wrench on {frame!r}, but the plugin reads only positions and "
            "velocities. Export it as C, or use a law that needs no sensor."
        )
    exported = exported_law(law, DOUBLE, safety)
    robot = exported.controller.robot
    values = {
        "name": name,
        "NAME": name.upper(),
        "precision": DOUBLE,
        "robot": robot,
        "law": exported,
        "rate": max(round(1 / exported.envelope.period), 1),
        "continuous": continuous_joints(robot),
        "tolerances": {key: robot.model.by_kind(*pair) for key, pair in _TOLERANCES.items()},
    }
    files = {path: render(f"ros2/{path}", **values) for path in _SOURCES}
    files |= {f"src/law/{path}": text for path, text in c_files(name, robot, exported, (), DOUBLE).items()}
    return write_folder(folder, files, obsolete=[f"src/core/{name}" for name in _OF_VERSION_0_1])
