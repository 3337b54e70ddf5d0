from dataclasses import dataclass, replace

import numpy as np
import pytest
from support import load_quietly

import armwright as aw
from armwright.studies.comparison import compare
from armwright.studies.moves import default_moves, tuning_move
from armwright.studies.tuning import Budget, tune

INERTIA, LIMIT = 0.5, 50.0
WHEEL = load_quietly(
    f"""<robot name="wheel"><link name="base"/><link name="wheel"><inertial><mass value="1"/>
    <inertia ixx="0.3" iyy="0.3" izz="{INERTIA}" ixy="0" ixz="0" iyz="0"/></inertial></link>
    <joint name="axle" type="continuous"><parent link="base"/><child link="wheel"/><axis xyz="0 0 1"/>
    <limit effort="{LIMIT}" velocity="10"/></joint></robot>"""
)
TURN = aw.quintic([0.0], [1.0], 1.0)


@dataclass(frozen=True, eq=False)
class PD(aw.Controller):
    kp: float = aw.gain(default=100.0)
    kd: float = aw.gain(default=10.0)

    def step(self, memory, state, ref, dt):
        return self.kp * (ref.q - state.q) + self.kd * (ref.qd - state.qd), memory


@pytest.mark.parametrize("share", [0.005, 0.02])
def test_the_noise_budget_is_spent_and_kept(share):
    """A PD's torque noise is √((kp σq)² + (kd σv)²), and its error, which is about I q'' / kp, wants kp."""
    setup = aw.Setup(position_noise=1e-4, velocity_noise=0.01)
    result = tune(WHEEL, PD(WHEEL), TURN, setup=setup, budget=Budget(noise=share))
    noise = np.hypot(result.law.kp * 1e-4, result.law.kd * 0.01).item()
    assert result.within_budget and not result.assumed_noise
    assert 0.8 * share * LIMIT < noise < 1.1 * share * LIMIT
    assert result.law.kp * 1e-4 > 0.5 * share * LIMIT


@pytest.mark.parametrize("kind", [aw.PID, aw.ComputedTorque, aw.SlidingMode])
def test_tuned_gains_bear_twice_the_lag(kind):
    setup, plant = aw.Setup(delay=0.004), WHEEL.with_parameters(WHEEL.parameters * 1.2)
    result = tune(plant, kind(WHEEL, period=0.009), TURN, setup=setup, budget=Budget(noise=0.05))
    assert result.within_budget and result.improvement > 1.5
    late = aw.simulate(plant, result.law, [0.0], 6.0, q0=[1e-4], setup=replace(setup, delay=0.008))
    assert np.abs(late.q[-500:]).max() < 1e-5


def test_a_budget_that_cannot_be_kept_is_reported():
    """Without feedback, the feed-forward alone takes 2.9 N m."""
    result = compare(WHEEL, {"computed": aw.ComputedTorque(WHEEL)}, {"turn": TURN}, tune=Budget(torque=0.02))
    assert not result.tunings["computed"].within_budget
    assert "is over the tuning budget" in result.report().verdict()


def test_tuning_helps_on_moves_that_it_never_saw():
    model = aw.two_link()
    plant, laws = aw.two_link(m2=1.2), {"pid": aw.PID(model), "computed": aw.ComputedTorque(model)}
    moves = default_moves(model)
    before, after = (compare(plant, laws, moves, tune=flag, doubts=False) for flag in (False, True))
    for name in laws:
        assert (after.errors(name) < before.errors(name) / 3).all()
    practice = tuning_move(moves.values())
    assert np.sign(practice.end - practice.start).tolist() == [-1, 1]
    assert practice.duration == pytest.approx(moves["fast"].duration)
    assert "torque noise of 1%" in " ".join(after.report().lines())


def test_the_limit_on_delay_is_for_the_setups_own_and_not_for_the_doubled_one():
    servo = aw.Servo(kp=1.0, kd=0.1, delay=0.002)
    setup = aw.Setup(delay=0.06, servo=servo)
    law = tune(WHEEL, PD(WHEEL), TURN, setup=setup).law
    assert aw.simulate(WHEEL, law, TURN, 3.0, setup=setup).q[-1] == pytest.approx(1.0, abs=0.05)
    with pytest.raises(aw.InputError, match=r"0\.101 s is 101 control periods"):
        tune(WHEEL, PD(WHEEL), TURN, setup=replace(setup, delay=0.099))
