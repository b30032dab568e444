"""Reading TFRecord files: compression, bad input, and real files."""

import gzip
import hashlib
import json
import random
import struct
import tracemalloc
import zlib

import pytest
from contract import SETTINGS, check_contract, iterate
from support import framed, masked, until_error

import ingest
from ingest.storage.compression import zstd_module

RECORDS = [b"first", b"", random.Random(0).randbytes(300), b"ab" * 200, b"last"]
OFFSETS = [len(framed(RECORDS[:count])) for count in range(len(RECORDS) + 1)]
COMPRESSORS = {
    "NONE": bytes,
    "GZIP": gzip.compress,
    "ZLIB": zlib.compress,
    "ZSTD": zstd_module().compress,
}
COMPRESSED = ["GZIP", "ZLIB", "ZSTD"]


@pytest.fixture
def reader(tmp_path):
    def build(content, *arguments, name="data"):
        (tmp_path / name).write_bytes(content)
        return ingest.TFRecordDataset(tmp_path / name, *arguments)

    return build


def failure(dataset):
    """The records before the DataLossError, and that error, alike for every block size."""
    outcomes = [until_error(iterate(dataset, settings)) for settings in SETTINGS]
    records, error = outcomes[0]
    assert isinstance(error, ingest.DataLossError)
    assert [(good, str(raised)) for good, raised in outcomes] == [(records, str(error))] * 4
    return records, error


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_contract(reader, compression):
    content = COMPRESSORS[compression](framed(RECORDS))
    check_contract(lambda: reader(content), RECORDS)


@pytest.mark.parametrize("name", ["data.gz", "data.zst", "data.tfrecord"])
@pytest.mark.parametrize("compression", COMPRESSORS)
def test_content_decides_and_not_the_name(reader, compression, name):
    assert list(reader(COMPRESSORS[compression](framed(RECORDS)), name=name)) == RECORDS


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_compression_type_in_any_letter_case(reader, compression):
    content = COMPRESSORS[compression](framed(RECORDS))
    for spelling in compression, compression.lower(), compression.title(), compression.encode(), "":
        assert list(reader(content, spelling)) == RECORDS


@pytest.mark.parametrize("level", range(10))
@pytest.mark.parametrize("window_bits", [9, 15, 31])
def test_every_deflate_setting(reader, level, window_bits):
    assert list(reader(zlib.compress(framed(RECORDS), level, window_bits))) == RECORDS


def gzip_with_every_header_field(data):
    header = b"\x1f\x8b\x08\x1e" + bytes(6) + b"\x04\x00ab\x00\x00" + b"name\0" + b"comment\0"
    header += struct.pack("<H", zlib.crc32(header) & 0xFFFF)
    return header + gzip.compress(data)[10:]


def test_optional_gzip_header_fields(reader):
    content = gzip_with_every_header_field(framed(RECORDS)) * 2
    assert gzip.decompress(content) == framed(RECORDS * 2)
    check_contract(lambda: reader(content), RECORDS * 2)


@pytest.mark.parametrize("compression", COMPRESSED)
def test_members_may_be_empty_and_end_anywhere(reader, compression):
    data = framed(RECORDS)
    parts = [b"", data[:7], data[7:100], b"", data[100:], b""]
    content = b"".join(map(COMPRESSORS[compression], parts))
    check_contract(lambda: reader(content), RECORDS)


def test_zstd_skippable_frames(reader):
    skippable = struct.pack("<II", 0x184D2A53, 3) + b"abc"
    assert list(reader(skippable + COMPRESSORS["ZSTD"](framed(RECORDS)) + skippable)) == RECORDS


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_empty_files(reader, compression):
    assert list(reader(b"", compression)) == []
    assert list(reader(COMPRESSORS[compression](b""))) == []


@pytest.mark.parametrize("length", [35_615, 0x088B1F, 0x9C78, 0x0178])
def test_a_length_that_looks_like_compression(reader, length):
    records = [bytes(length), b"next"]
    assert list(reader(framed(records))) == records
    assert list(reader(framed(records), "NONE")) == records


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_records_larger_than_a_block(reader, compression):
    records = [b"small", random.Random(1).randbytes(1000) * 5000, *[b""] * 40_000, b"small"]
    assert list(reader(COMPRESSORS[compression](framed(records)))) == records


def test_unknown_compression_type(reader):
    with pytest.raises(ingest.InvalidArgumentError, match="'snappy'.*'GZIP'"):
        reader(b"", "snappy")


@pytest.mark.parametrize("actual", COMPRESSORS)
def test_wrong_compression_type(reader, actual):
    for named in COMPRESSORS.keys() - {actual}:
        records, error = failure(reader(COMPRESSORS[actual](framed(RECORDS)), named))
        assert (records, error.record, error.offset) == ([], 0, 0)
        assert named in error.cause
        assert ("not compressed" if actual == "NONE" else f"{actual}-compressed") in error.cause


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"name,age\nada,36\n", "TextLineDataset"),
        (b"x^2 starts as ZLIB does\n", "TextLineDataset"),
        (b"80,81,82\n83,84,85\n", "TextLineDataset"),
        (gzip.compress(b"name,age\nada,36\n"), "TextLineDataset"),
        (b"\x89PNG\r\n\x1a\n" + bytes(30), "not a TFRecord file"),
    ],
)
def test_other_kinds_of_file(reader, content, advice):
    records, error = failure(reader(content))
    assert records == []
    assert advice in error.cause


@pytest.mark.parametrize(
    ("byte", "part"), [(0, "length"), (9, "length"), (20, "data"), (314, "data")]
)
def test_a_flipped_bit_is_placed(reader, tmp_path, byte, part):
    content = bytearray(framed(RECORDS))
    content[OFFSETS[2] + byte] ^= 4
    records, error = failure(reader(content))
    assert records == RECORDS[:2]
    assert str(error) == (
        f"{tmp_path / 'data'}, record 2, byte offset {OFFSETS[2]}: "
        f"the record's {part} fails its checksum"
    )


def test_reading_goes_on_with_the_next_file(reader, tmp_path):
    reader(framed(RECORDS)[:-1], name="a")
    reader(framed(RECORDS), name="b")
    expected = [*RECORDS[:-1], ingest.DataLossError, *RECORDS]
    check_contract(lambda: ingest.TFRecordDataset(tmp_path / "*"), expected)


@pytest.mark.parametrize("kept", [1, 11, 12, 13, 315])
def test_a_cut_record(reader, kept):
    records, error = failure(reader(framed(RECORDS)[: OFFSETS[2] + kept]))
    assert (records, error.record, error.offset) == (RECORDS[:2], 2, OFFSETS[2])
    assert "cut short" in error.cause


@pytest.mark.parametrize("missing", range(1, 9))
def test_a_cut_gzip_trailer(reader, missing):
    records, error = failure(reader(gzip.compress(framed(RECORDS))[:-missing]))
    assert records == RECORDS
    assert "cut short" in error.cause


def test_a_cut_gzip_header(reader):
    member = gzip_with_every_header_field(framed(RECORDS))
    for kept in range(1, 32):
        assert failure(reader(member[:kept]))[0] == []
        assert failure(reader(member + member[:kept]))[0] == RECORDS


@pytest.mark.parametrize(("compression", "byte"), [("GZIP", -8), ("GZIP", -1), ("ZLIB", -1)])
def test_a_bad_trailer_comes_after_every_record(reader, compression, byte):
    content = bytearray(COMPRESSORS[compression](framed(RECORDS)))
    content[byte] ^= 1
    records, error = failure(reader(content))
    assert records == RECORDS
    assert f"{compression} stream is damaged" in error.cause


def test_a_named_gzip_member_is_salvaged(reader):
    content = gzip_with_every_header_field(framed(RECORDS))[:-8] + bytes(8)
    assert failure(reader(content))[0] == RECORDS


@pytest.mark.parametrize("junk", [bytes(1), bytes(12), b"junk" * 10])
@pytest.mark.parametrize("compression", COMPRESSORS)
def test_junk_at_the_end(reader, compression, junk):
    assert failure(reader(COMPRESSORS[compression](framed(RECORDS)) + junk))[0] == RECORDS


@pytest.mark.parametrize("length", [10**12, 2**31 + 1, 2**63, 2**64 - 1])
def test_a_huge_length_is_refused_without_allocating(reader, length):
    header = struct.pack("<Q", length)
    dataset = reader(framed(RECORDS) + header + masked(header) + bytes(100))
    records, error = failure(dataset)
    assert records == RECORDS
    assert f"{length:,} bytes, over the limit of 2 GiB" in error.cause
    tracemalloc.start()
    until_error(dataset)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 << 20


def test_every_corpus_file_matches_its_manifest(corpus):
    for entry in json.loads((corpus / "manifest.json").read_text("utf-8")):
        for named in None, entry["compression"] or "NONE":
            records = list(ingest.TFRecordDataset(corpus / entry["file"], named))
            content = b"".join(struct.pack("<Q", len(record)) + record for record in records)
            found = len(records), hashlib.sha256(content).hexdigest()
            assert found == (entry["records"], entry["sha256_of_records"]), entry["file"]
