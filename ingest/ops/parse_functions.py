"""Recognising a function that does nothing but parse its argument and arrange the results.

Such a function has no branch, loop or assignment to anything outside it. A copy of it is run with
every outside object sealed, so that it can have no effect: whatever else it tries ends the attempt.
"""

from __future__ import annotations

import builtins
import dis
import functools
import inspect
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, MethodType, WrapperDescriptorType
from typing import Any, NamedTuple, NoReturn

from ingest.formats import features as feature_kinds
from ingest.formats.example import ExampleParser
from ingest.formats.parser_cache import parser_for
from ingest.values.dtypes import STRING
from ingest.values.specs import TensorSpec, as_array_spec
from ingest.values.structure import flatten, map_structure

# The public functions that parse Examples, and whether each takes a batch.
PARSE_FUNCTIONS: dict[Callable[..., Any], bool] = {}
_CONSTRUCTORS = [
    value
    for value in vars(feature_kinds).values()
    if getattr(value, "__module__", "") == feature_kinds.__name__
]
_STRAIGHT_LINE = (
    *("LOAD_FAST", "LOAD_CONST", "LOAD_SMALL_INT", "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR"),
    *("LOAD_METHOD", "STORE_FAST", "COPY_FREE_VARS", "BUILD_", "LIST_EXTEND", "MAP_ADD"),
    *("DICT_UPDATE", "BINARY_", "PUSH_NULL", "PRECALL", "KW_NAMES", "CALL", "POP_TOP"),
    *("RETURN_VALUE", "RESUME", "EXTENDED_ARG", "NOP"),
)


class ParseFunction(NamedTuple):
    """`arrangement` is the function's result, with a feature's name for each leaf."""

    parser: ExampleParser
    arrangement: Any
    takes_batches: bool

    def spec(self, records: Any) -> Any:
        """The spec of the results for elements of the spec `records`, if those are parsed."""
        ranks = (0, 1) if self.takes_batches else (0,)
        is_text = isinstance(records, TensorSpec) and records.dtype == STRING
        if not is_text or records.shape.rank not in ranks:
            return None
        specs = map_structure(self.parser.spec().get, self.arrangement)
        if not records.shape.rank:
            return map_structure(as_array_spec, specs)
        return map_structure(lambda spec: spec.batched(records.shape[0]), specs)


class _Unproven(Exception):
    pass


class _Opaque:
    """Stands for a value. It can only be passed on, since any answer of its own might be wrong."""

    def _refuse(self, *_: Any) -> NoReturn:
        raise _Unproven

    __repr__ = __hash__ = __eq__ = __bool__ = _refuse


class _Feature(_Opaque):
    def __init__(self, name: str) -> None:
        self.sealed_name = name


def _name_of(leaf: Any) -> str:
    if type(leaf) is not _Feature:
        raise _Unproven
    return leaf.sealed_name


def recognise(function: Callable[..., Any]) -> ParseFunction | None:
    trial = _Trial()
    try:
        result = trial.call(function, trial.record)
        arrangement = map_structure(_name_of, result)
    except Exception:  # a real error shows when the function is called for real
        return None
    names = flatten(arrangement)
    if trial.parser is None or not 0 < len(set(names)) == len(names):
        return None
    return ParseFunction(trial.parser, arrangement, trial.takes_batches)


class _Trial:
    def __init__(self) -> None:
        self.record = _Opaque()
        self.parser: ExampleParser | None = None
        self.takes_batches = False

    def call(self, target: Any, /, *arguments: Any, **options: Any) -> Any:
        if type(target) is functools.partial:
            given = {name: self.seal(value) for name, value in target.keywords.items()}
            return self.call(
                target.func, *map(self.seal, target.args), *arguments, **given | options
            )
        if type(target) is MethodType:
            return self.call(target.__func__, self.seal(target.__self__), *arguments, **options)
        if any(target is constructor for constructor in _CONSTRUCTORS):
            return self.seal(target(*_unsealed(arguments), **_unsealed(options)))
        if type(target) is not FunctionType:
            raise _Unproven
        if target in PARSE_FUNCTIONS:
            self.takes_batches = PARSE_FUNCTIONS[target]
            return self._parse(*_unsealed(arguments), **_unsealed(options))
        return self._sealed_copy(target)(*arguments, **options)

    def seal(self, value: Any) -> Any:
        is_inert = value is None or type(value) in (bool, int, float, str, bytes)
        return value if is_inert else _Sealed(value, self)

    def _parse(self, serialized: Any, features: Any) -> dict[str, _Feature]:
        if serialized is not self.record or self.parser is not None:
            raise _Unproven
        self.parser = parser_for(ExampleParser, features)
        return {name: _Feature(name) for name in self.parser.spec()}

    def _sealed_copy(self, function: FunctionType) -> FunctionType:
        code = function.__code__
        if not _is_straight_line(code):
            raise _Unproven
        scope: dict[str, Any] = {"__builtins__": {}}
        for names in vars(builtins), function.__globals__:
            scope.update({name: self.seal(names[name]) for name in code.co_names if name in names})
        cells = [CellType(self.seal(cell.cell_contents)) for cell in function.__closure__ or ()]
        defaults = tuple(map(self.seal, function.__defaults__ or ()))
        return FunctionType(code, scope, None, defaults, tuple(cells))


@functools.lru_cache(256)
def _is_straight_line(code: CodeType) -> bool:
    if any(name.startswith("__") for name in code.co_names):  # a stand-in has these itself
        return False
    return all(step.opname.startswith(_STRAIGHT_LINE) for step in dis.get_instructions(code))


class _Sealed(_Opaque):
    """An outside object, of which a trial can reach only stored attributes and provable calls."""

    def __init__(self, value: Any, trial: _Trial) -> None:
        self.sealed_value, self.sealed_by = value, trial

    def __getattr__(self, name: str) -> Any:
        owner = self.sealed_value
        stored = vars(owner)[name]
        # A property, or the class's own look-up, may give something other than what is stored.
        is_plain = type(type(owner).__getattribute__) is WrapperDescriptorType
        if not is_plain or inspect.getattr_static(owner, name) is not stored:
            raise _Unproven
        return self.sealed_by.seal(stored)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.sealed_by.call(self.sealed_value, *arguments, **options)


def _unsealed(value: Any) -> Any:
    if type(value) is dict:
        return {key: _unsealed(item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(map(_unsealed, value))
    return value.sealed_value if type(value) is _Sealed else value
