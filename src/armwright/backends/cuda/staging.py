"""Moves wide arguments and results through shared memory, so that a warp touches adjacent addresses.

A warp has a tile for each, with a row for each lane. It copies a tile to or from global memory in order, lane
k taking elements k, k + 32, and so on. Rows are an odd count of numbers apart, so that one column of them
lies in 32 different banks. Warps share nothing, and wait only for their own lanes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from armwright.backends.c import Slot, repeated
from armwright.backends.precision import Precision
from armwright.trace import Program

WARP = 32  # threads
USUAL_SHARED_BYTES = 48 * 1024  # of a block, on every GPU; a kernel must ask for more
_RESERVED_BYTES = 1024  # of shared memory, by the driver for each block
_SECTOR = 32  # bytes that global memory moves at a time; a longer row is wide
_WINDOW = 64  # columns at a time of a result that has no room for its whole row

CODE = """\
struct Warp {
    int lane, states;  // the latter is below 32 at the end of a batch
    long long first;  // of its states
    __device__ Warp(long long thread, long long count) : lane(threadIdx.x % 32), first(thread - lane) {
        states = count - first < 32 ? (int)(count - first) : 32;
    }
};
template <unsigned width, class Real>
__device__ __forceinline__ void load(Real *tile, const Slot &slot, const Warp &warp) {
    const Real *__restrict__ from = (const Real *)slot.data + warp.first * slot.varies * width;
    if (slot.varies && warp.states == 32) {  // with no test between them, many loads are in flight
#pragma unroll 32
        for (unsigned i = 0, k = warp.lane; i < width; ++i, k += 32)
            tile[k + (width % 2 ? 0 : k / width)] = from[k];
    } else {
#pragma unroll 1
        for (unsigned k = warp.lane; k < (slot.varies ? warp.states : 1) * width; k += 32)
            tile[k + (width % 2 ? 0 : k / width)] = from[k];
    }
}
// `width` columns of the tile, to rows of `size` numbers. The row of a spoilt state is all `blank`.
template <unsigned width, unsigned stride, unsigned size, class Real, class Kind>
__device__ __forceinline__ void flush(Real *tile, Kind *data, const Warp &warp, Real spoilt, Real blank) {
#pragma unroll 1
    for (unsigned k = 0; spoilt != 0 && k < width; ++k) tile[warp.lane * stride + k] = blank;
    __syncwarp();
    Kind *__restrict__ to = data + warp.first * size;
#pragma unroll 8
    for (unsigned k = warp.lane; k < warp.states * width; k += 32)
        to[k + k / width * (size - width)] = tile[k + k / width * (stride - width)];
    __syncwarp();
}
"""


class Tile(NamedTuple):
    start: int  # among the warp's numbers
    width: int
    window: bool = False  # it is emptied each time it fills, and not at the end

    @property
    def stride(self) -> int:
        return self.width | 1

    def row(self, lane: str) -> str:
        return f"tiles + {self.start} + {lane} * {self.stride}"


class Tiles(NamedTuple):
    arguments: dict[int, Tile]
    results: dict[int, Tile]  # for none, or for all that hold anything
    numbers: int  # in all the tiles of a warp
    threads: int  # in a block
    shared_bytes: int  # of a block


def plan(program: Program, own: int, precision: Precision, most_bytes: int) -> Tiles:
    """The narrowest get whole rows first. Results that are left over take turns at one window, and such
    arguments are read where they lie.

    `most_bytes` is the shared memory that a block may ask for. A warp takes at most half, so that one can
    compute while another copies.
    A program over tables is a simulation, which computes far more than it moves. It stages nothing.
    """
    itemsize = precision.dtype().nbytes
    given = [a.size for a in program.arguments[:own]]
    made = [math.prod(result.shape) for result in program.results]
    wide = [(size, False, i) for i, size in enumerate(given) if size * itemsize > _SECTOR]
    if max(made, default=0) * itemsize > _SECTOR:
        wide += [(size, True, i) for i, size in enumerate(made) if size]
    if any(a.table for a in program.arguments):
        wide = []

    budget = max(USUAL_SHARED_BYTES, (most_bytes - _RESERVED_BYTES) // 2)
    room, used = budget // (WARP * itemsize), 0  # columns
    if sum(size | 1 for size, _, _ in wide) > room:
        room -= _WINDOW | 1
    arguments, results, left = dict[int, Tile](), dict[int, Tile](), []
    for size, is_result, i in sorted(wide):
        if used + (size | 1) <= room:
            (results if is_result else arguments)[i] = Tile(WARP * used, size)
            used += size | 1
        elif is_result:
            left.append(i)
    results |= dict.fromkeys(left, Tile(WARP * used, _WINDOW, window=True))
    used += (_WINDOW | 1) if left else 0
    threads = next((n for n in (128, 64) if n * used * itemsize <= USUAL_SHARED_BYTES), WARP)
    return Tiles(arguments, results, WARP * used, threads, threads * used * itemsize)


@dataclass(frozen=True, kw_only=True)
class Staged(Slot):
    """A result whose `name` is a lane's row of a tile. Every lane of the warp must reach its stores."""

    tile: Tile
    data: str  # the whole result, in global memory
    size: int
    blank: str  # what a spoilt state gets

    def flush(self, first: str, width: int) -> str:
        """The tile's first `width` columns, to the result's from `first` on."""
        form = f"{width}, {self.tile.stride}, {self.size}"
        return f"flush<{form}>(tiles + {self.tile.start}, {self.data} + {first}, warp, spoilt, {self.blank});"

    def _turn(self, count: int) -> int:
        """The columns of each turn at the window. A narrow last one would crowd into few banks."""
        return math.ceil(count / math.ceil(count / self.tile.width)) if count else 1

    def stores(self, start: str, values: Sequence[str]) -> list[str]:
        if not self.tile.window:
            return super().stores(start, values)
        lines, width = [], self._turn(len(values))
        for first in range(0, len(values), width):
            part = values[first : first + width]
            lines += [*super().stores("", part), self.flush(f"{start or 0} + {first}", len(part))]
        return lines

    def filled(self, counter: str, count: int, value: str) -> list[str]:
        if not self.tile.window:
            return super().filled(counter, count, value)
        width = self._turn(count)
        step = [
            f"{self.element(f'{counter} % {width}')} = {value};",
            f"if ({counter} % {width} == {width - 1}) {self.flush(f'{counter} - {width - 1}', width)}",
        ]
        rest = [self.flush(str(count - count % width), count % width)] if count % width else []
        return repeated(counter, count, step) + rest
