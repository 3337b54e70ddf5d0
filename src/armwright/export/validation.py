"""Before an export: the guarded law on its own model, at its period and delay, through each fault.

Bounds and faults are inputs of the compiled loop, so all these runs compile once.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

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
from armwright.studies.doubts import lacks_rotors
from armwright.studies.moves import default_moves, moving_joints
from armwright.studies.soundness import STILL, settled
from armwright.trajectory import Trajectory
from armwright.values import Array

_NO_ROTORS = (
    "The model has no rotor inertia. If the arm is geared, add it or identify the arm: a real wrist is far "
    "heavier, bears other gains, and may trip the guard."
)
_NEVER = Fault("late", 1e9)
_LONGEST_STEP = 2e-3  # s
_MOST_DIVISIONS = 10  # of a step, to fit a delay
_POSES = 4
_KICK = 0.02, 0.005  # rad/s, m/s: excites every mode of a loop that would otherwise be exact
_DRIFT = 0.02, 0.005  # rad, m
_TO_REST = 1.0  # s


def simulate_faults(guard: Guard) -> list[Finding]:
    """Raises if the law or the safe state is unstable. The findings say what else was seen."""
    robot, envelope = guard.robot, guard.envelope
    if envelope.drive_inertia is None:
        return [_finding(guard, "warning", "Nothing was simulated, as the mass matrix is singular.")]
    loop = _Loop.of(guard)
    move = default_moves(robot)["fast"]
    loop.require_stable_law(move)

    findings = [_finding(guard, "note", _NO_ROTORS)] if loop.lacks_rotors else []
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
    restless = [name for name, fault in faults.items() if not loop.rests_after(name, fault, move)]
    if restless:
        message = f"The arm is not at rest {_TO_REST:g} s after {', or '.join(restless)}."
        return [_finding(guard, "warning", message), *findings]
    rest = f"After a fault it is at rest within {_TO_REST:g} s, but a joint with no reading needs a brake."
    return [
        _finding(guard, "note", f"Simulated on its model, it is stable at {loop.timing}. {rest}"),
        *findings,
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
    def lacks_rotors(self) -> bool:
        return lacks_rotors(self.guard.robot)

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
        return simulate(
            robot,
            guard,
            motion,
            seconds,
            self.dt,
            qd0=kick,
            setup=setup,
            on_divergence="mark",
            optimise=False,
        )

    def require_stable_law(self, move: Trajectory) -> None:
        """With the trips off, so that the safe state cannot hide what the law does."""
        unguarded, model = (
            self.guard.with_envelope(self.guard.envelope.without_trips()),
            self.guard.robot.model,
        )
        poses = sampled_poses(model)
        inside = 0.9 * poses[:: len(poses) // _POSES] + 0.1 * poses.mean(axis=0)
        advice = "Lower the gains, or make the controller with period = the period + 2 × the delay."
        advice += f" {_NO_ROTORS}" if self.lacks_rotors else ""
        for motion, seconds in (move, move.duration), *((pose, 0.0) for pose in inside):
            run = partial(self.run, unguarded, motion)
            self._settled(run, seconds + _TO_REST, type(self.guard.law).__name__, advice)

    def rests_after(self, name: str, fault: Fault, move: Trajectory) -> bool:
        advice = "Give the controller a lower bandwidth, which the safe state follows."
        faulty = partial(self.run, self.guard, move, fault=fault)
        run = self._settled(faulty, move.duration + _TO_REST, f"After {name}, the arm", advice)
        statuses = run.signals["status"]
        if statuses[-1] == Status.OK:  # the law bears it, as a limiter does a jump
            return True
        late, by_kind = run.t >= run.t[np.argmax(statuses > 0)] + _TO_REST, self.guard.robot.model.by_kind
        speed, drift = np.abs(run.qd[late]), np.abs(run.q[late] - run.q[-1])
        return bool((speed < by_kind(*STILL)).all() and (drift < by_kind(*_DRIFT)).all())

    def _settled(self, simulate: Callable[[float], Run], start: float, subject: str, advice: str) -> Run:
        run, worst = settled(simulate, start, self.guard.robot.model)
        if worst is None:
            return run
        raise InputError(
            f"{subject} is unstable at {self.timing}: in a simulation, "
            f"{self.guard.robot.joint_names[worst]!r} does not settle. Nothing was written. {advice}"
        )


def _joint(guard: Guard, index: float) -> str:
    return f" in {guard.robot.joint_names[int(index)]!r}" if index >= 0 else ""


def _finding(guard: Guard, severity: Severity, message: str) -> Finding:
    return Finding(severity, "simulated", guard.robot.name, message)
