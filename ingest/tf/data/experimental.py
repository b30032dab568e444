"""`tf.data.experimental`: readers, and the older spellings of methods, for `Dataset.apply`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ingest import AUTOTUNE as AUTOTUNE
from ingest import CsvDataset as CsvDataset
from ingest import Dataset
from ingest import Optional as Optional
from ingest.dataset.options import AutoShardPolicy as AutoShardPolicy
from ingest.dataset.options import AutotuneOptions as AutotuneOptions
from ingest.dataset.options import DistributeOptions as DistributeOptions
from ingest.dataset.options import ExternalStatePolicy as ExternalStatePolicy
from ingest.dataset.options import OptimizationOptions as OptimizationOptions
from ingest.dataset.options import ThreadingOptions as ThreadingOptions
from ingest.dataset.transformations import assert_cardinality as assert_cardinality
from ingest.engine.iterator import DatasetIterator
from ingest.engine.node import INFINITE, UNKNOWN
from ingest.errors import InvalidArgumentError
from ingest.ops.sources import Slices
from ingest.tf.missing import missing_names
from ingest.values.columns import Objects
from ingest.values.elements import source_value
from ingest.values.specs import DatasetSpec, common_spec, spec_of
from ingest.values.structure import flatten, map_structure

Transformation: TypeAlias = Callable[[Dataset], Dataset]


def _applying(method: str) -> Callable[..., Transformation]:
    return lambda *arguments, **options: operator.methodcaller(method, *arguments, **options)


INFINITE_CARDINALITY, UNKNOWN_CARDINALITY = INFINITE, UNKNOWN
Counter, RandomDataset, cardinality = Dataset.counter, Dataset.random, Dataset.cardinality
choose_from_datasets = Dataset.choose_from_datasets
sample_from_datasets = Dataset.sample_from_datasets
get_single_element, save, load = Dataset.get_single_element, Dataset.save, Dataset.load

get_structure = operator.attrgetter("element_spec")

bucket_by_sequence_length = _applying("bucket_by_sequence_length")
dense_to_ragged_batch = _applying("ragged_batch")
dense_to_sparse_batch = _applying("sparse_batch")
enumerate_dataset = _applying("enumerate")
group_by_window = _applying("group_by_window")
ignore_errors = _applying("ignore_errors")
rejection_resample = _applying("rejection_resample")
scan = _applying("scan")
snapshot = _applying("snapshot")
take_while = _applying("take_while")
unbatch = _applying("unbatch")
unique = _applying("unique")


def from_list(elements: Sequence[Any], name: str | None = None) -> Dataset:
    """A dataset of these elements, whose shapes may differ."""
    items = [map_structure(source_value, element) for element in elements]
    if not items:
        raise InvalidArgumentError("from_list needs at least one element")
    spec = common_spec(*map(spec_of, items), of="elements")
    holds_datasets = any(isinstance(leaf, DatasetSpec) for leaf in flatten(spec))
    return Dataset(Slices(Objects(items).shared(), None if holds_datasets else spec))


def get_next_as_optional(iterator: DatasetIterator) -> Optional:
    return iterator.get_next_as_optional()


def parse_example_dataset(
    features: Any, num_parallel_calls: int = 1, deterministic: bool | None = None
) -> Transformation:
    return lambda dataset: dataset.parse(features)


def map_and_batch(
    map_func: Callable[..., Any],
    batch_size: int,
    num_parallel_batches: int | None = None,
    drop_remainder: bool = False,
    num_parallel_calls: int | None = None,
) -> Transformation:
    return lambda dataset: dataset.map(map_func, num_parallel_calls).batch(
        batch_size, drop_remainder
    )


def parallel_interleave(
    map_func: Callable[..., Dataset],
    cycle_length: int,
    block_length: int = 1,
    sloppy: bool = False,
    buffer_output_elements: int | None = None,
    prefetch_input_elements: int | None = None,
) -> Transformation:
    return lambda dataset: dataset.interleave(map_func, cycle_length, block_length)


def shuffle_and_repeat(
    buffer_size: int, count: int | None = None, seed: int | None = None
) -> Transformation:
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


__getattr__ = missing_names(__name__)
