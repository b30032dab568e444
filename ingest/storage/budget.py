"""The memory that all the files of one pipeline may fill with bytes read ahead."""

from __future__ import annotations

import threading

TOTAL_BYTES = 192 << 20
# A file that is being decoded holds a block in use, one being filled and two that wait.
_BLOCKS_PER_FILE = 4
_LEAST_BLOCK_BYTES = 1 << 16


class Budget:
    """Split evenly among the open files. Every file can always get one small piece."""

    def __init__(self, total: int = TOTAL_BYTES) -> None:
        self._for_blocks = total // 6
        self._for_downloads = total - self._for_blocks
        self._files = self._downloading = 0
        # The collector can close a reader, which gives memory back, while this is held.
        self._lock = threading.RLock()

    def count_files(self, change: int) -> None:
        with self._lock:
            self._files += change

    def block_bytes(self, expected_files: int = 1) -> int:
        """The largest block for one of the files that are open, or that soon will be."""
        files = max(self._files, expected_files)
        return max(self._for_blocks // (_BLOCKS_PER_FILE * files), _LEAST_BLOCK_BYTES)

    @property
    def window_bytes(self) -> int:
        """How far one of the files that are open may be downloaded ahead."""
        return self._for_downloads * 3 // (4 * max(self._files, 1))

    def reserve(self, size: int, *, needed: bool = False, early: bool = False) -> bool:
        """Take `size` bytes if they are `needed` now or free. Files opened `early` get half."""
        with self._lock:
            granted = needed or self.has_free(size + early * self._for_downloads // 2)
            self._downloading += size * granted
            return granted

    def has_free(self, size: int) -> bool:
        return self._downloading + size <= self._for_downloads

    def release(self, size: int) -> None:
        with self._lock:
            self._downloading -= size
