"""What a file cache does when its pipeline changes, and when it does not."""

import dataclasses
import functools
import operator
import os
import shutil
import types
import warnings

import numpy as np
import pytest
from support import example, plain, python, write_records

import ingest
from ingest import Dataset
from ingest.errors import FailedPreconditionError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cache"


def test_a_changed_pipeline_is_served_the_old_elements_with_one_warning(path):
    list(Dataset.range(5).cache(path))
    changed = Dataset.range(10).batch(2).cache(path)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert plain(changed) == plain(changed) == [0, 1, 2, 3, 4]
        assert (len(changed), changed.element_spec) == (5, ingest.TensorSpec((), "int64"))
    (warning,) = caught
    assert str(path) in str(warning.message) and "Batch" in str(warning.message)


@pytest.mark.filterwarnings("error")
def test_the_sources_may_be_gone(tmp_path, path):
    def build():
        files = Dataset.list_files(tmp_path / "part-*")
        return files.interleave(ingest.TFRecordDataset).parse().cache(path)

    write_records(tmp_path / "part-0", [example(x=[1]), example(x=[2])])
    list(build())
    (tmp_path / "part-0").unlink()
    assert plain(build().batch(2)) == [{"x": [1, 2]}]
    assert (len(build()), list(build().element_spec)) == (2, ["x"])


@dataclasses.dataclass
class Scale:
    factor: int
    calls: int = 0

    def __call__(self, x):
        self.calls += 1
        return x * self.factor


class Slotted:
    __slots__ = ("offset",)

    def __init__(self, offset):
        self.offset = offset

    def add(self, x):
        return x + self.offset


def through_a_module(value):
    module = types.ModuleType("settings")
    exec(f"LIMIT = {value}\ndef helper(x): return x + LIMIT", vars(module))
    return lambda x: module.helper(x)


def mapped(function):
    return Dataset.range(1, 4).map(function)


CHANGES = {
    "operator": lambda n: Dataset.range(n),
    "seed": lambda n: Dataset.range(20).shuffle(20, seed=n),
    "array": lambda n: Dataset.from_tensor_slices(np.append(np.zeros(999), n)),
    "strings": lambda n: Dataset.from_tensor_slices([b"a", b"%d" % n]),
    "tensors": lambda n: Dataset.from_tensors({"a": np.full(99, n)}),
    "code": lambda n: mapped((lambda x: x + 7) if n == 1 else (lambda x: x * 7)),
    "closure": lambda n: mapped(lambda x: x * n),
    "default": lambda n: mapped(lambda x, table=np.full(99, n): table[x]),  # noqa: B008
    "dict": lambda n: mapped(lambda x, table={"a": [n]}: table["a"][0]),
    "partial": lambda n: mapped(functools.partial(np.add, n)),
    "getter": lambda n: Dataset.from_tensors([4, 5, 6]).map(operator.itemgetter(n)),
    "vocabulary": lambda n: mapped(lambda x, ids={"b": 0, "a": n}: ids["a"]),
    "object that counts": lambda n: mapped(Scale(n)),
    "method": lambda n: mapped(Slotted(n).add),
    "helper's global": lambda n: mapped(through_a_module(n)),
    "wrapped": lambda n: mapped(functools.lru_cache(lambda x: x * n)),
    "captured dataset": lambda n: Dataset.range(1).flat_map(lambda _, d=Dataset.range(n): d),  # noqa: B008
    "generator": lambda n: Dataset.from_generator(lambda: range(n), "int64"),
}


@pytest.mark.parametrize("build", CHANGES.values(), ids=CHANGES)
def test_changes_are_seen_and_nothing_else(path, build):
    first = plain(build(1).cache(path))
    assert plain(build(1).cache(path, on_stale="error")) == first
    with pytest.raises(FailedPreconditionError, match="is stale"):
        list(build(2).cache(path, on_stale="error"))
    assert plain(build(2).cache(path, on_stale="rebuild")) == plain(build(2)) != first
    assert plain(Dataset.load(path)) == plain(build(2))


def test_a_changed_default_of_a_feature_is_seen(tmp_path, path):
    records = ingest.TFRecordDataset(write_records(tmp_path / "records", [example()]))
    for default in 1, 2:
        parsed = records.parse({"x": ingest.FixedLenFeature([], "int64", default)})
        assert plain(parsed.cache(path, on_stale="rebuild")) == [{"x": default}]


READERS = {
    "name": lambda folder: ingest.TFRecordDataset(folder / "part-0"),
    "pattern": lambda folder: ingest.TFRecordDataset(folder / "part-*"),
    "in a function": lambda folder: Dataset.range(1).flat_map(
        lambda index: ingest.TFRecordDataset(folder / f"part-{index}")
    ),
    "listed only": lambda folder: Dataset.list_files(folder / "part-*").map(
        lambda name: np.fromfile(name.decode(), "S3", 1, offset=12).item()
    ),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_a_rewritten_source_file_is_seen(tmp_path, path, read):
    source = write_records(tmp_path / "part-0", [b"old"])
    os.utime(source, (1, 1))
    list(read(tmp_path).cache(path))
    assert list(read(tmp_path).cache(path, on_stale="error")) == [b"old"]
    write_records(source, [b"new"])
    assert list(read(tmp_path).cache(path)) == [b"old"]
    assert list(read(tmp_path).cache(path, on_stale="rebuild")) == [b"new"]


@pytest.mark.parametrize("reader", ["pattern", "pattern in a function"])
def test_an_added_source_file_is_seen(tmp_path, path, reader):
    def read():
        if reader == "pattern":
            return READERS["pattern"](tmp_path)
        return Dataset.range(1).flat_map(lambda _: ingest.TFRecordDataset(tmp_path / "part-*"))

    for count in 1, 2:
        write_records(tmp_path / f"part-{count}", [b"x"])
        assert list(read().cache(path, on_stale="rebuild")) == [b"x"] * count


@pytest.mark.parametrize("kind", ["saved", "corpus"])
def test_a_rewritten_directory_is_seen(tmp_path, path, kind):
    folder = tmp_path / kind
    for count in 2, 9:
        shutil.rmtree(folder, ignore_errors=True)
        data = Dataset.from_tensor_slices({"x": np.arange(count)})
        data.save(f"{folder}/") if kind == "saved" else data.write(folder)
        read = Dataset.load if kind == "saved" else ingest.read
        assert plain(read(folder).cache(path, on_stale="rebuild")) == plain(data)
        assert plain(read(folder).cache(path, on_stale="error")) == plain(data)


def test_a_mapped_array_counts_as_its_file(tmp_path, path):
    def served(rows):
        array = np.load(tmp_path / "array.npy", mmap_mode="r")[rows]
        return plain(Dataset.from_tensor_slices(array).cache(path, on_stale="rebuild"))

    np.save(tmp_path / "array.npy", [1, 2, 3])
    os.utime(tmp_path / "array.npy", (1, 1))
    assert [served(slice(2)), served(slice(1, 3))] == [[1, 2], [2, 3]]
    np.save(tmp_path / "array.npy", [1, 2, 4])
    assert served(slice(1, 3)) == [2, 4]


def test_what_the_pipeline_itself_changes_does_not_count(path):
    calls, random = [], np.random.default_rng()

    def build():
        noisy = Dataset.range(3).map(lambda x: (calls.append(x), random.random())[1])
        return noisy.cache(path, on_stale="error")

    assert plain(build()) == plain(build())
    assert len(calls) == 3


PROGRAM = """
import enum, logging, re, sys, threading
import ingest

class Mode(enum.Enum):
    TRAIN = 1

class Encoder:
    def __init__(self):
        self.words = {"to", "be", "or", "not", frozenset("abc")}
        self.lengths = {word: len(word) for word in self.words}
        self.others = threading.Lock(), logging.getLogger("x"), re.compile("a"), object(), self
        self.mode = Mode.TRAIN

    def __call__(self, x):
        print("ran", file=sys.stderr)
        return x + (self.mode.name in {"a", "b", "c"})

dataset = ingest.Dataset.range(9).shuffle(9).map(Encoder()).cache(sys.argv[1], on_stale="error")
print(*dataset, dataset.fingerprint())
"""


def test_an_unchanged_program_looks_the_same_in_a_new_process(path):
    first, second = (python("-c", PROGRAM, path, env={"PYTHONHASHSEED": seed}) for seed in "12")
    assert (first.stderr, second.stderr) == ("ran\n" * 9, "")
    assert first.stdout == second.stdout


@pytest.mark.parametrize("on_stale", ["keep", "rebuild", "error"])
def test_another_shard_is_an_error(path, on_stale):
    first, second = (Dataset.range(6).shard(2, i).cache(path, on_stale=on_stale) for i in (0, 1))
    racing = iter(second)
    next(racing)
    assert plain(first) == [0, 2, 4]
    for loser in racing, second:
        with pytest.raises(FailedPreconditionError, match=r"shard\(2, 0\).*shard\(2, 1\)"):
            list(loser)
    assert plain(first) == [0, 2, 4]


def test_a_saved_place_does_not_carry_over_to_changed_data(path):
    def build(n):
        return Dataset.from_tensor_slices(np.full(9, n)).cache(path, on_stale="rebuild")

    list(build(1))
    iterator = iter(build(1))
    next(iterator)
    for _ in "before the rebuild", "after it":
        restored = iter(build(2))
        restored.set_state(iterator.get_state())
        with pytest.raises(FailedPreconditionError, match="saved place"):
            next(restored)
        list(build(2))


@pytest.mark.parametrize(
    "bind",
    [
        lambda read, rank: lambda x: read(x, rank),
        lambda read, rank: lambda x, index=rank: read(x, index),
        lambda read, rank: functools.partial(read, rank=np.int64(rank)),
    ],
)
@pytest.mark.parametrize("on_stale", ["keep", "rebuild"])
def test_another_shard_inside_a_function_is_an_error(path, bind, on_stale):
    def build(rank):
        function = bind(lambda _, rank: Dataset.range(6).shard(2, rank), rank)
        return Dataset.range(1).interleave(function).cache(path, on_stale=on_stale)

    assert plain(build(0)) == plain(build(0)) == [0, 2, 4]
    with pytest.raises(FailedPreconditionError, match=r"shard\(2, 0\), but .* is now 1"):
        list(build(1))


def test_reading_ahead_does_not_serve_another_pipelines_draft(path):
    def joined(first, second):
        return plain(first.concatenate(second).prefetch(99))

    snapshots = [mapped(lambda x, n=n: x * n).snapshot(path / "snapshots") for n in (1, 10)]
    assert joined(*snapshots) == [1, 2, 3, 10, 20, 30]
    with pytest.raises(FailedPreconditionError, match="shard's index"):
        joined(*[Dataset.range(6).shard(2, index).cache(path / "shard") for index in (0, 1)])


@pytest.mark.parametrize(
    "first_use",
    [
        lambda build: build("main").element_spec,
        lambda build: next(iter(build("main"))),
        lambda build: list(build("other")),
    ],
)
def test_a_table_that_is_loaded_at_first_use_does_not_count(path, first_use):
    def run_program():
        table = None

        def look_up(x):
            nonlocal table
            table = table or [str(path)] * 9
            return table[x]

        def build(name):
            return mapped(look_up).cache(path / name, on_stale="error")

        first_use(build)
        return list(build("main"))

    assert run_program() == run_program()


def test_a_change_made_while_an_iterator_is_open_counts(path):
    def build():
        return mapped(lambda x: x * factor).cache(path, on_stale="rebuild")

    factor = 2
    with iter(build()) as abandoned:
        next(abandoned)
        factor = 3
    assert plain(build()) == [3, 6, 9]
    factor = 4
    assert plain(build()) == [4, 8, 12]
