"""From a kernel to machine code. All of numba is here, and only a first run imports it."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import from_dtype, njit, types
from numba.extending import lower_builtin, register_jitable, type_callable

from montok.learning import jit

_I1, _I8, _I32, _I64 = map(ir.IntType, (1, 8, 32, 64))


def machine_code(
    kernel: Callable[..., Any],
    kinds: Iterable[object],
    results: int,
    steps: Iterable[Callable[..., Any]],
) -> bytes:
    """The kernel's symbol, a NUL, and an object file that needs nothing of numba or Python."""
    for step in steps:
        _register(step)
    returned = {0: types.none, 1: types.int64}.get(results, types.UniTuple(types.int64, results))
    # Kernels never allocate, so they do without numba's runtime, which counts references.
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    (compiled,) = njit(returned(*map(_type, kinds)), **options)(kernel).overloads.values()
    _, _, (object_file, _) = compiled.library.serialize_using_object_code()
    return b"%s\0%s" % (compiled.fndesc.mangled_name.encode(), object_file)


@cache
def _register(step: Callable[..., Any]) -> None:
    register_jitable(_nrt=False, forceinline=True, no_cfunc_wrapper=True)(step)


def _type(kind: Any) -> Any:
    match kind:
        case type() as named_tuple, _, fields:
            return types.BaseTuple.from_types(list(map(_type, fields)), named_tuple)
        case dtype, dimensions, layout:
            return types.Array(from_dtype(dtype), dimensions, layout)
    return types.float64 if kind is float else types.int64


def _operation(function: Callable[..., Any], returned: Any) -> Callable[[Any], None]:
    """Let kernels call `function`. Its instructions get an int64 for each number."""

    def define(instructions: Callable[..., Any]) -> None:
        @type_callable(function)  # type: ignore[untyped-decorator]
        def _(context: Any) -> Any:
            return lambda first, second=None, third=None: returned

        @lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
        def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else context.cast(builder, value, kind, types.int64)
                for kind, value in zip(signature.args, arguments, strict=False)
            ]
            return instructions(builder, *values) or context.get_dummy_value()

    return define


def _address(builder: Any, data: Any, index: Any, to: Any) -> Any:
    return builder.bitcast(builder.gep(data, [index]), to.as_pointer())


@_operation(jit.load_eight_bytes, types.int64)
def _load_eight_bytes(builder: Any, data: Any, index: Any) -> Any:
    return builder.load(_address(builder, data, index, _I64), align=1)


@_operation(jit.matches, types.int64)
def _matches(builder: Any, data: Any, index: Any, value: Any) -> Any:
    vector = ir.VectorType(data.type.pointee, jit.LANES)
    items = builder.load(_address(builder, data, index, vector), align=1)
    one = builder.insert_element(vector(None), builder.trunc(value, vector.element), _I32(0))
    each = builder.shuffle_vector(one, one, ir.VectorType(_I32, jit.LANES)([0] * jit.LANES))
    return builder.bitcast(builder.icmp_signed("==", items, each), _I64)


@_operation(jit.lowest_bit, types.int64)
def _lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, _I1(1))


@_operation(jit.prefetch, types.none)
def _prefetch(builder: Any, data: Any, index: Any) -> None:
    address = _address(builder, data, index, _I8)
    kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
    for_writing, keep_close, is_data = _I32(1), _I32(3), _I32(1)
    builder.call(function, [address, for_writing, keep_close, is_data])
