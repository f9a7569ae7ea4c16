"""Predictions for Dask frames and arrays, which are as lazy as their input."""

import copy
from collections.abc import Mapping
from typing import Any
from uuid import uuid4

import dask
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from quickset.data.matrix import Matrix
from quickset.distributed.partitions import aligned, applied, parts_of, whole_rows

PER_ROW = ("offset", "exposure")


def predict_partitions(
    estimator: Any, method: str, X: Any, args: tuple[Any, ...], options: Mapping[str, Any]
) -> Any:
    """A frame gives a series or a frame with its index, and an array gives an array."""
    columns = {name: v for name, v in options.items() if name in PER_ROW and _is_column(v)}
    fixed = {name: value for name, value in options.items() if name not in columns}
    # One blank row shows the result's shape, and finds bad arguments before anything is computed.
    blank = Matrix(np.full((1, estimator.n_features_in_), np.nan))
    sample = getattr(estimator, method)(blank, *args, **fixed, **dict.fromkeys(columns, 1.0))[:0]
    alone = copy.copy(estimator)
    alone.n_jobs = estimator.n_jobs or 1  # Dask runs a partition on each thread
    predictor = _Predictor(alone, method, args, fixed, list(columns), sample)
    shipped = dask.delayed(predictor, name=f"quickset-model-{uuid4().hex}", traverse=False)
    if hasattr(X, "numblocks") or sample.ndim > 2:
        return _array(shipped, whole_rows(X), aligned(X, columns), sample)
    return _frame(shipped, X, columns, sample)


def without_rows(X: Any) -> Any:
    """A frame or array in memory that has the columns of X."""
    if not hasattr(X, "columns"):
        return np.zeros((0, *X.shape[1:]))
    from dask.dataframe.utils import make_meta

    return make_meta(X)


def _is_column(values: Any) -> bool:
    return hasattr(values, "__len__") and getattr(values, "ndim", 1) > 0


class _Predictor:
    def __init__(
        self,
        estimator: Any,
        method: str,
        args: tuple[Any, ...],
        fixed: Mapping[str, Any],
        names: list[str],
        empty: np.ndarray,
    ) -> None:
        self._estimator, self._method, self._args, self._fixed = estimator, method, args, fixed
        self._names, self._empty = names, empty

    def predict(self, X: Any, *columns: Any) -> np.ndarray:
        if not X.shape[0]:
            return self._empty
        per_row = dict(zip(self._names, columns, strict=True))
        return getattr(self._estimator, self._method)(X, *self._args, **self._fixed, **per_row)


def _array(predictor: Any, X: Any, columns: list[list[Any]], sample: np.ndarray) -> Any:
    import dask.array as da

    parts = parts_of(X)
    sizes = X.chunks[0] if hasattr(X, "numblocks") else [np.nan] * len(parts)
    graph, keys = applied(
        _Predictor.predict, list(zip([predictor] * len(parts), parts, *columns, strict=True))
    )
    name, rest = f"{keys[0][0]}-blocks", sample.shape[1:]
    layer: dict[Any, Any] = {(name, index, *[0] * len(rest)): key for index, key in enumerate(keys)}
    dependencies = {**graph.dependencies, name: {keys[0][0]}}
    graph = HighLevelGraph({**graph.layers, name: layer}, dependencies)
    return da.Array(graph, name, (tuple(sizes), *zip(rest)), meta=sample)


def _frame(predictor: Any, X: Any, columns: Mapping[str, Any], sample: np.ndarray) -> Any:
    import dask.dataframe as dd
    import pandas as pd

    beside = []
    for name, values in columns.items():
        if not (isinstance(values, dd.Series) and values.npartitions == X.npartitions):
            parts = [dask.delayed(_as_frame)(part) for part in aligned(X, {name: values})[0]]
            values = dd.from_delayed(parts, meta=pd.DataFrame(), verify_meta=False)
        beside.append(values)
    meta = _indexed(sample, dd.utils.make_meta(X.index))
    return dd.map_partitions(
        _predict_frame, X, predictor, *beside, meta=meta, align_dataframes=False,
        enforce_metadata=False,
    )  # fmt: skip


def _as_frame(values: Any) -> Any:
    import pandas as pd

    return pd.DataFrame(np.asarray(values))


def _predict_frame(X: Any, predictor: _Predictor, *columns: Any) -> Any:
    return _indexed(predictor.predict(X, *columns), X.index)


def _indexed(values: np.ndarray, index: Any) -> Any:
    import pandas as pd

    return pd.Series(values, index) if values.ndim == 1 else pd.DataFrame(values, index)
