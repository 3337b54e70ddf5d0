"""Print the terms of the equation of motion, for one state or a CSV of states.

    M(q) qdd + C(q, qd) qd + g(q) + friction(qd) = tau + Jᵀ wrench

terms for --show:
  tau, qdd, mass_matrix, inverse_mass_matrix, coriolis_matrix, mass_matrix_derivative, gravity_torque,
  friction_torque, kinetic_energy, potential_energy, joint_wrenches, task_inertia, nullspace_projector,
  regressor, slotine_li_regressor, dtau_dq, dtau_dqd, dtau_dparameters, dqdd_dq, dqdd_dqd,
  dqdd_dparameters

example:
  armwright dynamics two_link --q 0,90deg --qd 1,0 --qdd 0,2
  armwright dynamics two_link --q 0,90deg --tau 20,0 --wrench tip=0,-5,0,0,0,0
  armwright dynamics ur5e --states motion.csv -o torques.csv
  armwright dynamics ur5e --base-parameters
"""

from __future__ import annotations

import argparse
import functools
from typing import TYPE_CHECKING, Any

import armwright as aw
from armwright.cli.output import show
from armwright.cli.robot_options import add_robot_arguments, load_robot
from armwright.cli.terms import WRENCH, Term, add_state_arguments, add_term_arguments, show_terms, states_of
from armwright.cli.values import given, number, velocities, wrench
from armwright.errors import InputError

if TYPE_CHECKING:
    from armwright.analysis.states import JointStates

_OF_A_STATE = ("q", "qd", "qdd", "tau", "states", "wrench", "show", "output")


def configure(parser: argparse.ArgumentParser) -> None:
    add_robot_arguments(parser)
    add_state_arguments(parser, "q", "qd", "qdd", "tau")
    add = parser.add_argument_group("terms").add_argument
    add(
        "--wrench",
        metavar="[FRAME=]FX,FY,FZ,TX,TY,TZ",
        type=_wrench,
        action="append",
        default=[],
        help="exerted on a frame's origin; may be repeated",
    )
    add("--axes", choices=["world", "local"], default="world", help="of wrenches and task (default: world)")
    add("--frame", help="the frame of the task, and of a wrench that names none (default: the tip)")
    add("--task", default="pose", help="the directions that count: pose, position, orientation or x,y,rz")
    add("--damping", type=number, default=0.0, help="keeps the task's inertia finite (default: 0)")
    add("--qd-r", metavar="X,...", type=velocities, help="the Slotine-Li reference velocities (default: qd)")
    add("--rigid", action="store_true", help="leave out rotor inertia and friction")
    add_term_arguments(parser)
    add = parser.add_argument_group("in place of a state's terms").add_mutually_exclusive_group().add_argument
    add("--parameters", action="store_true", help="list the parameters, and any link that is not physical")
    add("--base-parameters", action="store_true", help="list the combinations that determine the torques")


def run(args: argparse.Namespace) -> int:
    robot = load_robot(args).rigid() if args.rigid else load_robot(args)
    if args.parameters or args.base_parameters:
        if typed := [name for name in _OF_A_STATE if getattr(args, name)]:
            raise InputError(f"--{typed[0]} does not go with a list of parameters.")
        (_show_parameters if args.parameters else _show_base_parameters)(args, robot)
        return 0

    states = states_of(args, robot)
    shown = ["tau"] if states.has("qdd") else []
    if states.has("tau") and not (args.states and shown):
        shown.append("qdd")
    if args.states:
        default = shown or ["tau" if args.wrench else "gravity_torque"]
    else:
        default = ["mass_matrix", "coriolis_matrix", "gravity_torque", "friction_torque"]
        default += [*(shown or ["tau"]), "kinetic_energy", "potential_energy"]
    show_terms(args, states, _terms(args, states), default)
    return 0


def _terms(args: argparse.Namespace, s: JointStates) -> dict[str, Term]:
    from armwright.analysis.states import StateDynamics
    from armwright.mechanics.dexterity import DIRECTIONS, task_rows

    robot, joints, q = s.robot, s.robot.joint_names, s["q"]
    square, wide = (joints, joints), (joints, robot.parameter_names)
    directions = [DIRECTIONS[row] for row in task_rows(args.task)]
    task = given(args, "frame", "axes", "task", "damping")
    at = StateDynamics(s, [(frame or args.frame, load) for frame, load in args.wrench], args.axes)
    outside: dict[str, Any] = {"wrenches": at.wrenches, "axes": at.axes}
    inverse = functools.cache(lambda: robot.inverse_dynamics_derivatives(*at.motion, **outside))
    forward = functools.cache(lambda: robot.forward_dynamics_derivatives(*at.inputs, **outside))
    return {
        "mass_matrix": Term("Mass matrix M", square, lambda: robot.mass_matrix(q)),
        "inverse_mass_matrix": Term("M⁻¹", square, lambda: robot.inverse_mass_matrix(q)),
        "coriolis_matrix": Term("Coriolis matrix C", square, lambda: robot.coriolis_matrix(q, s["qd"])),
        "mass_matrix_derivative": Term("dM/dt", square, lambda: robot.mass_matrix_derivative(q, s["qd"])),
        "gravity_torque": Term("Gravity torque g (N m or N)", (joints,), lambda: robot.gravity_torque(q)),
        "friction_torque": Term("Friction (N m or N)", (joints,), at.friction),
        "tau": Term("Torque tau (N m or N)", (joints,), at.torque),
        "qdd": Term("Acceleration qdd (rad/s² or m/s²)", (joints,), at.acceleration),
        "kinetic_energy": Term("Kinetic energy (J)", (), lambda: robot.kinetic_energy(q, s["qd"])),
        "potential_energy": Term("Potential energy (J)", (), lambda: robot.potential_energy(q)),
        "joint_wrenches": Term(
            f"Wrench on each joint's child link, in {args.axes} axes (N, N m)",
            (robot.moving_joint_names, WRENCH),
            lambda: robot.joint_wrenches(*at.motion, **outside),
        ),
        "task_inertia": Term(
            "Task inertia Λ", (directions, directions), lambda: robot.task_inertia(q, **task)
        ),
        "nullspace_projector": Term(
            "Null-space projector N", square, lambda: robot.nullspace_projector(q, **task)
        ),
        "regressor": Term("Regressor Y", wide, lambda: robot.regressor(*at.motion)),
        "slotine_li_regressor": Term(
            "Slotine-Li regressor, with qdd as qdd_r",
            wide,
            lambda: robot.slotine_li_regressor(q, s["qd"], args.qd_r or s["qd"], at.motion[2]),
        ),
        "dtau_dq": Term("∂tau/∂q", square, lambda: inverse().dq),
        "dtau_dqd": Term("∂tau/∂qd", square, lambda: inverse().dqd),
        "dtau_dparameters": Term(
            "∂tau/∂parameters",
            wide,
            lambda: robot.inverse_dynamics_parameter_derivatives(*at.motion, **outside),
        ),
        "dqdd_dq": Term("∂qdd/∂q", square, lambda: forward().dq),
        "dqdd_dqd": Term("∂qdd/∂qd", square, lambda: forward().dqd),
        "dqdd_dparameters": Term(
            "∂qdd/∂parameters",
            wide,
            lambda: robot.forward_dynamics_parameter_derivatives(*at.inputs, **outside),
        ),
    }


def _show_parameters(args: argparse.Namespace, robot: aw.Robot) -> None:
    columns = {"names": robot.parameter_names, "values": robot.parameters, "units": robot.parameter_units}
    impossible = [body.link for body in robot.model.bodies if not robot.is_physical(body.link)]
    rows = [(name, f"{x + 0.0:.6g}", unit) for name, x, unit in zip(*columns.values(), strict=True)]
    verdict = f"Not physical: {', '.join(impossible)}." if impossible else "Every moving link is physical."
    show(args, {**columns, "not_physical": impossible}, ("", ["parameter", "value", "unit"], rows), verdict)


def _show_base_parameters(args: argparse.Namespace, robot: aw.Robot) -> None:
    base = aw.base_parameters(robot)
    data = {name: getattr(base, name) for name in ("names", "values", "units", "combinations")}
    show(args, data, f"{len(base)} base parameters\n{base}")


def _wrench(text: str) -> tuple[str, list[float]]:
    frame, _, values = text.rpartition("=")
    return frame, wrench(values)
