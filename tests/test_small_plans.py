"""Small inner and repeated datasets are read many at a time, which must never show."""

import codecs
import gzip
import itertools
import random

import numpy as np
import pytest
from contract import check_contract, iterate, stream

import ingest
from ingest import Dataset
from ingest.engine.context import Settings


def interleaved(lists, cycle, block):
    """A slot that finds its dataset ended passes its turn, and is refilled in its next."""
    waiting, slots, output = list(lists), [None] * cycle, []
    for turn in itertools.cycle(range(cycle)):
        if slots[turn] is None and waiting:
            slots[turn] = iter(waiting.pop(0))
        if slots[turn] is not None:
            taken = list(itertools.islice(slots[turn], block))
            output += taken
            slots[turn] = slots[turn] if len(taken) == block else None
        if not waiting and not any(slots):
            return output


def random_case(seed, count):
    """Lists of numbers, and a function that gives each as a dataset of some kind."""
    rng = random.Random(seed)
    lists = [list(range(100 * i, 100 * i + rng.randrange(6))) for i in range(count)]
    kinds = rng.choices(["small", "opened", "failing"], [30, 1, seed % 2], k=count)

    def inner(index):
        if kinds[index] == "failing":
            raise KeyError(index)
        numbers = Dataset.range(100 * index, 100 * index + len(lists[index]))
        return numbers if kinds[index] == "small" else numbers.filter(lambda _: True)

    return lists, kinds, inner, rng.choice([1, 2, 3, 7]), rng.choice([1, 2, 3, 2**40])


@pytest.mark.parametrize("seed", range(24))
def test_interleave_keeps_its_order_and_resumes_anywhere(seed):
    lists, kinds, inner, cycle, block = random_case(seed, 150)
    dataset = Dataset.range(len(lists)).interleave(inner, cycle, block)
    expected = stream(iterate(dataset, Settings(optimise=False)), None)
    if "failing" not in kinds:
        assert [item for (item,) in expected] == interleaved(lists, cycle, block)
    iterator = iter(dataset)
    for done in range(0, len(expected), 61):
        resumed = iter(dataset)
        resumed.set_state(iterator.get_state())
        assert stream(resumed, None) == expected[done:]
        assert stream(iterator, 61) == expected[done : done + 61]


@pytest.mark.parametrize("seed", range(20))
def test_interleave_calls_its_function_only_as_often_as_a_take_needs(seed):
    def calls_made(settings):
        calls = []
        source = Dataset.range(200).interleave(
            lambda i: calls.append(i) or Dataset.range(i % 5), 1 + seed % 4, 1 + seed % 3
        )
        assert len(stream(iterate(source.take(7 * seed), settings))) == 7 * seed
        return calls

    assert calls_made(Settings()) == calls_made(Settings(optimise=False, chunk_rows=1))


@pytest.mark.parametrize("cycle", [1, 3])
def test_tiny_files_around_damaged_and_compressed_ones(tmp_path, cycle):
    lists = [[b"%d-%d" % (i, j) for j in range(i % 4)] for i in range(40)]
    names = [str(tmp_path / f"{i:02}") for i in range(40)]
    for index, (name, records) in enumerate(zip(names, lists, strict=True)):
        with ingest.TFRecordWriter(
            name, {8: "GZIP", 9: "GZIP", 10: "GZIP", 27: "ZLIB"}.get(index)
        ) as writer:
            for record in records:
                writer.write(record)

    def build():
        return Dataset.from_tensor_slices(names).interleave(ingest.TFRecordDataset, cycle)

    check_contract(build, interleaved(lists, cycle, 1))
    (tmp_path / "15").write_bytes((tmp_path / "15").read_bytes()[:-1])
    with pytest.raises(ingest.DataLossError, match=r"15.*record 2"):
        list(build())
    assert sum(isinstance(item, bytes) for (item,) in stream(iter(build()))) == 59


def test_tiny_text_files_of_every_kind(tmp_path):
    kinds = [
        (b"a\nb\n", [b"a", b"b"]),
        (b"c\r\n\nd", [b"c", b"", b"d"]),
        (b"\n", [b""]),
        (b"e", [b"e"]),
        (b"f\rg\r", [b"f", b"g"]),
        (b"h\n\r", [b"h"]),
        (codecs.BOM_UTF8 + b"i\n", [b"i"]),
        (gzip.compress(b"j\n"), [b"j"]),
        (b"", []),
    ]
    files = random.Random(0).choices(kinds, [9, 4, 4, 9, 1, 1, 1, 1, 1], k=60) + kinds
    for index, (content, _) in enumerate(files):
        (tmp_path / f"{index:02}").write_bytes(content)
    expected = [line for _, lines in files for line in lines]
    check_contract(lambda: ingest.TextLineDataset(tmp_path / "*"), expected, resumable=False)


@pytest.mark.parametrize(
    ("one_pass", "expected"),
    [
        (lambda: Dataset.range(3), [0, 1, 2]),
        (lambda: Dataset.range(9).skip(2).take(5).batch(2), [[2, 3], [4, 5], [6]]),
        (lambda: Dataset.from_tensors(np.arange(2)).padded_batch(1, [3]), [[[0, 1, 0]]]),
        (lambda: Dataset.range(3).batch(4, drop_remainder=True), []),
        (lambda: Dataset.range(3).map(lambda x: x * 2).cache(), [0, 2, 4]),
        (lambda: Dataset.range(9).filter(lambda x: x > 3).cache().skip(1).take(9), [5, 6, 7, 8]),
    ],
)
def test_short_passes(one_pass, expected):
    check_contract(lambda: one_pass().repeat(30), expected * 30)
    check_contract(lambda: Dataset.range(20).flat_map(lambda _: one_pass()), expected * 20)


def test_a_repeated_cache_keeps_its_first_order_when_resumed_without_its_elements():
    def build():
        return Dataset.range(5).shuffle(5, seed=1).cache().repeat(30)

    first_order = [int(x) for x in Dataset.range(5).shuffle(5, seed=1)]
    check_contract(build, first_order * 30)


def test_a_repeated_cache_runs_its_input_once():
    calls = []
    dataset = Dataset.range(4).map(lambda x: calls.append(x) or x).cache().repeat(1000)
    assert list(dataset) == [0, 1, 2, 3] * 1000
    assert calls == [0, 1, 2, 3]
