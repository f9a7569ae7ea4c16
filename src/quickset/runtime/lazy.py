"""A cached property without a lock.

Python 3.11's holds one lock for all instances of a class. Workers that are threads of one process
would deadlock on it, when the property waits for the others.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class lazy(Generic[Value]):
    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: Any = None) -> Value:
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))
