import numpy as np
import pytest
from c_support import library, needs, pointer

from armwright import trace as tr
from armwright.backends.c import Slot, statements
from armwright.backends.precision import DOUBLE, FLOAT
from armwright.errors import InputError
from armwright.trace import Argument
from armwright.trace.graph import OPERATIONS, apply
from armwright.trace.stacks import stack_rows
from armwright.trace.trees import flatten

pytestmark = needs("gcc")


def in_c(folder, function, values, tables=(), precision=DOUBLE):
    """The leaves of `function(*values)`, computed by C."""
    values = [np.array(x, precision.dtype) for x in values]
    arguments = [Argument(f"a{i}", x.shape[i in tables :], table=i in tables) for i, x in enumerate(values)]
    program = tr.trace(function, arguments)
    inputs = [
        Slot(a.name, rows=str(len(x)) if a.table else "") for a, x in zip(arguments, values, strict=True)
    ]
    outputs = [Slot(f"out{i}") for i in range(len(program.results))]
    parameters = ", ".join(f"{precision.name} *{slot.name}" for slot in inputs + outputs)
    body = "\n".join(statements(program, inputs, outputs, precision))
    (folder / "f.c").write_text(f"#include <math.h>\nvoid f({parameters}) {{\n{body}\n}}\n")
    rows = [
        (len(values[r.series.table]),) if r.series and r.series.table is not None else ()
        for r in program.results
    ]
    results = [np.zeros(n + r.shape, precision.dtype) for n, r in zip(rows, program.results, strict=True)]
    library(folder / "f.c").f(*map(pointer, values + results))
    return results


def assert_same(folder, function, values, tables=(), precision=DOUBLE):
    expected = flatten(function(*map(np.array, values)))[0]
    tolerance = 1e-13 if precision is DOUBLE else 1e-4
    for actual, wanted in zip(in_c(folder, function, values, tables, precision), expected, strict=True):
        np.testing.assert_allclose(actual, np.asarray(wanted, float), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("precision", [DOUBLE, FLOAT])
def test_every_operation_on_numbers_and_conditions(tmp_path, precision):
    def function(x):
        pool = [x[0], x[1], x[2], x[3], apply("lt", x[0], x[1]), apply("neg", x[1])]
        counts = {op: getattr(meaning, "nin", 3) for op, meaning in OPERATIONS.items()}
        return np.array([apply(op, *np.roll(pool, i)[:n]) for op, n in counts.items() for i in range(6)])

    assert_same(tmp_path, function, [[0.3, 2.5, -1.5, 0.7]], precision=precision)


@pytest.mark.parametrize("seed", range(5))
def test_nested_expressions_keep_their_grouping(tmp_path, seed):
    def function(x):
        rng = np.random.default_rng(seed)
        ops = ["add", "sub", "mul", "neg", "abs", "lt", "le", "and", "or", "not", "where", "div"]

        def tree(depth):
            if depth == 0:
                return x[rng.integers(len(x))] if rng.random() < 0.8 else rng.normal()
            op = rng.choice(ops)
            args = [tree(rng.integers(depth)) for _ in range(getattr(OPERATIONS[op], "nin", 3))]
            return apply(op, args[0], args[1] + 9.0) if op == "div" else apply(op, *args)

        return np.array([tree(6) for _ in range(150)])

    assert_same(tmp_path, function, [np.random.default_rng(seed).normal(size=40)])


def test_loops_nest_stop_and_swap_their_state(tmp_path):
    def function(x):
        def outer(carry, i):
            a, b, _ = carry
            inner, _ = tr.scan(lambda total, j: (total + j * a, None, j >= i), 0.0, 10)
            return (b, a, inner), None, inner > x[2]

        return tr.scan(outer, (x[0], x[1], 0.0), 20)[0], tr.when(x[0] > 5, lambda y: y + 1, x[1])

    assert_same(tmp_path, function, [[1.0, 2.0, 25.0]])


def test_tables_are_scanned_and_their_indices_clipped(tmp_path):
    def function(table, index):
        total, sums = tr.scan(lambda s, row: (s + row, s + row, False), np.zeros(2), table)
        return total, sums, np.array([tr.row(table, i) for i in index]), tr.length(table)

    table = np.arange(8.0).reshape(4, 2)
    assert_same(tmp_path, function, [table, [-3.0, 2.0, 1e30]], tables=[0])
    (tmp_path / "nan").mkdir()
    (first,) = in_c(tmp_path / "nan", lambda t, i: tr.row(t, i[0]), [table, [np.nan]], tables=[0])
    assert list(first) == [0.0, 1.0]


@pytest.mark.parametrize("layout", ["unrolled", "direct", "loop"])
def test_stacks(tmp_path, layout):
    assert_same(tmp_path, lambda x: stack_rows(lambda e: x * (e @ x) + e, 3, layout), [[1.0, 2.0, 3.0]])


def test_lanes_are_refused(tmp_path):
    with pytest.raises(InputError, match="lanes"):
        in_c(tmp_path, lambda x: tr.lane(tr.spread([x[0], x[1]]), 0), [[1.0, 2.0]])


def test_constants_survive_single_precision():
    spelt = [FLOAT.literal(x) for x in (0.1, -1e300, 1e-300, 0.0, np.inf, np.nan)]
    assert spelt == ["0.1f", "-3.4028235e+38f", "1.1754944e-38f", "0.0f", "INFINITY", "NAN"]
    assert float(DOUBLE.literal(np.pi)) == np.pi
