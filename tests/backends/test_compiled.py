"""The back end against NumPy and plain Python, on every width of vector that this CPU can run."""

from dataclasses import dataclass

import numpy as np
import pytest
from support import Reference, assert_close, random_urdf

import armwright as aw
from armwright.backends import Compiled
from armwright.backends.llvm import jit
from armwright.backends.llvm.emit import emit
from armwright.backends.llvm.entry import entry_source
from armwright.mechanics.dynamics import forward_dynamics
from armwright.trace import (
    Argument,
    Rows,
    any_lane,
    atan2,
    cos,
    exp,
    lane,
    length,
    local_table,
    log,
    maximum,
    rint,
    row,
    scan,
    set_row,
    sign,
    sin,
    spread,
    sqrt,
    tanh,
    trace,
    where,
)


@pytest.fixture(params=["host", "avx2", "baseline"])
def cpu(request, monkeypatch):
    monkeypatch.setenv("ARMWRIGHT_CPU", request.param)
    try:
        return jit.current_target()
    except aw.InputError:
        pytest.skip(f"this CPU cannot run {request.param}")


def both_ways(compiled, *batches):
    """The batch's results, once those of single calls are known to match."""
    together = compiled(*batches)
    for i in range(0, len(batches[0]), max(1, len(batches[0]) // 50)):
        np.testing.assert_allclose(compiled(*(x[i] for x in batches)), together[i], rtol=1e-14, atol=1e-15)
    return together


def sine_and_cosine(_, x):
    return np.array([sin(x), cos(x)])


@pytest.mark.parametrize("size", [1e-8, 1.0, 1e3, 1e6, 1e8])
def test_sine_and_cosine_are_right_to_rounding(cpu, size):
    x = np.random.default_rng(0).uniform(-size, size, (2001, 11))
    x[0] = np.arange(-5, 6) * np.pi / 2
    result = both_ways(Compiled(sine_and_cosine, None, [Argument("x", (11,))]), x)
    np.testing.assert_allclose(result, np.stack([np.sin(x), np.cos(x)], axis=1), rtol=0, atol=4e-16)


def test_an_angle_with_no_digits_left_is_refused():
    with pytest.raises(aw.InputError, match=r"q holds 1e\+18"):
        aw.two_link().pose([1e18, 0.0])


def test_arctangent_is_right_to_rounding(cpu):
    rng = np.random.default_rng(1)
    y, x = rng.normal(size=(2, 3001, 3)) * 10.0 ** rng.integers(-3, 4, (2, 3001, 3))
    y[:2], x[:2] = [[0, 0, 0], [1, -1, 1]], [[0, 1, -1], [0, 0, 1]]
    compiled = Compiled(lambda _, y, x: atan2(y, x), None, [Argument("y", (3,)), Argument("x", (3,))])
    np.testing.assert_allclose(both_ways(compiled, y, x), np.arctan2(y, x), rtol=1e-15, atol=0)


def test_exponential_and_logarithm_are_right_to_rounding(cpu):
    x = np.concatenate([np.linspace(-760, 709, 2001), np.random.default_rng(5).normal(size=1000)])
    y = np.append(np.exp(x[x > -740]), 1 + 1e-9)
    for ours, theirs, values in ((exp, np.exp, x), (log, np.log, y), (tanh, np.tanh, x)):
        result = both_ways(Compiled(lambda _, x, f: f(x), None, [Argument("x", ())], f=ours), values)
        np.testing.assert_allclose(result, theirs(values), rtol=6e-16, atol=5e-16 if ours is tanh else 1e-323)
    with pytest.raises(aw.InputError, match="not finite"):
        Compiled(lambda _, x: log(x), None, [Argument("x", ())])(-1.0)


def assorted(_, x):
    a, b, c = x
    logic = where(((a < b) & ~(b <= c)) | (a == c), 1.0, 2.0) + (a != b) + (a >= 0.5)
    return np.array([a / b, sqrt(abs(c)), rint(10 * a), maximum(a, b), sign(c), a**3, abs(b) ** -1.5, logic])


def test_operations_match_their_meaning_on_floats(cpu):
    x = np.random.default_rng(2).normal(size=(203, 3))
    x[0, 2] = x[0, 0]
    result = both_ways(Compiled(assorted, None, [Argument("x", (3,))]), x)
    np.testing.assert_allclose(result, [assorted(None, values) for values in x], rtol=1e-14)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 40])
def test_every_row_length_and_batch_size_reaches_the_right_place(cpu, size):
    compiled = Compiled(lambda _, x: np.diag(x[::-1]), None, [Argument("x", (size,))])
    for count in (0, 1, 2, 7, 8, 9, 33):
        x = np.random.default_rng(count).normal(size=(count, size))
        np.testing.assert_array_equal(compiled(x), x[:, ::-1, None] * np.eye(size))


def collatz(_, start):
    """Nested loops, each of a length that differs between states."""

    def halve(n, _):
        even = rint(n / 2) * 2 == n
        return where(even, n / 2, n), None, ~even

    def climb(carry, _):
        n = scan(halve, 3 * carry[0] + 1, 64)[0]
        return (n, carry[1] + 1), None, n == 1

    return np.array(scan(climb, (start, 0.0), start - 1)[0])


def test_each_state_of_a_batch_leaves_its_loops_on_its_own(cpu):
    starts = np.arange(1.0, 101.0, 2.0)
    result = both_ways(Compiled(collatz, None, [Argument("start", ())]), starts)
    np.testing.assert_array_equal(result, [collatz(None, start) for start in starts])
    assert result[[0, 3]].tolist() == [[1, 0], [1, 5]]  # 7, 11, 17, 13, 5, 1


def running_sum(_, table, limit):
    def add(total, values):
        return total + values, total + values, total[0] + values[0] > limit

    return scan(add, np.zeros(3), table)


def test_a_loop_over_a_table_writes_a_row_a_step_until_it_stops(cpu):
    compiled = Compiled(running_sum, None, [Argument("table", (3,), table=True), Argument("limit", ())])
    tables, limits = np.random.default_rng(3).uniform(size=(11, 20, 3)), np.linspace(0, 15, 11)
    totals, series = compiled(tables, limits)
    for table, limit, total, rows in zip(tables, limits, totals, series, strict=True):
        expected_total, expected = running_sum(None, table, limit)
        np.testing.assert_allclose(total, expected_total)
        np.testing.assert_allclose(rows, np.pad(expected, ((0, 20 - len(expected)), (0, 0))))
        np.testing.assert_allclose(compiled(table, limit)[1], rows)


def look_up(table, index):
    return row(table, index * index * index) + length(table)


def test_a_row_outside_a_table_is_its_nearest_one(cpu):
    compiled = Compiled(look_up, Rows(np.arange(20.0).reshape(10, 2)), [Argument("index", ())])
    result = both_ways(compiled, np.array([-1e200, -1.0, 1.0, 2.0, 3.0, 1e200]))
    assert result[:, 0].tolist() == [10, 10, 12, 26, 28, 28]


def test_lanes_of_a_single_call_race(cpu):
    def first_past(_, limit):
        def grow(x, _):
            x = x * spread([1.5, 3.0, 2.0, 1.1])
            return x, None, any_lane(x > limit)

        x = scan(grow, 1.0, 100)[0]
        return np.array([lane(x, i) for i in range(4)])

    np.testing.assert_allclose(
        Compiled(first_past, None, [Argument("limit", ())])(20.0), [1.5**3, 27, 8, 1.1**3]
    )


@dataclass(frozen=True)
class Summary:
    doubled: np.ndarray
    total: float
    positive: bool


def test_several_results_come_as_their_dataclass():
    compiled = Compiled(lambda k, x: Summary(k * x, x.sum(), x[0] > 0), 2.0, [Argument("x", (2,))])
    for _ in range(2):  # through Python, then natively
        one, many = compiled(np.array([1.0, 2.0])), compiled(np.array([[1.0, 2.0], [-1.0, 0.0]]))
        assert (one.doubled.tolist(), one.total, type(one.total)) == ([2, 4], 3, float)
        assert one.positive is True
        assert (many.total.tolist(), many.positive.tolist()) == ([3, -1], [True, False])


def test_dynamics_and_simulation_are_right_on_narrower_cpus(cpu):
    text = random_urdf(4, 7, mimic=True, drives=True)
    robot = aw.load(text)
    reference = Reference(text, robot.joint_names)
    q, qd, tau = np.random.default_rng(4).uniform(-1e6, 1e6, (13, robot.dof)), *np.ones((2, robot.dof))
    expected = [reference.forward_dynamics(x, qd, tau - reference.friction(qd)) for x in q]
    assert_close(robot.forward_dynamics(q, qd, tau), expected, 1e-8)  # a mimic joint's angle is rounded
    assert_close(robot.forward_dynamics(q[0], qd, tau), expected[0], 1e-8)
    move = aw.quintic(0 * qd, qd, 1.0)
    assert (
        aw.simulate(robot, aw.ComputedTorque(robot, kp=[[200], [300], [400]]), move).peak_error.max() < 5e-3
    )


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize(
    "arm",
    [
        jit.Target("aarch64-unknown-linux-gnu", "generic", "", 2),
        jit.Target("aarch64-unknown-linux-gnu", "neoverse-v2", "", 2).in_float32(),
        jit.Target("arm64-apple-darwin", "apple-m1", "", 2).unoptimised(),
    ],
    ids=lambda target: target.cpu,
)
def test_the_code_compiles_for_arm_and_calls_nothing(arm, batch):
    """llvmlite aborts on an outside symbol, which LLVM may bring in to clear memory or to probe the stack."""
    model = aw.load(random_urdf(5, 3)).model

    def falling(q, qd, torques):
        table = local_table(40, 100)
        set_row(table, q[0], atan2(exp(q[0]), log(rint(q[1]))))
        speeds = scan(lambda v, tau: (v + forward_dynamics(model, q, v, tau), v, v[0] > 1), qd, torques)
        return speeds, row(table, qd[0]), table

    shape = (model.dof,)
    program = trace(
        falling, [Argument("q", shape), Argument("qd", shape), Argument("tau", shape, table=True)]
    )
    source = emit(program, arm.vector_width if batch else 1, arm.vector_width, arm.real)
    with jit.compile_lock:
        kernel = arm.machine().emit_assembly(jit.parse(source.ir, arm))
        entry = arm.machine().emit_assembly(jit.parse(entry_source(), arm))
    assert not arm.level or ("fmla" if batch else "fmadd") in kernel
    assert "\tbl\t" not in kernel and "\tblr\t" not in kernel
    assert "\tblr\t" in entry  # CPython's functions by their addresses, which may be any distance away
