"""`tf.compat.v1`: sessions and their iterators. Every other name is today's."""

from __future__ import annotations

import importlib
import operator
from types import ModuleType
from typing import Any

from ingest.dataset import sessions
from ingest.dataset.sessions import Session as Session
from ingest.tf import data as _todays_data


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
