"""A pytest plugin that runs the kernels' AVX-512 branches on a processor without it.

Kernels take the sizes and branches of AVX-512, and its few named instructions become loops:

    PYTHONPATH=tests/platforms ./run test -p emulated_avx512 tests/model tests/engine

Set EMULATED_FEATURES=avx512bw,avx512dq for the older processors that have no byte permutes.
"""

import os

from llvmlite import ir
from numba.core import cgutils

FEATURES = os.environ.get("EMULATED_FEATURES", "avx512bw,avx512dq,avx512vbmi,avx512vbmi2")
os.environ["NUMBA_EMULATED_FEATURES"] = FEATURES  # keeps these kernels apart in the cache


def _permuted(builder, lane, out, page, index):
    out(lane, page(builder.and_(index(lane), lane.type(63))))


def _shuffled(builder, lane, out, page, index):
    start, place = builder.and_(lane, lane.type(48)), builder.and_(index(lane), lane.type(15))
    is_cleared = builder.icmp_unsigned(">=", index(lane), lane.type(128))
    out(lane, builder.select(is_cleared, lane.type(0), page(builder.or_(start, place))))


def _from_two(count):
    def step(builder, lane, out, low, index, high):
        place = builder.and_(index(lane), lane.type(count - 1))
        is_high = builder.trunc(builder.udiv(index(lane), lane.type(count)), ir.IntType(1))
        out(lane, builder.select(is_high, high(place), low(place)))

    return step


STEPS = {
    "permvar.qi.512": _permuted,
    "pshuf.b.512": _shuffled,
    "vpermi2var.ps.512": _from_two(16),
    "vpermi2var.hi.512": _from_two(32),
}


def _loop(module, name, step, returns, kinds):
    function = ir.Function(module, ir.FunctionType(returns, kinds), name)
    function.linkage = "internal"
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    result, counter = cgutils.alloca_once_value(builder, function.args[0]), kinds[1].element

    def reader(vector):
        return lambda lane: builder.extract_element(vector, lane)

    def out(lane, item):
        builder.store(builder.insert_element(builder.load(result), item, lane), result)

    with cgutils.for_range(builder, counter(returns.count), intp=counter) as loop:
        step(builder, loop.index, out, *map(reader, function.args))
    builder.ret(builder.load(result))
    return function


def pytest_configure():
    from quickset.runtime.jit import target

    real_feature = target.has_feature
    target.has_feature = lambda name: name in FEATURES.split(",") or real_feature(name)

    from quickset.runtime.jit.codegen import lookups

    real_call = lookups.call_llvm

    def call(builder, name, returns, *args):
        short, module = name.removeprefix("llvm.x86.avx512."), builder.module
        if short == "mask.compress.v32i16":
            general = "llvm.experimental.vector.compress.v32i16"
            return real_call(builder, general, returns, args[0], args[2], args[1])
        if short not in STEPS:
            return real_call(builder, name, returns, *args)
        kinds = [arg.type for arg in args]
        loop = module.globals.get(short) or _loop(module, short, STEPS[short], returns, kinds)
        return builder.call(loop, args)

    lookups.call_llvm = call
    assert lookups.REGISTER_BYTES == 64, "Quickset's kernels were imported before this plugin"
