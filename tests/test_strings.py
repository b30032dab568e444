"""Making bytes objects from spans."""

import gc
import random
import sys

import numpy as np
import pytest
from contract import check_contract
from support import example, plain, python, write_records

from ingest import Dataset, FixedLenFeature, RaggedFeature, TFRecordDataset
from ingest.errors import InvalidArgumentError
from ingest.formats.example import ExampleParser
from ingest.values.spans import Spans


@pytest.mark.parametrize("longest", [1, 3, 9, 20, 5000])
def test_spans_give_their_own_bytes(longest):
    rng = np.random.default_rng(longest)
    # Mostly zeros, so that strings differ in one place or only in their length.
    words = [bytes(rng.random(rng.integers(longest + 1)) < 0.1) for _ in range(40)]
    strings = [words[index] for index in rng.integers(len(words), size=3000)]
    data = np.frombuffer(b"".join(strings), np.uint8)
    assert Spans.of_packed(data, np.array(list(map(len, strings)))).rows() == strings


def test_megabytes_of_strings_are_copied_whole_at_any_alignment():
    draw = random.Random(0)
    lengths = [3 << 20, *range(200), *range(4000, 4200)]
    strings = [draw.randbytes(length) for length in lengths]
    data = np.frombuffer(b"".join(strings), np.uint8)
    assert Spans.of_packed(data, np.array(lengths)).rows() == strings


def images(count, names, seed=0):
    """Runs of large and of small values, so that chunks of both kinds meet in one batch."""
    draw = random.Random(seed)
    return [
        {name: draw.randbytes(draw.randrange(5)) for name in names}
        | {"image": draw.randbytes(draw.randrange(150_000 if row % 150 < 100 else 9))}
        for row in range(count)
    ]


def records_of(rows):
    return [example(**{name: [value] for name, value in row.items()}) for row in rows]


def batches_of(rows, size):
    groups = [rows[start : start + size] for start in range(0, len(rows), size)]
    return [{name: [row[name] for row in group] for name in group[0]} for group in groups]


@pytest.mark.parametrize("names", ["", "a", "abcde"])
@pytest.mark.parametrize("size", [1, 64, 1000])
@pytest.mark.parametrize("batches_first", [False, True])
def test_large_values_fill_batches_across_blocks(names, size, batches_first, tmp_path):
    rows = images(300, names)
    features = {name: FixedLenFeature([], bytes) for name in rows[0]}
    data = TFRecordDataset([write_records(tmp_path / "data", records_of(rows))] * 2)
    data = data.batch(size).parse(features) if batches_first else data.parse(features).batch(size)
    assert plain(list(data)) == batches_of(2 * rows, size)


def test_large_values_keep_the_contract(tmp_path):
    rows = images(7, "a")
    records = records_of(rows)
    path = write_records(tmp_path / "data", [*records[:3], example(a=[1]), *records[3:]])
    features = {"image": FixedLenFeature([], bytes), "a": RaggedFeature(bytes)}
    first, *rest = batches_of([{"image": row["image"]} for row in rows], 2)
    check_contract(
        lambda: (
            TFRecordDataset(path).parse(features).batch(2).map(lambda it: {"image": it["image"]})
        ),
        [first, InvalidArgumentError, *rest],
    )


@pytest.mark.parametrize("count", [1, 5])
def test_a_default_lives_as_long_as_the_rows_that_use_it_and_no_longer(count):
    default = bytes(range(200))
    unused = sys.getrefcount(default)
    parser = ExampleParser({str(n): FixedLenFeature([], bytes, default) for n in range(count)})
    parsed, _ = parser.parse(Spans.of_bytes([example()] * 3))
    del parser
    gc.collect()
    assert sys.getrefcount(default) > unused
    assert [row["0"] for row in parsed.rows()] == [default] * 3
    del parsed
    assert sys.getrefcount(default) == unused


OUT_OF_MEMORY = """
import resource, sys
import ingest

features = {"n": ingest.FixedLenFeature([], "int64"), "text": ingest.FixedLenFeature([], bytes)}
records = [open(path, "rb").read() for path in sys.argv[2:]]
data = ingest.Dataset.from_tensor_slices(records).parse(features)
data = data.shuffle(1) if sys.argv[1] == "shuffle" else data
list(data)
iterator, limits = iter(data.ignore_errors()), resource.getrlimit(resource.RLIMIT_AS)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (60 << 20), limits[1]))
while True:
    try:
        print(next(iterator)["n"])
    except MemoryError:
        print("full")
        resource.setrlimit(resource.RLIMIT_AS, limits)
    except StopIteration:
        break
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
@pytest.mark.parametrize("after", ["nothing", "shuffle"])
def test_running_out_of_memory_is_raised_and_loses_no_record(after, tmp_path):
    paths = [tmp_path / str(n) for n in range(3)]
    for n, path in enumerate(paths):
        path.write_bytes(example(n=[n], text=[bytes(100 << 20 if n == 1 else 1)]))
    printed = python("-c", OUT_OF_MEMORY, after, *map(str, paths)).stdout.split()
    printed.remove("full")
    assert printed == ["0", "1", "2"]


@pytest.mark.parametrize(
    "apply",
    [
        lambda data, call: data.map(call),
        lambda data, call: data.flat_map(lambda n: Dataset.from_tensors(call(n))),
        lambda data, call: data.group_by_window(
            lambda n: n, lambda key, _: Dataset.from_tensors(call(key)), 1
        ),
    ],
    ids=["map", "flat_map", "group_by_window"],
)
def test_a_function_that_runs_out_of_memory_fails_for_its_element_only(apply):
    def too_large_at_one(number):
        if number == 1:
            raise MemoryError
        return number

    check_contract(lambda: apply(Dataset.range(3), too_large_at_one), [0, MemoryError, 2])
