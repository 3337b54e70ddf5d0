import os

# Before NumPy and PyTorch load: beside parallel test workers, their threads only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
