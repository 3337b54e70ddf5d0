"""Users' laws that sweep over local tables or look values up, from the simulation to C."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from c_support import SANITIZERS, STRICT, needs, run
from export_support import Exported
from memory_support import lqr_gains

import armwright as aw
from armwright import trace as tr
from armwright.backends.kernel import Kernel

pytestmark = needs("gcc")
HOME = np.array([0.0, -0.4, 0.0, -2.0, 0.0, 1.7, 0.7])
ANGLES = np.linspace(0.0, 2 * np.pi, 10_000)


@dataclass(frozen=True)
class Lqr(aw.Controller):
    """Linearises the arm at each step, and keeps the errors that it predicts for the next steps."""

    weight: float = aw.gain(default=1e6)
    gravity = True

    def initial_memory(self, state):
        return np.zeros((5, 14))

    def step(self, memory, state, ref, dt):
        h, eye, inverse = 0.01, np.eye(7), self.robot.inverse_mass_matrix(state.q)
        A = np.block([[eye, h * eye], [0 * eye, eye - 1e-3 * h * inverse]])
        B = np.vstack([0.5 * h * h * inverse, h * inverse])
        Q = np.diag(np.concatenate([self.weight, 1e-3 * self.weight]))
        gains, _ = lqr_gains(A, B, Q, 10 * eye, 50)
        x = np.concatenate([state.q - ref.q, state.qd - ref.qd])
        predicted = tr.local_table(5, 14)

        def forward(x, i):
            tr.set_row(predicted, i, x)
            return A @ x + B @ (tr.row(gains, i) @ x), None, False

        tr.scan(forward, x, len(predicted))
        return self.robot.inverse_dynamics(state.q, ref.qd, ref.qdd) + tr.row(gains, 0) @ (
            0.9 * x + 0.1 * memory[0]
        ), predicted


@dataclass(frozen=True)
class Scheduled(aw.Controller):
    """A cogging table, a gain schedule, and a ring of past errors."""

    cogging: np.ndarray
    speeds: np.ndarray
    schedule: np.ndarray
    gravity = True

    def initial_memory(self, state):
        return {"errors": np.zeros((10, self.robot.dof)), "place": 0}

    def step(self, memory, state, ref, dt):
        kp, kd = self.schedule[np.searchsorted(self.speeds, np.abs(ref.qd).max())]
        error, place = ref.q - state.q, memory["place"]
        qdd = ref.qdd + kp * error + kd * (ref.qd - state.qd) + memory["errors"][place]
        tau = self.robot.inverse_dynamics(state.q, state.qd, qdd)
        errors = np.where((np.arange(10) == place)[:, None], error, memory["errors"])
        cogging = np.interp(state.q % (2 * np.pi), ANGLES, self.cogging)
        return tau + cogging, {"errors": errors, "place": (place + 1) % 10}


def scheduled():
    schedule = np.array([[400.0, 40.0], [900.0, 60.0], [1600.0, 80.0]])
    return Scheduled(aw.load("panda"), 0.01 * np.sin(40 * ANGLES), np.array([0.1, 0.3]), schedule)


@pytest.mark.parametrize("make", [lambda: Lqr(aw.load("panda")), scheduled])
def test_the_c_is_the_law_that_was_simulated(tmp_path, make):
    law, move = make(), aw.quintic(HOME, HOME + 0.05, 0.2)
    simulated = aw.simulate(law.robot, law, move)
    assert simulated.peak_error.max() < 0.02
    aw.export_c(law, tmp_path, holds_gravity=False, check=False)
    run("gcc", *STRICT, *SANITIZERS, "ctl.c", "ctl_test.c", "-lm", "-o", "test", cwd=tmp_path)
    run(
        "gcc", *STRICT, "-O2", "-c", "ctl.c", cwd=tmp_path
    )  # only the optimiser warns of uninitialised arrays
    assert " 0 of " in run(tmp_path / "test")

    c, ref = Exported(tmp_path, 7).init(), move(simulated.t)
    rows = zip(simulated.q, simulated.qd, ref.q, ref.qd, ref.qdd, strict=True)
    np.testing.assert_allclose([c.step(*row)[1] for row in rows], simulated.tau, rtol=0, atol=1e-9)


def test_another_table_in_a_field_compiles_nothing(monkeypatch):
    law, move = scheduled(), aw.quintic(HOME, HOME + 0.05, 0.2)
    before = aw.simulate(law.robot, law, move)
    monkeypatch.setattr(Kernel, "__init__", lambda *_: pytest.fail("it compiled"))
    after = aw.simulate(law.robot, replace(law, cogging=law.cogging + 1.0), move)
    np.testing.assert_allclose(after.tau[0] - before.tau[0], 1.0)


def test_a_global_array_is_named_as_the_cause():
    class Global(aw.Controller):
        def step(self, memory, state, ref, dt):
            return ANGLES[np.searchsorted(ANGLES, state.q)], None

    arm = aw.two_link()
    with pytest.raises(aw.InputError, match=r"ANGLES\[.*trace\.row"):
        aw.simulate(arm, Global(arm), [0.0, 0.0], 0.01)
