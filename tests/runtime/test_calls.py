"""Calls between kernels are checked where a kernel is assigned, and where it is called."""

from collections.abc import Callable
from typing import Self

import numpy as np
import pytest
from numba import TypingError

from quickset.runtime.jit import memory
from quickset.runtime.jit.intrinsics import copy_items
from quickset.runtime.jit.kernels import Callback, kernel
from quickset.runtime.jit.memory import Float64s, Int32s, Int64s, Struct
from quickset.runtime.jit.signatures import Signature
from quickset.runtime.jit.steps import Steps, python_step, run_steps, step, steps
from quickset.runtime.team import Board, Task, Team, share


class Caller(Struct):
    total: float
    halve: Callable[[float], float] | None
    fill: Callable[[Self, Float64s, int], None]
    tell: Callable[[int, float], None]
    task: Task[Self]


class Other(Struct):
    total: float


@kernel
def halve(number: float) -> float:
    return number / 2


@kernel
def negate(number: int) -> float:
    return -number


@kernel
def halve_two(caller: Caller) -> float:
    return caller.halve(2) if caller.halve else -1.0


@kernel
def tell_twice(caller: Caller) -> None:
    for number in range(2):
        caller.tell(number, 2)
        caller.total += 1


@kernel
def run(listed: Steps) -> None:
    run_steps(listed)


def test_an_integer_reaches_a_float_parameter_as_its_value():
    assert halve_two(Caller(halve=halve)) == 1.0
    assert halve_two(Caller(halve=None)) == -1.0


def test_a_wrong_kernel_or_struct_cannot_be_assigned():
    with pytest.raises(TypeError, match=r"\(float\) -> float is needed, not \(int\) -> float"):
        Caller(halve=negate)
    with pytest.raises(TypeError, match="is needed"):
        Caller(tell=Callback(print, Signature((int, int))))
    with pytest.raises(TypeError, match=r"\(Other\) -> None is needed"):
        step(tell_twice, Other())
    with pytest.raises(TypeError, match=r"\(Caller, int, int\) -> None is needed"):
        Team(1).run(tell_twice, Caller(), 1)
    with pytest.raises(TypeError, match="needs a Caller"):
        halve_two(Other())


def float_for_int(caller: Caller, other: Other, floats: Float64s, whole: Int64s) -> None:
    caller.fill(caller, floats, 0.5)


def wrong_items(caller: Caller, other: Other, floats: Float64s, whole: Int64s) -> None:
    caller.fill(caller, whole, 0)


def wrong_struct(caller: Caller, other: Other, floats: Float64s, whole: Int64s) -> None:
    caller.fill(other, floats, 0)


def too_few(caller: Caller, other: Other, floats: Float64s, whole: Int64s) -> None:
    caller.fill(caller, floats)


def wrong_copy(narrow: Int32s, whole: Int64s) -> None:
    copy_items(narrow, whole)


def wrong_context(board: Board, caller: Caller, other: Other) -> None:
    share(board, caller.task, other, 1)


@pytest.mark.parametrize(
    "wrong", [float_for_int, wrong_items, wrong_struct, too_few, wrong_copy, wrong_context]
)
def test_a_wrong_call_does_not_compile(wrong):
    with pytest.raises(TypingError, match=r"cannot take|copy_items"):
        kernel(wrong).address  # noqa: B018


def test_steps_run_in_order_and_may_be_python():
    heard = []
    tell = Callback(lambda *args: heard.append(args), Signature((int, float)))
    caller = Caller(tell=tell)
    run(steps(step(tell_twice, caller), None, python_step(lambda: heard.append(caller.total))))
    assert heard == [(0, 2.0), (1, 2.0), 2.0]


def test_an_error_in_a_callback_ends_every_kernel_above_it():
    caller, later = Caller(tell=Callback(lambda n, x: x / (n - 1), Signature((int, float)))), []
    listed = steps(step(tell_twice, caller), python_step(lambda: later.append(1)))
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            run(listed)
    assert (caller.total, later) == (1, [])


def test_another_calling_convention_is_refused():
    import numba

    from quickset.runtime.jit.codegen.calls import check_convention

    (compiled,) = numba.njit("f8(f8)")(lambda number: number).overloads.values()
    check_convention(compiled, halve.signature)
    with pytest.raises(RuntimeError, match="unknown way"):
        check_convention(compiled, negate.signature)


def test_another_array_layout_is_refused(monkeypatch):
    words = memory._DATA_POINTERS
    monkeypatch.setattr(memory, "data_address", lambda array: words[(id(array) >> 3) + 1])
    with pytest.raises(ImportError, match=np.__version__):
        memory.check_array_layout()
