"""The API reference leaves no public name out."""

import re

import ingest
from tools import generate_api


def test_every_public_name_is_on_the_page():
    words = set(re.findall(r"\w+", generate_api.PAGE.read_text("utf-8")))
    names = {*generate_api.exports(), *generate_api.members(ingest.Dataset)}
    assert names - words == set(), "run `python -m tools.generate_api`"


def test_every_dataset_method_is_described():
    methods = generate_api.members(ingest.Dataset)
    assert len(methods) > 40
    assert [name for name in methods if not getattr(ingest.Dataset, name).__doc__] == []
    assert "`dataset.shard(num_shards, index)`" in generate_api.page()
