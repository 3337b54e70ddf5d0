"""A traced program as a CUDA kernel, in which each thread computes one state.

The kernel's one parameter holds the count of states, a `Slot` for each of the caller's arguments and each
result, and then the context's numbers. Those lie in constant memory, so a launch allocates nothing.
"""

import math
from typing import NamedTuple

from armwright.backends.c import Slot, statements
from armwright.backends.cuda import staging
from armwright.backends.precision import FLOAT, Precision
from armwright.errors import InputError
from armwright.trace import Program

NAME = "armwright_kernel"
_MOST_PARAMETER_BYTES = 4096  # on every GPU
_MOST_CHECKED_SINGLY = 512  # elements of an argument

_COMMON = """\
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
struct Slot {
    void *data;
    long long varies;  // 0 if all states share the first one's numbers
    long long rows;  // of a table
};
"""

# CUDA's own sinf and cosf each carry a slow path for huge angles, which keeps them from sharing any work.
# Here x = k π + r, and polynomials in r give both to about 1e-7. Past 1e6 a float is no angle, and gives NaN.
_SINGLE_SINES = """\
struct Reduced { float r, squared; unsigned sign; };
__device__ __forceinline__ Reduced reduce_angle(float x) {
    const float shifted = fmaf(x, 0.318309886f, 12582912.0f), k = shifted - 12582912.0f;
    const float r = fabsf(x) < 1e6f ? fmaf(k, 8.74227766e-8f, fmaf(k, -3.14159274f, x)) : NAN;
    return {r, r * r, __float_as_uint(shifted) << 31};
}
__device__ __forceinline__ float short_sin(float x) {
    const Reduced a = reduce_angle(x);
    float p = 2.58154178e-06f;
    p = fmaf(p, a.squared, -0.000197977105f);
    p = fmaf(p, a.squared, 0.00833288547f);
    p = fmaf(p, a.squared, -0.166666513f);
    return __uint_as_float(__float_as_uint(fmaf(a.r * a.squared, p, a.r)) ^ a.sign);
}
__device__ __forceinline__ float short_cos(float x) {
    const Reduced a = reduce_angle(x);
    float p = -2.59049784e-07f;
    p = fmaf(p, a.squared, 2.47519751e-05f);
    p = fmaf(p, a.squared, -0.00138882086f);
    p = fmaf(p, a.squared, 0.0416666258f);
    p = fmaf(p, a.squared, -0.499999992f);
    return __uint_as_float(__float_as_uint(fmaf(a.squared, p, 1.0f)) ^ a.sign);
}
#define sinf short_sin
#define cosf short_cos
"""


class Source(NamedTuple):
    text: str
    threads: int  # in a block
    shared_bytes: int  # of a block


def kernel_source(
    program: Program, own: int, precision: Precision, most_shared_bytes: int = staging.USUAL_SHARED_BYTES
) -> Source:
    """The first `own` arguments are the caller's, and the others the context's."""
    real, hidden = precision.name, program.arguments[own:]
    numbers, slots = sum(a.size for a in hidden), own + len(program.results)
    if (
        any(a.table for a in hidden)
        or 8 + 24 * slots + precision.dtype().nbytes * numbers > _MOST_PARAMETER_BYTES
    ):
        raise InputError(
            f"On a GPU, payloads and a controller's own numbers must fit in {_MOST_PARAMETER_BYTES} bytes, "
            f"and hold no table. These are {numbers} numbers."
        )

    zero, tiles = precision.literal(0), staging.plan(program, own, precision, most_shared_bytes)
    loads, head, checks, tail, arguments, results = [], [], [], [], [], list[Slot]()
    for i, argument in enumerate(program.arguments[:own]):
        rows = f"call.slots[{i}].rows" if argument.table else ""
        if tile := tiles.arguments.get(i):
            loads.append(f"load<{tile.width}>(tiles + {tile.start}, call.slots[{i}], warp);")
            head.append(f"const {real} *in{i} = {tile.row(f'(call.slots[{i}].varies ? source : 0)')};")
        else:
            start = f"state * call.slots[{i}].varies * {argument.size}{f' * {rows}' if rows else ''}"
            head.append(f"const {real} *__restrict__ in{i} = (const {real} *)call.slots[{i}].data + {start};")
        arguments.append(Slot(f"in{i}", rows))
        if argument.size > _MOST_CHECKED_SINGLY and not rows:
            checks.append(f"for (int k = 0; k < {argument.size}; ++k) spoilt += in{i}[k] * {zero};")
        elif not rows:
            checks += [f"spoilt += in{i}[{k}] * {zero};" for k in range(argument.size)]
    offset = 0
    for argument in hidden:
        arguments.append(Slot(f"(call.context + {offset})"))
        offset += argument.size
    for i, result in enumerate(program.results):
        kind, size = "bool" if result.boolean else real, math.prod(result.shape)
        data, tabled = f"({kind} *)call.slots[{own + i}].data", result.table is not None
        blank = zero if result.boolean else precision.literal(math.nan)
        if tile := tiles.results.get(i):
            head.append(f"{real} *out{i} = {tile.row('warp.lane')};")
            slot = staging.Staged(f"out{i}", tile=tile, data=data, size=size, blank=blank)
            results.append(slot)
            tail += [] if tile.window else [slot.flush("0", size)]
            continue
        start = f"state * {size}{f' * call.slots[{own + i}].rows' if tabled else ''}"
        head.append(f"{kind} *__restrict__ out{i} = {data} + {start};")
        results.append(Slot(f"out{i}"))
        if size and not tabled:
            tail.append(f"for (int k = 0; k < {size}; ++k) out{i}[k] = {blank};")

    work = statements(program, arguments, results, precision, "spoilt == 0" if tiles.results else "")
    work = list(map(_with_constant_initialisers, work))
    first = f"(long long)blockIdx.x * {tiles.threads} + threadIdx.x"
    if tiles.numbers:
        opening = [
            f"extern __shared__ {real} shared[];",
            f"{real} *const tiles = shared + threadIdx.x / {staging.WARP} * {tiles.numbers};",
            f"const Warp warp({first}, call.count);",
            "if (warp.states <= 0) return;",
            "const int source = min(warp.lane, warp.states - 1);  // spare lanes repeat the last state",
            "const long long state = warp.first + source;",
            *loads,
            *(["__syncwarp();"] if loads else []),
            *([] if tiles.results else ["if (warp.lane >= warp.states) return;"]),
        ]
    else:
        opening = [f"const long long state = {first};", "if (state >= call.count) return;"]
    body = [
        *opening,
        *head,
        f"{real} spoilt = 0;  // NaN if an argument is not finite, even one that the result hides or ignores",
        *checks,
        # Where results are staged, every lane must stay to copy them out.
        *([*work, *tail] if tiles.results else ["if (spoilt != 0) {", *tail, "return;", "}", *work]),
    ]
    lines = [
        _COMMON + (_SINGLE_SINES if precision is FLOAT else "") + (staging.CODE if tiles.numbers else ""),
        f"struct Call {{ long long count; Slot slots[{slots}]; {real} context[{max(numbers, 1)}]; }};",
        f'extern "C" __global__ void __launch_bounds__({tiles.threads}) {NAME}(const Call call) {{',
        *(f"    {line}" for line in body),
        "}\n",
    ]
    return Source("\n".join(lines), tiles.threads, tiles.shared_bytes)


def _with_constant_initialisers(line: str) -> str:
    """A constant table's lines end in a comma. Our macros are not constant expressions, as it needs."""
    return line.replace("INFINITY", "(1.f / 0.f)").replace("NAN", "(0.f / 0.f)") if line[-1] == "," else line
