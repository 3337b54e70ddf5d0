"""Traced programs on NVIDIA GPUs, one state a thread, compiled by NVRTC. Running needs the `cuda` extra."""
