"""The controller that was simulated, as plain C or as a ros2_control package."""

from armwright.export.c import export_c
from armwright.export.folder import Export
from armwright.export.jtc import export_jtc
from armwright.export.ros2 import export_ros2

__all__ = ["Export", "export_c", "export_jtc", "export_ros2"]
