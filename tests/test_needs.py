"""What people miss in other TFRecord tools, where that cuts across our modules."""

import gzip
import json
import sys
import threading
import tracemalloc
import zlib

import numpy as np
import pytest
from support import command, example, framed, plain, python, write_records

import ingest
from ingest import Dataset, TFRecordDataset

RECORDS = [example(n=[n], text=[b"%d" % n]) for n in range(50)]


def test_no_protobuf_name_of_tensorflows_is_taken():
    program = """
from google.protobuf import descriptor_pb2, descriptor_pool
import ingest

ours = ingest.Example, ingest.serialize_tensor(1)
for path, name in ("example/example", "Example"), ("framework/tensor", "TensorProto"):
    file = descriptor_pb2.FileDescriptorProto(name=f"tensorflow/core/{path}.proto")
    file.package = "tensorflow"
    file.message_type.add(name=name)
    descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    assert not descriptor_pool.Default().FindMessageTypeByName(f"tensorflow.{name}").fields
"""
    done = python("-W", "error::RuntimeWarning", "-c", program)
    assert done.returncode == 0, done.stderr


def test_records_of_any_type_go_to_the_users_decoder(tmp_path):
    from google.protobuf.duration_pb2 import Duration

    messages = [Duration(seconds=n, nanos=7) for n in range(20)]
    path = write_records(tmp_path / "frames", [it.SerializeToString() for it in messages])
    assert list(TFRecordDataset(path).map(Duration.FromString, 2)) == messages


@pytest.mark.parametrize("rows", [[[1], [], [2]], [[1], [2]], [[], []]])
def test_short_lists_stay_lists(rows, tmp_path):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = pa.table({"ids": pa.array(rows, pa.list_(pa.int64()))})
    pq.write_table(table, tmp_path / "in.parquet")
    ingest.convert.convert(tmp_path / "in.parquet", tmp_path / "corpus")
    assert plain(ingest.read(tmp_path / "corpus")) == table.to_pylist()
    ingest.convert.convert(tmp_path / "corpus", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").equals(table)


def test_every_reader_takes_a_url(store):
    remote = {"storage_options": store.options}
    text, records = store.put("text", b"a,b\nc,d\n"), store.put("records", framed(RECORDS))
    assert list(ingest.TextLineDataset(text, **remote)) == [b"a,b", b"c,d"]
    assert plain(ingest.CsvDataset(text, ["string"] * 2, **remote)) == [(b"a", b"b"), (b"c", b"d")]
    assert list(ingest.FixedLengthRecordDataset(text, 4, **remote)) == [b"a,b\n", b"c,d\n"]
    assert ingest.read_file(text, **remote) == b"a,b\nc,d\n"
    assert list(ingest.infer_schema(records, **remote)) == ["n", "text"]


@pytest.mark.parametrize(
    ("name", "printed"),
    [("head", '"n": [9]'), ("count", "50"), ("inspect", "0 to 49"), ("verify", "50 sound")],
)
def test_every_command_that_looks_takes_a_url(store, name, printed):
    url, options = store.put("records", framed(RECORDS)), json.dumps(store.options or {})
    result = command(name, url, "--storage-options", options)
    assert result.exit_code == 0 and printed in result.stdout, result.stderr


def test_compression_indexes_and_storage_work_together(store, tmp_path, monkeypatch):
    monkeypatch.setenv("INGEST_CACHE_DIR", str(tmp_path))
    remote = {"storage_options": store.options}
    packed = store.put("packed", zlib.compress(framed(RECORDS)))
    assert ingest.IndexedRecords(packed, **remote)[::-1] == RECORDS[::-1]
    shuffled = TFRecordDataset(packed, **remote).global_shuffle(0)
    assert sorted(it for rank in (0, 1) for it in shuffled.distribute(2, rank)) == sorted(RECORDS)

    sizes = [len(framed([record])) for record in RECORDS]
    lines = "".join(f"{sum(sizes[:n])} {size}\n" for n, size in enumerate(sizes))
    index, url = store.put("dali/index", lines.encode()), store.put("plain", framed(RECORDS))
    assert ingest.IndexedRecords(url, index_files=index, **remote)[::-1] == RECORDS[::-1]


def test_an_object_stored_with_gzip_encoding_is_read_whole(s3):
    records = RECORDS * 100
    url = s3.put("encoded", gzip.compress(framed(records)), ContentEncoding="gzip")
    assert list(TFRecordDataset(url, storage_options=s3.options)) == records


def test_an_object_that_grew_since_it_was_listed_is_read_whole(store):
    store.put("part-0", framed(RECORDS[:5]))
    dataset = TFRecordDataset(store.url("part-*"), storage_options=store.options)
    assert list(dataset) == RECORDS[:5]
    store.put("part-0", framed(RECORDS))
    assert list(dataset) == RECORDS


def test_a_pattern_lists_only_the_keys_with_its_prefix(s3, monkeypatch):
    from moto.s3.models import S3Backend

    for name in "data/train-0", "data/test-0", "other/train-0":
        s3.put(name, framed(RECORDS))
    prefixes, list_objects = [], S3Backend.list_objects

    def recording(self, bucket, prefix, *arguments, **options):
        prefixes.append(prefix)
        return list_objects(self, bucket, prefix, *arguments, **options)

    monkeypatch.setattr(S3Backend, "list_objects", recording)
    assert list(TFRecordDataset(s3.url("data/train-*"), storage_options=s3.options)) == RECORDS
    assert prefixes and all(prefix.startswith("data/train-") for prefix in prefixes), prefixes


def calls_during(action):
    """How many functions `action` calls, on this thread and on those that it starts."""
    events = []

    def note(frame, event, argument):
        events.append(event)

    threading.setprofile(note)
    sys.setprofile(note)
    try:
        action()
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    return events.count("call") + events.count("c_call")


def test_arrays_are_written_and_parsed_with_no_python_for_each_row(tmp_path):
    def round_trip(rows):
        table = {"id": np.arange(rows), "x": np.ones((rows, 8), "float32")}
        Dataset.from_tensor_slices(table).write(tmp_path / str(rows))
        (batch,) = ingest.read(tmp_path / str(rows)).batch(rows)
        assert np.array_equal(batch["id"], table["id"])

    round_trip(10)  # loads the kernels
    assert calls_during(lambda: round_trip(200_000)) < 50_000


@pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_large_records_are_buffered_by_their_bytes(compress, tmp_path):
    (tmp_path / "episodes").write_bytes(compress(framed([example(x=[bytes(4 << 20)])] * 8)))
    episodes = (
        Dataset.from_tensor_slices([str(tmp_path / "episodes")] * 32)
        .interleave(TFRecordDataset, 2, num_parallel_calls=ingest.AUTOTUNE)
        .parse({"x": ingest.FixedLenFeature([], "string")})
        .shuffle(4)
        .prefetch(ingest.AUTOTUNE)
    )
    options = ingest.Options()
    options.threading.private_threadpool_size = 2
    next(iter(episodes))
    tracemalloc.start()
    try:
        assert sum(len(episode["x"]) for episode in episodes.with_options(options)) == 1 << 30
        assert tracemalloc.get_traced_memory()[1] < 256 << 20
    finally:
        tracemalloc.stop()
