"""How results show and save themselves.

The work is `armwright.report.results`'s, a higher layer that is loaded by name on first use.
"""

import importlib
from typing import Any

from armwright.files import PathLike


def _report() -> Any:
    return importlib.import_module("armwright.report.results")


class Shown:
    """It has a page, which a notebook shows."""

    __slots__ = ()

    def to_html(self, path: PathLike) -> None:
        """Write its report: one page that needs no network."""
        _report().write_html(self, path)

    def _repr_html_(self) -> str | None:
        return _report().notebook_html(self)


class Result(Shown):
    """It has signals over time as well."""

    __slots__ = ()

    def to_csv(self, path: PathLike) -> None:
        """Write its signals in SI units: one row a time, and one column for each quantity and joint."""
        _report().write_csv(self, path)

    def to_npz(self, path: PathLike) -> None:
        """Write its signals and summaries as NumPy arrays."""
        _report().write_npz(self, path)
