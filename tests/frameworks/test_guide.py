"""The examples in the training guide run as they stand."""

import re
import shutil
from importlib.util import find_spec

import pytest
from support import FIXTURES, ROOT, python

FRAMEWORKS = {"torch", "jax"}


@pytest.mark.parametrize("framework", sorted(FRAMEWORKS))
def test_examples(framework, tmp_path):
    if not find_spec(framework):  # importing JAX here would make later forks unsafe
        pytest.skip(f"needs {framework}")
    page = (ROOT / "docs/training.md").read_text("utf-8")
    blocks = re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    (other,) = FRAMEWORKS - {framework}
    script = "\n".join(block for block in blocks if f"import {other}" not in block)
    assert f"import {framework}" in script
    shutil.copytree(FIXTURES / "reviews", tmp_path / "fixtures/reviews")
    done = python("-c", script, cwd=tmp_path, env={"JAX_PLATFORMS": "cpu"})
    assert done.returncode == 0, done.stderr
