"""The controller that was simulated, as plain C or as a ros2_control package."""
