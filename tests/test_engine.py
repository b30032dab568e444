"""Demand, epochs, saved state, threads and interrupts."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
import weakref

import cloudpickle
import numpy as np
import pytest
from support import FIXTURES, ROOT, example, plain, python, write_records

import ingest
from ingest import Dataset
from ingest.engine.context import Context, Settings
from ingest.engine.cursor import Cursor

EPOCHS = [[0, 4, 1, 3, 2], [3, 4, 1, 0, 2], [2, 4, 3, 0, 1]]  # TensorFlow's, for seed 42


def shuffled():
    return Dataset.range(5).shuffle(5, 42)


@pytest.mark.parametrize(
    ("finish", "calls"),
    [
        (lambda ds: ds.take(3), 3),
        (lambda ds: ds.batch(4).take(3), 12),
        (lambda ds: ds.skip(5).take(3), 8),
        (lambda ds: ds.filter(lambda x: x % 10 == 0).take(3), 21),
        (lambda ds: ds.shuffle(100).take(3), 102),
        (lambda ds: ds.interleave(lambda x: Dataset.range(5), 2).take(12), 4),
        (lambda ds: Dataset.range(9).interleave(lambda x: ds, 3, 2).take(50), 50),
        (lambda ds: ds.repeat().take(1500), 1500),
    ],
)
def test_user_code_stops_at_a_take(finish, calls):
    seen = []
    list(finish(Dataset.range(1000).map(lambda x: seen.append(x) or x)))
    assert len(seen) == calls


def test_user_code_stays_on_the_consumers_thread():
    threads = set()
    records = ingest.TFRecordDataset(FIXTURES / "reviews/train-*").repeat(20)
    mapped = records.map(lambda x: threads.add(threading.get_ident()) or x)
    list(mapped.parse({"label": ingest.FixedLenFeature([], "int64")}))
    assert threads == {threading.get_ident()}


def test_a_users_exception_arrives_as_itself():
    error = KeyError("mine")

    def fail(_):
        raise error

    with pytest.raises(KeyError) as caught:
        list(Dataset.range(3).map(fail, 2).batch(2).prefetch(1))
    assert caught.value is error


def test_stop_iteration_in_a_function_is_not_the_end():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(Dataset.range(3).map(lambda x: next(iter(()))))


def test_each_iterator_takes_an_epoch():
    dataset = shuffled()
    iter(dataset)
    assert plain(dataset) == EPOCHS[1]
    assert plain(dataset.batch(5)) == [EPOCHS[2]]


def test_reading_ahead_uses_no_epoch():
    dataset = shuffled()
    with iter(dataset.repeat().prefetch(100)) as iterator:
        assert plain([next(iterator) for _ in range(7)]) == (EPOCHS[0] + EPOCHS[1])[:7]
        time.sleep(0.05)
    assert plain(dataset) == EPOCHS[2]


def test_splitting_a_reshuffled_dataset_is_an_error():
    dataset = shuffled().batch(1)
    dataset.take(2)
    with pytest.raises(ingest.InvalidArgumentError, match="reshuffle_each_iteration=False"):
        dataset.skip(2)
    fixed = Dataset.range(5).shuffle(5, reshuffle_each_iteration=False)
    assert sorted(plain(fixed.take(2)) + plain(fixed.skip(2))) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("count", "size"), [(70_000, 50_000), (70_000, 100), (3000, 1000)])
def test_shuffle_follows_the_buffer_rule(count, size):
    from ingest.engine.randomness import random_words

    words = iter(random_words((87654321, 7), 0, count).tolist())
    items = list(range(count))
    for head in range(count):
        pick = head + next(words) % min(size, count - head)
        items[head], items[pick] = items[pick], items[head]
    numbers = Dataset.range(count) if count > 3000 else Dataset.range(count).map(lambda x: x)
    assert plain(numbers.shuffle(size, 7, False)) == items


RESUME = """
import sys, ingest
dataset = (
    ingest.Dataset.list_files(sys.argv[1]).interleave(ingest.TFRecordDataset, 3).shuffle(30)
    .parse({"title": ingest.FixedLenFeature([], "string")}).repeat(2).batch(7).prefetch(2)
)
iterator = iter(dataset)
if sys.argv[2:]:
    iterator.set_state(bytes.fromhex(sys.argv[2]))
else:
    next(iterator), next(iterator)
    print(iterator.get_state().hex())
print([batch["title"].tolist() for batch in iterator])
"""


def test_unseeded_state_restores_in_another_process():
    state, rest = python("-c", RESUME, FIXTURES / "reviews/*", check=True).stdout.splitlines()
    assert rest.count("review") == 200 - 14
    assert python("-c", RESUME, FIXTURES / "reviews/*", state, check=True).stdout.strip() == rest


def test_foreign_and_damaged_states_are_refused():
    state = iter(shuffled()).get_state()
    with pytest.raises(ingest.FailedPreconditionError, match="different pipeline"):
        iter(Dataset.range(5).shuffle(5, 43)).set_state(state)
    for damaged in state[:-1], state[:-1] + b"!", b"", b"something else entirely":
        with pytest.raises(ingest.DataLossError):
            iter(shuffled()).set_state(damaged)


def test_threads_share_one_iterator():
    iterator, found = iter(Dataset.range(200_000)), [[], [], []]
    threads = [threading.Thread(target=part.extend, args=[iterator]) for part in found]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert np.array_equal(np.sort(np.concatenate(found)), np.arange(200_000))


@pytest.fixture
def busy(tmp_path):
    """A pipeline with every kind of thread."""
    for shard in range(3):
        write_records(tmp_path / f"{shard}", [b"\x12\x7f" + b"x" * 127] * 80_000)
    records = Dataset.list_files(tmp_path / "*").interleave(ingest.TFRecordDataset)
    parsed = records.parse({"x": ingest.FixedLenFeature([], "int64", 1)})
    return parsed.batch(1000).map(lambda batch: batch["x"].sum(), 2).prefetch(2)


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_dropped_iterator_leaves_nothing(busy):
    def resources():
        return set(threading.enumerate()), set(os.listdir("/proc/self/fd"))

    list(busy)
    gc.collect()
    threads, files = resources()
    gc.disable()
    try:
        iterator = iter(busy)
        assert sum(next(iterator) for _ in range(60)) == 60_000
        assert resources()[0] - threads
        del iterator
        assert wait_until(lambda: resources()[0] <= threads and len(resources()[1]) <= len(files))
    finally:
        gc.enable()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_an_iterator_goes_on_in_a_forked_child(busy):
    iterator = iter(busy)
    assert sum(next(iterator) for _ in range(60)) == 60_000
    if not (child := os.fork()):
        signal.alarm(60)
        try:
            os._exit(int(sum(iterator) != 180_000))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert sum(iterator) == 180_000


def test_an_interrupt_loses_no_element():
    interrupts = [KeyboardInterrupt()]

    def interrupted(x):
        if x == 50 and interrupts:
            raise interrupts.pop()
        return x

    iterator, found = iter(Dataset.range(100).map(interrupted).batch(7)), []
    with pytest.raises(KeyboardInterrupt):
        found.extend(iterator)
    found.extend(iterator)
    assert np.concatenate(found).tolist() == list(range(100))


def test_ctrl_c_does_not_wait_for_a_stuck_function():
    program = (
        "import ingest, os, time\n"
        "def stuck(x): os.write(1, b'started\\n'); time.sleep(3600)\n"
        "list(ingest.Dataset.range(9).map(stuck, 2).prefetch(1))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_building_and_explaining_read_and_compile_nothing():
    program = (
        "import sys, ingest\n"
        "ds = ingest.Dataset.list_files('missing-*').interleave(ingest.TFRecordDataset)\n"
        "print(ds.parse({'x': ingest.FixedLenFeature([], 'int64')}).batch(8).explain())\n"
        "assert not {'numba', 'fsspec', 'pyarrow', 'tensorflow'} & set(sys.modules)"
    )
    done = python("-c", program)
    assert done.returncode == 0, done.stderr
    assert "align=8" in done.stdout


def test_statistics_count_each_stage():
    records = Dataset.list_files(FIXTURES / "reviews/*").interleave(ingest.TFRecordDataset)
    iterator = iter(records.filter(lambda record: b"review 7" in record).batch(4).prefetch(1))
    list(iterator)
    stages = {stage.name: stage for stage in iterator.stats().stages}
    counts = {"your code": 3, "Batch": 3, "Filter": 11, "ReadFile": 100, "ListFiles": 4}
    assert {name: stages[name].elements for name in counts} == counts
    assert f"bottleneck: {iterator.stats().bottleneck.name}" in str(iterator.stats())


def test_statistics_name_the_stage_that_takes_the_time(monkeypatch):
    clock = [1.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def spend(seconds):
        clock[0] += seconds
        return True

    iterator = iter(Dataset.range(10).map(lambda x: spend(1)).filter(lambda x: spend(3)))
    for _ in iterator:
        spend(2)
    times = [(stage.name, stage.busy, stage.waiting) for stage in iterator.stats().stages]
    assert times == [("your code", 20, 40), ("Filter", 30, 10), ("Map", 10, 0), ("Range", 0, 0)]
    assert iterator.stats().bottleneck.name == "Filter"


def test_an_error_that_waits_its_turn_does_not_keep_a_dropped_iterator():
    iterator = iter(Dataset.range(10).map(lambda x: 1 // (5 - int(x))))
    assert [next(iterator) for _ in range(3)] == [0, 0, 0]
    reference = weakref.ref(iterator)
    del iterator
    assert reference() is None


def peak_megabytes(dataset, keep=len):
    list(dataset)  # loads the kernels
    tracemalloc.start()
    try:
        assert list(map(keep, dataset))
        return tracemalloc.get_traced_memory()[1] >> 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("buffer_size", [None, 200])
def test_rare_rows_in_a_batch_keep_no_blocks_or_buffers(tmp_path, buffer_size):
    records = ingest.TFRecordDataset(write_records(tmp_path / "a", [b"x" * 10_000] * 1000))
    records = records.repeat(20)
    records = records.shuffle(buffer_size) if buffer_size else records
    assert peak_megabytes(records.shard(100, 0).batch(200)) < 80  # of 200


def test_a_position_inside_a_pile_of_chunks_restores():
    plan = Dataset.range(30).shuffle(4, seed=1, reshuffle_each_iteration=False)._plan
    context = Context(Settings(chunk_rows=2))
    cursor = Cursor(plan, context)
    assert cursor.fill(30, 30, max_bytes=40) == 5
    cursor.fill(30, 30)
    positions, rows = zip(
        *[(cursor.position(), *cursor.take(1).rows()) for _ in range(30)], strict=True
    )
    for done, position in enumerate(positions):
        resumed = Cursor(plan, context, position)
        assert tuple(resumed.take(resumed.fill(30, 30)).rows()) == rows[done:]


def test_a_kept_element_keeps_no_chunk():
    rows = Dataset.from_tensor_slices(np.zeros((500, 1000))).repeat(20).enumerate()
    assert peak_megabytes(rows, lambda row: None if row[0] % 100 else row) < 20  # of 80


def add_in_place(array):
    array += 1000
    return array


def test_changing_an_element_does_not_change_a_saved_shuffle_buffer():
    arrays = Dataset.range(200).map(lambda i: np.array([i]))
    dataset = arrays.shuffle(20, seed=1, reshuffle_each_iteration=False).map(add_in_place)
    expected, iterator, resumed = plain(dataset), iter(dataset), iter(dataset)
    for done in range(100):
        resumed.set_state(iterator.get_state())
        assert plain(list(resumed)) == expected[done:]
        next(iterator)


def test_times_in_different_units_are_not_batched():
    times = Dataset.range(4).map(lambda i: np.datetime64(1, "Ds"[i // 2]))
    assert [batch.dtype for batch in times.batch(2)] == ["M8[D]", "M8[s]"]
    with pytest.raises(ingest.InvalidArgumentError, match="different types"):
        list(times.batch(4))


def test_a_batch_of_one_ragged_element_is_a_copy():
    ragged = Dataset.range(1).map(lambda _: ingest.RaggedTensor(np.arange(3), np.array([0, 3])))
    batches = ragged.cache().batch(1)
    for _ in range(3):
        (batch,) = batches
        assert add_in_place(batch.flat_values).tolist() == [1000, 1001, 1002]


def test_a_batch_of_labels_holds_no_batch_of_large_records(tmp_path):
    path = write_records(tmp_path / "a", [example(label=[1], image=[bytes(100_000)])] * 100)
    labels = ingest.TFRecordDataset(path).repeat(20).parse({"label": ingest.RaggedFeature("int64")})
    assert peak_megabytes(labels.batch(2000)) < 120  # of 200


def test_a_pickled_window_holds_its_records(tmp_path):
    records = ingest.TFRecordDataset(write_records(tmp_path / "a", [b"first", b"second"]))
    (tmp_path / "window").write_bytes(cloudpickle.dumps(next(iter(records.window(2)))))
    program = "import pickle; print(list(pickle.load(open('window', 'rb'))))"
    assert python("-c", program, cwd=tmp_path).stdout == "[b'first', b'second']\n"


def test_closing_waits_for_one_stuck_thread_only(monkeypatch):
    free, joined, join = threading.Event(), [], threading.Thread.join
    stuck = threading.Semaphore(0)

    def stall(x):
        if x:
            stuck.release()
            free.wait(30)
        return x

    inner = Dataset.range(2).map(stall).prefetch(1)
    iterator = iter(Dataset.range(8).interleave(lambda _: inner, 8).take(8))
    assert [next(iterator) for _ in range(8)] == [0] * 8
    assert all(stuck.acquire(timeout=10) for _ in range(8))
    monkeypatch.setattr(threading.Thread, "join", lambda *given: joined.append(join(*given)))
    iterator.close()
    free.set()
    assert len(joined) < 8
