"""Running a copy of a user's function that can have no effect.

Every object from outside the function is sealed: it can be read, but not changed, and it can be
called only if it is Python code that can be sealed too, or has a rule. Anything else that the
function tries raises an exception, which it cannot catch.
"""

from __future__ import annotations

import builtins
import dis
import functools
import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from types import CellType, CodeType, FunctionType, MethodType, WrapperDescriptorType
from typing import Any, NoReturn

import numpy as np

from ingest.formats import features
from ingest.values.specs import TensorShape
from ingest.values.structure import children

# For a function, what to call in its place. It gets plain data and stand-ins, with no seals.
Rules = Mapping[Any, Callable[..., Any]]

_FEATURES = {
    kind for kind in vars(features).values() if getattr(kind, "__module__", "") == features.__name__
}
_INERT = {
    *(type(None), type(...), bool, int, float, str, bytes, range),
    *(kind for code in "?bhilqBHILQefdO" for kind in (type(np.dtype(code)), np.dtype(code).type)),
}
_HARMLESS_BUILTINS = {
    *(abs, all, any, bool, dict, enumerate, float, int, len, list),
    *(max, min, range, reversed, sorted, str, sum, tuple, zip),
}
_CONTAINERS = (dict, OrderedDict, list)
_WRITES_FILES = ("dump", "tofile")  # methods of NumPy's scalars
# Left out: writing to globals and attributes, imports, `try`, `with`, `match`, and `is`, which
# would compare the seals.
_HARMLESS_STEPS = (
    *("LOAD_", "STORE_FAST", "STORE_DEREF", "STORE_SUBSCR", "DELETE_FAST", "DELETE_SUBSCR"),
    *("BUILD_", "LIST_", "DICT_", "MAP_ADD", "UNPACK_", "FORMAT_", "CONVERT_VALUE", "MAKE_"),
    *("BINARY_", "UNARY_", "COMPARE_OP", "CONTAINS_OP", "TO_BOOL", "SET_FUNCTION_ATTRIBUTE"),
    *("JUMP_", "POP_JUMP_", "NOT_TAKEN", "GET_ITER", "FOR_ITER", "END_FOR", "POP_ITER"),
    *("PUSH_NULL", "PRECALL", "KW_NAMES", "CALL", "RETURN_", "YIELD_VALUE", "RAISE_", "RERAISE"),
    *("POP_TOP", "COPY", "SWAP", "RESUME", "EXTENDED_ARG", "NOP"),
)


class Unproven(Exception):
    """The function does something whose result or harmlessness is not certain."""


def refuse(*_: Any, **__: Any) -> NoReturn:
    raise Unproven


class StandIn:
    """Stands for a value. It can only be passed on, since any answer of its own might be wrong."""

    __repr__ = __hash__ = __eq__ = __bool__ = __array__ = refuse
    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = refuse
    __iand__ = __ior__ = __ixor__ = refuse
    __array_ufunc__ = None


def holds_stand_ins(value: Any) -> bool:
    if type(value) in (tuple, list, dict):
        return any(map(holds_stand_ins, children(value)))
    return isinstance(value, StandIn)


def call_sealed(rules: Rules, target: Any, /, *arguments: Any, **options: Any) -> Any:
    """The result of `target`, whose arguments are stand-ins or sealed."""
    if type(target) is functools.partial:
        given = {name: seal(value, rules) for name, value in target.keywords.items()}
        first = seal(target.args, rules)
        return call_sealed(rules, target.func, *first, *arguments, **given | options)
    if type(target) is MethodType:
        owner = seal(target.__self__, rules)
        return call_sealed(rules, target.__func__, owner, *arguments, **options)
    if target in _FEATURES:
        return _Sealed(target(*unsealed(arguments), **unsealed(options)), rules)
    if target in rules:
        result = rules[target](*unsealed(arguments), **unsealed(options))
        return result if holds_stand_ins(result) else seal(result, rules)
    if type(target) is not FunctionType:
        raise Unproven
    return _sealed_copy(target, rules)(*arguments, **options)


def seal(value: Any, rules: Rules) -> Any:
    if type(value) is tuple:
        return tuple(seal(item, rules) for item in value)
    if type(value) in _INERT or (type(value) in (type, type(len)) and value in _HARMLESS_BUILTINS):
        return value
    return (_Container if type(value) in _CONTAINERS else _Sealed)(value, rules)


def unsealed(value: Any) -> Any:
    """The plain data and stand-ins in `value`. Nothing outside can be changed through them."""
    value = value.sealed_value if isinstance(value, _Sealed) else value
    kind = type(value)
    if kind in _INERT or kind in _FEATURES or issubclass(kind, StandIn):
        return value
    if kind in (tuple, list):
        return kind(map(unsealed, value))
    if kind in (dict, OrderedDict):
        return {key: unsealed(item) for key, item in value.items()}
    if kind is np.ndarray and not value.dtype.hasobject:
        return np.broadcast_to(value, value.shape)  # a read-only view
    if kind in (slice, TensorShape) or (kind is type and value.__module__ in ("numpy", "builtins")):
        return value
    raise Unproven


def _sealed_copy(function: FunctionType, rules: Rules) -> FunctionType:
    code, names = function.__code__, _global_names(function.__code__)
    if names is None:
        raise Unproven
    scope: dict[str, Any] = {"__builtins__": {}}
    for known in vars(builtins), function.__globals__:
        scope.update({name: seal(known[name], rules) for name in names if name in known})
    cells = [CellType(seal(cell.cell_contents, rules)) for cell in function.__closure__ or ()]
    copy = FunctionType(code, scope, None, seal(function.__defaults__, rules), tuple(cells))
    defaults = function.__kwdefaults__ or {}
    copy.__kwdefaults__ = {name: seal(value, rules) for name, value in defaults.items()}
    return copy


@functools.lru_cache(256)
def _global_names(code: CodeType) -> frozenset[str] | None:
    """The globals that `code` and the functions in it read, or None if it may not be run."""
    steps = list(dis.get_instructions(code))
    loop_starts = {step.offset for step in steps if step.opname in ("FOR_ITER", "EXTENDED_ARG")}
    for step in steps:
        is_nonlocal = step.opname == "STORE_DEREF" and step.argval in code.co_freevars
        # A `while` may wait for a change outside, which the copy would never see.
        is_while = "JUMP_BACKWARD" in step.opname and step.argval not in loop_starts
        if is_nonlocal or is_while or not step.opname.startswith(_HARMLESS_STEPS):
            return None
    if any(name.startswith("__") or name in _WRITES_FILES for name in code.co_names):
        return None
    names = frozenset(step.argval for step in steps if step.opname == "LOAD_GLOBAL")
    for part in code.co_consts:
        if isinstance(part, CodeType):
            if (inner := _global_names(part)) is None:
                return None
            names |= inner
    return names


class _Sealed(StandIn):
    """An outside object, of which only stored attributes and provable calls can be reached."""

    def __init__(self, value: Any, rules: Rules) -> None:
        self.sealed_value, self.sealed_rules = value, rules

    def __getattr__(self, name: str) -> Any:
        owner = self.sealed_value
        found = inspect.getattr_static(owner, name)
        is_stored = (
            not isinstance(owner, type) and getattr(owner, "__dict__", {}).get(name) is found
        )
        is_method = type(found) in (FunctionType, staticmethod)
        # A property, or the class's own look-up, would run code.
        is_plain = type(type(owner).__getattribute__) is WrapperDescriptorType
        if not is_plain or not (is_stored or is_method or not hasattr(found, "__get__")):
            raise Unproven
        vars(self)[name] = sealed = seal(getattr(owner, name), self.sealed_rules)
        return sealed

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return call_sealed(self.sealed_rules, self.sealed_value, *arguments, **options)

    def __getitem__(self, index: Any) -> Any:
        if type(self.sealed_value) is not np.ndarray:
            raise Unproven
        return call_sealed(self.sealed_rules, np.ndarray.__getitem__, self, index)

    __iter__ = __reversed__ = refuse


class _Container(_Sealed):
    """An outside list or dict, with the methods that only read."""

    def __len__(self) -> int:
        return len(self.sealed_value)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return (seal(item, self.sealed_rules) for item in self.sealed_value)

    def __getitem__(self, key: Any) -> Any:
        return seal(self.sealed_value[key], self.sealed_rules)

    def __getattr__(self, name: str) -> Any:
        if name not in ("get", "items", "keys", "values") or type(self.sealed_value) is list:
            raise Unproven
        vars(self)[name] = method = getattr({key: self[key] for key in self}, name)
        return method
