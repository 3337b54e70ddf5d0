"""A traced program as one LLVM function:

    i64 kernel(Slot *slots, i64 count, byte *scratch)        Slot = {byte *data, i64 stride, i64 length}

There is a slot for each argument, then one for each result. `stride` is the bytes from one state to the
next, and `length` the rows of a table. The kernel returns the first state with a non-finite argument or
result, or -1. A single-call kernel handles one state; a batch kernel has one state in each SIMD lane.
`scratch` is the caller's, so threads share nothing. It holds a batch's transposed arguments and results, and
the program's blocks. A single call with no blocks needs none.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armwright.backends.llvm import elementary
from armwright.backends.llvm.builder import Builder, Repeat, Value, constant
from armwright.backends.llvm.memory import Block, Gathered, Local, each_run, multiply
from armwright.backends.llvm.schedule import TRANSCENDENTAL, Schedule
from armwright.backends.llvm.spills import Home, Spills
from armwright.backends.llvm.transpose import block_to_rows, rows_to_block, vectors_to_rows
from armwright.backends.llvm.vectorise import Vectoriser
from armwright.errors import InputError
from armwright.trace import Expr, Program
from armwright.trace.blocks import clipped, size_of
from armwright.trace.graph import Operand, Scope
from armwright.trace.loops import Loop

SLOT_SIZE = 24
_ALIGNMENT = 64  # bytes: a cache line, and the widest vector
_MOST_ZEROS_STORED_SINGLY = 16
_MOST_CHECKED_SINGLY = 128  # elements of an argument
_MOST_NODES_UNCUT = 25_000  # see `spills`; below this they cost more in running than they save in compiling
_NODES_PER_SEGMENT = 256
_NODES_PER_BLOCK = 2000  # in other kernels; LLVM's schedulers take time quadratic in a block's length
_MOST_CARRIED_IN_REGISTERS = 32
_WHOLE_IN_FLOAT32 = 1 << 24
_CHECK_SUMS = 4  # independent sums, so that the finiteness check is not one long chain

_INSTRUCTIONS: dict[str, Callable[..., Value]] = {
    "neg": Builder.neg,
    "add": Builder.add,
    "sub": Builder.sub,
    "mul": Builder.mul,
    "div": Builder.div,
    "abs": lambda b, x: b.intrinsic("fabs", x),
    "sqrt": lambda b, x: b.intrinsic("sqrt", x),
    "round": elementary.round_to_whole,
    "exp": elementary.exponential,
    "log": elementary.logarithm,
    "lt": lambda b, x, y: b.compare("olt", x, y),
    "le": lambda b, x, y: b.compare("ole", x, y),
    "eq": lambda b, x, y: b.compare("oeq", x, y),
    "and": lambda b, x, y: b.logic("and", x, y),
    "or": lambda b, x, y: b.logic("or", x, y),
    "not": lambda b, x: b.logic("xor", x, True),
    "where": Builder.select,
    "spread": lambda b, *scalars: b.pack(scalars, len(scalars)),
    "any": Builder.any,
}


@dataclass(frozen=True)
class Source:
    ir: str
    scratch_size: int  # bytes


def emit(program: Program, states: int, vector_width: int, real: str = "double") -> Source:
    """The kernel for `states` states at a time, on a CPU whose vectors hold `vector_width` numbers.

    It computes in the type `real`. Its arguments and results are doubles in either case.
    """
    return _Emitter(program, states, vector_width, real).source()


class _Emitter:
    def __init__(self, program: Program, states: int, vector_width: int, real: str) -> None:
        self.program, self.states, self.vector_width = program, states, vector_width
        self.schedule = Schedule(program, states)
        self.b = Builder(real)
        self.values: dict[Any, Any] = {}  # by node number, and by (family, arguments) for transcendentals
        self.scratch_size = 0
        self.scratch = Value("%scratch", "ptr")
        self.state_numbers: list[Value] = []  # of the states in the lanes
        self.blocks: dict[int, Block] = {}  # where each slot's elements are read or written
        self.stores: dict[int, list[tuple[int, int]]] = defaultdict(list)  # node -> (slot, element)
        self.check_sums: list[Any] = []
        self.results = dict(enumerate(program.results, start=len(program.arguments)))
        self.vectoriser = Vectoriser(self.b, self._value, vector_width)
        self.read_from: dict[int, list[int]] = defaultdict(list)  # block -> its rows' elements
        self.steps: dict[int, Value] = {}  # each `step` node as an integer
        self.reloaded: set[int] = set()  # elements of float32 tables, and of local ones that are not cleared
        self.lengths: dict[int, Value] = {}  # of the table arguments, by their blocks' numbers
        self.callees: dict[int, int] = {}  # where each subroutine's scratch starts, by its address
        self.active: Value | None = None  # the lanes that run this code, where that may not be all
        self.spills, self.is_large = Spills(self.b), len(program.live) > _MOST_NODES_UNCUT

    def source(self) -> Source:
        b = self.b
        if self.states > 1 or self.schedule.has_blocks:
            address = b.cast("ptrtoint", self.scratch, "i64")
            self.scratch = b.offset(
                self.scratch, b.integer("and", b.integer("sub", 0, address), _ALIGNMENT - 1)
            )
        self._prepare_blocks()
        if self.states == 1:
            b.leave(b.select(self._compute(), 0, -1, "i64"))
        else:
            self._batch_loop()
        self.spills.finish()
        ir = b.function("i64 @kernel(ptr noalias %slots, i64 %count, ptr noalias %scratch)")
        return Source(ir, self.scratch_size + _ALIGNMENT if self.scratch_size or self.states > 1 else 0)

    def _batch_loop(self) -> None:
        b, count = self.b, Value("%count", "i64")
        last = b.integer("sub", count, 1)
        loop = Repeat(b, [constant(0, "i64"), constant(-1, "i64")], b.compare("sgt", count, 0, "i64"))
        first = loop.variables[0]
        # Lanes past the end repeat the last state, so nothing needs a mask.
        numbers = (b.integer("add", first, lane) for lane in range(self.states))
        self.state_numbers = [b.intrinsic("smin", number, last, kind="i64") for number in numbers]
        failed = self._compute()
        culprit = constant(-1, "i64")
        for lane in reversed(range(self.states)):
            culprit = b.select(b.extract(failed, lane), self.state_numbers[lane], culprit, "i64")
        following = b.integer("add", first, self.states)
        again = b.logic("and", b.compare("slt", following, count, "i64"), b.compare("slt", culprit, 0, "i64"))
        b.leave(loop.close([following, culprit], again)[1])

    # Arguments and results

    def _slot(self, slot: int, field: int) -> Value:
        return self.b.load(Value("%slots", "ptr"), SLOT_SIZE * slot + 8 * field, "i64" if field else "ptr")

    def _rows(self, slot: int) -> list[Value]:
        """Where the data of each state in the lanes starts."""
        data = self._slot(slot, 0)
        if self.states == 1:
            return [data]
        stride = self._slot(slot, 1)
        return [self.b.offset(data, self.b.integer("mul", number, stride)) for number in self.state_numbers]

    def _new_block(self, size: int) -> Block:
        start = self.scratch_size
        self.scratch_size += self.b.real_size * self.states * size
        return Block(self.b, self.b.offset(self.scratch, start), self.states)

    def _callers(self, start: Value, *, float32: bool = False) -> Block:
        return Block(self.b, start, 1, "float" if float32 else "double")

    def _reserve(self, size: int) -> Value:
        """Bytes of scratch, from the start of a cache line."""
        start = self.scratch_size + -self.scratch_size % _ALIGNMENT
        self.scratch_size = start + size + -size % _ALIGNMENT
        return self.b.offset(self.scratch, start)

    def _prepare_blocks(self) -> None:
        """Find a home for each argument and result, and write the results' constant elements there."""
        for slot, argument in enumerate(self.program.arguments):
            in_place = self.states == 1 or argument.shared or argument.table
            self.blocks[slot] = (
                self._callers(self._slot(slot, 0), float32=argument.float32)
                if in_place
                else self._new_block(argument.size)
            )
        for slot, result in self.results.items():
            size = len(result.values)
            block = self.blocks[slot] = (
                self._callers(self._slot(slot, 0)) if self.states == 1 else self._new_block(size)
            )
            if result.series or result.boolean:
                continue
            zeros = {i for i, x in enumerate(result.values) if type(x) is not Expr and x == 0.0}
            if len(zeros) > _MOST_ZEROS_STORED_SINGLY:
                self.b.zero(block.start, self.states * size, block.kind)
            else:
                zeros.clear()
            for i, x in enumerate(result.values):
                if isinstance(x, Expr):
                    self.stores[x.number].append((slot, i))
                elif i not in zeros:
                    self._store(x + 0.0, block, i)  # + 0.0 turns -0.0 into 0.0

    def _store(self, value: Any, block: Block, element: int) -> None:
        if isinstance(value, Value) and value.width > self.states:
            raise InputError("A result differs between lanes: pick one with `lane`.")
        block.store(value, element)

    def _compute(self) -> Value:
        """Arguments in, results out. Returns which states have something non-finite."""
        b = self.b
        for slot, argument in enumerate(self.program.arguments):
            if not (argument.table or argument.shared):
                block = self.blocks[slot]
                if self.states > 1:
                    rows_to_block(b, self._rows(slot), argument.size, block.start)
                if argument.size > _MOST_CHECKED_SINGLY:
                    self._check(each_run(block, argument.size))
                else:
                    for i in range(argument.size):
                        self._check(block.load(i))
        self._scope(self.program.root)
        for slot, result in self.results.items():
            if result.boolean:
                rows = self._rows(slot)
                for i, x in enumerate(result.values):
                    truth = b.convert(self._value(x), "i1")
                    for lane, row in enumerate(rows):
                        b.store(b.cast("zext", b.extract(truth, lane), "i8"), row, i)
            elif result.local is not None:
                self._write_local(slot, self._value(result.local))
            elif result.series:
                if result.series.loop is None:
                    self._write_stack_rows(slot, result.series.index)
                if isinstance(flag := result.series.finiteness_flag, Expr) or flag:
                    self._check(self._value(flag))
            else:
                if not all(isinstance(x, Expr) or math.isfinite(x) for x in result.values):
                    self._check(math.nan)
                if self.states > 1:
                    block_to_rows(b, self.blocks[slot].start, len(result.values), self._rows(slot))
        total = constant(0.0, b.real, self.states)
        for check_sum in self.check_sums:
            total = b.add(total, check_sum)
        return b.compare("uno", total, 0.0)

    def _check(self, value: Any) -> None:
        """0·x is NaN exactly if x is not finite, and a sum keeps a NaN."""
        term = self.b.mul(value, 0.0)
        if len(self.check_sums) == _CHECK_SUMS:
            term = self.b.add(self.check_sums.pop(0), term)
        self.check_sums.append(term)

    # Nodes

    def _value(self, operand: Operand) -> Any:
        if not isinstance(operand, Expr):
            return operand
        if operand.number in self.reloaded and (place := self.vectoriser.places.get(operand.number)):
            return place[0].load(place[1])  # where it is used, so that it need not be spilled meanwhile
        value = self.values[operand.number]
        return self.spills.use(operand.number, value) if self.is_large else value

    def _scope(self, scope: Scope) -> None:
        groups = self.schedule.just_in_time(scope) if self.is_large else self.schedule.groups(scope)
        for done, group in enumerate(groups, start=1):
            if done % (_NODES_PER_SEGMENT if self.is_large else _NODES_PER_BLOCK) == 0:
                self._cut()
            node = group[0]
            if node.op in _INSTRUCTIONS:
                self.values[node.number] = _INSTRUCTIONS[node.op](self.b, *map(self._value, node.args))
            elif node.op in TRANSCENDENTAL:
                self._transcendental(group)
            elif node.op not in ("step", "carry"):  # their loop defines these
                self.values[node.number] = getattr(self, f"_{node.op}")(node)
            for node in group:
                if self.is_large:
                    self.spills.define(node.number, self.values[node.number])
                if node.number in self.stores:
                    self._check(value := self._value(node))
                    for slot, element in self.stores[node.number]:
                        self._store(value, self.blocks[slot], element)

    def _cut(self) -> None:
        """End a segment, by a branch that is never taken, which LLVM cannot know."""
        with self.b.when(self.b.compare("slt", Value("%count", "i64"), 0, "i64")):
            self.b.leave(constant(0, "i64"))
        self.spills.cut()

    def _transcendental(self, nodes: Sequence[Expr]) -> None:
        """One vector node, or scalar nodes of one family that go through vectors together."""
        b = self.b
        family = TRANSCENDENTAL[nodes[0].op]
        keys = [(family, *(x.number if type(x) is Expr else (x,) for x in node.args)) for node in nodes]
        operands = {key: node.args for key, node in zip(keys, nodes, strict=True)}
        # A sine and its cosine are computed together; they are in one scope, so either can be first.
        pending = [key for key in dict.fromkeys(keys) if key not in self.values]
        for start in range(0, len(pending), self.vector_width):
            together = pending[start : start + self.vector_width]
            width = 1 << (len(together) - 1).bit_length()
            columns = zip(*(map(self._value, operands[key]) for key in together), strict=True)
            arguments = [b.pack(column, width) for column in columns]
            if family == "sincos":
                vectors = dict(zip(("sin", "cos"), elementary.sine_and_cosine(b, *arguments), strict=True))
            else:
                vectors = {"atan2": elementary.arctangent(b, *b.matched(arguments, b.real))}
            for lane, key in enumerate(together):
                self.values[key] = {op: b.extract(v, lane) if width > 1 else v for op, v in vectors.items()}
        for node, key in zip(nodes, keys, strict=True):
            self.values[node.number] = self.values[key][node.op]

    def _input(self, node: Expr) -> Value:
        slot, element = node.detail
        return self._loaded(node, self.blocks[slot], element)

    def _loaded(self, node: Expr, block: Block, element: int) -> Value:
        self.vectoriser.places[node.number] = block, element
        return block.load(element)

    def _length(self, node: Expr) -> Value:
        return self.b.convert(self._slot(node.detail, 2), self.b.real)

    def _clipped_index(self, index: Any, count: Any) -> Value:
        """A traced index as an integer in [0, count), even if it is NaN."""
        b = self.b
        exact = isinstance(count, int) and count <= _WHOLE_IN_FLOAT32
        last = count - 1.0 if exact else 2.0**53
        index = b.select(b.compare("ogt", index, 0.0), index, 0.0)
        whole = b.convert(b.select(b.compare("olt", index, last), index, last), "i64")
        return whole if exact else b.intrinsic("smin", whole, b.integer("sub", count, 1), kind="i64")

    def _lane(self, node: Expr) -> Value:
        source, number = node.args
        if isinstance(source, Expr) and (place := self.vectoriser.places.get(source.number)):
            block, element = place  # memory still holds the vector, so only that lane is loaded
            lanes = replace(block.at(element), lanes=1)
            return lanes.load(self._row_number(number, block.lanes))
        vector = self._value(source)
        return self.b.extract(vector, self._row_number(number, vector.width))

    # Blocks

    def _argument(self, node: Expr) -> Block:
        self.lengths[node.number] = self._slot(node.detail, 2)
        return replace(self.blocks[node.detail], lanes=self.schedule.width(node))

    def _either(self, node: Expr) -> Block:
        condition, first, second = map(self._value, node.args)
        if condition.width > 1 or not first.kind == second.kind == "float":
            raise InputError("`either` takes two float32 tables, and one choice for all lanes.")
        one, other = (self.lengths[x.number] for x in node.args[1:] if isinstance(x, Expr))
        self.lengths[node.number] = self.b.select(condition, one, other, "i64")
        return replace(first, start=self.b.select(condition, first.start, second.start, "ptr"))

    def _call(self, node: Expr) -> Block:
        b, (callee, sizes), args = self.b, node.detail, iter(node.args)
        if self.states > 1 or self.schedule.width(node) > 1:
            raise InputError("A subroutine is called for one state, not for a batch or for lanes.")
        slots = self._reserve(SLOT_SIZE * (len(sizes) + len(callee.results)))
        for slot, (argument, size) in enumerate(zip(callee.arguments, sizes, strict=True)):
            given: list[Any] = [next(args) for _ in range(size)]
            if argument.float32:
                block, rows = self._value(given[0]), self.lengths[given[0].number]
            else:
                block, rows = self._callers(self._reserve(8 * size)), constant(size // argument.size, "i64")
                for i, x in enumerate(given):
                    block.store(self._value(x), i)
            b.store(block.start, slots, SLOT_SIZE * slot)
            b.store(rows, slots, SLOT_SIZE * slot + 16)
        results = self._callers(self._reserve(8 * sum(callee.results)))
        for slot, start in enumerate(itertools.accumulate(callee.results[:-1], initial=0), len(sizes)):
            b.store(results.at(start).start, slots, SLOT_SIZE * slot)
        if callee.address not in self.callees:
            self.callees[callee.address] = self.scratch_size
            self._reserve(callee.scratch_size + _ALIGNMENT)
        scratch = b.offset(self.scratch, self.callees[callee.address])
        b.emit(f"call i64 {constant(callee.address, 'ptr').text}({slots}, i64 1, {scratch})", "i64")
        return results

    def _constants(self, node: Expr) -> Block:
        return self._callers(self.b.data(np.frombuffer(node.detail)))

    def _room_for(self, node: Expr) -> Block:
        lanes = self.schedule.width(node)
        return Block(self.b, self._reserve(self.b.real_size * lanes * size_of(node)), lanes)

    def _pack(self, node: Expr) -> Block:
        if node.number in self.values:  # its loop keeps it
            return self.values[node.number]
        self.vectoriser.store(node.args, node.detail, block := self._room_for(node), node.scope)
        return block

    def _product(self, node: Expr) -> Block:
        left, right = map(self._value, node.args)
        multiply(left, right, result := self._room_for(node), node.detail, self.vector_width)
        return result

    def _local(self, node: Expr) -> Local:
        return Local(self._room_for(node), self._reserve(_ALIGNMENT), *node.detail)

    def _row_number(self, index: Operand, rows: int | Value) -> Value:
        b = self.b
        if isinstance(index, Expr) and index.number in self.steps:
            return b.intrinsic("smin", self.steps[index.number], b.integer("sub", rows, 1), kind="i64")
        if isinstance(rows, int) and not isinstance(index, Expr):
            return constant(clipped(index, rows), "i64")
        return self._clipped_index(self._value(index), rows)

    def _row(self, node: Expr) -> Block | Gathered:
        b, (rows, stride), width = self.b, node.detail, self.schedule.width(node)
        table: Any = node.args[0]
        source, slot = self._value(table), table.detail
        index = self._row_number(node.args[1], rows or self.lengths[table.number])
        if isinstance(source, Local):
            index, source = source.readable(index), source.block
        starts = b.integer("mul", index, stride)
        if not rows and self.states > 1 and width > 1 and source.kind == "double":  # transpose whole rows
            tables = self._rows(slot) if source.lanes > 1 else [source.start] * width
            places = [self._callers(table).at(b.extract(starts, i)).start for i, table in enumerate(tables)]
            rows_to_block(b, places, stride, (block := self._new_block(stride)).start)
            return block
        if index.width == 1:
            return source.at(starts)
        return Gathered([source.at(b.extract(starts, lane)) for lane in range(width)])

    def _element(self, node: Expr) -> Value:
        source: Any = node.args[0]
        row = self.values[source.number]
        if isinstance(row, Gathered):
            return row.load(node.detail)
        if source.op == "row":
            table = source.args[0]
            self.read_from[table.number].append(node.number)
            if row.stored_as == "float" or (table.op == "local" and not table.detail[2]):
                self.reloaded.add(node.number)
        return self._loaded(node, row, node.detail)

    def _forget(self, block: int) -> None:
        """A block is about to change, so what was read from it cannot be loaded again."""
        for number in self.read_from.pop(block, ()):
            del self.vectoriser.places[number]

    def _write(self, node: Expr) -> None:
        block: Any = node.args[0]
        table, values = self.values[block.number], node.args[2:]
        active = self.active if table.block.lanes > 1 else None
        index = self._row_number(node.args[1], table.rows)
        table.initialise(
            index if active is None or index.width == 1 else self.b.select(active, index, 0, "i64")
        )
        self._forget(block.number)
        if table.block.lanes == 1:
            self.vectoriser.store(values, node.detail, table.row(index), node.scope)
        else:
            table.write_lanes(index, list(map(self._value, values)), active)

    def _write_local(self, slot: int, table: Local) -> None:
        """As a result."""
        b, size = self.b, table.rows * table.size
        if table.block.lanes > self.states:
            raise InputError("A table that is returned differs between lanes: write what `lane` picks.")
        table.initialise(constant(table.rows - 1, "i64"))
        if table.block.lanes > 1:
            self._check(each_run(table.block, size))
            block_to_rows(b, table.block.start, size, self._rows(slot))
        else:
            for row in self._rows(slot):
                self._check(each_run(table.block, size, copy_to=self._callers(row)))

    # Loops

    def _result(self, node: Expr) -> Value | None:
        final = self._value(node.args[0])[node.detail]
        if isinstance(final, Home):
            self.spills.homes[node.number] = final
            return None
        return final if isinstance(final, Value) else self._loaded(node, *final)

    def _loop(self, node: Expr) -> list[Any]:
        """Each carried scalar's final value, or its place in memory."""
        b, loop, width, outside = self.b, node.detail, self.schedule.width, self.active
        count, mask_width = self._value(loop.count), width(loop.count, loop.stop)
        kept = self._kept_in_memory(loop, mask_width)
        places = {x.detail: (self.values[pack.number], i) for pack in kept for i, x in enumerate(pack.args)}
        variables = [x for x in loop.carried if x.detail not in places]
        homes: dict[int, Home] = {}
        if self.is_large and len(variables) > _MOST_CARRIED_IN_REGISTERS:
            for x in variables:
                homes[x.detail] = self.spills.homes[x.number] = self.spills.new_home(width(x))
                self.values[x.number] = None
            variables = []

        def carried(operands: Sequence[Operand], scope: Scope) -> list[Value]:
            for pack in kept:
                values = [operands[x.detail] for x in pack.args]
                self.vectoriser.store(values, pack.detail, self.values[pack.number], scope)
            kinds = ["i1" if width(x) == 1 and x.number in self.schedule.flags else b.real for x in variables]
            values = [self._value(operands[x.detail]) for x in variables]
            return list(map(b.convert, values, kinds, map(width, variables)))

        is_flag = isinstance(count, Value) and count.kind == "i1"
        starts = b.convert(count if is_flag else b.compare("olt", 0.0, count), "i1", mask_width)
        if outside and mask_width > 1:  # a lane that cannot write might never come to a stop
            starts = b.logic("and", starts, outside)
        initial = carried(loop.initial, node.scope)
        self._store_state(loop, loop.initial, homes, None)
        for local in loop.body.written:
            self._forget(local)
        first_line = len(b.lines)
        self.spills.cut()
        repeat = Repeat(b, [constant(0, "i64"), starts, *initial], b.any(starts))
        step, active, *state = repeat.variables
        self.steps[loop.body.nodes[0].number] = step
        self.values[loop.body.nodes[0].number] = b.convert(step, b.real)
        self.values.update((variable.number, x) for variable, x in zip(variables, state, strict=True))
        for i, place in places.items():
            self.values[loop.carried[i].number] = self._loaded(loop.carried[i], *place)
        if self.schedule.has_locals and mask_width > 1:
            self.active = active
        self._scope(loop.body)
        self.active = outside
        for slot, result in self.results.items():
            if result.series and result.series.loop is node:
                if result.table is None:
                    self._write_stack_rows(slot, result.series.index)
                else:
                    self._write_step(slot, step, active)

        for pack in kept:
            self._forget(pack.number)
        for i in places:
            del self.vectoriser.places[loop.carried[i].number]
        updated = carried(loop.updated, loop.body)
        if mask_width > 1:  # lanes that have stopped keep their state while the others go on
            updated = [b.select(active, new, old) for new, old in zip(updated, state, strict=True)]
        following = b.integer("add", step, 1)
        going = b.logic(
            "and", b.logic("xor", self._value(loop.stop), True), self._is_before(following, loop.count)
        )
        going = b.logic("and", active, going)
        self._store_state(loop, loop.updated, homes, active if mask_width > 1 else None)
        again = None if is_flag else b.any(going)  # `when` counts by its condition, so it needs no way back
        finals = iter(repeat.close([following, going, *updated], again)[2:])
        self.spills.close_loop(first_line)
        return [places.get(i) or homes.get(i) or next(finals) for i in range(len(loop.carried))]

    def _store_state(
        self, loop: Loop, state: Sequence[Operand], homes: dict[int, Home], active: Value | None
    ) -> None:
        """Of the active lanes. What only moves to another carried scalar is read before any is written."""
        changed = [i for i in homes if state[i] is not loop.carried[i]]
        old = {x.number for x in loop.carried}
        moved = {i: self._value(x) for i in changed if type(x := state[i]) is Expr and x.number in old}
        for done, i in enumerate(changed, start=1):
            if done % _NODES_PER_SEGMENT == 0:
                self._cut()
            value = moved[i] if i in moved else self._value(state[i])
            if active is not None:
                value = self.b.select(active, value, self._value(loop.carried[i]))
            self.b.store(self.b.convert(value, self.b.real, homes[i].width), homes[i].pointer)

    def _is_before(self, step: Value, count: Operand) -> Value:
        """In integers, where the count is known as one."""
        if not isinstance(count, Expr) and count >= 0.0:
            return self.b.compare("slt", step, math.ceil(min(count, 2.0**62)), "i64")
        if isinstance(count, Expr) and count.op == "length":
            return self.b.compare("slt", step, self._slot(count.detail, 2), "i64")
        return self.b.compare("olt", step, self._value(count))

    def _kept_in_memory(self, loop: Loop, mask_width: int) -> list[Any]:
        """The packs of a loop's own state. That state lives in them, which saves a copy in each step."""
        kept, free = [], {x.number for x in loop.carried}
        for node in self.program.nodes(loop.body) if self.schedule.has_blocks and mask_width == 1 else ():
            if node.op == "pack":
                lanes = self.schedule.width(node)
                numbers = {x.number for x in node.args if type(x) is Expr and self.schedule.width(x) == lanes}
                if len(numbers) == len(node.args) and numbers <= free:
                    self.values[node.number] = self._room_for(node)
                    free -= numbers
                    kept.append(node)
        return kept

    def _write_stack_rows(self, slot: int, index: Operand) -> None:
        """One row for each state of a batch, or for each lane of a single call."""
        b, result, width = self.b, self.results[slot], self.schedule.lanes
        offsets = b.integer(
            "mul", self._clipped_index(self._value(index), result.shape[0]), 8 * len(result.values)
        )
        starts = self._rows(slot) * (width // self.states)
        rows = [b.offset(start, b.extract(offsets, lane)) for lane, start in enumerate(starts)]
        vectors_to_rows(b, [b.convert(self._value(x), b.real, width) for x in result.values], rows)

    def _write_step(self, slot: int, step: Value, active: Value) -> None:
        b, values = self.b, self.results[slot].values
        offset = b.integer("mul", step, 8 * len(values))
        rows = [b.offset(row, offset) for row in self._rows(slot)]
        block = self._callers(rows[0]) if self.states == 1 else self.blocks[slot]
        for i, x in enumerate(values):
            self._store(self._value(x), block, i)
        if self.states > 1:
            waste = self._reserve(8 * len(values))  # where lanes that have stopped write
            rows = [b.select(b.extract(active, lane), row, waste, "ptr") for lane, row in enumerate(rows)]
            block_to_rows(b, block.start, len(values), rows)
