"""Coverage from inside the compiled kernels, where Atheris cannot see.

Numba is made to set a flag in each basic block that it compiles. After each input, the flags that
are set take a branch each in a Python function that Atheris does watch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import atheris
import numpy as np
from llvmlite import ir
from numba.core.lowering import Lower

_FLAGS = 1 << 13


class KernelCoverage:
    """Covers the kernels that are compiled from now on."""

    def __init__(self) -> None:
        self._flags = np.zeros(_FLAGS, np.uint8)
        self._blocks = 0
        self._branches = [_new_branch() for _ in range(_FLAGS)]
        begin_block = Lower.pre_block

        def flag_block(lowering: Any, block: Any) -> None:
            begin_block(lowering, block)
            if lowering.fndesc.modname.startswith("ingest."):
                self._emit_flag(lowering.builder)

        Lower.pre_block = flag_block

    def _emit_flag(self, builder: Any) -> None:
        byte, address = ir.IntType(8), self._flags.ctypes.data + self._blocks % _FLAGS
        builder.store(byte(1), builder.inttoptr(ir.IntType(64)(address), byte.as_pointer()))
        self._blocks += 1

    def report(self) -> None:
        for block in np.flatnonzero(self._flags).tolist():
            self._branches[block]()
        self._flags[:] = 0


def _new_branch() -> Callable[[], None]:
    return atheris.instrument_func(lambda: None)
