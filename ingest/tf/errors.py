"""`tf.errors`."""

from ingest.errors import AlreadyExistsError as AlreadyExistsError
from ingest.errors import DataLossError as DataLossError
from ingest.errors import FailedPreconditionError as FailedPreconditionError
from ingest.errors import InvalidArgumentError as InvalidArgumentError
from ingest.errors import NotFoundError as NotFoundError
from ingest.errors import OpError as OpError
from ingest.errors import OutOfRangeError as OutOfRangeError
from ingest.errors import PermissionDeniedError as PermissionDeniedError
from ingest.errors import ResourceExhaustedError as ResourceExhaustedError
from ingest.errors import UnavailableError as UnavailableError
from ingest.tf.missing import missing_names

__getattr__ = missing_names(__name__)
