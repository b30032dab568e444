"""States that an earlier version saved still go on with the very next element."""

import shutil

import pytest
from support import FIXTURES, ROOT, exact

from tools.generate_states import FOLDER, PIPELINES, TAKEN


@pytest.mark.parametrize("name", PIPELINES)
def test_version_1(name, tmp_path, monkeypatch):
    # As on another machine: the same bytes, in another folder and with new times.
    shutil.copytree(FIXTURES / "reviews", tmp_path / "fixtures/reviews", copy_function=shutil.copy)
    monkeypatch.chdir(tmp_path)
    expected = list(PIPELINES[name]())[TAKEN:]
    iterator = iter(PIPELINES[name]())
    iterator.set_state((ROOT / FOLDER / f"{name}.state").read_bytes())
    assert expected
    assert exact(list(iterator)) == exact(expected)
