"""Finding columns by name."""

from ast import literal_eval
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

from quickset.runtime.errors import DataError, listing, suggestion


def positional_names(n_columns: int) -> list[str]:
    return [f"x{i}" for i in range(n_columns)]


def distinct_names(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """A name that is in use gains underscores until it is free."""
    used, result = set(taken), []
    for name in names:
        while name in used:
            name += "_"
        used.add(name)
        result.append(name)
    return result


def label_position(positions: Mapping[str, int], label: Any) -> int | None:
    """Of a column that an option gives by label or, if no label could be meant, by position.

    JSON and the command line spell both as text.
    """
    label = tuple(label) if isinstance(label, list) else label  # as JSON holds a tuple
    if isinstance(label, bool) or not isinstance(label, str | Integral | tuple):
        return None
    if (text := str(label)) in positions:
        return positions[text]
    count = len(positions)
    if not (text.isascii() and text.isdigit() and len(text) < 12 and int(text) < count):
        return None
    is_numbered = next(iter(positions)).isdigit() and all(map(str.isdigit, positions))
    return None if is_numbered and min(map(int, positions)) < count else int(text)


def find_column(names: Sequence[str], wanted: str) -> str:
    """The one of `names` that is `wanted`, or else differs only in case or outer spaces."""
    return names[find_columns(names, [str(wanted)])[0]]


def find_columns(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """The position of each wanted column. The error names every one that is absent."""
    positions = match_columns(names, wanted)
    absent = [name for name, position in zip(wanted, positions, strict=True) if position < 0]
    if absent:
        hint = suggestion(absent[0], set(names) - set(wanted))
        subject = "is no column" if len(absent) == 1 else "are no columns"
        raise DataError(
            f"There {subject} {listing(absent)}.{hint} The columns are {listing(list(names))}."
        )
    return positions


def match_columns(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """As `find_columns`, with -1 for an absent column."""
    exact = {name: position for position, name in enumerate(names)}
    if len(exact) < len(names):
        refuse_duplicates(names, wanted)
    positions = [exact.get(name, -1) for name in wanted]
    if -1 not in positions:
        return positions
    similar: dict[str, list[int]] = {}
    for position in sorted(set(range(len(names))) - set(positions)):
        similar.setdefault(_folded(names[position]), []).append(position)
    for index, name in enumerate(wanted):
        candidates = similar.pop(_folded(name), []) if positions[index] < 0 else []
        if len(candidates) > 1:
            spellings = listing([names[position] for position in candidates])
            raise DataError(f"Column {name!r} could be any of {spellings}. Spell it exactly.")
        if candidates:
            positions[index] = candidates[0]
    return positions


def column_order(wanted: Sequence[str], names: Sequence[str], path: object) -> list[int]:
    """Where a later file holds the columns of the first."""
    if list(names) == list(wanted):
        return list(range(len(names)))
    order = match_columns(names, wanted)
    if -1 in order or len(names) != len(wanted):
        odd = sorted(set(names) ^ set(wanted))
        raise DataError(f"{path} and the first file have different columns: {listing(odd)}.")
    return order


def refuse_duplicates(names: Sequence[str], wanted: Sequence[str]) -> None:
    counts = Counter(names)
    repeated = [name for name in dict.fromkeys(wanted) if counts[name] > 1]
    if repeated:
        raise DataError(f"Duplicate column names: {listing(repeated)}. Rename or drop the copies.")


def _folded(name: str) -> str:
    if name.startswith("("):  # a label of several levels, which XGBoost joins with spaces
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            label = literal_eval(name)
            name = " ".join(map(str, label)) if isinstance(label, tuple) else name
    return "_".join(name.casefold().split())  # LightGBM stores spaces as underscores
