import cProfile
import dataclasses
import functools
import itertools
import logging
import math
import pickle
import random
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from control_support import KINDS
from support import assert_close, compiling_nothing, random_urdf

import armwright as aw
from armwright.backends import Compiled
from armwright.trace import Argument

ARM = aw.two_link()
ROBOT = aw.load(random_urdf(4, 3, chain=True, drives=True, kinds=["revolute"]))
SETTINGS = SimpleNamespace(kp=100.0)


def one_step(law, q, qd, q_ref):
    state = aw.State(q, qd)
    return law.command(law.initial_memory(state), state, aw.Reference(q_ref, qd, q), 1e-3)[0]


def compiled_step(law):
    return Compiled(one_step, law, [Argument(name, (law.robot.dof,)) for name in ("q", "qd", "q_ref")])


def law_of(formula):
    class Formula(aw.Controller):
        def step(self, memory, state, ref, dt):
            return formula(self.robot, state.q, ref.q - state.q), memory

    return Formula(ROBOT)


def in_place(robot, q, e):
    tau = np.zeros(3)
    tau += e
    other = np.zeros_like(q)
    other[0], other[1:] = np.tanh(e[1]), q[:2]
    q *= 2
    return tau + other + q


FORMULAS = [
    lambda r, q, e: np.sin(q) + np.tanh(e) * np.cos(e) + np.exp(-(e**2)) + np.log(1 + np.abs(e)),
    lambda r, q, e: np.clip(e, -0.3, [0.1, 0.2, 0.3]) + e.clip(0, 1) + np.sign(e) * np.abs(e) ** 0.7,
    lambda r, q, e: np.where(e > 0, q, -2.0) + np.where((e < 0.5) & ~(q >= 0), 1, 0) + (e != q) * 0.5,
    lambda r, q, e: np.minimum(e, 0.1) + np.maximum(0, q) + e.max() + np.min(q) + e.mean() + np.sum(q),
    lambda r, q, e: np.where(np.any(e > 1) | np.all(q < 0), e, q) + np.cumsum(e) + np.sqrt(np.square(e)),
    lambda r, q, e: (e + np.pi) % (2 * np.pi) + np.floor(3 * e) + np.ceil(q) + np.deg2rad(e) + e[0] % 0.3,
    lambda r, q, e: np.arctan2(e, q) + np.arctan(e) + np.arccos(np.tanh(q)) + np.hypot(e, q) + np.tan(e),
    lambda r, q, e: np.linalg.solve(r.mass_matrix(q), e) + r.mass_matrix(q) @ e + r.gravity_torque(q),
    lambda r, q, e: (
        np.linalg.inv(np.outer(q, e) + np.eye(3)[::-1]) @ e * np.linalg.det(np.diag(q)[[1, 0, 2]])
    ),
    lambda r, q, e: np.linalg.pinv(r.jacobian(q)) @ np.concatenate([e, q]) + np.tanh(r.pose(q)[:3, 3]),
    lambda r, q, e: e / np.linalg.norm(e) + np.linalg.norm(r.jacobian(q), axis=0) + np.linalg.norm(q, np.inf),
    lambda r, q, e: np.cross(q, e) + np.dot(q, e) + np.einsum("ij,j", np.outer(q, e), e) + np.roll(e, 1),
    lambda r, q, e: [
        np.sin(q[0]),
        np.clip(e[1], 0, 1),
        np.where(e[2] > 0, np.sign(q[1]), np.maximum(q[0], 0)),
    ],
    lambda r, q, e: np.cos(np.array([q[0], q[0] + q[1], e[2]])) + np.hstack([q[0], e[1:]]).astype(float),
    lambda r, q, e: np.sign(np.arange(3.0) * e[0]) + np.r_[e[1], 1.0, q[0]] + np.stack([q, e]).T @ [1, 2],
    lambda r, q, e: aw.rotation_error(r.pose(q), r.pose(e)[:3, :3]) + aw.rotation_error(np.eye(3), r.pose(q)),
    in_place,
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_ordinary_numpy_compiles_to_what_numpy_computes(formula):
    law, states = law_of(formula), np.random.default_rng(0).normal(size=(3, 12, 3))
    expected = [one_step(law, *state) for state in states.swapaxes(0, 1)]
    step = compiled_step(law)
    assert_close([step(*state) for state in states.swapaxes(0, 1)], expected, 1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_a_subclass_of_a_built_in_law_may_call_it(kind):
    class Gentle(kind):
        def step(self, memory, state, ref, dt):
            tau, memory = super().step(memory, state, ref, dt)
            return np.tanh(tau / 100), memory

    state = np.random.default_rng(0).normal(size=(3, 2))
    assert_close(compiled_step(Gentle(ARM))(*state), np.tanh(one_step(kind(ARM), *state) / 100))


@dataclass(frozen=True)
class Twisting(aw.Controller):
    kp: float = aw.gain(default=100.0)

    def initial_memory(self, state):
        return {"bias": np.tanh(0 * state.q)}

    def signals(self, memory):
        return {"size": np.linalg.norm(memory["bias"])}

    def step(self, memory, state, ref, dt):
        e = ref.q - state.q
        memory["bias"] += 400 * dt * np.clip(e, -0.1, 0.1)
        return self.robot.mass_matrix(state.q) @ (self.kp * e - 20 * state.qd + memory["bias"]), memory


def test_a_users_law_has_memory_signals_and_batched_gains():
    run = aw.simulate(ARM, Twisting(ARM, kp=[[100], [200]]), [0.3, 0.5], 10.0)
    assert np.abs(run.error[:, -1]).max() < 1e-5
    needed = np.linalg.solve(ARM.mass_matrix([0.3, 0.5]), ARM.gravity_torque([0.3, 0.5]))
    assert_close(run.signals["size"][:, -1], [np.linalg.norm(needed)] * 2, 1e-3)


def first_torque(law):
    return aw.simulate(ARM, law, [1, 1], 0.01, q0=[0, 0]).tau[0, 0]


def test_attributes_of_a_class_that_is_no_dataclass_are_never_stale():
    class Plain(aw.Controller):
        kp, share = 1.0, 1.0

        def __init__(self, robot, kp):
            super().__init__(robot)
            self.kp = kp

        def step(self, memory, state, ref, dt):
            return self.share * self.kp * (ref.q - state.q), memory

    law = Plain(ARM, 5.0)
    assert [first_torque(x) for x in (law, Plain(ARM, 7.0), Plain(ARM, 8))] == [5, 7, 8]
    law.kp = 6.0
    assert first_torque(law) == 6
    Plain.share = 0.5
    assert first_torque(law) == 3


def test_globals_and_closures_are_never_stale(monkeypatch):
    weights = np.ones(2)

    def spring(e):
        return SETTINGS.kp * weights * e

    class Scripted(aw.Controller):
        def step(self, memory, state, ref, dt):
            return spring(ref.q - state.q), memory

    law = aw.MomentumObserver(Scripted(ARM))
    assert first_torque(law) == 100
    monkeypatch.setattr(SETTINGS, "kp", 50.0)
    assert first_torque(law) == 50
    weights[0] = 0.5
    assert first_torque(law) == 25


@pytest.mark.parametrize("wrap", [lambda law: law, aw.Limiter])
def test_the_size_of_the_memory_may_follow_a_global(wrap, monkeypatch):
    class Window(aw.Controller):
        def initial_memory(self, state):
            return np.zeros(SETTINGS.length)

        def signals(self, memory):
            return {"window": memory}

        def step(self, memory, state, ref, dt):
            return ref.q - state.q, np.hstack([memory[0] + 1.0, memory[:-1]])

    law = wrap(Window(ARM))
    for length in (2, 4, 2):
        monkeypatch.setattr(SETTINGS, "length", length, raising=False)
        assert aw.simulate(ARM, law, [1, 1], 0.01).signals["window"][-1].tolist() == [11, 10, 9, 8][:length]


def test_new_gains_compile_nothing(monkeypatch):
    for make in (lambda w: Twisting(ARM, kp=w), *(lambda w, k=k: k(ARM, bandwidth=w) for k in KINDS)):
        first_torque(make(10))
        monkeypatch.setitem(globals(), "kp", id(make))  # as a script's loop variable would be
        with compiling_nothing():
            first_torque(make(300))


def test_declaring_gains_without_the_decorator_is_explained():
    class Forgetful(aw.Controller):
        kp: float = aw.gain()
        step = Twisting.step

    with pytest.raises(aw.InputError, match="needs @dataclass"):
        Forgetful(ARM, kp=3)
    with pytest.raises(aw.InputError, match="Give kp"):
        dataclass(frozen=True)(Forgetful)(ARM)


CALLS, RNG, FIRST = 0, np.random.default_rng(0), {}


def count_calls(law, e):
    global CALLS
    CALLS += 1


def samples():
    yield from np.zeros(100)


def noise(law, e, rng=np.random.default_rng(0)):  # noqa: B008
    return rng.normal()


STREAM, CELLS, CLOCK = samples(), np.zeros(100).flat, functools.partial(time.time)


def counter():
    count = 0

    def count_up(law, e):
        nonlocal count
        count += 1

    return count_up


@pytest.mark.parametrize(
    "change",
    [
        lambda law, e: setattr(law, "last", e),
        lambda law, e: setattr(law, "count", law.count + 1),
        lambda law, e: setattr(type(law), "calls", getattr(law, "calls", 0) + 1),
        lambda law, e: law.total.__iadd__(e),
        lambda law, e: law.history.append(e),
        lambda law, e: law.rng.normal(),
        lambda law, e: np.random.normal(),
        lambda law, e: RNG.random() < 1e-9,
        lambda law, e: FIRST.setdefault("q", e),
        lambda law, e: vars(law).setdefault("first", e),
        count_calls,
        counter(),
        lambda law, e: time.time() > 0,
        lambda law, e: time.perf_counter_ns(),
        lambda law, e: datetime.now().year,
        lambda law, e: CLOCK(),
        lambda law, e: next(CELLS),
        lambda law, e: list(itertools.islice(STREAM, 2)),
        noise,
        lambda law, e: random.gauss(0, 1),
        lambda law, e: np.random.default_rng().integers(2),
    ],
)
def test_state_outside_the_memory_is_refused(change, tmp_path):
    class Stateful(aw.Controller):
        def __init__(self, robot):
            super().__init__(robot)
            self.count, self.total, self.history, self.rng = 0, np.zeros(2), [], np.random.default_rng(0)

        def step(self, memory, state, ref, dt):
            change(self, state.q)
            return ref.q, memory

    arm = ARM.with_limits(effort=9, velocity=9)
    for use in (
        first_torque,
        lambda law: first_torque(aw.Limiter(law)),
        lambda law: aw.export_c(law, tmp_path),
    ):
        FIRST.clear()
        with pytest.raises(aw.InputError, match=r"Keep what changes in the memory.*traced = False"):
            use(Stateful(arm))


def test_what_changes_no_result_is_not_taken_for_state(caplog):
    class Tidy(aw.Controller):
        def __init__(self, robot):
            super().__init__(robot)
            self.lock, self.options = threading.Lock(), SimpleNamespace(kp=3.0)

        @functools.cached_property
        def scale(self):
            return np.random.default_rng(0).integers(1, 2)

        def step(self, memory, state, ref, dt):
            from scipy.constants import golden

            logging.getLogger(__name__).warning("tracing")
            print("tracing", file=SimpleNamespace(write=lambda text: time.time()))  # as in a notebook
            terms = [next(x for x in [0.0])]

            def add(term):
                terms.append(term)

            add(self.options.kp * self.scale * (ref.q - state.q) + 0 * golden)
            return sum(terms), memory

    law = Tidy(ARM)
    with cProfile.Profile():
        assert first_torque(law) == 3
    law.options.kp = 4.0
    assert first_torque(law) == 4
    assert "tracing" in caplog.text


def test_an_installed_law_is_never_stale(tmp_path, monkeypatch):
    source = """import armwright as aw
KP, FRAME = 100.0, "link1"
class Law(aw.Controller):
    def step(self, memory, state, ref, dt):
        return KP * self.robot.pose(state.q, FRAME)[0, 3] + KP * (ref.q - state.q), None
"""
    module = ModuleType("installed")
    exec(compile(source, f"{sysconfig.get_path('purelib')}/installed.py", "exec"), vars(module))
    law = module.Law(ARM)
    assert first_torque(law) == 100
    module.KP = 400.0
    assert first_torque(law) == 400
    module.FRAME = "link2"  # only a call of the library differs
    assert first_torque(law) == 800


def test_a_built_in_law_inside_a_users_is_never_stale():
    inner = {"law": aw.PID(ARM, kp=5.0, ki=0.0, kd=0.0, gravity=False)}

    class Delegating(aw.Controller):
        def initial_memory(self, state):
            return inner["law"].initial_memory(state)

        def step(self, memory, state, ref, dt):
            return inner["law"].step(memory, state, ref, dt)

    before = first_torque(Delegating(ARM))
    inner["law"] = dataclasses.replace(inner["law"], kp=7.0)
    assert first_torque(Delegating(ARM)) - before == pytest.approx(2)


def test_an_unchanged_law_is_only_outlined(monkeypatch):
    first_torque(Twisting(ARM))
    monkeypatch.delattr("armwright.backends.kernel.digest")  # which every real trace goes through
    monkeypatch.delattr("armwright.mechanics.mass.placements")
    first_torque(Twisting(ARM, kp=50))


def test_users_code_runs_under_no_lock():
    """Or one thread's export and another's simulation could wait for each other."""

    class Waiting(aw.Controller):
        def step(self, memory, state, ref, dt):
            with ThreadPoolExecutor(1) as pool:
                assert pool.submit(lambda: first_torque(aw.PID(aw.two_link(l2=0.123)))).result() > 0
            return ref.q, memory

    assert first_torque(Waiting(ARM)) == 1


def store_in_floats(robot, q, e):
    tau = np.zeros(3)
    tau[0] = e[0]
    return tau


@pytest.mark.parametrize(
    "formula",
    [
        lambda r, q, e: e if e[0] > 0 else q,
        lambda r, q, e: e * math.sin(q[0]),
        lambda r, q, e: np.linalg.eigvalsh(r.mass_matrix(q)),
        lambda r, q, e: np.sort(e),
        lambda r, q, e: e[e > 0],
        lambda r, q, e: e * e[np.argmax(q)],
        store_in_floats,
    ],
)
def test_what_cannot_be_traced_names_the_line_and_the_way_out(formula):
    with pytest.raises(aw.InputError, match=r"Formula.step cannot be compiled at line \d+.*traced = False"):
        compiled_step(law_of(formula))(*np.ones((3, 3)))


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda q: q, "must return a pair"),
        (lambda q: None, "must return a pair"),
        (lambda q: (q[:1], None), r"2 torques, one for each joint, not an array of shape \(1,\)"),
        (lambda q: (q[:, None], None), "2 torques"),
        (lambda q: (None, q), "not NoneType"),
        (lambda q: (q, {"a": q}), r"given the memory None and returned dict\(a: array\(2,\)\)"),
    ],
)
def test_a_result_of_the_wrong_form_is_explained(result, message):
    class Wrong(aw.Controller):
        def step(self, memory, state, ref, dt):
            return result(state.q)

    with pytest.raises(aw.InputError, match=message):
        first_torque(Wrong(ARM))


@pytest.mark.parametrize("kind", KINDS)
def test_laws_can_be_sent_to_other_processes(kind):
    law, state = kind(ARM), np.random.default_rng(0).normal(size=(3, 2))
    assert_close(one_step(pickle.loads(pickle.dumps(law)), *state), one_step(law, *state))
