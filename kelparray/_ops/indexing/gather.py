"""Moving elements by integer index arrays, in both directions, with gradients."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..._array import (
    RealArray,
    check_not_leaf,
    fused,
    fused_reduce,
    needs_grad,
    new_array,
    record,
    record_linear,
    record_write,
)
from ..._core import (
    INT64,
    CheckedScatter,
    Compact,
    DType,
    Scatter,
    Shape,
    Symbol,
    dense_layout,
    functions as fn,
    is_inexact,
    reshaped,
)
from ..._runtime import dispatch, transfer
from ..creation import arange, empty, zeros
from ..manipulation import broadcast_to, permute_dims

_MANY = 2**16  # Indices that are worth checking as they are used, and not in a pass of their own.


class Picking(NamedTuple):
    """How index arrays, one for each leading axis of an array, pick from it.

    They broadcast to `shape`, and those axes stand at position `first` among the other axes in
    the result. `check` is the operation's name if they have yet to be checked against the bounds.
    """

    shape: Shape
    first: int = 0
    check: str | None = None
    unique: bool = False

    def result_shape(self, rest: Shape) -> Shape:
        """The shape picked from an array whose axes after the indexed ones are `rest`."""
        return rest[: self.first] + self.shape + rest[self.first :]


def _out_of_bounds(name: str) -> str:
    return f"{name}: an index is out of bounds for its axis."


def _coordinate(index: Symbol, length: Symbol, check: str | None) -> Symbol:
    """An index counted from the front. One that was out of range still is."""
    index = index.astype(INT64)
    if check is not None:
        inside = (index >= -length) & (index < length)
        index = fn.checked(index, inside, _out_of_bounds(check))
    return fn.where(index < 0, index + length, index)


@fused
def _pick(x: Symbol, *args: Symbol, before: int, after: int, check: str | None) -> Symbol:
    """`args` is the index arrays and then their axes' lengths."""
    rank = len(args) // 2
    picked = [_coordinate(args[i], args[rank + i], check) for i in range(rank)]
    return x.at(*picked, *map(fn.position, [*range(before), *range(-after, 0)]))


def _flattened(coordinates: Sequence[Symbol], lengths: Sequence[Symbol]) -> Symbol:
    flat, inside = coordinates[0], (coordinates[0] >= 0) & (coordinates[0] < lengths[0])
    for coordinate, length in zip(coordinates[1:], lengths[1:], strict=True):
        flat, inside = flat * length + coordinate, inside & (coordinate >= 0)
        inside = inside & (coordinate < length)
    return fn.where(inside, flat, -1)


@fused
def _flat_index(*args: Symbol, check: str | None) -> Symbol:
    """Flat positions, or -1. `args` is the index arrays and then their axes' lengths."""
    indices, lengths = args[: len(args) // 2], args[len(args) // 2 :]
    pairs = zip(indices, lengths, strict=True)
    return _flattened([_coordinate(index, length, check) for index, length in pairs], lengths)


def c_order(ndim: int) -> Shape:
    """The `order` that makes a fused function's result contiguous."""
    return tuple(range(ndim))


def flat_index(indices: Sequence[RealArray], lengths: Shape, how: Picking) -> RealArray:
    """One vector of flat positions, as Scatter takes them."""
    order = c_order(len(how.shape))
    flat = _flat_index(*indices, *lengths, check=how.check, shape=how.shape, order=order)
    return flat.reshape(-1)


def gather(x: RealArray, indices: Sequence[RealArray], how: Picking, name: str) -> RealArray:
    """The picked elements, in one launch."""
    rank, source_shape = len(indices), x.shape
    lengths, rest = source_shape[:rank], source_shape[rank:]
    source, split = x, rank + how.first
    if x.ndim > split + 1:  # One long axis gives the kernel long runs.
        merged = reshaped(x._layout, (*x.shape[:split], math.prod(x.shape[split:])))
        source = x if merged is None else RealArray(x._storage, merged, x._offset)
    after = source.ndim - split
    spread = [
        RealArray(i._storage, i._layout.with_new_axes(range(i.ndim, i.ndim + after)), i._offset)
        for i in indices
    ]
    shape = how.result_shape(source.shape[rank:])
    result = _pick.raw(
        *(source, *spread, *lengths),
        before=how.first,
        after=after,
        check=how.check,
        shape=shape,
        order=c_order(len(shape)),
    )
    if source is not x:
        result = RealArray(result._storage, dense_layout(x.dtype, how.result_shape(rest)))
    if needs_grad(x):
        trusted = how._replace(check=None)

        def spread_back(grad: RealArray, *indices: RealArray) -> RealArray:
            total = zeros(source_shape, grad.dtype, device=grad.device)
            _scatter(total, flat_index(indices, lengths, trusted), rank, grad, trusted, "add", name)
            return total

        record_linear(
            name, result, x, lambda v, *at: gather(v, at, trusted, name), spread_back, indices
        )
    return result


def _scatter(
    x: RealArray, flat: RealArray, rank: int, values: RealArray, how: Picking, mode: str, name: str
) -> None:
    rest, count = x.shape[rank:], len(how.shape)
    values = broadcast_to(values.detach(), how.result_shape(rest))
    if how.first:
        end = how.first + count
        order = [*range(how.first, end), *range(how.first), *range(end, values.ndim)]
        values = permute_dims(values, order)
    if values.size:
        values = values.reshape(flat.size, *rest)
        dispatch(Scatter(mode, rank, how.unique), (flat, values), (x,), (), name)


@fused
def _keep_if_last(grad: Symbol, writer: Symbol, last_writer: Symbol) -> Symbol:
    return fn.where(writer == last_writer, grad, 0)


def _of_last_writers(
    grad: RealArray, indices: Sequence[RealArray], flat: RealArray, lengths: Shape, how: Picking
) -> RealArray:
    """`grad`, zeroed for each value that a later one overwrote."""
    plain = Picking(how.shape)
    writer = arange(flat.size, device=grad.device).reshape(how.shape)
    last = empty(lengths, INT64, device=grad.device)
    _scatter(last, flat, len(lengths), writer, plain, "set", "assignment backward")
    shape = how.shape + (1,) * (grad.ndim - how.first - len(how.shape))
    last = gather(last, indices, plain, "assignment backward")
    return _keep_if_last(grad, writer.reshape(shape), last.reshape(shape))


def scatter(
    x: RealArray,
    indices: Sequence[RealArray],
    values: RealArray,
    how: Picking,
    mode: str,
    name: str,
) -> None:
    """In place, "set" the picked elements to `values`, or "add" these. Both have one dtype."""
    rank = len(indices)
    lengths = x.shape[:rank]
    needs = is_inexact(x.dtype) and needs_grad(x, values)
    given = indices[0]
    long = x.ndim == given.ndim == 1 and given.size >= _MANY and given.dtype == INT64
    if long and x.size and given._bank is x._bank and not (needs or how.unique):
        op = CheckedScatter(mode, _out_of_bounds(how.check or name))
        return dispatch(op, (given, broadcast_to(values.detach(), given.shape)), (x,), (), name)
    flat = flat_index(indices, lengths, how)
    if not needs:
        return _scatter(x, flat, rank, values, how, mode, name)
    check_not_leaf(x, name)
    trusted = how._replace(check=None)

    def backward(
        grad: RealArray, flat: RealArray, *indices: RealArray
    ) -> tuple[RealArray | None, RealArray | None]:
        of_values = gather(grad, indices, trusted, name) if needs[1] else None
        if mode == "add":
            return grad, of_values
        if of_values is not None and not how.unique:
            of_values = _of_last_writers(of_values, indices, flat, lengths, trusted)
        if not needs[0]:
            return None, of_values
        grad, zero = grad.copy(), zeros((), grad.dtype, device=grad.device)
        if needs_grad(grad):
            scatter(grad, indices, zero, trusted, "set", name)
        else:
            _scatter(grad, flat, rank, zero, trusted, "set", name)
        return grad, of_values

    # In the graph all of `x` is overwritten, with a function of its old self and the values.
    updated = x.detach()
    record(name, updated, (x, values), backward, (flat, *indices), True)
    return record_write(name, x, updated, lambda: _scatter(x, flat, rank, values, how, mode, name))


def _along(index: Symbol, length: Symbol, axis: int, ndim: int, check: str | None) -> list[Symbol]:
    return [_coordinate(index, length, check) if a == axis else fn.position(a) for a in range(ndim)]


@fused
def _pick_along(
    x: Symbol, index: Symbol, length: Symbol, *, axis: int, ndim: int, check: str | None
) -> Symbol:
    return x.at(*_along(index, length, axis, ndim, check))


@fused
def _flat_index_along(index: Symbol, *lengths: Symbol, axis: int) -> Symbol:
    return _flattened(_along(index, lengths[axis], axis, len(lengths), None), lengths)


def gather_along(x: RealArray, index: RealArray, axis: int, check: str | None) -> RealArray:
    """`take_along_axis` for operands whose other axes have the same lengths."""
    result = _pick_along.raw(x, index, x.shape[axis], axis=axis, ndim=x.ndim, check=check)
    record_along("take_along_axis", result, x, index, axis, unique=index.shape[axis] == 1)
    return result


def record_along(
    name: str, result: RealArray, x: RealArray, index: RealArray, axis: int, unique: bool
) -> None:
    """Record, if need be, that `result` holds the elements of `x` at `index` along `axis`."""
    if not needs_grad(x):
        return
    shape, how = x.shape, Picking(index.shape, unique=unique)

    def spread_back(grad: RealArray, index: RealArray) -> RealArray:
        total = zeros(shape, grad.dtype, device=grad.device)
        flat = _flat_index_along(index, *shape, axis=axis, order=c_order(len(shape)))
        _scatter(total, flat.reshape(-1), len(shape), grad, how, "add", name)
        return total

    record_linear(
        name, result, x, lambda v, at: gather_along(v, at, axis, None), spread_back, [index]
    )


@fused_reduce
def count_true(x: Symbol) -> Symbol:
    """How many elements are not zero."""
    return fn.over("sum", x.astype(bool).astype(INT64))


def size_from(word: RealArray) -> int:
    """A number on the device that decides a result's shape. Reading it waits."""
    return int(transfer.read(word, size_word=True).item())


def compact(mask: RealArray, values: RealArray | None = None) -> RealArray:
    """The flat positions where a bool array is true, or the `values` there. It has no gradient."""
    inputs = [x.detach().reshape(-1) for x in (mask, values) if x is not None]
    count = size_from(count_true(inputs[0], axes=(0,)))
    dtype: DType = INT64 if values is None else values.dtype
    result = new_array(mask._bank, dense_layout(dtype, (count,)))
    dispatch(Compact(positions=values is None), inputs, (result,), (), "mask selection")
    return result


@fused
def _unravel(flat: Symbol, *lengths: Symbol) -> tuple[Symbol, ...]:
    coordinates = []
    for length in reversed(lengths):
        quotient = flat // length
        coordinates.append(flat - quotient * length)
        flat = quotient
    return (flat, *reversed(coordinates))


def unravel(flat: RealArray, shape: Shape) -> tuple[RealArray, ...]:
    """The coordinates of flat positions, an array for each axis."""
    return (flat,) if len(shape) == 1 else _unravel(flat, *shape[1:])
