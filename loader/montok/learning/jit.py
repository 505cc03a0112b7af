"""Kernels: functions over arrays that numba compiles on first use, and that run without the GIL."""

import hashlib
import inspect
import logging
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from types import FunctionType
from typing import Any, TypeVar, cast

from numba import config, njit
from numba.core import event
from numba.extending import register_jitable

from montok.learning.intrinsics import (
    LANES,
    borrowed,
    load_eight_bytes,
    lowest_bit,
    matches,
    prefetch,
)
from montok.runtime.progress import report_compiling

__all__ = ["LANES", "load_eight_bytes", "lowest_bit", "matches", "prefetch"]

F = TypeVar("F", bound=Callable[..., Any])

MIX = -0x61C8864680B583EB
"""The multiplier of the hash functions: 2**64 / the golden ratio, as a signed integer."""

_log = logging.getLogger(__name__)

# Kernels cannot run as plain Python: they use machine instructions, and integers that wrap around.
config.DISABLE_JIT = False


class _CompileListener(event.Listener):  # type: ignore[misc]
    def on_start(self, event: object) -> None:
        report_compiling()

    def on_end(self, event: object) -> None:
        pass


event.register("numba:compile", _CompileListener())


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep the machine code in numba's cache.

    A kernel must not return one of its arguments' arrays, which it only borrows.
    """
    # `function` is a global of its own copy of `_entry`, since numba would hash a closure's cells.
    entry = FunctionType(_entry.__code__, globals() | {"_function": step(function)})
    # numba notices a change only in this file. It names its cache files after the function, so a
    # digest in that name covers the other files that the machine code depends on.
    entry.__qualname__ = f"{function.__name__}_{_digest_of_dependencies(function.__module__)}"
    try:
        compiled = njit(cache=True, nogil=True, no_cfunc_wrapper=True)(entry)
    except RuntimeError:  # numba found no folder that it can write to.
        _warn_of_no_cache()
        return cast(F, njit(nogil=True, no_cfunc_wrapper=True)(entry))

    @wraps(function)
    def call(*arguments: Any) -> Any:
        try:
            return compiled(*arguments)
        except (EOFError, OSError, pickle.UnpicklingError):  # A damaged cache file, or a full disk.
            with suppress(OSError):
                njit(cache=True)(entry).recompile()  # This empties the function's cache.
            return compiled(*arguments)

    return cast(F, call)


def _entry(*arguments: Any) -> Any:
    return _function(*borrowed(arguments))  # type: ignore[name-defined, misc]  # noqa: F821


def step(function: F) -> F:
    """Mark a function that is compiled into each kernel that calls it."""
    return cast(F, register_jitable(forceinline=True, no_cfunc_wrapper=True)(function))


@cache
def _digest_of_dependencies(module: str) -> str:
    """Hash a module's source, its numeric constants, and the modules of `learning` it imports."""
    parts = [inspect.getsource(sys.modules[module]), config.BOUNDSCHECK]
    for value in list(vars(sys.modules[module]).values()):
        origin = getattr(value, "__module__", None) or ""
        if isinstance(value, int | float):
            parts.append(value)
        elif origin != module and origin.startswith(__package__):
            parts.append(_digest_of_dependencies(origin))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


@cache
def _warn_of_no_cache() -> None:
    _log.warning(
        "montok cannot write to any cache folder, so every run compiles its code again. "
        "Set NUMBA_CACHE_DIR to a folder that you can write to."
    )
