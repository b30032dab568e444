"""Elements of every kind, for the tests of caches."""

import collections

import numpy as np

import ingest
from ingest.values.dtypes import object_array

Point = collections.namedtuple("Point", "x y")


def sparse(index):
    return ingest.SparseTensor(np.array([[index]]), np.array([1.5]), np.array([4]))


def awkward_elements():
    numbers = [np.dtype(code).type(3) for code in "?bhilBHILefdFD"]
    rows = ingest.RaggedTensor.from_row_splits(np.arange(3), np.array([0, 1, 3], np.int32))
    return [
        *numbers,
        *[np.full((2, 3), number) for number in numbers],
        np.float64("nan"),
        np.float32(-0.0),
        np.datetime64("2020-02-29"),
        np.timedelta64(3, "h"),
        np.array([1, 2], "M8[ns]"),
        np.arange(3, dtype=">i4"),
        np.arange(6).reshape(2, 3).T,
        np.array([(1, [2.5, 3])], [("a", "i2"), ("b", "f4", 2)]),
        np.array(["ab", ""]),
        np.array(7),
        np.empty((0, 4), np.float16),
        np.empty(0, object),
        np.str_(""),
        np.bytes_(b"a\0"),
        b"",
        b"\0\xff\0",
        "",
        "né\udc80\0",
        object_array([b"a\0", b""]),
        object_array(["a", None, b"b"]),
        None,
        (),
        {},
        {"b": np.int8(1), "a": (None, Point(b"x", {1: "y"}))},
        {"a": (None, Point(b"x", {1: "y"})), "b": np.int8(1)},
        rows,
        ingest.RaggedTensor.from_row_lengths(rows, [0, 2]),
        sparse(1),
    ]
