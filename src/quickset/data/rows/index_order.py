"""Rows are matched by position. A pandas user may expect them to be matched by index."""

from typing import Any

from quickset.data.frames.adapters import library_of
from quickset.data.targets import FIELDS, Targets
from quickset.runtime.communicator import ALONE, Communicator
from quickset.runtime.errors import warn


class IndexOrders:
    """Finds per-row Series that have the frame's index in another order, however rows are cut.

    Two indexes have the same labels if their hashes have the same sum.
    """

    def __init__(self) -> None:
        self._differences: dict[str, int] = {}  # of those sums, where the indexes are not equal

    def add(self, X: Any, targets: Targets) -> "IndexOrders":
        if _has_index(X):
            for name, values in targets.given().items():
                if _has_index(values) and not values.index.equals(X.index):
                    difference = _hash_sum(values.index) - _hash_sum(X.index)
                    self._differences[name] = self._differences.get(name, 0) + difference
        return self

    def warn(self, communicator: Communicator = ALONE, which: str = "") -> None:
        everyone = communicator.gather(self._differences)
        for name in dict.fromkeys(name for own in everyone for name in own):
            if not sum(own.get(name, 0) for own in everyone) % 2**64:
                argument = FIELDS[name].argument
                warn(
                    f"The {which}{argument} has the index of X in another order. Rows are matched "
                    f"by position; to match them by index, give {argument}.loc[X.index]."
                )


def _has_index(values: Any) -> bool:
    return library_of(values) == "pandas" and hasattr(values, "iloc")


def _hash_sum(index: Any) -> int:
    from pandas.util import hash_pandas_object

    return int(hash_pandas_object(index).to_numpy().sum())
