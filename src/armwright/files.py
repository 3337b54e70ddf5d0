"""The text of input files, and outputs: whole or not at all, and never over an input or a stranger's file."""

import contextlib
import itertools
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from armwright.errors import InputError

PathLike = str | os.PathLike[str]


def decode(data: bytes, source: PathLike, first_line: int = 1) -> str:
    """The text of a file, or of its lines from `first_line` on. It must be UTF-8, and may have a BOM."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = first_line - 1 + len(error.object[: error.end].splitlines())
        raise InputError(
            f"{source}, line {line}: byte 0x{error.object[error.start]:02X} is not UTF-8, so the file has "
            "another encoding, such as Windows-1252 or UTF-16. Save it as UTF-8 (in Excel, 'CSV UTF-8')."
        ) from None


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """Refuse an output path that cannot be written or is one of `inputs`, before any long work."""
    path = Path(path)
    if os.path.isdir(path):
        raise InputError(f"Cannot write {path}: it is a folder.")
    if not os.path.isdir(path.parent):
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if os.path.exists(path):
        if any(os.path.exists(source) and path.samefile(source) for source in inputs):
            raise InputError(f"Will not write {path}: it is an input. Choose another name.")
        if not path.is_file():
            raise InputError(f"Cannot write {path}: it is not a regular file.")
    if not os.access(folder := os.path.dirname(os.path.realpath(path)), os.W_OK):
        raise InputError(f"Cannot write {path}: the folder {folder} is not writable.")
    return path


def is_foreign(path: Path, mark: re.Pattern[bytes]) -> bool:
    """Whether something is at `path` other than a file of ours, which is one that holds `mark`."""
    try:
        return os.path.lexists(path) and not (path.is_file() and mark.search(path.read_bytes()))
    except OSError:
        return True


def side_path(path: Path, mark: re.Pattern[bytes]) -> Path:
    """For a file that the user did not name: the first of NAME.ext, NAME-2.ext, ... that is not foreign."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(x for x in itertools.chain([path], numbered) if not is_foreign(x, mark))


def write_text(path: PathLike, text: str | Iterable[str], inputs: Iterable[PathLike] = ()) -> None:
    """Replace `path` by `text`, as UTF-8, in one step. A long text may come in parts."""
    write_bytes(path, (part.encode("utf-8") for part in ([text] if isinstance(text, str) else text)), inputs)


def write_bytes(path: PathLike, data: bytes | Iterable[bytes], inputs: Iterable[PathLike] = ()) -> None:
    """A file that is replaced keeps its permissions. Until its draft has them, that is private."""
    target = Path(os.path.realpath(check_output(path, inputs)))
    draft, replaces = target.with_name(f".armwright-{os.urandom(8).hex()}"), os.path.exists(target)
    mode = 0o600 if replaces else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.writelines([data] if isinstance(data, bytes) else data)
        if replaces:
            copy_permissions(target, draft)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        draft.unlink(missing_ok=True)


def copy_permissions(old: Path, new: Path) -> None:
    """The mode, and if allowed the group and owner. Another group never gains the old one's rights."""
    wanted, present = old.stat(), new.stat()
    mode = stat.S_IMODE(wanted.st_mode)
    if present.st_gid != wanted.st_gid:
        try:
            os.chown(new, -1, wanted.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG
    new.chmod(mode)
    if present.st_uid != wanted.st_uid:
        with contextlib.suppress(OSError):  # only root may give a file away
            os.chown(new, wanted.st_uid, -1)
