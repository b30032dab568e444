"""Every element goes to one rank, and all ranks take the same number of steps."""

import functools
import gzip
import itertools
import random
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from contract import check_contract
from support import example, framed, plain

import ingest
from ingest import Dataset
from ingest.storage.files import StoredFile

SIZES = [40, 0, 3, 71, 11]
TOTAL = sum(SIZES)
FEATURES = {"id": ingest.FixedLenFeature([], "int64")}


def write(folder, sizes, encode=lambda ids: framed(example(id=[i]) for i in ids), pack=bytes):
    folder.mkdir(exist_ok=True)
    ends = list(itertools.accumulate(sizes))
    for number, (size, end) in enumerate(zip(sizes, ends)):
        (folder / f"part-{number}").write_bytes(pack(encode(range(end - size, end))))
    return str(folder / "part-*")


def lines(ids):
    return b"".join(b"%d\n" % i for i in ids)


def ids(records):
    return records.parse(FEATURES).map(lambda row: row["id"])


def numbers(text):
    return text.map(lambda line: int(line))


def shares(build, ranks, **options):
    """Each rank builds the pipeline for itself, as its process would."""
    return [plain(build().distribute(ranks, rank, **options)) for rank in range(ranks)]


def flat(batches_by_rank):
    return sorted(value for batches in batches_by_rank for batch in batches for value in batch)


def check_even(batches_by_rank, expected, size):
    assert flat(batches_by_rank) == list(expected)
    most = -(-len(expected) // len(batches_by_rank))
    assert {len(batches) for batches in batches_by_rank} == {-(-most // size)}
    assert all(0 < len(batch) <= size for batches in batches_by_rank for batch in batches)


@pytest.fixture(scope="module")
def at(tmp_path_factory):
    root = tmp_path_factory.mktemp("sources")
    Dataset.range(TOTAL).map(lambda i: {"id": i}).write(root / "corpus", num_shards=2)
    Dataset.range(TOTAL).save(root / "saved")
    return SimpleNamespace(
        root=root,
        plain=write(root / "plain", SIZES),
        gzip=write(root / "gzip", SIZES, pack=gzip.compress),
        text=write(root / "text", SIZES, lines),
        headed=write(root / "headed", SIZES, lambda ids: b"id\n" + lines(ids)),
        one=write(root / "one", [TOTAL]).replace("*", "0"),
    )


def shuffled(name):
    return read(name).shuffle(9)


files, read, read_text = Dataset.list_files, ingest.TFRecordDataset, ingest.TextLineDataset
SOURCES = {
    "pattern": lambda at: ids(read(at.plain)),
    "one file": lambda at: ids(read(at.one)),
    "gzip": lambda at: ids(read(at.gzip, num_parallel_reads=2)),
    "text": lambda at: numbers(read_text(at.text)),
    "encoded text": lambda at: numbers(read_text(at.text, encoding="utf-8")),
    "listed": lambda at: ids(read(files(at.plain))),
    "interleaved": lambda at: ids(files(at.plain).interleave(read, 3)).shuffle(20),
    "flat_map": lambda at: files(at.gzip).flat_map(lambda name: ids(shuffled(name))),
    "headers": lambda at: numbers(files(at.headed).interleave(lambda f: read_text(f).skip(1))),
    "inner take": lambda at: ids(files(at.plain).interleave(lambda f: shuffled(f).take(99))),
    "corpus": lambda at: ingest.read(at.root / "corpus").map(lambda row: row["id"]),
    "saved": lambda at: Dataset.load(at.root / "saved"),
    "memory": lambda at: Dataset.from_tensor_slices(np.arange(TOTAL)).shuffle(TOTAL),
    "global": lambda at: ids(read(files(at.plain))).global_shuffle(),
    "global cache": lambda at: ids(read(files(at.plain))).cache().global_shuffle(),
    "cached": lambda at: ids(read(files(at.plain))).cache().shuffle(10).prefetch(2),
    "take": lambda at: ids(files(at.plain).interleave(shuffled)).take(TOTAL),
    "enumerate": lambda at: ids(read(at.plain)).shuffle(50).enumerate().map(lambda _, i: i),
    "joined": lambda at: ids(read(at.one)).take(50).concatenate(Dataset.range(50, TOTAL)),
}


@pytest.mark.parametrize("name", SOURCES)
def test_every_source_is_split_exactly(at, name):
    build = functools.partial(SOURCES[name], at)
    check_even(shares(lambda: build().batch(31), 2), range(TOTAL), 31)
    check_even(
        [plain(build().distribute(7, rank).batch(17)) for rank in range(7)], range(TOTAL), 17
    )
    padded, dropped = (shares(build, 3, remainder=way) for way in ("pad", "drop"))
    assert set(flat([padded])) == set(range(TOTAL))
    assert len(set(flat([dropped]))) == len(flat([dropped])) == TOTAL - TOTAL % 3
    assert len(set(map(len, padded))) == len(set(map(len, dropped))) == 1


def test_the_last_batches_shrink():
    first, second = shares(lambda: Dataset.range(1025).batch(512), 2)
    assert (list(map(len, first)), list(map(len, second))) == ([512, 1], [511, 1])


def test_random_sizes_are_even_or_refused_on_every_rank():
    rng = random.Random(0)
    for _ in range(150):
        total, ranks, size, passes = (rng.randint(*it) for it in [(0, 40), (2, 5), (1, 6), (1, 3)])
        dataset = Dataset.range(total).repeat(passes).batch(size)
        parts = [dataset.distribute(ranks, rank) for rank in range(ranks)]
        steps = -(-(-(-total // ranks) * passes) // size)
        if total // ranks * passes >= steps:
            assert flat(map(plain, parts)) == sorted(list(range(total)) * passes)
            assert {len(list(part)) for part in parts} == set(map(len, parts)) == {steps}
            continue
        for part in parts:
            with pytest.raises(ingest.FailedPreconditionError, match='"pad".*"drop"'):
                next(iter(part))


def test_fewer_records_than_ranks(tmp_path):
    dataset = ids(ingest.TFRecordDataset(write(tmp_path, [1, 1]))).batch(4)
    for endless in dataset, dataset.repeat():
        with pytest.raises(ingest.FailedPreconditionError, match="fewer elements than ranks"):
            next(iter(endless.distribute(3, 0)))
    assert shares(lambda: dataset, 3, remainder="pad") == [[[0]], [[1]], [[0]]]
    assert shares(lambda: dataset, 3, remainder="drop") == [[], [], []]


def test_drop_remainder():
    def build(total=23):
        return Dataset.range(total).batch(4, drop_remainder=True)

    with pytest.raises(ingest.FailedPreconditionError, match='drop_remainder.*"pad".*"drop"'):
        shares(build, 2)
    check_even(shares(lambda: build(24), 2), range(24), 4)
    padded, dropped = (shares(lambda: build(19), 2, remainder=way) for way in ("pad", "drop"))
    assert np.shape(padded) == (2, 3, 4)
    assert set(flat(padded)) == set(range(19))
    assert np.shape(dropped) == (2, 2, 4)
    assert len(set(flat(dropped))) == 16


def test_filters_are_named():
    def odd(dataset):
        return dataset.filter(lambda i: i % 2 == 1)

    with pytest.raises(ingest.FailedPreconditionError, match='Filter.*"pad"'):
        shares(lambda: odd(Dataset.range(10)).batch(2), 2)
    with pytest.raises(ingest.FailedPreconditionError, match="Filter.*distribute after it"):
        list(odd(Dataset.range(10).distribute(2, 0, remainder="pad")).batch(2))
    assert shares(lambda: odd(Dataset.range(10)).batch(2), 2, remainder="drop") == [
        [[1, 5]],
        [[3, 7]],
    ]
    endless = odd(Dataset.range(9).distribute(3, 0)).batch(2).repeat()
    assert plain(endless.take(2)) == [[3], [3]]


def test_skipped_damage_is_named(at):
    def build():
        return ids(read(at.plain, on_corrupt="skip")).batch(50)

    with pytest.raises(ingest.FailedPreconditionError, match="on_corrupt"):
        shares(build, 2)
    assert flat(shares(build, 2, remainder="drop")) == list(range(TOTAL - 1))


def test_batches_that_are_dealt_whole_must_divide():
    assert shares(lambda: Dataset.range(99).batch(2).take(2), 2) == [[[0, 1]], [[2, 3]]]
    with pytest.raises(ingest.FailedPreconditionError, match="1 or 2 steps"):
        shares(lambda: Dataset.range(99).batch(2).take(3), 2)


def test_endless_mixtures_are_split_at_each_source():
    def build():
        parts = [Dataset.range(start, start + 4).repeat() for start in (0, 10)]
        return Dataset.sample_from_datasets(parts, seed=1).batch(50)

    seen = [set(next(iter(build().distribute(2, rank)))) for rank in range(2)]
    assert seen == [{0, 2, 10, 12}, {1, 3, 11, 13}]


def test_epochs_differ_and_stay_exact_whatever_else_a_rank_reads(at):
    for name in "global", "interleaved", "enumerate":
        wholes = [SOURCES[name](at).batch(8) for _ in range(2)]
        list(wholes[0])
        epochs = [[plain(wholes[r].distribute(2, r)) for r in range(2)] for _ in range(2)]
        assert epochs[0] != epochs[1]
        for epoch in epochs:
            check_even(epoch, range(TOTAL), 8)


def test_a_lasting_choice_needs_a_seed():
    with pytest.raises(ingest.InvalidArgumentError, match="pass seed="):
        Dataset.range(9).shuffle(9, reshuffle_each_iteration=False).take(4).distribute(2, 0)
    chosen = Dataset.range(9).shuffle(9, 1, reshuffle_each_iteration=False).take(4)
    assert flat([shares(lambda: chosen, 2)]) == sorted(chosen)


@pytest.mark.parametrize("name", ["cache", "folder/"])
def test_each_rank_has_its_own_cache(tmp_path, name):
    calls, path = Counter(), f"{tmp_path}/{name}"

    def count(i):
        calls[int(i)] += 1
        return i

    def source():
        return Dataset.range(21).global_shuffle().map(count)

    for _ in range(2):
        check_even(shares(lambda: source().cache(path).batch(5), 2), range(21), 5)
        after = [plain(source().distribute(2, rank).cache(path).batch(5)) for rank in range(2)]
        check_even(after, range(21), 5)
    assert calls == Counter(range(21))
    assert sum(file.is_file() for file in tmp_path.rglob("*rank-?-of-2*")) == 2
    check_even(shares(lambda: source().cache(path).batch(5), 3), range(21), 5)


@pytest.mark.parametrize("remainder", ["balance", "pad"])
def test_a_cache_of_a_share_that_has_moved_is_refused(tmp_path, remainder):
    def build():
        records = ids(ingest.TFRecordDataset(str(tmp_path / "part-*")))
        return records.cache(tmp_path / "cached").batch(8).distribute(2, 0, remainder=remainder)

    write(tmp_path, [24, 24])
    assert plain(build()) == plain(build())
    write(tmp_path, [24, 56])
    with pytest.raises(ingest.FailedPreconditionError, match=r"holds 24 .* is now 40"):
        next(iter(build()))


def test_caches_filled_in_different_epochs_agree():
    parts = [Dataset.range(20).global_shuffle(0).cache().distribute(2, rank) for rank in range(2)]
    next(iter(parts[0]))
    assert flat([map(plain, parts)]) == list(range(20))


@pytest.mark.parametrize("sizes", [[4000], [900, 100, 3000]])
def test_a_rank_reads_about_its_own_bytes(tmp_path, monkeypatch, sizes):
    pattern = write(tmp_path, sizes, lambda ids: framed(bytes(4000) for _ in ids))
    dataset = Dataset.list_files(pattern).interleave(ingest.TFRecordDataset).batch(10)
    len(dataset.distribute(4, 0))
    sizes_read, open_file = [], StoredFile.open

    def counted(file, offset=0):
        stream = open_file(file, offset)

        def readinto(target):
            sizes_read.append(stream.readinto(target))
            return sizes_read[-1]

        return SimpleNamespace(readinto=readinto, close=stream.close)

    monkeypatch.setattr(StoredFile, "open", counted)
    assert sum(map(len, dataset.distribute(4, 3))) == 1000
    assert 4_000_000 < sum(sizes_read) < 7_000_000


def test_a_state_is_refused_once_the_shares_have_moved(tmp_path):
    def build():
        return ingest.TFRecordDataset(str(tmp_path / "part-*")).distribute(2, 0).batch(2)

    write(tmp_path, [10, 10])
    iterator = iter(build())
    next(iterator)
    (tmp_path / "part-1").write_bytes(framed([b"x"] * 4))
    resumed = iter(build())
    resumed.set_state(iterator.get_state())
    with pytest.raises(ingest.FailedPreconditionError, match="shares have moved"):
        next(resumed)


@pytest.mark.parametrize("size", [9, 49])
@pytest.mark.parametrize("then", [lambda it: it, lambda it: it.skip(0), Dataset.global_shuffle])
def test_every_rank_refuses_a_file_that_changed_between_epochs(tmp_path, then, size):
    def build():
        return ids(then(ingest.TFRecordDataset(str(tmp_path / "part-*")))).batch(8)

    write(tmp_path, [24, 24])
    ranks = [build().distribute(3, rank) for rank in range(3)]
    check_even(list(map(plain, ranks)), range(48), 8)
    write(tmp_path, [24, size])
    for share in ranks:
        with pytest.raises(ingest.FailedPreconditionError, match="build the dataset again"):
            next(iter(share))
    check_even(shares(build, 3), range(24 + size), 8)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_remote_files(store, pack):
    urls = [
        store.put(f"part-{run.start}", pack(framed(example(id=[i]) for i in run)))
        for run in (range(5), range(5, 43))
    ]
    records = ids(ingest.TFRecordDataset(urls, storage_options=store.options))
    check_even(shares(lambda: records.batch(8), 2), range(43), 8)
    check_even(shares(lambda: records.global_shuffle().batch(8), 2), range(43), 8)


def test_bad_arguments():
    dataset = Dataset.range(4)
    for arguments in (0, 0), (2, 2), (2, -1):
        with pytest.raises(ingest.InvalidArgumentError):
            dataset.distribute(*arguments)
    with pytest.raises(ingest.InvalidArgumentError, match="remainder"):
        dataset.distribute(2, 0, remainder="keep")
    with pytest.raises(ingest.InvalidArgumentError, match="distributed already"):
        dataset.distribute(2, 0).distribute(2, 0)
    with pytest.raises(ingest.InvalidArgumentError, match="before distribute"):
        dataset.distribute(2, 0).global_shuffle()


def test_contract(tmp_path):
    pattern = write(tmp_path, [5, 1, 7], lines)
    check_contract(lambda: Dataset.range(9).batch(2).distribute(2, 1), [[1, 3], [5], [7]])
    check_contract(lambda: Dataset.range(7).distribute(3, 2, remainder="pad"), [2, 5, 6])
    check_contract(lambda: Dataset.range(7).distribute(3, 0, remainder="drop"), [0, 3])
    check_contract(
        lambda: Dataset.range(10).distribute(2, 0, remainder="pad").batch(3, drop_remainder=True),
        [[0, 2, 4], [6, 8, 6]],
    )
    check_contract(
        lambda: numbers(ingest.TextLineDataset(pattern)).padded_batch(3).distribute(2, 1),
        [[8, 9, 10], [11, 12], [5]],
    )


def test_an_error_keeps_its_place_and_the_steps_stay_even():
    def build():
        return Dataset.range(13).map(lambda i: 1 // int(i != 3) * i).batch(3).distribute(2, 1)

    check_contract(build, [ZeroDivisionError, [1, 5, 7], [9], [11]])
