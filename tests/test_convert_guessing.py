"""One pass over regular Examples must give what a survey of all of them gives."""

import contextlib
import os

import pytest
from support import example, write_records

from ingest.convert import convert
from ingest.errors import InvalidArgumentError
from ingest.formats.protos.example_pb2 import SequenceExample

pq = pytest.importorskip("pyarrow.parquet")

USUAL = {"id": [1], "ids": [1, 2], "score": [0.5], "name": [b"a"]}


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def changed(*without, **features):
    return example(**{name: it for name, it in (USUAL | features).items() if name not in without})


def with_kindless(name, *without):
    message = SequenceExample.FromString(changed(*without))
    message.context.feature[name].Clear()
    return message.SerializeToString()


def with_steps():
    message = SequenceExample.FromString(changed())
    message.feature_lists.feature_list["steps"].feature.add().int64_list.value.append(7)
    return message.SerializeToString()


def phases_of(last, destination="one.parquet", **options):
    """Convert usual records and then `last`. Returns the names of the phases."""
    write_records("in", [changed()] * 1500 + [last])
    phases = []

    def progress(name, total):
        phases.append(name)
        return contextlib.nullcontext(lambda amount: None)

    assert convert("in", destination, progress=progress, **options).rows == 1501
    return phases


def test_regular_records_are_not_surveyed():
    assert phases_of(changed(id=[9], ids=[3], name=["é".encode()]), check=True) == ["Writing"]
    rows = pq.read_table("one.parquet").to_pylist()
    assert rows[-1] == {"id": 9, "ids": [3], "name": "é", "score": 0.5} and len(rows) == 1501


@pytest.mark.parametrize(
    ("last", "column", "value"),
    [
        (changed(new=[5]), "new", 5),
        (changed("ids", new=[5]), "new", 5),
        (changed("ids"), "ids", None),
        (changed("id"), "id", None),
        (changed(id=[1, 2]), "id", [1, 2]),
        (changed(name=[b"\xff"]), "name", b"\xff"),
        (changed(name=[b"a\0"]), "name", b"a\0"),
        (changed() + example(new=[5]), "new", 5),
        (with_kindless("ids"), "ids", None),
        (with_kindless("new"), "new", None),
        (with_steps(), "feature_lists", {"steps": [[7]]}),
        (b"", "score", None),
    ],
)
def test_a_late_record_that_differs_loses_nothing(last, column, value):
    assert phases_of(last) == ["Writing", "Surveying", "Writing"]
    assert phases_of(last, "shards.parquet", shards=1) == ["Surveying", "Writing"]
    table = pq.read_table("one.parquet")
    assert table[column][-1].as_py() == value
    assert table.equals(pq.read_table("shards.parquet"))
    assert sorted(os.listdir()) == ["in", "one.parquet", "shards.parquet"]


def test_a_column_that_the_sample_lacks_can_be_chosen():
    phases_of(changed(new=[5]), columns=["new"])
    assert pq.read_table("one.parquet")["new"].to_pylist() == [None] * 1500 + [5]


@pytest.mark.parametrize(
    ("last", "message"),
    [(changed() + b"\x18\x01", "another type"), (changed(id=[0.5]), "no one dtype")],
)
def test_a_late_fault_is_told_as_a_survey_tells_it(last, message):
    with pytest.raises(InvalidArgumentError, match=message):
        phases_of(last)
    assert os.listdir() == ["in"]
