"""Finds the commands, runs one, and turns errors into one message and an exit code."""

import argparse
import importlib
import os
import pkgutil
import re
import shlex
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from armwright.cli import commands
from armwright.errors import ArmwrightError, ArmwrightWarning, did_you_mean, unknown_name

_BAD_INPUT, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141


class _Parser(argparse.ArgumentParser):
    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        self.formatter_class = argparse.RawDescriptionHelpFormatter
        self._negative_number_matcher = re.compile(r"-\.?\d")  # -90deg and -1,2 are values, not options

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Refuses what is left over here, where the command's own options are known."""
        parsed, unknown = super().parse_known_args(args, namespace)
        if unknown:
            hint = did_you_mean(unknown[0].partition("=")[0], self._option_string_actions, most=1)
            self.error(f"{shlex.join(unknown)} is not expected.{hint}")
        return parsed, unknown

    def error(self, message: str) -> NoReturn:
        """One line, where argparse would put a screen of usage first."""
        end = "" if message.endswith((".", "?")) else "."
        self.exit(_BAD_INPUT, f"error: {message}{end} See {self.prog} --help.\n")

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            kind = "/".join(action.option_strings) or str(action.metavar or action.dest).lower()
            self.error(str(unknown_name(kind, value, map(str, action.choices))))


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print("armwright", version("armwright"))
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="armwright", description="From a robot arm's description file to a controller.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        doc = module.__doc__ or ""
        command = subparsers.add_parser(found.name, help=doc.partition("\n")[0], description=doc)
        module.configure(command)
        command.add_argument("--json", action="store_true", help="print only JSON")
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    # Our matrices are small: BLAS's threads only spin, and starve ours. NumPy reads this as it loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    argv = sys.argv[1:] if argv is None else argv
    parser = _parser()
    if not argv:
        parser.exit(_BAD_INPUT, parser.format_help())
    args = parser.parse_args(argv)
    args.command_line = shlex.join(["armwright", *argv])
    with warnings.catch_warnings():
        warnings.simplefilter("default", ArmwrightWarning)
        warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
        try:
            code = args.run(args)
            sys.stdout.flush()
            return code
        except ArmwrightError as error:
            print(f"error: {error}", file=sys.stderr)
            return _BAD_INPUT
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            return _INTERRUPTED
        except BrokenPipeError:
            # As in `armwright ... | head`; the interpreter's last flush must not fail too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _PIPE_CLOSED
