"""Many scalar features of one dtype, which travel side by side until they are handed out."""

import gc
import itertools
import pickle
import random

import numpy as np
import pytest
from contract import check_contract
from support import example, plain, until_error, write_records

import ingest
from ingest import Dataset, FixedLenFeature, RaggedFeature, TFRecordDataset
from ingest.engine.context import Context
from ingest.engine.cursor import Cursor
from ingest.engine.node import UNLIMITED
from ingest.errors import InvalidArgumentError
from ingest.values.bundles import Bundled

DTYPES = {"int64": np.int64, "float": np.float32, "bytes": bytes}
DEFAULTS = {"int64": -7_654_321_098, "float": 0.0625, "bytes": b"absent"}
# Sorted by name, the dtypes alternate. The first feature of each has a default.
SCALARS = {f"{number}{kind}": kind for number in range(5) for kind in DTYPES}
FEATURES = {
    name: FixedLenFeature([], DTYPES[kind], DEFAULTS[kind] if name[0] == "0" else None)
    for name, kind in SCALARS.items()
} | {"2pair": FixedLenFeature([2], np.int64)}


def make_rows(count, longest=9, seed=0):
    draw = random.Random(seed)
    makers = {
        "int64": lambda: draw.randrange(-(2**63), 2**63) >> draw.randrange(64),
        "float": lambda: draw.randrange(-999, 999) / 8,
        "bytes": lambda: draw.randbytes(draw.randrange(longest + 1)),
    }
    return [
        {
            name: DEFAULTS[kind] if name[0] == "0" and draw.random() < 0.3 else makers[kind]()
            for name, kind in SCALARS.items()
        }
        | {"2pair": [row, -row]}
        for row in range(count)
    ]


def serialized(row):
    present = {name: value for name, value in row.items() if value not in DEFAULTS.values()}
    return example(**{name: v if isinstance(v, list) else [v] for name, v in present.items()})


def batched(rows, size):
    groups = [rows[start : start + size] for start in range(0, len(rows), size)]
    return [{name: [row[name] for row in group] for name in group[0]} for group in groups]


def parsed(path, rows, features=FEATURES):
    return TFRecordDataset(write_records(path, map(serialized, rows))).parse(features)


def first_chunk(dataset):
    cursor = Cursor(dataset._plan, Context())
    try:
        return cursor.read(UNLIMITED)
    finally:
        cursor.close()


def shuffled(rows, size):
    return [rows[index] for index in Dataset.range(len(rows)).shuffle(size, seed=3)]


PIPELINES = {
    "rows": (lambda data: data, lambda rows: rows),
    "batch": (lambda data: data.batch(4), lambda rows: batched(rows, 4)),
    "batch twice": (
        lambda data: data.take(8).batch(2).batch(2),
        lambda rows: batched(batched(rows[:8], 2), 2),
    ),
    "unbatch": (lambda data: data.batch(4).unbatch(), lambda rows: rows),
    "rebatch": (lambda data: data.batch(4).rebatch(3), lambda rows: batched(rows, 3)),
    "padded": (lambda data: data.padded_batch(4), lambda rows: batched(rows, 4)),
    "shuffle": (
        lambda data: data.shuffle(5, seed=3).batch(4),
        lambda rows: batched(shuffled(rows, 5), 4),
    ),
    "cache": (lambda data: data.cache().repeat(2).batch(5), lambda rows: batched(rows * 2, 5)),
    "cache of batches": (
        lambda data: data.batch(4).cache().repeat(2),
        lambda rows: batched(rows, 4) * 2,
    ),
    "filter": (
        lambda data: data.filter(lambda row: row["2pair"][0] % 2 == 0).prefetch(2).batch(4),
        lambda rows: batched(rows[::2], 4),
    ),
    "joined to plain rows": (
        lambda data: data.concatenate(data.map(dict)).batch(5),
        lambda rows: batched(rows * 2, 5),
    ),
    "zip": (
        lambda data: Dataset.zip(data, data.skip(1)),
        lambda rows: list(itertools.pairwise(rows)),
    ),
    "overlapping windows": (
        lambda data: data.window(3, shift=1, drop_remainder=True).flat_map(
            lambda window: Dataset.zip(window).batch(3)
        ),
        lambda rows: [batched(rows[start:], 3)[0] for start in range(len(rows) - 2)],
    ),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_operators_keep_the_contract(name, tmp_path):
    rows, (apply, expect) = make_rows(9), PIPELINES[name]
    path = write_records(tmp_path / "data", map(serialized, rows))
    assert isinstance(first_chunk(TFRecordDataset(path).parse(FEATURES)), Bundled)
    check_contract(lambda: apply(TFRecordDataset(path).parse(FEATURES)), expect(rows))


def test_records_that_do_not_fit_keep_their_places(tmp_path):
    rows = make_rows(8)
    bad = {0: {"3int64": 1.5}, 3: {"1bytes": [b"a", b"b"]}, 4: {"4float": DEFAULTS["float"]}}
    records = [serialized(row | bad.get(number, {})) for number, row in enumerate(rows)]
    path = write_records(tmp_path / "data", records)
    expected = [InvalidArgumentError if number in bad else row for number, row in enumerate(rows)]
    check_contract(lambda: TFRecordDataset(path).parse(FEATURES), expected)
    good, error = until_error(TFRecordDataset(path).skip(1).parse(FEATURES))
    assert len(good) == 2
    assert "'1bytes'" in str(error) and "record 3" in str(error)


@pytest.mark.parametrize("longest", [0, 9, 1500, 50_000])
def test_strings_outlive_their_blocks(longest, tmp_path):
    rows = make_rows(min(500, 2_000_000 // (longest + 1)), longest)
    dataset = parsed(tmp_path / "data", rows)
    assert plain(dataset.shuffle(70, seed=3).batch(33)) == batched(shuffled(rows, 70), 33)
    in_memory, on_disk = dataset.cache(), dataset.batch(7).cache(str(tmp_path / "cache"))
    assert plain(in_memory) == rows
    assert plain(on_disk) == batched(rows, 7)
    gc.collect()
    others = make_rows(len(rows), longest, seed=1)
    assert plain(parsed(tmp_path / "other", others)) == others
    assert plain(in_memory) == rows
    assert plain(on_disk) == batched(rows, 7)


def test_a_feature_that_is_kept_holds_no_other(tmp_path):
    (batch,) = parsed(tmp_path / "data", make_rows(100)).batch(100)
    for name in SCALARS:
        array = batch[name]
        assert array.flags.c_contiguous and array.flags.writeable
        assert (array if array.base is None else array.base).nbytes == array.nbytes


def test_a_pickled_chunk_holds_its_own_strings(tmp_path):
    rows = make_rows(9)
    stored = pickle.dumps(first_chunk(parsed(tmp_path / "data", rows)))
    assert rows[1]["1bytes"] in stored
    assert plain(pickle.loads(stored).rows()) == rows


@pytest.mark.parametrize("count", [0, 1, 63, 64, 65, 130])
def test_parse_example_takes_any_number_of_records(count):
    rows = make_rows(count)
    batch = ingest.parse_example(np.array(list(map(serialized, rows)), object), FEATURES)
    assert plain(batch) == {name: [row[name] for row in rows] for name in FEATURES}
    assert [batch[f"1{kind}"].dtype for kind in DTYPES] == [np.int64, np.float32, object]


def test_merged_records_are_read_as_protobuf_reads_them():
    earlier, later = make_rows(20), make_rows(20, seed=1)
    records = [serialized(a) + serialized(b) for a, b in zip(earlier, later, strict=True)]
    expected = [
        {name: a[name] if b[name] in DEFAULTS.values() else b[name] for name in a}
        for a, b in zip(earlier, later, strict=True)
    ]
    source = Dataset.from_tensor_slices(np.array(records, object))
    assert plain(source.parse(FEATURES).batch(6)) == batched(expected, 6)


@pytest.mark.parametrize("kind", DTYPES)
@pytest.mark.parametrize("length", [lambda row, key: 2, lambda row, key: row * key % 3])
def test_lists_of_one_dtype_are_told_apart(kind, length, tmp_path):
    make = {"int64": int, "float": float, "bytes": lambda number: b"%d" % number}[kind]
    lists = [
        {
            f"list{key}": [make(100 * row + 10 * key + at) for at in range(length(row, key))]
            for key in range(9)
        }
        for row in range(5)
    ]
    rows = [scalars | more for scalars, more in zip(make_rows(5), lists, strict=True)]
    records = [
        serialized(scalars) + example(**{name: (kind, values) for name, values in more.items()})
        for scalars, more in zip(make_rows(5), lists, strict=True)
    ]
    path = write_records(tmp_path / "data", records)
    features = FEATURES | dict.fromkeys(lists[0], RaggedFeature(DTYPES[kind]))
    check_contract(lambda: TFRecordDataset(path).batch(2).parse(features), batched(rows, 2))


@pytest.mark.parametrize("long_from", [0, 1, 150, 299, 300])
def test_strings_are_right_whichever_row_finds_no_room_beside_the_others(long_from, tmp_path):
    rows = make_rows(long_from) + make_rows(300 - long_from, longest=900, seed=1)
    records = list(map(serialized, rows))
    records[100] += b"\x78\x01"  # an unknown field, which protobuf has to take out
    data = TFRecordDataset(write_records(tmp_path / "data", records)).parse(FEATURES)
    chunk = first_chunk(data)
    gc.collect()
    # Another pass takes over any memory that the chunk has failed to keep.
    list(parsed(tmp_path / "other", make_rows(300, longest=900, seed=2)))
    assert plain(chunk.rows()) == rows[: len(chunk)]
    assert plain(list(data.batch(64))) == batched(rows, 64)
