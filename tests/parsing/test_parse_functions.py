"""A map that only parses is rewritten, and no other is. Either way it gives the same."""

import functools
import itertools
import types

import numpy as np
import pytest
from contract import SETTINGS, check_contract, iterate, stream
from support import exact, example, plain, write_records

from ingest import Dataset, InvalidArgumentError, TFRecordDataset, tf

SPEC = {"n": tf.io.FixedLenFeature([], tf.int64), "s": tf.io.FixedLenFeature([], tf.string, "")}
UNEVEN = {"v": tf.io.RaggedFeature(tf.int64), "s": tf.io.VarLenFeature(tf.string)}
PADDED = {"v": tf.io.FixedLenSequenceFeature([], tf.int64, True)}
RECORDS = [example(n=[n] * (1 + (n == 9)), s=[b"%d" % n], v=[n] * (1 + n // 5)) for n in range(12)]
config = types.SimpleNamespace(features=SPEC)
seen = []


def written_out(record, width=1):
    features = {
        "n": tf.io.FixedLenFeature([width * width], np.int64),
        "s": tf.io.FixedLenFeature(shape=(), dtype=bytes, default_value=""),
    }
    parsed = tf.io.parse_example(serialized=record, features=features)
    label = parsed.pop("n")
    return parsed, label


class Model:
    def __init__(self):
        self.features = UNEVEN

    def decode(self, record):
        return tf.io.parse_example(record, self.features)


def logs(record):
    seen.append(record)
    return tf.io.parse_example(record, SPEC)


def catches(record):
    try:
        return tf.io.parse_example(record, SPEC)["s"]
    except InvalidArgumentError:
        return b""


def counts(record):
    config.calls = getattr(config, "calls", 0) + 1
    return tf.io.parse_example(record, SPEC)


def repeats(record):
    parsed = tf.io.parse_example(record, SPEC)
    return parsed["n"], parsed["n"]


def drops(record, name=np.str_("n")):  # noqa: B008
    parsed = tf.io.parse_example(record, SPEC)
    parsed.pop(name, None)
    return parsed


class Overridden:
    def __init__(self):
        vars(self)["features"] = SPEC

    @property
    def features(self):
        return UNEVEN

    def decode(self, record):
        return tf.io.parse_example(record, self.features)


KEY = np.str_("key")
ONLY_PARSING = [
    lambda record: tf.io.parse_example(record, SPEC),
    lambda record: tf.io.parse_single_example(record, config.features),
    lambda record: tf.io.parse_example(record, PADDED)["v"],
    lambda record: written_out(record, 1),
    functools.partial(tf.io.parse_example, features=UNEVEN),
    written_out,
    Model().decode,
]
DOING_MORE = [
    logs,
    catches,
    counts,
    repeats,
    drops,
    Overridden().decode,
    lambda record: {KEY: tf.io.parse_example(record, SPEC)["n"]},
    lambda record: {record: tf.io.parse_example(record, SPEC)["n"]},
    lambda record: {config.__doc__: tf.io.parse_example(record, SPEC)["n"]},
    lambda record: record,
    lambda record: tf.io.parse_example(RECORDS[0], SPEC),
    lambda record: tf.io.parse_example(record[:0], UNEVEN),
    lambda record: (tf.io.parse_example(record, SPEC), record),
    lambda record: tf.io.parse_example(record, SPEC)["n"] + 1,
    lambda record: tf.io.parse_example(record, SPEC if len(record) > 3 else UNEVEN),
    lambda record: tf.io.parse_example(record, SPEC.copy()),
    lambda record: tf.io.parse_example(record, {}),
]


@pytest.mark.parametrize("function", ONLY_PARSING + DOING_MORE)
def test_the_rewrite_changes_no_result(tmp_path, function):
    files = TFRecordDataset(write_records(tmp_path / "records", RECORDS))
    assert ("ParseInMap" in files.map(function).explain()) == (function in ONLY_PARSING)
    sources = [files, files.batch(2), Dataset.from_tensor_slices(RECORDS), Dataset.range(2)]
    for source, batch in itertools.product(sources, [False, True]):
        dataset = source.map(function).batch(2) if batch else source.map(function)
        optimised, unoptimised = (
            exact(stream(iterate(dataset, settings))) for settings in SETTINGS[:2]
        )
        assert optimised == unoptimised


@pytest.mark.parametrize("function", ONLY_PARSING)
@pytest.mark.parametrize("batch", [None, 2])
def test_the_spec_of_a_map_that_only_parses_fits_its_elements(function, batch):
    records = Dataset.from_tensor_slices(RECORDS[:8])
    dataset = (records.batch(batch, drop_remainder=True) if batch else records).map(function)
    elements = plain([item for (item,) in stream(iter(dataset))])
    check_contract(lambda: dataset, elements)


def test_a_map_that_only_parses_knows_its_sizes_without_reading():
    features = {"n": tf.io.FixedLenFeature([1], tf.int64), "v": tf.io.RaggedFeature(tf.int64)}

    def decode(record):
        return tf.io.parse_single_example(record, features)

    batches = TFRecordDataset("absent").map(decode).batch(4, drop_remainder=True)
    assert batches.element_spec == {
        "n": tf.TensorSpec([4, 1], tf.int64),
        "v": tf.TensorSpec([4, None], tf.int64),
    }
    batch = Dataset.from_tensor_slices(RECORDS[4:6]).map(decode).ragged_batch(2)
    found = batch.get_single_element()
    assert (found["n"].tolist(), found["v"].to_list()) == ([[4], [5]], [[4], [5, 5]])


def test_recognising_has_no_effect():
    before = len(seen), dict(vars(config)), dict(SPEC)
    for function in logs, counts, lambda record: SPEC.clear():
        Dataset.range(1).map(function).explain()
    assert (len(seen), vars(config), SPEC) == before


def test_a_state_restores_with_or_without_the_rewrite(tmp_path):
    dataset = TFRecordDataset(write_records(tmp_path / "r", RECORDS[:9])).map(written_out).batch(2)
    for saving, restoring in itertools.permutations(SETTINGS[:2]):
        first, second = iterate(dataset, saving), iterate(dataset, restoring)
        next(first)
        second.set_state(first.get_state())
        assert [label.ravel().tolist() for _, label in second] == [[2, 3], [4, 5], [6, 7], [8]]


def test_a_cache_notices_another_arrangement(tmp_path):
    files = TFRecordDataset(write_records(tmp_path / "r", RECORDS[:2]))
    numbers = files.map(lambda record: tf.io.parse_example(record, SPEC)["n"])
    strings = files.map(lambda record: tf.io.parse_example(record, SPEC)["s"])
    assert list(numbers.cache(tmp_path / "cache", on_stale="rebuild")) == [0, 1]
    assert list(strings.cache(tmp_path / "cache", on_stale="rebuild")) == [b"0", b"1"]
