"""Giving a function the values that its loop variables have when it is passed to an operator.

TensorFlow reads a function's variables at once, and Python only at each call. Without this, all of
`[dataset.filter(lambda x, y: y == k) for k in range(10)]` would keep the last class.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import sys
from collections.abc import Callable
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any

from ingest.dataset.base import check_callable


def bound_function(name: str, function: Any) -> Callable[..., Any]:
    """`function`, or a copy that later turns of the loops around this call do not affect."""
    if type(function) is not FunctionType:
        return check_callable(name, function)  # type: ignore[no-any-return]
    code, scope = function.__code__, function.__globals__
    changing = _loop_variables(scope)
    if not changing:
        return function
    # A variable that the function itself assigns is state, and stays shared.
    changing -= _names(code, ("STORE_DEREF", "DELETE_DEREF"))
    used = _names(code, ("LOAD_GLOBAL", "LOAD_NAME"))
    if changing & used and not _names(code, ("STORE_GLOBAL", "DELETE_GLOBAL")):
        scope = {key: scope[key] for key in (*used, "__name__", "__package__") if key in scope}
    elif changing.isdisjoint(code.co_freevars):
        return function
    cells = list(function.__closure__ or ())
    for index, variable in enumerate(code.co_freevars):
        if variable in changing:
            with contextlib.suppress(ValueError):  # it has no value yet
                cells[index] = CellType(cells[index].cell_contents)
    copy = FunctionType(code, scope, function.__name__, function.__defaults__, tuple(cells))
    copy.__kwdefaults__, copy.__dict__ = function.__kwdefaults__, function.__dict__
    return copy


def _loop_variables(scope: dict[str, Any]) -> set[str]:
    """The variables assigned in the loops that the code of this module is in the middle of."""
    names: set[str] = set()
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_globals is scope:
            names |= _assigned_in_loops(frame.f_code, frame.f_lasti)
        frame = frame.f_back
    return names


@functools.lru_cache(1024)
def _assigned_in_loops(code: CodeType, offset: int) -> frozenset[str]:
    steps = list(dis.get_instructions(code))
    jumps = [(step.argval, step.offset) for step in steps if "JUMP_BACKWARD" in step.opname]
    loops = [(start, end) for start, end in jumps if start <= offset <= end]
    return frozenset(
        step.argval
        for step in steps
        if step.opname in ("STORE_NAME", "STORE_GLOBAL", "STORE_DEREF")
        and any(start <= step.offset <= end for start, end in loops)
    )


@functools.lru_cache(1024)
def _names(code: CodeType, operations: tuple[str, ...]) -> frozenset[str]:
    """The variables of these operations, in `code` and the functions inside it."""
    own = frozenset(step.argval for step in dis.get_instructions(code) if step.opname in operations)
    inner = [_names(part, operations) for part in code.co_consts if isinstance(part, CodeType)]
    return own.union(*inner)
