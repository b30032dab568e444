"""The API reference is current, and describes every public name."""

import enum

import ingest
from tools import generate_api


def test_the_page_is_current():
    is_current = generate_api.PAGE.read_text("utf-8") == generate_api.page()
    assert is_current, "run `python -m tools.generate_api`"
    assert "`dataset.shard(num_shards, index)`" in generate_api.page()


def test_every_function_and_method_is_described():
    methods = {name: getattr(ingest.Dataset, name) for name in generate_api.members(ingest.Dataset)}
    assert len(methods) > 40
    named = generate_api.exports() | methods
    bare = [name for name, it in named.items() if not (it.__doc__ or isinstance(it, enum.EnumType))]
    assert bare == []
