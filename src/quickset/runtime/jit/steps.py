"""A step is a kernel together with the struct that it works on.

A kernel can run a list of steps without knowing their structs, so an optional stage is added in
Python alone, and one that is left out is never compiled.
"""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from quickset.runtime.jit.kernels import Callback, inline
from quickset.runtime.jit.memory import Struct
from quickset.runtime.jit.signatures import Routine, Signature

_ON_ADDRESS = Signature((int,))


class Step(Struct):
    function: Callable[[int], None]
    context: int


Steps = Annotated[np.ndarray, Step]


def step(kernel: Any, context: Struct) -> Step:
    """`kernel(context)`, to be run later."""
    function = Routine(kernel.address_as(Signature((type(context),))), _ON_ADDRESS)
    result = Step(function=function, context=context.address)
    result.keep(kernel, context)
    return result


def python_step(function: Callable[[], None]) -> Step:
    return Step(function=Callback(lambda _: function(), _ON_ADDRESS))


def steps(*given: Step | None) -> np.ndarray:
    """Those that are not None, in order."""
    return Step.gather([each for each in given if each is not None])


@inline
def run_steps(listed: Steps) -> None:
    for index in range(len(listed)):
        listed[index].function(listed[index].context)
