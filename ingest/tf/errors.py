"""`tf.errors`. The kinds defined here are never raised by `ingest`, but programs name them."""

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


class AbortedError(OpError):
    """An operation was given up because of another."""


class CancelledError(OpError):
    """An operation was called off."""


class DeadlineExceededError(OpError):
    """An operation ran out of time."""


class InternalError(OpError):
    """Something that should always hold did not."""


class UnauthenticatedError(OpError):
    """Credentials are missing. Storage reports this as PermissionDeniedError."""


class UnimplementedError(OpError):
    """An operation is not supported."""


class UnknownError(OpError):
    """An error of no other kind. An exception in a user's function arrives as itself."""


class OperatorNotAllowedInGraphError(TypeError):
    """Python was asked for the value of a traced tensor."""


__getattr__ = missing_names(__name__)
