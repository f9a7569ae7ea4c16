"""Named columns, from a file, a frame, an array or Python values."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np

from quickset.data.frames.adapters import frame_columns, library_of, stored_indexes, vector_of
from quickset.data.frames.vector import Vector
from quickset.data.layout import Layout
from quickset.data.names import find_column, find_columns, positional_names
from quickset.runtime.errors import DataError

_TEXTS = str, bytes  # a union would be built anew for each value


class Deferred:
    """A column that is worked out once, and whose error is raised only if it is used."""

    def __init__(self, compute: Callable[[], Vector]) -> None:
        self._state: Any = compute

    def prepare(self) -> None:
        if callable(compute := self._state):
            try:
                self._state = compute()
            except DataError as error:
                self._state = copy(error)  # without the traceback, which holds the file's text

    def get(self) -> Vector:
        self.prepare()
        if isinstance(self._state, DataError):
            raise copy(self._state)
        return self._state

    def __getstate__(self) -> dict[str, Any]:
        self.prepare()
        return self.__dict__


class Table:
    """Columns of equal length. Each is converted on first use, so an unused one costs nothing.

    Columns are found as by `find_column`. Those of an array are not `named`. `natives` are
    the columns as given. `texts` has the cells as a text file spelt them, if read by a schema.
    `layout` is that of the file. `index_names` are the columns that hold a stored index, which
    are never predictors. A frame with the labels 0, 1, ... is not `named`, but is `numbered`.
    """

    def __init__(
        self,
        names: Sequence[str],
        columns: Sequence[Any],
        n_rows: int | None = None,
        *,
        named: bool = True,
        texts: Mapping[str, Any] | None = None,
        layout: Layout | None = None,
        index_names: Sequence[str] = (),
        numbered: bool = False,
    ) -> None:
        self.names = list(names)
        self.named, self.numbered = named, numbered
        self.layout, self.index_names = layout, list(index_names)
        self.texts = dict(texts or {})
        self.natives = list(columns)
        self._vectors: dict[int, Vector] = {}
        self._n_rows = len(columns[0]) if n_rows is None else n_rows

    def __len__(self) -> int:
        return self._n_rows

    def __repr__(self) -> str:
        return f"<Table of {len(self):,} rows and {len(self.names):,} columns>"

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def __getitem__(self, name: str) -> Vector:
        return self.column(find_columns(self.names, [name])[0])

    def column(self, position: int) -> Vector:
        if position not in self._vectors:
            native, name = self.natives[position], self.names[position]
            is_deferred = isinstance(native, Deferred)
            self._vectors[position] = native.get() if is_deferred else vector_of(native, name)
        return self._vectors[position]

    def columns(self) -> list[Vector]:
        return [self.column(position) for position in range(len(self.names))]

    def original(self, name: str) -> Any:
        """A column to carry to the output: the file's own text if kept, or else its values."""
        name = find_column([*self.names, *(set(self.texts) - set(self.names))], name)
        if name in self.texts:
            return self.texts[name]
        native = self.natives[self.names.index(name)]
        return native if library_of(native) == "pyarrow" else self[name]

    def replacing(self, columns: Mapping[int, Vector | Deferred]) -> Table:
        """With other values at some positions."""
        natives = [columns.get(position, each) for position, each in enumerate(self.natives)]
        return self._like(self.names, natives, len(self), self.texts)

    def select(self, names: Iterable[str]) -> Table:
        return self._subset(find_columns(self.names, list(names)))

    def drop(self, names: Iterable[str]) -> Table:
        dropped = {find_column(list(dict.fromkeys(self.names)), name) for name in names}
        return self._subset([i for i, name in enumerate(self.names) if name not in dropped])

    def _subset(self, positions: list[int]) -> Table:
        names = [self.names[position] for position in positions]
        columns = [self._vectors.get(position, self.natives[position]) for position in positions]
        return self._like(names, columns, len(self), self.texts)

    def _like(
        self, names: list[str], columns: list[Any], n_rows: int, texts: Mapping[str, Any]
    ) -> Table:
        return Table(
            names,
            columns,
            n_rows,
            named=self.named or names != positional_names(len(names)),
            texts=texts,
            layout=self.layout,
            index_names=[name for name in self.index_names if name in names],
            numbered=self.numbered,
        )

    def take(self, rows: slice | np.ndarray) -> Table:
        """The rows picked by a slice, positions or a mask."""
        columns = [self._taken(position, rows) for position in range(len(self.names))]
        texts = {name: vector_of(text, name)[rows] for name, text in self.texts.items()}
        n_rows = len(np.broadcast_to(False, len(self))[rows])
        return self._like(self.names, columns, n_rows, texts)

    def _taken(self, position: int, rows: slice | np.ndarray) -> Vector | Deferred:
        taken = Deferred(lambda: self.column(position)[rows])
        taken.prepare()
        return taken

    def head(self, n_rows: int = 10) -> list[list[Any]]:
        """The first rows as plain values: None where missing, and dates as ISO text."""
        columns = [column[:n_rows].tolist() for column in self.columns()]
        return [list(row) for row in zip(*columns, strict=True)]


def as_table(X: Any) -> Table:
    """Any dense input as a Table that shares its memory."""
    if isinstance(X, Table):
        return X
    if frame := frame_columns(X):
        names, columns, n_rows = frame
        if names == list(range(len(names))):
            return _numbered(columns, n_rows)
        names = [str(name) for name in names]
        indexes = stored_indexes(names, X.schema if library_of(X) == "pyarrow" else None)
        return Table(names, columns, n_rows, index_names=indexes)
    if (columns_by_label := X if isinstance(X, Mapping) else row_of(X)) is not None:
        return _of_mapping(columns_by_label)
    if isinstance(X, list | tuple) and X and labelled(X[0]) is not None:
        rows: list[Any] = list(map(labelled, X))
        if all(row is not None for row in rows):
            keys = dict.fromkeys(key for row in rows for key in row)
            table = _of_mapping({key: [row.get(key) for row in rows] for key in keys})
            return _numbered(table.natives, len(rows)) if counts_from_zero(X[0]) else table
    if isinstance(X, np.ndarray) and X.dtype.names:
        return Table(X.dtype.names, [X[name] for name in X.dtype.names], len(X))
    array = as_array(X)
    return Table(positional_names(array.shape[1]), list(array.T), len(array), named=False)


def _numbered(columns: list[Any], n_rows: int) -> Table:
    return Table(positional_names(len(columns)), columns, n_rows, named=False, numbered=True)


def row_of(X: Any, takes_integers: bool = False) -> Mapping[Any, Any] | None:
    """The values by label, if X is one row as a pandas Series or a named tuple.

    A Series with integer labels may be a column, so it is a row only with `takes_integers`.
    """
    if isinstance(X, tuple):
        fields = getattr(X, "_fields", ())
        # Those that were no identifiers have been renamed _0, _1, ..., so their names are lost.
        has_names = fields and not any(field.startswith("_") for field in fields)
        return dict(zip(fields, X, strict=True)) if has_names else None
    if library_of(X) != "pandas" or X.ndim != 1 or not hasattr(X, "iloc"):
        return None
    kinds = (str, tuple, int) if takes_integers else (str, tuple)
    if not X.index.is_unique or not all(isinstance(label, kinds) for label in X.index):
        return None
    return dict(zip(X.index, X.array, strict=True))


def labelled(row: Any) -> Mapping[Any, Any] | None:
    """The values by label of one in a list of rows, unless it has only positions."""
    return row if isinstance(row, Mapping) else row_of(row, takes_integers=True)


def counts_from_zero(X: Any) -> bool:
    """Whether a pandas frame's columns, or a Series' values, have only the labels 0, 1, ..."""
    if (
        library_of(X) != "pandas"
        or not hasattr(X, "keys")
        or (labels := X.keys()).dtype.kind != "i"
    ):
        return False
    return bool(labels.tolist() == list(range(len(labels))))


def is_one_value(value: Any) -> bool:
    return isinstance(value, _TEXTS) or not hasattr(value, "__len__")


def _of_mapping(columns: Mapping[Any, Any]) -> Table:
    names = [str(name) for name in columns]
    values = [[value] if is_one_value(value) else value for value in columns.values()]
    for name, column in zip(names, values, strict=True):
        if len(column) != len(values[0]):
            raise DataError(
                f"Column {name!r} has {len(column):,} rows but {names[0]!r} has {len(values[0]):,}."
            )
    return Table(names, values, len(values[0]) if values else 0)


def as_array(X: Any) -> np.ndarray:
    """An array or a list of rows as a 2-D array, in which every value keeps its type."""
    if isinstance(X, str | os.PathLike):
        raise DataError(f"X must be a table, not the path {str(X)!r}. quickset.train reads files.")
    if isinstance(X, list | tuple):
        array = np.array(X, dtype=object)
        if array.ndim == 1 and len(X) and not is_one_value(X[0]):
            raise DataError("The rows of X have different lengths.")
    else:
        array = X if isinstance(X, np.ma.MaskedArray) else np.asarray(X)
    if array.shape == (0,):
        raise DataError("X is empty: it has no rows.")
    if array.ndim != 2:
        raise DataError(
            f"X must have rows and columns, but its shape is {array.shape}. Reshape your data: "
            "X.reshape(1, -1) is one row, and X.reshape(-1, 1) is one column."
        )
    return array
