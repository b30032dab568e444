"""The documentation's examples run, and its links lead somewhere."""

import re
import shutil

import pytest
from support import FIXTURES, ROOT, python

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
# Their examples need PyTorch, JAX, Grain or Ray, and run with the tests of those.
RUN_ELSEWHERE = {"random-access.md", "training.md", "ray.md"}


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and page.name not in RUN_ELSEWHERE],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path):
    shutil.copytree(FIXTURES, tmp_path / "fixtures")
    (tmp_path / "page.py").write_text("\n".join(examples(page)), "utf-8")
    done = python("page.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr


def test_the_demo_prints_batches():
    done = python("docs/examples/main_job.py", cwd=ROOT)
    assert done.stdout.count("review ") == 12, done.stderr


def test_links_lead_to_files():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
