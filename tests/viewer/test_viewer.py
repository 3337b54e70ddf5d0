"""The viewer: what it accepts, where it listens, and what a browser shows."""

import _thread
import json
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from browser import MARKUP, PATIENCE, blue, chromium, green, marked_up_arm, pixels, visit  # noqa: F401
from scipy.spatial.transform import Rotation

import armwright as aw
from armwright import view
from armwright.spatial import rotation_rpy
from armwright.viewer.figure import ellipsoid
from armwright.viewer.sources import clips_of

pytest.importorskip("viser")

ARM = marked_up_arm()
MOVE = aw.quintic([0, 0], [-1.2, 1], 1.0)
CANVAS = {"x": 0, "y": 150, "width": 500, "height": 550}


@pytest.fixture(scope="module")
def run():
    return aw.simulate(ARM, aw.PID(ARM, kp=0.5, ki=0, kd=1), MOVE)


def eventually(page, condition):
    deadline = time.monotonic() + PATIENCE / 1000
    while not condition():
        assert time.monotonic() < deadline
        page.wait_for_timeout(100)


def press(control):
    control.dispatch_event("click")  # a real click waits for frames, which software WebGL draws slowly


def test_in_a_browser(chromium, run, tmp_path):  # noqa: F811
    with view(run, port=0) as viewer, visit(chromium, viewer.url, 900, 700) as page:

        def picture():
            return pixels(page.screenshot(clip=CANVAS))

        eventually(page, lambda: blue(picture()).sum() > 100)
        before = picture()
        press(page.get_by_role("button", name="Play"))
        eventually(page, lambda: np.allclose(viewer.q, run.q[-1]))
        eventually(page, lambda: (blue(picture()) != blue(before)).sum() > 50)
        assert green(picture()).sum() > 300

        assert page.get_by_text(f"{MARKUP}1").count() and not page.locator("img[src=x]").count()
        page.get_by_role("slider").nth(1).press("Home")
        eventually(page, lambda: viewer.q[0] == -3)
        viewer.q = [-0.5, 1.0]

        press(page.get_by_label("Target", exact=True))
        eventually(page, lambda: viewer.target.handle.visible)
        for label in "Frames", "Frame names", "Centres of mass", "Inertia ellipsoids":
            page.wait_for_timeout(200)  # of changes in quick succession, viser's page sends only the last
            press(page.get_by_label(label, exact=True))
        eventually(page, lambda: ((image := picture())[..., 0] > image[..., 2] + 60).sum() > 1000)
        page.screenshot(path=tmp_path / "viewer.png")

        # Drag the target along its x, by the middle of that arrow.
        (client,) = viewer.server.get_clients().values()
        camera, start = client.camera, ARM.pose(viewer.q)

        def on_screen(point):
            x, y, z = Rotation.from_quat(camera.wxyz, scalar_first=True).inv().apply(point - camera.position)
            box = page.locator("canvas").first.bounding_box()
            scale = box["height"] / 2 / np.tan(camera.fov / 2) / z
            return box["x"] + box["width"] / 2 + scale * x, box["y"] + box["height"] / 2 + scale * y

        grip, goal = (
            start[:3, 3] + 0.75 * viewer.target.handle.scale * start[:3, 0],
            start[:3, 3] - 0.1 * start[:3, 0],
        )

        def dragged():
            """On a busy machine the handle may not be drawn yet, so a drag that misses it is tried again."""
            viewer.q = [-0.5, 1.0]
            for act in (
                lambda: page.mouse.move(*on_screen(grip)),
                page.mouse.down,
                lambda: page.mouse.move(*on_screen(grip - 0.1 * start[:3, 0]), steps=2),
                page.mouse.up,
            ):
                page.evaluate(
                    "new Promise(drawn => requestAnimationFrame(() => requestAnimationFrame(drawn)))"
                )
                act()
            page.wait_for_timeout(500)
            return np.allclose(ARM.pose(viewer.q)[:3, 3], goal, atol=0.02)

        eventually(page, dragged)
        page.get_by_text("On target.").wait_for()


def test_a_target_out_of_reach_is_explained():
    with view(aw.load("ur5e"), q=[0, -1.5, 1.5, -1.5, -1.5, 0], port=0) as viewer:
        viewer.target.handle.position = (3.0, 0.0, 0.0)
        assert "It misses by 2" in viewer.target.solve(viewer.q)[1]


def test_it_listens_on_this_machine_alone_and_moves_to_a_free_port():
    with view(ARM, port=0) as first, view(ARM, port=first.server.get_port()) as second:
        assert first.server.get_host() == "127.0.0.1" and first.url != second.url


def test_the_command_prints_its_address_and_stops_on_ctrl_c():
    line = [sys.executable, "-m", "armwright", "view", "scara", "--port", "0", "--json"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        text = "".join(iter(process.stdout.readline, "}\n")) + "}"
        process.send_signal(signal.SIGINT)
        assert json.loads(text)["url"].startswith("http://127.0.0.1:")
        assert process.stdout.read() == "" and process.wait(30) in (0, 130)


def test_ctrl_c_closes_the_viewer_and_the_script_goes_on():
    viewer = view(ARM, port=0)
    port = viewer.server.get_port()
    threading.Timer(0.2, _thread.interrupt_main).start()
    viewer.wait()
    with view(ARM, port=port) as second:
        assert second.url == viewer.url


@pytest.mark.parametrize("suffix", ["csv", "npz"])
def test_a_saved_run_plays_with_its_reference(run, suffix, tmp_path):
    getattr(run, f"to_{suffix}")(path := tmp_path / f"run.{suffix}")
    (clip,) = clips_of(ARM, path).values()
    np.testing.assert_allclose(clip.every[0].at(run.t), run.q, atol=1e-9)
    np.testing.assert_allclose(clip.reference.at(run.t), run.q_ref, atol=1e-9)


@pytest.mark.parametrize("name", ["move.csv", "move.yaml"])
def test_a_planned_file_plays_and_serves_as_a_reference(name, tmp_path):
    arm, t = aw.two_link(), np.linspace(0, 1, 7)
    aw.write_trajectory(tmp_path / name, arm, MOVE)
    log = aw.Log(np.array([5.0, 5.5, 0.0, 0.5]), np.arange(8.0).reshape(4, 2), np.zeros((4, 2)))
    (clip,) = clips_of(arm, log, reference=tmp_path / name).values()
    np.testing.assert_allclose(clip.reference.at(t), MOVE(t).q, atol=1e-5)
    np.testing.assert_allclose(clip.every[0].at(0.75), [5, 6])  # past the restart of its clock


def test_the_ellipsoid_of_a_solid_ellipsoid_is_itself():
    (a, b, c), R, centre = (0.3, 0.2, 0.1), rotation_rpy(0.3, -0.5, 1.0), np.array([0.1, 0.2, 0.3])
    tensor = 2.0 / 5 * np.diag([b * b + c * c, a * a + c * c, a * a + b * b])
    surface = ellipsoid(aw.Inertia.from_central(2.0, centre, R @ tensor @ R.T)).vertices
    np.testing.assert_allclose(np.linalg.norm((surface - centre) @ R / (a, b, c), axis=1), 1.0)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([MOVE], {}, "takes a Robot"),
        ([ARM, aw.hold([0, 0, 0])], {}, "3 joints"),
        ([ARM, np.zeros(2)], {}, "Cannot play a ndarray"),
        ([ARM, "absent.csv"], {}, "absent.csv"),
        ([ARM], {"reference": MOVE}, "needs a motion"),
        ([ARM, aw.two_link()], {}, "Cannot play a Robot"),
        ([ARM], {"q": [0]}, "q must be 2 numbers"),
        ([ARM], {"port": 70000}, "port must be"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(aw.InputError, match=message):
        view(*arguments, **options)


def test_without_viser(monkeypatch):
    monkeypatch.setitem(sys.modules, "viser", None)
    with pytest.raises(aw.ArmwrightError, match="view extra"):
        view(ARM)
