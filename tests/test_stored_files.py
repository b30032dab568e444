"""Sizes, stamps and batches of ranges, on every kind of storage."""

import contextlib
import random

import pytest

from ingest.errors import DataLossError, FailedPreconditionError, NotFoundError
from ingest.storage.files import StoredFile, stamps

DATA = random.Random(0).randbytes(3_000_000)
RANGES = [(2_999_990, 3_000_000), (5, 9), (0, 7), (7, 7), (1_500_000, 1_600_000), (6, 8)]


def read_from(file, offset):
    stream, block, data = file.open(offset), memoryview(bytearray(70_000)), bytearray()
    while count := stream.readinto(block):
        data += block[:count]
    stream.close()
    return data


def check_file(url, options, replace):
    file = StoredFile(url, options)
    assert list(map(bytes, file.read_ranges(RANGES))) == [DATA[slice(*span)] for span in RANGES]
    with contextlib.closing(file.open_ranges()) as opened:
        assert (opened.size, bytes(opened.read(len(DATA) - 3, 9))) == (len(DATA), DATA[-3:])
    assert (file.size, file.read_ranges([])) == (len(DATA), [])
    for offset in 0, 1_234_567, len(DATA):
        assert read_from(file, offset) == DATA[offset:]
    with pytest.raises(DataLossError, match="cut short"):
        StoredFile(url, options).read_ranges([(len(DATA) - 1, len(DATA) + 1)])
    assert stamps([url, url], options) == [file.stamp] * 2
    replace(DATA[::-1])
    assert StoredFile(url, options).stamp != file.stamp
    for use in file.open, lambda: file.read_ranges(RANGES):
        with pytest.raises(FailedPreconditionError, match="has changed"):
            use()
    replace(b"")
    assert (StoredFile(url, options).size, read_from(StoredFile(url, options), 0)) == (0, b"")
    with pytest.raises(NotFoundError, match="absent: no such file"):
        StoredFile(url + "absent", options).open()


def test_local_file(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(DATA)
    check_file(str(path), None, path.write_bytes)


def test_remote_file(store):
    check_file(store.put("a", DATA), store.options, lambda data: store.put("a", data))


@pytest.mark.parametrize("framing", ["length", "chunked"])
def test_server_that_ignores_ranges(http, framing):
    http.server.honours_ranges, http.server.framing = False, framing
    check_file(http.put("a", DATA), None, lambda data: http.put("a", data))


def test_nearby_ranges_share_a_request(http):
    ranges = [(start, start + 10) for start in (2_000_100, 1000, 0, 2_000_000, 50_000)]
    found = StoredFile(http.put("a", DATA)).read_ranges(ranges)
    assert list(map(bytes, found)) == [DATA[start:stop] for start, stop in ranges]
    assert [request.start for request in http.server.requests] == [0, 2_000_000]
