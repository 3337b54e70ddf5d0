"""A built wheel is whole, and works outside the checkout with no extras and no compiler."""

import json
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest
from experiments import csv_text, exact_log, noisy, perturbed, wander
from packaging.requirements import Requirement

import armwright as aw

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def core_distributions(requirements):
    """The installed distributions that these requirements bring, with none of their extras."""
    found, waiting = {}, list(requirements)
    while waiting:
        requirement = Requirement(waiting.pop())
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            installed = distribution(requirement.name)
            if found.setdefault(installed.name, installed) is installed:
                waiting += installed.requires or []
    return found.values()


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (path,) = folder.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    """A fresh venv's `bin`. It holds the wheel, and links to the core dependencies installed here."""
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
    subprocess.run([*pip, "install", "--no-deps", "--no-index", wheel], check=True, capture_output=True)
    (site,) = folder.glob("lib/python*/site-packages")
    for dependency in core_distributions(PROJECT["dependencies"]):
        for name in {file.parts[0] for file in dependency.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(dependency.locate_file(name))
    return folder / "bin"


@pytest.fixture
def armwright(environment, tmp_path):
    """Runs the installed command, with nothing but the venv on the PATH."""

    def run(line, code=0):
        command, variables = ["armwright", *line.split(), "--json"], {"PATH": str(environment)}
        result = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert result.returncode == code, result.stderr
        return result.stderr if code else json.loads(result.stdout)

    return run


def test_the_wheel_holds_every_source_stub_and_data_file(wheel):
    source = ROOT / "src"
    files = [path for path in source.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == {path.relative_to(source).as_posix() for path in files}
    assert {"armwright/py.typed", "armwright/__init__.pyi"} <= packed


def test_check(armwright):
    assert armwright("check ur5e")["ok"]


def test_compare(armwright, tmp_path):
    armwright("compare scara -o page.html")
    assert "computed torque" in (tmp_path / "page.html").read_text("utf-8")


def test_identify(armwright, tmp_path):
    plant = perturbed(aw.two_link())
    (tmp_path / "run.csv").write_text(csv_text(noisy(exact_log(plant, wander(plant)))))
    errors = armwright("identify two_link run.csv -o arm.urdf")["errors"]
    assert errors["percent"] < 2 < errors["percent_before"]
    assert aw.load(tmp_path / "arm.urdf").model.drives.friction.all()


@pytest.mark.parametrize(("kind", "file"), [("c", "ctl.c"), ("ros2", "package.xml")])
def test_export(armwright, tmp_path, kind, file):
    armwright(f"export {kind} ur5e --holds-gravity -o my_controller")
    assert (tmp_path / "my_controller" / file).stat().st_size


@pytest.mark.parametrize(
    ("line", "extra"),
    [("check arm.xml", "mjcf"), ("identify two_link run.mcap", "bags"), ("view ur5e", "view")],
)
def test_a_missing_extra_is_named(armwright, tmp_path, line, extra):
    (tmp_path / "arm.xml").write_text("<mujoco/>")
    (tmp_path / "run.mcap").touch()
    assert extra in PROJECT["optional-dependencies"]
    assert f'pip install ".[{extra}]"' in armwright(line, code=2)


def test_the_manual_lists_every_extra():
    table = (ROOT / "docs" / "limits.md").read_text("utf-8").partition("| Extra |")[2].partition("\n\n")[0]
    listed = re.findall(r"`(\w+)`", " ".join(row.split("|")[1] for row in table.splitlines()))
    assert sorted(listed) == sorted(PROJECT["optional-dependencies"])


def test_nothing_installs_armwright_by_its_bare_name():
    """It is on no index, so that would fetch whatever someone else put there."""
    files = [
        ROOT / "README.md",
        *ROOT.glob("docs/*.md"),
        *ROOT.glob("src/**/*.py"),
        *ROOT.glob("src/**/*.jinja"),
    ]
    bare = re.compile(r"""install\s+[`'"]?armwright(?!\S* @)""")
    assert [str(path) for path in files if bare.search(path.read_text("utf-8"))] == []
