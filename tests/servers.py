"""Fixtures for real storage clients against servers on loopback.

`s3`, `gcs`, `http` and `memory` each give an empty Store, and `store` gives each in turn. A test
is skipped if its client or server is not installed.
"""

import logging
import os
import secrets
from dataclasses import dataclass
from typing import Any

import fsspec
import pytest

from tools.http_server import FileServer


@dataclass
class Store:
    """A bucket or folder at the URL `root`, which needs the storage options `options`."""

    root: str
    options: dict[str, Any] | None
    server: Any = None

    def url(self, name):
        return f"{self.root}/{name}"

    def locate(self, name):
        """The filesystem and path of `name`, without the code under test."""
        options = {"use_listings_cache": False, **(self.options or {})}
        return fsspec.url_to_fs(self.url(name), **options)

    def put(self, name, data, **details):
        fs, path = self.locate(name)
        fs.pipe_file(path, data, **details)
        return self.url(name)

    def get(self, name):
        fs, path = self.locate(name)
        return fs.cat_file(path)

    def names(self):
        fs, path = self.locate("")
        return sorted(found[len(path.rstrip("/")) + 1 :] for found in fs.find(path))


class WebStore(Store):
    """`server` is a FileServer, whose faults a test may set."""

    def put(self, name, data):
        path = self.server.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        staged = self.server.folder.with_name("staged")
        staged.write_bytes(data)
        os.replace(staged, path)
        return self.url(name)


def _new_bucket(protocol, options):
    store = Store(f"{protocol}://bucket-{secrets.token_hex(6)}", options)
    fs, path = store.locate("")
    fs.mkdir(path.rstrip("/"))
    return store


@pytest.fixture(scope="session")
def s3_options():
    pytest.importorskip("s3fs")
    moto = pytest.importorskip("moto.server")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield {
        "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "key": "test-key",
        "secret": "test-secret",
        "client_kwargs": {"region_name": "eu-west-1"},
    }
    server.stop()


@pytest.fixture(scope="session")
def gcs_options():
    pytest.importorskip("gcsfs")
    emulator = pytest.importorskip("gcp_storage_emulator.server")
    server = emulator.create_server("127.0.0.1", 0, in_memory=True)
    server.start()
    listener = server._api._httpd
    listener.socket.listen(256)  # its own backlog of five drops parallel requests
    listener.handle_error = lambda *_: None  # it prints a traceback whenever a client hangs up
    port = listener.server_port
    yield {"endpoint_url": f"http://127.0.0.1:{port}", "token": "anon", "project": "test"}
    server.stop()


@pytest.fixture
def s3(s3_options):
    return _new_bucket("s3", s3_options)


@pytest.fixture
def gcs(gcs_options):
    return _new_bucket("gs", gcs_options)


@pytest.fixture
def http(tmp_path_factory):
    pytest.importorskip("aiohttp")
    folder = tmp_path_factory.mktemp("http") / "served"
    folder.mkdir()
    server = FileServer(folder)
    yield WebStore(server.address, None, server)
    server.stop()


@pytest.fixture
def memory():
    store = _new_bucket("memory", None)
    yield store
    fs, path = store.locate("")
    fs.rm(path, recursive=True)


@pytest.fixture(params=["memory", "http", "s3", "gcs"])
def store(request):
    return request.getfixturevalue(request.param)
