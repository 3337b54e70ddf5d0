"""Shaped goals, and their guard in simulation and as C."""

import subprocess

import numpy as np
import pytest
from c_support import needs
from servo_arms import TERMS, bare_arm

import armwright as aw

PERIOD, MOVE = 0.03, aw.quintic([-0.5, 0.5], [0.5, -0.5], 1.5)


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    further = {"servo_kd": 0.1, "servo_heating": 0.2, "servo_dead_band": 0.004, "load_friction": 0.2}
    return bare_arm(tmp_path_factory.mktemp("arm")).with_drives(**TERMS, **further)


@pytest.fixture(scope="module")
def comparison(arm):
    return aw.compare(arm, moves={"move": MOVE}, setup=aw.Setup(control_period=PERIOD, delay=0.01))


def test_they_cancel_sag_and_lag(comparison):
    assert comparison.ranking == ("shaped goals", "servo alone")
    assert (comparison.lead("move", "shaped goals") > 10).all()


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        (aw.Fault("nan", 0.6, duration=0.08), aw.Status.OK),
        (aw.Fault("nan", 0.6), aw.Status.BAD_STATE),
        (aw.Fault("stop", 0.6), aw.Status.STOPPED),
        (aw.Fault("jump", 0.6), aw.Status.REFERENCE_JUMP),
        (aw.Fault("late", 0.6, duration=0.3), aw.Status.BAD_DT),
        (aw.Fault("frozen", 0.6), aw.Status.TRACKING_LIMIT),
        (aw.Fault("blocked", 0.6, joint=1), aw.Status.TRACKING_LIMIT),
    ],
)
def test_after_a_fault_the_arm_is_held_nearby_and_does_not_push(arm, fault, status):
    setup = aw.Setup(control_period=PERIOD, servo=aw.Servo.of(arm), faults=[fault])
    run = aw.simulate(arm, aw.GoalGuard(aw.ShapedGoals(arm, period=PERIOD)), MOVE, 2.5, setup=setup)
    assert run.signals["status"][-1] == status and np.abs(run.qd[-1]).max() < 1e-2
    # At most max_error, and the top speed for a period each to notice, to arrive and to brake.
    reach = 0.3 + 1.25 * 3 * PERIOD if status else 0.01
    assert np.abs(run.q[-1] - MOVE(0.6 if status else 1.5).q).max() < reach
    assert np.abs(run.tau[-1] - arm.gravity_torque(run.q[-1])).max() < 0.3


def test_whatever_it_is_given_a_goal_is_finite_and_within_the_limits(arm):
    guard, rng = aw.GoalGuard(aw.ShapedGoals(arm, period=PERIOD), max_position=1.6), np.random.default_rng(0)
    for _ in range(40):
        values = np.vstack([np.full((2, 2), 1.58), rng.normal(0, 5, (2, 2)), [PERIOD, 0]])
        memory = guard.initial_memory(aw.State(values[0].copy(), np.zeros(2)))
        values[rng.integers(5), 0] = rng.choice([np.nan, np.inf, -1e300, 1.62, 900.0, -1.0])
        for _ in range(2):
            goal, memory = guard.step(
                memory, aw.State(values[0], np.zeros(2)), aw.Reference(*values[1:4]), values[4, 0]
            )
            assert ((goal >= -1.7) & (goal <= 1.6)).all()
            assert np.isfinite(np.hstack(memory)).all()


DRIVER = """#include "ctl.h"
#include <assert.h>
#include <math.h>
int main(void) {
    ctl_state s = {0};
    ctl_real q[2] = {0.25, 0.25}, lost[2] = {NAN, 0}, zero[2] = {0, 0}, goal[2] = {7, 7};
    assert(ctl_self_test() == 0 && ctl_init(&s, lost) == CTL_BAD_STATE);
    assert(ctl_step(&s, q, q, zero, zero, CTL_PERIOD, goal) == CTL_NOT_INITIALISED && goal[0] == 7);
    assert(ctl_init(&s, q) == CTL_OK && ctl_step(&s, q, q, zero, zero, CTL_PERIOD, goal) == CTL_OK);
    const ctl_real holding = goal[0];
    assert(holding < q[0] && ctl_step(&s, q, lost, zero, zero, CTL_PERIOD, goal) == CTL_BAD_REFERENCE);
    assert(ctl_step(&s, q, zero, zero, zero, CTL_PERIOD, goal) == CTL_BAD_REFERENCE && s.fault_joint == 0);
    assert(fabs(goal[0] - holding) < 1e-6 && ctl_init(&s, q) == CTL_OK);
    assert(ctl_step(&s, 0, q, zero, zero, CTL_PERIOD, goal) == CTL_NULL_POINTER);
    assert(fabs(goal[0] - holding) < 1e-6);
}
"""


@needs("gcc")
@pytest.mark.parametrize("precision", ["double", "float"])
def test_what_was_judged_is_exported(comparison, tmp_path, precision):
    comparison.choice("shaped").save(tmp_path / "choice.json")
    choice = aw.read_choice(tmp_path / "choice.json")
    assert (choice.controller.period, choice.controller.delay) == (PERIOD, 0.01)
    aw.export_c(choice, tmp_path, precision=precision, check=precision == "double")
    (tmp_path / "main.c").write_text(DRIVER, "utf-8")
    flags = "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-DCTL_NO_MAIN"
    subprocess.run(["gcc", *flags, "ctl.c", "ctl_test.c", "main.c", "-lm"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True)


def test_goals_are_never_taken_for_torques(arm, tmp_path):
    law = aw.ShapedGoals(arm)
    for use in (
        aw.Guard,
        aw.Limiter,
        lambda x: aw.export_ros2(x, tmp_path / "p"),
        lambda x: aw.export_jtc(x, tmp_path),
    ):
        with pytest.raises(aw.InputError, match="sends goal positions"):
            use(law)
    with pytest.raises(aw.InputError, match="need a servo"):
        aw.simulate(arm, law, MOVE)
    with pytest.raises(aw.InputError, match="max_residual does not apply"):
        aw.export_c(law, tmp_path, max_residual=1)
