"""Cutting a file into pieces gives each record once, whatever the payloads hold."""

import gzip
import random

import pytest

from ingest.corpus.pieces import Piece, split
from ingest.engine.damage import DamageWarning
from ingest.errors import DataLossError, FailedPreconditionError
from tools.benchmark.corpora import frame


def framed(records):
    return b"".join(map(frame, records))


def pieces_of(path, content, size, run=map):
    path.write_bytes(content)
    return split([Piece(str(path), len(content))], size, None, run)


def read(pieces, skips_damage=False):
    for piece in pieces:
        for chunk in piece.read(None, skips_damage):
            yield from chunk.rows()


def payload(rng, depth=2):
    """Bytes, records, records cut off at either end, or a header that points past the payload."""
    kind = rng.randrange(5) if depth else 0
    if kind < 2:
        return rng.randbytes(rng.choice([0, 1, 20, 300]))
    inner = framed(payload(rng, depth - 1) for _ in range(rng.randrange(1, 12)))
    if kind == 4:
        return frame(bytes(rng.randrange(400)))[:12] + inner
    return inner if kind == 2 else inner[rng.randrange(16) : -rng.randrange(1, 16)]


@pytest.mark.parametrize("seed", range(12))
def test_every_record_comes_once(tmp_path, seed):
    rng = random.Random(seed)
    records = [payload(rng) for _ in range(40)]
    content = framed(records)
    pieces = pieces_of(tmp_path / "f", content, rng.choice([97, 500, 3000]))
    assert len(pieces) > 3
    assert list(read(pieces)) == records
    assert sum(piece.size for piece in pieces) == len(content)
    assert [len(list(read([it]))) for it in pieces[:-1]] == [it.records for it in pieces[:-1]]


def test_a_payload_that_is_a_file_of_many_stretches_stays_one_record(tmp_path):
    records = [b"first", framed([b"inner"] * 500), b"last"]
    assert list(read(pieces_of(tmp_path / "f", framed(records), 256))) == records


@pytest.mark.parametrize("record", [b"x" * 50, framed([b"inner"] * 3)])
def test_short_records_are_walked_in_one_round(tmp_path, record):
    rounds = []

    def run(function, units):
        rounds.append(len(units))
        return map(function, units)

    content = framed([record] * 1000)
    assert len(pieces_of(tmp_path / "f", content, len(content) // 7 + 1, run)) == 7
    assert rounds == [6]


def test_pieces_of_many_blocks(tmp_path):
    rng = random.Random(0)
    records = [rng.randbytes(size) for size in [5_000_000, *[40_000] * 200, 5_000_000, 7]]
    pieces = pieces_of(tmp_path / "f", framed(records), 4_500_000)
    assert len(pieces) > 2 and list(read(pieces)) == records


def test_a_compressed_file_stays_whole(tmp_path):
    records = [random.Random(n).randbytes(100) for n in range(100)]
    pieces = pieces_of(tmp_path / "f", gzip.compress(framed(records)), 500)
    assert len(pieces) == 1 and list(read(pieces)) == records


@pytest.mark.parametrize("within", [0, 9, 15])
@pytest.mark.parametrize("number", [0, 49, 50, 55, 99])
def test_damage_keeps_its_place(tmp_path, number, within):
    records = [b"%08d" % n for n in range(100)]
    content = bytearray(framed(records))
    content[24 * number + within] ^= 1
    pieces, delivered = pieces_of(tmp_path / "f", content, 240), []
    with pytest.raises(DataLossError) as caught:
        delivered.extend(read(pieces))
    assert delivered == records[:number]
    assert (caught.value.record, caught.value.offset) == (number, 24 * number)
    with pytest.warns(DamageWarning):
        assert list(read(pieces, skips_damage=True)) == records[:number] + records[number + 1 :]


def test_a_file_that_changes_after_it_was_cut_is_refused(tmp_path):
    pieces = pieces_of(tmp_path / "f", framed([b"12345678"] * 100), 240)
    (tmp_path / "f").write_bytes(framed([b"12345678"] * 101))
    with pytest.raises(FailedPreconditionError):
        list(read(pieces[3:4]))


def test_pieces_of_a_remote_file(store):
    rng = random.Random(0)
    records = [payload(rng) for _ in range(30)]
    content = framed(records)
    store.put("f", content)
    whole = Piece(store.url("f"), len(content))
    pieces = split([whole], len(content) // 4, store.options, map)
    chunks = [chunk for piece in pieces for chunk in piece.read(store.options)]
    assert len(pieces) > 2 and [row for chunk in chunks for row in chunk.rows()] == records
