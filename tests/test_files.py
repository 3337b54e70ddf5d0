"""Output files: what may be replaced, and who may read them."""

import os
import stat

import pytest
import support
from experiments import csv_text, exact_log, noisy, perturbed, wander

import armwright as aw
from armwright import files
from armwright.cli.main import main

ARM = aw.two_link()
COMMANDS = {
    "plan two_link --start 0,0 --to 1,-1 --duration 1 -o out.csv": "out",
    "excite two_link --max-velocity 2 --harmonics 2 --period 2 -o out.csv": "out",
    "identify two_link log.csv -o out.urdf": "out",
    "compare two_link": "armwright-compare",
}
PLAN, _, IDENTIFY, _ = COMMANDS
# As version 0.1.0 ended its pages.
OLD_REPORT = "<h2>To reproduce</h2>\n<pre>armwright plan ur5e -o out.csv</pre>\n</body></html>"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual = os.umask(0o022)
    yield
    os.umask(usual)


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.csv").write_text(csv_text(noisy(exact_log(perturbed(ARM), wander(ARM)))))


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.filterwarnings("ignore::armwright.ArmwrightWarning")
@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: line.split()[0])
def test_a_report_steps_aside_for_the_users_page(line, log, capsys, tmp_path):
    (theirs := tmp_path / f"{COMMANDS[line]}.html").write_text("mine")
    assert main(line.split()) == 0
    ours, printed = f"{COMMANDS[line]}-2.html", capsys.readouterr()
    assert theirs.read_text() == "mine" and "To reproduce" in (tmp_path / ours).read_text()
    assert f"Report: {ours}" in printed.out and f"{theirs.name} is not a report" in printed.err


def test_a_commands_earlier_report_is_replaced(capsys, tmp_path):
    (tmp_path / "out.html").write_text(OLD_REPORT)
    for _ in range(2):
        assert support.run_json(capsys, *PLAN.split())["report"] == "out.html"
    assert "Plan for" in (tmp_path / "out.html").read_text()


def test_saved_pages_folders_and_dangling_links_are_the_users(capsys, tmp_path):
    ARM.to_html("out.html")
    (tmp_path / "out-2.html").mkdir()
    (tmp_path / "out-3.html").symlink_to("elsewhere.html")
    assert support.run_json(capsys, *PLAN.split())["report"] == "out-4.html"
    assert not (tmp_path / "elsewhere.html").exists()


def test_a_page_that_the_user_names_is_replaced(tmp_path):
    (tmp_path / "notes.html").write_text("mine")
    assert main([*PLAN.split(), "--report", "notes.html"]) == 0
    assert "Plan for" in (tmp_path / "notes.html").read_text()


def test_an_uncertainty_replaces_only_an_uncertainty(log, capsys, tmp_path):
    fit, beside = aw.identify(ARM, aw.read_log("log.csv", ARM)), tmp_path / "out.uncertainty.json"
    beside.write_text('{"mine": 1}')
    with pytest.raises(aw.InputError, match="did not write"):
        fit.save("out.urdf")
    assert main(IDENTIFY.replace("log.csv", "absent.csv").split()) == 2  # before the log is even read
    assert "did not write" in capsys.readouterr().err
    assert beside.read_text() == '{"mine": 1}' and not (tmp_path / "out.urdf").exists()

    beside.unlink()
    for _ in range(2):
        fit.save("out.urdf")
    assert aw.read_uncertainty("out.urdf").names == fit.robot.parameter_names


@pytest.mark.parametrize("wanted", [0o600, 0o640, 0o775])
def test_a_replaced_file_keeps_its_mode(wanted, tmp_path, monkeypatch):
    files.write_text(path := tmp_path / "file", "old")
    assert mode(path) == 0o644
    path.chmod(wanted)
    drafts, copy = [], files.copy_permissions
    monkeypatch.setattr(
        files, "copy_permissions", lambda old, new: (drafts.append(mode(new)), copy(old, new))
    )
    files.write_text(path, "new")
    assert drafts == [0o600] and mode(path) == wanted
    assert path.read_text() == "new" and list(tmp_path.iterdir()) == [path]


def test_an_exported_file_keeps_its_mode():
    paths = aw.export_c(aw.PID(aw.load("ur5e")), "out", holds_gravity=False, check=False).files
    before = [path.read_bytes() for path in paths]
    for path in paths:
        path.chmod(0o600)
    aw.export_c(aw.ComputedTorque(aw.load("ur5e")), "out", holds_gravity=False, check=False)
    assert [path.read_bytes() for path in paths] != before and {mode(path) for path in paths} == {0o600}
