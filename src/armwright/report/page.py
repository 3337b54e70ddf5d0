"""One offline HTML page. Every text that goes into it is escaped."""

import math
import re
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from typing import Any, NamedTuple, NewType

from armwright.model.model import Model

Html = NewType("Html", str)

# The browser itself then refuses every request. Plotly makes its pictures from blobs.
_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
_CHART = '<div class="chart">'
# Only a page that a command wrote has this, as all other text is escaped.
WRITTEN_BY_COMMAND = re.compile(rb"<h2>To reproduce</h2>\s+<pre>armwright ")


class ShownJoint(NamedTuple):
    name: str
    length: str  # its units
    effort: str
    effort_name: str


def shown_joints(model: Model) -> list[ShownJoint]:
    return [
        ShownJoint(name, "m", "N", "force") if slides else ShownJoint(name, "rad", "N m", "torque")
        for name, slides in zip(model.joint_names, model.prismatic, strict=True)
    ]


class TextTable(NamedTuple):
    """For the terminal and the page alike."""

    title: str
    headers: list[str]
    rows: list[list[Any]]

    def section(self, *above: Html) -> Html:
        """Its heading, then `above`, then itself."""
        return Html("\n".join([heading(self.title), *above, table(self.headers, self.rows)]))


def page(
    title: str, verdict: str, parts: Iterable[Html], command: str | None = None, *, ok: bool = True
) -> str:
    """The page opens with `verdict`, in red unless `ok`, and ends with the `command` that reproduces it."""
    body, library = "\n".join(parts), ""
    if _CHART in body:
        from plotly.offline import get_plotlyjs

        library = f"<script>{get_plotlyjs()}</script>"
    ending = [heading("To reproduce"), f"<pre>{escape(command)}</pre>"] if command else []
    return "\n".join(
        [
            '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            '<link rel="icon" href="data:,">',
            f"<title>{escape(title)}</title><style>{static('page.css')}</style>{library}</head><body>",
            f'<h1>{escape(title)}</h1><p class="verdict{"" if ok else " bad"}">{escape(verdict)}</p>',
            body,
            *ending,
            "</body></html>",
        ]
    )


def static(name: str) -> str:
    return (files("armwright.report") / "static" / name).read_text(encoding="utf-8")


def heading(text: str) -> Html:
    return Html(f"<h2>{escape(text)}</h2>")


def paragraph(text: str) -> Html:
    return Html(f"<p>{escape(text)}</p>")


def note(text: str) -> Html:
    return Html(f'<p class="note">{escape(text)}</p>')


def warning(text: str) -> Html:
    return Html(f'<p class="warning">{escape(text)}</p>')


def chart(markup: str) -> Html:
    """Plotly's markup. Only a page that has some carries the library."""
    return Html(f"{_CHART}{markup}</div>")


def amount(value: float, unit: str) -> str:
    return f"{value:.4g} {unit:<3}" if math.isfinite(value) else "diverged"


def table(headers: Sequence[Any], rows: Iterable[Sequence[Any]]) -> Html:
    """Columns of words are aligned to the left. A row heads a group if the next one is indented under it."""
    texts = [[f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    numeric = {i for row in texts for i, text in enumerate(row) if text.lstrip("+-")[:1].isdigit()}
    indented = [row[0].startswith(" ") for row in texts] + [False]

    def line(tag: str, cells: Sequence[str], group: bool = False) -> str:
        kinds = ("" if i in numeric else ' class="words"' for i in range(len(cells)))
        inner = "".join(f"<{tag}{kind}>{escape(x)}</{tag}>" for kind, x in zip(kinds, cells, strict=True))
        return f'<tr class="group">{inner}</tr>' if group else f"<tr>{inner}</tr>"

    body = "".join(line("td", row, indented[i + 1] and not indented[i]) for i, row in enumerate(texts))
    return Html(f'<div class="table"><table>{line("th", list(map(str, headers)))}{body}</table></div>')
