"""Passing over damage, and reporting it."""

import gzip
import os
import random
import struct
import threading
import warnings
import zlib

import pytest
from contract import SETTINGS, check_contract, iterate
from support import example, framed, masked, until_error

import ingest
from ingest.formats import resynchronise, tfrecord
from ingest.storage.compression import zstd_module

pytestmark = pytest.mark.filterwarnings("ignore::ingest.DamageWarning")

RECORDS = [b"record %09d" % number for number in range(100)]
SIZE = 32  # of each, with its framing
INNER = framed([b"false", b"records"])


def flipped(content, *places):
    content = bytearray(content)
    for place in places:
        content[place] ^= 0x20
    return bytes(content)


def overwritten(content, start, junk):
    return content[:start] + junk + content[start + len(junk) :]


def without(*lost):
    return [record for number, record in enumerate(RECORDS) if number not in lost]


def places(damage):
    return [(place.offset, place.size) for place in damage]


@pytest.fixture
def store(tmp_path):
    def write(content, name="data"):
        (tmp_path / name).write_bytes(content)
        return str(tmp_path / name)

    return write


@pytest.fixture
def skip(store):
    """The records and the damage of a file, which are the same for every block size."""

    def read(content, settings=SETTINGS):
        dataset = ingest.TFRecordDataset(store(content), on_corrupt="skip")
        iterators = [iterate(dataset, each) for each in settings]
        outcomes = [(list(iterator), iterator.damage) for iterator in iterators]
        assert outcomes == outcomes[:1] * len(settings)
        return outcomes[0]

    return read


@pytest.mark.parametrize("number", [0, 50, 99])
@pytest.mark.parametrize(
    ("byte", "cause"), [(0, "length"), (6, "length"), (9, "length"), (20, "data")]
)
def test_one_damaged_record_in_a_hundred(skip, tmp_path, number, byte, cause):
    records, (damage,) = skip(flipped(framed(RECORDS), number * SIZE + byte))
    assert records == without(number)
    assert damage[:4] == (str(tmp_path / "data"), number, number * SIZE, SIZE)
    assert cause in damage.cause
    assert damage.certain


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_contract(store, compress):
    path = store(compress(flipped(framed(RECORDS[:12]), 3, 4 * SIZE + 20, 5 * SIZE)[:-3]))
    expected = without(0, 4, 5)[:8]
    check_contract(lambda: ingest.TFRecordDataset(path, on_corrupt="skip"), expected)


def test_neighbours_are_one_place_and_later_records_keep_their_numbers(skip):
    records, damage = skip(
        flipped(framed(RECORDS), 3 * SIZE, 4 * SIZE + 9, 5 * SIZE + 20, 9 * SIZE)
    )
    assert records == without(3, 4, 5, 9)
    assert places(damage) == [(3 * SIZE, 3 * SIZE), (9 * SIZE, SIZE)]
    assert [place.record for place in damage] == [3, 9]


def test_a_zeroed_sector(skip):
    records, damage = skip(overwritten(framed(RECORDS), 500, bytes(512)))
    assert records == without(*range(15, 32))
    assert places(damage) == [(15 * SIZE, 17 * SIZE)]
    assert damage[0].certain


@pytest.mark.parametrize("size", [1, 4, 11, 12, 13, 16, 4090, 4100, 30_000])
def test_junk_between_records(skip, size):
    junk = random.Random(size).randbytes(size)
    records, damage = skip(framed(RECORDS[:7]) + junk + framed(RECORDS[7:]))
    assert (records, places(damage)) == (RECORDS, [(7 * SIZE, size)])


@pytest.mark.parametrize("kept", [5, 12, 100, 1015])
def test_a_writer_that_died_and_another_that_appended(skip, kept):
    records, damage = skip(framed(RECORDS[:7]) + framed([bytes(1000)])[:kept] + framed(RECORDS[7:]))
    assert (records, places(damage)) == (RECORDS, [(7 * SIZE, kept)])


def test_a_huge_length_with_a_sound_checksum(skip):
    header = struct.pack("<Q", 10**12)
    records, (damage,) = skip(overwritten(framed(RECORDS), SIZE, header + masked(header)))
    assert records == without(1)
    assert "limit" in damage.cause


@pytest.mark.parametrize("length", [35_615, 0x9C78, 0x0178])
def test_a_damaged_first_header_that_looks_like_compression(skip, length):
    assert skip(flipped(framed([bytes(length), *RECORDS]), 9))[0] == RECORDS


@pytest.mark.parametrize("after", [RECORDS[:3], []])
@pytest.mark.parametrize(
    "payload",
    [INNER, INNER * 500, framed([INNER]), example(a=[INNER] * 5, b=[1]), bytes(9000) + INNER],
    ids=len,
)
def test_framing_in_a_payload_stays_there_when_the_whole_header_is_lost(skip, payload, after):
    content = overwritten(framed([RECORDS[0], payload, *after]), SIZE, b"\xff" * 12)
    records, (damage,) = skip(content)
    assert records == [RECORDS[0], *after]
    assert (damage.size, damage.certain) == (len(payload) + 16, True)


@pytest.mark.parametrize("byte", range(12))
def test_one_sound_header_field_is_enough_for_any_payload(skip, byte):
    content = flipped(framed([example(a=[INNER] * 100), *RECORDS]), byte)
    assert skip(content)[0] == RECORDS


@pytest.mark.parametrize("after", [RECORDS[:3], []])
def test_framing_that_ends_a_payload_stays_there_when_its_start_is_lost_too(skip, after):
    content = overwritten(framed([RECORDS[0], INNER * 3, *after]), SIZE, bytes(30))
    assert skip(content)[0] == [RECORDS[0], *after]


def test_the_report_says_when_false_records_cannot_be_ruled_out(skip):
    content = overwritten(
        framed([RECORDS[0], bytes(20) + INNER + b"tail", *RECORDS]), SIZE, b"?" * 20
    )
    records, damage = skip(content)
    assert records[-100:] == RECORDS
    assert not damage[0].certain
    assert "may come from inside it" in str(damage[0])


def test_the_look_ahead_is_bounded(skip, monkeypatch):
    monkeypatch.setattr(resynchronise, "LOOK_AHEAD_BYTES", 200)
    records, (damage,) = skip(overwritten(framed(RECORDS), SIZE, bytes(40)))
    assert records == without(1, 2)
    assert not damage.certain


def test_random_damage_costs_only_the_records_that_it_hits(skip):
    for seed in range(150):
        rng = random.Random(seed)
        records = [rng.randbytes(rng.randrange(4, 200)) for _ in range(40)]
        content = framed(records)
        for _ in range(rng.randint(1, 6)):
            size = rng.choice([1, 5, 30, 300])
            junk = rng.choice([bytes, rng.randbytes])(size)
            content = overwritten(content, rng.randrange(len(content) - size), junk)
        found, damage = skip(content, [SETTINGS[0], SETTINGS[3]])
        assert found == [record for record in records if framed([record]) in content], seed
        assert len(framed(found)) + sum(place.size for place in damage) == len(content)


@pytest.mark.parametrize("hit", [b"?", b"?" * 14])
def test_work_grows_in_line_with_the_file(skip, monkeypatch, hit):
    checked = []

    def counting(data, value=0, crc32c=tfrecord.block_crc):
        checked.append(len(data))
        return crc32c(data, value)

    monkeypatch.setattr(tfrecord, "block_crc", counting)
    monkeypatch.setattr(resynchronise, "crc32c", counting)
    piece = overwritten(framed([bytes(1000)] * 3), 1016, hit)
    work = []
    for copies in 100, 400:
        checked.clear()
        assert len(skip(piece * copies, SETTINGS[:1])[0]) == 2 * copies
        work.append(sum(checked))
    assert work[1] < 5 * work[0]


@pytest.mark.parametrize("checksum", [masked(bytes(8)), b"lost"])
def test_false_lengths_cost_a_bounded_effort(skip, monkeypatch, checksum):
    checked, masked_crc = [], resynchronise.masked_crc
    monkeypatch.setattr(resynchronise, "_FIRST_WASTE", 1 << 16)
    monkeypatch.setattr(
        resynchronise,
        "masked_crc",
        lambda data, crc: checked.append(len(data)) or masked_crc(data, crc),
    )
    content = (framed([b"sound"]) + struct.pack("<Q", 20_000) + checksum + masked(b"")) * 1000
    assert skip(content, SETTINGS[:1])[0] == [b"sound"] * 1000
    assert sum(checked) < 40 * len(content)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize(
    "second",
    [flipped(gzip.compress(framed(RECORDS)), 0), gzip.compress(flipped(framed(RECORDS), 0))],
    ids=["the stream", "a record"],
)
def test_damage_in_a_compressed_pipe_does_not_hang(tmp_path, second):
    pipe, content = tmp_path / "pipe", gzip.compress(framed(RECORDS)) + second
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    iterator, records = iter(ingest.TFRecordDataset(pipe).ignore_errors()), []
    reader = threading.Thread(target=records.extend, args=[iterator], daemon=True)
    reader.start()
    reader.join(60)
    assert not reader.is_alive() and records == RECORDS
    assert "the rest of the file is lost" in iterator.damage[0].cause


def test_a_damaged_stream_gives_what_precedes_it(skip):
    members = [gzip.compress(framed(part)) for part in (RECORDS[:60], RECORDS[60:], RECORDS)]
    records, (damage,) = skip(members[0] + flipped(members[1], 0) + members[2])
    assert (records, damage.offset) == (RECORDS[:60], 60 * SIZE)
    assert "GZIP stream is damaged" in damage.cause
    assert "the rest of the file is lost" in damage.cause


def test_zstd_recovers_only_if_it_has_a_checksum(skip):
    zstd, content = zstd_module(), flipped(framed(RECORDS), 50 * SIZE)
    checked = zstd.compress(content, options={zstd.CompressionParameter.checksum_flag: 1})
    assert skip(checked)[0] == without(50)
    records, damage = skip(zstd.compress(content))
    assert (records, places(damage)) == (RECORDS[:50], [(50 * SIZE, 50 * SIZE)])


def test_sound_and_empty_files_have_no_damage(skip):
    assert skip(framed(RECORDS)) == (RECORDS, [])
    assert skip(b"") == ([], [])


def test_an_unknown_on_corrupt(store):
    with pytest.raises(ingest.InvalidArgumentError, match="'raise' or 'skip', not 'ignore'"):
        ingest.TFRecordDataset(store(b""), on_corrupt="ignore")


def skipping(files, *arguments):
    return ingest.TFRecordDataset(files, *arguments, on_corrupt="skip")


def ignoring(files, *arguments):
    return ingest.TFRecordDataset(files, *arguments).ignore_errors()


def ignoring_after_interleave(files, *arguments):
    names = ingest.Dataset.from_tensor_slices(files)
    records = names.interleave(lambda name: ingest.TFRecordDataset(name, *arguments), 2)
    return records.map(bytes).prefetch(4).ignore_errors()


recovering = pytest.mark.parametrize("recover", [skipping, ignoring, ignoring_after_interleave])


@recovering
def test_each_place_is_listed_once_and_each_file_warns_once(store, recover):
    content = flipped(framed(RECORDS), SIZE, 70 * SIZE + 20)
    paths = [store(content, "a"), store(framed(RECORDS), "b"), store(content, "c")]
    iterator = iter(recover(paths).repeat(2))
    start = iterator.get_state()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert sorted(iterator) == sorted(without(1, 70) * 4 + RECORDS * 2)
        iterator.set_state(start)
        list(iterator)
    assert [place[:2] for place in sorted(iterator.damage)] == [
        (path, number) for path in paths[::2] for number in (1, 70)
    ]
    assert [str(warning.message).split(",")[0] for warning in caught] == paths[::2]


@recovering
def test_damage_that_is_only_read_ahead_is_not_reported(store, recover):
    iterator = iter(recover([store(flipped(framed(RECORDS), 90 * SIZE))]).take(3))
    assert (list(iterator), iterator.damage) == (RECORDS[:3], [])


@recovering
@pytest.mark.parametrize(
    ("content", "named", "message"),
    [
        (b"some text\n" * 100, None, "TextLineDataset"),
        (flipped(framed(RECORDS[:2]), 20, SIZE + 20), None, "data fails its checksum"),
        (framed(RECORDS), "GZIP", "not compressed"),
        (gzip.compress(framed(RECORDS))[:12], None, "cut short"),
    ],
    ids=["text", "all damaged", "wrong compression", "cut"],
)
def test_a_file_with_no_sound_record_is_an_error(store, recover, content, named, message):
    iterator = iter(recover([store(content)], named).repeat())
    with pytest.raises(ingest.DataLossError, match=message):
        next(iterator)
    assert iterator.damage == []


@recovering
def test_a_missing_file_is_an_error(tmp_path, recover):
    for name in "absent", "absent-*":
        with pytest.raises(ingest.NotFoundError, match="absent"):
            list(recover([str(tmp_path / name)]))


@recovering
def test_a_warning_turned_into_an_error_is_not_ignored(store, recover):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        _, error = until_error(recover([store(flipped(framed(RECORDS), SIZE))]))
    assert isinstance(error, ingest.DamageWarning)


def test_ignore_errors_after_batch_keeps_the_batch(store):
    dataset = ingest.TFRecordDataset(store(flipped(framed(RECORDS), SIZE))).batch(10)
    assert [record for batch in dataset.ignore_errors() for record in batch] == without(1)


def test_ignore_errors_reports_cut_text(store):
    members = gzip.compress(b"one\ntwo\nthr") + gzip.compress(b"ee\n")[:5]
    iterator = iter(ingest.TextLineDataset(store(members)).ignore_errors())
    assert (list(iterator), places(iterator.damage)) == ([b"one", b"two"], [(8, 3)])


@recovering
def test_a_cache_reports_the_damage_again(store, tmp_path, recover):
    dataset = recover([store(flipped(framed(RECORDS), SIZE))]).cache(tmp_path / "cache")
    for iterator in iter(dataset), iter(dataset):
        assert (list(iterator), places(iterator.damage)) == (without(1), [(SIZE, SIZE)])


def test_damage_at_the_end_of_a_block_reads_alike(store):
    content = zlib.compressobj(0)
    content = content.compress(b"not a record") + content.flush(zlib.Z_SYNC_FLUSH) + b"\xff"
    errors = {str(until_error(iterate(skipping(store(content)), each))[1]) for each in SETTINGS}
    assert len(errors) == 1
    assert "ZLIB stream is damaged" in errors.pop()
