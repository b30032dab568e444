"""Helpers for every test: writing records by the spec, and comparing elements exactly."""

import inspect
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from crc32c import crc32c

import ingest
from ingest.cli import main
from ingest.formats.protos import example_pb2

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "fixtures"


def masked(data):
    crc = crc32c(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32)


def framed(records):
    pieces = []
    for record in records:
        length = struct.pack("<Q", len(record))
        pieces += [length, masked(length), record, masked(record)]
    return b"".join(pieces)


def write_records(path, records):
    Path(path).write_bytes(framed(records))
    return str(path)


def example(**features):
    """A serialized Example. A value is a list, None for no kind, or (kind, list)."""
    message = example_pb2.Example()
    for name, values in features.items():
        feature = message.features.feature[name]
        if values is None:
            continue
        if isinstance(values, list):
            values = {int: "int64", float: "float", bytes: "bytes"}[type(values[0])], values
        items = getattr(feature, f"{values[0]}_list")
        items.SetInParent()
        items.value.extend(values[1])
    return message.SerializeToString()


def plain(value):
    """An element as Python lists and numbers."""
    if isinstance(value, dict):
        return {key: plain(child) for key, child in value.items()}
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, ingest.RaggedTensor):
        return value.to_list()
    if isinstance(value, ingest.SparseTensor):
        return plain((value.indices, value.values, value.dense_shape))
    if isinstance(value, (ingest.Dataset, list)):
        return [plain(element) for element in value]
    return value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value


def exact(value):
    """An element in a form that is equal only for the same types, dtypes, shapes and bits."""
    if isinstance(value, dict):
        return "dict", [(key, exact(child)) for key, child in value.items()]
    if isinstance(value, (tuple, list)):
        return type(value).__name__, [exact(child) for child in value]
    if isinstance(value, ingest.RaggedTensor):
        return "ragged", exact(value.values), exact(value.row_splits)
    if isinstance(value, ingest.SparseTensor):
        return "sparse", exact((value.indices, value.values, value.dense_shape))
    if isinstance(value, ingest.Dataset):
        return "dataset", exact(list(value))
    if isinstance(value, (np.ndarray, np.generic)):
        data = exact(value.ravel().tolist()) if value.dtype == object else value.tobytes()
        return isinstance(value, np.ndarray), value.dtype.str, value.shape, data
    return value


def until_error(elements):
    """The elements before the first error, and that error."""
    good = []
    try:
        for element in elements:
            good.append(element)
    except Exception as error:
        return good, error
    return good, None


def python(*arguments, env=None, **options):
    """Run this checkout's code in a new process."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | (env or {})
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, **options)


def command(*arguments):
    """Run the command line in this process. The result has `stdout` and `stderr` apart."""
    is_old_click = "mix_stderr" in inspect.signature(CliRunner).parameters
    runner = CliRunner(mix_stderr=False) if is_old_click else CliRunner()
    return runner.invoke(main, list(map(str, arguments)), catch_exceptions=False)
