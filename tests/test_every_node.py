"""Every kind of node in the package is in a plan that goes through the contract."""

import importlib
import inspect
import itertools
import pkgutil

import pytest
import test_operators
import test_transformations
from contract import check_contract, stream
from support import example, write_records

import ingest
from ingest import Dataset, TFRecordDataset
from ingest.engine.node import Node

FEATURES = {"n": ingest.FixedLenFeature([], "int64")}
ROWS = [{"n": n} for n in range(4)]
# These run the command line, compile, or need another library.
NOT_SEARCHED = ("ingest.__main__", "ingest.kernels", "ingest.ray", "ingest.torch")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nodes")
    for part in range(2):
        write_records(folder / f"part-{part}", [example(n=[2 * part + n]) for n in range(2)])
    records(folder).parse(FEATURES).write(folder / "corpus", num_shards=2)
    Dataset.range(3).save(folder / "saved")
    return folder


def records(folder):
    return TFRecordDataset(folder / "part-*")


def cached_share(folder, numbers=itertools.count()):  # noqa: B008
    return Dataset.range(4).cache(folder / f"cache-{next(numbers)}").distribute(2, 1)


CASES = {
    "parse": (lambda folder: records(folder).parse(FEATURES), ROWS),
    "parse in a map": (
        lambda folder: records(folder).map(lambda record: ingest.parse_example(record, FEATURES)),
        ROWS,
    ),
    "names from a dataset": (
        lambda folder: TFRecordDataset(Dataset.from_tensors(f"{folder}/part-*")).parse(FEATURES),
        ROWS,
    ),
    "corpus": (lambda folder: ingest.read(folder / "corpus"), ROWS),
    "load": (lambda folder: Dataset.load(folder / "saved"), [0, 1, 2]),
    "cache": (lambda _: Dataset.range(3).cache(), [0, 1, 2]),
    "global shuffle": (lambda _: Dataset.from_tensor_slices([7, 7]).global_shuffle(1), [7, 7]),
    "share of files": (lambda folder: records(folder).parse(FEATURES).distribute(2, 1), ROWS[2:]),
    "cached share": (cached_share, [1, 3]),
    "even batches": (lambda _: Dataset.range(9).batch(2).distribute(2, 1), [[1, 3], [5], [7]]),
    "padded share": (lambda _: Dataset.range(7).distribute(3, 2, remainder="pad"), [2, 5, 6]),
    "filled batches": (
        lambda _: Dataset.range(10).distribute(2, 0, remainder="pad").batch(3, True),
        [[0, 2, 4], [6, 8, 6]],
    ),
    "dealt share": (
        lambda _: (
            Dataset.range(8).filter(lambda x: x < 6).take(5).distribute(2, 1, remainder="pad")
        ),
        [1, 3, 4],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_contract(folder, name):
    build, expected = CASES[name]
    check_contract(lambda: build(folder), expected)


def kinds_of(base):
    return {base}.union(*map(kinds_of, base.__subclasses__()))


def test_no_node_is_left_out(folder, monkeypatch):
    for module in pkgutil.walk_packages(ingest.__path__, "ingest."):
        if not module.name.startswith(NOT_SEARCHED):
            importlib.import_module(module.name)
    unopened = {
        kind
        for kind in kinds_of(Node)
        if kind.__module__.startswith("ingest.") and not kind.__module__.startswith(NOT_SEARCHED)
        if not inspect.isabstract(kind) and not kind.__name__.startswith("_")
    }
    for kind in unopened:

        def noting(node, context, state, original=kind.open):
            unopened.discard(type(node))
            return original(node, context, state)

        monkeypatch.setattr(kind, "open", noting)
    for build, _ in *test_operators.CASES.values(), *test_transformations.CASES.values():
        stream(iter(build()))
    for build, _ in CASES.values():
        stream(iter(build(folder)))
    assert unopened == set()
