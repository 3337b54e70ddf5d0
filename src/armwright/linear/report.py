"""The page of a loop's margins, and its Bode plots."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from armwright.linear.margins import Margins
from armwright.report import page
from armwright.report.charts import Axis, Line, Panel, chart_grid
from armwright.report.page import Html, TextTable
from armwright.report.protocol import Report

_SHOWN_FROM = 0.5  # rad/s
_LEAST_PHASE = -360.0  # degrees; a delay goes on turning, which would flatten the rest
_RINGS_BELOW = 0.7  # damping ratio
_FIGURES = ("stable", "delay", "gain", "gain_reduction", "phase", "crossover", "bandwidth")


class MarginsReport(Report[Margins]):
    def __init__(self, margins: Margins) -> None:
        super().__init__(margins, f"Stability margins on {margins.loop.robot.name}")
        self.ok = margins.stable

    def verdict(self) -> str:
        margins = self.result
        if not margins.stable:
            fault = "is unstable" if margins.loop.unstable else "does not hold the arm"
            return f"The loop {fault} in this pose, most of all in {margins.weakest_joint}."
        delay, gain, phase = margin_cells(margins)[:3]
        return (
            f"The loop is stable in this pose. Its margins are {delay} of delay, {gain} in gain, and {phase}."
        )

    def tables(self) -> list[TextTable]:
        margins, joints = self.result, self.result.loop.robot.joint_names
        rows = [
            [joint, f"{bandwidth:.3g} rad/s", *(f"{x:z.2f}" for x in gains)]
            for joint, bandwidth, gains in zip(joints, margins.bandwidth, margins.relative_gains, strict=True)
        ]
        title = f"Bandwidth, and relative gains at {margins.crossover:.3g} rad/s"
        modes = [
            [where, f"{frequency / (2 * np.pi):.3g} Hz", f"{damping:z.3f}", joints[np.argmax(shape)]]
            for where, found in (("the arm alone", margins.loop.plant.modes), ("closed loop", margins.modes))
            for frequency, damping, shape in zip(*found, strict=True)
            if damping < _RINGS_BELOW
        ]
        vibrations = TextTable("Vibration modes", ["of", "frequency", "damping ratio", "mostly in"], modes)
        tables = [margins_table({"": margins}), TextTable(title, ["joint", "bandwidth", *joints], rows)]
        return tables + [vibrations] * bool(modes)

    def parts(self) -> list[Html]:
        first, *others = (table.section() for table in self.tables())
        return [first, *bode_plots({"open loop": self.result}), *others]

    def data(self) -> dict[str, Any]:
        return {"pose": self.result.loop.pose} | {name: getattr(self.result, name) for name in _FIGURES}


def delay_cell(margins: Margins | None) -> str:
    if margins is None or not margins.stable:
        return "unknown" if margins is None else "unstable" if margins.loop.unstable else "none"
    return f"{float(f'{1e3 * margins.delay:.3g}'):g} ms" if math.isfinite(margins.delay) else "any amount"


def margin_cells(margins: Margins | None) -> list[str]:
    """The margins of delay, gain and phase, the crossover, and the weakest joint."""
    if margins is None or not margins.stable:
        return [delay_cell(margins), "", "", "", margins.weakest_joint if margins else ""]
    gain = f"{margins.gain_reduction:.2g} to {margins.gain:.3g} times".replace("inf", "∞")
    if not margins.crossover:
        return [delay_cell(margins), gain, "any phase", "", ""]
    phase, crossover = f"{math.degrees(margins.phase):.0f}°", f"{margins.crossover:.3g} rad/s"
    return [delay_cell(margins), gain, phase, crossover, margins.weakest_joint]


def margins_table(loops: Mapping[str, Margins | None]) -> TextTable:
    rows = [[name, *margin_cells(margins)] for name, margins in loops.items()]
    headers = ["", "delay", "gain", "phase", "crossover", "weakest joint"]
    return TextTable("Margins, for the same change in all joints", headers, rows)


def bode_plots(loops: Mapping[str, Margins | None]) -> list[Html]:
    """Of each joint's loop with all others closed, which is 1 / Sⱼⱼ - 1 for S = (1 + L)⁻¹."""
    lines: dict[str, tuple[list[Line], list[Line]]] = {}
    for name, margins in loops.items():
        if margins is None:
            continue
        shown, joints = margins.frequencies >= _SHOWN_FROM, margins.loop.robot.joint_names
        shown[-1] = False  # at Nyquist's frequency the gain is real, and its phase jumps
        S = np.linalg.inv(np.eye(len(joints)) + margins.open_gains[shown])
        frequency = margins.frequencies[shown]
        for joint, L in zip(joints, 1.0 / S.diagonal(axis1=1, axis2=2).T - 1.0, strict=True):
            if np.abs(L).max(initial=0.0) > 1e-9:
                size, phase = 20 * np.log10(np.abs(L) + 1e-12), np.degrees(np.unwrap(np.angle(L)))
                crossing = np.flatnonzero(size >= min(0.0, size.max()))[-1]
                phase -= 360 * np.ceil(phase[crossing] / 360)
                phase[:crossing] += 360 * (phase[:crossing] < _LEAST_PHASE)  # past an undamped mode
                sizes, phases = lines.setdefault(joint, ([], []))
                sizes.append(Line(name, frequency, size))
                phases.append(Line(name, frequency[phase >= _LEAST_PHASE], phase[phase >= _LEAST_PHASE]))
    rows = [
        [Panel(f"{joint}: gain", "dB", sizes, (0.0,)), Panel(f"{joint}: phase", "degrees", phases, (-180.0,))]
        for joint, (sizes, phases) in lines.items()
    ]
    if not rows:
        return []
    heading = page.heading("Bode plots of each joint's open loop, with the other joints' loops closed")
    return [heading, chart_grid(rows, Axis("frequency (rad/s)", log=True))]
