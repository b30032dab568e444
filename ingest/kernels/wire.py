"""Protobuf wire primitives and key look-up, for the kernels that read Examples.

Positions index one record. A negative position or count means that the bytes are not in the
usual encoding, and that protobuf has to judge them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ingest.kernels.jit import helper
from ingest.kernels.memory import (
    STACK_INTS,
    address_of,
    bytes_at,
    copy_bytes,
    count_ones,
    item,
    leading_zeros,
    load64,
    prefetch,
    row_of,
    shift_right,
    stack_ints,
    trailing_zeros,
    words_at,
    wrapping_add,
    wrapping_multiply,
)

# The field numbers of Feature's lists.
NO_KIND, BYTES, FLOATS, INTS = 0, 1, 2, 3
FIELD_1, FIELD_2 = 0x0A, 0x12
_HIGH_BITS = 0x8080808080808080 - (1 << 64)
_LONGEST_VARINT = 10
_WINDOW = STACK_INTS  # one bit of a word for each byte


@helper
def _join_septets(word: int) -> Any:
    word = (word & 0x007F007F007F007F) | (word & 0x7F007F007F007F00) >> 1
    word = (word & 0x00003FFF00003FFF) | (word & 0x3FFF00003FFF0000) >> 2
    return (word & 0x000000000FFFFFFF) | (word & 0x0FFFFFFF00000000) >> 4


@helper
def read_varint(data: Any, at: int, end: int) -> tuple[int, int]:
    """The value at `at`, and the position after it."""
    value = shift = 0
    if at + 8 <= len(data):
        word = load64(data, at)
        stops = ~word & _HIGH_BITS
        if stops:
            after = at + (trailing_zeros(stops) >> 3) + 1
            return _join_septets(
                word & (stops ^ wrapping_add(stops, -1))
            ), after if after <= end else -1
        value, shift, at = _join_septets(word), 56, at + 8
    while at < end and shift < 7 * _LONGEST_VARINT:
        byte = item(data, at)
        value |= (byte & 0x7F) << shift
        at += 1
        shift += 7
        if byte < 0x80:
            return value, at
    return 0, -1


@helper
def read_field(data: Any, at: int, end: int) -> tuple[int, int, int]:
    """The one-byte tag at `at`, and where its length-delimited value starts and stops."""
    if end - at < 2:
        return 0, 0, -1
    length, start = item(data, at + 1), at + 2
    if length >= 0x80:
        length &= 0x7F
        while True:
            if start == end or start - at > 5:
                return 0, 0, -1
            byte = item(data, start)
            length |= (byte & 0x7F) << 7 * (start - at - 1)
            start += 1
            if byte < 0x80:
                break
    if length > end - start:
        return 0, 0, -1
    return item(data, at), start, start + length


@helper
def read_feature(data: Any, at: int, end: int) -> tuple[int, int]:
    """A Feature's kind, and where its values start. They stop at `end`."""
    if at == end:
        return NO_KIND, end
    tag, at, stop = read_field(data, at, end)
    kind = tag >> 3
    if stop != end or tag & 7 != 2 or not BYTES <= kind <= INTS:
        return NO_KIND, -1
    if kind == BYTES or at == end:
        return kind, at
    tag, at, stop = read_field(data, at, end)
    return kind, at if tag == FIELD_1 and stop == end else -1


@helper
def _count_varints(data: Any, at: int, end: int) -> int:
    count = run = longest = 0  # a run is a stretch of continuation bytes
    while at + 8 <= end:
        stops = ~load64(data, at) & _HIGH_BITS
        count += count_ones(stops)
        run += trailing_zeros(stops) >> 3
        longest = max(longest, run)
        run = leading_zeros(stops) >> 3 if stops else run
        at += 8
    while at < end:
        last = item(data, at) < 0x80
        count += last
        run = 0 if last else run + 1
        longest = max(longest, run)
        at += 1
    return -1 if run or longest >= _LONGEST_VARINT else count


@helper
def count_values(data: Any, kind: int, at: int, end: int) -> int:
    if kind == INTS:
        return _count_varints(data, at, end)
    if kind == FLOATS:
        return -1 if (end - at) & 3 else (end - at) >> 2
    count = 0
    while at < end:
        tag, _, at = read_field(data, at, end)
        if tag != FIELD_1:
            return -1
        count += 1
    return count


@helper
def _decode_varints(data: Any, at: int, end: int, values: Any) -> None:
    done = 0
    # In a window, find all the ends first, and in vector registers the value that would start at
    # each byte. What is left for each varint is one look-up that waits on no other.
    candidates = stack_ints()
    while at + _WINDOW + 8 <= end:
        stops = start = 0
        for word in range(_WINDOW // 8):
            flags = shift_right(~load64(data, at + 8 * word) & _HIGH_BITS, 7)
            stops |= shift_right(wrapping_multiply(flags, 0x0102040810204080), 56) << 8 * word
        for index in range(_WINDOW):
            candidates[index] = _short_varint(data, at + index)
        going = ~stops
        has_long = going & going >> 1 & going >> 2
        while stops:
            value = item(candidates, start)
            if has_long and has_long >> start & 1:
                value = read_varint(data, at + start, end)[0]
            values[np.uint64(done)] = value
            start = trailing_zeros(stops) + 1
            stops &= wrapping_add(stops, -1)
            done += 1
        at += start
    for index in range(done, len(values)):
        values[index], at = read_varint(data, at, end)


@helper
def _short_varint(data: Any, at: int) -> Any:
    """The varint at `at`, if it has at most three bytes."""
    first, second, third = item(data, at), item(data, at + 1), item(data, at + 2)
    rest = (second & 0x7F) | (third << 7 if second >= 0x80 else 0)
    return np.int32((first & 0x7F) | (rest << 7 if first >= 0x80 else 0))


@helper
def value_size(kind: int) -> int:
    """The bytes that one decoded value takes. A string is an address and a length."""
    return 16 if kind == BYTES else 4 if kind == FLOATS else 8


@helper
def decode_values(data: Any, kind: int, at: int, end: int, count: int, target: int) -> None:
    """Write the values that `count_values` counted to the address `target`."""
    if kind == INTS:
        _decode_varints(data, at, end, words_at(target, count))
    elif kind == FLOATS:
        copy_bytes(target, address_of(data) + at, 4 * count)
    else:
        spans = words_at(target, 2 * count)
        for index in range(count):
            _, start, at = read_field(data, at, end)
            spans[2 * index] = address_of(data) + start
            spans[2 * index + 1] = at - start


@helper
def key_ends(data: Any, at: int, length: int) -> tuple[int, int]:
    """A key's first and last eight bytes, which are all of it up to a length of 16."""
    if at + 8 <= len(data) and length:
        # No branch on the length, which cannot be foreseen when features come in any order.
        mask = shift_right(-1, 64 - 8 * min(length, 8))
        return load64(data, at) & mask, load64(data, at + max(length - 8, 0)) & mask
    head = 0
    for index in range(length):
        head |= item(data, at + index) << 8 * index
    return head, head


@helper
def _mix(word: int) -> int:
    return wrapping_multiply(word ^ shift_right(word, 32), 0x2545F4914F6CDD1D)


@helper
def key_slot(data: Any, at: int, length: int, keys: Any) -> int:
    """The row of the hash table `keys` that holds this key, or the empty row where it would go.

    A row is: key number (-1 if empty), length, first word, last word, address of the key.
    """
    head, tail = key_ends(data, at, length)
    mixed = wrapping_multiply(head ^ length, 0x2545F4914F6CDD1D) ^ tail
    middle = 8
    while middle < length - 8:
        mixed = _mix(mixed) ^ load64(data, at + middle)
        middle += 8
    slot = shift_right(_mix(mixed), 36)
    while True:
        slot &= len(keys) - 1
        key = row_of(keys, slot, 5)
        difference = (key[1] ^ length) | (key[2] ^ head) | (key[3] ^ tail)
        middle = 8
        while not difference and middle < length - 8:
            difference = load64(bytes_at(key[4], length), middle) ^ load64(data, at + middle)
            middle += 8
        if not difference or key[0] < 0:
            return slot
        slot += 1


@helper
def locate_entries(data: Any, map_tag: int, keys: Any, row: int, found: Any) -> bool:
    """Note (row, start, stop) in `found` for the value of each wanted key. The last entry wins.

    `map_tag` picks the record's field that holds the map: an Example's features are field 1.
    """
    after = 0
    while after < len(data):
        tag, at, after = read_field(data, after, len(data))
        if tag & 0x87 != 2 or tag < 8:
            return False
        while tag == map_tag and at < after:
            prefetch(address_of(data) + at + 1024)
            entry_tag, entry, at = read_field(data, at, after)
            if entry_tag != FIELD_1:
                return False
            key_tag, key, key_stop = read_field(data, entry, at)
            if key_tag != FIELD_1:
                return False
            value_tag, start, stop = read_field(data, key_stop, at)
            if value_tag != FIELD_2 or stop != at:
                return False
            number = row_of(keys, key_slot(data, key, key_stop - key, keys), 5)[0]
            if number >= 0:
                note = row_of(found, number, 3)
                note[0], note[1], note[2] = row, start, stop
    return True
