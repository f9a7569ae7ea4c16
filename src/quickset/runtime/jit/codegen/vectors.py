"""Vectors as generic LLVM vectors, with their operators."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from quickset.runtime.jit import vectors
from quickset.runtime.jit.codegen.binding import implements
from quickset.runtime.jit.codegen.memory import INT32, WORD, call_llvm, item_pointer


class VectorType(types.Type):
    def __init__(self, item: Any, lanes: int) -> None:
        self.item, self.lanes = item, lanes
        self.is_float = isinstance(item, types.Float)
        self.is_signed = getattr(item, "signed", False)
        super().__init__(f"vector({item}, {lanes})")

    @property
    def llvm(self) -> Any:
        floats = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}
        item = floats.get(self.item) or ir.IntType(getattr(self.item, "bitwidth", 1))
        return ir.VectorType(item, self.lanes)

    @property
    def suffix(self) -> str:
        return f"v{self.lanes}{'f' if self.is_float else 'i'}{self.item.bitwidth}"


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


def _vector_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, VectorType)), None)


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    item = context.cast(builder, value, kind, vector.item)
    first = builder.insert_element(vector.llvm(None), item, INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, vector.lanes)(None))


def _compare(builder: Any, vector: VectorType, symbol: str, left: Any, right: Any) -> Any:
    if vector.is_float:
        compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    else:
        compare = builder.icmp_signed if vector.is_signed else builder.icmp_unsigned
    return compare(symbol, left, right)


def _define_operator(function: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            vector = _vector_among(*args)
            scalars = types.Number | types.Boolean
            if vector is None or not all(a == vector or isinstance(a, scalars) for a in args):
                return None
            result = VectorType(types.boolean, vector.lanes) if gives_mask else vector
            return result(*args)

    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        vector = _vector_among(*sig.args)
        given = zip(args, sig.args, strict=True)
        return emit(builder, vector, *(_spread(context, builder, *arg, vector) for arg in given))

    lower_builtin(function, VectorType)(lower)
    for other in (VectorType, types.Number, types.Boolean):
        lower_builtin(function, VectorType, other)(lower)
        if other is not VectorType:
            lower_builtin(function, other, VectorType)(lower)


def _instruction(on_floats: str, on_signed: str, on_unsigned: str = "") -> Callable[..., Any]:
    def emit(builder: Any, vector: VectorType, *args: Any) -> Any:
        on_integers = on_signed if vector.is_signed else on_unsigned or on_signed
        return getattr(builder, on_floats if vector.is_float else on_integers)(*args)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, vector, *args: _compare(builder, vector, symbol, *args)


def _choice(symbol: str) -> Callable[..., Any]:
    return lambda builder, vector, a, b: builder.select(
        _compare(builder, vector, symbol, a, b), a, b
    )


def _float_function(name: str) -> Callable[..., Any]:
    return lambda builder, vector, value: call_llvm(
        builder, f"llvm.{name}.{vector.suffix}", value.type, value
    )


def _define_operators() -> None:
    instructions = {
        "add": ("fadd", "add"), "sub": ("fsub", "sub"), "mul": ("fmul", "mul"),
        "truediv": ("fdiv", ""), "and": ("", "and_"), "or": ("", "or_"), "xor": ("", "xor"),
        "lshift": ("", "shl"), "rshift": ("", "ashr", "lshr"),
    }  # fmt: skip
    for name, choices in instructions.items():
        for spelling in (f"__{name}__", f"__i{name}__"):
            _define_operator(getattr(operator, spelling), _instruction(*choices))
    symbols = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
    for name, symbol in symbols.items():
        _define_operator(getattr(operator, name), _comparison(symbol), gives_mask=True)
    _define_operator(operator.neg, _instruction("fneg", "neg"))
    _define_operator(operator.invert, _instruction("", "not_"))
    _define_operator(min, _choice("<"))
    _define_operator(max, _choice(">"))
    _define_operator(abs, _float_function("fabs"))


_define_operators()


@infer_global(operator.getitem)
class _GetLane(AbstractTemplate):
    def generic(self, args: Any, _: Any) -> Any:
        is_vector = isinstance(args[0], VectorType)
        return args[0].item(args[0], types.int64) if is_vector else None


@lower_builtin(operator.getitem, VectorType, types.Integer)
def _get_lane(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.extract_element(*args)


@implements(vectors.load, literal=True)
def _load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    count = lanes.lanes if isinstance(lanes, VectorType) else lanes.literal_value
    vector = VectorType(array.item, count)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        pointer = item_pointer(builder, array, args[0], args[1], WORD(vector.lanes))
        return builder.load(builder.bitcast(pointer, vector.llvm.as_pointer()), align=1)

    return vector(array, types.int64, lanes), codegen


@implements(vectors.store)
def _store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        pointer = item_pointer(builder, array, args[0], args[1], WORD(vector.lanes))
        builder.store(args[2], builder.bitcast(pointer, vector.llvm.as_pointer()), align=1)

    return (types.void(array, types.int64, vector), codegen) if array.item == vector.item else None


@implements(vectors.splat, literal=True)
def _splat(_: Any, value: Any, lanes: Any) -> Any:
    vector = VectorType(types.unliteral(value), lanes.literal_value)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return _spread(context, builder, args[0], value, vector)

    return vector(value, lanes), codegen


@implements(vectors.lane_numbers, literal=True)
def _lane_numbers(_: Any, lanes: Any) -> Any:
    vector = VectorType(types.int64, lanes.literal_value)
    return vector(lanes), lambda *_: vector.llvm(list(range(vector.lanes)))


@implements(vectors.where)
def _where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    vector = _vector_among(if_true, if_false) or VectorType(if_true, mask.lanes)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        sides = (_spread(context, builder, args[i], sig.args[i], vector) for i in (1, 2))
        return builder.select(args[0], *sides)

    return vector(mask, if_true, if_false), codegen


@implements(vectors.convert)
def _convert(_: Any, vector: Any, dtype: Any) -> Any:
    target = VectorType(dtype.instance_type, vector.lanes)
    widens = target.item.bitwidth > getattr(vector.item, "bitwidth", 1)
    if vector.is_float and target.is_float:
        name = "fpext" if widens else "fptrunc"
    elif vector.is_float or target.is_float:
        name = "fptosi" if vector.is_float else "sitofp" if vector.is_signed else "uitofp"
    else:
        name = "trunc" if not widens else "sext" if vector.is_signed else "zext"

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return getattr(builder, name)(args[0], target.llvm)

    return target(vector, dtype), codegen


@implements(vectors.reinterpret)
def _reinterpret(_: Any, value: Any, dtype: Any) -> Any:
    target = dtype.instance_type
    if isinstance(value, VectorType):
        target = VectorType(target, value.lanes * value.item.bitwidth // target.bitwidth)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(target))

    return target(value, dtype), codegen


@implements(vectors.lane_bits)
def _lane_bits(_: Any, mask: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), WORD)

    return types.int64(mask), codegen


def _reduction(operation: str, vector: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        name = f"llvm.vector.reduce.{operation}.{vector.suffix}"
        return call_llvm(builder, name, vector.llvm.element, args[0])

    return vector.item(vector), codegen


@implements(vectors.total)
def _total(_: Any, vector: Any) -> Any:
    return _reduction("add", vector)


@implements(vectors.largest)
def _largest(_: Any, vector: Any) -> Any:
    return _reduction("fmax" if vector.is_float else "smax", vector)
