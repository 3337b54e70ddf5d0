"""One run of a log, from the tables that hold it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError, listed
from armwright.findings import Finding, Severity
from armwright.identification.alignment import Alignment, Signal, Tally
from armwright.identification.clocks import Clock, Motion, header_stamps, read_clock
from armwright.identification.held import arm_joints, held_finding, held_positions, holding
from armwright.identification.log import Log
from armwright.identification.sheets import POSITIONS, TORQUES, Choices, Place, Sheet, spelt
from armwright.identification.transmission import Coupling, of_joints, transmission_matrix
from armwright.robot.robot import Robot
from armwright.tables.columns import Quantity, listed_columns
from armwright.tables.joint_states import OTHER_JOINTS, OTHER_TOPICS
from armwright.tables.table import CUT_OFF
from armwright.values import Array, as_positive, per_joint

Found = dict[str, tuple[Sheet, Place]]  # by joint


@dataclass(frozen=True)
class Conversion:
    """`read_log`'s options that turn columns into a log."""

    joints: Sequence[str]
    rate: float | None
    transmission: ArrayLike | None
    couplings: Sequence[Coupling]
    torque_constant: ArrayLike | None
    zero: ArrayLike


class Run:
    def __init__(self, sheets: Sequence[Sheet], robot: Robot, choices: Choices, options: Conversion) -> None:
        self.sheets, self.robot, self.choices, self.options = sheets, robot, choices, options
        self.source = " and ".join(dict.fromkeys(sheet.table.source for sheet in sheets))
        self.tally = Tally()
        for sheet in sheets:
            self.tally.counts.update(sheet.table.left_out)

    def log(self, files: Sequence[str]) -> Log:
        found = {x: places for x in POSITIONS if (places := self._find(x))}
        if not found:
            raise self._lacks("positions", "q")
        torque, found[torque] = self._torques()
        self._check_apart(found)
        joints, held = self._joints(found, torque)
        if len(found) == 3 and not set(joints) <= set(found["q_motor"]):
            raise InputError(f"{self.source} has motor angles of only {listed(list(found['q_motor']))}.")
        signals = [x for quantity in found for x in self._signals(quantity, found[quantity], joints)]
        velocities = self._velocities(joints)
        clocks = self._clocks([*signals, *velocities])
        prismatic = dict(zip(self.robot.joint_names, self.robot.model.prismatic, strict=True))
        aligned = Alignment(signals, clocks, [x for x in joints if not prismatic[x]], self.tally)
        if not aligned.rows.any():
            raise InputError(
                f"{self.source} has no row with a time, positions and torques. {self._account(0)}"
            )
        values = {x: _side_by_side(x, signals, aligned.values, joints) for x in found}
        qd = None
        if velocities:
            qd = _side_by_side("qd", velocities, [aligned.on_clock(x) for x in velocities], joints)

        arm, options = holding(self.robot, held), self.options
        is_given = options.transmission is not None or bool(options.couplings)
        given = of_joints(options.transmission, self.robot, arm, square=True)
        R = transmission_matrix(arm, given, options.couplings) if is_given else arm.transmission
        zero = per_joint("zero", of_joints(options.zero, self.robot, arm), arm.dof)
        motors = np.linalg.solve(R, values["q_motor"].T).T + zero if "q_motor" in values else None
        tau = values[torque]
        if torque == "current":
            tau = tau * per_joint(
                "torque_constant", of_joints(options.torque_constant, self.robot, arm), arm.dof
            )
        t = aligned.t
        return Log(
            t - t[0],
            values["q"] if "q" in values else np.asarray(motors),
            np.zeros(0) if torque == "goal" else tau if torque == "tau" else tau @ R,
            qd=qd if qd is not None and np.isfinite(qd).all() and qd.any() else None,
            q_motor=motors if "q" in values else None,
            starts=self._starts(aligned),
            transmission=R if is_given else None,
            source=self.source,
            files=tuple(files),
            joint_names=tuple(joints),
            held=held,
            left_out=self.tally.counts,
            findings=(*self._findings(len(t), clocks), *held_finding(self.robot, held)),
            goal=values.get("goal"),
            temperature=None if torque == "goal" else self._temperature(aligned, joints),
            gain=self._setting("gain", aligned, joints) if torque == "goal" else None,
            enabled=self._setting("enabled", aligned, joints) if torque == "goal" else None,
        )

    def _find(self, quantity: Quantity) -> Found:
        found = {joint: (x, place) for x in self.sheets for joint, place in x.places(quantity).items()}
        if not found and (given := self.choices.columns.get(quantity)) is not None:
            first = given if isinstance(given, str | int) else given[0]
            name = spelt(first, 0, self.choices.orders[0][0]) if isinstance(first, str) else first
            self.sheets[0].columns.place(name)
            raise InputError(f"{self.source}: the columns of {quantity} are empty.")
        return found

    def _torques(self) -> tuple[Quantity, Found]:
        """Or else goals, which also go before currents that have no torque constant, and torques of 0."""
        sources, constant = TORQUES, self.options.torque_constant
        if "goal" in self.choices.columns:
            return "goal", self._find("goal")
        if constant is None and not {*TORQUES} & {*self.choices.columns}:
            torques = [*self._find("tau").values()] or self._find("tau_motor").values()
            is_blank = not any(np.nan_to_num(x.table.values[:, i]).any() for x, (i, _) in torques)
            if is_blank and (goals := self._find("goal")):
                return "goal", goals
        if constant is not None or "current" in self.choices.columns:
            sources = ("current",)
        elif "tau_motor" in self.choices.columns:
            sources = ("tau_motor",)
        for quantity in sources:
            if found := self._find(quantity):
                if quantity == "current" and constant is None:
                    raise InputError(
                        f"{self.source} has currents and no torques. Give each motor's "
                        "torque_constant, in N m/A."
                    )
                return quantity, found
        raise self._lacks("currents" if sources[0] == "current" else "torques", sources[0])

    def _setting(self, key: str, aligned: Alignment, joints: Sequence[str]) -> Array | None:
        """It stays as it was last written."""
        if (values := aligned.sheet.setting(key, joints)) is None or np.isnan(values).all():
            return None
        written = np.where(np.isnan(values), 0, np.arange(len(values))[:, None])
        rows = np.maximum(np.maximum.accumulate(written), np.isnan(values).argmin(axis=0))
        kept: Array = np.take_along_axis(values, rows, axis=0)[aligned.rows]
        return kept

    def _temperature(self, aligned: Alignment, joints: Sequence[str]) -> Array | None:
        """It is optional, so columns that are of only some joints, or empty, count as none."""
        try:
            values = self._setting("temperature", aligned, joints)
        except InputError:
            if "temperature" in self.choices.columns:
                raise
            return None
        return values if values is not None and np.isfinite(values).all() else None

    def _check_apart(self, found: dict[Quantity, Found]) -> None:
        seen: dict[tuple[Sheet, int], Quantity] = {}
        for quantity, places in found.items():
            for sheet, (column, _) in places.values():
                other = seen.setdefault((sheet, column), quantity)
                if other != quantity and not {other, quantity} <= set(POSITIONS):
                    where = f"{sheet.table.source}, {sheet.table.label(column)}"
                    raise InputError(f"{where} is taken for both {other} and {quantity}.")

    def _joints(self, found: dict[Quantity, Found], torque: Quantity) -> tuple[list[str], dict[str, float]]:
        """Those that have positions and torques, and where the others are held.

        A gripper that has a publisher of its own would set the pace of the whole log, so it is held too.
        """
        robot, positions = self.robot, found.get("q") or found["q_motor"]
        both = set(positions) & set(found[torque]) & set(self.options.joints)
        if not both:
            raise InputError(f"{self.source} has no joint with both positions and torques.")

        def samples(joint: str) -> int:
            sheet, (column, _) = found[torque][joint]
            values = sheet.table.values[:, column]
            return int(np.isfinite(values).sum()) if column in sheet.table.faults else len(values)

        counts = {joint: samples(joint) for joint in both}
        if slow := {joint for joint in both if 2 * counts[joint] <= max(counts.values())}:
            both -= slow - set(arm_joints(robot))
        others = [joint for joint in found.get("q", ()) if joint not in both]
        seen = {
            joint: x[np.isfinite(x)]
            for signal in self._signals("q", positions, others)
            for joint, x in zip(signal.joints, signal.values.T, strict=True)
        }
        return [x for x in robot.joint_names if x in both], held_positions(robot, both, seen, self.source)

    def _signals(self, quantity: Quantity, found: Found, joints: Sequence[str]) -> list[Signal]:
        signals = []
        for sheet in dict.fromkeys(found[joint][0] for joint in joints):
            own = [joint for joint in joints if found[joint][0] is sheet]
            prismatic = self.robot.model.prismatic[list(map(self.robot.joint_names.index, own))]
            values = sheet.columns.read([found[joint][1] for joint in own], quantity, prismatic)
            signals.append(Signal(quantity, sheet, own, values))
        return signals

    def _velocities(self, joints: Sequence[str]) -> list[Signal]:
        """They are optional, so a column that a driver left at 0 or empty means that there are none."""
        try:
            found = self._find("qd")
            return self._signals("qd", found, joints) if set(joints) <= set(found) else []
        except InputError:
            if "qd" in self.choices.columns:
                raise
            return []

    def _clocks(self, signals: Sequence[Signal]) -> dict[Sheet, Clock]:
        """A table with no time goes row for row with the first that has one."""
        sheets = [x for x in self.sheets if x.label == "time" or any(y.sheet is x for y in signals)]
        clocks = {x: clock for x in sheets if (clock := self._clock(x, [y for y in signals if y.sheet is x]))}
        rate = self.options.rate
        if not clocks and rate is None:
            if isinstance(given := self.choices.columns.get("time"), str | int):
                sheets[0].columns.place(given)
            raise InputError(
                f"{self.source} has no time column. Head one t or time, name it with columns=, or give the "
                f"sampling rate=. {sheets[0].table.unread}".strip()
            )
        lead = next(iter(clocks), sheets[0])
        for sheet in (x for x in sheets if x not in clocks):
            shorter, longer = sorted((sheet.table, lead.table), key=lambda table: len(table.lines))
            if len(shorter.lines) != len(longer.lines) and CUT_OFF not in shorter.left_out:
                raise InputError(
                    f"{longer.source} has {len(longer.lines):,} rows and {shorter.source} has "
                    f"{len(shorter.lines):,}. They need the same number, or each a time column."
                )
            count = len(sheet.table.lines)
            if rate is not None:
                clocks[sheet] = Clock(0.0, self._counted(sheet, signals) / as_positive("rate", rate))
            else:
                t = np.concatenate([clocks[lead].t, np.full(count, np.nan)])[:count]
                clocks[sheet] = Clock(clocks[lead].origin, t)
        return clocks

    def _counted(self, sheet: Sheet, signals: Sequence[Signal]) -> Array:
        """Each row's number as a sample. Other topics' rows are none."""
        own = [x for x in signals if x.sheet is sheet]
        return (
            np.cumsum(_with_values(own))
            if sheet.table.prefixes and own
            else np.arange(len(sheet.table.lines))
        )

    def _clock(self, sheet: Sheet, signals: Sequence[Signal]) -> Clock | None:
        if self.options.rate is not None:
            return None
        motion, values = None, {x.quantity: x for x in signals}
        if q := values.get("q"):
            fastest = self.robot.limits.velocity[list(map(self.robot.joint_names.index, q.joints))]
            motion = Motion(q.values, values["qd"].values if "qd" in values else None, fastest)
        place = sheet.time()
        name = sheet.table.names[place[0]] if place and sheet.table.names else ""
        is_arrival = name == "__time" and "time" not in self.choices.columns  # PlotJuggler's
        may_have_stamps = signals and (is_arrival or not (place or "time" in self.choices.columns))
        if may_have_stamps and (stamps := header_stamps(sheet.columns, _with_values(signals), motion)):
            return stamps
        return read_clock(sheet.columns, place, motion) if place else None

    def _starts(self, aligned: Alignment) -> list[int]:
        sheet = aligned.sheet
        if (place := sheet.run()) is None:
            if isinstance(given := self.choices.columns.get("run"), str | int):
                sheet.columns.place(given)
            return []
        labels = sheet.table.values[aligned.rows, place[0]]
        return (1 + np.flatnonzero(np.abs(np.diff(labels)) > 0)).tolist()

    def _findings(self, kept: int, clocks: dict[Sheet, Clock]) -> list[Finding]:
        findings = []
        if counts := self.tally.counts:
            severity: Severity = "warning" if set(counts) - {OTHER_JOINTS, OTHER_TOPICS} else "note"
            findings.append(
                Finding(severity, "left-out", self.robot.name, f"{self.source}: {self._account(kept)}")
            )
        for sheet, clock in clocks.items():
            if clock.guess:
                steps = np.diff(clock.t)
                message = (
                    f"{sheet.table.source}: the time has no unit, and is taken to be in {clock.guess}, which "
                    f"gives {1 / np.median(steps[steps > 0]):.4g} samples a second. If that is wrong, give "
                    "units= or rate=."
                )
                findings.append(Finding("warning", "clock", self.robot.name, message))
        return findings

    def _account(self, kept: int) -> str:
        counts, lines = self.tally.counts, self.tally.lines
        reasons = (
            f"{count:,} {reason}" + (f" (from line {lines[reason]})" if reason in lines else "")
            for reason, count in counts.most_common()
        )
        rows = "1 row was" if counts.total() == 1 else f"{counts.total():,} rows were"
        return f"{rows} left out: {'; '.join(reasons)}. {kept:,} samples remain."

    def _lacks(self, what: str, quantity: str) -> InputError:
        table, dof = self.sheets[0].table, len(self.choices.orders[0])
        names = [name for sheet in self.sheets for name in sheet.table.names]
        has = f"Its columns are {listed_columns(names)}." if names else "It has no header."
        if "observation.state_1" in names and "frame_index" in names:
            return InputError(
                f"{self.source} is part of a LeRobot data set. Give the folder with meta/info.json."
            )
        goals = " For position servos, goals will do: goal1 and so on." * (quantity == "tau")
        return InputError(
            f"{self.source} has no columns of {what}. Head them {quantity}1 to {quantity}{dof} or as in "
            f"{quantity}_{self.choices.orders[0][0]}, name them for {quantity} with columns=, or add the "
            f"file that has them.{goals} {has} {table.unread}".strip()
        )


def _with_values(signals: Sequence[Signal]) -> Array:
    return np.any([np.isfinite(x.values).any(axis=1) for x in signals], axis=0)


def _side_by_side(
    quantity: Quantity, signals: Sequence[Signal], values: Sequence[Array], joints: Sequence[str]
) -> Array:
    own = [(x.joints, y) for x, y in zip(signals, values, strict=True) if x.quantity == quantity]
    if len(own) == 1:
        return own[0][1]
    names = [joint for some, _ in own for joint in some]
    return np.hstack([x for _, x in own])[:, list(map(names.index, joints))]
