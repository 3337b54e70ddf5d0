"""Experiments for identification, which its tests and its benchmark share."""

import functools
import warnings

import numpy as np

import armwright as aw
from armwright.identification.excitation import excite
from armwright.identification.log import Log
from armwright.spatial.inertia import from_pseudo_inertia

# The most error in %.
REAL_LOGS = {
    "staubli_tx40": 6.93,
    "kuka_lwr4": 4.8,
    "double_pendulum": 32.7,
    "kuka_kr300": 13.0,
    "tiago_arm": 9.4,
}
TX40_TRANSMISSION = np.diag([32.0, 32, 45, -48, 45, 32])
TX40_TRANSMISSION[5, 4] = 32


@functools.cache
def real_fit(folder, method="consistent"):
    """The fit with default settings, and the validation log."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", aw.ArmwrightWarning)
        robot = aw.load(folder / "robot.urdf")
    train, validation = (aw.read_log(folder / name, robot) for name in ("train.csv", "validation.csv"))
    R = TX40_TRANSMISSION if folder.name == "staubli_tx40" else None
    return aw.identify(robot, train, transmission=R, validation=validation, method=method), validation


def ten_hertz_error(log, predicted):
    """In %, by SciPy's filter and with 0.25 s left out at each end."""
    from scipy import signal

    t = np.linspace(log.t[0], log.t[-1], len(log.t))
    sections, kept = (
        signal.butter(4, 10, fs=1 / (t[1] - t[0]), output="sos"),
        (t >= t[0] + 0.25) & (t <= t[-1] - 0.25),
    )
    error, torque = (
        np.linalg.norm([signal.sosfiltfilt(sections, np.interp(t, log.t, column))[kept] for column in x.T])
        for x in (log.tau - predicted, log.tau)
    )
    return 100 * error / torque


@functools.cache
def designed(name, joints=None):
    """A built-in arm, or its first joints, and its excitation."""
    robot = aw.load(name)
    if joints:
        middle = (robot.limits.lower + robot.limits.upper) / 2
        robot = robot.with_locked(dict(zip(robot.joint_names[joints:], middle[joints:], strict=True)))
    return robot, excite(robot)


def wander(robot, seed=0, period=10.0, size=0.25, cycles=1):
    """A random Fourier motion about the middle of the range, for tests that need no design."""
    sines, cosines = size * np.random.default_rng(seed).normal(size=(2, 5, robot.dof))
    middle = (np.clip(robot.limits.lower, -3, 3) + np.clip(robot.limits.upper, -3, 3)) / 2
    return aw.fourier(middle, sines, cosines, period, cycles)


def perturbed(robot, seed=0, size=0.15, **terms):
    """A plant whose links are each stretched and reweighed, and whose drives suit its torque limits."""
    rng, links = np.random.default_rng(seed), []
    for body in robot.model.bodies:
        sizes, axes = np.linalg.eigh(robot.pseudo_inertia(body.link))
        root = axes * np.sqrt(np.maximum(sizes, 0.0)) @ (np.eye(4) + 0.5 * size * rng.normal(size=(4, 4)))
        links.append(from_pseudo_inertia(root @ root.T).parameters)
    plant = robot.with_parameters(np.concatenate([*links, robot.parameters[10 * len(links) :]]))
    effort = np.where(np.isfinite(robot.limits.effort), robot.limits.effort, 50.0)
    shares = {"rotor_inertia": 0.004, "damping": 0.02, "friction": 0.02}
    drives = {term: share * effort * rng.uniform(0.6, 1.4, robot.dof) for term, share in shares.items()}
    return plant.with_drives(**drives | terms)


def exact_log(plant, move, rate=500.0, seconds=None):
    """The torques of the steady model along a motion."""
    t = np.arange(0.0, seconds or move.duration, 1 / rate)
    state = move(t)
    return Log(t, state.q, plant.inverse_dynamics(state.q, state.qd, state.qdd))


def noisy(log, seed=0, torque=0.02, position=2e-5, colour=1):
    """With torque noise as a share of each joint's RMS, correlated over `colour` samples."""
    rng = np.random.default_rng(seed)
    white = rng.normal(size=(len(log.t) + colour - 1, log.q.shape[1]))
    noise = np.column_stack([np.convolve(x, np.ones(colour), "valid") for x in white.T]) / np.sqrt(colour)
    q, q_motor = (x if x is None else x + position * rng.normal(size=x.shape) for x in (log.q, log.q_motor))
    return Log(log.t, q, log.tau + torque * np.sqrt(np.mean(log.tau**2, axis=0)) * noise, q_motor=q_motor)


def simulated_log(plant, model, move, seed=0, elastic=False, dt=1e-3):
    """The plant under computed torque on `model`, through noisy sensors."""
    setup = aw.Setup(position_noise=1e-5, velocity_noise=1e-3, seed=seed)
    law = aw.PID(model) if elastic else aw.ComputedTorque(model, kp=900, kd=60)
    run = aw.simulate(plant, law, move, dt=dt, setup=setup)
    return noisy(Log(run.t, run.q, run.tau, q_motor=run.q_motor if elastic else None), seed, position=1e-5)


def csv_text(log, names=None, separator=","):
    numbers = range(1, log.q.shape[1] + 1)
    names = names or ["time", *(f"q{i}" for i in numbers), *(f"tau{i}" for i in numbers)]
    rows = np.column_stack([log.t, log.q, log.tau])
    return (
        "\n".join([separator.join(names), *(separator.join(f"{x:.9f}" for x in row) for row in rows)]) + "\n"
    )
