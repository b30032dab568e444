"""Caches on object stores and web servers."""

import itertools
import threading

import numpy as np
import pytest
from contract import iterate
from support import framed, plain

import ingest
from ingest import Dataset
from ingest.engine.context import Settings
from ingest.ops.caching import stores


@pytest.fixture(params=["memory", "s3", "gcs"])
def writable(request):
    return request.getfixturevalue(request.param)


def test_a_cache_and_its_source_on_one_store(writable):
    def read(on_stale):
        options = {"storage_options": writable.options}
        records = ingest.TFRecordDataset(writable.url("part-*"), **options)
        return records.cache(writable.url("cache"), on_stale=on_stale, **options)

    writable.put("part-0", framed([b"a", b"b"]))
    assert list(read("keep").take(1)) == [b"a"]
    assert writable.names() == ["part-0"]
    assert list(read("keep").repeat(2).prefetch(9)) == [b"a", b"b"] * 2
    assert writable.names() == ["cache", "part-0"]
    assert b"test-secret" not in writable.get("cache")
    assert len(read("error")) == 2
    writable.put("part-0", framed([b"c"]))
    assert list(read("keep")) == [b"a", b"b"]
    assert list(read("rebuild")) == list(read("error")) == [b"c"]


def test_reading_ahead_into_the_second_pass_publishes_nothing(writable):
    cached = Dataset.range(3).cache(writable.url("cache"), storage_options=writable.options)
    seen, is_ahead = itertools.count(), threading.Event()

    def note(x):
        if next(seen) == 4:
            is_ahead.set()
        return x

    with iter(cached.repeat(2).map(note).prefetch(9)) as iterator:
        next(iterator)
        assert is_ahead.wait(30)
    assert writable.names() == []


def test_reading_further_ahead_than_is_kept_goes_on_in_the_file(memory, monkeypatch):
    monkeypatch.setattr(stores, "_KEPT_BYTES", 40_000)
    cached = Dataset.range(20_000).shuffle(99).cache(memory.url("cache"))
    twice = cached.repeat(2).batch(40_000).prefetch(1)
    (batch,) = iterate(twice, Settings(block_bytes=4096, chunk_rows=500))
    assert batch.tolist() == plain(cached) * 2


def test_a_directory_an_empty_object_and_another_object(writable):
    def fill(name):
        return plain(Dataset.range(2).cache(writable.url(name), storage_options=writable.options))

    for name, data in {"folder/x": b"x", "empty": b"", "notes": b"some notes"}.items():
        writable.put(name, data)
    assert fill("folder") == fill("empty") == [0, 1]
    assert writable.get("folder/elements.cache")[1:7] == writable.get("empty")[1:7] == b"INGEST"
    with pytest.raises(ingest.FailedPreconditionError, match="not a cache"):
        fill("notes")


def test_a_pass_survives_a_rival_that_replaces_the_file(writable, tmp_path):
    dataset = Dataset.range(20_000).cache(writable.url("cache"), storage_options=writable.options)
    list(iterate(dataset, Settings(block_bytes=4096, chunk_rows=500)))
    iterator = iter(dataset)
    first = list(itertools.islice(iterator, 10))
    Dataset.range(20_000).save(tmp_path / "rival")
    writable.put("cache", (tmp_path / "rival").read_bytes())
    assert np.array_equal([*first, *iterator], np.arange(20_000))


def test_a_web_server_serves_a_cache(http, tmp_path):
    Dataset.range(3).save(tmp_path / "saved")
    url = http.put("cache", (tmp_path / "saved").read_bytes())
    assert plain(Dataset.load(url)) == plain(Dataset.range(3).cache(url)) == [0, 1, 2]
