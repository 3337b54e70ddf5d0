"""The reports of a comparison, a sweep and Monte Carlo trials."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from armwright.findings import messages
from armwright.linear.report import bode_plots, delay_cell, margins_table
from armwright.report import page
from armwright.report.charts import POINTS, Axis, Line, Panel, chart_grid
from armwright.report.drawing import Arm
from armwright.report.page import Html, ShownJoint, TextTable, amount, shown_joints
from armwright.report.playback import Clip, Playback
from armwright.report.protocol import Column, Record, Report, joint_columns
from armwright.simulation.report import clip_of
from armwright.simulation.run import Run
from armwright.studies.comparison import Comparison
from armwright.studies.moves import NEGLIGIBLE, SETTLING
from armwright.studies.sweeps import Figure, Summary, Trials, error_tolerance
from armwright.studies.tuning import Tuning
from armwright.studies.verdict import factor, is_lost, percent, ranked_by, span, standing, upset, verdict
from armwright.values import Array

_WIDTH = 100  # characters of a terminal
_GAP = 3  # between columns
_PERCENTILES = (5, 50, 95, 100)


class SummaryReport(Report[Summary]):
    def record(self) -> Record:
        failed = {"failed": self.result.failed} if isinstance(self.result, Trials) else {}
        return Record((), np.zeros(0), {}, vars(self.result) | failed)

    def _columns(self) -> Iterator[Column]:
        """One row a run: its index on each batch axis, then its figures."""
        batch, by_joint = self.result.diverged.shape, self.result.rms_error.shape
        for axis, index in enumerate(np.indices(batch), start=1):
            yield f"index_{axis}", index.ravel()
        for name, x in self.record().summaries.items():
            if name in ("diverged", "failed"):
                yield name, np.ravel(x)
            else:
                yield from joint_columns(name, np.broadcast_to(x, by_joint).reshape(-1, by_joint[-1]))


class ComparisonReport(Report[Comparison]):
    def __init__(self, comparison: Comparison, *, details: bool = False) -> None:
        super().__init__(comparison, f"Controllers compared on {comparison.plant.name}")
        self.robot, self.ok, self.details = comparison.plant, comparison.winner is not None, details

    def verdict(self) -> str:
        return " ".join(self.headline())

    def headline(self) -> list[str]:
        return [verdict(self.result), *standing(self.result)]

    def tables(self) -> list[TextTable]:
        """One short table, and the winner's gains if they were tuned; or with `details` all."""
        comparison = self.result
        if not self.details:
            tuned = [name for name in comparison.tunings if name == comparison.winner]
            return [_overview_table(comparison), *([_gains_table(comparison, tuned)] if tuned else [])]
        return [
            *_summary_tables(comparison),
            *(_move_table(comparison, move) for move in comparison.moves),
            *_degradation_tables(comparison),
            *(_trial_table(comparison, move) for move in comparison.trials),
            _gains_table(comparison, comparison.controllers),
        ]

    def lines(self) -> list[str]:
        findings = self.result.findings
        return [*messages(findings, "warning"), *messages(findings, "note")]

    def parts(self) -> list[Html]:
        comparison = self.result
        parts = [page.paragraph(" ".join(messages(comparison.findings, "note")))]
        parts += map(page.warning, messages(comparison.findings, "warning"))
        parts += [table.section() for table in _summary_tables(comparison)]
        points = POINTS // (len(comparison.moves) + len(comparison.trials))
        for move in comparison.trials:
            parts.append(_trial_table(comparison, move).section(_trial_charts(comparison, move, points)))
        playback = Playback(comparison.plant, len(comparison.moves))
        for move, runs in comparison.runs.items():
            players = []
            if len(runs[comparison.baseline].t):
                players.append(playback.player(clip_of(runs), _charts(comparison, move, points)))
            parts.append(_move_table(comparison, move).section(*players))
        parts += bode_plots({name: comparison.margins(name) for name in comparison.controllers})
        last = *_degradation_tables(comparison), _gains_table(comparison, comparison.controllers)
        return parts + [table.section() for table in last]

    def record(self) -> Record:
        """All runs have one time step, and so share the longest one's times."""
        comparison, t = self.result, np.zeros(0)
        signals: dict[str, Any] = {}
        summaries: dict[str, Any] = {"ranking": comparison.ranking}
        for move, runs in comparison.runs.items():
            for law, run in runs.items():
                own, t = run.report().record(), max(t, run.t, key=len)
                signals |= {f"{move}/{law}/{name}": x for name, x in own.signals.items()}
                summaries |= {f"{move}/{law}/{name}": x for name, x in own.summaries.items()}
                if comparison.trials:
                    own = comparison.trials[move][law].report().record()
                    summaries |= {f"{move}/{law}/trials/{name}": x for name, x in own.summaries.items()}
        return Record(comparison.plant.joint_names, t, signals, summaries)

    def data(self) -> dict[str, Any]:
        comparison, laws = self.result, self.result.controllers

        def figures(move: str, law: str) -> dict[str, Any]:
            trials = _trials_data(comparison.trials[move][law]) if comparison.trials else None
            run = comparison.runs[move][law].report().data()
            return {**run, "lead": comparison.lead(move, law), "trials": trials}

        return {
            "robot": comparison.plant.name,
            "joints": comparison.plant.joint_names,
            "units": [joint.length for joint in shown_joints(comparison.plant.model)],
            "moving": comparison.moving,
            "dt": comparison.dt,
            "verdict": self.verdict(),
            "winner": comparison.winner,
            "controllers": {name: _controller_data(comparison, name) for name in laws},
            "doubts": {x.condition: upset(comparison, x) for x in comparison.doubts if comparison.winner},
            "ranking": comparison.ranking,
            "conditions": messages(comparison.findings, "note"),
            "cautions": messages(comparison.findings, "warning"),
            "gains": {name: law.gains for name, law in laws.items()},
            "tuning": {name: _tuning_data(tuning) for name, tuning in comparison.tunings.items()},
            "moves": {
                name: {
                    "duration": move.duration,
                    "start": move.start,
                    "goal": move.end,
                    "controllers": {law: figures(name, law) for law in laws},
                }
                for name, move in comparison.moves.items()
            },
            "degradation": {name: comparison.degradation(name) for name in laws},
        }

    def clips(self, robot: Arm) -> dict[str, Clip]:
        return {
            f"{move}: {law}": run.report().clips(robot)["motion"]
            for move, runs in self.result.runs.items()
            for law, run in runs.items()
        }


def _move_table(comparison: Comparison, move: str) -> TextTable:
    plant, duration = comparison.plant, comparison.moves[move].duration
    headers, rows = ["", "RMS error", "peak error", "peak torque", "of limit", "lead"], []
    for controller, run in comparison.runs[move].items():
        rows.append([controller, "diverged" if run.diverged else "", "", "", "", ""])
        for i, (joint, length, effort, _) in enumerate(() if run.diverged else shown_joints(plant.model)):
            limit = plant.limits.effort[i]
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
    return TextTable(f"{title} (lead = RMS error of {comparison.baseline} / this one's)", headers, rows)


def _trial_table(comparison: Comparison, move: str) -> TextTable:
    joints, rows = shown_joints(comparison.plant.model), []
    for controller, trials in comparison.trials[move].items():
        rows.append([controller, "", "", "", percent(trials.failed_share)])
        spread, beyond = trials.spread(), (trials.peak_error > trials.tolerance).mean(axis=0)
        for i in np.flatnonzero(comparison.moving | (beyond > 0)):
            errors = (amount(error, joints[i].length) for error in spread[:, i])
            rows.append([f"  {joints[i].name}", *errors, percent(beyond[i]) if beyond[i] else ""])
    bounds = dict.fromkeys(f"{trials.tolerance[i]:.3g} {joint.length}" for i, joint in enumerate(joints))
    title = f"RMS error over {len(trials.failed):,} trials of the {move} move"
    title += f" (a trial fails past an error of {' or '.join(bounds)})"
    return TextTable(title, ["", "5th percentile", "median", "95th percentile", "failed"], rows)


def _degradation_tables(comparison: Comparison) -> list[TextTable]:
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
        TextTable(
            f"How many times the RMS error grows from the {first} move to the {later[-1]} one",
            ["joint", *group],
            [list(row) for row in zip(joints, *map(column, group), strict=True)],
        )
        for group in groups
    ]


def _summary_tables(comparison: Comparison) -> list[TextTable]:
    tables = [_overview_table(comparison), _ranking_table(comparison), *_doubt_tables(comparison)]
    if comparison.scrutiny:
        tables.append(margins_table({name: comparison.margins(name) for name in comparison.ranking}))
    return tables + _tuning_tables(comparison)


def _overview_table(comparison: Comparison) -> TextTable:
    """Each figure is that of the worst move and joint: the one with the largest share of its scale."""
    plant, rows = comparison.plant, []
    joints, bound = shown_joints(plant.model), error_tolerance(plant, None)
    limit = np.where(plant.limits.effort > 0, plant.limits.effort, np.inf)

    def effort(values: Array) -> str:
        values = values.round(9)
        j = np.argmax(values / limit if np.isfinite(limit).all() else values)
        share = f" ({percent(values[j] / limit[j])})" if np.isfinite(limit[j]) else ""
        return f"{factor(values[j])} {joints[j].effort}{share}" if np.isfinite(values).all() else ""

    for name in comparison.ranking:
        runs, found = [x[name] for x in comparison.runs.values()], comparison.scrutiny.get(name)
        errors, tool = np.max([run.peak_error for run in runs], axis=0), comparison.tool_error(name)
        errors, tool = errors.round(12), round(tool, 12)
        j, row = np.argmax(errors / bound), ["diverged", "", ""]
        if np.isfinite(errors).all():
            row[:2] = f"{factor(1e3 * tool)} mm" if tool >= 0 else "", f"{errors[j]:.3g} {joints[j].length}"
            row[2] = effort(np.max([run.peak_torque for run in runs], axis=0))
        row.append(effort(found.endurance.torque_noise) if found and found.endurance else "")
        failed = [percent(comparison.failed_share(name))] if comparison.trials else []
        rows.append([name, *row, delay_cell(comparison.margins(name)), *failed])
    headers = ["best first", "tool error", "joint error", "peak torque", "torque noise", "delay margin"]
    title = "The worst over the moves and joints" + " (% of the torque limit)" * bool(
        np.isfinite(limit).any()
    )
    return TextTable(title, headers + ["failed trials"] * bool(comparison.trials), rows)


def _doubt_tables(comparison: Comparison) -> list[TextTable]:
    rows = []
    for doubt in comparison.doubts:
        rows.append([doubt.condition, "", ""])
        for name in comparison.ranking:
            if outcome := comparison.scrutiny[name].outcomes.get(doubt.condition):
                usual = np.maximum(comparison.errors(name), NEGLIGIBLE)
                growth = np.exp(np.log(comparison.doubted_errors(name, doubt.condition) / usual).mean())
                rows.append([f"  {name}", factor(growth), outcome.failure])
    title = "What the study was not told: how many times the RMS error typically grows"
    return [TextTable(title, ["", "growth", ""], rows)] if comparison.winner and rows else []


def _controller_data(comparison: Comparison, name: str) -> dict[str, Any]:
    margins, found = comparison.margins(name), comparison.scrutiny.get(name)
    endurance = found.endurance if found else None
    return {
        "flaw": comparison.flaw(name) or None,
        "tool_error": comparison.tool_error(name),
        "torque_noise": endurance and endurance.torque_noise,
        "seconds_repeated": endurance and endurance.repeated,
        "margins": margins and margins.report().data(),
        "doubts": {condition: x._asdict() for condition, x in found.outcomes.items()} if found else {},
    }


def _ranking_table(comparison: Comparison) -> TextTable:
    best, rows = comparison.ranking[0], []
    for name in comparison.ranking:
        row = [name, factor(comparison.typical_ratio(name, best)), span(comparison.error_ratios(name, best))]
        if is_lost(comparison, name):
            row[1:] = "diverged", ""
        if trials := [by_controller[name] for by_controller in comparison.trials.values()]:
            events = [(x.diverged, x.saturation.any(axis=1), x.at_stop.any(axis=1)) for x in trials]
            row += map(percent, (comparison.failed_share(name), *np.any(events, axis=0).mean(axis=1)))
        if comparison.flaw(name) or comparison.over_budget(name):
            row[0] += " (unsound)" if comparison.flaw(name) else " (over budget)"
        rows.append(row)
    shares = ["failed", "diverged", "saturated", "at a stop"] if comparison.trials else []
    title = f"Ranking: {ranked_by(comparison)} over the first's, by joint and move"
    return TextTable(f"{title} (typical = geometric mean)", ["controller", "typical", "range", *shares], rows)


def _tuning_tables(comparison: Comparison) -> list[TextTable]:
    rows = []
    for name, tuning in comparison.tunings.items():
        used = tuning.torque_used, tuning.noise_used, tuning.margin_used
        rows.append([name, factor(tuning.improvement), *(f"{share:.0%}" for share in used)])
    title = "Tuning: how many times smaller the error became, and the share of each budget that is used"
    headers = ["controller", "improvement", "torque", "noise", "margin"]
    return [TextTable(title, headers, rows)] if rows else []


def _tuning_data(tuning: Tuning) -> dict[str, Any]:
    own = {name: x for name, x in vars(tuning).items() if name != "law"}
    return own | {"within_budget": tuning.within_budget}


def _trials_data(trials: Trials) -> dict[str, Any]:
    figures: list[Figure] = ["rms_error", "peak_error", "peak_torque"]
    return {
        "count": len(trials.failed),
        "failed_share": trials.failed_share,
        "diverged_share": trials.diverged.mean(),
        "tolerance": trials.tolerance,
        "percentiles": _PERCENTILES,
        **{name: trials.spread(_PERCENTILES, name) for name in figures},
    }


def _gains_table(comparison: Comparison, labels: Iterable[str]) -> TextTable:
    """A matrix takes a line for each of its rows."""
    rows = [
        ["" if i else f"{label}: {name}", ", ".join(f"{value:.4g}" for value in row.flat)]
        for label in labels
        for name, values in comparison.controllers[label].gains.items()
        for i, row in enumerate(np.atleast_2d(values))
    ]
    return TextTable("Gains", ["gain", "values, in the order of the joints or of a frame's axes"], rows)


def _charted_joints(comparison: Comparison) -> list[tuple[int, ShownJoint]]:
    charted = comparison.moving | ~comparison.moving.any()
    return [(i, joint) for i, joint in enumerate(shown_joints(comparison.plant.model)) if charted[i]]


def _charts(comparison: Comparison, move: str, points: int) -> Html:
    runs, rows = comparison.runs[move], []
    t = runs[comparison.baseline].t
    reference = comparison.moves[move](t).q
    ends = {name: _drawn_steps(run, runs.values()) for name, run in runs.items()}
    for i, (joint, length, effort, word) in _charted_joints(comparison):
        limit, positions, misses, torques = comparison.plant.limits.effort[i], [], [], []
        for name, run in runs.items():
            drawn = slice(ends[name])
            positions.append(Line(name, t[drawn], run.q[drawn, i]))
            misses.append(Line(name, t[drawn], np.abs(run.q[drawn, i] - reference[drawn, i])))
            torques.append(Line(name, t[drawn], np.nan_to_num(run.tau[drawn, i])))
        positions.append(Line("reference", t, reference[:, i], guide=True))
        position = Panel(f"{joint}: position", length, positions)
        error = Panel(f"{joint}: size of the error", length, misses, log=True)
        rows.append([position, error, Panel(f"{joint}: {word}", effort, torques, (-limit, limit))])
    return chart_grid(rows, points=points)


def _drawn_steps(run: Run, runs: Iterable[Run]) -> int:
    """A run that diverged ends where its torques would flatten the lines of those that did not."""
    if not run.diverged:
        return len(run.t)
    most = 3 * max((other.peak_torque.max() for other in runs if not other.diverged), default=np.inf)
    return max(1, int(np.argmin(np.append(np.abs(run.tau).max(axis=1) <= most, False))))


def _trial_charts(comparison: Comparison, move: str, points: int) -> Html:
    """Each line ends where the trials that diverged begin."""
    shares = np.linspace(0.0, 100.0, 101)
    spreads = {name: trials.spread(shares) for name, trials in comparison.trials[move].items()}
    panels = []
    for i, (joint, length, _, _) in _charted_joints(comparison):
        finite = {name: spread[np.isfinite(spread[:, i]), i] for name, spread in spreads.items()}
        if lines := [Line(name, shares[: len(x)], x) for name, x in finite.items() if len(x)]:
            panels.append(Panel(f"{joint}: RMS error", length, lines, log=True))
    rows = [panels[i : i + 3] for i in range(0, len(panels), 3)]
    return chart_grid(rows, Axis("percentile of the trials"), points) if rows else Html("")
