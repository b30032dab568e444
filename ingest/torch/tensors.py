"""Elements as tensors that share their arrays' memory."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch

from ingest.values.composite import RaggedTensor, SparseTensor
from ingest.values.structure import children, rebuild


class Ragged(NamedTuple):
    """Rows of different lengths: row `i` is `values[row_splits[i]:row_splits[i + 1]]`."""

    values: Any
    row_splits: Any

    def to(self, *args: Any, **kwargs: Any) -> Ragged:
        """`Tensor.to` of the values, with the splits on their device."""
        values = self.values.to(*args, **kwargs)
        flat = values
        while isinstance(flat, Ragged):
            flat = flat.values
        return Ragged(values, self.row_splits.to(flat.device))

    def to_nested(self) -> Any:
        """A nested tensor in the jagged layout, for numbers with one ragged axis."""
        return torch.nested.nested_tensor_from_jagged(self.values, self.row_splits)


def to_tensors(value: Any) -> Any:
    """Numbers become tensors and arrays of strings lists. What PyTorch cannot hold stays."""
    if isinstance(value, np.ndarray):
        return _from_array(value)
    if isinstance(value, (dict, tuple)):
        return rebuild(value, map(to_tensors, children(value)))
    if isinstance(value, (np.number, np.bool_)) and not isinstance(value, np.timedelta64):
        return _from_array(np.array(value))
    if isinstance(value, RaggedTensor):
        return Ragged(to_tensors(value.values), _from_array(value.row_splits))
    if isinstance(value, SparseTensor) and value.values.dtype.kind in "biufc":
        indices, values = _from_array(value.indices).T, _from_array(value.values)
        shape = value.dense_shape.tolist()
        return torch.sparse_coo_tensor(indices, values, shape, check_invariants=True)
    return value


def _from_array(array: Any) -> Any:
    kind = array.dtype.kind
    if kind not in "biufc":
        return array.tolist() if kind in "OSU" else array
    if array.flags.writeable:
        try:
            return torch.from_numpy(array)
        except ValueError:  # a stride or byte order that tensors cannot have, as after a flip
            pass
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))


def pinned(value: Any) -> Any:
    """`value` with its tensors copied to page-locked memory."""
    if isinstance(value, (dict, tuple)):
        return rebuild(value, map(pinned, children(value)))
    return value.pin_memory() if isinstance(value, torch.Tensor) else value
