"""A comparison of controllers in tables, for the terminal and the page alike, and the page."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from armwright.report import findings, page
from armwright.report.charts import POINTS, Axis, Line, Panel, chart_grid
from armwright.report.clips import Clip
from armwright.report.findings import factor, percent, span
from armwright.report.page import UNITS, amount
from armwright.report.playback import Playback
from armwright.simulation import Run
from armwright.studies import Comparison
from armwright.studies.moves import SETTLING

_WIDTH = 100  # characters of a terminal
_GAP = 3  # between columns


class Table(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[Any]]


def tables(comparison: Comparison) -> list[Table]:
    """From the details to the ranking, which a terminal then leaves in view."""
    found = [move_table(comparison, move) for move in comparison.moves] + degradation_tables(comparison)
    return found + [trial_table(comparison, move) for move in comparison.trials] + summary_tables(comparison)


def move_table(comparison: Comparison, move: str) -> Table:
    plant, duration = comparison.plant, comparison.moves[move].duration
    headers, rows = ["", "RMS error", "peak error", "peak torque", "of limit", "lead"], []
    for controller, run in comparison.runs[move].items():
        rows.append([controller, "diverged" if run.diverged else "", "", "", "", ""])
        for i, joint in enumerate(() if run.diverged else plant.joint_names):
            (length, effort), limit = UNITS[plant.model.prismatic[i]], plant.limits.effort[i]
            compared = controller != comparison.baseline and comparison.moving[i]
            rows.append(
                [
                    f"  {joint}" if comparison.moving[i] else f"  {joint} (held)",
                    amount(run.rms_error[i], length),
                    amount(run.peak_error[i], length),
                    amount(run.peak_torque[i], effort),
                    f"{run.peak_torque[i] / limit:.0%}" if np.isfinite(limit) else "",
                    factor(comparison.lead(move, controller)[i]) if compared else "",
                ]
            )
    title = f"The {move} move: {duration:.4g} s, held until {SETTLING * duration:.4g} s"
    return Table(f"{title} (lead = RMS error of {comparison.baseline} / this one's)", headers, rows)


def trial_table(comparison: Comparison, move: str) -> Table:
    plant, rows = comparison.plant, []
    for controller, trials in comparison.trials[move].items():
        rows.append([controller, "", "", "", percent(trials.failed_share)])
        spread, beyond = trials.spread(), (trials.peak_error > trials.tolerance).mean(axis=0)
        for i in np.flatnonzero(comparison.moving | (beyond > 0)):
            errors = (amount(error, UNITS[plant.model.prismatic[i]][0]) for error in spread[:, i])
            rows.append([f"  {plant.joint_names[i]}", *errors, percent(beyond[i]) if beyond[i] else ""])
    pairs = zip(trials.tolerance, plant.model.prismatic, strict=True)
    bounds = dict.fromkeys(f"{bound:.3g} {UNITS[sliding][0]}" for bound, sliding in pairs)
    title = f"RMS error over {len(trials.failed):,} trials of the {move} move"
    title += f" (a trial fails past an error of {' or '.join(bounds)})"
    return Table(title, ["", "5th percentile", "median", "95th percentile", "failed"], rows)


def degradation_tables(comparison: Comparison) -> list[Table]:
    """None for a single move, and more than one if the controllers do not fit side by side."""
    first, *later = comparison.moves
    moving = np.flatnonzero(comparison.moving)
    joints = [comparison.plant.joint_names[i] for i in moving]
    groups: list[list[str]] = []
    for name in comparison.controllers if later and joints else ():
        if not groups or sum(len(x) + _GAP for x in (*groups[-1], name)) + max(map(len, joints)) > _WIDTH:
            groups.append([])
        groups[-1].append(name)

    def column(name: str) -> list[str]:
        diverged = any(law == name for _, law in comparison.divergences)
        return ["diverged" if diverged else factor(x) for x in comparison.degradation(name)[moving]]

    return [
        Table(
            f"How many times the RMS error grows from the {first} move to the {later[-1]} one",
            ["joint", *group],
            [list(row) for row in zip(joints, *map(column, group), strict=True)],
        )
        for group in groups
    ]


def summary_tables(comparison: Comparison) -> list[Table]:
    return [*_tuning_tables(comparison), _ranking_table(comparison)]


def _ranking_table(comparison: Comparison) -> Table:
    best, rows = comparison.ranking[0], []
    for name in comparison.ranking:
        row = [name, factor(comparison.typical_ratio(name, best)), span(comparison.error_ratios(name, best))]
        if np.isinf(comparison.errors(name)).any():
            row[1:] = "diverged", ""
        if trials := [by_controller[name] for by_controller in comparison.trials.values()]:
            events = [(x.diverged, x.saturation.any(axis=1), x.at_stop.any(axis=1)) for x in trials]
            row += map(percent, (comparison.failed_share(name), *np.any(events, axis=0).mean(axis=1)))
        if name in comparison.tunings and not comparison.tunings[name].within_budget:
            row[0] += " (over budget)"
        rows.append(row)
    shares = ["failed", "diverged", "saturated", "at a stop"] if comparison.trials else []
    title = f"Ranking: {'median ' * bool(comparison.trials)}RMS error over the first's, by joint and move"
    return Table(f"{title} (typical = geometric mean)", ["controller", "typical", "range", *shares], rows)


def _tuning_tables(comparison: Comparison) -> list[Table]:
    rows = [
        [
            name,
            factor(x.improvement),
            *(f"{used:.0%}" for used in (x.torque_used, x.noise_used, x.margin_used)),
        ]
        for name, x in comparison.tunings.items()
    ]
    title = "Tuning: how many times smaller the error became, and the share of each budget that is used"
    return [Table(title, ["controller", "improvement", "torque", "noise", "margin"], rows)] if rows else []


def comparison_page(comparison: Comparison, command: str | None = None) -> str:
    def shown(table: Table, *charts: page.Html) -> list[page.Html]:
        return [page.heading(table.title), *charts, page.table(table.headers, table.rows)]

    parts = [page.paragraph(" ".join(findings.conditions(comparison)))]
    parts += map(page.warning, findings.cautions(comparison))
    for table in reversed(summary_tables(comparison)):
        parts += shown(table)
    points = POINTS // (len(comparison.moves) + len(comparison.trials))
    for move in comparison.trials:
        parts += shown(trial_table(comparison, move), _trial_charts(comparison, move, points))
    playback = Playback(comparison.plant, len(comparison.moves))
    parts.append(playback.assets)
    for move, runs in comparison.runs.items():
        players = []
        if len(runs[comparison.baseline].t):
            players.append(playback.player(Clip.of_runs(runs), _charts(comparison, move, points)))
        parts += shown(move_table(comparison, move), *players)
    for table in [*degradation_tables(comparison), _gains_table(comparison)]:
        parts += shown(table)
    title, ok = f"Controllers compared on {comparison.plant.name}", not all_diverged(comparison)
    return page.page(title, findings.verdict(comparison), parts, command, ok)


def all_diverged(comparison: Comparison) -> bool:
    return len(comparison.divergences) == len(comparison.moves) * len(comparison.controllers)


def _gains_table(comparison: Comparison) -> Table:
    rows = [
        [f"{label}: {name}", ", ".join(f"{value:.4g}" for value in values)]
        for label, law in comparison.controllers.items()
        for name, values in law.gains.items()
    ]
    return Table("Gains", ["gain", "values, in the order of the joints or of a frame's axes"], rows)


def _shown_joints(comparison: Comparison) -> list[tuple[int, str, str, str]]:
    """Each one's index, name, and units of length and effort."""
    plant, shown = comparison.plant, np.flatnonzero(comparison.moving | ~comparison.moving.any())
    return [(int(i), plant.joint_names[i], *UNITS[plant.model.prismatic[i]]) for i in shown]


def _charts(comparison: Comparison, move: str, points: int) -> page.Html:
    runs, rows = comparison.runs[move], []
    t = runs[comparison.baseline].t
    reference = comparison.moves[move](t).q
    ends = {name: _drawn_steps(run, runs.values()) for name, run in runs.items()}
    for i, joint, length, effort in _shown_joints(comparison):
        limit, positions, misses, torques = comparison.plant.limits.effort[i], [], [], []
        for name, run in runs.items():
            kept = slice(ends[name])
            positions.append(Line(name, t[kept], run.q[kept, i]))
            misses.append(Line(name, t[kept], np.abs(run.q[kept, i] - reference[kept, i])))
            torques.append(Line(name, t[kept], np.nan_to_num(run.tau[kept, i])))
        positions.append(Line("reference", t, reference[:, i], guide=True))
        rows.append(
            [
                Panel(f"{joint}: position", length, positions),
                Panel(f"{joint}: size of the error", length, misses, log=True),
                Panel(f"{joint}: {'force' if length == 'm' else 'torque'}", effort, torques, (-limit, limit)),
            ]
        )
    return chart_grid(rows, points=points)


def _drawn_steps(run: Run, runs: Iterable[Run]) -> int:
    """A run that diverged ends where its torques would flatten the lines of those that did not."""
    if not run.diverged:
        return len(run.t)
    most = 3 * max((other.peak_torque.max() for other in runs if not other.diverged), default=np.inf)
    return max(1, int(np.argmin(np.append(np.abs(run.tau).max(axis=1) <= most, False))))


def _trial_charts(comparison: Comparison, move: str, points: int) -> page.Html:
    """Each line ends where the trials that diverged begin."""
    shares = np.linspace(0.0, 100.0, 101)
    spreads = {name: trials.spread(shares) for name, trials in comparison.trials[move].items()}
    panels = []
    for i, joint, length, _ in _shown_joints(comparison):
        finite = {name: spread[np.isfinite(spread[:, i]), i] for name, spread in spreads.items()}
        if lines := [Line(name, shares[: len(x)], x) for name, x in finite.items() if len(x)]:
            panels.append(Panel(f"{joint}: RMS error", length, lines, log=True))
    rows = [panels[i : i + 3] for i in range(0, len(panels), 3)]
    return chart_grid(rows, Axis("percentile of the trials"), points) if rows else page.Html("")
