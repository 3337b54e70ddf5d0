"""Before an export: the guarded law on its own model, at its period and delay, through each fault.

Bounds and faults are inputs of the compiled loop, so all these runs compile once.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from armwright.control.guard.guard import Guard
from armwright.control.guard.memory import Status
from armwright.errors import InputError
from armwright.findings import Finding, Severity
from armwright.model.model import sampled_poses
from armwright.simulation.faults import Fault
from armwright.simulation.run import Run
from armwright.simulation.setup import Setup
from armwright.simulation.simulate import simulate
from armwright.studies.moves import default_moves, moving_joints
from armwright.trajectory import Trajectory
from armwright.values import Array

_NEVER = Fault("late", 1e9)
_LONGEST_STEP = 2e-3  # s
_MOST_DIVISIONS = 10  # of a step, to fit a delay
_POSES = 4
_KICK = 0.02, 0.005  # rad/s, m/s: excites every mode of a loop that would otherwise be exact
_STILL = 0.05, 0.0125  # rad/s, m/s
_DRIFT = 0.02, 0.005  # rad, m
_TO_REST, _WATCHED = 1.0, 0.75  # s: allowed to come to rest, and of each of the two spans after that
_DECAYING = 0.8  # the speed in the second span, over that in the first


def simulate_faults(guard: Guard) -> list[Finding]:
    """Raises if the law or the safe state is unstable. The findings say what else was seen."""
    robot, envelope = guard.robot, guard.envelope
    if envelope.drive_inertia is None:
        return [_finding(guard, "warning", "Nothing was simulated, as the mass matrix is singular.")]
    loop = _Loop.of(guard)
    move = default_moves(robot)["fast"]
    loop.require_stable_law(move)

    findings = []
    sound = loop.run(guard, move, move.duration + _TO_REST, noisy=True)
    if (status := Status(sound.signals["status"][-1])) is not Status.OK:
        joint = _joint(guard, sound.signals["fault_joint"][-1])
        message = f"A test move with no fault trips the guard{joint}: {status.text}."
        findings.append(_finding(guard, "warning", message))

    at, joint_index = move.duration / 2, int(np.argmax(moving_joints([move])))
    faults = {
        "a stop": Fault("stop", at),
        "a cancel": Fault("cancel", at),
        "a late cycle": Fault("late", at, duration=1.2 * min(envelope.max_dt, 0.05)),
        "a jump of the reference": Fault("jump", at, joint=joint_index),
        "a blocked joint": Fault("blocked", at, joint=joint_index),
        "a position of NaN": Fault("nan", at, joint=joint_index, reading="position"),
        "a frozen position": Fault("frozen", at, joint=joint_index, reading="position"),
    }
    if restless := [name for name, fault in faults.items() if not loop.rests_after(name, fault, move)]:
        message = f"The arm is not at rest {_TO_REST:g} s after {', or '.join(restless)}."
        return [*findings, _finding(guard, "warning", message)]
    rest = f"After each of {len(faults)} faults the arm is at rest within {_TO_REST:g} s."
    return [
        *findings,
        _finding(guard, "note", f"Simulated on its model, it is stable at {loop.timing}. {rest}"),
    ]


@dataclass(frozen=True, eq=False)
class _Loop:
    guard: Guard
    setup: Setup
    dt: float

    @staticmethod
    def of(guard: Guard) -> _Loop:
        """With the longest step that fits the period and the delay, which is rounded up if none does."""
        period, hardware = guard.envelope.period, guard.envelope.hardware
        steps = period / (math.ceil(period / _LONGEST_STEP - 1e-9) * np.arange(1, _MOST_DIVISIONS + 1))
        delays = np.ceil(hardware["delay"] / steps - 1e-6) * steps
        best = np.argmax((delays - hardware["delay"] < 1e-6 * steps) | (steps == steps[-1]))
        own = {"control_period": period, "delay": delays[best], "holds_gravity": guard.envelope.holds_gravity}
        return _Loop(guard, Setup(**hardware | own), float(steps[best]))

    @property
    def timing(self) -> str:
        delay = f"a delay of {1e3 * self.setup.delay:g} ms" if self.setup.delay else "no delay"
        return f"a period of {1e3 * self.guard.envelope.period:g} ms and {delay}"

    def run(
        self,
        guard: Guard,
        motion: Trajectory | Array,
        seconds: float,
        fault: Fault = _NEVER,
        *,
        noisy: bool = False,
    ) -> Run:
        """Noise would hide whether the arm is still. It is made tiny and not 0, which would compile anew."""
        setup, robot = replace(self.setup, faults=[fault]), guard.robot
        if not noisy:
            names = "encoder_step", "position_noise", "velocity_noise"
            setup = replace(setup, **{name: 1e-9 * getattr(setup, name) for name in names})
        kick = robot.model.by_kind(*_KICK) * (-1.0) ** np.arange(robot.dof)
        kick = np.clip(kick, -0.1 * robot.limits.velocity, 0.1 * robot.limits.velocity)
        return simulate(robot, guard, motion, seconds, self.dt, qd0=kick, setup=setup, on_divergence="mark")

    def require_stable_law(self, move: Trajectory) -> None:
        """With every trip out of reach, so that the safe state cannot hide what the law does."""
        envelope, model = self.guard.envelope, self.guard.robot.model
        far = np.full(model.dof, 1e6)
        names = "fault_above", "fault_speed", "max_error", "max_jump", "max_mismatch", "max_residual"
        unguarded = self.guard.with_envelope(replace(envelope, fault_below=-far, **dict.fromkeys(names, far)))
        poses = sampled_poses(model)
        inside = 0.9 * poses[:: len(poses) // _POSES] + 0.1 * poses.mean(axis=0)
        for motion, seconds in (move, move.duration), *((pose, 0.0) for pose in inside):
            run = self.run(unguarded, motion, seconds + _TO_REST + 2 * _WATCHED)
            advice = "Lower the gains, or make the controller with period = the period + 2 × the delay."
            self._require_decay(run, type(self.guard.law).__name__, advice)

    def rests_after(self, name: str, fault: Fault, move: Trajectory) -> bool:
        run = self.run(self.guard, move, fault.at + _TO_REST + 2 * _WATCHED, fault)
        if not run.signals["status"][-1]:  # it was ridden out, or the law is meant to give way
            run = self.run(self.guard, move, move.duration + _TO_REST + 2 * _WATCHED, fault)
        advice = "Give the controller a lower bandwidth, which the safe state follows."
        self._require_decay(run, f"After {name}, the arm", advice)
        late, by_kind = run.t >= run.t[-1] - 2 * _WATCHED, self.guard.robot.model.by_kind
        return bool(
            (np.abs(run.qd[late]) < by_kind(*_STILL)).all()
            and (np.ptp(run.q[late], axis=0) < by_kind(*_DRIFT)).all()
        )

    def _require_decay(self, run: Run, subject: str, advice: str) -> None:
        """A joint is unstable if it swings to and fro in the last span, and hardly less than before."""
        count, still = round(_WATCHED / self.dt), self.guard.robot.model.by_kind(*_STILL)
        before, last = (np.ptp(span, axis=0) / 2 for span in (run.qd[-2 * count : -count], run.qd[-count:]))
        if not run.diverged and not ((last > still) & (last > _DECAYING * before)).any():
            return
        worst = np.argmax(np.nanmax(np.abs(run.qd), axis=0) if run.diverged else last / still)
        raise InputError(
            f"{subject} is unstable at {self.timing}: in a simulation, "
            f"{self.guard.robot.joint_names[worst]!r} does not settle. Nothing was written. {advice}"
        )


def _joint(guard: Guard, index: float) -> str:
    return f" in {guard.robot.joint_names[int(index)]!r}" if index >= 0 else ""


def _finding(guard: Guard, severity: Severity, message: str) -> Finding:
    return Finding(severity, "simulated", guard.robot.name, message)
