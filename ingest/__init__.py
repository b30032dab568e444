"""Records into Python: tf.data without TensorFlow."""

from ingest import errors as errors
from ingest.dataset import Dataset as Dataset
from ingest.engine.context import AUTOTUNE as AUTOTUNE
from ingest.engine.randomness import set_seed as set_seed
from ingest.errors import DataLossError as DataLossError
from ingest.errors import InvalidArgumentError as InvalidArgumentError
from ingest.errors import NotFoundError as NotFoundError
from ingest.formats.features import FixedLenFeature as FixedLenFeature
from ingest.formats.features import RaggedFeature as RaggedFeature
from ingest.formats.features import VarLenFeature as VarLenFeature
from ingest.parsing import *
from ingest.readers import *
from ingest.values.composite import RaggedTensor as RaggedTensor
from ingest.values.composite import SparseTensor as SparseTensor
