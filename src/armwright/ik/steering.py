"""Spends an arm's spare joints on a path that smallest steps cannot finish, or take onto a limit.

Spare joints slide in proportion to the distance that the target moves, under wishes that change smoothly
with that distance. So the path stays smooth, rests where the target rests, and hardly depends on sampling.
"""

from collections.abc import Callable

import numpy as np

from armwright.ik.follower import Follower, PathAttempt
from armwright.values import Array

_PUSHES = (2.0, 8.0)  # away from the limits, in rad for each unit of distance
_BACK_UP = (0.3, 16.0)  # the least and most distance
_SWERVE = 2.0  # rad for each unit of distance, of a typical wish
_MOST_SEARCHES = 8  # as one may end in a blind alley
_MOST_TRIES, _MOST_FRUITLESS = 150, 25  # of one search
_ROWS_RETRIED = 400_000  # a long path gets fewer searches


def steered(follower: Follower, plain: PathAttempt, is_reachable: Callable[[int], bool]) -> PathAttempt:
    """The best run from the start of `plain`. `is_reachable` says if a row has any solution at all."""
    if _is_clear(follower, plain) or not plain.followed or not follower.has_spare_joints:
        return plain
    lengths = _lengths(follower)
    tried = []
    for push in _PUSHES:
        steering = np.zeros((len(lengths), len(follower.chain) + 1))
        steering[:, -1] = push * lengths
        if _is_clear(follower, run := follower.run(plain.q[0], steering)):
            return run
        tried.append((run, steering))
    best, rng = plain, np.random.default_rng(0)
    for search in range(int(np.clip(_ROWS_RETRIED / (_MOST_FRUITLESS * len(lengths)), 1, _MOST_SEARCHES))):
        if follower.finishes(best) or not is_reachable(best.followed):
            break
        run = _swerved(follower, *tried[search % len(tried)], lengths, rng)
        best = max(best, run, key=lambda run: run.followed)
    return best


def _is_clear(follower: Follower, run: PathAttempt) -> bool:
    """Whether it finishes without running onto a limit, which would put a kink in it."""
    if not follower.finishes(run):
        return False
    chain = follower.chain
    x = run.q[:, chain.joints]
    on_limit = (x <= chain.lower) | (chain.upper <= x)
    return not (on_limit[1:] > on_limit[:-1]).any()


def _lengths(follower: Follower) -> Array:
    """The distance to each target from the one before: in rad, and in halves of the arm's size."""
    change, per_metre = np.diff(follower.table, axis=0, prepend=follower.table[:1]), 2.0 / follower.chain.size
    scales = {(3,): per_metre, (2, 3): [[per_metre], [1.0]], (4, 4): [0.5**0.5] * 3 + [per_metre]}
    return np.linalg.norm((change * np.array(scales[change.shape[1:]])).reshape(len(change), -1), axis=1)


def _swerved(
    follower: Follower, best: PathAttempt, steering: Array, lengths: Array, rng: np.random.Generator
) -> PathAttempt:
    """Back up from where the run stops and swerve at random, keeping each swerve that gets further."""
    distance, fruitless = np.cumsum(lengths), 0
    for _ in range(_MOST_TRIES):
        if follower.finishes(best) or fruitless == _MOST_FRUITLESS:
            break
        width = np.exp(rng.uniform(*np.log(_BACK_UP)))
        phase = np.clip((distance - distance[best.followed]) / width, -1.0, 1.0)
        first = max(min(int(np.argmax(phase > -1.0)), best.followed) - 1, 0)
        swerve = steering.copy()
        wish = rng.normal(0.0, _SWERVE, len(follower.chain))
        swerve[:, :-1] += np.outer((1.0 - phase**2) ** 2 * lengths, wish)
        # The run goes on from a row that it has reached, so that row must not slide again.
        resumed = np.where(np.arange(len(swerve))[:, None] > first, swerve, 0.0)
        run = follower.run(best.q[first], resumed, first)
        fruitless += 1
        if first + run.followed > best.followed:
            best = PathAttempt(first + run.followed, run.met, np.concatenate([best.q[:first], run.q]))
            steering, fruitless = swerve, 0
    return best
