"""The kernel language: its decorators, structs and vectors, its cache, and its Numba back end."""
