"""How kernels are compiled and cached."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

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
    options = {**_OPTIONS, "nogil": not holds_gil}
    try:
        return cast(Callable[..., Any], numba.njit(signature, cache=True, **options)(function))
    except (RuntimeError, OSError):  # no cache folder is writable, or the disk is full
        return cast(Callable[..., Any], numba.njit(signature, **options)(function))


def _build_digest() -> str:
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for name in _SHARED_SOURCES:
        digest.update(Path(__file__).with_name(name).read_bytes())
    return digest.hexdigest()[:8]
