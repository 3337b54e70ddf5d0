"""An export is whole or not at all, and never costs the user a file."""

from pathlib import Path

import pytest

import armwright as aw
from armwright.export.folder import write_folder

FIRST = {"a.c": "int a;\n", "config/b.yaml": "b: 1\n", "c.xml": "<c/>\n"}
SECOND = {"a.c": "int A;\n", "config/b.yaml": "b: 2\n", "c.xml": "<C/>\n", "new/d.txt": "d\n"}


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_its_own_files_are_replaced_and_others_left(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write_folder(tmp_path, FIRST)
    checked_out = tmp_path / "a.c"
    checked_out.write_bytes(checked_out.read_bytes().replace(b"\n", b"\r\n"))
    done = write_folder(tmp_path, SECOND)
    assert [path.read_text().splitlines(keepends=True)[0] for path in done.files] == list(SECOND.values())
    assert {path.name for path in tmp_path.iterdir()} == {"notes.txt", "a.c", "config", "c.xml", "new"}


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: path.write_text("mine"), "was not written by an export"),
        (lambda path: path.write_bytes(b""), "was not written by an export"),
        (lambda path: path.write_bytes(b"\xff" + path.read_bytes()), "has been edited"),
        (lambda path: path.write_text(path.read_text() + "<more/>\n"), "has been edited"),
        (lambda path: (path.unlink(), path.mkdir()), "link or a folder"),
        (lambda path: (path.unlink(), path.symlink_to("nowhere")), "link or a folder"),
    ],
)
def test_a_users_file_stops_the_whole_export(tmp_path, spoil, words):
    write_folder(tmp_path, FIRST)
    spoil(tmp_path / "c.xml")
    before = snapshot(tmp_path)
    with pytest.raises(aw.InputError, match=f"c.xml (is a )?{words}"):
        write_folder(tmp_path, SECOND)
    assert snapshot(tmp_path) == before


def test_an_edit_is_kept_where_the_export_has_nothing_new(tmp_path):
    write_folder(tmp_path, FIRST)
    config = tmp_path / "config/b.yaml"
    config.write_text(edited := config.read_text().replace("b: 1", "b: 7"))
    assert write_folder(tmp_path, FIRST | {"a.c": "int A;\n"}).kept == (config,)
    assert config.read_text() == edited
    assert (tmp_path / "a.c").read_text().startswith("int A;")


def test_a_package_loses_its_obsolete_sources_unless_they_are_the_users(tmp_path):
    write_folder(tmp_path, {f"src/core/{name}": "// old\n" for name in ("desk.cpp", "path.cpp", "copy.cpp")})
    core = tmp_path / "src/core"
    (core / "path.cpp").write_text("// edited\n" + (core / "path.cpp").read_text())
    (core / "mailbox.hpp").write_text("// the user's\n")
    old = list(core.iterdir())
    aw.export_ros2(aw.PID(aw.load("panda")), tmp_path, "arm")
    assert [path.name for path in old if not path.exists()] == ["desk.cpp"]


@pytest.mark.parametrize("failing", range(7))
def test_a_failure_part_way_undoes_everything(tmp_path, monkeypatch, failing):
    write_folder(tmp_path, FIRST)
    before, replace, count = snapshot(tmp_path), Path.replace, iter(range(100))

    def flaky(path, target):
        if next(count) == failing:
            raise OSError(28, "No space left on device")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", flaky)
    with pytest.raises(aw.InputError, match="No space left"):
        write_folder(tmp_path, SECOND)
    assert snapshot(tmp_path) == before


def test_a_file_in_the_folders_place(tmp_path):
    (tmp_path / "config").write_text("mine")
    for folder in (tmp_path, tmp_path / "config"):
        with pytest.raises(aw.InputError, match="Cannot write"):
            write_folder(folder, FIRST)
    assert snapshot(tmp_path) == {tmp_path / "config": b"mine"}
