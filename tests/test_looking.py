"""The commands that look at records: head, count, inspect and extract."""

import base64
import gzip
import io
import json
import os
import subprocess
import sys
import zipfile

import fsspec
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, struct_pb2
from PIL import Image
from support import ROOT, example, framed, write_records
from support import command as run

import ingest
from ingest.cli import main
from ingest.formats.protos import example_pb2

# TensorFlow's serialize_tensor of int32 [1, 2] and of float32 1.5.
VECTOR = bytes.fromhex("080312041202080222080100000002000000")
SCALAR = bytes.fromhex("0801120022040000c03f")
HOSTILE = "\x1b[2J\x9b\u202e[bold]:smile:'\"\\\n[/x]"


def output(*arguments):
    result = run(*arguments)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def failure(*arguments):
    result = run(*arguments)
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    return line


def head(*arguments):
    return [json.loads(line) for line in output("head", *arguments).splitlines()]


def inspect(*arguments):
    return json.loads(output("inspect", "--json", *arguments))


def picture(colour, image_format="PNG", mode="RGB"):
    encoded = io.BytesIO()
    Image.new(mode, (8, 6), colour).save(encoded, image_format)
    return encoded.getvalue()


def sequence(name, *steps):
    message = example_pb2.SequenceExample.FromString(example(id=[7]))
    for values in steps:
        message.feature_lists.feature_list[name].feature.add().bytes_list.value.extend(values)
    return message.SerializeToString()


@pytest.fixture
def file(tmp_path):
    return lambda *records, name="data": write_records(tmp_path / name, records)


def test_head_shows_each_kind_of_value(file):
    record = example(
        ints=[-(2**63), 1],
        floats=[0.1, float("nan"), float("-inf")],
        text=["naïve\n".encode()],
        short=[b"\xff\x00"],
        long=[b"\xff" * 100, b"a" * 300],
        image=[picture("red")],
        tensors=[VECTOR, SCALAR, b"\x08\x81\x12"],
        empty=("int64", []),
        unset=None,
    )
    assert head(file(record)) == [
        {
            "ints": [-(2**63), 1],
            "floats": [0.1, "NaN", "-Infinity"],
            "text": ["naïve\n"],
            "short": [{"bytes": 2, "hex": "ff00"}],
            "long": [
                {"bytes": 100, "hex_start": "ff" * 32},
                {"bytes": 300, "text_start": "a" * 200},
            ],
            "image": [{"bytes": len(picture("red")), "content": "PNG 8x6 RGB"}],
            "tensors": [
                {"bytes": 18, "content": "tensor int32 [2]", "hex": VECTOR.hex()},
                {"bytes": 10, "content": "tensor float32 []", "hex": SCALAR.hex()},
                {"bytes": 3, "hex": "088112"},
            ],
            "empty": [],
            "unset": None,
        }
    ]
    binary, text = head(file(record), "--full")[0]["long"]
    assert (base64.b64decode(binary["base64"]), text) == (b"\xff" * 100, "a" * 300)


def test_head_shows_other_records(file):
    message = b"\x08" + b"\xff" * 9 + b"\x01\x12\x02hi\x12\x02\x08\x05\x1d\x00\x00\xc0\x3f"
    assert head(file(sequence("s", [b"a"], []), b"hi", message)) == [
        {"context": {"id": [7]}, "feature_lists": {"s": [["a"], []]}},
        "hi",
        {"1": -1, "2": ["hi", {"1": 5}], "3": {"float": 1.5, "fixed32": 0x3FC00000}},
    ]
    assert head(file(example(k=[b"v"])), "--by-number") == [
        {"1": {"1": {"1": "k", "2": {"1": {"1": "v"}}}}}
    ]


def test_head_decodes_a_named_type(file, tmp_path):
    message = struct_pb2.Struct()
    message.update({"a": [1.5, None]})
    path = file(message.SerializeToString() + b"\x48\x01")
    values = [{"number_value": 1.5}, {"null_value": "NULL_VALUE"}]
    expected = [{"fields": {"a": {"list_value": {"values": values}}}, "9": 1}]
    assert head(path, "--message", "google.protobuf.struct_pb2:Struct") == expected

    descriptors = descriptor_pb2.FileDescriptorSet()
    struct_pb2.DESCRIPTOR.CopyToProto(descriptors.file.add())
    (tmp_path / "set").write_bytes(descriptors.SerializeToString())
    described = "--descriptor-set", tmp_path / "set"
    assert head(path, *described, "--message", "google.protobuf.Struct") == expected

    assert "'google.protobuf.ListValue'" in failure("head", path, *described)
    assert "--include_imports" in failure("head", path, "--descriptor-set", path)
    assert "cannot import" in failure("head", path, "--message", "absent_module:Type")
    assert "not a protobuf message class" in failure("head", path, "--message", "json:loads")
    wrong = failure("head", file(b"\xff"), *described, "--message", "google.protobuf.Struct")
    assert "record 0" in wrong and "not a google.protobuf.Struct" in wrong


def test_head_takes_a_range_across_files_and_stops_before_damage(file, tmp_path):
    first, second = file(b"a", b"b", b"c"), tmp_path / "cut"
    second.write_bytes(framed([b"d", b"e"])[:-1])
    assert head(first, second, "--skip", 2, "-n", 2) == ["c", "d"]
    assert head(first, "-n", 0) == []
    assert run("head", second).stdout == '"d"\n'
    for command in "head", "count", "inspect":
        assert f"{second}, record 1, byte offset 17" in failure(command, second)


def test_count(file, tmp_path):
    first = file(*[b"x"] * 12, name="a")
    (tmp_path / "b").write_bytes(gzip.compress(framed([b"y"])))
    assert output("count", tmp_path / "*") == "13\n"
    assert output("count", tmp_path / "*", "--per-file").splitlines() == [
        f"12 {first}",
        f" 1 {tmp_path / 'b'}",
        "13 total",
    ]
    listed = [{"path": first, "records": 12}]
    assert json.loads(output("count", first, "--json")) == {"records": 12, "files": listed}


def test_inspect_summarises_each_feature(file):
    path = file(
        example(x=[1.0, float("nan")], tag=[b"a"], image=[picture("red")], tensor=[VECTOR], m=[1]),
        example(x=[3.0], tag=[b"a", b"b"], image=[picture("red", "JPEG")], m=[b"\xff"]),
        example(x=("float", []), tag=None),
        example(),
    )
    found = inspect(path)
    assert (found["kind"], found["records"], found["is_sample"]) == ("example", 4, False)
    stored = {"path": path, "compression": "NONE", "bytes": os.path.getsize(path), "records": 4}
    assert found["files"] == [stored]
    x, tag, image, tensor, mixed = map(found["features"].get, ["x", "tag", "image", "tensor", "m"])
    assert (x["present"], x["absent"], x["empty"], x["length"]) == (3, 1, 1, {"min": 0, "max": 2})
    numbers = x["dtypes"]["float32"]
    assert [numbers[name] for name in ("min", "max", "mean", "nan")] == [1, 3, 2, 1]
    assert (tag["kindless"], tag["dtypes"]["string"]["commonest"]) == (1, {"a": 2, "b": 1})
    assert image["dtypes"]["string"]["contents"] == {"JPEG": 1, "PNG": 1}
    assert tensor["dtypes"]["string"]["sampled_details"] == {"int32 [2]": 1}
    assert mixed["dtypes"]["string"]["contents"] == {"binary": 1} and "int64" in mixed["dtypes"]
    row = output("inspect", path).splitlines()[-1].split()
    assert " ".join(row) == "x float32 [0..2] 75% █·······█ 1 to 3, mean 2, 1 NaN; 1 empty"
    assert inspect(path, "-n", 1)["is_sample"] and inspect(path, "-n", 1)["records"] == 1


def test_inspect_does_not_round_a_gap_away(file):
    path = file(*[example(a=[1])] * 999, example(b=[1]))
    rows = [line.split()[:4] for line in output("inspect", path).splitlines()[-2:]]
    assert rows == [["a", "int64", "[]", ">99%"], ["b", "int64", "[]", "<1%"]]


def test_code_runs_and_gives_the_inferred_features(file):
    path = file(example(a=[1, 2], **{HOSTILE: [b"x"]}), example(a=[3, 4]))
    exec(output("inspect", path, "--code"), scope := {})
    assert scope["features"] == ingest.infer_schema(path) and HOSTILE in scope["features"]
    path = file(sequence("s", [b"a"]))
    exec(output("inspect", path, "--code"), scope)
    assert (scope["context_features"], scope["sequence_features"]) == ingest.infer_schema(path)


def test_names_and_values_stay_text(file):
    path = file(*[example(**{HOSTILE: ["\x9b\u202e[red]".encode()]})] * 2, name="\x1b[2J")
    for command in "head", "count --per-file", "inspect", "inspect --json", "inspect --code":
        assert output(*command.split(), path).replace("\n", "").isprintable()
    assert head(path)[0] == {HOSTILE: ["\x9b\u202e[red]"]}
    assert "[bold]:smile:" in output("inspect", path)
    assert failure("extract", path, "-f", "absent", "-o", path + "-out").isprintable()


@pytest.mark.parametrize("remote", [False, True])
def test_a_written_directory_is_read_through_its_manifest(tmp_path, remote):
    folder = f"memory://{tmp_path.name}/corpus" if remote else str(tmp_path / "corpus")
    ingest.Dataset.from_tensor_slices({"price": np.array([9.99, 1, 2])}).write(folder, num_shards=2)
    assert output("count", folder) == "3\n"
    assert head(folder, "-n", 1) == [{"price": [9.99]}]
    (manifest,) = inspect(folder)["manifests"]
    assert manifest["columns"]["price"]["dtype"] == "float64"
    assert "by shortest decimal form" in output("inspect", folder)
    with fsspec.open(inspect(folder)["files"][0]["path"], "wb"):
        pass
    for command in "count", "inspect", "inspect --code":
        assert "0 bytes, but the manifest says" in failure(*command.split(), folder)


def test_inspect_describes_a_cache(tmp_path):
    assert len(list(ingest.Dataset.range(5).batch(2).cache(tmp_path / "cache"))) == 3
    found = inspect(tmp_path / "cache")
    assert (found["kind"], found["elements"]) == ("cache", 3)
    assert "int64" in output("inspect", tmp_path / "cache")
    assert "cache" in failure("inspect", tmp_path / "cache", "--code")


def test_extract_saves_each_value_under_a_fitting_name(file, tmp_path):
    red, blue = picture("red"), picture("blue", "JPEG")
    path = file(
        example(image=[red], note=[b"x"], label=[0.5]),
        example(),
        example(image=[blue, b"text", b"\xff"], label=[b"a cat"]),
        sequence("image", [red], [blue]),
    )
    assert output("extract", path, "-o", tmp_path / "out", "--label", "label") == ""
    assert {item.name: item.read_bytes() for item in (tmp_path / "out").iterdir()} == {
        "00000000_0.5.png": red,
        "00000002-0000_a_cat.jpg": blue,
        "00000002-0001_a_cat.txt": b"text",
        "00000002-0002_a_cat.bin": b"\xff",
        "00000003-0000.png": red,
        "00000003-0001.jpg": blue,
    }
    output("extract", file(b"a", b"b", b"c"), "--records", "--skip", 1, "-n", 1, "-o", tmp_path)
    assert (tmp_path / "00000001.txt").read_bytes() == b"b"


def test_content_cannot_choose_a_path(file, tmp_path):
    labels = ["../../up", str(tmp_path / "abs"), "..", "a\\b:c\0", "a::memory://b", "𠀀" * 500]
    path = file(*[example(value=[b"v"], name=[label.encode()]) for label in labels])
    folder = tmp_path / "one" / "two"
    output("extract", path, "-f", "value", "--label", "name", "-o", folder)
    made = [item for item in tmp_path.rglob("*") if item.is_file() and str(item) != path]
    assert [item.parent for item in made] == [folder] * len(labels)


def test_extract_replaces_nothing_unasked(file, tmp_path):
    path = file(example(image=[picture("red")]))
    targets = {"00000000.png": ("-o", tmp_path), "s.png": ("--contact-sheet", tmp_path / "s.png")}
    for name, arguments in targets.items():
        (tmp_path / name).write_bytes(b"mine")
        assert "--overwrite" in failure("extract", path, *arguments)
        assert (tmp_path / name).read_bytes() == b"mine"
        output("extract", path, *arguments, "--overwrite")
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")


def test_extract_says_what_is_wrong(file, tmp_path):
    path, out = file(example(a=[b"x"], b=[b"y"], n=[1])), ("-o", tmp_path / "out")
    assert "the bytes features are 'a', 'b'" in failure("extract", path, *out)
    assert "int64_list, not bytes" in failure("extract", path, "-f", "n", *out)
    assert "no record has a value for 'c'" in failure("extract", path, "-f", "c", *out)
    assert "no feature 'c'" in failure("extract", path, "-f", "a", "--label", "c", *out)
    sheet = "--contact-sheet", tmp_path / "s.png"
    assert "no JPEG" in failure("extract", path, "-f", "a", *sheet)
    assert "--records" in failure("extract", file(b"raw"), *out)
    assert "is not a folder" in failure("extract", path, "--records", "-o", path)
    assert os.listdir(tmp_path) == ["data"]


def test_extract_saves_what_comes_before_damage(tmp_path):
    (tmp_path / "cut").write_bytes(framed([example(a=[b"x"])] * 3)[:-1])
    assert "record 2" in failure("extract", tmp_path / "cut", "-o", tmp_path / "out")
    assert sorted(os.listdir(tmp_path / "out")) == ["00000000.txt", "00000001.txt"]


def test_contact_sheet_has_the_images_in_order(file, tmp_path):
    depth = picture(3000, mode="I;16")
    images = [picture("red"), picture("blue")[:45], picture("lime"), depth, picture("black")]
    path = file(*[example(image=[image], name=["猫".encode()]) for image in images])
    sheet = tmp_path / "sheet.png"
    result = run("extract", path, "--contact-sheet", sheet, "--tiles", 4, "--label", "name")
    assert "Drew 4 images (1 unreadable)" in result.stderr
    with Image.open(sheet) as drawn:
        width, height = drawn.size
        centres = [(width * x // 4, height * y // 4) for y in (1, 3) for x in (1, 3)]
        colours = list(map(drawn.getpixel, centres))
        assert colours == [(255, 0, 0), drawn.getpixel((0, 0)), (0, 255, 0), (255, 255, 255)]


def test_storage_options_reach_the_filesystem(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("data", framed([example(a=[b"x"])]))
    source = "zip://data", "--storage-options", json.dumps({"fo": str(tmp_path / "all.zip")})
    assert output("count", *source) == "1\n"
    assert head(*source) == [{"a": ["x"]}]
    assert inspect(*source)["records"] == 1
    output("extract", *source, "-o", tmp_path)
    assert (tmp_path / "00000000.txt").read_bytes() == b"x"


def start(*arguments, **options):
    command = [sys.executable, "-m", "ingest", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=ROOT, **pipes, **options)


def test_a_closed_pipe_ends_head_quietly(file):
    with start("head", file(*[b"x" * 100] * 20_000), "-n", "20000") as process:
        assert process.stdout.readline().startswith(b'"xxx')
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.skipif(not os.path.exists("/dev/stdin"), reason="needs /dev/stdin")
def test_inspect_reads_a_pipe_once():
    with start("inspect", "/dev/stdin", "--json", stdin=subprocess.PIPE) as process:
        printed, errors = process.communicate(framed([example(a=[1])] * 3))
    assert (errors, json.loads(printed)["records"]) == (b"", 3)


def test_every_command_has_an_example_and_is_in_the_manual():
    manual = (ROOT / "docs" / "cli.md").read_text()
    for name in main.list_commands(None):
        text = output(name, "--help")
        assert f"  ingest {name} " in text and "--storage-options" in text
        assert f"`ingest {name}" in manual


def test_every_corpus_file(corpus):
    before = sorted(corpus.rglob("*"))
    for entry in json.loads((corpus / "manifest.json").read_text()):
        path, records = corpus / entry["file"], entry["records"]
        assert output("count", path) == f"{records}\n"
        assert len(head(path)) == min(records, 10)
        found = inspect(path)
        assert found["records"] == records
        assert found["files"][0]["compression"] == (entry["compression"] or "NONE")
        assert all(name in output("inspect", path) for name in list(found["features"])[:1])
        if entry["kind"] == "other":
            assert "not Examples" in failure("inspect", path, "--code")
        elif records:
            assert found["kind"] == entry["kind"]
    assert sorted(corpus.rglob("*")) == before


def test_images_in_the_corpus(corpus, tmp_path):
    path = corpus / "google-research-tensor2robot" / "pose_env_test_data.tfrecord"
    output("extract", path, "-o", tmp_path)
    messages = map(example_pb2.Example.FromString, ingest.TFRecordDataset(path))
    images = [it.features.feature["state/image"].bytes_list.value[0] for it in messages]
    assert [item.read_bytes() for item in sorted(tmp_path.glob("*.jpg"))] == images
