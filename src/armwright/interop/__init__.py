"""PyTorch, JAX and CuPy arrays in compiled calls. `backends.foreign` loads a module on meeting its kind."""
