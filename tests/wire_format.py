"""Examples spelled out byte by byte, in every way that the protobuf encoding allows."""

import struct

import numpy as np

KINDS = {"string": 1, "float32": 2, "int64": 3}
KEYS = ["", "a", "ab", "eight888", "nine99999", "größe", "image/object/bbox/xmin", "k" * 200]
KEYS += ["image/object/bbox/ymin", "the_same_ends_1_of_a_long_key", "the_same_ends_2_of_a_long_key"]


def varint(value, size=0):
    """`value`, padded with empty groups to `size` bytes."""
    value %= 2**64
    groups = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    groups += [0] * (size - len(groups))
    return bytes(group | 0x80 for group in groups[:-1]) + bytes(groups[-1:])


def field(number, *parts):
    payload = b"".join(parts)
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def entry(key, *feature):
    return field(1, field(1, key.encode()), field(2, *feature))


def packed(dtype, values):
    if dtype == "string":
        return b"".join(field(1, value) for value in values)
    data = b"".join(map(varint, values)) if dtype == "int64" else np.float32(values).tobytes()
    return field(1, data) if len(values) else b""


def unpacked(dtype, values):
    if dtype == "int64":
        return b"".join(b"\x08" + varint(value) for value in values)
    if dtype == "float32":
        return b"".join(b"\x0d" + struct.pack("<f", value) for value in values)
    return packed(dtype, values)


def feature(dtype, values):
    return field(KINDS[dtype], packed(dtype, values))


def record(features=None, lists=None):
    """From {key: (dtype, values)} and {key: (dtype, steps)}, in the usual encoding."""
    context = [entry(key, feature(*stored)) for key, stored in (features or {}).items()]
    sequences = [
        entry(key, *(field(1, feature(dtype, step)) for step in steps))
        for key, (dtype, steps) in (lists or {}).items()
    ]
    return field(1, *context) + (field(2, *sequences) if lists else b"")


def random_values(rng, dtype, count):
    if dtype == "int64":
        return [
            rng.getrandbits(rng.choice([3, 7, 14, 29, 57, 63])) * rng.choice([1, 1, -1])
            for _ in range(count)
        ]
    if dtype == "float32":
        return np.float32([rng.gauss(0, 100) for _ in range(count)]).tolist()
    return [rng.randbytes(rng.choice([0, 1, 5, 124, 126, 130])) for _ in range(count)]


class Speller:
    """Writes valid encodings, taking each unusual turn with probability `oddness`."""

    def __init__(self, rng, oddness):
        self.rng, self.oddness = rng, oddness

    def odd(self):
        return self.rng.random() < self.oddness

    def unknown(self):
        group = varint(9 << 3 | 3) + b"\x08\x01" + varint(9 << 3 | 4)
        choices = [b"\x78\x05", field(300, b"\xff"), b"\x7d1234", b"\x7912345678", group]
        return self.rng.choice(choices) if self.odd() else b""

    def field(self, number, payload):
        tag, size = varint(number << 3 | 2, 2 * self.odd()), varint(len(payload), 4 * self.odd())
        return tag + size + payload

    def message(self, fields):
        return self.unknown() + b"".join(part + self.unknown() for part in fields)

    def pieces(self, items):
        cut = self.rng.randint(0, len(items))
        return [items[:cut], items[cut:]] if self.odd() else [items]

    def feature(self, dtype, values):
        def one_list(part):
            runs = [(unpacked if self.odd() else packed)(dtype, run) for run in self.pieces(part)]
            return self.field(KINDS[dtype], self.message(runs))

        other = "int64" if dtype == "string" else "string"
        replaced = [feature(other, random_values(self.rng, other, 1))] if self.odd() else []
        return self.message([*replaced, *map(one_list, self.pieces(values))])

    def entries(self, number, values):
        spelled = []
        for key, value in self.rng.sample(sorted(values.items()), len(values)):
            if self.odd():
                spelled.append(entry(key))
            parts = [self.field(2, value)] * (bool(value) or not self.odd())
            if key or not self.odd():
                parts.insert(self.odd(), self.field(1, key.encode()))
            spelled.append(self.field(1, self.message(parts)))
        return [self.field(number, self.message(part)) for part in self.pieces(spelled)]

    def record(self, features, lists):
        context = {key: self.feature(*stored) for key, stored in features.items()}
        sequences = {
            key: self.message([self.field(1, self.feature(dtype, step)) for step in steps])
            for key, (dtype, steps) in lists.items()
        }
        maps = [self.entries(1, context), self.entries(2, sequences)]
        first, second = maps[::-1] if self.odd() else maps
        return self.message(first + second)
