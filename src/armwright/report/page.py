"""One offline HTML page. Every text that goes into it is escaped."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, NewType

Html = NewType("Html", str)

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430 }
body { max-width: 1200px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.6em; margin-bottom: .2em }
h2 { font-size: 1.2em; margin-top: 2em; border-bottom: 1px solid #d8dde4 }
.verdict { font-size: 1.15em }
.warning { background: #fff4e0; border-left: 4px solid #e69f00; padding: .4em .8em }
.table { overflow-x: auto }
table { border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums }
th, td { padding: .2em .8em; text-align: right; border-bottom: 1px solid #e8ebef; white-space: nowrap }
th:first-child, td:first-child { text-align: left; white-space: pre }
pre { background: #f4f6f8; padding: .6em .8em; overflow-x: auto }
"""


def page(title: str, verdict: str, parts: Iterable[Html], command: str | None = None) -> str:
    """The page opens with `verdict`, and ends with the `command` that reproduces it."""
    from plotly.offline import get_plotlyjs

    ending = [heading("To reproduce"), f"<pre>{escape(command)}</pre>"] if command else []
    return "\n".join(
        [
            '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            '<link rel="icon" href="data:,">',
            f"<title>{escape(title)}</title><style>{_STYLE}</style><script>{get_plotlyjs()}</script></head><body>",
            f'<h1>{escape(title)}</h1><p class="verdict">{escape(verdict)}</p>',
            *parts,
            *ending,
            "</body></html>",
        ]
    )


def heading(text: str) -> Html:
    return Html(f"<h2>{escape(text)}</h2>")


def paragraph(text: str) -> Html:
    return Html(f"<p>{escape(text)}</p>")


def warning(text: str) -> Html:
    return Html(f'<p class="warning">{escape(text)}</p>')


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> Html:
    def line(tag: str, cells: Sequence[Any]) -> str:
        texts = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return Html(f'<div class="table"><table>{line("th", headers)}{body}</table></div>')
