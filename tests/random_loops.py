"""Random arms, laws and setups, and the delay at which the simulator turns them unstable."""

from dataclasses import replace

import numpy as np
from support import load_quietly, random_urdf

import armwright as aw

LAWS = [
    aw.PID,
    aw.ComputedTorque,
    aw.SlidingMode,
    aw.Feedforward,
    aw.Adaptive,
    lambda robot, **options: aw.PID(robot, derivative_filter=300.0, **options),
    lambda robot, **options: aw.ComputedTorque(robot, integral=True, **options),
    lambda robot, **options: aw.MomentumObserver(aw.ComputedTorque(robot, **options), compensate=True),
]


def random_loop(seed):
    """The plant, the law, a pose and the setup. The plant is the law's model, so the pose is one of rest."""
    random = np.random.default_rng(seed)
    dof, period = int(random.integers(1, 5)), random.choice([1e-3, 2e-3, 4e-3])
    arm = load_quietly(random_urdf(seed, dof, kinds=["revolute", "revolute", "prismatic"]))
    arm = arm.with_limits(effort=np.inf).with_drives(
        rotor_inertia=random.uniform(0.01, 0.5, dof), damping=random.uniform(0.0, 1.0, dof)
    )
    if random.random() < 0.35:
        arm = arm.with_drives(
            stiffness=random.uniform(3e3, 3e4, dof), spring_damping=random.uniform(1, 10, dof)
        )
    setup = aw.Setup(
        control_period=period,
        delay=period * random.choice([0, 0.5, 1, 2]),
        encoder_step=1e-13 * (random.random() < 0.4),
        holds_gravity=bool(random.random() < 0.3),
        stops=False,
    )
    options = {"period": period + 2 * setup.delay, "gravity": not setup.holds_gravity}
    law = LAWS[seed % len(LAWS)](arm, bandwidth=random.uniform(10, 40), **options)
    return arm, law, random.uniform(-0.5, 0.5, dof), setup


def grows(arm, law, q, setup, more, seconds=30.0):
    """Whether a small push grows with `more` seconds of delay, which is rounded to 0.25%."""
    dt = setup.control_period / min(200, max(2, 2 * np.ceil(100 * setup.control_period / more)))
    more = dt * round(more / dt)
    seconds = min(seconds, 3e5 * dt)
    late = replace(setup, delay=setup.delay + more)
    push = 1e-6 * np.cos(np.arange(len(q)))
    run = aw.simulate(arm, law, q, seconds, dt, qd0=push, setup=late, on_divergence="mark", optimise=False)
    *_, before, last = (np.ptp(x, axis=0).max() for x in np.array_split(run.qd, 4))
    return bool(run.diverged or last > 1e-2 or (last > before and last > 1e-8))
