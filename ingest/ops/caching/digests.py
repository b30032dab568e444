"""Digests of a plan's data, and of the code and captured values of its functions."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import datetime
import decimal
import dis
import enum
import fractions
import functools
import hashlib
import marshal
import operator
import os
import re
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Collection, Iterator
from pathlib import PurePath
from typing import Any

import numpy as np
from crc32c import crc32c

from ingest.engine.node import Node, Planned
from ingest.engine.randomness import RandomStream
from ingest.storage.files import stamp
from ingest.storage.urls import redact
from ingest.values import codec
from ingest.values.columns import Column, Dense, Objects, Struct
from ingest.values.composite import RaggedTensor, SparseTensor
from ingest.values.specs import TensorShape

_MAX_DEPTH = 50
_SLAB_BYTES = 16 << 20
_PLAIN = frozenset({type(None), bool, int, float, complex})
_SHOWN_BY_REPR = (
    *(range, slice, PurePath, enum.Enum, np.dtype, TensorShape, decimal.Decimal),
    *(fractions.Fraction, datetime.date, datetime.timedelta, float, int),
)
_NAMESPACES = (types.SimpleNamespace, argparse.Namespace)
_GETTERS = (operator.itemgetter, operator.attrgetter, operator.methodcaller)
_METHODS = (types.FunctionType, staticmethod, classmethod, property)


def digest_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def digests_of(plan: Node, *, with_data: bool = True) -> dict[str, str]:
    """A digest for each parameter and each value that one reaches, by a path that names it.

    The same program gives the same digests in every process.
    """
    return _Walker(plan, with_data).digests


def integers_of(plan: Node) -> dict[str, int]:
    """The integers among those values, by the same paths."""
    return _Walker(plan, with_data=False).integers


def is_library(value: Any) -> bool:
    """Whether a module, class or function is installed code, whose globals are not followed."""
    if isinstance(value, types.FunctionType):
        return _is_installed(value.__code__.co_filename)
    name = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
    if str(name).partition(".")[0] in sys.stdlib_module_names:
        return True
    return _is_installed(getattr(sys.modules.get(name), "__file__", None) or "")


@functools.cache
def _is_installed(path: str) -> bool:
    roots = sysconfig.get_path("stdlib"), str(PurePath(__file__).parents[2])
    is_under_root = path.startswith(tuple(root + os.sep for root in roots))
    parts = {"site-packages", "dist-packages"} & set(PurePath(path).parts)
    return is_under_root or bool(parts) or path.startswith("<frozen")


class _Walker:
    """Each named part of a value gets its own digest, so that a counter hides no neighbour."""

    def __init__(self, plan: Node, with_data: bool) -> None:
        self.digests: dict[str, str] = {}
        self.integers: dict[str, int] = {}
        self._with_data = with_data
        self._seen: dict[Any, Any] = {}  # holds the values, so that no id is used twice
        self._depth = 0
        self._enter_plan("", plan)

    def _enter_plan(self, prefix: str, plan: Node) -> str:
        for index, node in enumerate(plan.walk()):
            for name, value in node.parameters(tuning=False).items():
                if value is not None and (self._with_data or not isinstance(value, Column)):
                    self._enter(f"{prefix}{type(node).__name__}#{index}.{name}", value)
        return " ".join(type(node).__name__ for node in plan.walk())

    def _enter(self, path: str | None, value: Any, names: frozenset[str] = frozenset()) -> str:
        """Text for a part. With a path, it is recorded apart and its owner sees none of it."""
        try:
            text = self._text(path, value, names)
        except Exception:  # any object can be captured, and none may keep a cache from filling
            text = type(value).__name__
        if path is None:
            return text
        self.digests[path] = digest_text(text)
        if isinstance(value, (int, np.integer)):
            self.integers[path] = int(value)
        return ""

    def _text(self, path: str | None, value: Any, names: frozenset[str] = frozenset()) -> str:
        if type(value) in _PLAIN:
            return hex(value) if type(value) is int else repr(value)
        if isinstance(value, str):
            return repr(redact(value) if "://" in value else value)
        if isinstance(value, (bytes, bytearray)):
            return f"bytes {len(value)} {crc32c(value)}"
        if isinstance(value, _SHOWN_BY_REPR):
            return repr(value)
        key = id(value), names if isinstance(value, types.ModuleType) else None
        if key in self._seen or self._depth > _MAX_DEPTH:
            return "seen"
        self._seen[key] = value
        self._depth += 1
        try:
            if (text := self._data(value)) is not None:
                del self._seen[key]  # whether equal data is one object or two must not count
                return text
            parts = [
                f"{name}={self._enter(path and f'{path}.{name}', part, used)}"
                for name, part, used in _parts(value, names)
            ]
            # Other objects gain attributes as they run, but a new argument is a change.
            is_listed = not path or isinstance(value, functools.partial)
            return f"{self._own_text(path, value)}({','.join(parts) if is_listed else ''})"
        finally:
            self._depth -= 1

    def _data(self, value: Any) -> str | None:
        if isinstance(value, (np.ndarray, np.generic)):
            array = np.atleast_1d(np.asarray(value))
            items = self._items(array.ravel().tolist()) if array.dtype.hasobject else _sum(array)
            return f"{array.dtype} {value.shape} {items}"
        if isinstance(value, (tuple, list, deque)):
            return f"{type(value).__name__} {self._items(list(value))}"
        if isinstance(value, (set, frozenset)):
            return self._items(self._sorted(value))
        if isinstance(value, dict):  # one that was built from a set has no fixed order
            pairs = dict(value.items())
            keys = self._sorted(pairs)
            return self._items(keys) + self._items(list(map(pairs.get, keys)))
        if isinstance(value, RaggedTensor):
            return self._items([value.values, value.row_splits])
        if isinstance(value, SparseTensor):
            return self._items([value.indices, value.values, value.dense_shape])
        if isinstance(value, Struct):
            return self._items([value.like, *value.columns])
        if isinstance(value, Dense):
            return self._data(value.array)
        if isinstance(value, Objects):
            return self._items(value.items)
        if isinstance(value, Column):
            step = max(1, _SLAB_BYTES * len(value) // max(value.nbytes, 1))
            starts = range(0, len(value), step)
            return self._items([self._slab(value, start, step) for start in starts])
        if isinstance(value, types.CodeType):
            return self._items([value.co_code, value.co_names, value.co_consts])
        if isinstance(value, re.Pattern):
            return self._items([value.pattern, value.flags])
        return str(value) if isinstance(value, RandomStream) else None

    def _slab(self, column: Column, start: int, step: int) -> Any:
        slab = column.slice(start, min(start + step, len(column)))
        try:
            return [crc32c(piece) for piece in codec.encode(slab)]
        except TypeError:  # not data
            return self._items(slab.rows())

    def _sorted(self, keys: Collection[Any]) -> list[Any]:
        if set(map(type, keys)) in ({str}, {bytes}, {int}):
            return sorted(keys)
        return sorted(keys, key=lambda key: self._text(None, key))

    def _items(self, items: list[Any]) -> str:
        # A vocabulary can have millions of entries. Version 2 does not depend on object identity.
        is_flat = set(map(type, items)) <= {*_PLAIN, str, bytes}
        if is_flat and b"://" not in (dumped := marshal.dumps(items, 2)):
            return f"{len(dumped)} {crc32c(dumped)}"
        return digest_text(",".join([self._text(None, item) for item in items]))

    def _own_text(self, path: str | None, value: Any) -> str:
        if isinstance(value, (Planned, Node)):
            plan = value._plan if isinstance(value, Planned) else value
            if path:
                return self._enter_plan(f"{path}.", plan)
            return self._items([node.parameters(tuning=False) for node in plan.walk()])
        if isinstance(value, types.FunctionType):
            return self._text(None, value.__code__)
        if isinstance(value, (types.ModuleType, type, np.ufunc, types.BuiltinFunctionType)):
            return value.__name__
        return type(value).__name__


def _sum(array: Any) -> object:
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if isinstance(owner, np.memmap) and owner.mode == "r" and owner.filename:
        # It can be far larger than what a pass reads of it, so it counts as its file does.
        start = owner.offset + array.ctypes.data - owner.ctypes.data
        return stamp(os.fspath(owner.filename), None), start, array.strides
    checksum, step = 0, max(1, _SLAB_BYTES * len(array) // max(array.nbytes, 1))
    for start in range(0, len(array) if array.nbytes else 0, step):
        slab = np.ascontiguousarray(array[start : start + step])
        checksum = crc32c(slab.reshape(-1).view(np.uint8).data, checksum)
    return checksum


def _parts(value: Any, names: frozenset[str]) -> list[tuple[str, Any, frozenset[str]]]:
    """What a value depends on: each part's name, the part, and the names that its user mentions."""
    if isinstance(value, types.FunctionType):
        names = frozenset(name for code in _codes(value.__code__) for name in code.co_names)
        return [(name, part, names) for name, part in _captured(value)]
    return [(name, part, names) for name, part in _attributes(value, names).items()]


def _attributes(value: Any, names: frozenset[str]) -> dict[str, Any]:
    kind: Any = type(value)
    if isinstance(value, (Planned, Node)):
        return {}
    if isinstance(value, types.ModuleType):
        used = [] if is_library(value) else sorted(names & vars(value).keys())
        return {name: vars(value)[name] for name in used}
    if isinstance(value, type):
        return _class_attributes(value)
    if isinstance(value, functools.partial):
        return {"func#": value.func, **_named(value.args), **value.keywords}
    if isinstance(value, (types.MethodType, staticmethod, classmethod)):
        return {"func": value.__func__, "self": getattr(value, "__self__", None)}
    if isinstance(value, types.BuiltinFunctionType):
        return {"self": value.__self__}
    if isinstance(value, property):
        return {"get": value.fget}
    if dataclasses.is_dataclass(kind) or isinstance(value, _NAMESPACES) or not is_library(kind):
        return {"__class__": kind, **_state(value)}
    is_ours = kind.__module__.startswith("ingest.") and kind.__reduce__ is not object.__reduce__
    if is_ours or isinstance(value, _GETTERS):
        return {"arguments": value.__reduce__()[:2]}
    wrapped = {name: _state(value).get(name) for name in ("__wrapped__", "pyfunc")}
    return {name: inner for name, inner in wrapped.items() if inner is not None}


def _named(arguments: tuple[Any, ...]) -> dict[str, Any]:
    return {f"argument#{index}": value for index, value in enumerate(arguments)}


def _state(value: Any) -> dict[str, Any]:
    """An object's attributes and slots, read without running any of its code."""
    state: dict[str, Any] = {}
    with contextlib.suppress(AttributeError):
        state.update(object.__getattribute__(value, "__dict__"))
    for base in type(value).__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):
                    state[name] = slot.__get__(value)
    return dict(sorted(state.items(), key=lambda pair: str(pair[0])))


def _class_attributes(kind: type) -> dict[str, Any]:
    return {
        name: member
        for base in reversed(kind.__mro__)
        if not is_library(base)
        for name, member in vars(base).items()
        if isinstance(member, _METHODS) or not name.startswith(("__", "_abc_"))
    }


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


@functools.lru_cache(maxsize=1024)
def _global_names(code: types.CodeType) -> list[str]:
    steps = [step for inner in _codes(code) for step in dis.get_instructions(inner)]
    return sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})


def _captured(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    code, defaults = function.__code__, function.__defaults__ or ()
    yield from zip(reversed(code.co_varnames[: code.co_argcount]), reversed(defaults), strict=False)
    yield from (function.__kwdefaults__ or {}).items()
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            contents = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
        yield name, contents
    for name in [] if is_library(function) else _global_names(code):
        if name in function.__globals__:
            yield name, function.__globals__[name]
