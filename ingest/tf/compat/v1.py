"""`tf.compat.v1`: sessions, their iterators, and old places. Every other name is today's."""

from __future__ import annotations

import importlib
import operator
from types import ModuleType
from typing import Any

from ingest import FixedLenFeature as FixedLenFeature
from ingest import FixedLenSequenceFeature as FixedLenSequenceFeature
from ingest import SparseFeature as SparseFeature
from ingest import VarLenFeature as VarLenFeature
from ingest import decode_csv as decode_csv
from ingest import decode_raw as decode_raw
from ingest import parse_example as parse_example
from ingest import parse_single_example as parse_single_example
from ingest import parse_single_sequence_example as parse_single_sequence_example
from ingest import parse_tensor as parse_tensor
from ingest import read_file as read_file
from ingest import serialize_tensor as serialize_tensor
from ingest import set_seed, to_dense
from ingest.dataset import sessions
from ingest.dataset.sessions import Session as Session
from ingest.tf import data as _todays_data

# A map function runs once for a chunk only if it reaches these as plain attributes.
from ingest.tf import io as io
from ingest.tf import sparse as sparse
from ingest.tf.dtypes import *  # noqa: F403

set_random_seed, sparse_tensor_to_dense = set_seed, to_dense


def Dimension(value: Any) -> int | None:
    """The size of an axis, which shapes here hold as an int or None."""
    return None if value is None else operator.index(value)


def disable_eager_execution() -> None:
    """Nothing needs switching: a dataset works with both `for` and a Session."""


enable_eager_execution = disable_v2_behavior = disable_eager_execution

data = ModuleType(f"{__name__}.data")
vars(data).update(
    Iterator=sessions.Iterator,
    make_one_shot_iterator=sessions.Sessions.make_one_shot_iterator,
    make_initializable_iterator=sessions.Sessions.make_initializable_iterator,
    get_output_types=operator.attrgetter("output_types"),
    get_output_shapes=operator.attrgetter("output_shapes"),
    __getattr__=lambda name: _forward(_todays_data, name),
)


def _forward(module: ModuleType, name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(module, name)


def __getattr__(name: str) -> Any:
    return _forward(importlib.import_module("ingest.tf"), name)
