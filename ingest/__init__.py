"""Records into Python: tf.data without TensorFlow."""

from importlib import import_module as _import_module
from typing import Any as _Any

from ingest import errors as errors
from ingest.dataset import Dataset as Dataset
from ingest.dataset.options import AutoShardPolicy as AutoShardPolicy
from ingest.dataset.options import Options as Options
from ingest.dataset.transformations import assert_cardinality as assert_cardinality
from ingest.engine import node as _node
from ingest.engine.context import AUTOTUNE as AUTOTUNE
from ingest.engine.randomness import set_seed as set_seed
from ingest.errors import DataLossError as DataLossError
from ingest.errors import FailedPreconditionError as FailedPreconditionError
from ingest.errors import InvalidArgumentError as InvalidArgumentError
from ingest.errors import NotFoundError as NotFoundError
from ingest.errors import OutOfRangeError as OutOfRangeError
from ingest.formats.features import FixedLenFeature as FixedLenFeature
from ingest.formats.features import RaggedFeature as RaggedFeature
from ingest.formats.features import VarLenFeature as VarLenFeature
from ingest.inspection import *
from ingest.integrity import *
from ingest.ops.caching.stores import StaleCacheWarning as StaleCacheWarning
from ingest.parsing import *
from ingest.random_access import *
from ingest.readers import *
from ingest.tables import *
from ingest.values.composite import RaggedTensor as RaggedTensor
from ingest.values.composite import SparseTensor as SparseTensor
from ingest.values.optional import Optional as Optional
from ingest.values.specs import DatasetSpec as DatasetSpec
from ingest.values.specs import NoneTensorSpec as NoneTensorSpec
from ingest.values.specs import RaggedTensorSpec as RaggedTensorSpec
from ingest.values.specs import SparseTensorSpec as SparseTensorSpec
from ingest.values.specs import TensorArraySpec as TensorArraySpec
from ingest.values.specs import TensorShape as TensorShape
from ingest.values.specs import TensorSpec as TensorSpec
from ingest.values.tensor_array import TensorArray as TensorArray
from ingest.writing import *

INFINITE_CARDINALITY = _node.INFINITE
UNKNOWN_CARDINALITY = _node.UNKNOWN

__version__ = "0.1.0"

_MESSAGES = (
    "BytesList",
    "Example",
    "Feature",
    "FeatureList",
    "FeatureLists",
    "Features",
    "FloatList",
    "Int64List",
    "SequenceExample",
)


def __getattr__(name: str) -> _Any:
    """What is slow to import, or optional, waits for its first use."""
    if name in _MESSAGES:
        return getattr(_import_module("ingest.formats.protos.example_pb2"), name)
    if name in ("convert", "ray", "tf", "torch"):
        return _import_module(f"ingest.{name}")
    raise AttributeError(f"module 'ingest' has no attribute {name!r}")
