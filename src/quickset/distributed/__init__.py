"""Training and prediction on a Dask cluster."""


def is_lazy(rows: object) -> bool:
    """Whether this is a Dask collection, found without importing Dask."""
    return type(rows).__module__.startswith("dask")
