"""The time and the preview that a law reads: simulated, wrapped, guarded and exported."""

from dataclasses import dataclass

import numpy as np
import pytest
from c_support import SANITIZERS, STRICT, needs, run
from export_support import Exported

import armwright as aw

ARM = aw.two_link().with_limits(effort=200.0, velocity=4.0, lower=-3.0, upper=3.0)
MOVE, LEADS = aw.quintic([0.0, 0.2], [0.8, -0.3], 1.0), np.array([0.01, 0.3])


@dataclass(frozen=True, eq=False)
class Reader(aw.ComputedTorque):
    preview = tuple(LEADS)

    def initial_memory(self, state):
        return {"t": 0.0, "ahead": np.zeros((3, 2, 2))}

    def signals(self, memory):
        return memory

    def step(self, memory, state, ref, dt):
        tau, _ = super().step(None, state, ref, dt)
        ahead = np.stack([ref.ahead.q, ref.ahead.qd, ref.ahead.qdd])
        return tau + 0.01 * (np.sin(ref.t) + ahead[:, 1].sum(axis=0)), {"t": ref.t, "ahead": ahead}


class PlainReader(Reader):
    traced = False


@pytest.mark.parametrize("make", [Reader, PlainReader, lambda arm: aw.Limiter(Reader(arm))])
def test_a_law_reads_the_time_and_the_reference_ahead(make):
    done = aw.simulate(ARM, make(ARM), MOVE, 0.8, 2e-3, setup=aw.Setup(control_period=4e-3))
    t, ahead = done.t[::2], MOVE(done.t[::2, None] + LEADS)
    np.testing.assert_allclose(done.signals["t"][::2], t, atol=1e-12)
    expected = np.stack([ahead.q, ahead.qd, ahead.qdd], axis=1)
    np.testing.assert_allclose(done.signals["ahead"][::2], expected, atol=1e-12)


def test_each_run_of_a_batch_has_its_own_preview():
    moves = aw.quintic([0.0, 0.0], [[0.5, 0.1], [0.2, 0.3], [0.1, 0.6]], 0.5)
    done = aw.simulate(ARM, Reader(ARM), moves)
    np.testing.assert_allclose(done.signals["ahead"][:, :, 0], moves(done.t[:, None] + LEADS).q, atol=1e-12)


def test_a_bare_reference_is_carried_on():
    ref = Reader(ARM).setpoint(aw.Reference(np.zeros(2), np.ones(2), np.array([-10.0, 5.0])))
    np.testing.assert_allclose(ref.ahead.q, [[0.0095, 0.01], [0.05, 0.3]])
    np.testing.assert_allclose(ref.ahead.qd, [[0.9, 1.0], [0.0, 1.0]])


@needs("gcc")
def test_the_guard_and_its_c_give_the_same_until_a_cancel_ends_the_preview(tmp_path):
    guard = aw.Guard(Reader(ARM))
    done = aw.simulate(ARM, guard, MOVE, setup=aw.Setup(faults=[aw.Fault("cancel", 0.4)]))
    np.testing.assert_allclose(done.signals["t"], done.t, atol=1e-12)
    np.testing.assert_allclose(done.signals["ahead"][-1, 0], [done.q[-1]] * 2, atol=1e-3)
    assert np.abs(done.q[-1] - MOVE.end).max() > 0.2

    aw.export_c(guard, tmp_path, check=False)
    run("gcc", *STRICT, *SANITIZERS, "ctl.c", "ctl_test.c", "-lm", "-o", "test", cwd=tmp_path)
    assert " 0 of " in run(tmp_path / "test")
    c = Exported(tmp_path, 2).init()
    for k, t in enumerate(done.t[:400]):
        ahead = np.stack(list(vars(MOVE(t + LEADS)).values()), axis=1)
        now = done.q[k], done.qd[k], *vars(MOVE(t)).values(), 1e-3
        np.testing.assert_allclose(c.step(*now, ahead)[1], done.tau[k], atol=1e-10)
    status, tau = c.step(*now, ahead * np.nan)
    assert status == "the reference is not finite" and np.isfinite(tau).all()
    assert c.init().step(*now, None)[0] == "a pointer is null"


@pytest.mark.parametrize(("times", "message"), [((-0.1,), "seconds ahead"), ((0.1,) * 700, "limit")])
def test_a_bad_preview_is_refused(times, message):
    law = type("Bad", (aw.PID,), {"preview": times})(ARM)
    with pytest.raises(aw.InputError, match=message):
        aw.simulate(ARM, law, MOVE)
