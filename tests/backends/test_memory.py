"""Local tables and dense products on every back end, against plain floats, NumPy and SciPy."""

import functools
from concurrent.futures import ThreadPoolExecutor

import memory_support as runs
import numpy as np
import pytest
import scipy.linalg
import scipy.spatial
from c_support import needs
from gpu_support import gpu  # noqa: F401
from memory_support import arguments_of, assert_agree, lqr_gains, one_by_one

import armwright as aw
from armwright import trace as tr
from armwright.backends import Compiled
from armwright.backends.cuda import driver
from armwright.backends.cuda.source import kernel_source
from armwright.backends.llvm import jit
from armwright.backends.llvm.emit import emit
from armwright.backends.precision import DOUBLE, FLOAT
from armwright.trace import Argument, local_table, row, scan, set_row, when
from armwright.trace.derivatives import jacobian
from armwright.trace.program import digest

NVRTC = driver.compile_source


@pytest.fixture(
    params=[
        "single",
        "batch",
        "in_dirty_scratch",
        "in_segments",
        pytest.param("c", marks=needs("gcc")),
        "cuda",
    ]
)
def run(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return getattr(runs, request.param)


def random_program(seed):
    """Nested loops and branches that read and write tables, on whole numbers so that no rounding decides."""
    rng = np.random.default_rng(seed)

    def expression(depth):
        kind = rng.integers(8 if depth else 3)
        i, j, number = rng.integers(100), rng.integers(100), float(rng.integers(-2, 7))
        if kind < 3:
            return lambda values, tables: number if kind == 0 else values[i % len(values)]
        a, b = expression(depth - 1), expression(depth - 1)
        return [
            lambda v, t: a(v, t) + b(v, t),
            lambda v, t: tr.rint(3.3 * tr.sin(a(v, t) + 0.1)),  # sines are scheduled apart from the rest
            lambda v, t: tr.where(tr.less(a(v, t), number), b(v, t), number),
            *[lambda v, t: np.ravel(found := row(t[i % len(t)], a(v, t)))[j % np.size(found)]] * 2,
        ][kind - 3]

    def block(depth):
        parts = [statement(depth) for _ in range(rng.integers(2, 5))]
        return lambda v, t: functools.reduce(lambda v, part: part(v, t), parts, v)

    def statement(depth):
        kind, i, j = rng.integers(7 if depth else 4), rng.integers(100), rng.integers(100)
        a, b, body = expression(2), expression(2), block(depth - 1) if kind > 3 else None

        def assign(v, t):
            return [a(v, t) if k == i % len(v) else x for k, x in enumerate(v)]

        def write(v, t):
            table, value = t[i % len(t)], b(v, t)
            set_row(table, a(v, t), value + row(table, v[j % len(v)]) if j % 2 else value)
            return v

        def swap(v, t):
            table, first, second = t[i % len(t)], a(v, t), b(v, t)
            x, y = row(table, first), row(table, second)
            set_row(table, first, np.flip(y))
            set_row(table, second, x + 1.0)
            return v

        def branch(v, t):
            return when(tr.less(a(v, t), b(v, t)), lambda v: body(v, t), v)

        def loop(v, t):
            def step(v, number):
                v = body([*v, number], [*t, local_table(3, 2)] if i % 2 else t)[:-1]
                return v, None, tr.less(4.0, b(v, t)) if j % 2 else False

            return scan(step, v, tr.minimum(a(v, t), 4.0) if i % 3 else 3)[0]

        return [assign, write, write, swap, branch, loop, loop][kind]

    parts = [block(3) for _ in range(2)]

    def program(x):
        tables = [local_table(5), local_table(7, 6), local_table(4, (2, 5))]
        set_row(tables[1], x[0], x[1] * np.arange(6.0))
        return np.array(functools.reduce(lambda v, part: part(v, tables), parts, list(x))), *tables

    return program


def whole_numbers(*shape):
    return np.random.default_rng(0).integers(-1, 7, shape).astype(float)


@pytest.mark.parametrize("seed", range(6))
def test_random_programs(run, seed):
    assert_agree(run, random_program(seed), whole_numbers(21, 4))


@pytest.mark.parametrize("way", [runs.single, runs.batch])
def test_tables_and_products_in_float32(way):
    in_float32 = functools.partial(way, dtype="float32")
    for seed in range(4):
        assert_agree(in_float32, random_program(seed), whole_numbers(21, 4), tolerance=1e-6)
    assert_agree(in_float32, regulated, *systems(9, 14, 7), tolerance=1e-4)
    assert_agree(in_float32, products, *np.random.default_rng(0).normal(size=(2, 9, 10, 10)), tolerance=1e-4)


@pytest.mark.parametrize("seed", range(6, 30))
def test_random_programs_in_the_lanes_of_a_single_call(seed):
    program, states = random_program(seed), whole_numbers(4, 4)

    def in_lanes(_, states):
        values, *tables = program(np.array([tr.spread(list(column)) for column in states.T]))
        results = [values, *map(np.asarray, tables)]
        return [np.array([[tr.lane(x, i) for x in result.flat] for i in range(4)]) for result in results]

    actual = Compiled(in_lanes, None, [Argument("states", (4, 4))])(states)
    for result, expected in zip(actual, one_by_one(program, states), strict=True):
        np.testing.assert_array_equal(result, expected.reshape(4, -1))


def tree(points):
    """Joins each point to its nearest earlier one. Then sums each one's depth, by a stack of children."""
    count, nodes = len(points), local_table(2000, 3)
    parents, stack = local_table(count), local_table(count, 2)

    def add(_, n):
        def nearer(best, i):
            gap = row(nodes, i) - new
            return tr.where(tr.less(gap @ gap, best[1]), np.array([i, gap @ gap]), best), None, False

        new = row(points, n)
        set_row(parents, n, scan(nearer, np.array([-1.0, 1e30]), n)[0][0])
        set_row(nodes, n, new)
        return None, None, False

    def visit(state, _):
        top, total = state
        node, depth = row(stack, top - 1)

        def push(top):
            set_row(stack, top, [child[0], depth + 1])
            return top + 1

        def consider(top, i):
            child[0] = i
            return when(tr.equal(row(parents, i), node), push, top), None, False

        child = [0.0]
        top = scan(consider, top - 1, count)[0]
        return (top, total + depth), None, tr.equal(top, 0.0)

    scan(add, None, count)
    return parents, scan(visit, (1.0, 0.0), np.inf)[0][1]


def test_a_tree_search_matches_scipy(run):
    clouds = np.random.default_rng(0).normal(size=(7, 40, 3))
    for points, parents, total in zip(clouds, *run(tree, clouds), strict=True):
        expected, depths = [-1], [0]
        for n in range(1, len(points)):
            expected.append(scipy.spatial.KDTree(points[:n]).query(points[n])[1])
            depths.append(depths[expected[-1]] + 1)
        assert (parents.tolist(), total) == (expected, sum(depths))


def systems(count, states, inputs):
    rng = np.random.default_rng(1)
    A, B = rng.normal(size=(count, states, states)) / states**0.5, rng.normal(size=(count, states, inputs))
    return A, B, np.array([np.eye(states)] * count), np.array([np.eye(inputs) + 0.1] * count)


def regulated(A, B, Q, R):
    gains, P = lqr_gains(A, B, Q, R, 50)
    return P, row(gains, 0), scan(lambda x, K: (A @ x + B @ (K @ x), None, False), np.ones(len(A)), gains)[0]


def test_a_riccati_sweep_converges_to_scipys_solution(run):
    matrices = systems(5, 14, 7)
    for A, B, Q, R, P, K, x in zip(*matrices, *run(regulated, *matrices), strict=True):
        expected = scipy.linalg.solve_discrete_are(A, B, Q, R)
        np.testing.assert_allclose(P, expected, atol=1e-9)
        np.testing.assert_allclose(K, -np.linalg.solve(R + B.T @ expected @ B, B.T @ expected @ A), atol=1e-9)
        np.testing.assert_allclose(x, regulated(A, B, Q, R)[2], rtol=1e-6, atol=1e-20)


def test_a_line_search_round_a_sweep_stops_for_each_state(run):
    def search(A, B, Q, R):
        costs = local_table(6)

        def attempt(weight, i):
            gains, P = lqr_gains(A, B, Q, weight * R, 4)
            set_row(costs, i, np.trace(P) + row(gains, i)[0, 0])
            return 0.3 * weight, None, tr.less(np.trace(P), 16.0)

        return scan(attempt, 30.0, 6)[0], costs

    matrices = systems(6, 9, 4)
    assert len(set(one_by_one(search, *matrices)[0])) > 1
    assert_agree(run, search, *matrices)


def products(a, b):
    """Factors that are arguments, slices, transposes, constants, computed, and other products."""
    constant = np.sin(np.arange(float(b.size))).reshape(b.shape)
    first = a @ b
    return (
        first,
        b.T @ a.T,
        (a * a)[::-1] @ constant,
        a.T @ first,
        first[1:] @ (b + 1).T,
        np.dot(a[:, 1:], b[1:]),
    )


@pytest.mark.parametrize("cpu", ["host", "baseline"])
@pytest.mark.parametrize("shape", [(9, 8, 9), (7, 19, 5), (6, 6, 21)])
def test_products_of_any_shape_and_layout(monkeypatch, cpu, shape):
    monkeypatch.setenv("ARMWRIGHT_CPU", cpu)
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(5, *shape[:2])), rng.normal(size=(5, *shape[1:]))
    for run in runs.single, runs.in_dirty_scratch:
        assert_agree(run, products, *factors)


@needs("gcc")
def test_products_in_single_precision_c():
    factors = np.random.default_rng(0).normal(size=(2, 2, 9, 9))
    assert_agree(functools.partial(runs.c, precision=FLOAT), products, *factors, tolerance=1e-4)


def operations(function, *shapes):
    program = tr.trace(function, [Argument("x", shape) for shape in shapes])
    return [node.op for node in program.nodes(program.root)]


def test_only_a_large_dense_product_is_one_node():
    assert operations(lambda a: a @ a, (12, 12)).count("product") == 1
    assert "mul" not in operations(lambda a: a @ a, (12, 12))
    assert "product" not in operations(lambda a: a @ a, (6, 6))
    assert set(operations(lambda a: a @ np.eye(12)[::-1], (12, 12))) == {"input"}


def test_a_state_in_memory_is_read_before_it_is_overwritten(run):
    def function(a, count):
        def step(state, i):
            x, y = state
            rolled = np.array([row(x, i + k) for k in (3, 0, 1, 2, 4, 6, 5, 8, 7)])
            return (rolled + 0.1 * (a @ y), x.T + 0.1 * (a @ x)), None, False

        return scan(step, (a, a.T), count[0])[0]

    assert_agree(run, function, np.random.default_rng(0).normal(size=(4, 9, 9)), np.arange(4.0)[:, None])


def test_any_index_is_clipped_and_an_unwritten_row_is_zero(run):
    def function(x):
        table = local_table(6, 2)
        index = tr.where(tr.less(100.0, x[0]), x[1] * np.inf, x[0])  # NaN, or either infinity
        set_row(table, index, [1.0, 2.0])
        return table, row(table, index), row(table, x[1])

    states = np.array([[-3, 5], [2.9, 3], [4, 5], [5, 0], [99, 9], [101, 0], [101, 1], [101, -1]], float)
    with np.errstate(invalid="ignore"):
        tables, written, _ = run(function, states)
        assert_agree(run, function, states)
    assert tables[:, :, 0].argmax(axis=1).tolist() == [0, 2, 4, 5, 5, 0, 5, 0]
    assert (written == [1.0, 2.0]).all() and (tables.sum(axis=(1, 2)) == 3.0).all()


def test_a_branch_runs_once_whatever_its_condition(run):
    def function(x):
        calls = local_table(1)
        when(x[0], lambda _: set_row(calls, 0, row(calls, 0) + 1.0), None)
        return calls

    assert run(function, np.array([[0.0], [3.0], [-1.0]]))[0].tolist() == [[0], [1], [1]]


def test_a_lane_that_is_switched_off_does_not_wait_for_its_own_writes():
    def function(x):
        left = local_table(1)
        set_row(left, 0, x[0])

        def count_down(steps, _):
            set_row(left, 0, row(left, 0) - 1.0)
            return steps + 1.0, None, tr.less_equal(row(left, 0), 0.0)

        return when(tr.less(x[0], 5.0), lambda steps: scan(count_down, steps, np.inf)[0], 0.0)

    assert runs.batch(function, np.array([[2.0], [9.0], [3.0]]))[0].tolist() == [2, 0, 3]


def big(_, x):
    table = local_table(2_000_000, 8)
    scan(lambda _, i: (set_row(table, i * x[1], x[0] + i), None, False), None, 2000)
    return scan(lambda total, i: (total + row(table, i * x[1])[7], None, False), 0.0, 2000)[0]


def test_threads_have_memory_of_their_own_that_is_not_on_the_stack():
    compiled = Compiled(big, None, [Argument("x", (2,))])
    assert compiled(np.array([0.0, 1000.0])) == 1999 * 1000
    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(lambda x: compiled(np.array([x, 3.0])), np.arange(200.0)))
    assert totals == list(2000 * np.arange(200.0) + 1999 * 1000)


def test_a_returned_table_must_be_finite():
    def function(x):
        table = local_table(37)
        set_row(table, x[0], 1.0 / x[1])
        return table

    for run in runs.single, runs.batch:
        with pytest.raises(aw.InputError, match="not finite"):
            run(function, np.array([[3.0, 1.0], [36.0, 0.0]]))


def test_a_large_argument_must_be_finite():
    values = np.ones((3, 301))
    values[1, 300] = np.inf
    for run in runs.single, runs.batch:
        with pytest.raises(aw.InputError, match=r"300\] is inf"):
            run(lambda x: row(x, x[0]), values)


@pytest.mark.parametrize("precision", [DOUBLE, FLOAT])
def test_nvrtc_compiles_tables_and_products(precision):
    pytest.importorskip("cuda.bindings")

    def function(points, a):
        return tree(points), a @ np.ones((9, 9)), row([1.0, -np.inf, np.nan], a[0, 0])

    program = tr.trace(function, [Argument("points", (10, 3)), Argument("a", (9, 9))])
    assert NVRTC(kernel_source(program, 2, precision).text, 90).startswith(b"\x7fELF")


@pytest.mark.parametrize("states", [1, 8])
def test_the_code_compiles_for_avx512_and_calls_nothing(states):
    target = jit.Target("x86_64-unknown-linux-gnu", "x86-64-v4", "", 8)
    program = tr.trace(lambda *x: lqr_gains(*x, 3), arguments_of(systems(1, 9, 4)))
    with jit.compile_lock:
        assert "call" not in target.machine().emit_assembly(jit.parse(emit(program, states, 8).ir, target))


def test_the_digest_covers_tables_and_the_order_of_reads_and_writes():
    def function(x, rows=5, size=2, early=False, value=1.0, constant=2.0, turned=False, column=0):
        table = local_table(rows, size)
        before = row(table, x[0, 0])
        set_row(table, x[0, 1], value)
        found = before if early else row(table, x[0, 0])
        looked_up = row(np.append(np.zeros(5000), [constant, 0.0]), x[0, 2]) + row(x[:, column], x[0, 3])
        return found[0] + looked_up + ((x.T if turned else x) @ x)[0, 0]

    changes = [{"rows": 6}, {"size": 3}, {"early": True}, {"value": 2.0}, {"constant": 3.0}, {"turned": True}]
    programs = [functools.partial(function, **change) for change in ({}, {}, {"column": 1}, *changes)]
    digests = [digest(tr.trace(program, [Argument("x", (9, 9))])) for program in programs]
    assert digests[0] == digests[1] and len(set(digests)) == len(digests) - 1


def leaked(x, use):
    made = []
    scan(lambda _, i: (made.extend([local_table(3), x[0] + i]), None, False), None, 3)
    return use(*made)


def differing(x):
    set_row(table := local_table(2), tr.spread([0, 1]), x[0])
    return table


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: local_table(10**12), "rows must be a whole number"),
        (lambda x: local_table(0), "rows must be a whole number"),
        (lambda x: [local_table(1 << 20, 9), local_table(1 << 20, 9)], "at most 16,777,216"),
        (lambda x: local_table(2, (100, 100)), "Use more rows"),
        (lambda x: local_table(x[0]), "most rows that it can need"),
        (lambda x: set_row(np.zeros(3), x[0], 1.0), "local_table"),
        (lambda x: set_row(x, 0, 1.0), "local_table"),
        (lambda x: set_row(local_table(3, 3), 0, x), r"shape \(3,\), not \(2,\)"),
        (lambda x: local_table(3).__setitem__(0, 1.0), "set_row"),
        (lambda x: np.array(local_table(5000)), "cannot become an array"),
        (lambda x: row(local_table(3), x), "one number"),
        (lambda x: row(np.zeros((0, 2)), x[0]), "at least one row"),
        (lambda x: row(np.zeros(3_000_000), x[0]), "at most 2,000,000"),
        (lambda x: scan(lambda t, i: (t, None, False), local_table(3), 2), "part of a loop's state"),
        (lambda x: scan(lambda t, i: (t, i, False), None, 2), "local_table"),
        (lambda x: scan(lambda t, i: (t, None, False), None, (x, local_table(3))), "one length"),
        (lambda x: leaked(x, lambda table, _: row(table, 0)), "used after it"),
        (lambda x: leaked(x, lambda table, _: table), "used after it"),
        (lambda x: leaked(x, lambda _, value: value * value), "used after it"),
        (lambda x: leaked(x, lambda _, value: set_row(local_table(1), 0, value)), "used after it"),
        (lambda x: jacobian(lambda y: set_row(local_table(2), 0, y[0]), x), "cannot be differentiated"),
        (differing, "differs between lanes"),
    ],
)
def test_misuse_is_explained(function, message):
    with pytest.raises(aw.InputError, match=message):
        runs.single(function, np.ones((1, 2)))


def test_a_table_does_not_outlive_its_call():
    kept = []
    tr.trace(lambda: kept.append(local_table(2)), [])
    for use in lambda: row(kept[0], 0), lambda: set_row(kept[0], 0, 1.0):
        with pytest.raises(aw.InputError, match="lasts for one call"):
            tr.trace(use, [])


def test_c_refuses_more_than_its_stack_can_hold():
    with pytest.raises(aw.InputError, match="128,000,000 bytes"):
        runs.c(lambda x: big(None, x), np.ones((1, 2)))


def test_a_large_kernel_has_each_output_of_a_loop_ready_before_it(monkeypatch):
    """Even one that never changes, and whose only other use comes after the loop."""

    def outputs(_, x, rows):
        product = x[0] * x[1]
        total, each = scan(lambda total, step: (total + step, (product, x[2]), False), 0.0, rows)
        return *each, (total + product) * x[2]

    monkeypatch.setattr("armwright.backends.llvm.emit._MOST_NODES_UNCUT", 0)
    compiled = Compiled(outputs, None, [Argument("x", (3,)), Argument("rows", (), table=True)])
    assert np.hstack(compiled([2.0, 3.0, 4.0], np.ones(2))).tolist() == [6, 6, 4, 4, 32]
