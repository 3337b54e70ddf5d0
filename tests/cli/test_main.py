"""What all commands share: help, starting fast, and how they end."""

import argparse
import contextlib
import math
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from importlib.metadata import version

import pytest

from armwright.cli.main import COMMANDS, build_parser, main


def printed(capsys, *arguments, code=0):
    with pytest.raises(SystemExit) as end:
        main(arguments)
    assert end.value.code == code
    return "".join(capsys.readouterr())


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_that_parse(command, capsys):
    examples = re.findall(rf"^  armwright ({command}\b.*)", printed(capsys, command, "--help"), re.MULTILINE)
    assert examples
    for example in examples:
        assert build_parser().parse_args(shlex.split(example)).run.__module__.endswith(command)


def example_of(action):
    """Some text that the option takes."""
    for text in action.choices or ["a.b=1", "a=1", "a=1*b", *(",".join("1" * n) for n in range(1, 8))]:
        with contextlib.suppress(argparse.ArgumentTypeError, ValueError):
            if not action.type or action.type(text) is not None:
                return text
    raise AssertionError(f"No example fits {action.option_strings}.")


@pytest.mark.parametrize("command", COMMANDS)
def test_an_option_given_twice_adds_up_or_is_refused(command, capsys):
    # argparse has no public list of a parser's options.
    (subparsers,) = (a for a in build_parser()._actions if a.choices)  # noqa: SLF001
    parser = subparsers.choices[command]
    actions = parser._actions  # noqa: SLF001
    for part in *actions, *parser._mutually_exclusive_groups:  # noqa: SLF001
        part.required = False
    options = [action for action in actions if action.option_strings and action.const is None]
    for action in (action for action in options if action.dest != "help"):
        value = [] if action.nargs == 0 else [example_of(action)]
        first, second = [action.option_strings[0], *value], [action.option_strings[-1], *value]
        once = getattr(parser.parse_args(first), action.dest)
        try:
            twice = getattr(parser.parse_args(first + second), action.dest)
        except SystemExit:
            assert "is given twice" in capsys.readouterr().err
        else:
            assert isinstance(once, list) and twice == once + once, action.option_strings
            assert "=" not in (action.metavar or "") or action.dest == "wrench", action.option_strings


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("fk ur5e --lock elbow_joint=1 --lock elbow_joint=2", "elbow_joint"),
        ("check ur5e --arg a:=1 --arg a=2", "a"),
        ("compare ur5e --gain pid.kp=1 --gain PID.kp=2", "pid.kp"),
        ("compare ur5e --tune --no-tune", "it"),
        ("export c ur5e -o out --period 1ms --control-period 2ms", "it"),
    ],
)
def test_a_setting_given_twice_is_named(words, named, capsys):
    assert f": {named} is given twice" in printed(capsys, *words.split(), code=2)


def test_settings_of_different_names_add_up():
    args = build_parser().parse_args(
        ["fk", "ur5e", "--lock", "a=-90deg", "--lock", "b=5mm", "--q", "-1/2,-.5"]
    )
    assert args.lock == {"a": -math.pi / 2, "b": 0.005} and args.q == [-0.5, -0.5]


def test_a_keyword_in_a_librarys_message_gets_its_option(capsys, tmp_path):
    path = tmp_path / "arm.xacro"
    path.write_text('<robot xmlns:xacro="http://www.ros.org/wiki/xacro" name="$(arg kind)"/>')
    assert main(["check", str(path)]) == 2
    assert capsys.readouterr().err.endswith("with xacro_args=. (Here, use --arg for xacro_args=.)\n")


def test_only_a_commands_own_options_are_offered():
    plan, fk = (build_parser().parse_args(words) for words in (["plan", "a", "--to", "1"], ["fk", "a"]))
    message = "Give max_velocity and tip=, not 'max_jerk' or max_speed."
    assert plan.with_options(message).endswith("use --max-velocity for max_velocity and --tip for tip=.)")
    assert fk.with_options(message).endswith("(Here, use --tip for tip=.)")


def test_a_mistyped_choice_gets_a_suggestion(capsys):
    assert "Did you mean 'local'?" in printed(capsys, "fk", "ur5e", "--axes", "locale", code=2)


def test_help_loads_nothing_heavy():
    script = f"""
import contextlib, sys
from armwright.cli.main import main
for command in [[], *([name] for name in {COMMANDS})]:
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
print({{"numpy", "llvmlite", "rich", "yaml", "jinja2"}} & set(sys.modules), file=sys.stderr)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.count("usage: armwright") == len(COMMANDS) + 1
    assert result.stderr == "set()\n"


def test_no_command_lists_them_all(capsys):
    assert set(COMMANDS) <= set(printed(capsys, code=2).split())


def test_a_mistyped_command_gets_a_suggestion(capsys):
    assert "Did you mean 'identify'?" in printed(capsys, "identfy", "panda", code=2)


def test_a_bad_option_gets_one_message(capsys):
    message = printed(capsys, "compare", "--dt", "fast", code=2)
    assert message.startswith("error: ") and "'fast'" in message and "armwright compare --help" in message
    assert message.count("\n") == 1


def test_an_unknown_option_names_its_command_and_the_nearest(capsys):
    message = printed(capsys, "compare", "--controlers", "pid", code=2)
    assert "Did you mean '--controllers'?" in message and "armwright compare --help" in message


def test_version(capsys):
    assert printed(capsys, "--version") == f"armwright {version('armwright')}\n"


class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("work", [0, 20], ids=["at the end", "midway"])
def test_ctrl_c_in_a_finaliser_still_stops_the_command(work, capsys, monkeypatch):
    def run(args):
        Finalised()
        for _ in range(100 * work):
            time.sleep(0.01)
        print("finished")
        return 0

    monkeypatch.setattr("armwright.cli.commands.check.run", run)
    assert main(["check", "ur5e"]) == 130
    out, err = capsys.readouterr()
    assert err == "Interrupted.\n" and not (work and out)


def test_ctrl_c_while_writing_leaves_the_old_file_alone(tmp_path, monkeypatch):
    (path := tmp_path / "arm.urdf").write_text("old")
    monkeypatch.setattr(os, "replace", lambda *_: signal.raise_signal(signal.SIGINT))
    assert main(["convert", "ur5e", "-o", str(path)]) == 130
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_bad_input_is_one_line_on_stderr(capsys, tmp_path):
    assert main(["fk", str(tmp_path / "absent.urdf"), "--json"]) == 2
    out, err = capsys.readouterr()
    assert out == "" and re.fullmatch(r"error: .*absent\.urdf.*\n", err)
