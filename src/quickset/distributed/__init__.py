"""Rows held by Dask workers, or read from files piece by piece."""


def is_lazy(rows: object) -> bool:
    """Whether this is a Dask collection, found without importing Dask."""
    return type(rows).__module__.startswith("dask")
