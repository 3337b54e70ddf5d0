"""A traced program as the body of a C function. It needs <math.h>, and nothing else.

Operations keep the order and grouping of the graph. Nothing is checked for NaN here, but a table's index is
clipped to its rows whatever it holds. Local names are one of c, i, n, r, s and v, followed by digits.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from armwright.backends.c.precision import DOUBLE, Precision
from armwright.errors import InputError
from armwright.trace import Expr, Program
from armwright.trace.graph import CONDITIONS, Operand, Scope
from armwright.trace.program import Result, operands

# How tightly an expression binds, loosest first.
_CHOICE, _LOGIC, _COMPARISON, _SUM, _PRODUCT, _UNARY, _ATOM = range(7)
_INFIX = {
    "add": ("+", _SUM),
    "sub": ("-", _SUM),
    "mul": ("*", _PRODUCT),
    "div": ("/", _PRODUCT),
    "lt": ("<", _COMPARISON),
    "le": ("<=", _COMPARISON),
    "eq": ("==", _COMPARISON),
}
_LOGICAL = {"and": "&&", "or": "||"}
_FUNCTIONS = {"abs": "fabs", "round": "rint"} | {f: f for f in ("sqrt", "sin", "cos", "atan2", "exp", "log")}
_LONGEST_INLINED = 56  # characters; a longer expression gets a name
_INDENT = "    "


@dataclass(frozen=True)
class Slot:
    """Where the numbers of an argument or a result are. Each field is a C expression."""

    name: str  # an array or pointer, whose elements are in C order
    rows: str = ""  # how many rows a table has
    stride: str = ""  # from one element to the next, where they are not adjacent
    scalar: bool = False  # `name` is the one number itself

    def element(self, index: int | str) -> str:
        if self.scalar:
            return self.name
        return f"{self.name}[({index}) * {self.stride}]" if self.stride else f"{self.name}[{index}]"


def statements(
    program: Program, arguments: Sequence[Slot], results: Sequence[Slot], precision: Precision = DOUBLE
) -> list[str]:
    """The lines that compute `program`, given a slot for each of its arguments and results.

    A result may share memory with an argument, unless it is written row by row in a loop.
    """
    return _Writer(program, arguments, results, precision).body()


class _Text(NamedTuple):
    code: str
    binding: int = _ATOM
    truth: bool = False  # its C type is int

    def bound(self, binding: int) -> str:
        """In parentheses, if it binds more loosely than that."""
        return self.code if self.binding >= binding else f"({self.code})"


class _Writer:
    def __init__(
        self, program: Program, arguments: Sequence[Slot], results: Sequence[Slot], precision: Precision
    ) -> None:
        self.program, self.arguments, self.precision = program, arguments, precision
        self.results = list(zip(program.results, results, strict=True))
        self.texts: dict[int, _Text] = {}
        self.names: Counter[str] = Counter()
        self.carried: dict[int, list[str]] = {}  # each loop's variables
        self.uses: Counter[int] = Counter()
        self.named: set[int] = set()  # nodes that need a variable however few their uses
        for node in self._all_nodes(program.root):
            used = [x for x in operands(node) if isinstance(x, Expr)]
            self.uses.update(x.number for x in used)
            self.named.update(x.number for x in used if x.scope is not node.scope and x.op != "input")
        for result in program.results:
            self.named.update(x.number for x in result.values if isinstance(x, Expr))

    def body(self) -> list[str]:
        return [*self._scope(self.program.root), *self._stores(None, "")]

    def _all_nodes(self, scope: Scope) -> Iterator[Expr]:
        for node in self.program.nodes(scope):
            yield node
            if node.op == "loop":
                yield from self._all_nodes(node.detail.body)

    def _fresh(self, letter: str) -> str:
        self.names[letter] += 1
        return f"{letter}{self.names[letter]}"

    # Statements

    def _scope(self, scope: Scope) -> Iterator[str]:
        unread = self._only_witnessed(scope)
        for node in self.program.nodes(scope):
            if node.op == "loop":
                yield from self._loop(node)
            elif node.op == "row":
                name, size = self._fresh("r"), self.program.arguments[node.detail].size
                self.texts[node.number] = _Text(name)
                start = self._clipped(node.args[0], self._length(node.detail))
                yield f"const long {name} = {start} * {size};"
            elif node.op not in ("step", "carry"):  # their loop defines these
                text = self._expression(node)
                if self._needs_name(node, text):
                    name = self._fresh("c" if text.truth else "v")
                    yield f"const {'int' if text.truth else self.precision.name} {name} = {text.code};"
                    text = _Text(name, truth=text.truth)
                self.texts[node.number] = text
                if node.number in unread:
                    yield f"(void){text.bound(_UNARY)};"

    def _only_witnessed(self, scope: Scope) -> set[int]:
        """A stack's witness is for back ends that cannot look at the result; compilers call it unused."""
        witnesses = [result.series.witness for result, _ in self.results if result.series]
        return {x.number for x in witnesses if isinstance(x, Expr) and x.scope is scope}

    def _needs_name(self, node: Expr, text: _Text) -> bool:
        if node.number in self.named:
            return True
        if node.op in ("input", "result") or (node.op == "neg" and " " not in text.code):
            return False
        return self.uses[node.number] > 1 or len(text.code) > _LONGEST_INLINED

    def _loop(self, node: Expr) -> Iterator[str]:
        loop, real, step = node.detail, self.precision.name, self._fresh("i")
        names = self.carried[node.number] = [self._fresh("s") for _ in loop.carried]
        self.texts[loop.body.nodes[0].number] = _Text(f"({real}){step}", _UNARY)
        for name, variable, first in zip(names, loop.carried, loop.initial, strict=True):
            self.texts[variable.number] = _Text(name)
            yield f"{real} {name} = {self._real(first).code};"
        yield f"for (long {step} = 0; ({real}){step} < {self._real(loop.count).bound(_SUM)}; ++{step}) {{"

        body = [*self._scope(loop.body), *self._stores(node, step)]
        # Every new value, and the stop, is computed before any variable changes.
        news = [self._fresh("n") for _ in names]
        body += [f"const {real} {n} = {self._real(x).code};" for n, x in zip(news, loop.updated, strict=True)]
        assignments = [f"{name} = {new};" for name, new in zip(names, news, strict=True)]
        if isinstance(loop.stop, Expr) or loop.stop:
            stop = self._fresh("c")
            body += [f"const int {stop} = {self._truth(loop.stop).code};"]
            assignments += [f"if ({stop}) break;"]
        yield from (_INDENT + line for line in body + assignments)
        yield "}"
        yield from (f"(void){name};" for name in names)

    def _stores(self, loop: Expr | None, step: str) -> Iterator[str]:
        """Of the results that this loop writes a row of; with no loop, of all the others."""
        for result, slot in self.results:
            if (result.series.loop if result.series else None) is not loop:
                continue
            start = ""
            if loop is not None:
                start = self._fresh("r")
                yield f"const long {start} = {self._row_of(result, step)} * {len(result.values)};"
                yield from [] if result.values else [f"(void){start};"]
            for i, value in enumerate(result.values):
                yield f"{slot.element(f'{start} + {i}' if start else i)} = {self._real(value).code};"

    def _row_of(self, result: Result, step: str) -> str:
        if result.series is None or result.series.table is not None:
            return step
        return self._clipped(result.series.index, self.precision.literal(result.shape[0]))

    def _clipped(self, index: Operand, count: str) -> str:
        """A whole number from 0 to count - 1. fmax gives 0 for a NaN."""
        f, literal = self.precision.suffix, self.precision.literal
        return f"(long)fmin{f}(fmax{f}({self._real(index).code}, {literal(0)}), {count} - {literal(1)})"

    def _length(self, argument: int) -> str:
        return f"({self.precision.name})({self.arguments[argument].rows})"

    # Expressions

    def _real(self, value: Operand) -> _Text:
        if not isinstance(value, Expr):
            code = self.precision.literal(value)
            return _Text(code, _UNARY if code.startswith("-") else _ATOM)
        text = self.texts[value.number]
        return _Text(f"({self.precision.name}){text.bound(_ATOM)}", _UNARY) if text.truth else text

    def _truth(self, value: Operand) -> _Text:
        if not isinstance(value, Expr):
            return _Text(str(int(bool(value))), truth=True)
        text = self.texts[value.number]
        zero = self.precision.literal(0.0)
        return text if text.truth else _Text(f"{text.bound(_SUM)} != {zero}", _COMPARISON, truth=True)

    def _expression(self, node: Expr) -> _Text:
        op, args = node.op, node.args
        if op in _INFIX:
            symbol, binding = _INFIX[op]
            left, right = self._real(args[0]).bound(max(binding, _SUM)), self._real(args[1])
            return _Text(f"{left} {symbol} {right.bound(binding + 1)}", binding, op in CONDITIONS)
        if op in _FUNCTIONS:
            listed = ", ".join(self._real(x).code for x in args)
            return _Text(f"{_FUNCTIONS[op]}{self.precision.suffix}({listed})")
        if op in _LOGICAL:
            return _Text(
                f" {_LOGICAL[op]} ".join(self._truth(x).bound(_COMPARISON) for x in args), _LOGIC, True
            )
        match op:
            case "neg":
                return _Text(f"-{self._real(args[0]).bound(_ATOM)}", _UNARY)
            case "not":
                return _Text(f"!{self._truth(args[0]).bound(_ATOM)}", _UNARY, truth=True)
            case "where":
                yes, no = (self._real(x).bound(_SUM) for x in args[1:])
                return _Text(f"{self._truth(args[0]).bound(_LOGIC)} ? {yes} : {no}", _CHOICE)
            case "input":
                return _Text(self.arguments[node.detail[0]].element(node.detail[1]))
            case "length":
                return _Text(self._length(node.detail), _UNARY)
            case "element" if isinstance(row := args[0], Expr):
                return _Text(self.arguments[row.detail].element(f"{self._real(row).code} + {node.detail}"))
            case "result" if isinstance(loop := args[0], Expr):
                return _Text(self.carried[loop.number][node.detail])
            case "any":  # of the one lane that there is
                return self._truth(args[0])
            case "lane":
                return self._real(args[0])
        raise InputError(f"The operation {op!r} has no form in C, which has no SIMD lanes to spread over.")
