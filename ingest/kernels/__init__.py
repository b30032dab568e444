"""The compiled loops. `kernels.<module>` imports Numba on first use, and not before."""

from __future__ import annotations

import importlib
import os
import threading
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ingest.kernels import csv as csv
    from ingest.kernels import decimals as decimals
    from ingest.kernels import encoding as encoding
    from ingest.kernels import example as example
    from ingest.kernels import framing as framing
    from ingest.kernels import lines as lines
    from ingest.kernels import permutation as permutation
    from ingest.kernels import presence as presence
    from ingest.kernels import scattered as scattered
    from ingest.kernels import sequence as sequence
    from ingest.kernels import shuffling as shuffling
    from ingest.kernels import spans as spans
    from ingest.kernels import survey as survey

# A child forked while another thread imports Numba or compiles would hang on their locks.
compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiling.acquire,
        after_in_parent=compiling.release,
        after_in_child=compiling.release,
    )


def __getattr__(name: str) -> ModuleType:
    if name.startswith("_"):
        raise AttributeError(name)
    with compiling:
        return importlib.import_module(f"{__name__}.{name}")
