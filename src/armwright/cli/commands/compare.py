"""Find out which controller an arm should use.

Simulates each controller along a slow and a fast move, ranks them, and writes a page of charts. One that
is unstable, drifts or chatters cannot win, and it exits with 1 if none is sound. It also says whether the
winner stays the winner with a model error, missing rotors, more delay and noise. With no robot, it runs a
published experiment on a two-link arm.

The controllers are pid and computed-torque (the default), pid-friction, feedforward,
computed-torque-integral, joint-impedance, cartesian-impedance, adaptive, sliding-mode, servo, shaped, or all.
mpc runs only by name. FILE.py is a controller of your own, as for export.
For an arm with fitted servos, the default is servo and shaped: plain goals against shaped ones.
Where a value is per joint, give one for all or one for each. Numbers are in SI units, or carry their own:
90deg, 50mm, 2ms, 30Hz, 1/30, 20%. A scenario file writes --mass-error as mass_error.

examples:
  armwright compare
  armwright compare panda --controllers all --plant-payload 2
  armwright compare ur5e --gear-ratio 100 --rotor-inertia 1e-4 --delay 0.002 --tune
  armwright compare my_arm.urdf --follow plan.csv --model-error 20% --trials 500
  armwright compare identified.urdf --uncertainty identified.uncertainty.json
  armwright compare panda --holds-gravity --delay 1ms --tune --save choice.json
  armwright compare ur5e --controllers pid,my_law.py --details
  armwright compare ur5e --press 20 --wrench-noise 0.2,0.01
  armwright compare --scenario cell.toml --seed 3
"""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import armwright as aw
from armwright.cli.output import check_page, show_report, write_page
from armwright.cli.robot_options import add_setting
from armwright.cli.values import given, option_name
from armwright.errors import InputError, import_extra
from armwright.files import check_output
from armwright.progress import progress_bar
from armwright.settings import KINDS, ROBOT_HELP

if TYPE_CHECKING:
    from concurrent.futures import Executor

_PAGE = "armwright-compare.html"
# The groups of the help in order, each by the setting that starts it.
_GROUPS = {
    "controllers": "controllers",
    "start": "the move",
    "press": "contact, in place of the move; the controllers hybrid and admittance go with it",
    "robot": "the arm and its drives, which the controllers know of",
    "plant": "the plant, which the controllers do not know of",
    "control_period": "timing, sensors and servo",
    "trials": "Monte Carlo",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("robot", nargs="?", help=ROBOT_HELP)
    add("--scenario", metavar="TOML", help="a file of these options, which those given here override")
    add("-o", "--output", "--report", dest="report", metavar="PAGE", help=f"({_PAGE})")
    parser.set_defaults(output=None)  # -o names the report
    add("--save", metavar="JSON", help="write the best controller and the setup, for `armwright export`")
    add("--choose", metavar="NAME", help="the controller to save, in place of the best")
    add("--details", action="store_true", help="also print the tables by joint, the margins and all gains")
    add("--dask", metavar="ADDRESS", help="run on the Dask scheduler at this address")
    add("--device", metavar="cuda[:N]", help="run the trials on this GPU")
    groups = {name: parser.add_argument_group(title) for name, title in _GROUPS.items()}
    for name in KINDS:
        if name in groups:
            group = groups[name]
        if name != "robot":
            add_setting(group, name)


def run(args: argparse.Namespace) -> int:
    comparison, inputs = _compare(args)
    report = comparison.report()
    if hasattr(report, "details"):
        report.details = args.details or not (args.robot or args.scenario)  # the published table is by joint
    files = {"report": write_page(args, report, inputs, _PAGE)}
    if args.save and report.ok:
        try:
            comparison.choice(args.choose).save(args.save, inputs)
        except InputError:
            if not args.json:  # the long work is not lost with the choice
                show_report(args, report, (), **files)
            raise
        files["output"] = args.output = args.save
    return show_report(args, report, (), **files)


def _check_outputs(args: argparse.Namespace, inputs: list[str]) -> None:
    """Before the long work."""
    page = check_page(args, inputs, _PAGE)
    if args.choose and not args.save:
        raise InputError("--choose names the controller for --save, so give that too.")
    if args.save and not args.save.lower().endswith(".json"):
        raise InputError(f"--save writes JSON, so name it *.json, not {args.save}.")
    if args.save and check_output(args.save, inputs).resolve() == Path(page or "").resolve():
        raise InputError("--save and --report must be two files.")


def _compare(args: argparse.Namespace) -> tuple[aw.Comparison | aw.ContactComparison, list[str]]:
    """The comparison, and the files that it read."""
    from armwright.studies.comparison import published_comparison

    settings = {name: value for name, value in given(args, *KINDS).items() if value != []}
    inputs = [args.scenario] if args.scenario else []
    _check_outputs(args, inputs)
    if args.scenario is None and args.robot is None:
        if typed := [*settings, *given(args, "dask", "device")]:
            option = option_name(typed[0])
            raise InputError(f"{option} needs a robot, as the published experiment is fixed. Try two_link.")
        return published_comparison(), inputs

    scenario = aw.read_scenario(args.scenario, **settings) if args.scenario else aw.Scenario(**settings)
    study = scenario.prepare()
    inputs += study.inputs
    _check_outputs(args, inputs)
    if study.press:
        for name in given(args, "dask", "device"):
            raise InputError(f"{option_name(name)} does not go with --press, which has few runs.")
        with progress_bar("Simulating") as advance:
            return study.run_contact(advance), inputs
    with _executor(args.dask) as executor, progress_bar("Simulating") as advance:
        return study.run(executor, advance, args.device), inputs


@contextlib.contextmanager
def _executor(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    distributed = import_extra("distributed", "dask", "--dask")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client.get_executor()
