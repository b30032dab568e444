"""The objects of `ingest` under TensorFlow's paths: `from ingest import tf`."""

from ingest import RaggedTensor as RaggedTensor
from ingest import RaggedTensorSpec as RaggedTensorSpec
from ingest import SparseTensor as SparseTensor
from ingest import SparseTensorSpec as SparseTensorSpec
from ingest import TensorShape as TensorShape
from ingest import TensorSpec as TensorSpec
from ingest.dataset.sessions import Session as Session
from ingest.tf import compat as compat
from ingest.tf import data as data
from ingest.tf import dtypes as dtypes
from ingest.tf import errors as errors
from ingest.tf import experimental as experimental
from ingest.tf import image as image
from ingest.tf import io as io
from ingest.tf import nest as nest
from ingest.tf import ragged as ragged
from ingest.tf import random as random
from ingest.tf import sparse as sparse
from ingest.tf import train as train
from ingest.tf.compat.v1 import Dimension as Dimension
from ingest.tf.constants import constant as constant
from ingest.tf.dtypes import *  # noqa: F403
from ingest.tf.missing import missing_names
from ingest.values.specs import TensorArraySpec as TensorArraySpec
from ingest.values.tensor_array import TensorArray as TensorArray

newaxis = None

__getattr__ = missing_names(__name__)
