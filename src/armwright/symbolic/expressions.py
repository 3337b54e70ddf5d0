"""A traced graph in SymPy: operation for operation, or as closed forms such as 2 l1 l2 m2 cos(q2).

For closed forms the graph is run on polynomials in its inputs and in exp(± i angle). Every trigonometric
identity is then plain cancellation, which takes milliseconds where `sympy.trigsimp` takes minutes.
"""

from __future__ import annotations

import collections
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import sympy

from armwright.trace import Expr, Scalar

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "neg": operator.neg,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
}
_OPERATIONS = _ARITHMETIC | {"sin": sympy.sin, "cos": sympy.cos, "sqrt": sympy.sqrt, "div": operator.truediv}
_LONGEST_LINE = 12  # operations in one assignment
Key = TypeVar("Key", bound=Hashable)
Term = tuple[complex, float]  # a coefficient, and the size of all that was summed into it

_BASE = 64  # a monomial is one integer, whose signed digits are its exponents, so that products add them
_CANCELLED = 1e-13
_MOST_TERMS_FACTORED = 8


def number(x: float, denominator: int = 1) -> Any:
    """An exact fraction if it is one of that denominator but for rounding, so that 1.0·x is x."""
    rounded = float(f"{x:.14g}")
    return sympy.Rational(rounded) if (rounded * denominator).is_integer() else sympy.Float(rounded)


def expression(x: Scalar, inputs: Mapping[int, Any]) -> Any:
    """A small piece of the graph, written out. `inputs` has the symbol of each input node, by number."""
    if not isinstance(x, Expr):
        return number(x)
    return (
        inputs[x.number] if x.op == "input" else _OPERATIONS[x.op](*(expression(a, inputs) for a in x.args))
    )


def run(nodes: Sequence[Expr], results: Sequence[Scalar], leaf: Callable[[Scalar], Any]) -> list[Any]:
    """The results in another arithmetic, whose constants, inputs, sines and cosines `leaf` gives."""
    values: dict[int, Any] = {}

    def value(x: Scalar) -> Any:
        return values[x.number] if isinstance(x, Expr) else leaf(x)

    for node in nodes:
        function = _ARITHMETIC.get(node.op)
        values[node.number] = function(*map(value, node.args)) if function else leaf(node)
    return list(map(value, results))


def assignments(
    nodes: Sequence[Expr], results: Sequence[Scalar], inputs: Mapping[int, Any]
) -> tuple[list[tuple[Any, Any]], list[Any]]:
    """A new symbol and its value for all that is used twice or grows long; then the results in those."""
    operands = (x for node in nodes for x in node.args)
    uses = collections.Counter(x.number for x in (*operands, *results) if isinstance(x, Expr))
    negated = collections.Counter[int]()  # a sign is not worth a line, so its uses count for its operand
    for node in nodes:
        if node.op == "neg":
            negated[node.args[0].number] += uses[node.number] - 1  # type: ignore[union-attr]
    values, sizes, lines = dict(inputs), collections.Counter[int](), list[tuple[Any, Any]]()

    def value(x: Scalar) -> Any:
        return values[x.number] if isinstance(x, Expr) else number(x)

    for node in nodes:
        if node.op == "input":
            continue
        values[node.number] = _OPERATIONS[node.op](*map(value, node.args))
        sizes[node.number] = 1 + sum(sizes[x.number] for x in node.args if isinstance(x, Expr))
        shared = uses[node.number] + negated[node.number] > 1
        if node.op != "neg" and (shared or sizes[node.number] >= _LONGEST_LINE):
            lines.append((sympy.Symbol(f"x{len(lines) + 1}"), values[node.number]))
            values[node.number], sizes[node.number] = lines[-1][0], 0
    return lines, list(map(value, results))


class _Polynomial:
    def __init__(self, terms: dict[int, Term]) -> None:
        self.terms = terms

    def __neg__(self) -> _Polynomial:
        return _Polynomial({key: (-x, size) for key, (x, size) in self.terms.items()})

    def __add__(self, other: _Polynomial) -> _Polynomial:
        return _Polynomial(_collect(other.terms.items(), dict(self.terms)))

    def __sub__(self, other: _Polynomial) -> _Polynomial:
        return self + -other

    def __mul__(self, other: _Polynomial) -> _Polynomial:
        pairs = itertools.product(self.terms.items(), other.terms.items())
        return _Polynomial(_collect(((i + j, (x * y, a * b)) for (i, (x, a)), (j, (y, b)) in pairs), {}))


def _collect(terms: Iterable[tuple[Key, Term]], total: dict[Key, Term]) -> dict[Key, Term]:
    """Add like terms into `total`, and drop those that cancel but for rounding."""
    for key, term in terms:
        if (old := total.get(key)) is None:
            total[key] = term
        elif abs(x := old[0] + term[0]) > _CANCELLED * (size := old[1] + term[1]):
            total[key] = x, size
        else:
            del total[key]
    return total


def closed_forms(
    nodes: Sequence[Expr],
    results: Sequence[Scalar],
    inputs: Mapping[int, Any],
    groups: Mapping[Any, int],
    *,
    fractions: bool,
) -> list[Any]:
    """`inputs` has the symbol of each input node. With `fractions`, a half is 1/2 and not 0.5.

    The angles of coordinates in one of the `groups` combine, as in cos(q1 + q2).
    """
    symbols = list(inputs.values())
    angles = {node.number: expression(node.args[0], inputs) for node in nodes if node.op in ("sin", "cos")}
    distinct = list(dict.fromkeys(angles.values()))
    keys = {variable: _BASE**place for place, variable in enumerate([*symbols, *enumerate(distinct)])}

    def leaf(x: Scalar) -> _Polynomial:
        if not isinstance(x, Expr):
            return _Polynomial({0: (x, abs(x))} if x else {})
        if x.op == "input":
            return _Polynomial({keys[inputs[x.number]]: (1.0, 1.0)})
        key = keys[distinct.index(angles[x.number]), angles[x.number]]
        half = 0.5 if x.op == "cos" else -0.5j
        return _Polynomial({key: (half, 0.5), -key: (half.conjugate(), 0.5)})

    writer = _TrigonometricForm(
        symbols, distinct, [groups[next(iter(angle.free_symbols))] for angle in distinct], fractions
    )
    return [writer.write(polynomial) for polynomial in run(nodes, results, leaf)]


class _TrigonometricForm:
    """Takes a polynomial back to sines and cosines."""

    def __init__(self, symbols: list[Any], angles: list[Any], groups: list[int], fractions: bool) -> None:
        self._symbols, self._angles, self._groups = symbols, angles, groups
        self._denominator = 16 if fractions else 1
        self._span = _BASE ** len(symbols)
        self._waves: dict[int, list[tuple[complex, Any]]] = {}
        self._monomials: dict[int, Any] = {}

    def write(self, polynomial: _Polynomial) -> Any:
        real = _collect(
            (
                ((wave, key % self._span), (part, size))
                for key, (x, size) in polynomial.terms.items()
                for factor, wave in self._expand(key // self._span)
                if abs(part := (x * factor).real) > _CANCELLED * size
            ),
            {},
        )
        amplitudes = defaultdict(list)
        for (wave, key), (x, _) in real.items():
            amplitudes[wave].append(number(x.real, self._denominator) * self._monomial(key))
        return sympy.Add(*(_sum(terms) * wave for wave, terms in amplitudes.items()))

    def _monomial(self, key: int) -> Any:
        if key not in self._monomials:
            powers = zip(self._symbols, _digits(key), strict=False)
            self._monomials[key] = sympy.Mul(*(symbol**power for symbol, power in powers if power))
        return self._monomials[key]

    def _expand(self, key: int) -> list[tuple[complex, Any]]:
        """exp(i Σ k angle), as the product over the groups of cos θ + i sin θ."""
        if key not in self._waves:
            sums: dict[int, Any] = defaultdict(int)
            for angle, group, multiple in zip(self._angles, self._groups, _digits(key), strict=False):
                sums[group] += multiple * angle
            choices = [[(1, sympy.cos(total)), (1j, sympy.sin(total))] for total in sums.values()]
            self._waves[key] = []
            for picks in itertools.product(*choices):
                factor, wave = sympy.Mul(*(function for _, function in picks)).as_coeff_Mul()
                self._waves[key].append((math.prod(unit for unit, _ in picks) * float(factor), wave))
        return self._waves[key]


def _digits(key: int) -> Iterable[int]:
    while key:
        digit = (key + _BASE // 2) % _BASE - _BASE // 2
        yield digit
        key = (key - digit) // _BASE


def _sum(terms: list[Any]) -> Any:
    total = sympy.Add(*terms)
    return sympy.factor_terms(total) if 1 < len(terms) <= _MOST_TERMS_FACTORED else total
