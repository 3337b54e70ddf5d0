"""viser's server, for this machine alone."""

from __future__ import annotations

import contextlib
import io
from html import escape
from typing import TYPE_CHECKING, Any

from armwright.errors import ArmwrightError
from armwright.extras import missing_extra
from armwright.values import as_whole

if TYPE_CHECKING:
    from viser import ViserServer

HOST = "127.0.0.1"
_HIGHEST_PORT = 65535


def start_server(port: int, label: str) -> ViserServer:
    """On `port`, or the next free one. 0 lets the system choose."""
    port = as_whole("port", port, 0, _HIGHEST_PORT)
    try:
        from viser import ViserServer
    except ImportError:
        raise ArmwrightError(missing_extra("view", "The viewer")) from None

    class LocalServer(ViserServer):
        def request_share_url(self, *_: Any, **__: Any) -> None:
            """viser would open a public tunnel for any client that asks."""

        def stop(self) -> None:
            with _quiet():
                super().stop()

    with _quiet():
        server = LocalServer(HOST, port, label, verbose=False)
    server.gui.configure_theme(control_width="large", show_logo=False, show_share_button=False)
    server.gui.main_panel.dock_right()
    return server


def _quiet() -> contextlib.redirect_stdout[io.StringIO]:
    """viser prints banners, whatever `verbose` says."""
    return contextlib.redirect_stdout(io.StringIO())


def small_text(text: str) -> str:
    """As HTML for the panel."""
    return f'<p style="font-size: .8em; margin: .2em .9em .6em; overflow-wrap: anywhere">{escape(text)}</p>'
