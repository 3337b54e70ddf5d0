"""A progress bar for long work."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from armwright.values import Progress


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """Gives a function that takes the share of the work done. It draws on a terminal or in a notebook."""
    from rich.console import Console
    from rich.progress import Progress as Bar

    console = Console(stderr=True)
    with Bar(console=console, transient=True, disable=not (sys.stderr.isatty() or console.is_jupyter)) as bar:
        task = bar.add_task(label, total=1.0)
        yield lambda share: bar.update(task, completed=share)
