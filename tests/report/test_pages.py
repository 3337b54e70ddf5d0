"""Each report, in a browser."""

import base64
import contextlib
from dataclasses import replace

import numpy as np
import pytest
import support
from browser import MARKUP, blue, chromium, green, marked_up_arm, pixels, visit  # noqa: F401
from experiments import csv_text, exact_log, noisy, perturbed, wander

import armwright as aw
from armwright.cli.main import main
from armwright.report.page import page as whole
from armwright.report.playback import Playback

COMMANDS = {
    "compare": "compare arm.urdf -o page.html",
    "plan": "plan arm.urdf --start 0,0 --to 1,-1 --duration 2 --floor none -o page.csv",
    "excite": "excite arm.urdf --harmonics 2 --floor none -o page.csv",
    "identify": "identify arm.urdf log.csv -o page.urdf",
}
PLAYER = "document.querySelector('.player').player"
FRAME = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


@pytest.fixture
def opened(chromium, tmp_path):  # noqa: F811
    @contextlib.contextmanager
    def opened(result=None):
        if result is not None:
            result.to_html(tmp_path / "page.html")
        with visit(chromium, (tmp_path / "page.html").as_uri()) as page:
            yield page
            page.screenshot(path=tmp_path / "page.png")

    return opened


def picture(page):
    page.evaluate(FRAME)
    return pixels(base64.b64decode(page.evaluate(f"{PLAYER}.canvas.toDataURL()").partition(",")[2]))


def scrub(page, t):
    script = "(x, t) => { x.value = t; x.dispatchEvent(new Event('input')) }"
    page.get_by_label("time").first.evaluate(script, t)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_report_loads_plays_and_keeps_names_as_text(command, opened, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arm = marked_up_arm()
    aw.save(arm, "arm.urdf")
    if command == "identify":
        (tmp_path / "log.csv").write_text(csv_text(noisy(exact_log(perturbed(arm), wander(arm)))))
    line = COMMANDS[command]
    assert main(line.split()) == 0

    with opened() as page:
        assert page.locator("h1").text_content().endswith(MARKUP)
        assert page.locator("h1 + p.verdict").text_content().endswith(".")
        assert page.locator("pre").text_content() == f"armwright {line}"
        assert page.locator("td").filter(has_text="<img src=x").count()
        assert page.locator(".annotation-text .line").first.text_content().split() == f"{MARKUP}0".split()
        assert not page.locator("img, b").count()

        before = blue(picture(page))
        page.get_by_role("button", name="Play").first.click()
        page.wait_for_function(f"() => {PLAYER}.time > 0.1")
        page.evaluate(f"{PLAYER}.play(false)")
        scrub(page, 0.6 * page.evaluate(f"{PLAYER}.clip.duration"))
        after = blue(picture(page))
        assert before.sum() > 200 and (before != after).sum() > 100


def test_the_page_puts_the_tool_where_the_robot_does(opened, tmp_path):
    (tmp_path / "arm.urdf").write_text(support.random_urdf(3, joints=9, chain=True, mimic=True))
    robot = support.load_quietly(tmp_path / "arm.urdf", tip="tip")
    assert robot.model.prismatic.any() and not robot.model.independent
    move = aw.quintic(np.zeros(robot.dof), np.linspace(-1, 1, robot.dof), 2.0)
    reference = support.Reference(tmp_path / "arm.urdf", robot.joint_names)

    parts = [Playback(robot).player(move.report().clips(robot)["motion"])]
    (tmp_path / "page.html").write_text(whole("", "", parts), encoding="utf-8")
    with opened() as page:
        for t in 0.0, 0.777, 2.0:
            shown = page.evaluate(f"(t) => {PLAYER}.toolPosition({PLAYER}.tracks[0], t)", t)
            np.testing.assert_allclose(shown, reference.pose(move(t).q, "tip")[:3, 3], atol=1e-4)


def test_ghost_cursor_and_choice_of_controller(opened):
    arm = aw.two_link()
    laws = {"tight": aw.ComputedTorque(arm), MARKUP: aw.PID(arm, kp=0.5, ki=0, kd=1)}
    with opened(aw.compare(arm, laws, {MARKUP: aw.quintic([0, 0], [1.5, 1], 1.0)})) as page:
        scrub(page, 0.8)
        hidden = green(picture(page)).sum()
        page.get_by_label("track").select_option(index=1)
        assert green(picture(page)).sum() > hidden + 1000
        assert page.locator(".track option").last.text_content() == MARKUP

        panel = page.locator(".nsewdrag").first
        panel.scroll_into_view_if_needed()
        box, cursor = panel.bounding_box(), page.locator(".cursor").first
        assert cursor.bounding_box()["x"] == pytest.approx(box["x"] + box["width"] / 2, abs=2)
        page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 40)
        page.wait_for_function(f"() => Math.abs({PLAYER}.time - 0.4) < 0.02")

        page.mouse.move(0, 0)
        page.evaluate("Plotly.relayout(document.querySelector('.js-plotly-plot'), {'xaxis.range': [1, 1.5]})")
        page.evaluate(FRAME)
        assert page.evaluate("document.querySelector('.js-plotly-plot').layout.xaxis6.range") == [1, 1.5]
        assert cursor.is_hidden()
        assert page.evaluate("Plotly.toImage(document.querySelector('.js-plotly-plot'))").startswith("data:")


def test_a_million_steps_fit_in_10_mb_and_keep_their_peaks(opened, tmp_path):
    robot = aw.load("panda")
    move = wander(robot, period=100.0, cycles=10)
    run = aw.simulate(robot, aw.ComputedTorque(robot), move, dt=1e-3)
    assert len(run.t) > 1_000_000
    tau = run.tau.copy()
    tau[123_457, 0], tau[876_543, 6] = 77.0, -11.0
    with opened(replace(run, tau=tau)) as page:
        script = "document.querySelector('.js-plotly-plot').data.filter((x) => x.name == 'run')"
        lines = page.evaluate(f"{script}.map((x) => [Math.min(...x.y), Math.max(...x.y)])")
    signals = np.stack([run.q, run.error, tau], axis=-1).reshape(len(tau), -1)
    np.testing.assert_allclose(lines, np.column_stack([signals.min(axis=0), signals.max(axis=0)]), rtol=1e-5)
    assert (tmp_path / "page.html").stat().st_size < 10e6


def test_a_notebook_cell(opened, tmp_path):
    (tmp_path / "page.html").write_text(
        marked_up_arm()._repr_html_(), encoding="ascii", errors="xmlcharrefreplace"
    )
    with opened() as page:
        assert page.frames[1].locator("h1").text_content() == MARKUP
        page.frames[1].evaluate(FRAME)
        assert blue(pixels(page.screenshot())).sum() > 500
