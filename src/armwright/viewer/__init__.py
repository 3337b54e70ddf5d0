"""An interactive 3-D view in the browser, served by viser."""

from armwright.viewer.viewer import Viewer, view

__all__ = ["Viewer", "view"]
