"""Dask frames and arrays as batches of consecutive rows."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any
from uuid import uuid4

import dask
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph

from quickset.data.frames.adapters import library_of
from quickset.data.rows.source import Batches
from quickset.data.rows.target_checks import check_row_limit
from quickset.data.targets import FIELDS, Targets
from quickset.distributed.placement import Placement, Share, runs
from quickset.runtime.errors import DataError

Key = tuple[str, int]


class Partitions(Placement):
    """X is a Dask collection, or else a table in memory, which is one batch."""

    def __init__(self, X: Any, targets: Targets) -> None:
        self._X, beside = X, {field.argument: getattr(targets, n) for n, field in FIELDS.items()}
        if dask.is_dask_collection(X):
            check_row_limit(_stated_rows(X))
            self._parts = list(zip(parts_of(X), *aligned(X, beside), strict=True))
        else:
            self._parts = [tuple(map(_opaque, (X, *beside.values())))]
        self.n_parts = len(self._parts)

    def computed(self) -> Batches:
        """In this process, for a fit without a cluster."""
        parts = _computed(_bundle, self._parts)
        return Batches(lambda: map(_unbundled, parts))

    def choose(self, client: Any, threads: Mapping[str, int]) -> dict[str, int]:
        """Workers that hold persisted partitions go in the order of those, so that few move."""
        from distributed import futures_of

        futures = futures_of(self._X) if dask.is_dask_collection(self._X) else []
        places: dict[str, list[int]] = {}
        for key, holders in (client.who_has(futures) if futures else {}).items():
            for address in holders if isinstance(key, tuple) else ():
                places.setdefault(address, []).append(key[1])
        order = sorted(threads, key=lambda address: np.median(places.get(address, np.inf)))
        return super().choose(client, {address: threads[address] for address in order})

    def place(self, client: Any, threads: Mapping[str, int]) -> tuple[list[Share], list[Any]]:
        shares: list[Share] = []
        graph, keys = applied(_bundle, self._parts)
        homes: dict[Key, tuple[str]] = {}
        for address, run in zip(threads, runs([1] * self.n_parts, threads), strict=True):
            homes |= dict.fromkeys(keys[run], (address,))
            shares.append(partial(_held_batches, keys[run]))
        graph.layers[keys[0][0]].annotations = {"workers": homes.get}
        return shares, client.get(graph, keys, sync=False)


def applied(function: Any, parts: Sequence[Sequence[Any]]) -> tuple[Any, list[Key]]:
    """A graph that calls `function` on each list of Delayeds and Nones, and its keys.

    A Delayed for each call would copy the whole graph once for every partition.
    """
    name = f"quickset-parts-{uuid4().hex}"
    layer: dict[Any, Any] = {
        (name, index): (function, *(None if each is None else each.key for each in part))
        for index, part in enumerate(parts)
    }
    needed = {each.__dask_layers__(): each for part in parts for each in part if each is not None}
    return HighLevelGraph.from_collections(name, layer, list(needed.values())), list(layer)


def _computed(function: Any, parts: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
    graph, keys = applied(function, parts)
    return (get_scheduler() or dask.threaded.get)(graph, keys)


def _bundle(*values: Any) -> tuple[Any, ...]:
    return values


def _unbundled(values: tuple[Any, ...]) -> tuple[Any, Targets]:
    """Dask can tell the size of a tuple, which it needs in order to spill, but not of Targets."""
    return values[0], Targets(*values[1:])


def _held_batches(keys: Sequence[Key], communicator: Any) -> Batches:
    return Batches(lambda: (_unbundled(communicator.held(key)) for key in keys))


def _opaque(value: Any) -> Any:
    """A value that Dask neither searches for tasks nor hashes."""
    if value is None:
        return None
    value = value.compute() if dask.is_dask_collection(value) else value
    return dask.delayed(value, name=f"quickset-value-{uuid4().hex}", traverse=False)


def whole_rows(collection: Any) -> Any:
    """An array whose every chunk has all the columns, or a frame as it is."""
    is_cut = getattr(collection, "numblocks", ())[1:] not in ((), (1,))
    return collection.rechunk({1: -1}) if is_cut else collection


def parts_of(collection: Any) -> list[Any]:
    # Optimised apart, X and y could be cut differently, or come from two runs of one shuffle.
    return list(np.ravel(whole_rows(collection).to_delayed(optimize_graph=False)))


def aligned(X: Any, columns: Mapping[str, Any]) -> list[list[Any]]:
    """For each column, a part beside each of X's."""
    n_parts, sizes = whole_rows(X).npartitions, _known_sizes(X)
    result = []
    for name, values in columns.items():
        is_lazy = dask.is_dask_collection(values)
        if values is None:
            result.append([None] * n_parts)
        elif is_lazy and _is_cut_alike(values, n_parts, sizes):
            result.append(parts_of(values))
        else:
            sizes = sizes or _sizes(X)
            result.append((_recut if is_lazy else _sliced)(values, sizes, name))
    return result


def _is_cut_alike(values: Any, n_parts: int, sizes: tuple[int, ...] | None) -> bool:
    """Where lengths are unknown, they are compared when the batches are read."""
    own = _known_sizes(values)
    return whole_rows(values).npartitions == n_parts and own in (None, sizes)


def _known_sizes(collection: Any) -> tuple[int, ...] | None:
    is_known = hasattr(collection, "numblocks") and not np.isnan(collection.shape[0])
    return collection.chunks[0] if is_known else None


def _stated_rows(X: Any) -> int:
    """As many as can be counted without computing any, as from Parquet's metadata; or else 0."""
    if not len(getattr(X, "columns", ())):
        return sum(_known_sizes(X) or ())
    size = X.iloc[:, 0].size.simplify().expr
    return int(size.value) if type(size).__name__ == "Literal" else 0


def _sizes(collection: Any) -> tuple[int, ...]:
    known = _known_sizes(collection)
    return known or tuple(_computed(_length, [[part] for part in parts_of(collection)]))


def _length(part: Any) -> int:
    return int(part.shape[0])


def _check_length(n_rows: int, sizes: Sequence[int], name: str) -> None:
    if n_rows != sum(sizes):
        raise DataError(f"The {name} has {n_rows:,} rows, but X has {sum(sizes):,}.")


def _sliced(values: Any, sizes: Sequence[int], name: str) -> list[Any]:
    is_sequence = library_of(values) or isinstance(values, list | tuple)
    values = values if is_sequence else np.atleast_1d(values)
    _check_length(len(values), sizes, name)
    rows = getattr(values, "iloc", values)
    return [_opaque(rows[start:stop]) for start, stop in pairwise(np.cumsum([0, *sizes]))]


def _recut(values: Any, sizes: Sequence[int], name: str) -> list[Any]:
    own = _sizes(values)
    _check_length(sum(own), sizes, name)
    if own == tuple(sizes):
        return parts_of(values)
    array = values if hasattr(values, "numblocks") else values.to_dask_array(lengths=own)
    if _known_sizes(array) is None:
        array = array.copy().compute_chunk_sizes()
    return parts_of(array.rechunk({0: tuple(sizes)}))
