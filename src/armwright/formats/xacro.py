"""Expanding xacro without ROS. A xacro file is code: expanding it runs its Python expressions."""

import io
import os
import threading
from collections.abc import Mapping
from typing import Any

from armwright.errors import DescriptionError, unknown_name
from armwright.forking import hold_over_forks
from armwright.formats.assets import find_package

_LOCK = threading.RLock()  # xacro and xacrodoc keep their state in module globals
hold_over_forks(_LOCK)


class _Arguments(dict[str, str]):
    """Records the names that the file asks for, since xacro passes over a misspelt one."""

    def __init__(self, given: Mapping[str, object]) -> None:
        super().__init__({k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in given.items()})
        self.asked: dict[Any, None] = {}

    def __contains__(self, name: object) -> bool:
        self.asked[name] = None
        return super().__contains__(name)

    def __getitem__(self, name: str) -> str:
        self.asked[name] = None
        return super().__getitem__(name)


def expand_xacro(
    data: bytes | str, source: str, folder: str, arguments: Mapping[str, object], packages: Mapping[str, Any]
) -> tuple[str, tuple[str, ...]]:
    """The expanded XML, and the files that went into it."""
    import xacro
    import xacrodoc

    path, found = os.path.join(folder, os.path.basename(source)), dict(packages)
    with _LOCK:
        while True:
            xacrodoc.packages.reset()  # or a package of the same name from an earlier load would be used
            xacrodoc.packages.walk_up_from(path)
            xacrodoc.packages.update_package_cache(found)
            xacro.init_stacks(path)  # so that relative includes start from the file
            xacro.all_includes.clear()
            given, text = _Arguments(arguments), data if isinstance(data, str) else io.BytesIO(data)
            try:
                result = xacrodoc.XacroDoc.from_string(text, given, resolve_packages=False)
                break
            except Exception as error:  # the file's own expressions can raise anything
                cause = _root_cause(error)
                if not isinstance(cause, xacrodoc.packages.PackageNotFoundError):
                    raise _explain(error, source, path, xacro.filestack) from None
                found[cause.args[0]] = _nearby_package(cause.args[0], source, folder)
        for name in arguments:
            if name not in given.asked:
                raise unknown_name("xacro argument", name, given.asked)
        return result.dom.toxml(), tuple(map(os.path.abspath, xacro.all_includes))


def _root_cause(error: BaseException) -> BaseException:
    while inner := getattr(error, "exc", None):
        error = inner
    return error


def _nearby_package(name: str, source: str, folder: str) -> str:
    package = find_package(name, folder)
    if package is None:
        raise DescriptionError(
            f"{source}: the package {name!r} was not found. Put it beside this one, or give its folder with "
            "packages=."
        )
    return package


def _explain(error: Exception, source: str, path: str, open_files: list[str]) -> DescriptionError:
    within = f", in {open_files[-1]}" if open_files and open_files[-1] != path else ""
    cause = " ".join(str(error).split())[:500].rstrip(".")
    if isinstance(_root_cause(error), RecursionError):
        cause = "a macro or include calls itself without end"
    if "Undefined substitution argument" in cause:
        cause += ". Give it with xacro_args="
    return DescriptionError(f"{source}{within}: xacro failed: {cause}.")
