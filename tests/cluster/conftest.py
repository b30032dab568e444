"""A Ray cluster of two nodes. Run these as `python -m tools.isolated -m pytest tests/cluster`."""

import importlib.util

import pytest

from tools.isolated import is_isolated, ray_cluster


@pytest.fixture(scope="session")
def cluster():
    if not is_isolated() or not importlib.util.find_spec("ray"):
        pytest.skip("needs Ray, and `python -m tools.isolated` to keep it off the network")
    with ray_cluster(1, 1) as started:
        yield started


@pytest.fixture(scope="session")
def ray(cluster):
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.execution_options.preserve_order = True
    return ray


@pytest.fixture(scope="session")
def adapter(ray):
    import ingest.ray

    return ingest.ray


@pytest.fixture(autouse=True)
def _in_scratch_folder(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
