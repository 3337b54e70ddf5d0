"""The base classes of results. Each result names its `Report`, which does all the showing and saving."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from armwright.files import PathLike

if TYPE_CHECKING:
    from armwright.report.protocol import Report


class Reported:
    __slots__ = ()

    def report(self) -> Report[Any]:
        """Its page, its record for CSV and .npz files, and its data for JSON."""
        raise NotImplementedError  # a subclass imports its own here, which keeps it out of start-up


class Shown(Reported):
    """It has a page, which a notebook shows."""

    __slots__ = ()

    def to_html(self, path: PathLike) -> None:
        """Write its report: one page that needs no network."""
        self.report().write_html(path)

    def _repr_html_(self) -> str | None:
        return self.report().notebook_html()


class Judged(Shown):
    """It has a verdict, which `print` shows as its command does."""

    __slots__ = ()

    def __str__(self) -> str:
        return "\n".join(self.report().headline())


class Recorded(Reported):
    """It has numbers to save."""

    __slots__ = ()

    def to_csv(self, path: PathLike) -> None:
        """Write it in SI units: one row for each time or run, and one column for each quantity and joint."""
        self.report().write_csv(path)

    def to_npz(self, path: PathLike) -> None:
        """Write its signals and summaries as NumPy arrays."""
        self.report().write_npz(path)
