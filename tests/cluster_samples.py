"""Files written with protobuf alone, and ways to lose a Ray worker."""

import gzip
import os
import signal
from pathlib import Path

from ingest.formats.protos.example_pb2 import Example
from tools.benchmark.corpora import frame

KINDS = {int: "int64_list", float: "float_list", bytes: "bytes_list"}


def example(**features):
    message = Example()
    for name, values in features.items():
        kind = KINDS[type(values[0])] if values else "int64_list"
        getattr(message.features.feature[name], kind).value.extend(values)
    return message.SerializeToString()


def write(name, records):
    content = b"".join(map(frame, records))
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)


def write_ids(files, each):
    for index in range(files):
        ids = range(index * each, (index + 1) * each)
        write(f"in/part-{index}.tfrecord", (example(id=[n]) for n in ids))


def die_once(marker):
    """Kill the calling process, unless one has died at `marker` before."""
    try:
        Path(marker).touch(exist_ok=False)
    except FileExistsError:
        return
    os.kill(os.getpid(), signal.SIGKILL)


def dying_at(owner, method, marker, call=1):
    """Make this process `die_once` at that call of a method."""
    original, calls = getattr(owner, method), []

    def wrapper(*arguments):
        calls.append(None)
        if len(calls) == call:
            setattr(owner, method, original)
            die_once(marker)
        return original(*arguments)

    setattr(owner, method, wrapper)
