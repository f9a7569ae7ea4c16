"""The types of calls between kernels.

A struct's field, or a kernel's parameter, annotated `Callable[[Panel, int], None]` holds a kernel's
address. Python checks the kernel's signature against the annotation when it is assigned, and the
compiler checks the arguments of each call. `Self` stands for the struct that has the field, and a
field annotated `Callable[...] | None` may be empty, which a kernel tests with `if`.
"""

from collections.abc import Callable
from inspect import get_annotations
from types import UnionType
from typing import Any, NamedTuple, Self, get_args, get_origin


class Signature(NamedTuple):
    parameters: tuple[Any, ...]
    returns: Any = None

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Signature":
        *parameters, returns = map(resolved, get_annotations(function).values())
        return cls(tuple(parameters), returns)

    def __str__(self) -> str:
        return f"({', '.join(map(_name, self.parameters))}) -> {_name(self.returns)}"


class Routine:
    """Machine code that a kernel can call."""

    address: int
    signature: Signature

    def __init__(self, address: int, signature: Signature) -> None:
        self.address, self.signature = address, signature

    def address_as(self, wanted: Signature) -> int:
        if self.signature != wanted:
            raise TypeError(f"A kernel of the form {wanted} is needed, not {self.signature}.")
        return self.address


def resolved(annotation: Any, owner: type | None = None) -> Any:
    """The annotation, with each `Callable` as a `Signature` and `Self` as `owner`."""
    if get_origin(annotation) is UnionType:
        annotation = get_args(annotation)[0]
    if get_origin(annotation) is Callable:
        parameters, returns = get_args(annotation)
        return Signature(tuple(resolved(each, owner) for each in parameters), resolved(returns))
    return owner if annotation is Self else None if annotation is type(None) else annotation


def item_type(annotation: Any) -> Any:
    """What an array holds, or None if the annotation is not an array's."""
    return getattr(annotation, "__metadata__", (None,))[0]


def _name(kind: Any) -> str:
    item = item_type(kind)
    return f"array of {item.__name__}" if item else getattr(kind, "__name__", str(kind))
