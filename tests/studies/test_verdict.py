"""Who may win a comparison, and what is said of the winner."""

from dataclasses import dataclass

import numpy as np
import pytest
from support import load_quietly

import armwright as aw

WHEEL = load_quietly(
    """<robot name="wheel"><link name="base"/><link name="wheel"><inertial><mass value="1"/>
    <inertia ixx="0.3" iyy="0.3" izz="0.5" ixy="0" ixz="0" iyz="0"/></inertial></link><link name="rim"/>
    <joint name="axle" type="continuous"><parent link="base"/><child link="wheel"/><axis xyz="0 0 1"/>
    <limit effort="50" velocity="2"/></joint>
    <joint name="spoke" type="fixed"><parent link="wheel"/><child link="rim"/><origin xyz="0.2 0 0"/></joint>
    </robot>"""
)
MOVES = {"turn": aw.quintic([0.0], [1.0], 1.0)}
SOFT = aw.PID(WHEEL, kp=100, ki=0, kd=15)


@dataclass(frozen=True, eq=False)
class Creeping(aw.Controller):
    """Exact at first, with a bias that grows by `rate` N m a second."""

    rate: float = aw.gain(default=0.002)

    def initial_memory(self, state):
        return np.zeros(1)

    def step(self, memory, state, ref, dt):
        tau = 0.5 * ref.qdd + 100 * (ref.q - state.q) + 15 * (ref.qd - state.qd)
        return tau + memory, memory + self.rate * dt


@dataclass(frozen=True, eq=False)
class Relay(aw.Controller):
    def step(self, memory, state, ref, dt):
        return 20 * np.sign(30 * (ref.q - state.q) + ref.qd - state.qd), memory


@pytest.mark.parametrize(
    ("law", "flaw"),
    [
        (Creeping(WHEEL), "drifts: its error in axle"),
        (Relay(WHEEL), "chatters in axle"),
        (aw.ComputedTorque(WHEEL, kp=2000, kd=0.5), "is unstable in axle"),  # slowly: kd < kp dt / 2
    ],
)
def test_the_smallest_error_does_not_win_with_a_flaw(law, flaw):
    result = aw.compare(WHEEL, {"flawed": law, "soft": SOFT}, MOVES)
    assert result.typical_ratio("soft", "flawed") > 3
    assert result.winner == "soft" and result.flaw("flawed").startswith(flaw)
    assert f"only soft is sound. Ruled out: flawed {flaw}" in result.report().verdict()
    with pytest.raises(aw.InputError, match="cannot be chosen"):
        result.choice("flawed")
    assert aw.compare(WHEEL, {"flawed": law, "soft": SOFT}, MOVES, doubts=False).winner == "flawed"


def test_a_plain_function_is_judged_by_simulation():
    def undamped(t, state, ref):
        return 100 * (ref.q - state.q)

    result = aw.compare(WHEEL, {"plain": undamped}, MOVES, 0.01)
    assert result.winner is None and result.margins("plain") is None and not result.report().ok
    assert "unknown" in result.report().tables()[0].rows[0]


def test_the_table_has_closed_forms():
    """A PD's torque noise is √((kp σq)² + (kd σv)²), and the rim misses by its radius times the error."""
    result = aw.compare(
        WHEEL, {"soft": SOFT}, MOVES, setup=aw.Setup(position_noise=1e-3, velocity_noise=0.01)
    )
    assert result.scrutiny["soft"].endurance.torque_noise == pytest.approx([np.hypot(0.1, 0.15)], rel=0.06)
    error = result.runs["turn"]["soft"].peak_error[0]
    assert result.tool_error("soft") == pytest.approx(0.4 * np.sin(error / 2))


def test_doubts_change_no_run_and_match_simulations_of_their_own():
    setup = aw.Setup(control_period=2e-3, delay=3e-3)
    result = aw.compare(WHEEL, {"soft": SOFT}, MOVES, setup=setup)

    def error(plant, setup):
        return aw.simulate(plant, SOFT, MOVES["turn"], 1.6, setup=setup, optimise=False).rms_error

    np.testing.assert_allclose(result.errors("soft")[0], error(WHEEL, setup), rtol=1e-10)
    rotors, _, late, _ = (result.doubted_errors("soft", x.condition)[0] for x in result.doubts)
    np.testing.assert_allclose(rotors, error(WHEEL.with_drives(rotor_inertia=0.5), setup), rtol=1e-10)
    np.testing.assert_allclose(late, error(WHEEL, aw.Setup(control_period=2e-3, delay=5e-3)), rtol=1e-10)


def test_what_would_change_the_winner_is_said():
    laws = {"stiff": aw.PID(WHEEL, kp=1e4, ki=0, kd=600), "exact": aw.ComputedTorque(WHEEL)}
    said = aw.compare(WHEEL, laws, MOVES).report().verdict()
    assert "exact tracks best" in said
    assert "rotors, which the model lacks, stiff is better" in said
    said = aw.compare(WHEEL, {"stiff": laws["stiff"], "soft": SOFT}, MOVES).report().verdict()
    assert "with 1 ms more delay, it turns unstable, and soft holds" in said


def test_a_winner_with_no_margin_is_said_to_have_none():
    class Feedforward(aw.Controller):
        def step(self, memory, state, ref, dt):
            return 0.5 * ref.qdd + 15 * (ref.qd - state.qd), memory

    elastic = WHEEL.with_drives(rotor_inertia=0.01, stiffness=100.0)
    assert "has no stability margin" in aw.compare(WHEEL, {"f": Feedforward(WHEEL)}, MOVES).report().verdict()
    assert "undamped" in [x.code for x in aw.compare(elastic, {"soft": SOFT}, MOVES).findings]


def test_a_reversal_and_a_passed_speed_limit_are_said():
    """Dry friction rules the slow move, and inertia the fast one."""
    plant = WHEEL.with_drives(friction=0.5)
    laws = {"stiff": aw.PID(WHEEL, kp=2e3, ki=0, kd=60), "model": aw.ComputedTorque(WHEEL, kp=900)}
    moves = {"slow": aw.quintic([0.0], [1.0], 5.0), "fast": aw.quintic([0.0], [1.0], 0.4)}
    report = aw.compare(plant, laws, moves, doubts=False).report()
    assert "passes a speed limit" in report.verdict() and " move stiff is better" in report.verdict()
    assert "passed the speed limit on the fast move: axle (23" in " ".join(report.lines())


def test_tuning_keeps_a_margin_and_prints_its_gains():
    setup = aw.Setup(delay=0.004)
    result = aw.compare(WHEEL, {"pid": aw.PID(WHEEL)}, MOVES, setup=setup, tune=aw.Budget(noise=0.2))
    margins = result.margins("pid")
    assert 0.005 <= margins.delay < 0.01 and margins.gain >= 1.5
    assert [row[0] for row in result.report().tables()[1].rows] == ["pid: kp", "pid: ki", "pid: kd"]
