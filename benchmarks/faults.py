"""Every built-in law under its guard, on three arms with 20% model error and 0 to 5 ms of delay.

`python -m benchmarks.faults [ARM,...] [LAW,...] [MS,...]` lists the runs that trip or do not rest.
"""

import itertools
import sys
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

import armwright as aw
from armwright.control.default_gains import tuning_period
from armwright.control.registry import CONTROLLERS, named_controller
from benchmarks.harness import Row, load

ARMS, DELAYS = ("panda", "ur5e", "iiwa14"), (0, 5)  # ms
LAWS = (*(name for name in CONTROLLERS if name != "mpc"), "observer", "limiter")
_SOUND_RUNS, _FAULTY_RUNS = 500, 16  # at each delay
_DURATION, _AT = 1.2, 0.5  # s: of a move, and when its fault comes
_NEVER = aw.Fault("stop", 9.0)
_STILL, _DRIFT = 0.05, 0.02  # rad/s and rad, from 1 s after the guard has seen the fault


def _faults(joint):
    yield from ((kind, aw.Fault(kind, _AT)) for kind in ("stop", "cancel", "abort", "late"))
    yield from ((kind, aw.Fault(kind, _AT, joint=joint)) for kind in ("jump", "blocked"))
    for kind in ("nan", "frozen"):
        for reading in ("position", "velocity"):
            yield f"{kind} {reading}", aw.Fault(kind, _AT, joint=joint, reading=reading)


def _moves(robot, count, seed):
    """Between random poses in the middle 70% of the range, at up to 70% of the speed limit."""
    rng, limits = np.random.default_rng(seed), robot.limits
    lower, upper = np.maximum(limits.lower, -np.pi), np.minimum(limits.upper, np.pi)
    start, goal = (lower + upper) / 2 + 0.35 * (upper - lower) * rng.uniform(-1, 1, (2, count, robot.dof))
    most = 0.7 * limits.velocity * _DURATION / 1.875
    return aw.quintic(start, start + np.clip(goal - start, -most, most), _DURATION)


def _law(robot, name, delay):
    """With the gains that `compare` gives it."""
    period = tuning_period(1e-3, delay)
    if name == "observer":
        return aw.MomentumObserver(robot, compensate=True, period=period)
    return (
        aw.Limiter(robot, period=period)
        if name == "limiter"
        else named_controller(robot, name, {}, period=period)
    )


def measure(robot, name, delay):
    """The statuses of the runs with no fault; and by fault and run, its status, speed and drift.

    The first is NaN for a run that is not sound: with the trips off, the law passes a speed limit or strays
    by over 1 rad. Runs are drawn until enough are sound.
    """
    setup = aw.Setup(control_period=1e-3, delay=delay)
    guard = aw.Guard(_law(robot, name, delay), setup=setup)
    unguarded = guard.with_envelope(guard.envelope.without_trips())

    def simulate(fault, count, seconds, seed, law=guard):
        plants, faulty = aw.perturbed_parameters(robot, 0.2, count, seed), replace(setup, faults=[fault])
        moves, diverged = _moves(robot, count, seed), "mark" if law is unguarded else "raise"
        return aw.simulate(
            robot, law, moves, seconds, setup=faulty, parameters=plants, on_divergence=diverged
        )

    seed, sound, after = round(1e5 * delay), np.zeros(0), {}
    for draw in range(seed, seed + 100):
        run = simulate(_NEVER, 48, 2.0, draw)
        bare = simulate(_NEVER, 48, 2.0, draw, unguarded) if run.signals["status"].any() else run
        within = (np.abs(bare.qd) <= robot.limits.velocity).all(axis=(1, 2)) & (bare.peak_error.max(1) < 1)
        sound = np.append(sound, np.where(within, run.signals["status"][:, -1], np.nan))
        if np.isfinite(sound).sum() >= _SOUND_RUNS:
            break
    for joint in (0, 1, robot.dof - 2):
        for label, fault in _faults(joint):
            if joint and fault.joint is None:
                continue
            rows = _settling(partial(simulate, fault, _FAULTY_RUNS, seed=seed + joint))
            after.setdefault(label, []).extend(rows)
    return sound, {label: np.array(rows) for label, rows in after.items()}


def _settling(simulate):
    """Each run's status, and its speed and drift from 1 s after the guard has seen the fault."""
    run = simulate(3.2)
    seen, status = run.t[np.argmax(run.signals["status"] > 0, axis=1)], run.signals["status"][:, -1]
    if seen.max() > 2.0:  # as when an integral winds up against an obstacle
        run = simulate(seen.max() + 1.2)
    late = (run.t >= seen[:, None] + 1.0)[..., None]
    speed = np.abs(run.qd * late).max(axis=(1, 2))
    drift = np.abs((run.q - run.q[:, -1:]) * late).max(axis=(1, 2))
    return list(zip(status, speed, drift, strict=True))


def _with_no_readings(robot):
    """As `_settling`, for each joint and each way to lose both readings, under computed torque."""
    setup, rows = aw.Setup(control_period=1e-3, delay=2e-3), []
    guard = aw.Guard(_law(robot, "computed-torque", setup.delay), setup=setup)
    for joint, kind in itertools.product(range(robot.dof), ("nan", "frozen", "stuck")):
        faulty = replace(setup, faults=[aw.Fault(kind, _AT, joint=joint)])
        moves, plants = _moves(robot, 16, joint), aw.perturbed_parameters(robot, 0.2, 16, joint)
        rows += _settling(partial(aw.simulate, robot, guard, moves, setup=faulty, parameters=plants))
    return np.array(rows)


def _geared(robot):
    effort = robot.limits.effort
    rotors = 0.015 * effort / robot.limits.velocity
    return robot.with_drives(friction=0.03 * effort, damping=0.015 * effort, rotor_inertia=rotors)


def _rest_rows(case, rows):
    status, speed, drift = rows.T
    seen = status > 0
    failed = np.count_nonzero(seen & ((speed > _STILL) | (drift > _DRIFT)))
    yield Row(f"{case}: {seen.sum()} of {len(seen)} seen; not at rest in 1 s", failed, target=0, unit="")
    yield Row("  the most speed after that", speed[seen].max(), unit="rad/s")
    yield Row("  the most drift", drift[seen].max(), target=_DRIFT, unit="rad")


def _arm(name):
    return load(name) if name == "iiwa14" else aw.load(name)


def _cancel_at_full_speed(law):
    """The most that any joint gains, in rad/s; the steepest torque; and the status at the end."""
    robot, start = law.robot, np.array([-2.4, -0.4, 0.0, -2.0, 0.0, 1.7, 0.7])
    move = aw.quintic(start, start + np.eye(7)[0] * 2.1 * 4.0 / 1.875, 4.0)
    run = aw.simulate(robot, aw.Guard(law), move, 3.0, setup=aw.Setup(faults=[aw.Fault("cancel", 2.0)]))
    gain = (np.abs(run.qd[2000:]) - np.abs(run.qd[2000])).max()
    return gain, np.abs(np.diff(run.tau, axis=0)).max() / 1e-3, run.signals["status"][-1]


def run():
    for kind in (aw.ComputedTorque, aw.JointImpedance):
        gain, rate, status = _cancel_at_full_speed(kind(aw.load("panda")))
        assert status == aw.Status.CANCELLED
        yield Row(f"panda, {kind.__name__}: speed gained in a cancel", gain, unit="rad/s")
        yield Row("  its steepest torque", rate, target=1000, unit="N m/s")
    for arm in ARMS:
        results = [measure(_arm(arm), name, 1e-3 * ms) for name in LAWS for ms in DELAYS]
        sound = np.concatenate([statuses for statuses, _ in results])
        yield Row(
            f"{arm}: trips in {np.isfinite(sound).sum():,} sound runs", np.sum(sound > 0), target=0, unit=""
        )
        yield Row("  runs that were left out as not sound", np.isnan(sound).sum(), unit="")
        for label in results[0][1]:
            yield from _rest_rows(f"{arm}, {label}", np.vstack([after[label] for _, after in results]))
        yield from _rest_rows(f"{arm}, both readings lost", _with_no_readings(_arm(arm)))
        yield from _rest_rows(f"{arm} with gears, both readings lost", _with_no_readings(_geared(_arm(arm))))


if __name__ == "__main__":
    arms, laws, delays = [*(x.split(",") for x in sys.argv[1:]), *(ARMS, LAWS, DELAYS)[len(sys.argv) - 1 :]]
    for arm, name, ms in ((a, b, c) for a in arms for b in laws for c in delays):
        sound, after = measure(_arm(arm), name, 1e-3 * int(ms))
        trips = Counter(aw.Status(x).name for x in sound[sound > 0])
        print(
            f"{arm}, {name}, {ms} ms: {np.isfinite(sound).sum()} sound runs, trips {dict(trips)}", flush=True
        )
        for label, rows in after.items():
            status, speed, drift = rows.T
            if (failed := (status > 0) & ((speed > _STILL) | (drift > _DRIFT))).any():
                worst = f"{speed[failed].max():.3f} rad/s and {drift[failed].max():.3f} rad"
                print(f"  {label}: of {len(rows)}, not at rest with status {status[failed]}; at most {worst}")
