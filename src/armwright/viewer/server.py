"""viser's server, for this machine alone."""

from __future__ import annotations

import contextlib
import io
from numbers import Integral
from typing import TYPE_CHECKING, Any

from armwright.errors import ArmwrightError, InputError
from armwright.extras import missing_extra

if TYPE_CHECKING:
    from viser import ViserServer

HOST = "127.0.0.1"
_HIGHEST_PORT = 65535


def start_server(port: int, label: str) -> ViserServer:
    """On `port`, or the next free one. 0 lets the system choose."""
    if not isinstance(port, Integral) or not 0 <= port <= _HIGHEST_PORT:
        raise InputError(f"port must be a whole number from 0 to {_HIGHEST_PORT}, not {port!r}.")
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
        server = LocalServer(HOST, int(port), label, verbose=False)
    server.gui.configure_theme(control_width="large", show_logo=False, show_share_button=False)
    server.gui.main_panel.dock_right()
    return server


def _quiet() -> contextlib.redirect_stdout[io.StringIO]:
    """viser prints banners, whatever `verbose` says."""
    return contextlib.redirect_stdout(io.StringIO())
