"""The CUDA back end. Without a GPU, the tests that take `gpu` run on the emulation in gpu_support."""

import functools
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from gpu_support import HAS_GPU, compile_for_cpu, counter, emulated_driver, gpu, needs_emulation, traffic  # noqa: F401
from support import Reference, assert_close, random_urdf

import armwright as aw
from armwright import trace as tr
from armwright.backends import Compiled
from armwright.backends.cuda import driver, staging
from armwright.backends.cuda.source import kernel_source
from armwright.backends.operation import Operation
from armwright.backends.precision import DOUBLE, FLOAT
from armwright.cli.main import main
from armwright.mechanics.dynamics import forward_dynamics
from armwright.studies.model_errors import perturbed_parameters
from armwright.trace import Argument
from armwright.trace.stacks import stack_rows

pytest.importorskip("cuda.bindings")
pytestmark = pytest.mark.usefixtures("gpu")
NVRTC = driver.compile_source
DTYPES = pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 1e-4)])


def dynamics_of(robot, device=None):
    return robot.kernel(
        forward_dynamics, [Argument(x, (robot.dof,)) for x in ("q", "qd", "tau")], device=device
    )


def within_limits(robot, count, seed=0):
    return np.random.default_rng(seed).uniform(robot.limits.lower, robot.limits.upper, (count, robot.dof))


@pytest.mark.parametrize("precision", [DOUBLE, FLOAT])
def test_nvrtc_compiles_dynamics_and_gradients(precision):
    forward = Operation.of(dynamics_of(aw.load("panda").with_payload(1.0)))
    for operation in forward, forward.pullback((True,) * 3):
        source = kernel_source(operation.program, len(operation.arguments), precision).text
        assert NVRTC(source, 90).startswith(b"\x7fELF")


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_nvrtc_compiles_inverse_kinematics_and_a_closed_loop(monkeypatch, dtype):
    codes, compile_source = [], driver.compile_source

    def both(source, architecture):
        codes.append(NVRTC(source, 90))
        return compile_source(source, architecture)

    monkeypatch.setattr(driver, "compile_source", both)
    arm, device = aw.two_link(l1=0.77), aw.Gpu(dtype=dtype)
    assert aw.solve_ik(arm, arm.pose([0.3, 0.5]), device=device).success
    assert not aw.simulate(arm, aw.PID(arm), [0.1, 0.2], 0.01, device=device).diverged
    assert [code[:4] for code in codes] == [b"\x7fELF"] * 2


def test_a_card_newer_than_nvrtc_gets_ptx_and_an_older_one_a_message():
    source = kernel_source(tr.trace(np.cumsum, [Argument("x", (20,))]), 1, FLOAT).text
    code = NVRTC(source, 990)
    assert b".entry armwright_kernel" in code and code.endswith(b"\0")
    with pytest.raises(aw.ArmwrightError, match=r"capability 3\.5.*cuda12"):
        NVRTC(source, 35)


def test_nvrtc_reports_a_fault():
    with pytest.raises(aw.ArmwrightError, match=r"sm_90.*nonsense"):
        NVRTC("__global__ void f() { nonsense(); }", 90)


@DTYPES
def test_each_state_matches_the_cpu(dtype, tolerance):
    robot = aw.load("panda").with_payload(2.0, [0, 0.05, 0.1])
    q, (qd, tau) = within_limits(robot, 1000), np.random.default_rng(1).normal(size=(2, 1000, 7))
    actual = dynamics_of(robot, device=aw.Gpu(dtype=dtype))(q, qd, 10 * tau)
    expected = robot.forward_dynamics(q, qd, 10 * tau)
    assert (np.abs(actual - expected).max(axis=1) < tolerance * np.abs(expected).max(axis=1)).all()


def test_a_tree_matches_pinocchio_and_broadcasts(tmp_path):
    (tmp_path / "tree.urdf").write_text(text := random_urdf(3, mimic=True))
    robot = aw.load(tmp_path / "tree.urdf", tip="tip")
    rng, on_gpu = np.random.default_rng(0), dynamics_of(robot, device=aw.Gpu())
    q, qd, tau = (rng.normal(size=(*batch, robot.dof)) for batch in [(3, 1), (2,), ()])
    reference = Reference(text, robot.joint_names)
    assert_close(on_gpu(q, qd, tau), [[reference.forward_dynamics(a, b, tau) for b in qd] for a in q[:, 0]])
    assert on_gpu(q[:0], qd, tau).shape == (0, 2, robot.dof)
    qd[1, 0] = np.inf
    with pytest.raises(aw.InputError, match=r"qd\[1, 0\] is inf"):
        on_gpu(q, qd, tau)


def outer(_, a, b):
    return np.outer(a, b)


def every_way_to_write(_, a, b, steps):
    """Straight, by rows in a loop, from a local table, and as a flag. Infinite `steps` must not hang it."""
    table = tr.local_table(len(a), b.shape)
    for i, x in enumerate(a):
        tr.set_row(table, i, x + b)
    total, _ = tr.scan(lambda total, _: (total + 1.0, None, False), 0.0, steps)
    rows = stack_rows(lambda unit: (unit @ a) - b, len(a), "loop")
    return np.outer(a, b), rows, table, total, tr.less(a[0], 0.0)


@DTYPES
@pytest.mark.parametrize(("m", "n"), [(3, 4), (6, 67), (2, 457)])
def test_staged_rows_reach_their_places_in_ragged_blocks(dtype, tolerance, m, n):
    """Whole rows in the usual shared memory, in more of it, through a window, and an argument left out."""
    arguments = [Argument("a", (m,)), Argument("b", (n,)), Argument("steps", ())]
    on_gpu = Compiled(every_way_to_write, None, arguments, device=aw.Gpu(dtype=dtype))
    rng = np.random.default_rng(0)
    for count, batch in [(1, (1,)), (31, (31,)), (33, ()), (128, (128,)), (161, (161,))]:
        a, b, steps = rng.normal(size=(count, m)), rng.normal(size=(*batch, n)), rng.integers(0, 5, count)
        x, y = a[:, :, None], b[..., None, :]
        for actual, expected in zip(
            on_gpu(a, b, steps), (x * y, x - y, x + y, steps, a[:, 0] < 0), strict=True
        ):
            assert_close(actual * 1.0, expected * 1.0, tolerance)
    with pytest.raises(aw.InputError, match=r"steps\[160\] is inf"):
        on_gpu(a, b, np.append(steps[1:], np.inf))


@needs_emulation
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("m", "n", "stores", "passes"), [(9, 11, 0.95, 1), (29, 33, 0.75, 2)])
def test_a_warp_moves_whole_sectors_and_spreads_over_the_banks(monkeypatch, dtype, m, n, stores, passes):
    monkeypatch.setattr(driver, "compile_source", functools.partial(compile_for_cpu, logged=True))
    on_gpu = Compiled(outer, None, [Argument("a", (m,)), Argument("b", (n,))], device=aw.Gpu(dtype=dtype))
    counted = traffic(lambda: on_gpu(np.ones((40, m)), np.ones((40, n))))
    assert counted[0] > 0.95 and counted[1] > stores and counted[2] <= passes


@pytest.mark.parametrize("precision", [DOUBLE, FLOAT])
@pytest.mark.parametrize("most_bytes", [48 << 10, 99 << 10, 227 << 10])
def test_tiles_fit_in_shared_memory_and_do_not_overlap(precision, most_bytes):
    for sizes in np.random.default_rng(0).choice([1, 7, 16, 63, 126, 191, 383, 700, 905], (40, 4)).tolist():
        program = tr.trace(lambda *x: x[:3], [Argument(str(i), (n,)) for i, n in enumerate(sizes)])
        tiles, end = staging.plan(program, 4, precision, most_bytes), 0
        assert tiles.threads // 32 * tiles.numbers * precision.dtype().nbytes == tiles.shared_bytes
        assert tiles.shared_bytes <= most_bytes
        assert len(tiles.results) == 3 or max(sizes[:3]) <= 7
        for tile in sorted({*tiles.arguments.values(), *tiles.results.values()}):
            assert tile.start >= end
            end = tile.start + 32 * tile.stride
        assert end == tiles.numbers


def sines(_, x):
    return np.array([tr.sin(x), tr.cos(x)])


def test_single_precision_sines():
    on_gpu = Compiled(sines, None, [Argument("x", ())], device=aw.Gpu(dtype="float32"))
    x = np.concatenate([np.linspace(-size, size, 20001) for size in (7, 1e3, 9.9e5)]).astype(np.float32)
    assert_close(on_gpu(x), sines(None, x.astype(float)).T, 2.5e-7)
    with pytest.raises(aw.InputError, match="not finite"):
        on_gpu(2e6)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-6), ("float32", 1.1e-5)])
def test_inverse_kinematics(dtype, tolerance):
    robot = aw.load("panda")
    targets = robot.pose(within_limits(robot, 3000))
    result = aw.solve_ik(robot, targets, device=aw.Gpu(dtype=dtype))
    assert result.success.mean() >= 0.999
    assert np.abs(robot.pose(result.q) - targets)[result.success].max() < tolerance
    assert ((robot.limits.lower <= result.q) & (result.q <= robot.limits.upper)).all()
    targets[0, 0, 3] = 5.0
    assert aw.solve_ik(robot, targets[0], device=aw.Gpu(dtype=dtype)).cause == aw.Cause.OUT_OF_REACH


@DTYPES
def test_closed_loops_match_the_cpu(dtype, tolerance):
    robot, device = aw.load("panda"), aw.Gpu(dtype=dtype)
    start = (robot.limits.lower + robot.limits.upper) / 2
    law = aw.ComputedTorque(robot, kp=np.array([[100.0], [200.0], [400.0]]), kd=30)
    arguments = robot.with_payload(1.0), law, aw.quintic(start, start + 0.3, duration=0.5)
    actual, expected = aw.simulate(*arguments, device=device), aw.simulate(*arguments)
    for name in ("q", "tau", "rms_error", "peak_torque"):
        assert_close(getattr(actual, name), getattr(expected, name), tolerance)


@DTYPES
def test_sticking_stops_noise_and_divergence(dtype, tolerance):
    arm = aw.load("scara")
    arm = arm.with_parameters({f"{joint}.friction": 0.5 for joint in arm.joint_names})
    setup = aw.Setup(position_noise=1e-5, seed=np.arange(3), delay=0.002)
    end = np.minimum(arm.limits.upper, 3.0)
    move = aw.quintic(end - 0.05, end + 0.02, duration=0.4)
    options = {"duration": 0.8, "setup": setup, "record": False}
    actual = aw.simulate(arm, aw.PID(arm), move, device=aw.Gpu(dtype=dtype), **options)
    expected = aw.simulate(arm, aw.PID(arm), move, **options)
    assert expected.at_stop.any()
    assert_close(actual.rms_error, expected.rms_error, 100 * tolerance)

    arm = aw.two_link()
    wild = aw.PID(arm, kp=100, kd=np.array([[20.0], [1e5]]))
    run = aw.simulate(arm, wild, [0, 0], 0.1, q0=[0.1, 0], on_divergence="mark", device=aw.Gpu(dtype=dtype))
    assert list(run.diverged) == [False, True]
    assert np.isfinite(run.q[0]).all() and np.isnan(run.q[1, -1]).all()


def test_compare_runs_its_trials_there(tmp_path):
    arm = aw.two_link()
    options = {"parameters": perturbed_parameters(arm, 0.2, 20), "record": False}
    moves, before = {"short": aw.quintic([0, 0], [0.2, 0.3], duration=0.3)}, HAS_GPU or counter("launches")
    actual, expected = (aw.compare(arm, moves=moves, device=x, **options) for x in ("cuda", "cpu"))
    assert HAS_GPU or counter("launches") > before
    for name, trials in expected.trials["short"].items():
        assert_close(actual.trials["short"][name].rms_error, trials.rms_error)
    assert main(["compare", "two_link", "--device", "cuda", "-o", str(tmp_path / "page.html")]) == 2


@needs_emulation
def test_memory_and_the_context_are_given_back():
    on_gpu = dynamics_of(aw.two_link(), device=aw.Gpu())
    with pytest.raises(aw.InputError):
        on_gpu([0, np.nan], [0, 0], [0, 0])
    assert (counter("allocations"), emulated_driver().context_depth()) == (0, 0)


@needs_emulation
def test_a_launch_leaves_the_callers_context_current():
    from cuda.bindings import driver as api

    on_gpu, state = dynamics_of(aw.two_link(), device=aw.Gpu()), np.ones((3, 2))
    api.cuCtxPushCurrent(api.cuDevicePrimaryCtxRetain(0)[1])  # as PyTorch leaves it
    try:
        assert_close(on_gpu(*state), aw.two_link().forward_dynamics(*state))
        assert emulated_driver().context_depth() == 1
    finally:
        api.cuCtxPopCurrent()


def test_bad_devices_are_named():
    arm = aw.two_link()
    for device, message in [
        ("tpu", "device must be"),
        ("cuda:99", "no GPU 99"),
        (["cuda"], "device must be"),
    ]:
        with pytest.raises(aw.ArmwrightError, match=message):
            aw.solve_ik(arm, [1, 0, 0], device=device)
    with pytest.raises(aw.InputError, match="float32"):
        replace(aw.Gpu(), dtype="half")
    with pytest.raises(aw.InputError, match="cannot run on a GPU"):
        aw.simulate(arm, lambda t, state, ref: state.q, [0, 0], 0.1, device="cuda")


@needs_emulation
@pytest.mark.parametrize(("hide", "message"), [("", "No NVIDIA GPU"), ("cuda", ".[cuda]")])
def test_a_missing_driver_or_extra_is_named(hide, message):
    code = f"import sys; sys.modules[{hide!r}] = None; import armwright as aw; "
    code += "aw.solve_ik(aw.two_link(), [1, 0, 0], device='cuda')"
    assert message in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
