"""The library that verifies blocks computes CRC32C."""

import random

from crc32c import crc32c

from ingest.storage.checksums import block_crc


def test_the_vectors_of_rfc_3720():
    inputs = bytes(32), b"\xff" * 32, bytes(range(32)), bytes(range(32))[::-1]
    assert list(map(block_crc, inputs)) == [0x8A9136AA, 0x62A8AB43, 0x46DD794E, 0x113FDB5C]


def test_any_length_alignment_and_start_agrees_with_crc32c():
    draw = random.Random(0)
    data = memoryview(draw.randbytes(1 << 21))
    for length in [*range(1100), *(draw.randrange(1 << 20) for _ in range(100))]:
        piece, before = data[draw.randrange(64) :][:length], draw.choice([0, draw.getrandbits(32)])
        assert block_crc(piece, before) == crc32c(piece, before)
