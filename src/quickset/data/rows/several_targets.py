"""A `y` of several columns, each of which is a target."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quickset.data.frames.table import Table, as_table
from quickset.data.targets import numbers_of
from quickset.runtime.errors import DataError, listing
from quickset.runtime.limits import MAX_CLASSES


def has_several_columns(y: Any) -> bool:
    if isinstance(y, Table):
        return len(y.names) > 1
    if isinstance(y, list | tuple):
        return bool(y) and np.ndim(y[0]) == 1 and len(y[0]) > 1
    shape: Any = getattr(y, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def target_columns(y: Any, title: str, wanted: Sequence[str] = ()) -> tuple[tuple[str, ...], Any]:
    """The targets' names, and float64 (rows, targets) with NaN for missing.

    Given the `wanted` names, named columns are put in their order, and others must be as many.
    """
    if (width := len(y.names) if isinstance(y, Table) else np.shape(y[:1])[-1]) > MAX_CLASSES:
        raise DataError(f"The {title} has {width:,} targets; the limit is {MAX_CLASSES:,}.")
    table = as_table(y.toarray() if hasattr(y, "toarray") else y)
    names = tuple(table.names) if table.named else _numbered(width)
    if wanted and table.named and tuple(wanted) != _numbered(len(wanted)):
        if set(names) != set(wanted):
            raise DataError(f"The {title} has the targets {listing(names)}, not {listing(wanted)}.")
        table = table.select(wanted)
    elif wanted and width != len(wanted):
        raise DataError(f"The {title} has {width:,} targets, not {len(wanted):,}.")
    names, columns = tuple(wanted) or names, np.empty((width, len(table)))
    for place, name in enumerate(names):
        columns[place] = numbers_of(table.column(place), f"{title} {name}")
    return names, columns.T


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(f"y{place}" for place in range(count))
