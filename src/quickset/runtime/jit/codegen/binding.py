"""Joining a primitive's declaration to the code that generates it."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.typing.templates import infer, infer_global, make_intrinsic_template


def implements(primitive: Any, literal: bool = False) -> Callable[[Any], None]:
    """Numba's `@intrinsic`, under the primitive's name. `literal` passes constants as such."""

    def bind(definition: Any) -> None:
        name = primitive.__name__
        template = make_intrinsic_template(
            primitive, definition, name, prefer_literal=literal, kwargs={}
        )
        infer_global(primitive, types.Function(infer(template)))

    return bind
