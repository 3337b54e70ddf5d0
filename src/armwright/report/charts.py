"""Grids of charts that zoom together, drawn by plotly."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from html import escape
from typing import Any

import numpy as np

from armwright.report.page import Html, chart
from armwright.values import Array

POINTS = 160_000  # on a page; beside plotly's own 5 MB they keep it under 10 MB
_SAFE_COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # for colour-blind eyes
_COLOURS = (*_SAFE_COLOURS, "#222222", "#882255", "#999933", "#7a4fd0")
_GREY = "#6b7480"
_FEWEST_BUCKETS, _MOST_BUCKETS = 10, 400  # a line keeps the lowest and highest sample of each
_LEGEND_LINE = 130  # characters, about
_ROW, _GAP = 125, 72  # px
_BETWEEN = 0.06  # of the width, between columns
_DECADES = 7  # that a logarithmic axis shows at most
_FRAME = {"gridcolor": "#e8ebef", "zeroline": False, "showline": True, "linecolor": "#b8c0ca"}
_ABOVE_PANEL = {"xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": "bottom", "align": "left"}
_CONFIG = {"displaylogo": False, "responsive": True, "showSendToCloud": False}


@dataclass(frozen=True)
class Line:
    label: str  # lines with one label share a colour, and an entry in the legend
    t: Array  # s, unless the grid has another `Axis`
    values: Array
    _: KW_ONLY
    guide: bool = False  # drawn grey and dashed, as for a reference


@dataclass(frozen=True)
class Panel:
    title: str
    unit: str
    lines: Sequence[Line]
    limits: Sequence[float] = ()  # drawn where they are near the data
    _: KW_ONLY
    log: bool = False


@dataclass(frozen=True)
class Axis:
    """The horizontal one, which all panels share."""

    title: str
    _: KW_ONLY
    log: bool = False


_TIME = Axis("time (s)")


def chart_grid(
    rows: Sequence[Sequence[Panel]], across: Axis = _TIME, points: int = POINTS, height: int = _ROW
) -> Html:
    """Lines are thinned to about `points` in all. `height` is a panel's, in px."""
    from plotly.io import to_html

    lines = sum(len(panel.lines) for row in rows for panel in row)
    buckets = min(_MOST_BUCKETS, max(_FEWEST_BUCKETS, points // (2 * lines)))
    labels = dict.fromkeys(line.label for row in rows for p in row for line in p.lines if not line.guide)
    colours = {label: _COLOURS[i % len(_COLOURS)] for i, label in enumerate(labels)}
    whole = len(rows) * (height + _GAP) - _GAP
    legend = 20 * (sum(len(label) + 10 for label in labels) // _LEGEND_LINE)  # px, for its further lines
    layout: dict[str, Any] = {
        "height": whole + 135 + legend,
        "margin": {"t": 85 + legend, "b": 50, "l": 55, "r": 15},
        "font": {"family": "system-ui, sans-serif", "size": 12},
        "legend": {"orientation": "h", "x": 0, "y": 1 + 45 / whole, "yanchor": "bottom"},
        "hovermode": "x",
        "annotations": [],
    }
    traces: list[dict[str, Any]] = []
    in_legend: set[str] = set()
    columns = max(map(len, rows))
    cells = [(r, c, panel) for r, row in enumerate(rows) for c, panel in enumerate(row)]
    for number, (r, c, panel) in enumerate(cells, start=1):
        axis, last = str(number) if number > 1 else "", r == len(rows) - 1 or c >= len(rows[r + 1])
        left, top = c * (1 + _BETWEEN) / columns, 1 - r * (height + _GAP) / whole
        layout[f"xaxis{axis}"] = _FRAME | {
            "domain": [left, min(1.0, left + (1 + _BETWEEN) / columns - _BETWEEN)],
            "anchor": f"y{axis}",
            **({"matches": "x"} if axis else {}),
            **({"title": {"text": _as_text(across.title), "standoff": 6}} if last else {}),
            **({"type": "log", "dtick": "D2"} if across.log else {}),
        }
        extent = [max(0.0, top - height / whole), top]
        layout[f"yaxis{axis}"] = _FRAME | _value_axis(panel) | {"domain": extent, "anchor": f"x{axis}"}
        title = {"text": _title(rows[r], c), "showarrow": False, "x": left, "y": top}
        layout["annotations"].append(title | _ABOVE_PANEL)
        for line in (*panel.lines, *_limit_lines(panel)):
            trace = _trace(line, colours.get(line.label, _GREY), panel.log, buckets)
            trace |= {"xaxis": f"x{axis}", "yaxis": f"y{axis}", "showlegend": line.label not in in_legend}
            traces.append(trace)
            in_legend.add(line.label)
    figure = {"data": traces, "layout": layout}
    return chart(to_html(figure, _CONFIG, include_plotlyjs=False, full_html=False, validate=False))


def _title(row: Sequence[Panel], column: int) -> str:
    """A subject that the whole row shares, as in "elbow: torque", heads the row once."""
    subjects, panel = [x.title.rpartition(": ")[0] for x in row], row[column]
    title = _as_text(f"{panel.title.rpartition(': ')[2]} ({panel.unit})")
    repeated = column and len(set(subjects)) == 1
    return title if repeated or not subjects[column] else f"<b>{_as_text(subjects[column])}</b><br>{title}"


def _value_axis(panel: Panel) -> dict[str, Any]:
    axis: dict[str, Any] = {"exponentformat": "e"}
    if panel.log:
        top = np.ceil(np.log10(max(1e-12, *(line.values.max() for line in panel.lines))))
        least = np.floor(np.log10(max(1e-30, min(line.values.min() for line in panel.lines))))
        decades = np.clip(top - least, 1, _DECADES)
        axis |= {"type": "log", "range": [top - decades, top + 0.2], "dtick": 2 if decades > 4 else 1}
    return axis


def _limit_lines(panel: Panel) -> list[Line]:
    """A limit that is far from the data would flatten it, so it is left out."""
    low = min(line.values.min() for line in panel.lines)
    high = max(line.values.max() for line in panel.lines)
    reach = 0.75 * max(high - low, abs(low), abs(high))
    span = max((line.t for line in panel.lines), key=len)[[0, -1]]
    return [
        Line("limit", span, np.full(2, x), guide=True)
        for x in panel.limits
        if low - reach <= x <= high + reach
    ]


def _trace(line: Line, colour: str, log: bool, buckets: int) -> dict[str, Any]:
    kept = _extremes(line.values, buckets)
    values = np.maximum(line.values[kept], 1e-30) if log else line.values[kept]
    style = {"color": colour, "width": 1.6}
    if line.guide:
        style = {"color": "#1c2430" if line.label == "limit" else _GREY, "width": 1.2, "dash": "dash"}
    return {
        "x": _rounded(line.t[kept], 9),
        "y": _rounded(values, 6),
        "mode": "lines",
        "line": style,
        "name": _as_text(line.label),
        "legendgroup": line.label,
        "hovertemplate": "%{y:.4g}",
    }


def _rounded(values: Array, digits: int) -> list[float]:
    """To so many significant digits, which keeps the page small."""
    sizes = np.log10(np.abs(values), out=np.zeros(len(values)), where=np.isfinite(values) & (values != 0))
    shift = np.clip(digits - 1 - np.floor(sizes), -200, 200)
    up, down = 10.0 ** np.maximum(shift, 0), 10.0 ** np.maximum(-shift, 0)  # whole numbers, and so exact
    return list((np.rint(values * up / down) * down / up).tolist())


def _extremes(values: Array, count: int) -> Array:
    """The indices of a thinned line that keeps its ends and every peak."""
    size = -(-len(values) // count)
    buckets = np.pad(values, (0, -len(values) % size), mode="edge").reshape(-1, size)
    starts = np.arange(len(buckets)) * size
    return np.unique(
        [0, len(values) - 1, *(starts + buckets.argmin(axis=1)), *(starts + buckets.argmax(axis=1))]
    )


def _as_text(text: str) -> str:
    """Plotly reads a subset of HTML in labels."""
    return escape(text, quote=False)
