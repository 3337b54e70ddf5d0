"""What all commands share: help, starting fast, and how they end."""

import pkgutil
import re
import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest

from armwright.cli import commands
from armwright.cli.main import _parser, main

COMMANDS = [found.name for found in pkgutil.iter_modules(commands.__path__)]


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
        assert _parser().parse_args(shlex.split(example)).run.__module__.endswith(command)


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


def test_bad_input_is_one_line_on_stderr(capsys, tmp_path):
    assert main(["fk", str(tmp_path / "absent.urdf"), "--json"]) == 2
    out, err = capsys.readouterr()
    assert out == "" and re.fullmatch(r"error: .*absent\.urdf.*\n", err)
