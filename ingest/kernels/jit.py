"""How kernels are compiled and cached."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

from ingest.kernels import compiling

Function = TypeVar("Function", bound=Callable[..., Any])

# Without reference counting, helpers that take arrays are free to call. The price is that a
# kernel allocates nothing: its caller passes every output.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_SHARED_SOURCES = ("jit.py", "memory.py", "wire.py")


def helper(function: Function) -> Function:
    """Compile `function` into the kernels that call it."""
    return cast(
        Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    )


def kernel(signature: str, *, holds_gil: bool = False) -> Callable[[Function], Function]:
    """Compile a function for one signature when it is first called."""

    def decorate(function: Function) -> Function:
        compiled: Callable[..., Any] | None = None

        def call(*arguments: Any) -> Any:
            nonlocal compiled
            if compiled is None:
                with compiling:
                    compiled = compiled or _compile(function, signature, holds_gil)
            return compiled(*arguments)

        return cast(Function, call)

    return decorate


def _compile(function: Any, signature: str, holds_gil: bool) -> Callable[..., Any]:
    # Numba's cache watches only a kernel's own file, so the rest goes into the entry's name.
    function.__qualname__ = f"{function.__name__}_{_build_digest()}"
    dispatcher: Any = numba.njit(nogil=not holds_gil, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no cache folder is writable
        dispatcher._cache = _KernelCache(function)
    dispatcher.compile(signature)
    dispatcher.disable_compile()
    return cast(Callable[..., Any], dispatcher)


class _KernelCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Numba would first set up its whole compiler, which is a third of a warm start."""
        try:
            return self._load_overload(signature, target_context)
        except (OSError, EOFError, pickle.UnpicklingError):  # a spoiled entry is compiled anew
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(signature, result)


@functools.cache
def _build_digest() -> str:
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for name in _SHARED_SOURCES:
        digest.update(Path(__file__).with_name(name).read_bytes())
    return digest.hexdigest()[:8]
