"""Every example in the manual, and in the released one, runs; mypy accepts them; links lead somewhere."""

import re
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from shutil import which

import pytest

from armwright.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
RELEASE = "f6ddc1c"
# The changelog's steps: the released tutorial asserts that a default plan is too much for the real arm, and
# the released exports do not say who holds gravity.
UPGRADES = {
    r"aw\.plan\(nominal, \[home, goal\], ": r"\g<0>max_acceleration=np.inf, ",
    r'(aw\.export_c\(.*(name="ctl"|name="ur5e"|"pick": pick\}))\)': r"\1, holds_gravity=False)",
    r"armwright export c (?!.*--function).*": r"\g<0> --no-holds-gravity",
}
OPTIONAL = ("torch", "jax")  # a new Python may have no build of them yet


def examples(text):
    return [(language, code) for language, code in BLOCK.findall(text) if language in ("python", "sh")]


def upgraded(text):
    for pattern, edit in UPGRADES.items():
        text = re.sub(pattern, edit, text)
    return text


def released_pages():
    """Those whose examples differ from today's."""

    def git(*words):
        return subprocess.run(["git", *words], cwd=ROOT, capture_output=True, encoding="utf-8").stdout

    names = git("ls-tree", "--name-only", RELEASE, "README.md", "docs/").split() if which("git") else []
    then = {
        name: examples(upgraded(git("show", f"{RELEASE}:{name}"))) for name in names if name.endswith(".md")
    }
    absent = pytest.param([], marks=pytest.mark.skip("this clone lacks the release's commit"), id=RELEASE)
    changed = (name for name in then if then[name] and then[name] not in EXAMPLES.values())
    return [pytest.param(then[name], id=f"{RELEASE}:{name}") for name in changed] if then else [absent]


EXAMPLES = {page.name: found for page in PAGES if (found := examples(page.read_text("utf-8")))}


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.filterwarnings("ignore::armwright.ArmwrightWarning")
@pytest.mark.parametrize("blocks", [*(pytest.param(x, id=k) for k, x in EXAMPLES.items()), *released_pages()])
def test_examples(blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, code in blocks:
        if absent := [name for name in OPTIONAL if f"import {name}" in code and not find_spec(name)]:
            pytest.skip(f"the rest of the page needs {absent[0]}")
        if language == "python":
            exec(compile(code, "example", "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("armwright "):
                assert main(shlex.split(line, comments=True)[1:]) == 0, line


MISTAKES = [
    "aw.solve_ik(robot, q).succes",
    "aw.solve_ik(robot, q).success.no_such_thing",
    "aw.ik_branches(robot, q).vaild",
    "aw.simulate(robot, None, q).rms_eror",
    "aw.simulate(robot, None, q).rms_error.no_such_thing",
    "aw.plan(robot, [q, q]).move.duraton",
    "aw.plan(robot, [q, q]).check.findings[0].mesage",
    "aw.compare(robot).controlers",
    "aw.identify(robot, aw.read_log('log.csv', robot)).robot.dofs",
    "aw.check(robot).ok.no_such_thing",
    "robot.inverse_dynamics_derivatives(q, q, q).dtau",
    "robot.center_of_mass(q, True)",
    "aw.PID(robot, kp='high')",
]
# Without the checks that `strict` adds to mypy's defaults, which ask for annotations that no example needs.
AS_A_USER = (
    "# mypy: allow-untyped-defs, allow-incomplete-defs, no-check-untyped-defs, allow-any-generics, "
    'disable-error-code="import-untyped"\n'
)


def test_mypy_accepts_the_examples_and_rejects_mistakes(tmp_path):
    for name, blocks in EXAMPLES.items():
        code = "\n".join(code for language, code in blocks if language == "python")
        (tmp_path / f"page_{re.sub('[^a-z0-9]', '_', name.lower())}.py").write_text(AS_A_USER + code, "utf-8")
    start = ["import armwright as aw", "robot, q = aw.two_link(), [0.0, 0.0]"]
    (tmp_path / "mistakes.py").write_text("\n".join(start + MISTAKES))
    command = [sys.executable, "-m", "mypy", "src", *tmp_path.glob("*.py")]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    refused = set(re.findall(r"(\w+)\.pyi?:(\d+): error", printed))
    assert refused == {("mistakes", str(len(start) + 1 + i)) for i in range(len(MISTAKES))}, printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []
