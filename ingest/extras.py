"""Optional dependencies."""

from __future__ import annotations

import importlib
from typing import Any


def missing_extra(what: str, extra: str) -> ImportError:
    return ImportError(
        f"{what} needs the {extra!r} extra; in a checkout of ingest, run: pip install '.[{extra}]'"
    )


def require(module: str, extra: str) -> Any:
    """Import `module`, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise missing_extra(f"importing {module}", extra) from error
