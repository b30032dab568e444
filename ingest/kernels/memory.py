"""Machine operations that Numba lacks: views of addresses, unaligned words, bit counts.

Kernels turn an address into an array of known length before they touch it, so that
`NUMBA_BOUNDSCHECK=1` checks each access against that record.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from ingest.kernels.jit import helper

STACK_INTS = 64
LINE_BYTES = 64
_WORD = ir.IntType(64)
_POINTER = cgutils.voidptr_t


def _operation(result: Any, arity: int, emit: Callable[..., Any]) -> Any:
    """Define an operation on int64 arguments from a function that emits its instructions."""

    def typed(count: int) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return emit(context, builder, *arguments)

        return result(*[types.int64] * count), generate

    definitions: dict[int, Callable[..., Any]] = {
        1: lambda typing, a: typed(1),
        2: lambda typing, a, b: typed(2),
        3: lambda typing, a, b, c: typed(3),
    }
    return intrinsic(definitions[arity])


def _load(bits: int) -> Any:
    def emit(_: Any, builder: Any, address: Any) -> Any:
        value = builder.load(builder.inttoptr(address, ir.IntType(bits).as_pointer()), align=1)
        return value if bits == 64 else builder.zext(value, _WORD)

    return _operation(types.int64, 1, emit)


def _emit_view(dtype: Any, context: Any, builder: Any, address: Any, count: Any) -> Any:
    array = context.make_array(types.Array(dtype, 1, "C"))(context, builder)
    size = _WORD(dtype.bitwidth // 8)
    data = builder.inttoptr(address, array.data.type)
    populate_array(array, data, shape=[count], strides=[size], itemsize=size, meminfo=None)
    return array._getvalue()


def _view(dtype: Any) -> Any:
    """An operation from an address and a count to a vector that owns nothing."""
    return _operation(types.Array(dtype, 1, "C"), 2, functools.partial(_emit_view, dtype))


@intrinsic  # type: ignore[untyped-decorator]
def stack_ints(_: Any) -> Any:
    """An int32 vector of STACK_INTS on the stack, for the calling helper's own use."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        space = cgutils.alloca_once(builder, ir.IntType(32), size=STACK_INTS)
        address = builder.ptrtoint(space, _WORD)
        return _emit_view(types.int32, context, builder, address, _WORD(STACK_INTS))

    return types.Array(types.int32, 1, "C")(), generate


def _emit_store32(context: Any, builder: Any, address: Any, value: Any) -> Any:
    target = builder.inttoptr(address, ir.IntType(32).as_pointer())
    builder.store(builder.trunc(value, ir.IntType(32)), target, align=1)
    return context.get_dummy_value()


def _emit_copy(context: Any, builder: Any, target: Any, source: Any, size: Any) -> Any:
    pointers = [builder.inttoptr(address, _POINTER) for address in (target, source)]
    cgutils.raw_memcpy(builder, *pointers, size, 1)
    return context.get_dummy_value()


def _emit_stream(context: Any, builder: Any, target: Any, source: Any) -> Any:
    line = ir.VectorType(_WORD, LINE_BYTES // 8).as_pointer()
    value = builder.load(builder.inttoptr(source, line), align=1)
    store = builder.store(value, builder.inttoptr(target, line), align=LINE_BYTES)
    store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))
    return context.get_dummy_value()


@intrinsic  # type: ignore[untyped-decorator]
def finish_streaming(_: Any) -> Any:
    """Let every core see what `stream_bytes` wrote."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        builder.fence("seq_cst")
        return context.get_dummy_value()

    return types.void(), generate


def _emit_find(_: Any, builder: Any, address: Any, byte: Any, size: Any) -> Any:
    shape = ir.FunctionType(_POINTER, [_POINTER, ir.IntType(32), _WORD])
    memchr = cgutils.get_or_insert_function(builder.module, shape, "memchr")
    arguments = [builder.inttoptr(address, _POINTER), builder.trunc(byte, ir.IntType(32)), size]
    return builder.ptrtoint(builder.call(memchr, arguments), _WORD)


def _emit_prefetch(context: Any, builder: Any, address: Any) -> Any:
    flag = ir.IntType(32)
    shape = ir.FunctionType(ir.VoidType(), [_POINTER, flag, flag, flag])
    prefetch = builder.module.declare_intrinsic("llvm.prefetch", [_POINTER], shape)
    builder.call(prefetch, [builder.inttoptr(address, _POINTER), flag(0), flag(3), flag(1)])
    return context.get_dummy_value()


def _emit_new_bytes(context: Any, builder: Any, address: Any, size: Any) -> Any:
    api = context.get_python_api(builder)
    made = api.bytes_from_string_and_size(builder.inttoptr(address, _POINTER), size)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, made)):
        api.err_clear()  # or the caller would get a SystemError in place of the result
    return builder.ptrtoint(made, _WORD)


def _emit_bytes_data(context: Any, builder: Any, address: Any) -> Any:
    api = context.get_python_api(builder)
    return builder.ptrtoint(api.bytes_as_string(builder.inttoptr(address, api.pyobj)), _WORD)


_load32, _load64 = _load(32), _load(64)
_store32 = _operation(types.void, 2, _emit_store32)
_stream_line = _operation(types.void, 2, _emit_stream)
_find = _operation(types.int64, 3, _emit_find)
bytes_at, words_at = _view(types.uint8), _view(types.int64)
prefetch = _operation(types.void, 1, _emit_prefetch)
copy_bytes = _operation(types.void, 3, _emit_copy)
shift_right = _operation(types.int64, 2, lambda _, builder, a, bits: builder.lshr(a, bits))
# The compiler assumes that `+` and `*` never overflow. These two may.
wrapping_add = _operation(types.int64, 2, lambda _, builder, a, b: builder.add(a, b))
wrapping_multiply = _operation(types.int64, 2, lambda _, builder, a, b: builder.mul(a, b))
count_ones = _operation(types.int64, 1, lambda _, builder, a: builder.ctpop(a))
trailing_zeros = _operation(
    types.int64, 1, lambda _, builder, a: builder.cttz(a, cgutils.false_bit)
)
leading_zeros = _operation(types.int64, 1, lambda _, builder, a: builder.ctlz(a, cgutils.false_bit))

# These two need the GIL.
new_bytes_object = _operation(types.int64, 2, _emit_new_bytes)
bytes_object_data = _operation(types.int64, 1, _emit_bytes_data)


@helper
def address_of(array: Any) -> Any:
    return np.int64(array.ctypes.data)


@helper
def item(array: Any, index: int) -> Any:
    """`array[index]` as int64. An unsigned index spares the test for a negative one."""
    return np.int64(array[np.uint64(index)])


@numba.njit(inline="always")  # type: ignore[untyped-decorator]  # a helper cannot return a view
def row_of(table: Any, index: int, width: int) -> Any:
    """A row of an int64 table. With a constant `width`, its cells cost no index arithmetic."""
    table[np.uint64(index), width - 1]  # optimised away unless bounds checking is on
    return words_at(address_of(table) + 8 * width * index, width)


@helper
def _checked(data: Any, at: int, size: int) -> Any:
    # Both reads are optimised away unless bounds checking is on.
    item(data, at)
    item(data, at + size - 1)
    return address_of(data) + at


@helper
def load32(data: Any, at: int) -> Any:
    return _load32(_checked(data, at, 4))


@helper
def load64(data: Any, at: int) -> Any:
    return _load64(_checked(data, at, 8))


@helper
def store32(data: Any, at: int, value: int) -> None:
    _store32(_checked(data, at, 4), value)


@helper
def stream_bytes(target: int, source: int, size: int) -> None:
    """Copy without bringing the target into the cache. `finish_streaming` must follow."""
    done = min(-target % LINE_BYTES, size)
    copy_bytes(target, source, done)
    while size - done >= LINE_BYTES:
        _stream_line(target + done, source + done)
        done += LINE_BYTES
    copy_bytes(target + done, source + done, size - done)


@helper
def find_byte(data: Any, byte: int, start: int) -> Any:
    """The index of the first `byte` from `start` on, or -1."""
    found = _find(address_of(data) + start, byte, len(data) - start)
    return found - address_of(data) if found else -1
