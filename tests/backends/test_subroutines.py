"""Calls between kernels, float32 tables, and branches that skip their work."""

import numpy as np
import pytest

import armwright as aw
from armwright.backends import Compiled
from armwright.trace import Argument, either, length, local_table, row, scan, set_row, trace, when

TABLES = [Argument.float32_table(name, 2) for name in "ab"]


def total(_, x, weights, a, b):
    table = either(x[0] > 0, a, b)

    def add(sums, i):
        return sums + row(table, i) * row(weights, i), None, False

    return scan(add, x, length(weights))[0], length(a)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_subroutine_gives_what_its_function_does(dtype):
    callee = Compiled(
        total, None, [Argument("x", (2,)), Argument("weights", (), table=True), *TABLES], dtype=dtype
    )

    def twice(run, x, a, b):
        y, rows = run(x, np.array([x[1], 2.0, 3.0]), a, b)
        return run(-y, np.array([rows]), a, b)[0]

    caller = Compiled(
        lambda _, *given: twice(callee.subroutine, *given), None, [Argument("x", (2,)), *TABLES]
    )
    a, b = np.arange(4, dtype=np.float32).reshape(2, 2), np.arange(10, 20, dtype=np.float32).reshape(5, 2)
    for x in np.array([[1.0, 0.5], [-1.0, 4.0]]):
        expected = twice(lambda *given: total(None, *given), x, a, b)
        for given in (a, b), (a.astype(float), np.asfortranarray(b)):
            np.testing.assert_array_equal(caller(x, *given), expected)
    for bad in a[:0], a[:, :1], a[None]:
        with pytest.raises(aw.InputError, match="a must"):
            caller(np.ones(2), bad, b)


def test_a_branch_that_does_not_hoist_keeps_its_work_inside():
    def scope_of_sine(hoist):
        program = trace(lambda x: when(x > 0, lambda y: y + np.sin(x), x, hoist=hoist), [Argument("x", ())])
        return next(node.scope.depth for node in program.live if node.op == "sin")

    assert (scope_of_sine(True), scope_of_sine(False)) == (0, 1)
    again = Compiled(
        lambda _, x: when(x > 0, lambda y: y + x * x, x, hoist=False) + x * x, None, [Argument("x", ())]
    )
    np.testing.assert_array_equal(again(np.array([-2.0, 3.0])), [2, 21])


def test_a_value_that_was_read_outlasts_a_write_to_its_row():
    def swap(_, x):
        table = local_table(2, 2, cleared=False)
        set_row(table, 0, x)
        before = row(table, x[0] - 9)
        scan(lambda _, i: (set_row(table, 0, row(table, 0) + before), None, False), None, 3)
        return np.append(before, row(table, 0))

    np.testing.assert_array_equal(
        Compiled(swap, None, [Argument("x", (2,))])(np.array([1.0, 2])), [1, 2, 4, 8]
    )
