"""From patterns to names, locally and on every store."""

import gzip
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from contract import check_contract
from servers import Store
from support import framed, python

import ingest
from ingest import Dataset, TextLineDataset, TFRecordDataset
from ingest.errors import (
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    UnavailableError,
)

TREE = ["B", "a", "a10", "a2", ".hidden", "d/x", "d/.y", "d/e/z", ".h/w"]


class Folder(Store):
    def put(self, name, data):
        path = Path(self.url(name).removeprefix("file://"))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return self.url(name)


@pytest.fixture
def local(tmp_path):
    return Folder(str(tmp_path), None)


@pytest.fixture(params=["local", "file", "memory", "http", "s3", "gcs"])
def place(request, tmp_path):
    if request.param == "file":
        return Folder(f"file://{tmp_path}", None)
    return request.getfixturevalue(request.param)


def fill(place, names):
    for name in names:
        place.put(name, name.encode())


def listed(place, *patterns):
    urls = list(map(place.url, patterns))
    names = Dataset.list_files(urls, shuffle=False, storage_options=place.options)
    return [name.decode().removeprefix(place.url("")) for name in names]


def test_wildcards(place):
    fill(place, TREE)
    for patterns, expected in {
        ("*",): ["B", "a", "a10", "a2"],
        ("**",): ["B", "a", "a10", "a2", "d/e/z", "d/x"],
        ("d/**/*",): ["d/e/z", "d/x"],
        ("**/z",): ["d/e/z"],
        ("*/x",): ["d/x"],
        ("a**",): ["a", "a10", "a2"],
        (".*",): [".hidden"],
        (".h/*", "d/.*"): [".h/w", "d/.y"],
        ("[A-Z]",): ["B"],
        ("[!a]",): ["B"],
        ("[^a]",): ["B"],
        ("a*", "B", "a2", "*0"): ["B", "a", "a10", "a2"],
    }.items():
        assert listed(place, *patterns) == expected, patterns


def test_any_pattern_without_a_match_is_named(place):
    fill(place, ["a", "d/x"])
    for pattern in "b*", "b", "d/", "e/*", "*/", "a/*":
        with pytest.raises(InvalidArgumentError) as caught:
            listed(place, "a", pattern)
        assert f"no file matches {place.url(pattern)!r}" in str(caught.value)
        assert isinstance(caught.value, NotFoundError)


def test_shard_specs(place):
    shards = [f"train-{index:05}-of-00003.gz" for index in range(3)]
    fill(place, [*shards, "train-00000-of-00002", "me@2"])
    assert listed(place, "train@3.gz") == shards
    assert listed(place, "me@2") == ["me@2"]
    with pytest.raises(NotFoundError, match="lacks 1 of its 2 shards.*train-00001-of-00002"):
        listed(place, "train@2")


def test_options_follow_names_and_listings_are_fresh(place):
    for count in 2, 3:
        fill(place, map(str, range(count)))
        expected = [b"%d" % index for index in range(count)]
        names = Dataset.list_files(place.url("*"), shuffle=False, storage_options=place.options)
        assert list(names.interleave(TextLineDataset)) == expected
        assert list(names.flat_map(lambda name: TextLineDataset(name))) == expected
        assert list(TextLineDataset(names.map(bytes.decode))) == expected
        assert list(TextLineDataset(place.url("*"), storage_options=place.options)) == expected


def test_a_name_that_exists_is_no_pattern(place):
    fill(place, ["a[1]", "a1", "b[1]x"])
    assert listed(place, "a[1]") == ["a[1]"]
    assert list(TextLineDataset(place.url("a[1]"), storage_options=place.options)) == [b"a[1]"]
    for pattern in r"b\[1]*", "b[[]1]*":
        assert list(TextLineDataset(place.url(pattern), storage_options=place.options)) == [
            b"b[1]x"
        ]


def test_shuffled_as_a_full_buffer_of_the_sorted_names(local):
    names = [local.put(f"{index:02}", b"").encode() for index in range(20)]
    files = Dataset.list_files(local.url("*"), seed=7)
    model = Dataset.from_tensor_slices(names).shuffle(20, seed=7)
    passes = [list(files), list(files)]
    assert passes == [list(model), list(model)]
    assert len(files) == 20 and names != passes[0] != passes[1]
    check_contract(lambda: Dataset.list_files(local.url("*"), seed=7), passes[0])


def test_spellings(local, tmp_path, monkeypatch):
    fill(local, ["a", "b"])
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    pattern, expected = local.url("?"), [local.url(name).encode() for name in "ab"]
    for given in Path(pattern), pattern.encode(), "~/?", np.array([pattern]), {pattern}:
        assert list(Dataset.list_files(given, shuffle=False)) == expected
        assert list(TextLineDataset(given)) == [b"a", b"b"]
    assert list(Dataset.list_files("*", shuffle=False)) == [b"./a", b"./b"]
    assert len(Dataset.list_files(["a", "./a", local.url("a"), "file://" + local.url("a")])) == 1
    with pytest.raises(InvalidArgumentError, match="at least one"):
        Dataset.list_files([])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8(local):
    name = os.fsencode(local.put(os.fsdecode(b"caf\xe9"), b"x"))
    assert list(Dataset.list_files(local.url("*"))) == [name]
    assert list(Dataset.list_files(local.url("*")).interleave(TextLineDataset)) == [b"x"]


def test_readers_keep_the_order_given(local):
    fill(local, ["a", "b1", "b2", "c"])
    given = [local.url(name) for name in ("c", "b*", "a", "a", "c")]
    expected = [b"c", b"b1", b"b2", b"a", b"a", b"c"]
    check_contract(lambda: TextLineDataset(given), expected)
    check_contract(lambda: TextLineDataset(Dataset.from_tensor_slices(given)), expected)


def test_a_directory_is_explained(local):
    fill(local, ["d/x"])
    for dataset in Dataset.list_files(local.url("d")), TextLineDataset(local.url("d")):
        with pytest.raises(NotFoundError, match=r"d/\*"):
            list(dataset)


def test_links_are_followed_but_not_round_a_loop(local, tmp_path):
    fill(local, ["data/d/x", "elsewhere/y"])
    (tmp_path / "data/d/back").symlink_to(tmp_path / "data")
    (tmp_path / "data/more").symlink_to(tmp_path / "elsewhere")
    assert listed(local, "data/**") == ["data/d/x", "data/more/y"]


def test_an_unreadable_directory_is_an_error(local, monkeypatch):
    fill(local, ["d/x", "e/x"])
    scandir = os.scandir

    def refusing(path):
        if path.endswith("e/"):
            raise PermissionError
        return scandir(path)

    with monkeypatch.context() as patch, pytest.raises(PermissionDeniedError):
        patch.setattr(os, "scandir", refusing)
        listed(local, "*/x")


def test_a_failing_index_page_loses_no_file(http, monkeypatch):
    monkeypatch.setattr("ingest.storage.failures.FIRST_DELAY", 0.0001)
    fill(http, ["d/x", "e/x y"])
    faults = iter([503, 429, 500])
    http.server.fault = lambda request: next(faults, None) if request.name == "e/" else None
    assert listed(http, "*/*") == ["d/x", "e/x%20y"]
    http.server.fault = lambda request: 503 if request.name == "e/" else None
    with pytest.raises(UnavailableError, match="503"):
        listed(http, "*/*")
    with pytest.raises(UnavailableError, match="503"):
        http.server.fault = lambda request: 503
        listed(http, "d/x")


@pytest.mark.parametrize(
    ("protocol", "client", "extra"),
    [
        ("s3", "s3fs", "s3"),
        ("gs", "gcsfs", "gcs"),
        ("az", "adlfs", "azure"),
        ("http", "aiohttp", "http"),
        ("zip://a::https", "aiohttp", "http"),
    ],
)
def test_a_missing_client_names_its_extra(protocol, client, extra):
    script = f"""
import sys
sys.modules[{client!r}] = None
import ingest
for name in "a", "*":
    try:
        list(ingest.TextLineDataset("{protocol}://127.0.0.1/" + name))
    except ImportError as error:
        print(error)
"""
    assert python("-c", script).stdout.count(f"pip install '.[{extra}]'") == 2


def test_an_unknown_protocol():
    with pytest.raises(InvalidArgumentError, match="no filesystem for s4://"):
        list(TFRecordDataset("s4://bucket/a"))


def test_tiny_files_give_what_each_gives_alone(local):
    sound = framed([b"a", b"", b"ccc"])
    flipped = sound[:-5] + b"x" + sound[-4:]
    # The two halves of a record are two damaged files, although they are sound when joined.
    for odd in [flipped], [b""], [sound[:20], sound[20:]], [None], [gzip.compress(sound)]:
        contents = [sound] * 12 + odd + [sound] * 2
        paths = [
            local.url("absent") if data is None else local.put(f"f{index}", data)
            for index, data in enumerate(contents)
        ]
        expected = [item for path in paths for item in outcomes(TFRecordDataset(path))]
        assert outcomes(TFRecordDataset(paths)) == expected
    check_contract(lambda: TFRecordDataset(paths), expected)


def test_a_record_from_a_tiny_file_knows_its_place(local):
    paths = [local.put(f"f{index}", framed([b"", b"\xff" * (index == 7)])) for index in range(9)]
    features = {"x": ingest.FixedLenFeature([], "int64", 0)}
    with pytest.raises(ingest.errors.OpError, match="f7, record 1, byte offset 16"):
        list(TFRecordDataset(paths).parse(features))


def outcomes(dataset):
    iterator, found = iter(dataset), []
    while True:
        try:
            found.extend(iterator)
            return found
        except ingest.errors.OpError as error:
            found.append(str(error))
