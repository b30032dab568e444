"""The methods that gather elements into windows and groups."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ingest.dataset.base import DatasetBase, dataset_of
from ingest.dataset.binding import bound_function
from ingest.dataset.combining import as_weights
from ingest.engine.node import check_count
from ingest.engine.probing import known_spec
from ingest.engine.randomness import RandomStream
from ingest.errors import InvalidArgumentError
from ingest.ops.combining import Zip
from ingest.ops.flattening import FlatMap
from ingest.ops.grouping import Buckets, GroupByKey, KeyBy, Resample
from ingest.ops.sources import Random
from ingest.ops.windows import Window
from ingest.values.padding import Padding

if TYPE_CHECKING:
    from ingest.dataset import Dataset


class Grouping(DatasetBase):
    def window(
        self,
        size: int,
        shift: int | None = None,
        stride: int = 1,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Datasets of `size` elements, `stride` apart, that start every `shift` (`size`) elements.

        Tuples or dicts give tuples or dicts of datasets. The last windows may be short.
        """
        size, stride = check_count("size", size), check_count("stride", stride)
        shift = size if shift is None else check_count("shift", shift)
        specs = known_spec(self._plan)
        return dataset_of(
            Window(self._plan, size, shift, stride, bool(drop_remainder), specs, dataset_of)
        )

    def group_by_window(
        self,
        key_func: Callable[..., Any],
        reduce_func: Callable[[Any, Dataset], Dataset],
        window_size: int | None = None,
        window_size_func: Callable[[Any], Any] | None = None,
        name: str | None = None,
    ) -> Dataset:
        """The elements of `reduce_func(key, window)`, for windows of elements with one integer key.

        A window is passed on when it is full. Those left over come last, by ascending key.
        """
        if (window_size is None) == (window_size_func is None):
            raise InvalidArgumentError("give either window_size or window_size_func")
        if window_size is None:
            size = bound_function("window_size_func", window_size_func)
        else:
            size = check_count("window_size", window_size)
        keyed = KeyBy(self._plan, bound_function("key_func", key_func))
        windows = GroupByKey(keyed, size, known_spec(self._plan), dataset_of)
        return dataset_of(FlatMap(windows, bound_function("reduce_func", reduce_func)))

    def bucket_by_sequence_length(
        self,
        element_length_func: Callable[..., Any],
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Padded batches of elements of similar length, with a batch size for each bucket.

        A length equal to a boundary goes in the bucket above it. `pad_to_bucket_boundary` pads
        the open sizes to one below the bucket's upper boundary.
        """
        boundaries = tuple(check_count("a boundary", value, None) for value in bucket_boundaries)
        sizes = tuple(check_count("a batch size", size) for size in bucket_batch_sizes)
        if len(sizes) != len(boundaries) + 1:
            raise InvalidArgumentError(
                f"{len(boundaries)} boundaries need {len(boundaries) + 1} batch sizes, "
                f"not {len(sizes)}"
            )
        if (np.diff(boundaries) < 0).any():
            raise InvalidArgumentError(f"bucket_boundaries must rise: {boundaries}")
        padding, specs = None, known_spec(self._plan)
        if not no_padding:
            padding = Padding(padded_shapes, padding_values).checked(specs)
            if pad_to_bucket_boundary and padded_shapes is None and specs is not None:
                padding = Padding(self.output_shapes, padding_values)
        keyed = KeyBy(self._plan, bound_function("element_length_func", element_length_func))
        flags = bool(pad_to_bucket_boundary), bool(drop_remainder)
        return dataset_of(Buckets(keyed, boundaries, sizes, padding, *flags))

    def rejection_resample(
        self,
        class_func: Callable[..., Any],
        target_dist: Sequence[float],
        initial_dist: Sequence[float] | None = None,
        seed: int | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Pairs of a class and an element, with elements dropped until the classes fit the target.

        Without `initial_dist`, the classes' shares are estimated along the way.
        """
        target = as_weights("target_dist", target_dist, len(target_dist))
        initial = (
            None if initial_dist is None else as_weights("initial_dist", initial_dist, len(target))
        )
        keyed = KeyBy(self._plan, bound_function("class_func", class_func), len(target))
        words = Random(RandomStream.of(seed, reshuffle=seed is None))
        return dataset_of(Resample(Zip((keyed, words), (0, 1)), target, initial))
