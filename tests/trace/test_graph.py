from dataclasses import dataclass

import numpy as np
import pytest

import armwright as aw
from armwright.trace import Argument, clip, cos, scan, sin, trace, where
from armwright.trace.trees import as_vector, flatten, from_vector, unflatten


def operations(function):
    program = trace(lambda x: function(*x), [Argument("x", (2,))])
    return sorted(node.op for node in program.nodes(program.root) if node.op != "input")


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda a, b: 0.0 * a + 1.0 * b - 0.0, []),
        (lambda a, b: (a + b) - (b + a), []),
        (lambda a, b: (a * b, b * a, -a * -b), ["mul"]),
        (lambda a, b: (a - b) + (b - a), []),
        (lambda a, b: a + -1.0 * b, ["sub"]),
        (lambda a, b: (cos(-a), cos(a)), ["cos"]),
        (lambda a, b: [sin(a) * b, a][1], []),
        (lambda a, b: where(True, a, b / a), []),
        (lambda a, b: clip(a, -np.inf, np.inf), []),
    ],
)
def test_zeros_ones_signs_and_repeats_fold_away(function, expected):
    assert operations(function) == expected


def test_a_loop_keeps_only_the_state_that_a_result_needs():
    def step(state, _):
        unused, wanted, feeding = state
        return (sin(unused), wanted + feeding, 2.0 * feeding), None, False

    program = trace(lambda x: scan(step, (x, x, x), 3)[0][1], [Argument("x", ())])
    operations = [node.op for node in program.live]
    assert "sin" not in operations and operations.count("carry") == 2


def test_the_constant_one_is_not_confused_with_node_one():
    assert operations(lambda a, b: (a + b, a + 1.0)) == ["add", "add"]


@pytest.mark.parametrize(
    "function", [lambda a, b: a if a > b else b, lambda a, b: float(a), lambda a, b: max(a, b)]
)
def test_deciding_on_a_traced_value_points_to_where(function):
    with pytest.raises(aw.InputError, match="where"):
        operations(function)


def test_trees_come_apart_and_go_together():
    @dataclass(frozen=True)
    class Pair:
        left: object
        right: object

    tree = {"a": Pair(np.eye(2), None), "b": [1.5, ("name", 3)]}
    leaves, structure = flatten(tree, static_integers=True)
    assert len(leaves) == 2
    assert unflatten(structure, [7.0, 8.0]) == {"a": Pair(7.0, None), "b": [8.0, ("name", 3)]}
    assert as_vector(from_vector(tree, 2 * as_vector(tree))).tolist() == [2, 0, 0, 2, 3, 6]
