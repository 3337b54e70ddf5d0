"""Compiled code is keyed on the graph, so whatever changes a result must change the digest."""

import numpy as np
import pytest

import armwright as aw
from armwright.backends import Compiled
from armwright.trace import Argument, scan, sin, trace, where
from armwright.trace.program import digest

SCALE = 2.0


def digest_of(function, shape=(2,)):
    return digest(trace(function, [Argument("x", shape)]))


def looped(count=3, start=0.0, stop=False, last=1):
    return lambda x: scan(lambda c, _: ((c[1] + x[0], c[0]), None, stop), (start, x[1]), count)[0][last]


def test_programs_that_differ_have_different_digests():
    functions = [
        lambda x: x,
        lambda x: x[::-1],
        lambda x: x[:, None],
        lambda x: x[0] - x[1],
        lambda x: x[1] - x[0],
        lambda x: x[0] / x[1],
        lambda x: x[0] + 1.0,
        lambda x: x[0] + np.nextafter(1.0, 2.0),
        lambda x: where(x[0] < 0, 0.0, x[1]),
        lambda x: where(x[0] < 0, -0.0, x[1]),
        lambda x: True,
        lambda x: 1.0,
        *(looped(**changed) for changed in ({}, {"count": 4}, {"start": 1.0}, {"stop": True}, {"last": 0})),
    ]
    digests = {*map(digest_of, functions), digest_of(functions[3], (3,))}
    assert len(digests) == len(functions) + 1


def test_work_that_is_not_needed_does_not_count():
    assert digest_of(lambda x: (sin(x), x[0] * x[1])[1]) == digest_of(lambda x: x[1] * x[0])
    assert digest_of(looped()) == digest_of(looped())


def test_a_value_from_another_trace_is_refused():
    stray = []
    digest_of(lambda x: stray.append(x[0] * x[1]))
    with pytest.raises(aw.InputError, match="outside the loop or the traced call"):
        digest_of(lambda x: stray[0])


def test_a_users_function_is_traced_again_each_time_it_is_compiled(monkeypatch):
    def scaled(_, x):
        return SCALE * x, x

    assert Compiled(scaled, None, [Argument("x", ())])(3.0) == (6.0, 3.0)
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    assert Compiled(scaled, None, [Argument("x", ())])(3.0) == (15.0, 3.0)
