"""Finding the protobuf type that the user names."""

from __future__ import annotations

import os
import pkgutil
import sys
from pathlib import Path
from typing import Any

import click
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError, Message


def imported_type(name: str) -> Any:
    """The class `module:Class`. The current folder is searched after the installed packages."""
    sys.path.append(os.getcwd())
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise click.ClickException(
            f"cannot import {name!r} ({error}); give module:Class, or add --descriptor-set"
        ) from None
    finally:
        sys.path.pop()
    if not (isinstance(found, type) and issubclass(found, Message)):
        raise click.ClickException(f"{name!r} is not a protobuf message class")
    return found


def described_type(path: Path, name: str | None) -> Any:
    """The class for the type `name` in the FileDescriptorSet at `path`."""
    try:
        files = descriptor_pb2.FileDescriptorSet.FromString(path.read_bytes()).file
        types = message_factory.GetMessages(files)
    except (DecodeError, TypeError, KeyError):
        types = {}
    if not types:
        raise click.ClickException(
            f"{path} is not a complete descriptor set; make one with "
            "`protoc --include_imports --descriptor_set_out=FILE your.proto`"
        )
    if name is None and len(types) == 1:
        return next(iter(types.values()))
    any_type: Any = next(iter(types.values()))
    try:
        descriptor = any_type.DESCRIPTOR.file.pool.FindMessageTypeByName(name or "")
    except KeyError:
        choices = ", ".join(map(repr, sorted(types)))
        raise click.ClickException(f"--message must name a type in {path}: {choices}") from None
    return message_factory.GetMessageClass(descriptor)
