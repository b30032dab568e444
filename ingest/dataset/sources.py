"""The static methods that start a dataset from values."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ingest.dataset.base import DatasetBase, check_callable, dataset_of
from ingest.engine.node import check_count
from ingest.engine.randomness import RandomStream
from ingest.errors import InvalidArgumentError
from ingest.ops.generator import Generate, signature_of
from ingest.ops.sources import Constant, Counter, Random, Range, Slices
from ingest.values.dtypes import as_dtype
from ingest.values.elements import source_value
from ingest.values.structure import map_structure

if TYPE_CHECKING:
    from ingest.dataset import Dataset


class Sources(DatasetBase):
    @staticmethod
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        """One element: an array, or a tuple or dict of arrays. A list is one array."""
        return dataset_of(Constant.of(tensors))

    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """The slices along the first axis of an array, or of a tuple or dict of arrays.

        A list is one array: Python ints become int32, floats float32, and text bytes.
        """
        return dataset_of(Slices.of(tensors))

    @staticmethod
    def range(*args: int, output_type: Any = np.int64, name: str | None = None) -> Dataset:
        """The numbers of Python's `range(*args)`."""
        bounds = [check_count("a range's bound", bound, None) for bound in args]
        if not 1 <= len(bounds) <= 3 or bounds[2:] == [0]:
            raise InvalidArgumentError(
                "range takes a stop, or a start, a stop and a step other than 0"
            )
        return dataset_of(Range(builtins.range(*bounds), as_dtype(output_type)))

    @staticmethod
    def from_generator(
        generator: Callable[..., Iterable[Any]],
        output_types: Any = None,
        output_shapes: Any = None,
        args: Iterable[Any] | None = None,
        output_signature: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """What `generator(*args)` yields, called anew for each pass.

        Each item is copied, and checked against `output_signature` (or `output_types` and
        `output_shapes`). A cast that would change a value, such as 1.9 to an integer, is an error.
        """
        check_callable("generator", generator)
        signature = signature_of(output_signature, output_types, output_shapes)
        arguments = tuple(
            map_structure(source_value, arg) for arg in (() if args is None else args)
        )
        return dataset_of(Generate(generator, signature, arguments))

    @staticmethod
    def counter(
        start: int = 0, step: int = 1, dtype: Any = np.int64, name: str | None = None
    ) -> Dataset:
        """`start`, `start + step` and so on, without end."""
        start, step = check_count("start", start, None), check_count("step", step, None)
        return dataset_of(Counter(start, step, as_dtype(dtype)))

    @staticmethod
    def random(
        seed: int | None = None,
        rerandomize_each_iteration: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Endless int64 numbers below 2**32: TensorFlow's for `seed`, and alike on each pass."""
        return dataset_of(Random(RandomStream.of(seed, bool(rerandomize_each_iteration))))
