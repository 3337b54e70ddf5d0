"""Writing an export: whole or not at all, and never over the user's work.

Each file ends in a comment with the checksum of all before it. Only a file that matches its checksum is
replaced, so that holds wherever the folder is copied or checked out.
"""

import contextlib
import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from armwright.errors import InputError
from armwright.files import PathLike, copy_permissions
from armwright.findings import Finding

_FOOTER = "Written by Armwright (export layout 1). Digest of the lines above: "
_FOOTER_LINE = re.compile(
    rb"^.{1,5}" + re.escape(_FOOTER.encode()) + rb"([0-9a-f]{32}).{0,4}\n?", re.MULTILINE
)
_COMMENTS = dict.fromkeys((".c", ".h", ".cpp", ".hpp"), "/* {} */")
_COMMENTS |= dict.fromkeys((".xml", ".md"), "<!-- {} -->")
_WRITABLE = ("absent", "outdated", "current", "kept")


@dataclass(frozen=True)
class Export:
    """What an export did."""

    folder: Path
    files: tuple[Path, ...]
    kept: tuple[Path, ...] = ()  # of those, the ones that the user edited and the export had no change for
    findings: tuple[Finding, ...] = ()  # what its simulations showed, and who holds gravity


def write_folder(folder: PathLike, files: Mapping[str, str], obsolete: Iterable[str] = ()) -> Export:
    """`files` maps paths inside the folder to their text. `obsolete` ones go, if an export left them so."""
    root = as_folder(folder)
    contents = {root / name: text.encode(errors="backslashreplace") for name, text in files.items()}
    try:
        states = {path: _state(path, body) for path, body in contents.items()}
        if refused := [f"{path} {state}" for path, state in states.items() if state not in _WRITABLE]:
            raise InputError(
                f"Nothing was written, because {', and '.join(refused)}. Move that away, or export to "
                "another folder."
            )
        changed = [path for path, state in states.items() if state in ("absent", "outdated")]
        _replace_all(root, {path: _with_footer(path, contents[path]) for path in changed})
        for name in obsolete:
            if _state(root / name, b"") == "outdated":
                (root / name).unlink()
    except OSError as error:
        raise InputError(f"Cannot write the export to {root}: {error.strerror}.") from error
    return Export(root, tuple(contents), tuple(path for path, state in states.items() if state == "kept"))


def as_folder(folder: PathLike) -> Path:
    if not isinstance(folder, str | os.PathLike) or not os.fspath(folder) or "\0" in os.fspath(folder):
        raise InputError(f"folder must be the path of a folder to write into, not {folder!r}.")
    return Path(folder).expanduser()


def _digest(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest()[:32].encode()


def _with_footer(path: Path, body: bytes) -> bytes:
    return body + _COMMENTS.get(path.suffix, "# {}").format(_FOOTER + _digest(body).decode()).encode() + b"\n"


def _state(path: Path, body: bytes) -> str:
    """One of `_WRITABLE`, or the reason why the file must not be replaced."""
    if not os.path.lexists(path):
        return "absent"
    if path.is_symlink() or not path.is_file():
        return "is a link or a folder"
    present = path.read_bytes().replace(b"\r\n", b"\n")  # as Git may check it out
    if not (footer := _FOOTER_LINE.search(present)):
        return "was not written by an export"
    intact = present == _with_footer(path, present[: footer.start()])
    if footer[1] == _digest(body):
        return "current" if intact else "kept"
    return "outdated" if intact else "has been edited since it was exported"


def _replace_all(root: Path, contents: Mapping[Path, bytes]) -> None:
    """All are written aside first. If one cannot be moved into place, the others are moved back."""
    with contextlib.ExitStack() as outer, contextlib.ExitStack() as undo:
        for folder in (root, *(path.parent for path in contents)):
            for level in (*reversed(folder.parents), folder):
                if not level.is_dir():
                    level.mkdir()
                    outer.callback(_remove_if_empty, level)
        stage = Path(outer.enter_context(tempfile.TemporaryDirectory(dir=root, prefix=".armwright-")))
        for i, body in enumerate(contents.values()):
            (stage / f"new{i}").write_bytes(body)
        for i, path in enumerate(contents):
            if path.exists():
                copy_permissions(path, stage / f"new{i}")
                path.replace(stage / f"old{i}")
                undo.callback((stage / f"old{i}").replace, path)
            (stage / f"new{i}").replace(path)
            undo.callback(path.unlink)
        undo.pop_all()


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()
