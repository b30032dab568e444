"""Keeps every test on this machine, and provides the optional corpus and TensorFlow."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

import pytest

# Cloud clients read these at import, and otherwise ask metadata addresses for credentials.
_EMPTY = tempfile.mkdtemp(prefix="ingest-tests-")
atexit.register(shutil.rmtree, _EMPTY, ignore_errors=True)
for _name in list(os.environ):
    if _name.upper().endswith("_PROXY") or _name.startswith(("AWS_", "GCE_", "GOOGLE_", "RAY_")):
        del os.environ[_name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.path.join(_EMPTY, "config"),
    AWS_SHARED_CREDENTIALS_FILE=os.path.join(_EMPTY, "credentials"),
    FSSPEC_CONFIG_DIR=_EMPTY,
    GCSFS_NO_TELEMETRY="1",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
    NO_GCE_CHECK="true",
    TF_CPP_MIN_LOG_LEVEL="3",
    XDG_CACHE_HOME=_EMPTY,
)
pytest.register_assert_rewrite("contract")
pytest_plugins = ["servers"]


def pytest_addoption(parser):
    parser.addoption(
        "--corpus",
        type=lambda text: Path(text).resolve(),  # some tests change directory
        help="a folder of real files with a manifest.json",
    )


def pytest_make_parametrize_id(val, argname):
    # Serialized maps differ from process to process, and workers must agree on the ids.
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def corpus(request):
    return request.config.getoption("--corpus") or pytest.skip("needs --corpus")


@pytest.fixture(scope="session")
def tensorflow():
    return pytest.importorskip("tensorflow")
