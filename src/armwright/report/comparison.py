"""A comparison of controllers in words and tables, for the terminal and the page alike, and the page."""

from typing import Any, NamedTuple

import numpy as np

from armwright.report import page
from armwright.report.charts import Line, Panel, chart_grid
from armwright.studies.comparison import SETTLING, Comparison

_UNITS = {False: ("rad", "N m"), True: ("m", "N")}  # by whether the joint slides


class Table(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[Any]]


def verdict(comparison: Comparison) -> str:
    """The second controller against the first, over the joints that move."""
    baseline, *others = comparison.controllers
    if not others or not comparison.moving.any():
        return f"{', '.join(comparison.controllers)} on {comparison.plant.name}."
    leads = np.array([comparison.lead(move, others[0])[comparison.moving] for move in comparison.moves])
    low, high = _factor(leads.min()), _factor(leads.max())
    span = low if low == high else f"{low} to {high}"
    return (
        f"On {comparison.plant.name}, the RMS error of {baseline} is {span} times that of {others[0]}, "
        "in the joints that move. The simulated arm is ideal: no noise, delay or flexing."
    )


def saturation_notes(comparison: Comparison) -> list[str]:
    notes = []
    for move, runs in comparison.runs.items():
        for controller, run in runs.items():
            shares = zip(run.joint_names, run.saturation, strict=True)
            if hit := [f"{joint} ({100 * share:.2g}% of the time)" for joint, share in shares if share]:
                notes.append(f"{controller} hit the torque limit on the {move} move: {', '.join(hit)}.")
    return notes


def limit_summary(comparison: Comparison) -> list[str]:
    """What there is to say about torque limits when none was hit."""
    known = np.isfinite(comparison.plant.limits.effort)
    if not known.any():
        return ["The description gives no torque limits, so none were applied."]
    return [] if saturation_notes(comparison) else ["No torque limit was hit."]


def move_table(comparison: Comparison, move: str) -> Table:
    plant, duration = comparison.plant, comparison.moves[move].duration
    rows = []
    for controller, run in comparison.runs[move].items():
        for i, joint in enumerate(plant.joint_names):
            length, effort = _UNITS[plant.model.prismatic[i]]
            limit = plant.limits.effort[i]
            compared = controller != comparison.baseline and comparison.moving[i]
            rows.append(
                [
                    controller if i == 0 else "",
                    joint if comparison.moving[i] else f"{joint} (held)",
                    f"{run.rms_error[i]:.4g} {length:<3}",
                    f"{run.peak_error[i]:.4g} {length:<3}",
                    f"{run.peak_torque[i]:.4g} {effort:<3}",
                    f"{run.peak_torque[i] / limit:.0%}" if np.isfinite(limit) else "",
                    _factor(comparison.lead(move, controller)[i]) if compared else "",
                ]
            )
    title = f"The {move} move: {duration:.4g} s, then held until {SETTLING * duration:.4g} s"
    title += f" (lead = RMS error of {comparison.baseline} / this one's)"
    figures = [
        "RMS error",
        "peak error",
        "peak torque",
        "of limit",
        "lead",
    ]
    return Table(title, ["controller", "joint", *figures], rows)


def degradation_tables(comparison: Comparison) -> list[Table]:
    """One table, or none if there is a single move."""
    first, *later = comparison.moves
    factors = [comparison.degradation(controller) for controller in comparison.controllers]
    rows = [
        [comparison.plant.joint_names[i], *(_factor(column[i]) for column in factors)]
        for i in np.flatnonzero(comparison.moving)
    ]
    title = "How many times the RMS error grows from the {} move to the {} one"
    return [Table(title.format(first, last), ["joint", *comparison.controllers], rows) for last in later[-1:]]


def _factor(value: float) -> str:
    return "∞" if np.isinf(value) else f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def comparison_page(comparison: Comparison, command: str | None = None) -> str:
    parts = [
        *map(page.warning, saturation_notes(comparison)),
        *map(page.paragraph, limit_summary(comparison)),
    ]
    for move in comparison.moves:
        title, headers, rows = move_table(comparison, move)
        parts += [page.heading(title), _charts(comparison, move), page.table(headers, rows)]
    for title, headers, rows in degradation_tables(comparison):
        parts += [page.heading(title), page.table(headers, rows)]
    parts += [
        page.heading(f"Gains, at a control period of {1000 * comparison.dt:g} ms"),
        _gains_table(comparison),
    ]
    return page.page(f"Controllers compared on {comparison.plant.name}", verdict(comparison), parts, command)


def _gains_table(comparison: Comparison) -> page.Html:
    laws = comparison.controllers.items()
    columns = {f"{label}: {name}": values for label, law in laws for name, values in law.gains.items()}
    return page.table(["joint", *columns], zip(comparison.plant.joint_names, *columns.values(), strict=True))


def _charts(comparison: Comparison, move: str) -> page.Html:
    plant, runs = comparison.plant, comparison.runs[move]
    first = runs[comparison.baseline]
    errors = {name: np.abs(run.error) for name, run in runs.items()}
    rows = []
    for i in np.flatnonzero(comparison.moving | ~comparison.moving.any()):
        joint, (length, effort), limit = (
            plant.joint_names[i],
            _UNITS[plant.model.prismatic[i]],
            plant.limits.effort[i],
        )
        positions = [Line(name, run.t, run.q[:, i]) for name, run in runs.items()]
        positions.append(Line("reference", first.t, first.q_ref[:, i], guide=True))
        misses = [Line(name, first.t, error[:, i]) for name, error in errors.items()]
        torques = [Line(name, run.t, run.tau[:, i]) for name, run in runs.items()]
        rows.append(
            [
                Panel(f"{joint}: position", length, positions),
                Panel(f"{joint}: size of the error", length, misses, log=True),
                Panel(f"{joint}: {'force' if length == 'm' else 'torque'}", effort, torques, (-limit, limit)),
            ]
        )
    return chart_grid(rows)
