"""Tracing derived features back to the columns that they come from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from quickset.data.schema import Schema
from quickset.model.derived import (
    HIGH,
    LOW,
    WEIGHT,
    Arithmetic,
    Calendar,
    Derived,
    Lookup,
    Projection,
)
from quickset.model.forest import starts_of

NAMED_TERMS = 3


@dataclass(frozen=True, eq=False)
class Sources:
    """An entry for each feature and each column behind it, in the order of the features.

    A feature's columns share it equally, but for a projection's, which share by their terms' reach.
    """

    feature: np.ndarray
    column: np.ndarray
    share: np.ndarray
    starts: np.ndarray  # (features + 1)

    @classmethod
    def of(cls, derived: Sequence[Derived], n_columns: int) -> "Sources":
        found: list[list[int]] = []
        shares = [np.ones(n_columns)]
        for each in derived:
            own = [
                c for i in each.inputs for c in (found[i - n_columns] if i >= n_columns else [i])
            ]
            reach = np.zeros(0)
            if isinstance(each, Projection):
                reach = np.abs(each.terms[:, WEIGHT]) * (each.terms[:, HIGH] - each.terms[:, LOW])
            else:
                own = list(dict.fromkeys(own))
            reach = reach if reach.any() else np.ones(len(own))
            found.append(own)
            shares.append(reach / reach.cumsum()[-1])
        sizes = np.array([1] * n_columns + list(map(len, found)))
        columns = np.concatenate([np.arange(n_columns), *found]).astype(np.int32)
        features = np.repeat(np.arange(len(sizes)), sizes)
        return cls(features, columns, np.concatenate(shares), starts_of(sizes))

    def columns_of(self, feature: int) -> np.ndarray:
        return self.column[self.starts[feature] : self.starts[feature + 1]]

    @property
    def first_column(self) -> np.ndarray:
        return self.column[self.starts[:-1]]

    @property
    def is_joint(self) -> np.ndarray:
        """For each feature, whether it comes from several columns."""
        return np.diff(self.starts) > 1

    def all_of(self, by_column: np.ndarray) -> np.ndarray:
        """From (..., columns) of bool to (..., features): whether it holds for all of theirs."""
        return np.logical_and.reduceat(by_column[..., self.column], self.starts[:-1], axis=-1)


def with_inputs(is_used: np.ndarray, derived: Sequence[Derived]) -> np.ndarray:
    """A mask of features, with all that those need."""
    is_needed, n_columns = is_used.copy(), len(is_used) - len(derived)
    for place in reversed(range(len(derived))):
        if is_needed[n_columns + place]:
            is_needed[list(derived[place].inputs)] = True
    return is_needed


def renumbered(derived: Sequence[Derived], is_kept: np.ndarray) -> tuple[Derived, ...]:
    """Those that are left when the features outside a mask are taken out."""
    places, own = (np.cumsum(is_kept) - 1).tolist(), is_kept[len(is_kept) - len(derived) :]
    kept = (each for each, stays in zip(derived, own, strict=True) if stays)
    pairs = ((each, tuple(map(places.__getitem__, each.inputs))) for each in kept)
    return tuple(each if new == each.inputs else replace(each, inputs=new) for each, new in pairs)


def feature_names(derived: Sequence[Derived], schema: Schema) -> list[str]:
    """The columns' names, then each derived feature in words."""
    names, sources = list(schema.names), Sources.of(derived, len(schema))
    for feature, each in enumerate(derived, len(schema)):
        inputs = [names[index] for index in each.inputs]
        match each:
            case Lookup():
                name = f"encoding of {' with '.join(inputs)}"
            case Arithmetic(operator="-") if _is_lookup(derived, each.inputs[1] - len(schema)):
                group = schema.names[sources.columns_of(each.inputs[1])[0]]
                name = f"{inputs[0]} less its mean by {group}"
            case Arithmetic():
                name = f" {each.operator} ".join(inputs)
            case Projection():
                own = slice(*sources.starts[feature : feature + 2])
                ranked = sources.column[own][np.argsort(-sources.share[own], kind="stable")]
                name = "weighted sum of " + ", ".join(schema.names[c] for c in ranked[:NAMED_TERMS])
                name += f" and {len(ranked) - NAMED_TERMS} more" * (len(ranked) > NAMED_TERMS)
            case Calendar():
                name = f"{each.part} of {inputs[0]}"
            case _:
                name = f"text score of {inputs[0]}"
        names.append(name)
    return names


def _is_lookup(derived: Sequence[Derived], place: int) -> bool:
    return place >= 0 and isinstance(derived[place], Lookup)
