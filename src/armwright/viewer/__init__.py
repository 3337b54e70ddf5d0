"""An interactive 3-D view in the browser, served by viser."""
