"""The obstacles round a robot, and the files that hold them."""
