"""Grids of time charts that zoom together, drawn by plotly."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from armwright.report.page import Html
from armwright.trace import Array

_COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # safe for colour-blind eyes
_GREY = "#6b7480"
_BUCKETS = 400  # a line keeps the lowest and highest sample of each
_ROW, _GAP = 130, 55  # px
_DECADES = 7  # that a logarithmic axis shows


@dataclass(frozen=True)
class Line:
    label: str  # lines with one label share a colour, and an entry in the legend
    t: Array  # s
    values: Array
    guide: bool = False  # drawn grey and dashed, as for a reference


@dataclass(frozen=True)
class Panel:
    title: str
    unit: str
    lines: Sequence[Line]
    limits: Sequence[float] = ()  # drawn where they are near the data
    log: bool = False


def chart_grid(rows: Sequence[Sequence[Panel]]) -> Html:
    from plotly.io import to_html

    labels = dict.fromkeys(line.label for row in rows for p in row for line in p.lines if not line.guide)
    colours = {label: _COLOURS[i % len(_COLOURS)] for i, label in enumerate(labels)}
    height = len(rows) * (_ROW + _GAP) - _GAP
    layout: dict[str, Any] = {
        "height": height + 120,
        "margin": {"t": 70, "b": 50, "l": 70, "r": 10},
        "font": {"family": "system-ui, sans-serif", "size": 12},
        "legend": {"orientation": "h", "x": 0, "y": 1 + 30 / height, "yanchor": "bottom"},
        "hovermode": "x",
        "annotations": [],
    }
    traces: list[dict[str, Any]] = []
    in_legend: set[str] = set()
    cells = [(r, c, len(row), panel) for r, row in enumerate(rows) for c, panel in enumerate(row)]
    for number, (r, c, columns, panel) in enumerate(cells, start=1):
        axis, last = str(number) if number > 1 else "", r == len(rows) - 1
        left, top = c * 1.075 / columns, 1 - r * (_ROW + _GAP) / height
        frame = {"gridcolor": "#e8ebef", "zeroline": False, "showline": True, "linecolor": "#b8c0ca"}
        layout[f"xaxis{axis}"] = frame | {
            "domain": [left, min(1.0, left + 1.075 / columns - 0.075)],
            "anchor": f"y{axis}",
            **({"matches": "x"} if axis else {}),
            **({"title": {"text": "time (s)"}} if last else {}),
        }
        layout[f"yaxis{axis}"] = (
            frame
            | _value_axis(panel)
            | {
                "domain": [max(0.0, top - _ROW / height), top],
                "anchor": f"x{axis}",
            }
        )
        placement = {
            "x": left,
            "y": top,
            "xref": "paper",
            "yref": "paper",
            "xanchor": "left",
            "yanchor": "bottom",
        }
        layout["annotations"].append({"text": _as_text(panel.title), "showarrow": False, **placement})
        for line in (*panel.lines, *_limit_lines(panel)):
            trace = _trace(line, colours.get(line.label, _GREY), panel.log)
            traces.append(
                trace | {"xaxis": f"x{axis}", "yaxis": f"y{axis}", "showlegend": line.label not in in_legend}
            )
            in_legend.add(line.label)
    figure, config = (
        {"data": traces, "layout": layout},
        {"displaylogo": False, "responsive": True, "showSendToCloud": False},
    )
    return Html(to_html(figure, config, include_plotlyjs=False, full_html=False, validate=False))


def _value_axis(panel: Panel) -> dict[str, Any]:
    axis: dict[str, Any] = {"title": {"text": _as_text(panel.unit), "standoff": 4}, "exponentformat": "e"}
    if panel.log:
        top = np.ceil(np.log10(max(1e-12, *(line.values.max() for line in panel.lines))))
        axis |= {"type": "log", "range": [top - _DECADES, top + 0.2], "dtick": 2}
    return axis


def _limit_lines(panel: Panel) -> list[Line]:
    """A limit that is far from the data would flatten it, so it is left out."""
    low = min(line.values.min() for line in panel.lines)
    high = max(line.values.max() for line in panel.lines)
    reach, span = 0.75 * max(high - low, abs(low), abs(high)), panel.lines[0].t[[0, -1]]
    return [
        Line("limit", span, np.full(2, x), guide=True)
        for x in panel.limits
        if low - reach <= x <= high + reach
    ]


def _trace(line: Line, colour: str, log: bool) -> dict[str, Any]:
    kept = _extremes(line.values)
    values = np.maximum(line.values[kept], 1e-30) if log else line.values[kept]
    style = {"color": colour, "width": 1.6}
    if line.guide:
        style = {"color": "#c0392b" if line.label == "limit" else _GREY, "width": 1.2, "dash": "dash"}
    return {
        "x": [float(f"{x:.9g}") for x in line.t[kept]],
        "y": [float(f"{y:.6g}") for y in values],
        "mode": "lines",
        "line": style,
        "name": _as_text(line.label),
        "legendgroup": line.label,
        "hovertemplate": "%{y:.4g}",
    }


def _extremes(values: Array) -> Array:
    """The indices of a thinned line that keeps its ends and every peak."""
    size = -(-len(values) // _BUCKETS)
    buckets = np.pad(values, (0, -len(values) % size), mode="edge").reshape(-1, size)
    starts = np.arange(len(buckets)) * size
    return np.unique(
        [0, len(values) - 1, *(starts + buckets.argmin(axis=1)), *(starts + buckets.argmax(axis=1))]
    )


def _as_text(text: str) -> str:
    """Plotly reads a subset of HTML in labels."""
    return escape(text, quote=False)
