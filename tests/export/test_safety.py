"""The guard around the law, called as firmware would call it."""

import ctypes
from dataclasses import dataclass

import numpy as np
import pytest
from c_support import needs, pointer, run
from export_support import JOINT_NAMES, Exported, odd_arm

import armwright as aw
from armwright.export.c import export_c
from armwright.trace import Rows, row

pytestmark = needs("gcc")

ARM = odd_arm()
Q, QD, REST = np.array([0.3, 0.1, -0.5]), np.array([0.2, -0.1, 0.3]), np.zeros(3)
GOOD = {"q": Q, "qd": QD, "q_ref": Q + 0.01, "qd_ref": QD, "qdd_ref": REST}


def exported(folder, law, dtype=np.float64, **options):
    export_c(law, folder, precision="double" if dtype is np.float64 else "float", check=False, **options)
    return Exported(folder, law.robot.dof, dtype).init()


@pytest.fixture(scope="module", params=[np.float64, np.float32])
def built(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pid")
    return exported(folder, aw.PID(ARM, derivative_filter=500.0), request.param)


@pytest.fixture
def c(built):
    return built.init()


def changed(name, joint, value):
    return GOOD | {name: np.where(np.arange(3) == joint, value, GOOD[name])}


BAD = [
    *[(changed(name, 1, x), "not finite") for name in GOOD for x in (np.nan, np.inf, -np.inf)],
    *[(GOOD | {name: None}, "null") for name in GOOD],
    (changed("q", 0, 2.06), "position limit"),
    (changed("q", 1, -0.006), "position limit"),
    (changed("qd", 0, -3.8), "velocity limit"),
    (changed("q_ref", 2, 50.0), "too far"),
    (changed("q_ref", 2, -0.4), "jumped"),
]


def test_each_fault_latches_until_a_reset(c):
    _, first = c.step(**GOOD)
    for inputs, words in BAD:
        status, _ = c.init().step(**inputs)
        assert words in status
        c.call("resume", c.state)
        assert c.step(**GOOD)[0] == status
        c.call("reset", c.state)
        status, tau = c.step(**GOOD)
        assert status == "ok"
        np.testing.assert_array_equal(tau, first)  # the integral starts afresh


STILL = {"q": Q, "qd": REST, "q_ref": Q, "qd_ref": REST, "qdd_ref": REST}


@pytest.mark.parametrize("dt", [0.0, -1e-4, 0.06, np.nan, np.inf])
def test_a_bad_period_aborts_and_goes_on_holding(c, dt):
    _, before = c.step(**STILL)
    for inputs in STILL | {"dt": dt}, STILL | {"q_ref": Q + 0.01}:
        status, tau = c.step(**inputs)
        assert "time step" in status
        np.testing.assert_array_equal(tau, before)
    c.call("resume", c.state)
    assert c.step(**STILL)[0] == "ok"


@pytest.mark.parametrize("reading", [np.nan, 0.0, 1e10])
def test_a_few_bad_readings_are_ridden_out(c, reading):
    _, before = c.step(**STILL)
    bad = STILL | {"q": np.array([Q[0], Q[1], reading])}
    statuses, torques = zip(*(c.step(**x) for x in [bad] * 3 + [STILL] + [bad] * 4), strict=True)
    assert statuses[:-1] == ("ok",) * 7 and "not finite" in statuses[-1]
    np.testing.assert_allclose(torques, [before] * 8, atol=1e-5)


def test_a_joint_whose_readings_drop_to_zero_at_speed_is_not_pushed_on(tmp_path):
    c, seen = exported(tmp_path, aw.ComputedTorque(ARM)), []

    def policy(t, state, ref):
        alive = np.array([1.0, 1.0, t < 0.5])
        seen.append(c.step(state.q * alive, state.qd * alive, ref.q, ref.qd, ref.qdd))
        return seen[-1][1]

    run = aw.simulate(ARM, policy, aw.quintic([1.5, 0.1, -1.0], [1.5, 0.1, 0.2], 1.0))
    assert "jumped" in seen[-1][0] and abs(run.tau[-1, 2]) < 1.3 * 0.1 * 9.81  # its weight, at most


def test_no_torque_is_guessed_before_any_position_is_known(c):
    status, tau = c.step(**STILL | {"q": Q * np.nan, "q_ref": Q * np.nan})
    assert "not finite" in status and not tau.any()
    np.testing.assert_allclose(c.step(**STILL)[1], ARM.gravity_torque(Q), atol=1e-5)


def test_there_is_a_way_back_from_past_a_limit(tmp_path):
    c, past = exported(tmp_path, aw.ComputedTorque(ARM)), np.array([2.3, 0.1, -0.5])

    def statuses(*stations):
        seen = []

        def policy(t, state, ref):
            status, tau = c.step(state.q, state.qd, ref.q, ref.qd, ref.qdd)
            seen.append(status)
            return tau

        c.call("reset", c.state)
        move = aw.spline([[x, *past[1:]] for x in stations], np.arange(len(stations)))
        run = aw.simulate(ARM, policy, move, setup=aw.Setup(stops=False))
        return run.q[[x != "ok" for x in seen], 0]

    assert "position limit" in c.step(past, REST, past, REST, REST)[0]
    assert not statuses(2.3, 1.5).size
    assert statuses(2.3, 2.5)[0] == pytest.approx(2.35, abs=2e-3)
    assert statuses(2.3, 1.8, 2.3)[0] == pytest.approx(2.05, abs=2e-3)  # the bound has followed it back


def test_the_payload_and_who_holds_gravity_change_at_run_time(tmp_path):
    c = exported(tmp_path, aw.MomentumObserver(ARM.with_payload(1.0, (0.1, 0.0, 0.0))))
    com, central = np.array([0.02, -0.05, 0.1]), np.array([[9, 1, 0.5], [1, 8, -1], [0.5, -1, 7]]) * 1e-3
    loaded, qdd = ARM.with_payload(2.0, com, central), np.array([1.0, -2.0, 3.0])

    def set_payload(mass, tensor=central):
        upper = tensor[np.triu_indices(3)]
        return c.c.ctl_set_payload(pointer(c.state), ctypes.c_double(mass), pointer(com), pointer(upper))

    assert set_payload(2.0) == 0
    for mass, tensor in (-1.0, central), (np.nan, central), (1.0, np.diag([1.0, 1.0, 3.0])), (1.0, -central):
        assert set_payload(mass, tensor) == aw.Status.BAD_PAYLOAD
    for holds in (0, 1):
        c.c.ctl_set_holds_gravity(pointer(c.state), holds)
        weight = loaded.gravity_torque(Q)
        c.call("reset", c.state)
        np.testing.assert_allclose(
            c.step(Q, QD, Q, QD, qdd)[1], loaded.inverse_dynamics(Q, QD, qdd) - holds * weight
        )
        c.call("reset", c.state)
        c.call("stop", c.state)
        np.testing.assert_allclose(c.step(**STILL)[1], (1 - holds) * weight, atol=1e-12)


def test_any_input_gives_a_finite_torque_within_the_limits(c):
    rng = np.random.default_rng(0)
    extremes = [np.nan, np.inf, -np.inf, 0.0, 1e-40, *(np.finfo(c.dtype).max * np.array([-1.0, 1.0, 1e-3]))]
    statuses = set()
    for _ in range(2000):
        values = np.append(list(GOOD.values()), 1e-3)
        values[rng.integers(16, size=rng.integers(3))] = rng.choice(extremes)
        if rng.random() < 0.7:
            c.call("reset", c.state)
        status, tau = c.step(*values[:15].reshape(5, 3), values[15])
        assert (np.abs(tau) <= ARM.limits.effort).all()
        statuses.add(status)
    assert {"ok", "a result is not finite"} <= statuses


def test_a_reference_that_jumps_is_clamped_on_request(tmp_path):
    c = exported(tmp_path, aw.PID(ARM), max_error=np.inf, max_jump=np.inf)
    status, tau = c.step(**changed("q_ref", 2, 50.0))
    assert (status, tau[2]) == ("ok", 20.0)


def test_a_state_just_past_a_limit_or_many_turns_on_is_no_fault(c):
    def status(joint, position):
        q = changed("q", joint, position)["q"]
        return c.init().step(**GOOD | {"q": q, "q_ref": q})[0]

    assert status(0, 2.04) == status(1, -0.004) == status(2, 900.0) == "ok"
    assert (status(2, 1e6) == "ok") == (c.dtype is np.float64)


def test_the_inline_sines_are_as_good_as_libms(tmp_path):
    @dataclass(frozen=True)
    class Waves(aw.Controller):
        def step(self, memory, state, ref, dt):
            return np.array([np.sin(ref.qdd[0]), np.cos(ref.qdd[0]), 0.0]), memory

    c, rng = exported(tmp_path, Waves(ARM)), np.random.default_rng(0)
    for x in rng.uniform(-1, 1, 2000) * 10.0 ** rng.integers(-3, 12, 2000):
        tau = c.init().step(**STILL | {"qdd_ref": [x, 0.0, 0.0]})[1]
        np.testing.assert_allclose(tau[:2], [np.sin(x), np.cos(x)], rtol=0, atol=3e-16)


def test_gains_change_at_run_time_and_bad_ones_do_not(c):
    gains = c.state.view(c.dtype)[:12].copy()  # kp, ki, kd, derivative_filter
    for index, value in [(0, -1.0), (4, np.nan), (8, np.inf), (9, 0.0)]:
        assert c.call("set_gains", c.state, np.where(np.arange(12) == index, value, gains).astype(c.dtype))
    assert c.call("set_gains", c.state, None) and c.call("set_gains", None, gains)
    np.testing.assert_array_equal(c.state.view(c.dtype)[:12], gains)

    gains[:9] = np.repeat([300.0, 0.0, 0.0], 3)
    assert c.call("set_gains", c.state, gains) == 0
    c.call("reset", c.state)
    np.testing.assert_allclose(c.step(**GOOD)[1], 3.0 + ARM.gravity_torque(Q), rtol=1e-5)
    c.state.view(c.dtype)[0] = -300.0
    assert "gain" in c.step(**GOOD)[0]


def test_a_users_gain_may_be_set_to_zero_unless_it_is_declared_positive(tmp_path):
    @dataclass(frozen=True)
    class Soft(aw.Controller):
        kp: float = aw.gain(1, default=5.0)
        width: float = aw.gain(1, default=0.1, positive=True)

        def step(self, memory, state, ref, dt):
            return self.kp * np.tanh((ref.q - state.q) / self.width), memory

    c = exported(tmp_path, Soft(ARM))
    assert c.call("set_gains", c.state, np.array([0.0, 0.1])) == 0
    assert c.call("set_gains", c.state, np.array([5.0, 0.0])) != 0


def test_misuse_of_the_state(c):
    c.call("stop", c.state)
    assert "stopped" in c.step(**GOOD)[0]
    state = c.state
    for garbage in (0.0, np.nan):
        state[:] = garbage
        assert "not initialised" in c.step(**GOOD)[0]
    try:
        c.state = None
        c.init().call("reset", None)
        c.call("stop", None)
        status, tau = c.step(**GOOD | {"qd": REST})
    finally:
        c.state = state
    assert "null" in status
    np.testing.assert_allclose(tau, ARM.gravity_torque(Q), rtol=1e-5)


@dataclass(frozen=True)
class Own(aw.Controller):
    """Has a memory that starts from the state, a table, a signal, and gains with names that C refuses."""

    register: np.ndarray = aw.gain(default=40.0)
    이득: np.ndarray = aw.gain(1, default=2.0)
    weight: bool = True
    schedule: Rows = None

    def initial_memory(self, state):
        return {"last": state.q, "count": 0}

    def signals(self, memory):
        return {"steps */": memory["count"], "last": memory["last"]}

    def step(self, memory, state, ref, dt):
        tau = self.register * np.tanh(ref.q - state.q) - self.이득 * (state.q - memory["last"]) / dt
        if self.schedule is not None:
            tau = tau * row(self.schedule, memory["count"])
        if self.weight:
            tau = tau + self.robot.gravity_torque(state.q)
        return tau, {"last": state.q, "count": memory["count"] + 1}


def test_a_users_own_controller(tmp_path):
    c = exported(tmp_path, Own(ARM, schedule=Rows(np.array([1.0, 0.5]))))
    spring, signals = 40.0 * np.tanh(0.01), np.ones(4)
    for share in (1.0, 0.5, 0.5):
        np.testing.assert_allclose(c.step(**GOOD)[1], share * spring + ARM.gravity_torque(Q), atol=1e-12)
    assert c.call("read_signals", c.state, signals) == 0
    assert list(signals) == [3.0, *Q]
    assert tuple(c.c.ctl_joint_name(i).decode() for i in range(-1, 4)) == ("unknown", *JOINT_NAMES, "unknown")
    run("g++", "-Wall", "-Werror", "-fsyntax-only", "-x", "c++", tmp_path / "ctl.h")


@pytest.mark.parametrize(
    ("law", "holds_gravity", "weight"),
    [
        (aw.PID(ARM, gravity=False), None, 0.0),
        (aw.PID(ARM, gravity=False), False, 1.0),
        (Own(ARM), None, 1.0),
        (Own(ARM, weight=False), None, 0.0),
        (aw.Limiter(Own(ARM, weight=False)), True, 0.0),
        (aw.Limiter(Own(ARM)), None, 1.0),
    ],
)
def test_an_arm_never_gets_its_weight_twice(tmp_path, law, holds_gravity, weight):
    c = exported(tmp_path, law, holds_gravity=holds_gravity)
    c.call("stop", c.state)
    np.testing.assert_allclose(c.step(Q, REST, Q, REST, REST)[1], weight * ARM.gravity_torque(Q), atol=1e-12)


def test_a_measured_wrench_is_a_further_argument(tmp_path):
    law = aw.CartesianImpedance(ARM, inertia=2.0, task="position")
    c, wrench = exported(tmp_path, law), np.array([1.0, 0.0, -2.0, 0.0, 0.1, 0.0])
    state = aw.State(Q, QD, wrench)
    tau, _ = law.command(law.initial_memory(state), state, aw.Reference(Q + 0.01, QD, REST), 1e-3)
    np.testing.assert_allclose(c.step(**GOOD, wrench=wrench)[1], tau, atol=1e-10)
    statuses = [c.step(**GOOD, wrench=wrench * np.nan)[0] for _ in range(4)]
    assert statuses[2] == "ok" and "not finite" in statuses[3]
    assert "null" in c.init().step(**GOOD)[0]


def test_given_limits_stop_the_integral_too(tmp_path):
    robot, rest = aw.two_link(), np.zeros(2)
    no_trips = dict.fromkeys(("max_error", "max_jump", "max_residual"), np.inf)
    c = exported(tmp_path, aw.PID(robot), max_effort=[40.0, 20.0], max_velocity=2.0, **no_trips)
    for _ in range(200):
        assert list(c.step(rest, rest, rest + 1.0, rest, rest)[1]) == [40.0, 20.0]
    np.testing.assert_allclose(c.step(*[rest] * 5)[1], robot.gravity_torque(rest))


def test_given_limits_reach_a_wrapped_law_and_leave_its_gains():
    law = aw.Limiter(aw.MomentumObserver(ARM))
    limited = law.with_limits(effort=5.0)
    np.testing.assert_equal(limited.gains, law.gains)
    assert [x.robot.limits.effort[0] for x in (limited, limited.inner, limited.inner.inner)] == [5, 5, 5]


def test_a_stop_that_interrupts_a_step_stays_latched(tmp_path):
    export_c(aw.ComputedTorque(ARM), tmp_path, check=False)
    (tmp_path / "main.c").write_text("""
        #include <math.h>
        #include "ctl.h"
        static ctl_state arm;
        #define fabs(x) (ctl_stop(&arm), fabs(x))
        #include "ctl.c"
        int main(void) {
            double q[3] = {0}, tau[3];
            ctl_init(&arm);
            ctl_step(&arm, q, q, q, q, q, 1e-3, tau);
            return arm.fault != CTL_STOPPED;
        }
    """)
    run("gcc", tmp_path / "main.c", "-lm", "-o", tmp_path / "main")
    run(tmp_path / "main")


@pytest.mark.parametrize(("law", "period"), [(aw.PID(ARM, period=0.004), 0.002), (Own(ARM), 0.01)])
def test_a_faster_loop_or_an_untuned_law_takes_the_given_period(tmp_path, law, period):
    export_c(law, tmp_path, period=period, check=False)
    assert f"CTL_PERIOD {period} " in (tmp_path / "ctl.h").read_text()


def test_a_move_that_fails_is_no_reference(tmp_path):
    c = exported(tmp_path, aw.PID(ARM), moves={"stay": aw.hold(Q)})
    for t, words in [(0.0, "ok"), (np.nan, "reference is not finite"), (np.inf, "reference is not finite")]:
        ref = np.ones((3, 3))
        c.c.ctl_stay(ctypes.c_double(t), *map(pointer, ref))
        assert words in c.init().step(Q, REST, *ref)[0]


def test_fast_math_does_not_compile(tmp_path):
    export_c(aw.PID(ARM), tmp_path, check=False)
    run("gcc", "-Ofast", "-fsyntax-only", tmp_path / "ctl.c", status=1)


@dataclass(frozen=True)
class Plain(Own):
    traced = False


@pytest.mark.parametrize(
    ("law", "options", "words"),
    [
        (aw.PID(aw.two_link()), {}, "effort of 'joint1', 'joint2'. Give max_effort"),
        (aw.PID(aw.two_link()), {"max_effort": 9.0, "max_velocity": [1.0, np.inf]}, "velocity of 'joint2'"),
        (aw.PID(ARM.with_limits(upper=np.inf)), {}, "position of .* Give max_position"),
        (aw.PID(ARM), {"min_position": 3.0}, "below max_position"),
        (aw.PID(ARM), {"position_margin": np.nan}, "position_margin is nan"),
        (aw.PID(ARM), {"fault_damping": -1.0}, "fault_damping must"),
        (aw.PID(ARM), {"max_dt": 1e-4}, "would be a fault"),
        (aw.PID(ARM), {"period": 0.01}, "tuned for a period of 0.001 s"),
        (aw.Limiter(aw.PID(ARM), period=0.01), {"period": 0.01}, "tuned for a period of 0.001 s"),
        (aw.PID(ARM), {"max_torque": 1.0}, "Unknown option 'max_torque'"),
        (aw.PID(ARM), {"holds_gravity": True}, "weight twice"),
        (Own(ARM), {"holds_gravity": True}, "weight twice"),
        (aw.PID(ARM), {"precision": "half"}, "double, float"),
        (aw.PID(ARM), {"name": "../ctl"}, "name must be"),
        (aw.PID(ARM), {"max_residual": 0.0}, "max_residual must be above 0"),
        (aw.PID(ARM), {"model_error": 20}, "share below 1"),
        (aw.PID(ARM), {"period": 5e-4, "setup": aw.Setup(control_period=1e-3)}, "the setup says 0.001"),
        (aw.PID(ARM), {"setup": aw.Setup(servo=aw.Servo(1.0, 1.0))}, "has a servo"),
        (aw.Guard(aw.PID(ARM)), {"max_error": 1.0}, "give max_error to the Guard"),
        (aw.PID(ARM), {"setup": aw.Setup(delay=0.05)}, "unstable at a period of 1 ms and a delay of 50 ms"),
        (aw.PID(ARM, kp=np.ones((2, 3))), {}, "batch"),
        (Plain(ARM), {}, "plain Python"),
        (aw.PID, {}, "must be a controller"),
        (ARM, {"max_effort": 1.0}, "is for a controller"),
    ],
)
def test_refusals(tmp_path, law, options, words):
    with pytest.raises(aw.InputError, match=words):
        export_c(law, tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())
