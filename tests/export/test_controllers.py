"""Every controller as C: strict compilers, sanitizers, Python's torques, and a closed loop with MuJoCo.

Each controller runs on one of three arms. With ARMWRIGHT_FULL=1 in the environment, each runs on all.
"""

import functools
import os

import numpy as np
import pytest
from c_support import SANITIZERS, STRICT, needs, run
from export_support import Exported

import armwright as aw
from armwright.export.c import export_c

pytestmark = [needs("gcc"), pytest.mark.filterwarnings("ignore:The torques carry")]

LAWS = {
    "computed-torque": aw.ComputedTorque,
    "pid": functools.partial(aw.PID, friction=True, derivative_filter=2000.0),
    "adaptive": aw.Adaptive,
    "feedforward": aw.Feedforward,
    "joint-impedance": aw.JointImpedance,
    "cartesian-impedance": aw.CartesianImpedance,
    "sliding-mode": aw.SlidingMode,
    "observer": functools.partial(aw.MomentumObserver, compensate=True),
    "limiter": lambda robot: aw.Limiter(aw.ComputedTorque(robot, integral=True)),
}
STARTS = {
    "panda": [0.0, -0.4, 0.0, -2.0, 0.0, 1.7, 0.7],
    "ur5e": [0.0, -1.4, 1.5, -1.5, -1.5, 0.2],
    "scara": [-0.3, 0.8, 0.05, 0.3],
}
LARGER = {"computed-torque": "panda", "pid": "ur5e", "observer": "ur5e"}
CASES = [
    (law, arm)
    for law in LAWS
    for arm in STARTS
    if arm == LARGER.get(law, "scara") or os.environ.get("ARMWRIGHT_FULL")
]
CORTEX_M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]


@functools.cache
def make(law, arm):
    robot = aw.load(arm)
    return LAWS[law](robot.with_limits(effort=60.0, velocity=3.0) if arm == "scara" else robot)


@pytest.mark.parametrize(("name", "arm"), CASES)
def test_the_c_is_the_controller_that_was_simulated(tmp_path, name, arm):
    pytest.importorskip("mujoco")
    law, start = make(name, arm), np.array(STARTS[arm])
    robot = law.robot
    guard = aw.Guard(law, period=1e-3, holds_gravity=False)
    export_c(guard, tmp_path, check=False)
    run("gcc", *STRICT, *SANITIZERS, "ctl.c", "ctl_test.c", "-lm", "-o", "test", cwd=tmp_path)
    assert " 0 of " in run(tmp_path / "test")

    move = aw.quintic(start, start + np.where(robot.model.prismatic, 0.05, 0.3), 0.5)
    predicted = aw.simulate(robot, guard, move, duration=0.6)
    c = Exported(tmp_path, robot.dof).init()

    def policy(t, state, ref):
        status, tau = c.step(state.q, state.qd, ref.q, ref.qd, ref.qdd)
        assert status == "ok"
        return tau

    ref = move(predicted.t)
    rows = zip(predicted.q, predicted.qd, ref.q, ref.qd, ref.qdd, strict=True)
    replayed = [c.step(*row)[1] for row in rows]
    np.testing.assert_allclose(replayed, predicted.tau, rtol=0, atol=1e-10)

    c.init()
    actual = aw.simulate(aw.MujocoPlant(robot), policy, move, duration=0.6)
    np.testing.assert_allclose(actual.q, predicted.q, rtol=0, atol=1e-6 + 0.02 * predicted.peak_error.max())


@pytest.mark.parametrize(("name", "arm"), CASES)
def test_float_passes_its_self_test_and_links_for_a_cortex_m(tmp_path, name, arm):
    export_c(make(name, arm), tmp_path, precision="float", holds_gravity=False, check=False)
    sources = ["ctl.c", "ctl_test.c"]
    run("gcc", *STRICT, "-Wconversion", *sources, "-lm", "-o", "test", cwd=tmp_path)
    run(tmp_path / "test")
    if needs("arm-none-eabi-gcc").args[0]:
        pytest.skip("arm-none-eabi-gcc is not installed")
    firmware = ["-DCTL_NO_MAIN", "-nostartfiles", "-Wl,-e,ctl_self_test", "-lm", "-o", "firmware"]
    run("arm-none-eabi-gcc", *STRICT, *CORTEX_M4, *sources, *firmware, cwd=tmp_path)
    symbols = run("arm-none-eabi-nm", tmp_path / "firmware")
    assert "ctl_step" in symbols
    assert not [name for name in ("malloc", "__aeabi_dmul", "printf") if name in symbols]


def test_only_libm_and_nothing_writable(tmp_path):
    moves = {"stay": aw.hold(STARTS["scara"])}
    export_c(
        make("limiter", "scara"), tmp_path, functions=["pose"], moves=moves, holds_gravity=False, check=False
    )
    run("gcc", *STRICT, "-O2", "-fno-stack-protector", "-fno-pie", "-c", "ctl.c", cwd=tmp_path)
    symbols = [line.split()[-2:] for line in run("nm", tmp_path / "ctl.o").splitlines()]
    assert {kind for kind, _ in symbols} <= set("TtRrU")
    needed = {name for kind, name in symbols if kind == "U"} - {"memcpy", "memset"}  # the compiler's own
    assert needed <= {"sin", "cos", "sincos", "sqrt", "rint", "fmin", "fmax"}


def test_the_self_test_notices_a_wrong_constant(tmp_path):
    export_c(make("computed-torque", "panda"), tmp_path, holds_gravity=False, check=False)
    source = tmp_path / "ctl.c"
    source.write_text(source.read_text().replace("9.81", "9.8100001"))
    run("gcc", "ctl.c", "ctl_test.c", "-lm", "-o", "test", cwd=tmp_path)
    run(tmp_path / "test", status=1)
