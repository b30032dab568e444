"""The iterator that users hold, which turns chunks into elements."""

from __future__ import annotations

import itertools
import operator
import os
import threading
import time
import weakref
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from ingest.engine import checkpoint
from ingest.engine.captured import SHARED_KEY, CapturedDraws
from ingest.engine.checkpoint import Notes
from ingest.engine.context import Context, Scope
from ingest.engine.cursor import END, Cursor, advanced
from ingest.engine.damage import is_interruption
from ingest.engine.node import UNLIMITED, Node
from ingest.engine.probing import learn_spec
from ingest.engine.randomness import draw_epochs, draw_seed_path, use_seed_path
from ingest.engine.statistics import Meter, Statistics
from ingest.engine.traversal import Traversal
from ingest.errors import OutOfRangeError
from ingest.storage.ledger import Ledger
from ingest.storage.transfers import Transfers
from ingest.values.optional import Optional

# Elements are made this many bytes at a time: memory just freed is reused while it is in cache.
_HANDOUT_BYTES = 1 << 20
_NOTHING = object()

# glibc hands freed memory back to the system above twice the largest block that it has seen
# freed. Showing it one spares every later batch its page faults, which cost more than the work.
np.empty(12 << 20, np.uint8)


class DatasetIterator(Iterator[Any]):
    """A pass over a dataset. After an error in the data, `next` goes on behind it.

    `damage` lists what was passed over as damaged so far.
    """

    def __init__(self, plan: Node, context: Context | None = None, epoch: int | None = None):
        self._plan, self._context = plan, context or Context()
        self._lock = threading.RLock()
        self._meter = Meter()
        self._first_use: float | None = None
        self._last_use = 0.0
        self.damage: list[Any] = []
        self._start(
            (draw_epochs(plan, epoch), None), Ledger(), Notes(draw_seed_path(plan, epoch), {})
        )

    def _start(self, state: Any, ledger: Ledger, notes: Notes) -> None:
        self._scope, self._transfers = Scope(), Transfers(ledger)
        self._captured = CapturedDraws(self._plan, notes.captured)
        shared = {"damage": self.damage, "transfers": self._transfers, SHARED_KEY: self._captured}
        self._context = replace(
            self._context,
            scope=self._scope,
            meter=self._meter,
            shared=shared,
            seed_path=notes.seed_path,
        )
        use_seed_path(self._plan, notes.seed_path)
        self._traversal = Traversal(self._plan, self._context, state)
        for number, node in enumerate(self._traversal.plan.walk()):
            node.recall(self._context, notes.of_nodes.get(number))
        self._fills = _fills(self._traversal.cursor)
        self._elements: Iterator[Any] = iter(())
        # The position before the elements that have been made, and how many they were.
        self._position, self._made = self._traversal.cursor.position(), 0
        self._rows = 1
        self._process = os.getpid()
        self._closed = False
        self._release = weakref.finalize(self, _release, self._traversal, self._process)

    def __next__(self) -> Any:
        for element in self._elements:
            return element
        with self._lock:
            while (element := next(self._elements, _NOTHING)) is _NOTHING:
                if self._closed or not self._timed_elements():
                    raise StopIteration
        return element

    def next(self) -> Any:
        return next(self)

    def get_next(self) -> Any:
        """The next element, with OutOfRangeError at the end."""
        for element in self:
            return element
        raise OutOfRangeError("End of sequence")

    def get_next_as_optional(self) -> Optional:
        """The next element in an Optional, which is empty at the end."""
        return Optional(list(itertools.islice(self, 1)), partial(self._plan.spec, learn_spec))

    @property
    def element_spec(self) -> Any:
        """The `element_spec` of the dataset."""
        return self._plan.spec(learn_spec)

    def _timed_elements(self) -> bool:
        self._first_use = self._first_use or time.perf_counter()
        found = self._meter.timed(self._make_elements)
        self._meter.elements += self._made
        self._last_use = time.perf_counter()
        return found

    def _make_elements(self) -> bool:
        if self._process != os.getpid() or not self._release.alive:
            # Threads were lost to a fork or an interrupt.
            self._start(self._state(), Ledger(self._transfers.ledger.saved()), self._notes())
        cursor = self._traversal.cursor
        try:
            if next(self._fills) and not self._scope.failures:
                position = cursor.position()
                chunk = cursor.take(min(cursor.in_hand, self._rows))
                count = len(chunk)
                fitting = _HANDOUT_BYTES * count // max(chunk.handout_bytes(count), 1)
                self._rows = max(1, min(fitting, max(self._rows, 16 * count)))
                self._elements, self._position, self._made = iter(chunk.rows()), position, count
                return True
        except BaseException:
            # Readers may be halfway through a step, so they start again from the last position.
            self._release()
            raise
        if self._scope.failures:
            raise self._scope.failures.pop(0)
        try:
            return cursor.read(UNLIMITED) is not None
        except Exception as error:
            if is_interruption(error):
                self._release()
            raise
        finally:
            if self._release.alive:
                self._position, self._made = cursor.position(), 0

    def _state(self) -> Any:
        handed_out = self._made - operator.length_hint(self._elements)
        position = END if self._position == END else advanced(self._position, handed_out)
        return self._traversal.draws, position

    def _notes(self) -> Notes:
        found = enumerate(node.notes(self._context) for node in self._traversal.plan.walk())
        of_nodes = {number: it for number, it in found if it}
        return Notes(self._context.seed_path, of_nodes, self._captured.as_data())

    def get_state(self) -> bytes:
        """Bytes from which `set_state` goes on with the very next element, in any process."""
        with self._lock:
            return checkpoint.save(self._plan, self._state(), self._transfers, self._notes())

    def set_state(self, state: bytes) -> None:
        """Go on from `state`, which must come from an iterator of the same pipeline."""
        with self._lock:
            restored = checkpoint.load(self._plan, state)
            self._release()
            self._start(*restored)

    def stats(self) -> Statistics:
        """Each stage's elements, bytes, busy and waiting time so far, and the bottleneck."""
        is_over = self._closed or self._position == END
        now = self._last_use if is_over else time.perf_counter()
        return Statistics.of(self._meter, now - (self._first_use or now))

    def close(self) -> None:
        """End the threads and close the files. `get_state` still gives the place reached."""
        with self._lock:
            self._position, self._made = self._state()[1], 0
            self._elements, self._closed = iter(()), True
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _fills(cursor: Cursor) -> Iterator[int]:
    # An error that waits its turn keeps the frames of its callers, and so the iterator, alive.
    # A suspended generator has no caller, which ends that chain.
    while True:
        yield cursor.fill(1, UNLIMITED)


def _release(traversal: Traversal, process: int) -> None:
    if process == os.getpid():
        traversal.close()
