"""Errors, limits, threads, hashed randomness and atomic files; `jit` holds the kernel language."""
