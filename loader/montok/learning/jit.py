"""Kernels: functions that are compiled on first use, and then run without the GIL.

Starting numba takes a second and 150 MB, more than many whole jobs. So its machine code is kept,
and later runs load and call that without it. `compiler.py` is imported only to compile.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, TypeVar, cast, get_args

import numpy as np
from llvmlite import binding as llvm
from numpy.typing import NDArray

from montok.runtime.cache import kept

F = TypeVar("F", bound=Callable[..., Any])

MIX = -0x61C8864680B583EB
"""For hashing: 2**64 / the golden ratio, as a signed integer."""
LANES = 64
"""The items that `matches` compares at once."""

_CONVENTION = 1
"""Raise this after a change to `compiler.py` that makes earlier code wrong."""
_RETURNED = (0, -2)  # numba's status for a value, and for None.

_steps: list[Callable[..., Any]] = []
_listeners: list[Callable[[], None]] = []
_loading = threading.RLock()


def kernel(function: F) -> F:
    """For a function that Python calls. It returns integers or None, and never allocates.

    It takes numbers, arrays and `NamedTuple`s of those, and is compiled for each set of types.
    """
    loaded: dict[tuple[object, ...], Callable[..., int]] = {}
    returns = function.__annotations__["return"]
    count = 1 if returns is int else len(get_args(returns))

    @wraps(function)
    def call(*arguments: Any) -> Any:
        words: list[float] = []
        kinds = tuple(_flatten(argument, words) for argument in arguments)
        if kinds not in loaded:
            with _loading:
                if kinds not in loaded:
                    loaded[kinds] = _load(_code(function, kinds, count), words)
        results, error = (ctypes.c_int64 * max(count, 1))(), ctypes.c_void_p()
        if loaded[kinds](results, ctypes.byref(error), *words) not in _RETURNED:
            raise RuntimeError(f"{function.__name__} left an array's bounds, or divided by zero")
        return results[0] if count == 1 else tuple(results[:count]) or None

    return cast(F, call)


def step(function: F) -> F:
    """For a function that is compiled into the kernels that call it. Python may call it too."""
    _steps.append(function)
    return function


@contextmanager
def on_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` whenever something has to be compiled, which the cache makes rare."""
    _listeners.append(notify)
    try:
        yield
    finally:
        _listeners.remove(notify)


# Machine operations that numba lacks. `compiler.py` has the instructions that stand for each.


def load_eight_bytes(array: NDArray[np.uint8], index: int) -> int:
    """All eight must exist."""
    return int.from_bytes(array[index : index + 8].tobytes(), "little", signed=True)


def matches(array: NDArray[Any], index: int, value: int) -> int:
    """A bit for each of `LANES` items from `index`, set where it equals `value`. All must exist."""
    return load_eight_bytes(np.packbits(array[index:][:LANES] == value, bitorder="little"), 0)


def lowest_bit(bits: int) -> int:
    """Its place. One must be set."""
    return (bits & -bits).bit_length() - 1


def prefetch(array: NDArray[Any], index: int) -> None:
    """Start to bring the item at a flat `index` into the cache."""


def _flatten(value: Any, words: list[float]) -> object:
    """Add an argument to `words` as numba's functions take it, and describe its type."""
    if isinstance(value, np.ndarray):
        words += 0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides
        return value.dtype, value.ndim, "C" if value.flags.c_contiguous else "A"
    if isinstance(value, tuple):
        fields = tuple(_flatten(field, words) for field in value)
        return type(value), value._fields, fields  # type: ignore[attr-defined]
    kind = float if isinstance(value, float) else int
    words.append(kind(value))
    return kind


def _code(function: Callable[..., Any], kinds: tuple[object, ...], results: int) -> bytes:
    def compile() -> bytes:
        for notify in _listeners:
            notify()
        from montok.learning.compiler import machine_code

        return machine_code(function, kinds, results, _steps)

    known = function.__globals__
    modules = {each.__module__ for each in _steps if known.get(each.__name__) is each}
    sources = list(map(source_of, sorted({function.__module__, *modules})))
    constants = {name: value for name, value in known.items() if isinstance(value, int | float)}
    key = _CONVENTION, _machine(), sources, constants, kinds
    return kept(function.__name__.lstrip("_"), key, compile)


def source_of(module: str) -> bytes:
    """For the key of whatever that module's code makes."""
    found: Any = sys.modules[module]
    return bytes(found.__loader__.get_data(found.__file__))


@cache
def _machine() -> object:
    """All else that decides the code. Machines of several kinds may share one cache."""
    options = {name: os.environ.get(name) for name in ("NUMBA_BOUNDSCHECK", "NUMBA_CPU_NAME")}
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), _features(), options


def _features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot ask every system.
        return ""


def _load(code: bytes, words: list[float]) -> Callable[..., int]:
    symbol, _, object_file = code.partition(b"\0")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    engine.finalize_object()
    types = (ctypes.c_double if isinstance(word, float) else ctypes.c_int64 for word in words)
    prototype = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, *types)
    function: Any = prototype(engine.get_function_address(symbol.decode()))
    function.engine = engine  # It owns the code.
    return cast(Callable[..., int], function)
