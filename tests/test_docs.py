"""The documentation's examples run, its links lead somewhere, and it leaves no name out."""

import ast
import os
import re
import shutil
import tomllib
from importlib.util import find_spec

import pytest
from pages import PAGES, blocks, commands_in, frameworks_in, program
from support import FIXTURES, ROOT, python

import ingest
from ingest.cli import main

TEXTS = {page.resolve(): page.read_text("utf-8") for page in PAGES}
MANUAL = "\n".join(TEXTS.values())
RUNS = [
    pytest.param(page, framework, id=f"{page.name}-{framework or 'alone'}")
    for page in PAGES
    for framework in (None, *sorted(frameworks_in(TEXTS[page])))
    if program(page, framework)
]


@pytest.mark.parametrize(("page", "framework"), RUNS)
def test_examples_run(page, framework, tmp_path):
    if framework and not find_spec(framework):  # importing JAX here would make later forks unsafe
        pytest.skip(f"needs {framework}")
    shutil.copytree(FIXTURES, tmp_path / "fixtures")
    (tmp_path / "page.py").write_text(program(page, framework), "utf-8")
    path = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    done = python("page.py", cwd=tmp_path, env={"PYTHONPATH": path, "JAX_PLATFORMS": "cpu"})
    assert done.returncode == 0, done.stderr


def test_the_demo_prints_batches():
    done = python("docs/examples/main_job.py", cwd=ROOT)
    assert done.stdout.count("review ") == 12, done.stderr


def options_of(name):
    """The spellings of each option of a command."""
    parameters = main.get_command(None, name).params
    return [it.opts + it.secondary_opts for it in parameters if it.opts[0].startswith("-")]


def test_the_commands_that_are_shown_have_their_flags():
    shown = [it for page in PAGES for _, text in blocks(page) for it, _ in commands_in(text)]
    assert len(shown) > 10
    for name, *arguments in shown:
        flags = {it for it in arguments if re.match(r"--?[a-z]", it)}
        assert flags <= set().union(*options_of(name)), arguments


@pytest.mark.parametrize("name", main.list_commands(None))
def test_every_option_is_in_the_manual(name):
    written = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", MANUAL))
    assert [flags for flags in options_of(name) if written.isdisjoint(flags)] == []


@pytest.mark.parametrize("package", ["convert", "ray", "torch"])
def test_every_name_of_an_optional_package_is_in_the_manual(package):
    source = (ROOT / "ingest" / package / "__init__.py").read_text("utf-8")
    names = ast.literal_eval(re.search(r"^__all__ = (\[.*?\])", source, re.M | re.S)[1])
    assert [name for name in names if not re.search(rf"[`.]{name}[`(]", MANUAL)] == []


def test_every_extra_and_variable_is_in_the_manual():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    sources = "".join(path.read_text("utf-8") for path in ROOT.glob("ingest/**/*.py"))
    names = {*project["optional-dependencies"], *re.findall(r'"(INGEST_[A-Z_]+)"', sources)}
    assert [name for name in names if not re.search(rf"`\$?{name}`", MANUAL)] == []


def prose(text):
    return re.sub(r"```.*?```", "", text, flags=re.S)


def anchors(text):
    headings = re.findall(r"^#+ (.*)", prose(text), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    text = re.sub(r"`[^`\n]*`", "", prose(TEXTS[page]))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = (page.parent / name).resolve() if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(TEXTS[target]), (name, anchor)


def test_the_readme_lists_every_page():
    readme = TEXTS[ROOT / "README.md"]
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_the_changelog_has_this_version():
    assert f"## {ingest.__version__}\n" in TEXTS[ROOT / "CHANGELOG.md"]
