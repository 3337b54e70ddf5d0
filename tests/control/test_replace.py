"""A controller's fields hold what was given, so that a changed copy is the controller that one would make."""

import copy
import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
from control_support import KINDS, PANDA
from support import assert_close

import armwright as aw

ARM = aw.two_link().with_drives(damping=2.0, friction=0.5).with_limits(effort=40.0, velocity=3.0)
MAKERS = [*KINDS, lambda robot, **options: aw.ComputedTorque(robot, integral=True, **options)]


def torque(law):
    q, qd, error = np.random.default_rng(0).normal(0.0, [[0.3], [0.1], [0.001]], (3, law.robot.dof))
    state = aw.State(q, qd)
    return law.command(law.initial_memory(state), state, aw.Reference(q + error, qd, qd), 1e-3)[0]


def assert_same(law, fresh):
    assert (law.lowered, law.adds_gravity, list(law.gains)) == (
        fresh.lowered,
        fresh.adds_gravity,
        [*fresh.gains],
    )
    np.testing.assert_equal(law.gains, fresh.gains)
    np.testing.assert_array_equal(torque(law), torque(fresh))


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize(
    "change",
    [{"period": 0.02}, {"bandwidth": 40}, {"gravity": False}, {"friction": False}, {"robot": PANDA}],
    ids=lambda change: next(iter(change)),
)
def test_replace_gives_what_the_constructor_does(make, change):
    assert_same(replace(make(ARM), **change), make(**{"robot": ARM, **change}))


@pytest.mark.parametrize("kind", KINDS)
def test_the_other_gains_follow_one_that_is_replaced(kind):
    law = kind(ARM)
    for name in (name for name in law.gains if "." not in name):
        assert getattr(law, name) is None
        change = {name: 0.7 * law.gains[name] + 0.01}
        assert_same(replace(law, **change), kind(ARM, **change))
        assert_same(replace(kind(ARM, **change), **{name: None}), law)


def test_a_given_gain_stays_and_one_value_suits_any_robot():
    law = replace(aw.PID(ARM, kp=300), robot=PANDA, period=0.002)
    assert (law.kp.tolist(), law.kd) == ([300] * 7, None)
    assert_same(law, aw.PID(PANDA, kp=300, period=0.002))
    assert_same(replace(aw.Limiter(ARM, margin=0.1), robot=PANDA), aw.Limiter(PANDA, margin=0.1))
    with pytest.raises(aw.InputError, match="kp must have 7 values"):
        replace(aw.PID(ARM, kp=[300, 300]), robot=PANDA)


def test_the_default_frame_is_the_tip_of_the_new_robot():
    other = PANDA.with_tip(PANDA.frame_names[5])
    assert replace(aw.CartesianImpedance(PANDA, inertia=2.0), robot=other).sensed_frame == other.tip


@pytest.mark.parametrize("wrap", [aw.Limiter, aw.MomentumObserver])
def test_a_wrapper_follows_its_new_law_but_keeps_what_it_was_given(wrap):
    old, loaded = aw.PID(ARM), ARM.with_payload(mass=1.0)
    new = aw.PID(loaded, period=0.02, bandwidth=5, gravity=False)
    assert_same(replace(wrap(old), law=new), wrap(new))
    assert replace(wrap(old), law=new).robot is loaded
    assert replace(wrap(old), law=aw.PID(PANDA)).robot is PANDA
    assert replace(wrap(ARM, old), law=new).robot is ARM
    assert_same(replace(wrap(old), robot=loaded), wrap(loaded, old))
    assert_same(replace(wrap(old, period=0.001), law=new), wrap(new, period=0.001))


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda law: pickle.loads(pickle.dumps(law))])
def test_a_copy_still_knows_what_was_left_out(make, clone):
    law = clone(make(ARM, bandwidth=60))
    assert_same(law, make(ARM, bandwidth=60))
    assert_same(replace(law, period=0.02), make(ARM, bandwidth=60, period=0.02))


def test_repr_shows_what_was_given():
    assert repr(aw.Feedforward(ARM, kp=3)).endswith("friction=True, kp=array([3., 3.]), kd=None)")


def test_gains_that_were_set_raw_count_as_given():
    law = aw.Limiter(ARM).with_raw_gains({"law.kp": np.array([50.0, 60.0])})
    assert replace(law, margin=0.1).gains["law.kp"].tolist() == [50, 60]


def test_an_export_has_the_gains_for_the_replaced_period(tmp_path):
    replaced = aw.export_c(replace(aw.PID(ARM), period=0.02), tmp_path / "replaced", check=False)
    fresh = aw.export_c(aw.PID(ARM, period=0.02), tmp_path / "fresh", check=False)
    assert [path.read_text() for path in replaced.files] == [path.read_text() for path in fresh.files]


@pytest.mark.parametrize("is_traced", [True, False])
def test_a_subclass_reads_the_gains_in_effect(is_traced):
    class Spring(aw.PID):
        traced = is_traced

        def initial_memory(self, state):
            return 2.0 * self.kd

        def step(self, memory, state, ref, dt):
            return self.kp * (ref.q - state.q) + memory, memory

    law, state = Spring(ARM), aw.State(np.zeros(2), np.zeros(2))
    expected = 1e-3 * law.gains["kp"] + 2.0 * law.gains["kd"]
    ref = aw.Reference(state.q + 1e-3, state.qd, state.qd)
    assert_close(law.command(law.initial_memory(state), state, ref, 1e-3)[0], expected)
    assert_close(law.step(law.initial_memory(state=state), state, ref, dt=1e-3)[0], expected)
    assert_close(aw.simulate(aw.two_link(), law, ref.q, 0.01, q0=state.q).tau[0], expected)
    assert law.kp is None


def test_a_plain_subclass_keeps_what_it_stores_in_its_attributes():
    class Counting(aw.PID):
        traced, calls = False, 0

        def step(self, memory, state, ref, dt):
            self.calls += 1
            return super().step(memory, state, ref, dt)

    law = Counting(ARM)
    run = aw.simulate(ARM, law, [0.1, 0.2], 0.01, q0=[0, 0])
    assert (law.calls, law.kp) == (11, None)
    assert_close(run.tau, aw.simulate(ARM, aw.PID(ARM), [0.1, 0.2], 0.01, q0=[0, 0]).tau)


def test_a_positive_gain_refuses_zero():
    @dataclass(frozen=True)
    class Own(aw.Controller):
        width: float = aw.gain(default=0.1, positive=True)

        def step(self, memory, state, ref, dt):
            return (ref.q - state.q) / self.width, memory

    with pytest.raises(aw.InputError, match="width must be above 0"):
        replace(Own(ARM), width=[1, 0])
