"""The guide's example, which may run only where Ray is kept off the network."""

import shutil

from pages import blocks
from support import FIXTURES, ROOT

import ingest


def test_the_example_runs(ray, tmp_path):
    shutil.copytree(FIXTURES, tmp_path / "fixtures")
    (code,) = [text for language, text in blocks(ROOT / "docs/ray.md") if language == "py"]
    exec(code, {})
    assert [row["label"] for row in ingest.read("liked")] == [1] * 41
