"""A bit flip at every byte and a cut at every length give no wrong record and no silent loss."""

import gzip
import itertools
import random
import zlib

import pytest
from contract import iterate
from support import example, framed, until_error

import ingest
from ingest.engine.context import Settings
from ingest.storage.compression import zstd_module

pytestmark = pytest.mark.filterwarnings("ignore::ingest.DamageWarning")

INNER = framed([b"false", b"records"])
RECORDS = [
    example(label=[1]),
    b"",
    INNER,
    random.Random(0).randbytes(40),
    example(file=[INNER], more=[INNER[:30]]),
    b"again " * 8,
    INNER,
]
PLAIN = framed(RECORDS)
OFFSETS = [0, *itertools.accumulate(len(record) + 16 for record in RECORDS)]
HALVES = [gzip.compress(part, mtime=0) for part in (PLAIN[: OFFSETS[3]], PLAIN[OFFSETS[3] :])]
COMPRESSED = {
    "gzip": gzip.compress(PLAIN, mtime=0),
    "gzip members": b"".join(HALVES),
    "zlib": zlib.compress(PLAIN),
    "zstd": zstd_module().compress(PLAIN),
}


def flips(content):
    bits = random.Random(0)
    for byte in range(len(content)):
        damaged = bytearray(content)
        damaged[byte] ^= 1 << bits.randrange(8)
        yield byte, damaged


def read_both_ways(path, content):
    """The records before the error, that error, the records with "skip", and its damage."""
    path.write_bytes(content)
    before, error = until_error(ingest.TFRecordDataset(path))
    assert isinstance(error, (ingest.DataLossError, type(None)))
    outcomes = []
    for settings in Settings(), Settings(block_bytes=61):
        iterator = iterate(ingest.TFRecordDataset(path, on_corrupt="skip"), settings)
        kept, refusal = until_error(iterator)
        outcomes.append((kept, iterator.damage, str(refusal)))
    assert outcomes[0] == outcomes[1]
    if refusal:
        assert isinstance(refusal, ingest.DataLossError)
        assert (kept, iterator.damage) == ([], [])
    assert bool(error) == bool(refusal or iterator.damage)
    return before, error, kept, iterator.damage


def record_at(byte):
    return sum(offset <= byte for offset in OFFSETS) - 1


def test_a_flip_in_a_plain_file_costs_one_record(tmp_path):
    for byte, content in flips(PLAIN):
        hit = record_at(byte)
        before, error, kept, (damage,) = read_both_ways(tmp_path / "data", content)
        assert (before, error.record, error.offset) == (RECORDS[:hit], hit, OFFSETS[hit])
        assert kept == RECORDS[:hit] + RECORDS[hit + 1 :]
        assert (damage.record, damage.offset) == (hit, OFFSETS[hit])
        assert (damage.size, damage.certain) == (len(RECORDS[hit]) + 16, True)


def test_a_cut_in_a_plain_file_shows_unless_it_is_between_records(tmp_path):
    for length in range(len(PLAIN)):
        whole = record_at(length)
        before, error, kept, damage = read_both_ways(tmp_path / "data", PLAIN[:length])
        assert before == kept == RECORDS[:whole]
        assert (error is None) == (length in OFFSETS)
        if error and whole:
            assert [(place.offset, place.size) for place in damage] == [
                (OFFSETS[whole], length - OFFSETS[whole])
            ]


@pytest.mark.parametrize("kind", COMPRESSED)
def test_a_flip_in_a_compressed_file_leaves_what_precedes_it(tmp_path, kind):
    for byte, content in flips(COMPRESSED[kind]):
        before, error, kept, _ = read_both_ways(tmp_path / "data", content)
        if kind == "zstd":  # one of these flips bends a back-reference to an earlier whole record
            assert set(before) <= set(RECORDS), byte
        else:
            assert before == RECORDS[: len(before)], byte
        assert error or before == RECORDS, byte  # a gzip header's time, for one, is not data
        assert kept == before, byte


@pytest.mark.parametrize("kind", COMPRESSED)
def test_a_cut_in_a_compressed_file_shows_unless_it_is_between_members(tmp_path, kind):
    for length in range(1, len(COMPRESSED[kind])):
        content = COMPRESSED[kind][:length]
        before, error, kept, _ = read_both_ways(tmp_path / "data", content)
        assert before == kept == RECORDS[: len(before)]
        assert (error is None) == (content == HALVES[0])
        if kind in ("gzip", "zlib"):
            inflatable = len(zlib.decompressobj(47).decompress(content))
            assert len(before) == record_at(inflatable), length
