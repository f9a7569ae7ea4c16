"""Teaching Numba our primitives, and compiling. A process whose kernels are cached skips this."""
