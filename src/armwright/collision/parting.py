"""The search for a plane between two nodes, which ends as soon as the answer is known."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from armwright.collision.convex import FAR, Pair, Probe, Simplex, norm, unit
from armwright.trace import Scalar, any_lane, logical_not, maximum, scan, when, where
from armwright.values import Array

_CLOSE_ENOUGH = 2e-5  # m; nodes that are this near count as touching
_SHARE_OF_DOUBT, _SHARE_OF_ROOM = 0.25, 0.4  # set how closely a probe must search a hull


class Search(NamedTuple):
    apart: Scalar  # in the middle
    proved: Scalar  # all along
    met: Scalar  # the scaled cores touch
    pierced: Scalar  # a corner of A, which is on its mesh, touches B
    across: Scalar  # m, the motion toward the last plane
    going: Scalar


def part(
    pair: Pair, scales: tuple[Scalar, Scalar], least: Scalar, across: Callable[[Array], Scalar],
    lanes: Scalar, steps: Scalar, one_is_enough: Scalar,
) -> Search:  # fmt: skip
    """Look for a plane that keeps the cores `least` apart, or for nearer points of the scaled cores."""

    def tried(search: Search, n: Array, probe: Probe) -> Search:
        spare, motion = probe.gap - probe.doubt - least, across(n)
        proved = search.proved | (spare > motion)
        return search._replace(
            apart=search.apart | (spare > 0.0), proved=proved, across=motion, going=search.going & ~proved
        )

    def aimed(search: Search, simplex: Simplex, n: Array, probe: Probe) -> tuple[Search, Simplex, Scalar]:
        """With the precision that the next probe needs."""
        gap, inner = norm(simplex.nearest), n @ (probe.on_a - probe.on_b)  # at most; and about the least
        spare = gap - least
        met = search.met | (search.going & ~search.apart & (spare <= _CLOSE_ENOUGH))
        hopeless = spare < search.across + _CLOSE_ENOUGH
        stalled = gap - inner + probe.doubt < 0.1 * (inner - probe.gap)
        going = search.going & ~met & ~(search.apart & hopeless) & ~stalled
        going = going & logical_not(one_is_enough & any_lane(met))
        room = maximum(
            _SHARE_OF_DOUBT * (gap - inner), _SHARE_OF_ROOM * where(hopeless, spare, spare - search.across)
        )
        return search._replace(met=met, going=going), simplex, where(going, room, FAR)

    def step(carry: tuple[Search, Simplex, Scalar], _: Scalar) -> Any:
        search, simplex, precision = carry
        probe = pair.probe(n := unit(simplex.nearest), precision, scales)
        search = tried(search, n, probe)

        def nearer(_: object) -> tuple[Search, Simplex, Scalar]:
            return aimed(search, simplex.toward(probe.on_a - probe.on_b), n, probe)

        carry = when(any_lane(search.going), nearer, (search, simplex, precision), hoist=False)
        return carry, None, ~any_lane(carry[0].going)

    def iterate(search: Search) -> Search:
        carry = aimed(search, Simplex.at(first.on_a - pair.nearest_on_b(first)), n, first)
        return scan(step, carry, any_lane(carry[0].going) * steps)[0][0]._replace(pierced=carry[0].met)

    first = pair.probe(n := pair.first_direction(), FAR, scales)
    search = tried(Search(False, False, False, False, 0.0, lanes), n, first)
    return when(any_lane(search.going), iterate, search, hoist=False)
