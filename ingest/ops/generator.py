"""The source that runs a user's generator."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from types import GeneratorType
from typing import Any
from weakref import WeakKeyDictionary

from ingest.engine.context import Context
from ingest.engine.damage import blame_element
from ingest.engine.node import Learn, Node, Reader
from ingest.engine.transform import CHUNK_SECONDS, Pace
from ingest.errors import FailedPreconditionError, InvalidArgumentError
from ingest.values import structure
from ingest.values.columns import Column, Objects
from ingest.values.dtypes import cast_exactly
from ingest.values.elements import copy_element
from ingest.values.specs import DatasetSpec, NoneTensorSpec, Spec, TensorSpec, spec_of

# What a probe took from a generator object, in case the same object is handed over again.
_probed: WeakKeyDictionary[Any, list[Any]] = WeakKeyDictionary()


def signature_of(signature: Any, types: Any, shapes: Any) -> Any:
    """The specs for either way to declare a generator's items."""
    if signature is not None:
        if types is not None or shapes is not None:
            raise TypeError("give output_signature, or output_types and output_shapes, not both")
        if not all(isinstance(spec, Spec) for spec in structure.flatten(signature)):
            raise TypeError("output_signature must be a spec, or a tuple or dict of specs")
        return signature
    if types is None:
        raise TypeError("from_generator needs an output_signature, such as TensorSpec([], 'int64')")
    given = () if shapes is None else (shapes,)
    return structure.map_structure(
        lambda dtype, shape=None: TensorSpec(shape, dtype), types, *given
    )


def _converter(spec: Any) -> Callable[[Any], Any]:
    """The function that makes an element of an item, or raises if that does not fit `spec`."""
    if structure.is_nested(spec):
        keys = list(spec) if isinstance(spec, dict) else range(len(spec))
        parts = list(zip(keys, map(_converter, structure.children(spec)), strict=True))

        def convert_nested(item: Any) -> Any:
            if isinstance(spec, tuple) and isinstance(item, (tuple, list)):
                fits = len(item) == len(spec)
            else:
                fits = structure.same_container(spec, item)
            if not fits:
                raise _misfit(structure.outline(item), structure.outline(spec))
            return structure.rebuild(spec, [convert(item[key]) for key, convert in parts])

        return convert_nested

    dtype, shape = spec.dtype, spec.shape

    def convert_array(item: Any) -> Any:
        array = cast_exactly(item, dtype)
        if array.shape != shape.dims and not shape.is_compatible_with(array.shape):
            raise _misfit(f"shape {array.shape}", shape)
        return array if array.ndim else array[()]

    def convert_other(item: Any) -> Any:
        found = spec_of(item)
        if isinstance(spec, (DatasetSpec, NoneTensorSpec)) and type(found) is type(spec):
            return item
        if not spec.is_compatible_with(found):
            raise _misfit(found, spec)
        return item.copy()

    is_array = isinstance(spec, TensorSpec) or getattr(spec, "ragged_rank", None) == 0
    return convert_array if is_array else convert_other


def _misfit(found: object, declared: object) -> InvalidArgumentError:
    return InvalidArgumentError(f"the generator yielded {found} where {declared} was declared")


@dataclass(frozen=True, eq=False, repr=False)
class Generate(Node):
    """Its state is a count of items, which are made again and dropped on restoring."""

    generator: Callable[..., Iterable[Any]]
    signature: Any
    args: tuple[Any, ...]

    def spec(self, learn: Learn) -> Any:
        return self.signature

    def open(self, context: Context, state: Any) -> Reader:
        return _GeneratorReader(self, context, state or 0)

    def call(self) -> Iterable[Any]:
        return self.generator(*copy_element(self.args))


class _GeneratorReader(Reader):
    """An error from the generator itself ends the pass, and leaves a count of -1."""

    def __init__(self, node: Generate, context: Context, count: int) -> None:
        self._node, self._probing, self._count = node, context.probing, count
        self._convert, self._pace = _converter(node.signature), Pace(context.settings)
        self._items = self._run(count) if count >= 0 else iter(())
        self._failure: tuple[Exception, int] | None = None

    def _run(self, skipped: int) -> Iterator[Any]:
        source = self._node.call()
        items = iter(source)
        if isinstance(source, GeneratorType):
            items = chain(_probed.pop(source, ()), items)
            if self._probing:
                items = _recording(items, _probed.setdefault(source, []))
        if sum(1 for _ in islice(items, skipped)) < skipped:
            raise FailedPreconditionError("the generator ends before the saved position")
        for item in items:  # `yield from` would close a generator that the user still holds
            yield item
            skipped = 1
        if not skipped and isinstance(source, Iterator) and self._node.call() is source:
            raise FailedPreconditionError(
                "the generator function returns one iterator each time, and that is used up; "
                "make a new one in each call"
            )

    def read(self, demand: int) -> Column | None:
        if self._failure is None:
            elements = self._generate(min(demand, self._pace.rows))
            if elements or self._failure is None:
                return elements or None
        (error, self._count), self._failure = self._failure, None
        try:
            raise error
        finally:
            del error  # a cycle through the traceback would keep a dropped iterator open

    def _generate(self, count: int) -> Objects:
        elements: list[Any] = []
        start = time.perf_counter()
        try:
            for item in islice(self._items, count):
                try:
                    elements.append(self._convert(item))
                except ValueError as error:
                    misfit = InvalidArgumentError(f"item {self._count + len(elements)}: {error}")
                    self._failure = misfit, self._count + len(elements) + 1
                    break
                if time.perf_counter() - start > CHUNK_SECONDS:
                    break
        except Exception as error:
            blame_element(error)
            self._failure, self._items = (error, -1), iter(())
        chunk = Objects(elements)
        self._count += len(chunk)
        self._pace.record(len(chunk), chunk.nbytes, time.perf_counter() - start)
        return chunk

    def state(self) -> Any:
        return self._count

    def close(self) -> None:
        self._items = iter(())


def _recording(items: Iterator[Any], seen: list[Any]) -> Iterator[Any]:
    for item in items:
        seen.append(copy_element(item))
        yield item
