"""What scoring should point out: levels that training never saw, and rows without names."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from quickset.data.frames.adapters import library_of
from quickset.data.frames.table import counts_from_zero, labelled, row_of
from quickset.data.schema import Schema
from quickset.data.schema.conversion import Unseen
from quickset.data.schema.matching import has_integer_labels
from quickset.runtime.errors import SHOWN, listing, warn

MOST_SHOWN_CHARACTERS = 40
_NAMELESS = (
    "X has no column names, but the model was trained with names, so its columns are taken in the "
    "order of feature_names_in_. Give a frame or a dict to have them matched by name."
)


def by_level(unseen: Unseen) -> dict[str, dict[str, int]]:
    """As plain dictionaries, with the commonest levels first, whatever the order of the rows."""
    return {
        name: dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
        for name, counts in unseen.items()
    }


def unseen_in_words(unseen: Unseen, totals: Mapping[str, int] | None = None) -> str:
    """`totals` has each column's rows, where `unseen` lists only some of its levels."""
    parts = []
    for name, counts in list(by_level(unseen).items())[: 4 * SHOWN]:
        total = totals[name] if totals else sum(counts.values())
        shown = [level[:MOST_SHOWN_CHARACTERS] for level in list(counts)[:SHOWN]]
        levels = listing(shown) + " and others" * (len(counts) > SHOWN)
        parts.append(f"{name!r} ({total:,}): {levels}")
    more = f"; and {len(unseen) - len(parts):,} more columns" * (len(unseen) > len(parts))
    return f"Values at levels that were unseen in training: {'; '.join(parts)}{more}."


def warn_if_nameless(schema: Schema, X: Any) -> None:
    """Columns that go by position, in a model that has names, are in no order that it can check."""
    if schema.named and type(X) is not dict and not schema.numbered and _is_nameless(schema, X):
        warn(_NAMELESS)


def _is_nameless(schema: Schema, X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return X.dtype.names is None
    if library := library_of(X):
        return library == "pandas" and counts_from_zero(X) and not has_integer_labels(schema)
    if isinstance(X, list | tuple) and X and row_of(X) is None:
        return labelled(X[0]) is None or _is_nameless(schema, X[0])
    return hasattr(X, "tocsr")
