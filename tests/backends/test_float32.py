"""Kernels that compute in float32, against NumPy and Pinocchio in float64."""

import numpy as np
import pytest
from support import Reference, assert_close, random_urdf

import armwright as aw
from armwright import trace as tr
from armwright.backends import Compiled
from armwright.backends.llvm import jit
from armwright.backends.llvm.emit import emit
from armwright.mechanics.dynamics import coriolis_matrix, inverse_dynamics
from armwright.trace import Argument

RNG = np.random.default_rng(0)


@pytest.fixture(params=["host", "baseline"], autouse=True)
def cpu(request, monkeypatch):
    monkeypatch.setenv("ARMWRIGHT_CPU", request.param)


def both_ways(function, x, context=None, table=False):
    shape = x.shape[2 if table else 1 :]
    compiled = Compiled(function, context, [Argument("x", shape, table)], dtype="float32")
    together = compiled(x)
    assert together.dtype == float
    np.testing.assert_allclose([compiled(state) for state in x[:20]], together[:20], rtol=1e-6, atol=1e-6)
    return together


def test_it_computes_in_float32():
    assert both_ways(lambda _, x: (x + 1.0) - 1.0, np.array([1e-9, 0.5])).tolist() == [0.0, 0.5]


@pytest.mark.parametrize(
    ("ours", "theirs", "x", "absolute"),
    [
        (tr.sin, np.sin, np.linspace(-3000, 3000, 20001), 1.2e-7),
        (tr.cos, np.cos, np.linspace(-7, 7, 20001), 1.2e-7),
        (tr.exp, np.exp, np.linspace(-120, 88, 20001), 1e-44),
        (tr.log, np.log, np.geomspace(1e-44, 1e38, 20001), 0),
        (tr.rint, np.rint, np.linspace(-100, 100, 801), 0),
        (lambda x: tr.atan2(x, 1 - x), lambda x: np.arctan2(x, 1 - x), np.linspace(-9, 9, 20001), 0),
    ],
)
def test_elementary_functions_are_right_to_rounding(ours, theirs, x, absolute):
    x = x.astype(np.float32).astype(float)
    np.testing.assert_allclose(both_ways(lambda _, x: ours(x), x), theirs(x), rtol=3e-7, atol=absolute)


@pytest.mark.parametrize("size", [1, 3, 8, 9, 17, 150])
def test_every_row_length_reaches_the_right_place(size):
    x = RNG.integers(-99, 99, (19, size)).astype(float)
    found = both_ways(lambda _, x: np.concatenate([x[::-1], np.zeros(20), [2.5]]), x)
    assert np.array_equal(found, np.hstack([x[:, ::-1], np.zeros((19, 20)), np.full((19, 1), 2.5)]))


def test_tables_and_the_outputs_of_a_loop():
    def running(lookup, rows):
        def add(total, x):
            total = total + x + tr.row(lookup, x[0]) + tr.row(np.arange(20.0), x[1])
            return total, total, tr.less(150.0, total[0])

        return tr.scan(add, np.zeros(3), rows)[1]

    lookup, tables = tr.Rows(RNG.integers(0, 9, (12, 3)) * 1.0), RNG.integers(0, 15, (11, 9, 3)) * 1.0
    for found, rows in zip(both_ways(running, tables, lookup, table=True), tables, strict=True):
        expected = running(lookup, rows)
        assert np.array_equal(found, np.pad(expected, ((0, 9 - len(expected)), (0, 0))))


def test_dynamics_match_pinocchio():
    text = random_urdf(2, 7)
    robot = aw.load(text)
    reference, states = Reference(text, robot.joint_names), RNG.normal(size=(33, 3, robot.dof))
    found = both_ways(lambda model, x: inverse_dynamics(model, *x) / 100, states, robot.model)
    assert_close(100 * found, [reference.inverse_dynamics(*x) for x in states], 2e-6)
    for layout in "loop", "direct":
        found = both_ways(
            lambda m, x, layout=layout: coriolis_matrix(m, x[0], x[1] / 9, layout), states, robot.model
        )
        assert_close(found, robot.coriolis_matrix(states[:, 0], states[:, 1] / 9), 2e-6)


def test_what_float32_cannot_hold_is_refused():
    sine = Compiled(lambda _, x: tr.sin(x), None, [Argument("x", ())], dtype="float32")
    for x, cause in (2e6, "not finite"), ([0.0, 1e39], r"1e\+39 \(row 1"):
        with pytest.raises(aw.InputError, match=cause):
            sine(x)
    with pytest.raises(aw.InputError, match="Unknown dtype 'float16'"):
        Compiled(np.sin, None, [], dtype="float16")


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        (jit.Target("x86_64-unknown-linux-gnu", "x86-64-v4", "", 8), "ps\t%zmm"),
        (jit.Target("aarch64-unknown-linux-gnu", "generic", "+neon", 2), ".4s"),
    ],
)
def test_a_batch_fills_the_widest_vectors(target, instruction):
    model, narrow = aw.two_link().model, target.in_float32()
    program = tr.trace(lambda x: inverse_dynamics(model, *x), [Argument("x", (3, 2))])
    source = emit(program, narrow.vector_width, narrow.vector_width, narrow.real)
    with jit.compile_lock:
        code = target.machine().emit_assembly(jit.parse(source.ir, target))
    assert instruction in code
    assert "call" not in code and "\tbl\t" not in code
