"""`verify` and `repair`, from Python and from the command line."""

import gzip
import json
import os
import pickle
import zipfile
from pathlib import Path

import pytest
from support import command, framed

import ingest
from ingest.errors import AlreadyExistsError

RECORDS = [b"record %09d" % number for number in range(10)]
SOUND = framed(RECORDS)
DAMAGED = SOUND[:64] + b"?" + SOUND[65:-1]
KEPT = RECORDS[:2] + RECORDS[3:-1]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sound").write_bytes(SOUND)
    Path("damaged").write_bytes(DAMAGED)
    Path("text").write_bytes(b"some text\n")


def run(*arguments):
    result = command(*arguments)
    return result.exit_code, result.stdout + result.stderr


def test_the_report_of_one_file_can_cross_processes():
    Path("packed").write_bytes(gzip.compress(DAMAGED))
    report = pickle.loads(pickle.dumps(ingest.verify_file("packed")))
    assert (report.ok, report.records, report.size, report.compression) == (False, 8, 319, "GZIP")
    assert [place[1:4] for place in report.damage] == [(2, 64, 32), (9, 288, 31)]


@pytest.mark.parametrize("threads", [None, 1, 3])
def test_a_bad_file_does_not_stop_the_others(threads):
    seen, names = [], ["text", "absent", "damaged", "sound"]
    result = ingest.verify([*names, "sound"], threads, on_file=seen.append)
    assert seen == result.files
    assert [(report.path, report.records) for report in seen] == list(zip(names, [0, 0, 8, 10]))
    assert [report.ok for report in seen] == [False, False, False, True]
    assert "this is text" in seen[0].error
    assert "no such file" in seen[1].error


def test_nothing_to_verify_is_an_error():
    with pytest.raises(ingest.NotFoundError, match="absent-"):
        ingest.verify(["sound", "absent-*"])
    with pytest.raises(ingest.InvalidArgumentError):
        ingest.verify([])


@pytest.mark.parametrize(
    ("names", "missing"),
    [
        (["a-00000-of-00003", "a-00002-of-00003"], ["a-00001-of-00003"]),
        (["a-0-of-2.gz", "b-1-of-2.gz"], ["a-1-of-2.gz", "b-0-of-2.gz"]),
        (["a-00001-of-00002", "a-00002-of-00002"], []),
        (["a-00003-of-00003", "a-00002-of-00003"], ["a-00001-of-00003"]),
        (
            ["a[1]-00000-of-00002", "a1-00001-of-00002"],
            ["a1-00000-of-00002", "a[1]-00001-of-00002"],
        ),
        (["a-00000-of-00001", "a-00000-of-00002"], ["a-00001-of-00002"]),
    ],
)
def test_missing_shards(names, missing):
    os.mkdir("set")
    for name in names:
        Path("set", name).write_bytes(SOUND)
    result = ingest.verify("set/*")
    assert (result.missing, result.ok) == ([f"set/{name}" for name in missing], not missing)


def test_a_shard_that_was_only_not_asked_for_is_not_missing():
    for index in range(2):
        Path(f"a-0000{index}-of-00002").write_bytes(SOUND)
    assert ingest.verify("a-00000-of-00002").ok


def test_verify_command():
    assert run("verify", "sound") == (0, "10 sound records in 1 file; no damage\n")
    os.rename("sound", "a-0-of-2")
    code, output = run("verify", "damaged", "text", "a-0-of-2")
    assert code == 1
    assert output.splitlines() == [
        "damaged, record 2, byte offset 64: the record's length fails its checksum "
        "(32 bytes passed over)",
        "damaged, record 9, byte offset 288: the file is cut short: it holds 31 of the record's "
        "32 bytes (31 bytes passed over)",
        "text, record 0, byte offset 0: this is text, not a TFRecord file; "
        "TextLineDataset reads lines",
        "a-1-of-2: the shard is missing",
        "18 sound records in 3 files; 1 damaged file, 1 unreadable file, 1 missing shard",
    ]


def test_verify_json():
    code, output = run("verify", "--json", "-j", "2", "sound", "damaged")
    result = json.loads(output)
    assert (code, result["ok"], result["missing"]) == (1, False, [])
    assert [report["ok"] for report in result["files"]] == [True, False]
    assert result["files"][1]["damage"][0] == {
        "path": "damaged",
        "record": 2,
        "offset": 64,
        "size": 32,
        "cause": "the record's length fails its checksum",
        "certain": True,
    }


def test_a_manifest_shows_a_cut_between_records():
    ingest.TFRecordDataset("sound").write("corpus", num_shards=1)
    assert run("verify", "corpus")[0] == 0
    (shard,) = Path("corpus").glob("*-of-*")
    shard.write_bytes(framed(RECORDS[:4]))
    code, output = run("verify", "corpus")
    assert code == 1
    assert "it holds 4 of its 10 records" in output


def test_repair_command():
    code, output = run("repair", "damaged", "new")
    assert code == 0
    assert output.splitlines()[2:] == ["Wrote 8 records to new; 63 bytes passed over in 2 places"]
    assert (Path("new").read_bytes(), Path("damaged").read_bytes()) == (framed(KEPT), DAMAGED)
    assert run("repair", "sound", "new")[0] == 1
    code, output = run("repair", "sound", "new", "--overwrite", "--json", "--compression", "GZIP")
    assert (code, json.loads(output)["records"]) == (0, 10)
    assert gzip.decompress(Path("new").read_bytes()) == SOUND


@pytest.mark.parametrize(
    ("pack", "name", "named", "unpack"),
    [
        (gzip.compress, "new", None, gzip.decompress),
        (bytes, "new.gz", None, gzip.decompress),
        (gzip.compress, "new.gz", "none", bytes),
    ],
)
def test_the_compression_of_a_repaired_file(pack, name, named, unpack):
    Path("old").write_bytes(pack(DAMAGED))
    assert ingest.repair("old", name, named) == ingest.verify_file("old")
    assert unpack(Path(name).read_bytes()) == framed(KEPT)


def test_repair_never_writes_over_its_source(tmp_path):
    os.symlink("damaged", "soft")
    os.link("damaged", "hard")
    with zipfile.ZipFile("archive", "w") as archive:
        archive.write("damaged")
    names = ["damaged", "./damaged", "soft", "hard", (tmp_path / "damaged").as_uri()]
    pairs = [("damaged", name) for name in names] + [(name, "damaged") for name in names]
    for source, destination in [*pairs, ("zip://damaged::archive", "archive")]:
        with pytest.raises(ingest.InvalidArgumentError, match="is the source"):
            ingest.repair(source, destination, overwrite=True)
    assert Path("damaged").read_bytes() == DAMAGED


@pytest.mark.parametrize("source", ["text", "absent"])
def test_a_failed_repair_leaves_nothing(source):
    with pytest.raises(ingest.errors.OpError, match=source):
        ingest.repair(source, "new")
    assert sorted(os.listdir()) == ["damaged", "sound", "text"]


def test_verify_and_repair_by_url(memory):
    old, new = memory.url("a-0-of-2"), memory.url("a-1-of-2")
    memory.put("a-0-of-2", DAMAGED)
    assert ingest.verify(memory.url("a-*")).missing == [new]
    ingest.repair(old, new)
    assert memory.get("a-1-of-2") == framed(KEPT)
    with pytest.raises(AlreadyExistsError):
        ingest.repair(old, new)
    with pytest.raises(ingest.InvalidArgumentError, match="is the source"):
        ingest.repair(old, old, overwrite=True)


def test_verify_over_http(http):
    http.put("a-0-of-3", DAMAGED)
    http.put("a-1-of-3", SOUND)
    result = ingest.verify(http.url("a-0-of-3"))
    assert (result.files[0].records, result.missing) == (8, [http.url("a-2-of-3")])
    assert "secret" not in repr(ingest.verify(http.url("a-0-of-3") + "?signature=secret"))
