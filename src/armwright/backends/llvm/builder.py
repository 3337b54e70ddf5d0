"""Writes LLVM IR as text, which is several times quicker than llvmlite's object model."""

from __future__ import annotations

import functools
import itertools
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from armwright.backends.precision import FLOAT
from armwright.values import Array

_INTRINSIC_SUFFIX = {"double": "f64", "float": "f32", "i32": "i32", "i64": "i64", "i1": "i1"}
_ALIGN = {"i8": 1, "i16": 1, "i32": 4, "float": 4}  # bytes; 8 for the rest
SIZES = {"double": 8, "float": 4}  # bytes


class Value(NamedTuple):
    """A register or constant: a scalar, or a vector of `width` lanes."""

    text: str
    kind: str = "double"  # or float, i1, i64, ptr
    width: int = 1

    @property
    def type(self) -> str:
        return vector_type(self.kind, self.width)

    def __str__(self) -> str:
        text, kind, width = self
        return f"{kind} {text}" if width == 1 else f"<{width} x {kind}> {text}"


_value = functools.partial(tuple.__new__, Value)  # twice as fast as its constructor


def vector_type(kind: str, width: int) -> str:
    return kind if width == 1 else f"<{width} x {kind}>"


def constant(number: float, kind: str = "double", width: int = 1) -> Value:
    if kind in SIZES:  # LLVM spells a float as the double of the same value
        text = "0x" + struct.pack(">d", FLOAT.nearest(number) if kind == "float" else number).hex()
    elif kind == "ptr":
        text = f"inttoptr (i64 {number} to ptr)"
    else:
        text = str(bool(number)).lower() if kind == "i1" else str(int(number))
    return _value((text if width == 1 else f"splat ({kind} {text})", kind, width))


class Builder:
    """The body of one function. Operands may be Python numbers, and scalars widen to match vectors."""

    def __init__(self, real: str = "double") -> None:
        self.real, self.real_size = real, SIZES[real]  # the type of the program's numbers, and its bytes
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.block = "entry"
        self._numbers = itertools.count()

    def name(self, stem: str = "v") -> str:
        return f"{stem}{next(self._numbers)}"

    def emit(self, instruction: str, kind: str = "double", width: int = 1) -> Value:
        register = f"%v{next(self._numbers)}"
        self.lines.append(f"{register} = {instruction}")
        return _value((register, kind, width))

    # Types

    def convert(self, value: Any, kind: str, width: int = 1) -> Value:
        """`value` as that kind, and at least that wide."""
        if type(value) is not Value:
            return constant(value, kind, width)
        if value.kind != kind:
            if kind == "i1":
                value = self.compare("une", value, 0.0)
            elif value.kind == "i1":
                value = self.select(value, 1, 0, kind)
            elif value.kind in SIZES and kind in SIZES:
                value = self.cast("fpext" if kind == "double" else "fptrunc", value, kind)
            else:
                value = self.cast("sitofp" if kind in SIZES else "fptosi", value, kind)
        if value.width >= width:
            return value
        first = self.emit(f"insertelement {vector_type(kind, width)} poison, {value}, i64 0", kind, width)
        return self.shuffle(first, first, [0] * width)

    def cast(self, how: str, value: Value, kind: str) -> Value:
        return self.emit(f"{how} {value} to {vector_type(kind, value.width)}", kind, value.width)

    def matched(self, values: Sequence[Any], kind: str) -> list[Value]:
        width = max([value.width for value in values if type(value) is Value], default=1)
        return [self.convert(value, kind, width) for value in values]

    # Arithmetic

    def binary(self, instruction: str, a: Any, b: Any, kind: str = "") -> Value:
        kind = kind or self.real
        if type(a) is not Value or a.kind != kind:
            a, b = self.matched((a, b), kind)
        elif type(b) is not Value:  # most operands need no matching, which is slow
            b = constant(b, kind, a.width)
        elif b.kind != kind or b.width != a.width:
            a, b = self.matched((a, b), kind)
        return self.emit(f"{instruction} {a} , {b.text}", a.kind, a.width)

    def add(self, a: Any, b: Any) -> Value:
        return self.binary("fadd contract", a, b)  # `contract` allows fused multiply-add, and nothing else

    def sub(self, a: Any, b: Any) -> Value:
        return self.binary("fsub contract", a, b)

    def mul(self, a: Any, b: Any) -> Value:
        return self.binary("fmul contract", a, b)

    def div(self, a: Any, b: Any) -> Value:
        return self.binary("fdiv", a, b)

    def neg(self, a: Any) -> Value:
        a = self.convert(a, self.real)
        return self.emit(f"fneg {a}", a.kind, a.width)

    def integer(self, instruction: str, a: Any, b: Any) -> Value:
        return self.binary(instruction, a, b, "i64")

    def logic(self, instruction: str, a: Any, b: Any) -> Value:
        return self.binary(instruction, a, b, "i1")

    def compare(self, predicate: str, a: Any, b: Any, kind: str = "") -> Value:
        instruction = "fcmp" if not kind or kind in SIZES else "icmp"
        return self.binary(f"{instruction} {predicate}", a, b, kind)._replace(kind="i1")

    def select(self, condition: Any, a: Any, b: Any, kind: str = "") -> Value:
        condition, kind = self.convert(condition, "i1"), kind or self.real
        a, b = self.matched((self.convert(a, kind, condition.width), b), kind)
        return self.emit(f"select {condition}, {a}, {b}", kind, a.width)

    def intrinsic(self, name: str, *values: Any, kind: str = "") -> Value:
        arguments = self.matched(values, kind := kind or self.real)
        first = arguments[0]
        lanes = f"v{first.width}" if first.width > 1 else ""
        callee = f"{first.type} @llvm.{name}.{lanes}{_INTRINSIC_SUFFIX[kind]}"
        self.declarations.add(f"declare {callee}({', '.join(a.type for a in arguments)})")
        return self.emit(f"call {callee}({', '.join(map(str, arguments))})", kind, first.width)

    # Lanes

    def shuffle(self, a: Value, b: Value, picks: Sequence[int]) -> Value:
        mask = ", ".join(f"i32 {pick}" for pick in picks)
        return self.emit(f"shufflevector {a}, {b}, <{len(picks)} x i32> <{mask}>", a.kind, len(picks))

    def pack(self, scalars: Sequence[Any], width: int) -> Value:
        """Scalars side by side in a vector; spare lanes are 0."""
        if width == 1:
            return self.convert(scalars[0], self.real)
        vector = constant(0.0, self.real, width)
        for i, scalar in enumerate(scalars):
            vector = self.emit(
                f"insertelement {vector}, {self.convert(scalar, self.real)}, i64 {i}", self.real, width
            )
        return vector

    def extract(self, vector: Value, index: Any) -> Value:
        if vector.width == 1:
            return vector
        return self.emit(f"extractelement {vector}, {self.convert(index, 'i64')}", vector.kind)

    def any(self, condition: Any) -> Value:
        mask = self.convert(condition, "i1")
        if mask.width == 1:
            return mask
        bits = self.emit(f"bitcast {mask} to i{mask.width}", f"i{mask.width}")
        return self.emit(f"icmp ne {bits}, 0", "i1")

    # Memory

    def offset(self, pointer: Value, size: Any) -> Value:
        """`pointer` plus `size` bytes."""
        if type(size) is int and size == 0:
            return pointer
        return self.emit(f"getelementptr i8, {pointer}, {self.convert(size, 'i64')}", "ptr")

    def load(self, pointer: Value, offset: Any = 0, kind: str = "double", width: int = 1) -> Value:
        source = self.offset(pointer, offset)
        return self.emit(
            f"load {vector_type(kind, width)}, {source}, align {_ALIGN.get(kind, 8)}", kind, width
        )

    def store(self, value: Value, pointer: Value, offset: Any = 0) -> None:
        self.lines.append(f"store {value}, {self.offset(pointer, offset)}, align {_ALIGN.get(value.kind, 8)}")

    def data(self, numbers: Array) -> Value:
        """A pointer to constants, which are doubles."""
        name, content = f"@{self.name('data')}", numbers.tobytes()
        text = "\\" + content.hex("\\")
        self.declarations.add(f'{name} = private constant [{len(content)} x i8] c"{text}", align 64')
        return Value(name, "ptr")

    def zero(self, pointer: Value, count: int, kind: str) -> None:
        """Clear `count` numbers, at least 16. Not by memset: llvmlite aborts on an outside symbol."""
        zeros, last = constant(0.0, kind, 16), SIZES[kind] * (count - 16)
        self.store(zeros, pointer)
        aligned = self.integer("and", self.integer("sub", 0, self.cast("ptrtoint", pointer, "i64")), 63)
        with self.each(-(-count // 16)) as i:  # whole cache lines, but for the ends
            start = self.integer("add", aligned, self.integer("mul", i, SIZES[kind] * 16))
            self.store(zeros, pointer, self.intrinsic("smin", start, last, kind="i64"))

    # Control flow

    def start(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self.block = block

    def branch(self, condition: Value, if_true: str, if_false: str) -> None:
        self.lines.append(f"br {condition}, label %{if_true}, label %{if_false}")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        then, after = self.name("then"), self.name("after")
        self.branch(condition, then, after)
        self.start(then)
        yield
        self.lines.append(f"br label %{after}")
        self.start(after)

    @contextmanager
    def each(self, count: Any) -> Iterator[Value]:
        """A loop from 0 up to `count`."""
        loop = Repeat(self, [constant(0, "i64")], self.compare("slt", 0, count, "i64"))
        yield loop.variables[0]
        following = self.integer("add", loop.variables[0], 1)
        loop.close([following], self.compare("slt", following, count, "i64"))

    def leave(self, value: Value) -> None:
        """Return `value`. What follows, up to the end of the enclosing `when`, is never run."""
        self.lines.append(f"ret {value}")
        self.start(self.name("unreached"))

    def function(self, signature: str) -> str:
        """The finished definition, with what it needs declared."""
        header = f'define {signature} nounwind "probe-stack"="inline-asm" #0 {{'  # see `jit.parse`
        return "\n".join([header, "entry:", *self.lines, "unreachable", "}", *sorted(self.declarations)])


class Repeat:
    """A do-while loop, entered if `condition` holds. Its `variables` start as `initial`."""

    def __init__(self, builder: Builder, initial: Sequence[Value], condition: Value | None = None) -> None:
        self._builder, self._initial, self._before = builder, initial, builder.block
        self._body, self._after = builder.name("body"), builder.name("after")
        builder.branch(condition or constant(True, "i1"), self._body, self._after)
        builder.start(self._body)
        self.variables = [Value("%" + builder.name(), value.kind, value.width) for value in initial]
        self._phis_at = len(builder.lines)
        builder.lines.append("")  # filled in by `close`, once the updates are known

    def close(self, updated: Sequence[Value], again: Value | None) -> list[Value]:
        """End the body, and return the variables' final values. With no `again`, it runs at most once."""
        b = self._builder
        phis = [
            f"phi {first.type} [{first.text}, %{self._before}], [{update.text}, %{b.block}]"
            for first, update in zip(self._initial, updated, strict=True)
        ]
        b.lines[self._phis_at] = "\n".join(
            f"{v.text} = {phi if again else phi[: phi.rindex(', [')]}"
            for v, phi in zip(self.variables, phis, strict=True)
        )
        if again:
            b.branch(again, self._body, self._after)
        else:
            b.lines.append(f"br label %{self._after}")
        b.start(self._after)
        return [b.emit(phi, v.kind, v.width) for v, phi in zip(self.variables, phis, strict=True)]
