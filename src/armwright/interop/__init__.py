"""PyTorch, JAX and CuPy arrays in compiled calls. `foreign` loads a module on meeting its kind."""
