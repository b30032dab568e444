"""A local file as a stream that notices when the file changes under it."""

from __future__ import annotations

import os
import stat

from ingest.storage.checksums import block_crc
from ingest.storage.failures import changed
from ingest.storage.ledger import UNTRACKED, Ledger, Seen

# File times are too coarse to show a quick rewrite, so this little is compared in any case.
_ALWAYS_COMPARED = 4 << 20
# Further on, only the start of each stripe is checksummed: all of it would slow reading by a fifth.
_STRIPE, _SAMPLE = 1 << 17, 1 << 12
# A file that is opened further in than this is known by its times: sampling would be slow.
_MOST_CAUGHT_UP = 256 << 20
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def stamp_of(status: os.stat_result) -> int:
    return hash((status.st_mtime_ns, status.st_ctime_ns, status.st_ino))


def read_whole(path: str, limit: int, ledger: Ledger) -> bytes | None:
    """A small file in one read. None if it is over `limit`, empty, a pipe, or has changed."""
    before = os.stat(path)
    size, stamp = before.st_size, stamp_of(before)
    if not 0 < size <= limit:
        return None
    descriptor = os.open(path, _READ_FLAGS)
    try:
        content, after = os.read(descriptor, size + 1), os.fstat(descriptor)
    finally:
        os.close(descriptor)
    seen, earlier = Seen(stamp, size, size, block_crc(content)), ledger.promised(path)
    if len(content) != size or stamp_of(after) != stamp or (earlier and earlier[1:] != seen[1:]):
        return None
    ledger.seen[path] = seen
    return content


def _covered(start: int, stop: int) -> list[slice]:
    """What the ledger's checksum takes in between two offsets, counted from `start`.

    The last slice may reach past `stop`.
    """
    stripes_from = max(start - start % _STRIPE + _STRIPE, _ALWAYS_COMPARED)
    first_bytes = max(_ALWAYS_COMPARED - start, _SAMPLE - start % _STRIPE, 0)
    samples = range(stripes_from - start, stop - start, _STRIPE)
    return [slice(0, first_bytes), *[slice(at, at + _SAMPLE) for at in samples]]


class LocalStream:
    """New times alone are no change: the size and a checksum of what was read so far decide.

    `earlier` is what the file must still be. Pipes and devices have no version.
    """

    def __init__(self, path: str, offset: int, ledger: Ledger, earlier: Seen | None) -> None:
        self._path, self._offset, self._ledger = path, offset, ledger
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115
        try:
            status = os.fstat(self._file.fileno())
            self.size, self._modified = status.st_size, status.st_mtime_ns
            self._seen = Seen(stamp_of(status), self.size)
            self.is_regular = stat.S_ISREG(status.st_mode)
            self._take_over(earlier)
            if offset:
                self._file.seek(offset)
        except BaseException:
            self._file.close()
            raise

    def _take_over(self, earlier: Seen | None) -> None:
        known = earlier or self._ledger.seen.get(self._path)
        is_same = known is not None and known[:2] == self._seen[:2]
        if earlier and (not is_same or 0 < earlier.checked <= _ALWAYS_COMPARED):
            self._compare(earlier, self.size)
        if known and (earlier or is_same):
            self._seen = known._replace(stamp=self._seen.stamp)
        stamp, size, checked, crc = self._seen
        if self._offset > checked:
            if self.is_regular and checked >= 0 and self._offset <= min(size, _MOST_CAUGHT_UP):
                crc = self._checksum(checked, self._offset, crc)
                self._seen = Seen(stamp, size, self._offset, crc)
            else:
                self._seen = self._seen._replace(checked=UNTRACKED)
        self._ledger.seen[self._path] = self._seen

    def _compare(self, earlier: Seen, size: int) -> None:
        if size != earlier.size or earlier.checked == UNTRACKED:
            raise changed(self._path)
        if earlier.checked and self._checksum(0, earlier.checked, 0) != earlier.crc:
            raise changed(self._path)

    def _checksum(self, start: int, stop: int, crc: int) -> int:
        for part in _covered(start, stop):
            self._file.seek(start + part.start)
            crc = block_crc(self._file.read(min(part.stop, stop - start) - part.start), crc)
        self._file.seek(self._offset)
        return crc

    def readinto(self, target: memoryview, /) -> int:
        if not (self.is_regular and self.size):  # files in /proc claim to be empty
            return self._file.readinto(target)
        if self._offset >= self.size:
            return 0
        count = self._file.readinto(target)
        status = os.fstat(self._file.fileno())
        if (status.st_size, status.st_mtime_ns) != (self.size, self._modified):
            if self._seen.checked > _ALWAYS_COMPARED:  # a sample cannot show that it is harmless
                raise changed(self._path)
            self._compare(self._seen, status.st_size)
            self._modified = status.st_mtime_ns
            self._file.seek(self._offset)
            return self.readinto(target)
        stamp, size, checked, crc = self._seen
        start, self._offset = self._offset, self._offset + count
        if start <= checked < self._offset:
            fresh = target[checked - start : count]
            for part in _covered(checked, self._offset):
                crc = block_crc(fresh[part], crc)
            self._seen = Seen(stamp, size, self._offset, crc)
            # Another reader of the same file may be further on.
            other = self._ledger.seen[self._path]
            if other.stamp != stamp or 0 <= other.checked < self._offset:
                self._ledger.seen[self._path] = self._seen
        return count

    def close(self) -> None:
        self._file.close()
