"""An operation's graph as JAX operations, the design that calling our kernels is measured against."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from armwright.backends.operation import Operation
from armwright.trace import Expr
from armwright.trace.graph import OPERATIONS

# NumPy's names for the operations are JAX's too.
_IN_JAX: dict[str, Callable[..., Any]] = {
    op: getattr(jnp, "where" if op == "where" else meaning.__name__) for op, meaning in OPERATIONS.items()
}


@functools.partial(jax.jit, static_argnums=0)
def replay(operation: Operation, *arrays: Any) -> list[Any]:
    """The arrays have one dtype, and the same batch axes."""
    program, dtype = operation.program, arrays[0].dtype
    batch = operation.batch(arrays)
    sources = [x.reshape(*batch, a.size) for a, x in zip(operation.arguments, arrays, strict=True)]
    sources += [jnp.asarray(x.ravel(), dtype) for x in operation.compiled.bound()[1]]
    values: dict[int, Any] = {}
    tiny = float(jnp.finfo(dtype).tiny)

    def value_of(x: Any) -> Any:
        if isinstance(x, Expr):
            return values[x.number]
        return math.copysign(tiny, x) if 0 < abs(x) < tiny else x  # it may guard a division

    for node in program.nodes(program.root):
        if node.op == "input":
            values[node.number] = sources[node.detail[0]][..., node.detail[1]]
        else:
            values[node.number] = jnp.asarray(_IN_JAX[node.op](*map(value_of, node.args)), dtype)

    results = []
    for result in program.results:
        entries = [jnp.broadcast_to(jnp.asarray(value_of(x), dtype), batch) for x in result.values]
        stacked = jnp.stack(entries, axis=-1).reshape(batch + result.shape)
        results.append(stacked.astype(bool) if result.boolean else stacked)
    return results
