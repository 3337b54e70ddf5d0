"""The options of `armwright compare`. Each has the name of a `Scenario` field, and is None unless given."""

from __future__ import annotations

import argparse
from typing import Any

from armwright.cli.robot_options import add_robot_arguments
from armwright.cli.values import named_numbers, number, seconds, share
from armwright.cli.values import positions as numbers


def add_scenario_options(parser: argparse.ArgumentParser) -> None:
    add_robot_arguments(parser, optional=True)
    flag: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
    terms: dict[str, Any] = {"type": named_numbers, "action": "append", "metavar": "TERM=X"}

    add = parser.add_argument_group("controllers").add_argument
    add(
        "--controllers",
        type=_names,
        action="extend",
        metavar="A,B",
        help="see above; the first is the baseline",
    )
    add("--bandwidth", type=number, metavar="W", help="of the default gains, in rad/s (15)")
    add("--gain", dest="gains", type=_gain, action="append", metavar="NAME.GAIN=X", help="as in pid.kp=400")
    add("--tune", **flag, help="tune each controller under the same budget")
    add("--torque-budget", type=share, metavar="SHARE", help="peak torque, of each limit (0.9)")
    add("--noise-budget", type=share, metavar="SHARE", help="RMS torque noise, of each limit (0.01)")

    add = parser.add_argument_group("the move").add_argument
    add("--start", type=numbers, metavar="Q", help="where the move starts")
    add("--goal", type=numbers, metavar="Q", help="where the move ends")
    add("--duration", type=seconds, metavar="S", help="run one move, of this many seconds")
    add("--follow", metavar="FILE", help="a trajectory, such as `armwright plan` writes")

    add = parser.add_argument_group("drives, which the controllers know of").add_argument
    add("--gear-ratio", type=numbers, metavar="N", help="needs a rotor inertia unless the file has a ratio")
    add("--rotor-inertia", type=numbers, metavar="J", help="of the motor itself, in kg m²")
    add("--motor", **terms, help="damping, friction or stiction at the motor's shaft")
    add("--drive", **terms, help="any drive term at the joint, as in friction=2")

    add = parser.add_argument_group("the plant, which the controllers do not know of").add_argument
    add("--plant", metavar="FILE", help="another description; joints match by name")
    add("--mujoco", **flag, help="let MuJoCo move the plant")
    add("--plant-payload", type=numbers, metavar="KG[,X,Y,Z]", help="a mass at, or offset from, the tip")
    add("--plant-drive", **terms, help="any drive term at the joint, as in backlash=0.1deg")
    add("--mass-error", type=share, metavar="SHARE", help="all links are this much heavier, as in 20%%")
    add("--friction-error", type=share, metavar="SHARE", help="all friction is this much greater")
    add("--model-error", type=share, metavar="SHARE", help="links and drives are off at random, up to this")

    add = parser.add_argument_group("electronics").add_argument
    add("--dt", type=seconds, metavar="S", help="the time step (0.001)")
    add("--control-period", type=seconds, metavar="S", help="a whole number of steps (one)")
    add("--delay", type=seconds, metavar="S", help="from a measurement until its command acts")
    add("--encoder", choices=("motor", "link"), help="on which side of an elastic drive it is (motor)")
    add("--encoder-step", type=numbers, metavar="Q", help="velocity is then a difference of readings")
    add("--position-noise", type=numbers, metavar="Q", help="its standard deviation")
    add("--velocity-noise", type=numbers, metavar="QD", help="its standard deviation")
    add("--servo-kp", type=numbers, metavar="KP", help="of the arm's own position loop")
    add("--servo-kd", type=numbers, metavar="KD", help="of the arm's own position loop")
    add("--servo-tracks-velocity", **flag, help="its kd acts on the velocity's error")
    add("--holds-gravity", **flag, help="the arm compensates gravity itself")

    add = parser.add_argument_group("Monte Carlo").add_argument
    add("--trials", type=int, metavar="N", help="how many plants to draw, by --model-error or --uncertainty")
    add("--samples", metavar="FILE", help="the plants instead: a table with parameter names as its header")
    add(
        "--uncertainty",
        metavar="FILE",
        help="draw the plants (100) from a fit: the model that identify wrote",
    )
    add("--tolerance", type=numbers, metavar="Q", help="a trial fails past this error (0.1 rad, 0.03 m)")
    add("--seed", type=int, metavar="N", help="of noise, model errors and tuning (0)")


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    """Those that were typed, in the form that `Scenario` takes."""
    bare = argparse.ArgumentParser()
    add_scenario_options(bare)
    typed = {name: getattr(args, name) for name in vars(bare.parse_args([]))}
    given = {name: value for name, value in typed.items() if value not in (None, [])}
    for name in given.keys() & {"lock", "arg", "package", "motor", "drive", "plant_drive"}:
        given[name] = dict(given[name])
    for controller, gain, values in given.pop("gains", ()):
        given.setdefault("gains", {}).setdefault(controller, {})[gain] = values
    return given


def _names(text: str) -> list[str]:
    return [name for name in text.split(",") if name.strip()]


def _gain(text: str) -> tuple[str, str, list[float]]:
    name, values = named_numbers(text)
    controller, dot, gain = name.partition(".")
    if not dot:
        raise argparse.ArgumentTypeError(f"expected a controller and a gain, as in pid.kp=400, not {text!r}")
    return controller.replace("_", "-"), gain, values
