"""What the names on a command line stand for."""

import shutil
import zipfile

import pytest
from support import command, framed

import ingest


def test_a_pattern_passes_over_the_manifest(tmp_path):
    ingest.Dataset.from_tensor_slices({"x": [1, 2, 3]}).write(tmp_path, num_shards=2)
    result = command("verify", tmp_path / "*")
    assert result.exit_code == 0 and "3 sound records in 2 files" in result.output


def test_an_archive_on_a_failing_server(http):
    with zipfile.ZipFile(http.server.folder / "a.zip", "w") as archive:
        archive.writestr("a", framed([b"record"]))
    faults = iter([503, 503])
    http.server.fault = lambda request: next(faults, None)
    assert command("verify", f"zip://a::{http.url('a.zip')}").exit_code == 0


def test_the_format_behind_a_cache(http, tmp_path):
    url = "simplecache::" + http.put("a.jsonl", b'{"x": 1}\n')
    assert command("convert", url, tmp_path / "a.tfrecord").exit_code == 0
    assert list(ingest.TFRecordDataset(tmp_path / "a.tfrecord").parse()) == [{"x": 1}]


@pytest.mark.parametrize("first", [20, 10**9], ids=["same size", "other size"])
@pytest.mark.parametrize(
    "words",
    [
        ["count"],
        ["verify"],
        ["index"],
        ["convert", "copy"],
        ["convert", "copy.parquet"],
        ["convert", "copy.parquet", "--from", "raw"],
        ["convert", "copy", "--shuffle"],
    ],
    ids=" ".join,
)
def test_a_shard_of_another_corpus_is_refused(tmp_path, monkeypatch, words, first):
    monkeypatch.chdir(tmp_path)
    for name, start in {"ours": 0, "theirs": first}.items():
        ingest.Dataset.range(start, start + 10).write(name, num_shards=2)
    shutil.copy("theirs/data-00001-of-00002.tfrecord", "ours")
    result = command(words[0], "ours", *words[1:])
    assert result.exit_code == 1 and "copy it again" in result.stdout + result.stderr
    assert not list(tmp_path.glob("copy.*")) and not list(tmp_path.glob("copy/*.*"))


def test_converting_a_pattern_that_takes_in_the_manifest(tmp_path):
    ingest.Dataset.range(3).write(tmp_path / "corpus")
    result = command("convert", tmp_path / "corpus" / "*", tmp_path / "copy")
    assert result.exit_code == 1 and "give its folder" in result.stderr
