"""Learned inverse kinematics, after a few seconds of training."""

import pickle
import signal
import subprocess
import sys
import warnings

import numpy as np
import pytest
from support import assert_close, run_json

import armwright as aw
from armwright.cli.main import main

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")
PANDA = aw.load("panda")
TARGETS = PANDA.pose(np.random.default_rng(5).uniform(PANDA.limits.lower, PANDA.limits.upper, (200, 7)))


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="module")
def solver():
    return aw.train_ik(PANDA, steps=400)


@pytest.fixture
def weights(solver, tmp_path):
    solver.save(tmp_path / "panda.safetensors")
    return tmp_path / "panda.safetensors"


def test_proposals_are_near_diverse_and_within_limits(solver):
    q = solver.propose(TARGETS)
    distances = np.linalg.norm(PANDA.pose(q)[..., :3, 3] - TARGETS[:, None, :3, 3], axis=-1)
    assert np.median(distances) < 0.05  # a random configuration is about 0.9 m away
    assert np.median(distances) == pytest.approx(solver.accuracy(200).median_position_error, rel=0.3)
    assert np.median(q.std(axis=1).max(axis=-1)) > 0.5
    assert ((PANDA.limits.lower <= q) & (q <= PANDA.limits.upper)).all()


def test_polishing_solves_the_poses(solver):
    result = solver.solve(TARGETS)
    assert result.success.mean() >= 0.99
    assert_close(PANDA.pose(result.q)[result.success], TARGETS[result.success], 2e-6)
    assert solver.solve(TARGETS[0]).success is True
    assert solver.solutions(TARGETS[:3], 5).q.shape == (3, 5, 7)
    assert solver.solve(TARGETS[:0]).q.shape == (0, 7)
    far = TARGETS[0].copy()
    far[0, 3] = 3.0
    assert "out of reach" in solver.solve(far).reason


def test_proposals_of_a_tensor_have_a_gradient(solver):
    target = torch.tensor(TARGETS[:4], requires_grad=True)
    q = solver.propose(target, 3)
    assert (q.dtype, q.shape) == (torch.float64, (4, 3, 7))
    q.sum().backward()
    assert target.grad.isfinite().all() and target.grad[:, :3].abs().min() > 0


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_tensors_give_tensors_within_limits(solver, dtype):
    targets = torch.tensor(TARGETS[:40], dtype=dtype)
    q = solver.propose(targets).double().numpy()
    assert np.isclose(q, PANDA.limits.upper).any() and np.isclose(q, PANDA.limits.lower).any()
    assert ((PANDA.limits.lower <= q) & (q <= PANDA.limits.upper)).all()
    assert solver.solutions(targets[:3], 5).q.dtype == dtype
    for given in targets[:5], targets[0], targets[:0]:
        result = solver.solve(given)
        assert result.success.all()
        torch.testing.assert_close(PANDA.pose(result.q), given, atol=2e-5, rtol=0)


def test_one_arm_described_in_two_ways_gets_the_same_proposals(tmp_path):
    """The elbow's origin slides along its own axis, which changes no pose."""

    def arm(slide):
        (path := tmp_path / f"{slide}.urdf").write_text(f"""<robot name="arm">
            <link name="base"/><link name="upper"/><link name="fore"/><link name="tool"/>
            <joint name="shoulder" type="continuous"><parent link="base"/><child link="upper"/>
                <axis xyz="0 0 1"/></joint>
            <joint name="elbow" type="continuous"><parent link="upper"/><child link="fore"/>
                <origin xyz="0.4 0 {slide}"/><axis xyz="0 0 1"/></joint>
            <joint name="mount" type="fixed"><parent link="fore"/><child link="tool"/>
                <origin xyz="0.3 0 {-slide}"/></joint></robot>""")
        with warnings.catch_warnings(action="ignore"):  # it has no mass
            return aw.load(path)

    trained = aw.train_ik(arm(0.0), steps=5)
    trained.save(tmp_path / "arm.safetensors")
    target = arm(0.0).pose([0.3, 1.0])
    loaded = aw.load_ik(tmp_path / "arm.safetensors", arm(0.5))
    assert_close(loaded.propose(target), trained.propose(target), 1e-4)


def test_training_repeats_and_leaves_the_callers_random_stream():
    arm, state, shares = aw.load("scara"), torch.get_rng_state(), []
    with torch.no_grad():
        first, second = (aw.train_ik(arm, steps=4, progress=shares.append) for _ in range(2))
    target = arm.pose(np.zeros(arm.dof))
    assert (first.propose(target) == second.propose(target)).all()
    assert shares == [0.25, 0.5, 0.75, 1.0] * 2 and torch.equal(state, torch.get_rng_state())
    assert aw.train_ik(arm, minutes=1e-9).steps == 1


def test_weights_are_tied_to_the_geometry(solver, weights, tmp_path):
    aw.save(PANDA, tmp_path / "panda.urdf")
    for same in PANDA.with_payload(2.0), aw.load(tmp_path / "panda.urdf"):
        assert_close(aw.load_ik(weights, same).propose(TARGETS[0]), solver.propose(TARGETS[0]), 1e-3)
    shifted = np.eye(4)
    shifted[2, 3] = 1e-3
    for other, message in (PANDA.with_base(shifted), "other dimensions"), (aw.two_link(), "no such frame"):
        with pytest.raises(aw.InputError, match=message):
            aw.load_ik(weights, other)


def test_bad_files_and_arguments_are_named(solver, weights, tmp_path):
    (tmp_path / "cut").write_bytes(weights.read_bytes()[:5000])
    (tmp_path / "newer").write_bytes(weights.read_bytes().replace(b'"version":"1"', b'"version":"2"'))
    (tmp_path / "lacking").write_bytes(weights.read_bytes().replace(b"last.bias", b"lost.bias"))
    safetensors.save_file({"x": torch.zeros(1)}, tmp_path / "other")
    faults = {"none": "no such file", "cut": "as safetensors", "newer": "version 2", "lacking": "damaged"}
    for name, message in (faults | {"other": "does not hold"}).items():
        with pytest.raises(aw.InputError, match=message):
            aw.load_ik(tmp_path / name, PANDA)
    for call, message in [
        (lambda: solver.propose(TARGETS[0].T), "not a rigid transform"),
        (lambda: solver.solve([0.4, 0, 0.3]), r"\(4, 4\)"),
        (lambda: solver.propose(TARGETS, 0), "count"),
        (lambda: aw.train_ik(PANDA, minutes=1, steps=1), "not both"),
        (lambda: aw.train_ik("panda"), "takes a Robot"),
    ]:
        with pytest.raises(aw.InputError, match=message):
            call()


def test_the_commands(weights, tmp_path, capsys):
    trained = run_json(capsys, "learn", "two_link", "--steps", 3, "-o", tmp_path / "arm.safetensors")
    assert trained["steps"] == aw.load_ik(tmp_path / "arm.safetensors", aw.two_link()).steps == 3
    learned, position = ["ik", "panda", "--learned", str(weights)], ["--position", "0.4,0.1,0.3"]
    q = run_json(capsys, *learned, *position, "--rpy", "180deg,0,0")["q"]
    assert len(q) > 4
    assert_close(PANDA.pose(q)[:, :3, 3], [[0.4, 0.1, 0.3]] * len(q), 1e-5)
    (tmp_path / "poses.csv").write_text("x,y,z,roll,pitch,yaw\n0.4,0,0.3,3.14,0,0\n0.3,0.2,0.5,3,0,1\n")
    assert run_json(capsys, *learned, "--targets", tmp_path / "poses.csv")["success"] == [True, True]
    for more, message in ([], "whole poses"), (["--rpy", "0,0,0", "--q0", "0"], "--q0 does not go"):
        assert main([*learned, *position, *more]) == 2
        assert message in capsys.readouterr().err


def test_nothing_optional_is_imported_and_a_missing_extra_is_named():
    code = """
import sys, armwright as aw
aw.solve_ik(aw.two_link(), [1, 0, 0]), aw.train_ik, aw.stepper, aw.Gpu
assert not {"torch", "jax", "cupy", "cuda.bindings", "safetensors"} & set(sys.modules)
sys.modules["torch"] = None
aw.train_ik(aw.two_link())
"""
    last = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()[
        -1
    ]
    assert 'pip install ".[learn]"' in last


def test_a_solver_and_its_methods_pickle(solver):
    copy, propose = pickle.loads(pickle.dumps((solver, solver.propose)))
    assert_close(propose(TARGETS[:2]), solver.propose(TARGETS[:2]))
    assert_close(copy.solve(TARGETS[0]).q, solver.solve(TARGETS[0]).q)


def test_ctrl_c_stops_training():
    with pytest.raises(KeyboardInterrupt):
        aw.train_ik(PANDA, progress=lambda _: signal.raise_signal(signal.SIGINT))
