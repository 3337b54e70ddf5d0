"""Headless Chromium, with software WebGL, that notes every console error and outside request."""

import contextlib
import io
import shutil

import numpy as np
import pytest

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
MARKUP = '</script><img src=x onerror="window.hit=1">\n<b>θ肘&amp;'
PATIENCE = 120_000  # ms, on a busy machine


@pytest.fixture(scope="module")
def chromium():
    if not CHROMIUM:
        pytest.skip("Chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = [
            "--disable-gpu",
            "--enable-unsafe-swiftshader",
            "--disable-quic",
            "--disable-background-networking",
        ]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@contextlib.contextmanager
def visit(chromium, url, width=1300, height=800):
    """The page must stay free of errors, and of requests to anywhere but `url`, which are blocked."""
    faults, page = [], chromium.new_page(viewport={"width": width, "height": height})

    def block(route):
        faults.append(route.request.url)
        route.abort()

    page.set_default_timeout(PATIENCE)
    page.route(lambda address: not address.startswith(url), block)
    page.on("websocket", lambda x: x.url.startswith(url.replace("http", "ws")) or faults.append(x.url))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    with contextlib.closing(page):
        page.goto(url)
        yield page
        assert page.evaluate("window.hit") is None
    assert not faults


def pixels(png):
    from PIL import Image

    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), dtype=int)


def blue(image):
    """Where the joints' drums are."""
    return image[..., 2] > image[..., 0] + 50


def green(image):
    """Where the ghost is."""
    return (image[..., 1] > image[..., 0] + 25) & (image[..., 1] > image[..., 2] + 4)


def marked_up_arm():
    """A two-link arm whose every name holds markup and a newline."""
    import armwright as aw

    names = [f"{MARKUP}{i}" for i in range(4)]
    ahead = aw.Transform(translation=np.array([0.5, 0.0, 0.0]))
    limits = aw.JointLimits(-3, 3, velocity=3, effort=100)
    links = [aw.Link.with_mass(name, 1.0, (0.2, 0, 0), (0.01, 0.02, 0.02)) for name in names]
    joints = [
        aw.Joint(names[i], kind, names[i], names[i + 1], ahead, np.array([0.0, 1.0, 0.0]), limits)
        for i, kind in enumerate(["revolute", "revolute", "fixed"])
    ]
    return aw.Robot(aw.Description(MARKUP, links, joints))
