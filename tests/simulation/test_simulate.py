import numpy as np
import pytest
from support import assert_close, compiling_nothing, random_urdf

import armwright as aw

ARM = aw.two_link()
MOVE = aw.quintic([0, 0], [1, 1], 0.5)


def test_signals_and_summaries_agree_across_chunks():
    law = aw.PID(ARM, kp=300, ki=500, kd=30)
    run = aw.simulate(ARM, law, MOVE, duration=2.0, dt=1e-4)
    assert (run.t[0], run.t[-1], run.q.shape) == (0.0, pytest.approx(2.0), (20_001, 2))
    error, ref = MOVE(run.t).q - run.q, MOVE(run.t)
    assert_close(run.error, error)
    assert_close(run.rms_error, np.sqrt(np.mean(error**2, axis=0)))
    assert_close(run.peak_error, np.abs(error).max(axis=0))
    assert_close(run.peak_torque, np.abs(run.tau).max(axis=0))
    feedback = 300 * error + 500 * 1e-4 * np.cumsum(error, axis=0) + 30 * (ref.qd - run.qd)
    assert_close(run.tau, feedback + ARM.gravity_torque(run.q))


def test_gains_starts_and_references_broadcast_and_match_single_runs():
    robot = aw.load(random_urdf(2, 3, chain=True, drives=True, kinds=["revolute"]))
    kp, goals, starts = np.array([100.0, 200.0, 300.0]), np.eye(3)[:2], np.array([[0.0] * 3, [0.1] * 3])
    move = aw.quintic(np.zeros(3), goals[:, None], 0.3)
    runs = aw.simulate(robot, aw.ComputedTorque(robot, kp=kp[:, None, None, None]), move, q0=starts)
    assert runs.q.shape == (3, 2, 2, 301, 3)
    for i, j, k in np.ndindex(3, 2, 2):
        move = aw.quintic(np.zeros(3), goals[j], 0.3)
        one = aw.simulate(robot, aw.ComputedTorque(robot, kp=kp[i]), move, q0=starts[k])
        assert_close(runs.q[i, j, k], one.q)
        assert_close(runs.rms_error[i, j, k], one.rms_error)


def test_an_empty_batch_gives_an_empty_run():
    assert aw.simulate(ARM, aw.ComputedTorque(ARM), MOVE, q0=np.zeros((0, 2))).rms_error.shape == (0, 2)


def test_tuning_never_recompiles():
    def run(value):
        plant, believed = ARM.with_payload(mass=value), ARM.with_payload(mass=value / 2)
        law = aw.ComputedTorque(believed, kp=100 * value, kd=[20, 10 * value])
        move = aw.quintic([0, 0], [value, 1], value / 5)
        return aw.simulate(plant, law, move, dt=1e-3 / value, q0=[value / 100, 0]).rms_error

    first = run(1)
    with compiling_nothing():
        assert not np.allclose(run(2.5), first)


def test_any_function_of_time_can_be_the_reference():
    def circle(t):
        phase = t[:, None] + [0, np.pi / 2]
        return aw.Reference(np.sin(phase), np.cos(phase), -np.sin(phase))

    assert aw.simulate(ARM, aw.ComputedTorque(ARM), circle, 3.0).peak_error.max() < 1e-4
    with pytest.raises(aw.InputError, match=r"reference\.q\[500, 0\] is nan"):
        aw.simulate(ARM, None, lambda t: aw.Reference(*[np.where(t[:, None] < 0.5, [0, 0], np.nan)] * 3), 1.0)


@pytest.mark.parametrize(
    ("gains", "message"),
    [
        ({"kp": 100, "kd": [1, 4000]}, r"at t = 0\.0\d+ s, in joint 'joint2'.*kd is too high"),
        ({"kp": 1e6, "kd": 1}, r"at t = 0\.\d+ s, in joint 'joint\d'.*kp is too high"),
        ({"kp": 100, "kd": [[1], [4000], [1]]}, r"\(row 1 of the batch\).*kd is too high"),
        ({"kp": 1e300, "kd": 1}, r"at t = 0\.00\d s"),
    ],
)
def test_divergence_names_the_time_the_joint_and_the_cause(gains, message):
    with pytest.raises(aw.DivergenceError, match=message):
        aw.simulate(ARM, aw.PID(ARM, ki=0, **gains), MOVE, duration=2.0)


def test_a_plant_with_a_massless_link_is_named():
    with pytest.raises(aw.SingularError, match="no mass: link2"):
        aw.simulate(aw.two_link(m2=0), aw.ComputedTorque(ARM), MOVE)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dt": 0}, "dt must be one positive number"),
        ({"duration": np.nan}, "duration is nan"),
        ({"duration": 1e9}, "more than the limit"),
        ({"q0": [0, 0, 0]}, "q0 must have 2 values"),
        ({"q0": np.zeros((3, 2)), "qd0": np.zeros((4, 2))}, "do not broadcast"),
        ({"reference": aw.quintic([0], [1], 1)}, r"reference\.q must have 2 values"),
        ({"reference": [0, 0]}, "Give a duration"),
        ({"law": aw.PID}, "must be a controller"),
        ({"plant": aw.load(random_urdf(1, 3, kinds=["revolute"]))}, "do not line up"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(aw.InputError, match=message):
        aw.simulate(**{"plant": ARM, "law": aw.ComputedTorque(ARM), "reference": MOVE, **changes})
