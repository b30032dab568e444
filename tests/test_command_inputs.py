"""What the names on a command line stand for."""

import zipfile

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
