"""What numba's language lacks: four machine instructions, and arrays without reference counts.

Only kernels can call these. None of them checks the bounds of its array, so the caller must.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 64
"""The number of array items that `matches` compares at once."""

_I1, _I8, _I32, _I64 = map(ir.IntType, (1, 8, 32, 64))

_intrinsic = cast(Callable[[Any], Callable[..., int]], intrinsic)


@_intrinsic
def borrowed(typing_context: Any, values: Any) -> Any:
    """Return the same tuple, in which no array owns its memory. The caller must keep them alive.

    numba counts references to an array's owner, by atomic instructions, at each call of a step.
    That can take most of a kernel's time. Without an owner, those instructions are compiled away.
    """

    def disown(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            owner = context.data_model_manager[kind].get_field_position("meminfo")
            return builder.insert_value(value, value.type.elements[owner](None), owner)
        for place, inner in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
            item = disown(context, builder, inner, builder.extract_value(value, place))
            value = builder.insert_value(value, item, place)
        return value

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return disown(context, builder, values, arguments[0])

    return values(values), generate


@_intrinsic
def load_eight_bytes(typing_context: Any, array: Any, index: Any) -> Any:
    """Read `array[index : index + 8]` as one integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, _I64), align=1)

    return types.int64(array, types.int64), generate


@_intrinsic
def matches(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """Return an integer whose bit `i` is set if `array[index + i] == value`, for `LANES` items."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(array.dtype), LANES)
        items = builder.load(_address(context, builder, signature, arguments, vector), align=1)
        wanted = builder.trunc(arguments[2], vector.element)
        first_lane = builder.insert_element(vector(None), wanted, _I32(0))
        zeros = ir.VectorType(_I32, LANES)([0] * LANES)
        every_lane = builder.shuffle_vector(first_lane, first_lane, zeros)
        return builder.bitcast(builder.icmp_signed("==", items, every_lane), _I64)

    return types.int64(array, types.int64, types.int64), generate


@_intrinsic
def lowest_bit(typing_context: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit. `bits` must not be zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], _I1(1))

    return types.int64(types.int64), generate


@_intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Ask the processor to start loading `array.flat[index]` into its cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, _I8)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        for_writing, keep_close, is_data = _I32(1), _I32(3), _I32(1)
        builder.call(function, [address, for_writing, keep_close, is_data])
        return context.get_dummy_value()

    return types.none(array, types.int64), generate


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    """Return a pointer of type `kind` to the item that the first two arguments name."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), kind.as_pointer())
