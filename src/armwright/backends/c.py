"""A traced program as the body of a C function. It needs <math.h>, and nothing else.

Operations keep the order and grouping of the graph. Nothing is checked for NaN here, but a table's index is
clipped to its rows whatever it holds. Local names are one of c, i, n, r, s and v, followed by digits.
Blocks are local arrays, so the code allocates nothing, and threads share nothing.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from armwright.backends.precision import DOUBLE, Precision
from armwright.errors import InputError
from armwright.trace import Expr, Program
from armwright.trace.blocks import STORED, Strided, size_of, touches_local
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
_CONSTANTS_IN_A_LINE = 4
_MOST_SUMS = 16  # of a product, at a time
MOST_STACK_BYTES = 256 * 1024  # of blocks; half of the stack that macOS gives a thread, or CUDA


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

    def stores(self, start: str, values: Sequence[str]) -> list[str]:
        """The lines that write a run of elements, from the first or from the one that `start` numbers."""
        return [f"{self.element(f'{start} + {i}' if start else i)} = {x};" for i, x in enumerate(values)]

    def filled(self, counter: str, count: int, value: str) -> list[str]:
        """The lines that write every element, given its `value` in terms of its number, `counter`."""
        return repeated(counter, count, [f"{self.element(counter)} = {value};"])


def statements(
    program: Program,
    arguments: Sequence[Slot],
    results: Sequence[Slot],
    precision: Precision = DOUBLE,
    wanted: str = "",
) -> list[str]:
    """The lines that compute `program`, given a slot for each of its arguments and results.

    A result may share memory with an argument, unless it is written row by row in a loop.
    Where the C condition `wanted` is false, loops whose length depends on the numbers take no step.
    """
    return _Writer(program, arguments, results, precision, wanted).body()


class _Text(NamedTuple):
    code: str
    binding: int = _ATOM
    truth: bool = False  # its C type is int

    def bound(self, binding: int) -> str:
        """In parentheses, if it binds more loosely than that."""
        return self.code if self.binding >= binding else f"({self.code})"


def repeated(name: str, count: int, body: Sequence[str]) -> list[str]:
    return [f"for (long {name} = 0; {name} < {count}; ++{name}) {{", *(_INDENT + line for line in body), "}"]


class _Writer:
    def __init__(
        self,
        program: Program,
        arguments: Sequence[Slot],
        results: Sequence[Slot],
        precision: Precision,
        wanted: str,
    ) -> None:
        self.program, self.arguments, self.precision = program, arguments, precision
        self.guard = f"{wanted} && " if wanted else ""
        self.results = list(zip(program.results, results, strict=True))
        self.texts: dict[int, _Text] = {}
        self.names: Counter[str] = Counter()
        self.carried: dict[int, list[str]] = {}  # each loop's variables
        self.uses: Counter[int] = Counter()
        self.named: set[int] = set()  # nodes that need a variable however few their uses
        self.blocks: dict[int, Slot] = {}
        self.marks: dict[int, str] = {}  # the last initialised row of each local block
        self.steps: dict[int, str] = {}  # each `step` node as an integer
        # These flags are for back ends that cannot look at a stack of rows; C compilers call them unused.
        flags = [result.series.finiteness_flag for result in program.results if result.series]
        self.unread = {x.number for x in flags if isinstance(x, Expr)}
        self.stack_bytes = 0
        for node in program.live:
            if node.op in STORED:
                self.stack_bytes += size_of(node) * precision.dtype().nbytes
            elif node.op == "element" and touches_local(node.args[0]):  # type: ignore[arg-type]
                self.named.add(node.number)  # it is read before any later write
            used = [x for x in operands(node) if isinstance(x, Expr)]
            self.uses.update(x.number for x in used)
            self.named.update(x.number for x in used if x.scope is not node.scope and x.op != "input")
        for result in program.results:
            self.named.update(x.number for x in result.values if isinstance(x, Expr))

    def body(self) -> list[str]:
        if self.stack_bytes > MOST_STACK_BYTES:
            raise InputError(
                f"The local tables and matrices need {self.stack_bytes:,} bytes. In C and on a GPU they are "
                f"on the stack, which is allowed {MOST_STACK_BYTES:,}. Use fewer rows, or single precision."
            )
        remark = [f"/* Arrays take {self.stack_bytes} bytes of stack. */"] if self.stack_bytes else []
        return [*remark, *self._scope(self.program.root), *self._stores(None, "")]

    def _fresh(self, letter: str) -> str:
        self.names[letter] += 1
        return f"{letter}{self.names[letter]}"

    # Statements

    def _scope(self, scope: Scope) -> Iterator[str]:
        for node in self.program.nodes(scope):
            if node.op == "argument":
                self.blocks[node.number] = self.arguments[node.detail]
            elif node.op in ("loop", "constants", "pack", "product", "local", "row", "write"):
                yield from getattr(self, f"_{node.op}")(node)
            elif node.op not in ("step", "carry"):  # their loop defines these
                text = self._expression(node)
                if self._needs_name(node, text):
                    name = self._fresh("c" if text.truth else "v")
                    yield f"const {'int' if text.truth else self.precision.name} {name} = {text.code};"
                    text = _Text(name, truth=text.truth)
                self.texts[node.number] = text
                if node.number in self.unread:
                    yield f"(void){text.bound(_UNARY)};"

    def _needs_name(self, node: Expr, text: _Text) -> bool:
        if node.number in self.named:
            return True
        if node.op in ("input", "result") or (node.op == "neg" and " " not in text.code):
            return False
        return self.uses[node.number] > 1 or len(text.code) > _LONGEST_INLINED

    def _loop(self, node: Expr) -> Iterator[str]:
        loop, real, step = node.detail, self.precision.name, self._fresh("i")
        names = self.carried[node.number] = [self._fresh("s") for _ in loop.carried]
        self.steps[loop.body.nodes[0].number] = step
        self.texts[loop.body.nodes[0].number] = _Text(f"({real}){step}", _UNARY)
        for name, variable, first in zip(names, loop.carried, loop.initial, strict=True):
            self.texts[variable.number] = _Text(name)
            yield f"{real} {name} = {self._real(first).code};"
        guard = self.guard if isinstance(loop.count, Expr) or isinstance(loop.stop, Expr) else ""
        more = f"{guard}({real}){step} < {self._real(loop.count).bound(_SUM)}"
        yield f"for (long {step} = 0; {more}; ++{step}) {{"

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
            if result.local is not None:
                n, block, size = self._fresh("i"), self._block(result.local), result.local.detail[1]
                known, zero = f"{n} < ({self.marks[result.local.number]} + 1) * {size}", self._real(0.0).code
                yield from slot.filled(n, size_of(result.local), f"{known} ? {block.element(n)} : {zero}")
            start = ""
            if loop is not None:
                start = self._fresh("r")
                yield f"const long {start} = {self._row_of(result, step)} * {len(result.values)};"
                yield from [] if result.values else [f"(void){start};"]
            yield from slot.stores(start, [self._real(value).code for value in result.values])

    def _row_of(self, result: Result, step: str) -> str:
        if result.series is None or result.table is not None:
            return step
        return self._row_number(result.series.index, result.shape[0] - 1)

    # Blocks

    def _block(self, node: Any) -> Slot:
        return self.blocks[node.number]

    def _declared(self, node: Expr, size: int) -> str:
        self.blocks[node.number] = Slot(name := self._fresh("v"))
        return f"{self.precision.name} {name}[{size}]"

    def _constants(self, node: Expr) -> Iterator[str]:
        numbers = list(map(self.precision.literal, np.frombuffer(node.detail).tolist()))
        yield f"static const {self._declared(node, len(numbers))} = {{"
        for start in range(0, len(numbers), _CONSTANTS_IN_A_LINE):
            yield f"{_INDENT}{', '.join(numbers[start : start + _CONSTANTS_IN_A_LINE])},"
        yield "};"

    def _pack(self, node: Expr) -> Iterator[str]:
        yield f"{self._declared(node, size_of(node))};"
        yield from (
            f"{self._block(node).element(i)} = {self._real(x).code};" for i, x in enumerate(node.args)
        )

    def _product(self, node: Expr) -> Iterator[str]:
        """A run of one row at a time. Its sums are variables, which compilers keep in vector registers."""
        yield f"{self._declared(node, size_of(node))};"
        shape, real, i, k = node.detail, self.precision.name, self._fresh("i"), self._fresh("i")

        def entry(block: Operand, layout: Strided, row: str, column: str | int) -> str:
            start = layout.start + (column * layout.across if isinstance(column, int) else 0)
            along = f" + {column} * {layout.across}" if isinstance(column, str) else ""
            return self._block(block).element(f"{row} * {layout.down}{along}{f' + {start}' if start else ''}")

        for first in range(0, shape.columns, _MOST_SUMS):
            sums = {j: self._fresh("s") for j in range(first, min(first + _MOST_SUMS, shape.columns))}
            left, result = self._fresh("v"), Strided(0, shape.columns, 1)
            step = [f"const {real} {left} = {entry(node.args[0], shape.left, i, k)};"]
            step += [f"{s} += {left} * {entry(node.args[1], shape.right, k, j)};" for j, s in sums.items()]
            run = [f"{real} {s} = {self._real(0.0).code};" for s in sums.values()]
            run += repeated(k, shape.inner, step)
            run += [f"{entry(node, result, i, j)} = {s};" for j, s in sums.items()]
            yield from repeated(i, shape.rows, run)

    def _local(self, node: Expr) -> Iterator[str]:
        """Rows up to the mark are initialised. Later ones read as the marked one, which is kept all zeros."""
        mark = self.marks[node.number] = self._fresh("n")
        yield f"{self._declared(node, size_of(node))};"
        yield f"long {mark} = 0;"
        yield from self._cleared(node)

    def _cleared(self, block: Expr) -> list[str]:
        i, size = self._fresh("i"), block.detail[1]
        place = self._block(block).element(f"{self.marks[block.number]} * {size} + {i}")
        return repeated(i, size, [f"{place} = {self._real(0.0).code};"])

    def _row(self, node: Expr) -> Iterator[str]:
        block: Any = node.args[0]
        (rows, stride), name, index = node.detail, self._fresh("r"), node.args[1]
        last = self.marks.get(block.number) or (rows - 1 if rows else f"{self._block(block).rows} - 1")
        self.blocks[node.number], self.texts[node.number] = self._block(block), _Text(name)
        yield f"const long {name} = {self._row_number(index, last)} * {stride};"

    def _write(self, node: Expr) -> Iterator[str]:
        block: Any = node.args[0]
        (rows, size, _), mark, name = block.detail, self.marks[block.number], self._fresh("r")
        yield f"const long {name} = {self._row_number(node.args[1], rows - 1)};"
        yield f"while ({mark} <= {name} && {mark} < {rows - 1}) {{"
        yield f"{_INDENT}++{mark};"
        yield from (_INDENT + line for line in self._cleared(block))
        yield "}"
        for i, value in enumerate(node.args[2:]):
            yield f"{self._block(block).element(f'{name} * {size} + {i}')} = {self._real(value).code};"

    def _row_number(self, index: Operand, last: int | str) -> str:
        """A whole number from 0 to `last`. fmax gives 0 for a NaN."""
        if isinstance(index, Expr) and (step := self.steps.get(index.number)):
            return f"({step} < {last} ? {step} : {last})"
        f, real = self.precision.suffix, self.precision.name
        return f"(long)fmin{f}(fmax{f}({self._real(index).code}, {self._real(0.0).code}), ({real})({last}))"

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
                return _Text(f"({self.precision.name})({self.arguments[node.detail].rows})", _UNARY)
            case "element" if isinstance(source := args[0], Expr):
                start = f"{self._real(source).code} + " if source.op == "row" else ""
                return _Text(self._block(source).element(f"{start}{node.detail}"))
            case "result" if isinstance(loop := args[0], Expr):
                return _Text(self.carried[loop.number][node.detail])
            case "any":  # of the one lane that there is
                return self._truth(args[0])
            case "lane":
                return self._real(args[0])
        raise InputError(f"The operation {op!r} has no form in C, which has no SIMD lanes to spread over.")
