"""How functions are compiled and cached, and two machine operations that numba lacks."""

import logging
import pickle
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import njit, types
from numba.core import caching, config, event, serialize
from numba.extending import intrinsic, register_jitable

_log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., Any])

MIX = -0x61C8864680B583EB
"""For hashing: 2**64 / the golden ratio, as a signed integer."""


# Kernels never allocate: NumPy does that for them. So they run without numba's runtime (`_nrt`),
# which would count references, atomically, to every array of every tuple passed to a step.
def kernel(function: F) -> F:
    """Compile a function that Python calls. It runs without the GIL."""
    compiled = njit(function, nogil=True, _nrt=False)
    if not config.DISABLE_JIT:
        try:
            compiled._cache = _SelfRepairingCache(function)  # In place of `cache=True`.
        except RuntimeError:  # Neither the install folder nor the user's cache can be written.
            _warn_of_no_cache()
    return cast(F, compiled)


def step(function: F) -> F:
    """Compile a function into the kernels that call it. Python may still call it, uncompiled.

    Keep it in their file: numba renews its cache only when a kernel's own file changes. So
    after changing a constant that kernels import, delete `__pycache__`.
    """
    return cast(F, register_jitable(_nrt=False, forceinline=True)(function))


@contextmanager
def on_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` whenever something has to be compiled, which the cache makes rare."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            notify()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


class _CheckedCode(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Stores machine code with a checksum, since loading damaged code can crash the process."""

    def reduce(self, result: Any) -> tuple[int, bytes]:
        content = serialize.dumps(super().reduce(result))
        return zlib.crc32(content), content

    def rebuild(self, context: Any, stored: tuple[int, bytes]) -> Any:
        checksum, content = stored
        if zlib.crc32(content) != checksum:
            return None
        return super().rebuild(context, pickle.loads(content))


class _SelfRepairingCache(caching.FunctionCache):  # type: ignore[misc]
    """A file that a crash or a full disk has damaged counts as missing, and is written again.

    numba's own cache would raise the same error on every later run.
    """

    _impl_class = _CheckedCode

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # A damaged pickle can raise any error at all.
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except Exception:  # Saving reads the index first. Begin a new one.
            try:
                self.flush()
                super().save_overload(signature, result)
            except OSError:
                _warn_of_no_cache()


@cache
def _warn_of_no_cache() -> None:
    _log.warning(
        "There is no place to keep compiled code, so every run compiles it again. "
        "Set NUMBA_CACHE_DIR to a folder that you can write."
    )


def _address(context: Any, builder: Any, signature: Any, arguments: Any, to: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), to.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load_eight_bytes(_: Any, array: Any, index: Any) -> Any:
    """`array[index : index + 8]` as one little-endian int64. All eight must exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, ir.IntType(64))
        return builder.load(address, align=1)

    return types.int64(array, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring the item at a flat `index` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        i32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, i32, i32, i32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        for_writing, keep_close, is_data = i32(1), i32(3), i32(1)
        builder.call(function, [address, for_writing, keep_close, is_data])
        return context.get_dummy_value()

    return types.void(array, types.int64), generate
