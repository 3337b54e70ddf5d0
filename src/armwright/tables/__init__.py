"""Data files: CSV, NumPy archives, ROS bags, YAML and TOML."""
