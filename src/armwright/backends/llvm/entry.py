"""The native entry: a CPython function that checks arrays, allocates results and calls a kernel.

This is the one unsafe corner. It is the same for every kernel, and follows a `CallPlan`. Whatever is not
plainly right, a failed kernel included, goes to a Python fallback, which converts it or explains.
Its `self` is the list [fallback, float(number of leading arrays), default plan or None, plans by options].
"""

from __future__ import annotations

from typing import Any

import numpy as np

from armwright.backends import cpython
from armwright.backends.llvm.builder import Builder, Value, constant
from armwright.backends.llvm.emit import SLOT_SIZE
from armwright.backends.plan import HEADER, MOST_AXES, MOST_SLOTS, RECORD

_SINGLE = constant(-1, "i64")  # in place of a number of rows
_NULL = Value("null", "ptr")


def entry_source() -> str:
    """Defines `entry`, for METH_FASTCALL | METH_KEYWORDS."""
    parts = _entry, _find_plan, _key_part, _run_unpacked, _run, _run_with_scratch, _wrap, _release
    return "\n".join(part() for part in parts)


def _object(value: object) -> Value:
    return constant(id(value), "ptr")


class _Function(Builder):
    def __init__(self, name: str, returns: str, **parameters: str) -> None:
        super().__init__()
        self.parameters = [Value(f"%{parameter}", kind) for parameter, kind in parameters.items()]
        linkage = "" if name == "entry" else "internal"
        self._signature = f"{linkage} {returns} @{name}({', '.join(map(str, self.parameters))})"

    def finish(self, result: Value) -> str:
        self.leave(result)
        return self.function(self._signature)

    def call(self, callee: str | Value, *arguments: Any, returns: str = "ptr") -> Value:
        """Call a pointer, a function of ours (@name) or one of the C API. Python integers are i64."""
        if isinstance(callee, Value):
            callee = callee.text
        elif not callee.startswith("@"):
            callee = constant(cpython.function_address(callee), "ptr").text
        listed = ", ".join(str(a if isinstance(a, Value) else constant(a, "i64")) for a in arguments)
        if returns == "void":
            self.lines.append(f"call void {callee}({listed})")
            return _NULL
        return self.emit(f"call {returns} {callee}({listed})", returns)

    def stack(self, size: int) -> Value:
        return self.emit(f"alloca [{size} x i8], align 8", "ptr")

    def item(self, array: Value, index: Any, size: int = 8) -> Value:
        return self.offset(array, self.integer("mul", index, size))

    def field(self, block: Value, layout: Any, name: str, kind: str = "i64") -> Value:
        return self.load(block, layout.fields[name][1], kind)

    def holds(self, a: Value, predicate: str, b: Any) -> Value:
        return self.compare(predicate, a, b, a.kind)

    def leave_if(self, a: Value, predicate: str, b: Any, result: Value) -> None:
        with self.when(self.holds(a, predicate, b)):
            self.leave(result)


def _entry() -> str:
    f = _Function("entry", "ptr", state="ptr", args="ptr", nargs="i64", kwnames="ptr")
    state, args, nargs, kwnames = f.parameters
    chosen, source, gathered, filled = f.stack(8), f.stack(8), f.stack(8 * MOST_SLOTS), f.stack(8)
    items = f.load(state, cpython.LIST_ITEMS, "ptr")
    leading = f.convert(f.load(f.load(items, 8, "ptr"), cpython.FLOAT_VALUE), "i64")
    f.store(f.load(items, 16, "ptr"), chosen)
    f.store(args, source)
    f.store(leading, filled)

    def release() -> None:
        """Optional arrays are held until here, as another thread may take one out of its dict."""
        count = f.integer("sub", f.load(filled, kind="i64"), leading)
        with f.when(f.holds(count, "ne", 0)):
            f.call("@release", f.item(gathered, leading), count, _NULL)

    with f.when(f.logic("or", f.holds(kwnames, "ne", _NULL), f.holds(nargs, "ne", leading))):
        plans = f.load(items, 24, "ptr")
        f.store(f.call("@find_plan", plans, args, leading, nargs, kwnames, gathered, filled), chosen)
        f.store(gathered, source)
    plan = f.load(chosen, kind="ptr")
    with f.when(f.holds(plan, "ne", _object(None))):
        arguments = f.load(source, kind="ptr"), f.load(filled, kind="i64")
        result = f.call("@run_unpacked", f.load(plan, cpython.ARRAY_DATA, "ptr"), *arguments)
        with f.when(f.holds(result, "ne", _object(None))):
            release()
            f.leave(result)
    release()
    return f.finish(f.call("PyObject_Vectorcall", f.load(items, kind="ptr"), args, nargs, kwnames))


def _find_plan() -> str:
    """plans.get(key), borrowed, with the key of `Shortcut.add`. All of the call's arrays go to `gathered`."""
    call = {"args": "ptr", "leading": "i64", "nargs": "i64", "kwnames": "ptr"}
    f = _Function("find_plan", "ptr", plans="ptr", **call, gathered="ptr", filled="ptr")
    plans, args, leading, nargs, kwnames, gathered, filled = f.parameters
    total, none = f.stack(8), _object(None)
    f.leave_if(nargs, "slt", leading, none)
    f.leave_if(leading, "sgt", MOST_SLOTS, none)
    with f.each(leading) as i:
        f.store(f.load(f.item(args, i), kind="ptr"), f.item(gathered, i))
    f.store(nargs, total)
    named = f.holds(kwnames, "ne", _NULL)
    with f.when(named):
        f.store(f.integer("add", nargs, f.call("PyTuple_Size", kwnames, returns="i64")), total)
    options, count = f.item(args, leading), f.integer("sub", f.load(total, kind="i64"), leading)

    def look_up(key: Value) -> Value:
        plan = f.call("PyDict_GetItem", plans, key)
        return f.select(f.holds(plan, "eq", _NULL), none, plan, "ptr")

    with f.when(f.logic("and", f.holds(count, "eq", 1), f.holds(kwnames, "eq", _NULL))):
        lone = f.load(options, kind="ptr")
        with f.when(f.holds(f.load(lone, cpython.OBJECT_TYPE, "ptr"), "eq", _object(str))):
            f.leave(look_up(lone))
    key = f.call("PyTuple_New", f.integer("add", count, 1))
    with f.when(f.holds(key, "eq", _NULL)):
        f.call("PyErr_Clear", returns="void")
        f.leave(none)
    names = f.select(named, kwnames, none, "ptr")
    f.call("Py_IncRef", names, returns="void")
    f.call("PyTuple_SetItem", key, 0, names, returns="i32")
    with f.each(count) as i:
        part = f.call("@key_part", f.load(f.item(options, i), kind="ptr"), gathered, filled)
        with f.when(f.holds(part, "eq", _NULL)):
            f.call("PyErr_Clear", returns="void")
            f.call("Py_DecRef", key, returns="void")
            f.leave(none)
        f.call("PyTuple_SetItem", key, f.integer("add", i, 1), part, returns="i32")
    plan = look_up(key)
    f.call("Py_DecRef", key, returns="void")
    return f.finish(plan)


def _key_part() -> str:
    """As `split_options`, for one: a new reference, or null to decline. Only strings are sure to hash."""
    f = _Function("key_part", "ptr", option="ptr", gathered="ptr", filled="ptr")
    option, gathered, filled = f.parameters
    position, name, value = f.stack(8), f.stack(8), f.stack(8)
    kind = f.load(option, cpython.OBJECT_TYPE, "ptr")

    def gather(array: Value) -> None:
        count = f.load(filled, kind="i64")
        f.leave_if(count, "sge", MOST_SLOTS, _NULL)
        f.call("Py_IncRef", array, returns="void")
        f.store(array, f.item(gathered, count))
        f.store(f.integer("add", count, 1), filled)

    with f.when(f.logic("or", f.holds(option, "eq", _object(None)), f.holds(kind, "eq", _object(str)))):
        f.call("Py_IncRef", option, returns="void")
        f.leave(option)
    with f.when(f.holds(kind, "ne", _object(dict))):
        gather(option)
        f.call("Py_IncRef", _object(...), returns="void")
        f.leave(_object(...))
    f.store(constant(0, "i64"), position)
    with f.each(f.call("PyDict_Size", option, returns="i64")):
        f.call("PyDict_Next", option, position, name, value, returns="i32")
        f.leave_if(f.load(f.load(name, kind="ptr"), cpython.OBJECT_TYPE, "ptr"), "ne", _object(str), _NULL)
        gather(f.load(value, kind="ptr"))
    return f.finish(f.call("PySequence_Tuple", option))


def _accept(f: _Function, argument: Value, record: Value, slot: Value, plan: Value, rows: Value) -> None:
    """Fill a slot from a float, or a plain float64 array with at most one batch axis, or else decline.

    `rows` points to the length of the batch axis, on which all arguments that have one must agree.
    """
    none = _object(None)
    kind, ndim = f.load(argument, cpython.OBJECT_TYPE, "ptr"), f.field(record, RECORD, "ndim")
    f.store(constant(0, "i64"), slot, 8)
    with f.when(f.holds(kind, "ne", _object(np.ndarray))):
        f.leave_if(ndim, "ne", 0, none)
        with f.when(f.holds(kind, "ne", _object(float))):
            f.leave_if(kind, "ne", _object(np.float64), none)  # a subclass of float
        f.store(f.offset(argument, cpython.FLOAT_VALUE), slot)

    with f.when(f.holds(kind, "eq", _object(np.ndarray))):
        dtype, flags = (
            f.load(argument, cpython.ARRAY_DTYPE, "ptr"),
            f.load(argument, cpython.ARRAY_FLAGS, "i32"),
        )
        f.leave_if(f.load(dtype, cpython.DTYPE_CODE, "i16"), "ne", cpython.NATIVE_DOUBLE, none)
        layout = f.binary("and", flags, cpython.ALIGNED_CONTIGUOUS, "i32")
        f.leave_if(layout, "ne", cpython.ALIGNED_CONTIGUOUS, none)
        extra = f.integer("sub", f.cast("sext", f.load(argument, cpython.ARRAY_NDIM, "i32"), "i64"), ndim)
        f.leave_if(extra, "ugt", 1, none)
        shape = f.load(argument, cpython.ARRAY_SHAPE, "ptr")
        with f.each(ndim) as axis:
            actual = f.load(f.item(shape, f.integer("add", axis, extra)), kind="i64")
            f.leave_if(actual, "ne", f.field(f.item(record, axis), RECORD, "shape"), none)
        f.store(f.load(argument, cpython.ARRAY_DATA, "ptr"), slot)
        with f.when(f.holds(extra, "eq", 1)):
            length, earlier = f.load(shape, kind="i64"), f.load(rows, kind="i64")
            f.leave_if(length, "sgt", f.field(plan, HEADER, "most_rows"), none)
            with f.when(f.holds(earlier, "ne", _SINGLE)):
                f.leave_if(length, "ne", earlier, none)
            f.store(length, rows)
            f.store(f.field(record, RECORD, "bytes"), slot, 8)


def _accept_table(f: _Function, argument: Value, record: Value, slot: Value) -> None:
    """Fill a slot from a plain array of the record's dtype, with at least one row, or else decline."""
    none = _object(None)
    f.leave_if(f.load(argument, cpython.OBJECT_TYPE, "ptr"), "ne", _object(np.ndarray), none)
    dtype = f.load(argument, cpython.ARRAY_DTYPE, "ptr")
    f.leave_if(dtype, "ne", f.field(record, RECORD, "address", "ptr"), none)
    layout = f.binary("and", f.load(argument, cpython.ARRAY_FLAGS, "i32"), cpython.ALIGNED_CONTIGUOUS, "i32")
    f.leave_if(layout, "ne", cpython.ALIGNED_CONTIGUOUS, none)
    f.leave_if(f.load(argument, cpython.ARRAY_NDIM, "i32"), "ne", 2, none)
    shape = f.load(argument, cpython.ARRAY_SHAPE, "ptr")
    f.leave_if(f.load(shape, 8, "i64"), "ne", f.field(record, RECORD, "shape"), none)
    f.leave_if(rows := f.load(shape, kind="i64"), "slt", 1, none)
    f.store(f.load(argument, cpython.ARRAY_DATA, "ptr"), slot)
    f.store(rows, slot, 16)


def _run_unpacked() -> str:
    """`run`. If the plan takes more arrays, the first argument is an earlier result, and gives its fields.

    They are borrowed from it, which is sound as its class is frozen.
    """
    f = _Function("run_unpacked", "ptr", plan="ptr", args="ptr", count="i64")
    (plan, args, count), none, arrays = f.parameters, _object(None), f.stack(8 * MOST_SLOTS)
    given, inputs, fields = (f.field(plan, HEADER, name) for name in ("given", "inputs", "results"))
    with f.when(f.holds(count, "eq", given)):
        f.leave(f.call("@run", plan, args))
    first, others = f.load(args, kind="ptr"), f.integer("sub", count, 1)
    f.leave_if(f.integer("add", fields, others), "ne", given, none)
    result_class = f.field(plan, HEADER, "result_class", "ptr")
    f.leave_if(f.load(first, cpython.OBJECT_TYPE, "ptr"), "ne", result_class, none)
    records = f.item(f.offset(plan, HEADER.itemsize), inputs, RECORD.itemsize)
    with f.each(fields) as i:
        f.leave_if(offset := f.field(f.item(records, i, RECORD.itemsize), RECORD, "offset"), "eq", 0, none)
        f.leave_if(array := f.load(f.offset(first, offset), kind="ptr"), "eq", _NULL, none)
        f.store(array, f.item(arrays, i))
    with f.each(others) as i:
        f.store(f.load(f.item(args, i), 8, "ptr"), f.item(arrays, f.integer("add", fields, i)))
    return f.finish(f.call("@run", plan, arrays))


def _run() -> str:
    """A new reference to the result; None, borrowed, to decline; or null with an exception set."""
    f = _Function("run", "ptr", plan="ptr", args="ptr")
    (plan, args), none = f.parameters, _object(None)
    slots, objects, cells = f.stack(MOST_SLOTS * SLOT_SIZE), f.stack(MOST_SLOTS * 8), f.stack(MOST_SLOTS * 8)
    shape, failure = f.stack(8 * (1 + MOST_AXES)), f.stack(8)  # shape[0] is the number of rows
    given, inputs, results = (f.field(plan, HEADER, name) for name in ("given", "inputs", "results"))

    def parts(index: Value) -> tuple[Value, Value]:
        return f.item(f.offset(plan, HEADER.itemsize), index, RECORD.itemsize), f.item(
            slots, index, SLOT_SIZE
        )

    f.store(_SINGLE, shape)
    with f.each(given) as i:
        argument, (record, slot) = f.load(f.item(args, i), kind="ptr"), parts(i)
        dtype = f.field(record, RECORD, "address")
        with f.when(f.holds(dtype, "eq", 0)):
            _accept(f, argument, record, slot, plan, shape)
        with f.when(f.holds(dtype, "ne", 0)):
            _accept_table(f, argument, record, slot)
    with f.each(f.integer("sub", inputs, given)) as i:
        record, slot = parts(f.integer("add", given, i))
        f.store(f.field(record, RECORD, "address"), slot)
        f.store(f.field(record, RECORD, "shape"), slot, 16)

    rows = f.load(shape, kind="i64")
    batch = f.holds(rows, "ne", _SINGLE)
    kernel = f.select(
        batch, f.field(plan, HEADER, "batch", "ptr"), f.field(plan, HEADER, "single", "ptr"), "ptr"
    )
    f.leave_if(kernel, "eq", _NULL, none)

    # Each result gets a fresh array, or a cell if it is a scalar.
    with f.each(results) as i:
        record, slot = parts(f.integer("add", inputs, i))
        f.store(_NULL, f.item(objects, i))
        f.store(f.item(cells, i), slot)
        f.store(f.field(record, RECORD, "bytes"), slot, 8)
        ndim = f.integer("add", f.field(record, RECORD, "ndim"), batch)
        with f.when(f.holds(ndim, "ne", 0)):
            for axis in range(MOST_AXES):
                f.store(f.field(f.offset(record, 8 * axis), RECORD, "shape"), shape, 8 + 8 * axis)
            dtype = f.field(record, RECORD, "address", "ptr")
            f.call("Py_IncRef", dtype, returns="void")  # NumPy takes this reference
            axes = f.cast("trunc", ndim, "i32"), f.select(batch, shape, f.offset(shape, 8), "ptr")
            defaults = _NULL, _NULL, constant(0, "i32"), _NULL
            array = f.call("PyArray_NewFromDescr", _object(np.ndarray), dtype, *axes, *defaults)
            with f.when(f.holds(array, "eq", _NULL)):
                f.leave(f.call("@release", objects, i, _NULL))
            f.store(array, f.item(objects, i))
            f.store(f.load(array, cpython.ARRAY_DATA, "ptr"), slot)

    scratch = f.select(
        batch, f.field(plan, HEADER, "scratch"), f.field(plan, HEADER, "single_scratch"), "i64"
    )
    with f.when(f.holds(scratch, "ne", 0)):
        count = f.select(batch, rows, 1, "i64")
        f.store(f.call("@run_with_scratch", kernel, slots, count, scratch, returns="i64"), failure)
    with f.when(f.holds(scratch, "eq", 0)):
        f.store(f.call(kernel, slots, 1, _NULL, returns="i64"), failure)
    with f.when(f.holds(f.load(failure, kind="i64"), "sge", 0)):
        f.leave(f.call("@release", objects, results, none))
    result_class, first = f.field(plan, HEADER, "result_class", "ptr"), f.load(objects, kind="ptr")
    with f.when(f.holds(result_class, "eq", _NULL)):
        f.leave_if(first, "ne", _NULL, first)
    result = f.call("@wrap", result_class, parts(inputs)[0], objects, cells, results)
    return f.finish(f.call("@release", objects, results, result))


def _run_with_scratch() -> str:
    """A kernel, without the GIL. With no memory for scratch it fails, for Python to explain."""
    f = _Function("run_with_scratch", "i64", kernel="ptr", slots="ptr", rows="i64", size="i64")
    kernel, slots, rows, size = f.parameters
    scratch = f.call("PyMem_RawMalloc", size)
    f.leave_if(scratch, "eq", _NULL, constant(0, "i64"))
    thread = f.call("PyEval_SaveThread")
    failure = f.call(kernel, slots, rows, scratch, returns="i64")
    f.call("PyEval_RestoreThread", thread, returns="void")
    f.call("PyMem_RawFree", scratch, returns="void")
    return f.finish(failure)


def _wrap() -> str:
    """A new reference to the lone result, a tuple, or an instance of the class with each as a field; or null.

    Scalars are boxed into `objects`, which stay the caller's to release.
    """
    f = _Function("wrap", "ptr", result_class="ptr", records="ptr", objects="ptr", cells="ptr", count="i64")
    result_class, records, objects, cells, count = f.parameters
    with f.each(count) as i:
        place, cell = f.item(objects, i), f.item(cells, i)
        with f.when(f.holds(f.load(place, kind="ptr"), "eq", _NULL)):
            size = f.field(f.item(records, i, RECORD.itemsize), RECORD, "bytes")
            with f.when(f.holds(size, "eq", 1)):
                f.store(f.call("PyBool_FromLong", f.cast("zext", f.load(cell, kind="i8"), "i64")), place)
            with f.when(f.holds(size, "ne", 1)):
                f.store(f.call("PyFloat_FromDouble", f.load(cell)), place)
            f.leave_if(f.load(place, kind="ptr"), "eq", _NULL, _NULL)
    with f.when(f.holds(result_class, "eq", _NULL)):
        lone = f.load(objects, kind="ptr")
        f.call("Py_IncRef", lone, returns="void")
        f.leave(lone)
    with f.when(f.holds(result_class, "eq", _object(tuple))):
        items = f.call("PyTuple_New", count)
        f.leave_if(items, "eq", _NULL, _NULL)
        with f.each(count) as i:
            value = f.load(f.item(objects, i), kind="ptr")
            f.call("Py_IncRef", value, returns="void")
            f.call("PyTuple_SetItem", items, i, value, returns="i32")
        f.leave(items)

    instance = f.call("PyType_GenericAlloc", result_class, 0)
    f.leave_if(instance, "eq", _NULL, _NULL)
    with f.each(count) as i:
        record, value = f.item(records, i, RECORD.itemsize), f.load(f.item(objects, i), kind="ptr")
        name, offset = f.field(record, RECORD, "field", "ptr"), f.field(record, RECORD, "offset")
        with f.when(f.holds(offset, "ne", 0)):
            f.call("Py_IncRef", value, returns="void")
            f.store(value, f.offset(instance, offset))
        with f.when(f.holds(offset, "eq", 0)):
            failed = f.call("PyObject_GenericSetAttr", instance, name, value, returns="i32")
            with f.when(f.holds(failed, "ne", 0)):
                f.call("Py_DecRef", instance, returns="void")
                f.leave(_NULL)
    return f.finish(instance)


def _release() -> str:
    """Drop some references, of which any may be null, and pass `result` through."""
    f = _Function("release", "ptr", objects="ptr", count="i64", result="ptr")
    objects, count, result = f.parameters
    with f.each(count) as i:
        f.call("Py_DecRef", f.load(f.item(objects, i), kind="ptr"), returns="void")
    return f.finish(result)
