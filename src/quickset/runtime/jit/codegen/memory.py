"""Arrays as a pointer and a length, structs as a pointer, and kernels as an address."""

import operator
from typing import Any

from llvmlite import ir
from numba import TypingError, config, from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)

from quickset.runtime.jit.memory import Struct
from quickset.runtime.jit.signatures import Signature, item_type

WORD = ir.IntType(64)
INT32 = ir.IntType(32)
BYTE_POINTER = ir.IntType(8).as_pointer()


class SpanType(types.Type):
    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"span({item})")


class StructType(types.Type):
    def __init__(self, struct: type[Struct]) -> None:
        self.struct = struct
        super().__init__(f"{struct.__module__}.{struct.__qualname__}")

    def field(self, name: str) -> Any:
        return kernel_type(self.struct.annotations[name])


class ReferenceType(types.Callable):
    """A kernel's address. Integers widen and may become floats; nothing else is converted."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.returns, *self.parameters = map(
            kernel_type, (signature.returns, *signature.parameters)
        )
        super().__init__(f"kernel({', '.join(map(str, self.parameters))}) -> {self.returns}")

    def get_call_type(self, context: Any, args: Any, keywords: Any) -> Any:
        whole = types.Integer | types.Boolean
        accepted = {types.int64: whole, types.float64: whole | types.Float}
        fits = len(args) == len(self.parameters) and all(
            given == wanted or isinstance(given, accepted.get(wanted, ()))
            for given, wanted in zip(args, self.parameters, strict=True)
        )
        if keywords or not fits:
            raise TypingError(f"A kernel of the form {self.signature} cannot take {args}.")
        return self.returns(*self.parameters).replace(recvr=self)

    def get_call_signatures(self) -> Any:
        return [self.returns(*self.parameters)], False

    def get_impl_key(self, _: Any) -> Any:
        return ReferenceType


def kernel_type(annotation: Any) -> Any:
    """The Numba type of int, float, None, a Struct, a Signature or an annotated array."""
    if isinstance(annotation, Signature):
        return ReferenceType(annotation)
    if item := item_type(annotation):
        return SpanType(StructType(item) if issubclass(item, Struct) else from_dtype(item))
    plain = {int: types.int64, float: types.float64, None: types.void}
    return plain[annotation] if annotation in plain else StructType(annotation)


@register_model(SpanType)
class _SpanModel(models.PrimitiveModel):
    def __init__(self, manager: Any, span: SpanType) -> None:
        super().__init__(manager, span, ir.LiteralStructType([BYTE_POINTER, WORD]))


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct: StructType) -> None:
        super().__init__(manager, struct, BYTE_POINTER)


@register_model(ReferenceType)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: ReferenceType) -> None:
        super().__init__(manager, reference, WORD)


def item_size(span: SpanType) -> int:
    item = span.item
    return item.struct.dtype.itemsize if isinstance(item, StructType) else item.bitwidth // 8


def make_span(builder: Any, pointer: Any, size: Any) -> Any:
    empty = ir.LiteralStructType([BYTE_POINTER, WORD])(None)
    return builder.insert_value(builder.insert_value(empty, pointer, 0), size, 1)


def item_pointer(builder: Any, kind: SpanType, span: Any, index: Any, count: Any = None) -> Any:
    """A byte pointer to `count` items (one by default) from the 64-bit `index`."""
    if config.BOUNDSCHECK:
        size, end = builder.extract_value(span, 1), builder.add(index, count or WORD(1))
        outside = builder.or_(
            builder.icmp_unsigned(">", index, end), builder.icmp_unsigned(">", end, size)
        )
        with builder.if_then(outside, likely=False):
            call_llvm(builder, "llvm.trap", ir.VoidType())
    item = ir.ArrayType(ir.IntType(8), item_size(kind))
    items = builder.bitcast(builder.extract_value(span, 0), item.as_pointer())
    return builder.bitcast(builder.gep(items, [index], inbounds=True), BYTE_POINTER)


def call_llvm(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):
    def generic(self, args: Any, _: Any) -> Any:
        span, index = args
        if isinstance(span, SpanType) and isinstance(index, types.SliceType):
            return span(span, types.slice2_type)
        if isinstance(span, SpanType) and isinstance(index, types.Integer):
            return span.item(span, types.int64)
        return None


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):
    def generic(self, args: Any, _: Any) -> Any:
        span = args[0]
        is_span = isinstance(span, SpanType)
        return types.void(span, types.int64, span.item) if is_span else None


@type_callable(len)
def _type_length(_: Any) -> Any:
    return lambda span: types.int64 if isinstance(span, SpanType) else None


@lower_builtin(len, SpanType)
def _length(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.extract_value(args[0], 1)


@lower_builtin(operator.getitem, SpanType, types.Integer)
def _get_item(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    pointer = item_pointer(builder, sig.args[0], *args)
    if isinstance(sig.return_type, StructType):
        return pointer
    item = context.get_value_type(sig.return_type)
    return builder.load(builder.bitcast(pointer, item.as_pointer()), align=1)


@lower_builtin(operator.setitem, SpanType, types.Integer, types.Number)
def _set_item(context: Any, builder: Any, sig: Any, args: Any) -> None:
    pointer = item_pointer(builder, sig.args[0], *args[:2])
    builder.store(args[2], builder.bitcast(pointer, args[2].type.as_pointer()), align=1)


@lower_builtin(operator.getitem, SpanType, types.SliceType)
def _get_slice(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    start, stop = builder.extract_value(args[1], 0), builder.extract_value(args[1], 1)
    size = builder.extract_value(args[0], 1)
    count = builder.sub(builder.select(builder.icmp_signed("<", stop, size), stop, size), start)
    return make_span(builder, item_pointer(builder, sig.args[0], args[0], start, count), count)


@infer_getattr
class _StructFields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.field(name) if name in struct.struct.annotations else None


def field_pointer(context: Any, builder: Any, kind: StructType, struct: Any, name: str) -> Any:
    offset = kind.struct.dtype.fields[name][1]  # type: ignore[index]
    field = context.get_value_type(kind.field(name))
    return builder.bitcast(builder.gep(struct, [WORD(offset)], inbounds=True), field.as_pointer())


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, kind: StructType, struct: Any, name: str) -> Any:
    return builder.load(field_pointer(context, builder, kind, struct, name))


@lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, sig: Any, args: Any, name: str) -> None:
    value = context.cast(builder, args[1], sig.args[1], sig.args[0].field(name))
    builder.store(value, field_pointer(context, builder, sig.args[0], args[0], name))
