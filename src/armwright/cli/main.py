"""Finds the commands, runs one, and turns errors into one message and an exit code."""

import argparse
import atexit
import contextlib
import functools
import gc
import importlib
import os
import pkgutil
import re
import shlex
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from armwright import __version__
from armwright.cli import commands
from armwright.cli.values import option_name
from armwright.errors import ArmwrightError, ArmwrightWarning, did_you_mean, unknown_name

COMMANDS = [found.name for found in pkgutil.iter_modules(commands.__path__)]
_DESCRIPTION = """From a robot arm's description file to a controller.

The usual order is check, excite, identify, plan, compare and export. `armwright COMMAND --help` has
examples, and gives each option's default in brackets."""
_BAD_INPUT, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141
_KEYWORD = re.compile(r"(?<![\w'\"/.-])([a-z]+=|[a-z]+(?:_[a-z]+)+\b=?)")
# The library's names whose option is spelt otherwise.
_OPTIONS = {
    "columns": "--column",
    "packages": "--package",
    "transmission_matrix": "--couple",
    "units": "--unit",
    "with_locked": "--lock",
    "with_moveit_limits": "--limits",
    "with_transmission": "--transmission",
    "xacro_args": "--arg",
}


class _Parser(argparse.ArgumentParser):
    """No option is dropped: one that is given twice adds up, if its action does, or is an error."""

    def __init__(self, **keywords: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **keywords)
        self.given: set[tuple[str, ...]] = set()
        self.register("action", None, _Store)
        self.register("action", "append", _Append)
        self.register("action", "table", _Table)
        self.register("action", argparse.BooleanOptionalAction, _Switch)

    def options(self) -> list[str]:
        return re.findall(r"(?m)(?:^  |, )(--[\w-]+)", self.format_help())

    def with_options(self, message: str) -> str:
        """A library's message, and this command's option for each `keyword=` or `long_name` in it."""
        options, found = self.options(), {}
        for word in _KEYWORD.findall(message.partition("The choices are")[0]):
            option = _OPTIONS.get(word.rstrip("=")) or option_name(word.rstrip("="))
            if option in options and option not in message:
                found[word] = f"{option} for {word}"
        return f"{message} (Here, use {' and '.join(found.values())}.)" if found else message

    def claim(self, action: argparse.Action, *name: str) -> None:
        """Refuse a second value for an option, or for the setting of that name in it."""
        if (action.dest, *name) in self.given:
            raise argparse.ArgumentError(action, f"{'.'.join(name) or 'it'} is given twice")
        self.given.add((action.dest, *name))

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Refuses what is left over here, where the command's own options are known."""
        self.given.clear()
        parsed, unknown = super().parse_known_args(_with_negatives_attached(args), namespace)
        if unknown:
            hint = did_you_mean(unknown[0].partition("=")[0], self.options(), most=1)
            self.error(f"{shlex.join(unknown)} is not expected.{hint}")
        return parsed, unknown

    def error(self, message: str) -> NoReturn:
        """One line, where argparse would put a screen of usage first."""
        end = "" if message.endswith((".", "?")) else "."
        self.exit(_BAD_INPUT, f"error: {message}{end} See {self.prog} --help.\n")


def _with_negatives_attached(words: Sequence[str]) -> list[str]:
    """`--q -90deg,0` as `--q=-90deg,0`, since argparse takes such a value for an option."""
    joined: list[str] = []
    for word in words:
        if joined and re.match(r"-\.?\d", word) and re.fullmatch(r"--?[a-z][\w-]*", joined[-1]):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _choice(choices: list[str], text: str) -> str:
    """As argparse's own check, but with the nearest match."""
    if text not in choices:
        raise argparse.ArgumentTypeError(str(unknown_name("choice", text, choices)))
    return text


class _Store(argparse.Action):
    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        if self.choices and not self.type:
            self.type = functools.partial(_choice, list(self.choices))

    def __call__(self, parser: Any, namespace: argparse.Namespace, value: Any, option: Any = None) -> None:
        parser.claim(self)
        setattr(namespace, self.dest, value)


class _Append(_Store):
    def __call__(self, parser: Any, namespace: argparse.Namespace, value: Any, option: Any = None) -> None:
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or ()), value])


class _Table(_Store):
    def __call__(self, parser: Any, namespace: argparse.Namespace, value: Any, option: Any = None) -> None:
        *keys, last, item = value
        parser.claim(self, *keys, last)
        setattr(namespace, self.dest, table := getattr(namespace, self.dest) or {})
        for key in keys:
            table = table.setdefault(key, {})
        table[last] = item


class _Switch(argparse.BooleanOptionalAction):
    def __call__(self, parser: Any, namespace: argparse.Namespace, value: Any, option: Any = None) -> None:
        parser.claim(self)
        super().__call__(parser, namespace, value, option)


def build_parser(configured: Sequence[str] = COMMANDS) -> argparse.ArgumentParser:
    """Only the `configured` commands are loaded, to start sooner. With none, all are merely listed."""
    parser = _Parser(prog="armwright", description=_DESCRIPTION)
    parser.add_argument("--version", action="version", version=f"armwright {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in configured or COMMANDS:
        module = importlib.import_module(f"{commands.__name__}.{name}")
        doc = module.__doc__ or ""
        command = subparsers.add_parser(name, help=doc.partition("\n")[0], description=doc)
        if configured:
            module.configure(command)
        command.add_argument("--json", action="store_true", help="print only JSON")
        command.set_defaults(run=module.run, with_options=command.with_options)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    # Our matrices are small: BLAS's threads only spin, and starve ours. NumPy reads this as it loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # or Python searches every module for cycles as it exits
    try:
        with _no_interrupt_lost():
            return _run(_parse(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # As in `armwright ... | head`; the interpreter's last flush must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = build_parser([name for name in argv[:1] if name in COMMANDS])
    if not argv:
        parser.exit(_BAD_INPUT, parser.format_help())
    if argv[0] not in COMMANDS and not argv[0].startswith("-"):
        parser.error(str(unknown_name("command", argv[0], COMMANDS)))
    return parser.parse_args(argv, argparse.Namespace(command_line=shlex.join(["armwright", *argv])))


def _run(args: argparse.Namespace) -> int:
    def tell(severity: str, message: object) -> None:
        print(f"{severity}: {args.with_options(str(message))}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("default", ArmwrightWarning)
        warnings.showwarning = lambda message, *_, **__: tell("warning", message)
        try:
            code = args.run(args)
        except ArmwrightError as error:
            tell("error", error)
            return _BAD_INPUT
    sys.stdout.flush()
    return code


@contextlib.contextmanager
def _no_interrupt_lost() -> Iterator[None]:
    """Python drops a Ctrl-C that falls in a finaliser or a callback from C, so it is sent again."""
    usual, timers = sys.unraisablehook, list[threading.Timer]()

    def hook(dropped: Any) -> None:
        if dropped.exc_type is not KeyboardInterrupt:
            return usual(dropped)
        timers.append(threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]))  # once this has returned
        timers[-1].start()

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = usual
        for timer in timers:
            timer.join()
