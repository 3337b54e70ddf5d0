"""Threads, processes, memory and interrupts."""

import gc
import os
import pickle
import signal
import subprocess
import sys
import textwrap
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from llvmlite.binding import ffi
from support import compiling_nothing, random_urdf

import armwright as aw
from armwright.backends.llvm import jit


def python(script):
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(script)], stdout=subprocess.PIPE, text=True
    )


@pytest.fixture
def threads():
    yield aw.set_threads
    aw.set_threads(None)


def test_threads_share_a_robot_from_its_first_call():
    text, q = random_urdf(11, 6), np.random.default_rng(0).normal(size=(30_000, 6))
    robot = aw.load(text)
    q = q[:, : robot.dof].copy()

    def work(i):
        frame = f"l{i % 3 + 1}"
        return [(robot.pose(q[i], frame), robot.gravity_torque(q[: 1000 * i + 1])[-1]) for _ in range(20)]

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, range(24)))
    for i, result in enumerate(results):
        np.testing.assert_equal(result, work(i))


def test_results_do_not_depend_on_the_number_of_threads(threads):
    robot, q = aw.two_link(), np.random.default_rng(1).normal(size=(400_003, 2))
    threads(1)
    alone = robot.forward_dynamics(q, q, q)
    threads(5)
    np.testing.assert_array_equal(robot.forward_dynamics(q, q, q), alone)
    with pytest.raises(aw.InputError, match="threads"):
        threads(0)


def test_a_pickled_robot_holds_no_code_and_cannot_be_changed():
    robot = aw.two_link(m2=3)
    before = pickle.dumps(robot)
    torque = robot.gravity_torque([0.1, 0.2])
    assert pickle.dumps(robot) == before
    np.testing.assert_array_equal(pickle.loads(before).gravity_torque([0.1, 0.2]), torque)
    with pytest.raises(AttributeError, match="cannot be changed"):
        robot.model = None
    with pytest.raises(ValueError, match="read-only"):
        robot.limits.effort[0] = 1.0


def test_payloads_share_their_kernels():
    robot, q = aw.two_link(m1=1.25), np.array([0.0, 0.0])
    light = robot.with_payload(mass=1.0)
    light.gravity_torque(q)
    with compiling_nothing():
        assert robot.with_payload(mass=3.0).gravity_torque(q)[1] == pytest.approx(4 * 9.81)
        assert light.gravity_torque(q)[1] == pytest.approx(2 * 9.81)


def test_edits_that_change_no_graph_compile_nothing():
    robot, state = aw.load(random_urdf(41, 3, kinds=["revolute"]), tip="tip"), np.ones((3, 3))
    expected = robot.forward_dynamics(*state)
    edited = robot.with_tip("l1"), robot.with_tool([0, 0, 0.1]), robot.with_limits(effort=3.0, lower=-9.0)
    with compiling_nothing():
        for other in edited:
            assert np.array_equal(other.forward_dynamics(*state), expected)
        with pytest.raises(AssertionError, match="compiled code"):
            robot.with_gravity([0, 1, 0]).forward_dynamics(*state)


def test_methods_and_steppers_pickle():
    robot, q = aw.two_link(l1=0.6), np.array([0.3, 0.4])
    assert np.array_equal(pickle.loads(pickle.dumps(robot.pose))(q), robot.pose(q))
    step = aw.stepper(robot)
    assert np.array_equal(pickle.loads(pickle.dumps(step))(q, q, q), step(q, q, q))


def test_a_flag_needs_its_name_and_a_boolean():
    robot = aw.two_link()
    with pytest.raises(aw.InputError, match=r"center_of_mass\(q, \*, with_base=False, link=None\)"):
        robot.center_of_mass([0, 0], "link1")
    with pytest.raises(aw.InputError, match="True or False"):
        robot.center_of_mass([0, 0], with_base="no")
    with pytest.raises(TypeError):
        robot.pose()


def test_a_million_calls_leak_nothing():
    """In a process of its own, where no other test's threads move the counts."""
    process = python("""
        import contextlib, gc, sys, weakref, numpy as np, armwright as aw
        robot, q, batch, bad = aw.two_link(), np.zeros(2), np.zeros((3, 2)), np.array([np.nan, 0])
        frame = robot.frame_names[1]
        watched = (q, batch, bad, frame, q.dtype, np.ndarray, "local")

        def counts_after(calls):
            for _ in range(calls // 4):
                robot.inverse_dynamics(q, q, q), robot.pose(q, frame), robot.jacobian(q, axes="local")
                robot.mass_matrix(batch)
            for _ in range(calls // 1000):
                robot.pose([0, 0])
                with contextlib.suppress(aw.InputError):
                    robot.mass_matrix(bad)
            gc.collect()
            # The cache of attribute look-ups holds on to names, by chance.
            (sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache)()
            return [*map(sys.getrefcount, watched), sys.getrefcount(None), sys.getallocatedblocks()]

        counts_after(1000)
        before, after = counts_after(1000), counts_after(1_000_000)
        print(*np.subtract(after, before), weakref.ref(robot.pose(q))() is None)
    """)
    *references, nones, blocks, freed = process.communicate(timeout=120)[0].split()
    assert set(references) == {"0"}
    assert abs(int(nones)) < 500  # the interpreter's own caches move it a little
    assert int(blocks) < 100
    assert freed == "True"  # the caller held the only reference


def test_a_robot_is_freed_but_its_methods_outlive_the_name():
    robot = aw.two_link()
    method, gone = robot.gravity_torque, weakref.ref(robot)
    del robot
    gc.collect()
    assert method(np.zeros(2))[1] == pytest.approx(9.81)
    del method
    gc.collect()
    assert gone() is None


@pytest.mark.parametrize(
    "q", [np.zeros((2_000_000, 2), np.float32), np.zeros((2000, 1, 2))], ids=["converted", "broadcast"]
)
def test_a_large_batch_needs_little_memory_beyond_its_result(q, threads):
    robot, qd = aw.two_link(), np.zeros((1000, 2) if q.ndim == 3 else 2)
    threads(1)
    robot.inverse_dynamics(q[:1], qd, qd)
    tracemalloc.start()
    result = robot.inverse_dynamics(q, qd, qd)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < result.nbytes + 2e6


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
def test_a_worker_forked_amid_threads_and_compiling_does_not_hang():
    process = python("""
        import multiprocessing, threading, warnings, numpy as np, armwright as aw
        warnings.simplefilter("ignore", DeprecationWarning)
        aw.set_threads(3)
        q = np.zeros((500_000, 2))
        def work(m2):
            return float(aw.two_link(m2=m2).gravity_torque(q)[-1, 1])
        work(1)
        busy = threading.Thread(target=lambda: [work(10 + i) for i in range(8)])
        busy.start()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(work, [1, 2]))
        busy.join()
    """)
    assert process.communicate(timeout=120)[0].strip() == "[9.81, 19.62]"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
def test_a_worker_forked_while_a_thread_fills_a_cached_property_does_not_hang():
    process = python("""
        import os, signal, threading, armwright as aw
        from armwright.mechanics import newton_euler
        skew, inside, forked = newton_euler.skew, threading.Event(), threading.Event()
        def held_up(x):
            newton_euler.skew = skew
            inside.set()
            forked.wait()
            return skew(x)
        newton_euler.skew = held_up
        threading.Thread(target=aw.two_link().gravity_torque, args=([0, 0],)).start()
        inside.wait()
        if os.fork() == 0:
            signal.alarm(60)
            print(aw.two_link().gravity_torque([0, 0])[1], flush=True)
            os._exit(0)
        forked.set()
        os.wait()
    """)
    assert process.communicate(timeout=120)[0].strip() == "9.81"


def test_ctrl_c_stops_a_long_simulation():
    process = python("""
        import signal, armwright as aw
        signal.signal(signal.SIGINT, signal.default_int_handler)
        robot, done = aw.two_link(), [0.0]
        def progress(share):
            if not done[0]:
                done[0] = share
                print("running", flush=True)
            done[0] = share
        try:
            aw.simulate(robot, aw.ComputedTorque(robot), [1, 1], duration=1e5, q0=[0, 0], progress=progress)
        except KeyboardInterrupt:
            print(done[0])
    """)
    assert process.stdout.readline() == "running\n"
    process.send_signal(signal.SIGINT)
    assert 0 < float(process.communicate(timeout=120)[0]) < 0.5


def test_no_finaliser_runs_where_it_could_swallow_a_ctrl_c(monkeypatch):
    """Signal handlers run on the main thread, and Python ignores what a finaliser raises."""
    threads, close = [], ffi.ObjectRef.close
    monkeypatch.setattr(
        ffi.ObjectRef, "close", lambda x: (threads.append(threading.current_thread()), close(x))
    )
    for _ in range(3):
        jit.MachineCode("define void @f() { ret void }", "f", jit.current_target())
        gc.collect()
    assert threads and threading.main_thread() not in threads


def test_a_first_result_loads_no_heavy_dependency():
    process = python("""
        import sys, armwright as aw
        aw.two_link().gravity_torque([0, 0])
        print({"scipy", "plotly", "sympy", "mujoco", "rich", "xacrodoc"} & set(sys.modules))
    """)
    assert process.communicate(timeout=120)[0].strip() == "set()"
