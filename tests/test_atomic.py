"""Files that appear whole or not at all."""

import os
import stat

import fsspec
import pytest
from fsspec.implementations.dirfs import DirFileSystem

from ingest.errors import AlreadyExistsError, InvalidArgumentError
from ingest.storage.atomic import AtomicFile

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")


@pytest.fixture(params=["memory", "s3", "gcs"])
def writable(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("size", [0, 10, 9 << 20])
def test_an_object_changes_only_at_the_commit(writable, size):
    url, data = writable.put("a", b"old"), os.urandom(size)
    dropped, kept = (AtomicFile(url, writable.options) for _ in range(2))
    for file in dropped, kept:
        file.write(data[:5])
        file.write(memoryview(data)[5:])
    kept.prepare()
    del dropped
    assert writable.get("a") == b"old"
    kept.commit()
    assert (writable.names(), writable.get("a") == data) == (["a"], True)


def test_an_error_stores_no_object(writable):
    with pytest.raises(KeyError), AtomicFile(writable.url("a"), writable.options) as file:
        file.write(bytes(9 << 20))
        raise KeyError
    assert not writable.locate("a")[0].exists(writable.locate("a")[1])


def test_a_discarded_upload_is_aborted(s3):
    file = AtomicFile(s3.url("a"), s3.options)
    file.write(bytes(9 << 20))
    fs, bucket = s3.locate("")
    assert len(fs.list_multipart_uploads(bucket.rstrip("/"))) == 1
    file.discard()
    assert not fs.list_multipart_uploads(bucket.rstrip("/"))


def test_any_other_filesystem(tmp_path):
    class Other(DirFileSystem):
        protocol = "other"

        def __init__(self):
            super().__init__(str(tmp_path), fsspec.filesystem("file"))

    fsspec.register_implementation("other", Other, clobber=True)
    with AtomicFile("other://made/a") as file:
        file.write(b"data")
        assert not os.listdir(tmp_path)
    assert [(p.name, p.read_bytes()) for p in (tmp_path / "made").iterdir()] == [("a", b"data")]


def test_http_is_refused(http):
    with pytest.raises(InvalidArgumentError, match="read-only"):
        AtomicFile(http.url("a"))


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_writers_in_one_folder_leave_each_other_alone(tmp_path, scheme):
    first, second, dropped = (AtomicFile(f"{scheme}{tmp_path}/{name}") for name in "abc")
    for file in first, second:
        file.write(b"data")
    del dropped
    AtomicFile(f"{tmp_path}/e").discard()
    first.commit()
    second.commit()
    found = {str(path): path.read_bytes() for path in tmp_path.iterdir()}
    assert found == dict.fromkeys([str(tmp_path / "a"), str(tmp_path / "b")], b"data")


@posix_only
def test_a_link_is_followed_and_the_mode_is_kept(tmp_path):
    (tmp_path / "private").touch(0o600)
    (tmp_path / "link").symlink_to("private")
    with AtomicFile(str(tmp_path / "link")) as file:
        file.write(b"data")
    assert (tmp_path / "private").read_bytes() == b"data"
    assert stat.S_IMODE((tmp_path / "private").stat().st_mode) == 0o600


@posix_only
def test_only_a_regular_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in tmp_path / "pipe", tmp_path:
        with pytest.raises(AlreadyExistsError, match="not a regular file"):
            AtomicFile(str(path))


def test_large_writes_leave_exactly_their_bytes(tmp_path):
    pieces = [os.urandom(size) for size in (3, 700_001, 70_000, 1_500_000, 5)]
    with AtomicFile(str(tmp_path / "data")) as file:
        for piece in pieces:
            file.write(piece)
    assert (tmp_path / "data").read_bytes() == b"".join(pieces)
