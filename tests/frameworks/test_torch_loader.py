"""ingest.torch.DataLoader, and datasets in PyTorch's own loader."""

import functools
import io
import multiprocessing
import os

import numpy as np
import pytest
from support import ROOT, example, python, write_records

import ingest
from ingest import Dataset
from tools.generate_states import FOLDER, PIPELINES, TAKEN

torch = pytest.importorskip("torch")
DataLoader = pytest.importorskip("ingest.torch").DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
START_METHODS = [it for it in ("fork", "spawn") if it in multiprocessing.get_all_start_methods()]


def doubled(size=4):
    return Dataset.range(21).shuffle(21, seed=1).map(lambda i: 2 * i).batch(size)


def values(batches):
    return [batch.tolist() for batch in batches]


def test_importing_ingest_does_not_import_torch():
    done = python("-c", "import sys, ingest; list(ingest.Dataset.range(1)); print(*sys.modules)")
    assert "ingest" in done.stdout.split()
    assert "torch" not in done.stdout.split()


def test_each_kind_of_value(tmp_path):
    records = [example(n=[1], s=[b"a"], r=[1, 2], v=[0.5]), example(n=[2], s=[b"b"], r=[3])]
    features = {
        "n": ingest.FixedLenFeature([], "int64"),
        "s": ingest.FixedLenFeature([], "string"),
        "r": ingest.RaggedFeature("int64"),
        "v": ingest.VarLenFeature("float32"),
    }
    dataset = ingest.TFRecordDataset(write_records(tmp_path / "a", records)).parse(features)
    (batch,) = DataLoader(dataset.batch(2))
    assert (batch["n"].dtype, batch["n"].tolist()) == (torch.int64, [1, 2])
    assert batch["s"] == [b"a", b"b"]
    assert batch["r"].row_splits.tolist() == [0, 2, 3]
    assert batch["r"].to(torch.float32).values.dtype == torch.float32
    assert batch["r"].to(torch.float32).row_splits.dtype == torch.int32
    assert values(batch["r"].to_nested().unbind()) == [[1, 2], [3]]
    assert batch["v"].to_dense().tolist() == [[0.5], [0.0]]
    first = next(iter(DataLoader(dataset)))
    assert (first["n"].shape, first["s"]) == ((), b"a")


def test_tensors_share_memory_where_they_can():
    from ingest.torch.tensors import to_tensors

    array = np.arange(4.0)
    shared, flipped, swapped = to_tensors((array, array[::-1], array.astype(">f4")))
    assert shared.data_ptr() == array.ctypes.data
    assert (flipped.tolist(), swapped.tolist()) == ([3, 2, 1, 0], [0, 1, 2, 3])


def test_pin_memory():
    if torch.cuda.is_available() or torch.backends.mps.is_available():
        assert all(batch.is_pinned() for batch in DataLoader(doubled(), pin_memory=True))
        return
    with pytest.warns(UserWarning, match="without an accelerator"):
        assert len(list(DataLoader(doubled(), pin_memory=True))) == 6


def test_epochs_reshuffle_and_can_be_chosen():
    loader, dataset = DataLoader(doubled()), doubled()
    epochs = [values(loader) for _ in range(3)]
    assert epochs == [values(dataset) for _ in range(3)]
    assert epochs[0] != epochs[1] != epochs[2]
    loader.set_epoch(1)
    assert (values(loader), loader.epoch) == (epochs[1], 2)


def test_no_pass_of_a_repeat_comes_again_in_the_next_epoch():
    loader = DataLoader(doubled(21).repeat(2))
    assert len({tuple(batch) for batch in values(loader) + values(loader)}) == 4


def test_len(tmp_path):
    records = ingest.TFRecordDataset(write_records(tmp_path / "a", [b"x"] * 9)).batch(4)
    assert len(DataLoader(records)) == 3
    assert [len(DataLoader(records, world_size=2, rank=rank)) for rank in range(2)] == [2, 2]
    for dataset in records.repeat(), records.filter(lambda _: True):
        with pytest.raises(TypeError, match="no length"):
            len(DataLoader(dataset))


def test_ranks_come_from_a_launcher_and_split_only_once(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    numbers = Dataset.range(6)
    assert values(DataLoader(numbers)) == values(DataLoader(numbers.distribute(2, 1))) == [1, 3, 5]
    assert values(DataLoader(numbers.shard(2, 1), world_size=1)) == [1, 3, 5]
    with pytest.raises(ingest.InvalidArgumentError, match="split that again"):
        DataLoader(numbers.shard(2, 1))
    with pytest.raises(ingest.FailedPreconditionError, match="2 or 3 steps"):
        list(DataLoader(Dataset.range(5)))
    assert values(DataLoader(Dataset.range(5), remainder="drop")) == [1, 3]


def stored(state):
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("steps", range(5))
def test_resume_at_every_step(steps):
    build = functools.partial(DataLoader, doubled(), world_size=2, rank=1)
    unbroken, loader, resumed = build(), build(), build()
    expected = [batch for _ in range(3) for batch in values(unbroken)]
    list(loader)
    iterator = iter(loader)
    done = 3 + len([batch for _, batch in zip(range(steps), iterator)])
    resumed.load_state_dict(stored(loader.state_dict()))
    resumed.load_state_dict(resumed.state_dict())
    rest = []
    for epoch in range(resumed.epoch, 3):
        resumed.set_epoch(epoch)
        rest += values(resumed)
    assert rest == expected[done:]


def test_a_version_1_state():
    saved = (ROOT / FOLDER / "shuffle-repeat.state").read_bytes()
    build = PIPELINES["shuffle-repeat"]
    loader = DataLoader(build())
    loader.load_state_dict(
        {"version": 1, "world_size": 1, "rank": 0, "epoch": 0, "iterator": saved}
    )
    assert values(loader) == values(build())[TAKEN:]


def test_other_states_are_refused():
    state = DataLoader(doubled()).state_dict()
    for loader, given, message in [
        (DataLoader(doubled(5)), state, "different pipeline"),
        (DataLoader(doubled(), world_size=2, rank=1), state, "a state for each rank"),
        (DataLoader(doubled()), state | {"version": 2}, "upgrade"),
        (DataLoader(doubled()), {}, "not a state"),
    ]:
        with pytest.raises(ingest.errors.OpError, match=message):
            loader.load_state_dict(given)


@pytest.mark.parametrize("kind", [ingest.DataLossError, ingest.NotFoundError])
def test_errors_survive_pytorch_raising_them_again(kind):
    with pytest.raises(kind, match="the cause"):
        torch._utils.ExceptionWrapper((kind, kind("the cause"), None)).reraise()


@pytest.mark.parametrize("method", START_METHODS)
def test_workers_change_neither_batches_nor_state(method):
    alone = DataLoader(doubled())
    loader = DataLoader(doubled(), 2, multiprocessing_context=method, persistent_workers=True)
    assert values(loader) == values(alone)
    iterator = iter(alone)
    next(iterator)
    loader.load_state_dict(alone.state_dict())
    assert values(loader) == values(iterator)


@pytest.mark.skipif("fork" not in START_METHODS, reason="spawning is slow")
class TestForkedWorkers:
    def test_they_run_the_maps_with_their_own_random_numbers(self):
        def draw(_):
            return os.getpid(), int(os.environ["WORKER"]), np.random.randint(2**62)

        def note(number):
            os.environ["WORKER"] = str(number)

        dataset = Dataset.range(40).map(draw).batch(40)
        loader = DataLoader(dataset, 2, multiprocessing_context="fork", worker_init_fn=note)
        processes, workers, drawn = (sum(values(it), []) for it in zip(*loader, *loader))  # noqa: RUF017
        assert os.getpid() not in processes
        assert set(workers) <= {0, 1}
        assert len(set(drawn)) == 80

    def test_an_error_keeps_its_place(self):
        dataset = Dataset.range(3).map(lambda i: 6 // (int(i) - 1))
        with iter(DataLoader(dataset, 2, multiprocessing_context="fork")) as iterator:
            assert next(iterator) == -6
            with pytest.raises(ZeroDivisionError):
                next(iterator)
            assert values(iterator) == [6]

    def test_a_death_is_reported(self):
        dataset = Dataset.range(3).map(lambda _: os._exit(1)).ignore_errors()
        with pytest.raises(ingest.FailedPreconditionError, match="worker process.*died"):
            list(DataLoader(dataset, 1, multiprocessing_context="fork"))

    def test_the_plain_loader_never_duplicates(self):
        class Wrapped(torch.utils.data.IterableDataset):
            def __init__(self, split):
                self.dataset, self.split = Dataset.range(14).distribute(2, 0), split

            def __iter__(self):
                return iter(self.split(self.dataset, torch.utils.data.get_worker_info()))

        def load(dataset):
            plain = torch.utils.data.DataLoader
            return list(plain(dataset, num_workers=2, multiprocessing_context="fork"))

        for dataset in Dataset.range(7), Wrapped(lambda dataset, _: dataset.prefetch(1)):
            with pytest.raises(Exception, match="use ingest.torch.DataLoader"):
                load(dataset)
        with pytest.raises(TypeError, match="use ingest.torch.DataLoader"):
            next(iter(torch.utils.data.DataLoader(Dataset.range(7).filter(bool))))
        split = Wrapped(lambda dataset, worker: dataset.shard(worker.num_workers, worker.id))
        assert sorted(map(int, load(split))) == list(range(0, 14, 2))
