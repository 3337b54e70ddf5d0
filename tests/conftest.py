import os

# Before NumPy loads: beside parallel test workers, BLAS's threads only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
