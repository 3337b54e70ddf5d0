"""Traced programs on NVIDIA GPUs, one state a thread, compiled by NVRTC. Running needs the `cuda` extra."""

from armwright.backends.cuda.gpu import Gpu, as_gpu

__all__ = ["Gpu", "as_gpu"]
