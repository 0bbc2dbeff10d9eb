"""NumPy's Generator, drawing on any device."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, SupportsIndex, cast

import numpy as np

from .. import _ops as xp
from .._array import ArrayLike, Fused, RealArray, flat_as_vector
from .._core import (
    INT64,
    DTypeLike,
    Shape,
    ShapeLike,
    as_axes,
    as_dtype,
    as_shape,
    computed_as,
    is_bool,
    is_float,
    is_integer,
    is_real,
    is_whole,
    state,
)
from .._ops import dtype_on, searchsorted
from .._runtime import refuse_replay, transfer
from ..banks import Bank, DeviceLike, find_bank
from . import _distributions as kernels
from ._counts import Counts
from ._draw import float_dtype, got, placed, shape_of
from ._floats import Floats
from ._stream import SeedLike, Stream
from ._vectors import Vectors

# Generators count from here, so that one seed gives them other numbers than `manual_seed` does.
FIRST_COUNT = 2**63


class Generator(Floats, Counts, Vectors):
    """A source of random arrays. Make one with `default_rng`.

    The methods are NumPy's, but the numbers are not. One seed gives the same integers and
    uniforms on every device, and the other distributions to rounding. With no `size` the result
    is a 0-d array, not a number. Parameters given as lists or NumPy arrays are uploaded.
    """

    __module__ = "kelparray.random"

    def __init__(self, stream: Stream, device: DeviceLike = None) -> None:
        if not isinstance(stream, Stream):
            raise TypeError("Make a Generator with kelparray.random.default_rng(seed).")
        self._stream = stream
        self._device = None if device is None else find_bank(device).name

    def __repr__(self) -> str:
        return f"{type(self).__name__}(device={self._device!r})"

    @property
    def state(self) -> dict[str, int]:
        """The position in the stream, as plain data. Assign it to go back there."""
        return dict(zip(("seed", "counter"), self._stream.state, strict=True))

    @state.setter
    def state(self, state: Mapping[str, int]) -> None:
        values = (
            [state.get(key) for key in ("seed", "counter")] if hasattr(state, "get") else [None]
        )
        if not all(isinstance(value, int) and 0 <= value < 2**64 for value in values):
            raise ValueError(f"A Generator's state is what .state gave, not {state!r}.")
        self._stream.restart(state["seed"], state["counter"])

    def _draw(
        self,
        kernel: Fused,
        bank: Bank,
        size: ShapeLike | None,
        *values: ArrayLike,
        **options: object,
    ) -> RealArray:
        values = tuple(placed(value, bank) for value in values)
        shapes = [value.shape for value in values if isinstance(value, RealArray)]
        shape = shape_of(kernel.name, shapes, size)
        key, order = self._stream.next_key(), tuple(range(len(shape)))
        launch: Callable[..., RealArray] = kernel
        return launch(*values, *key, shape=shape, order=order, bank=bank, **options)

    def _fill(
        self, kernel: Fused, size: ShapeLike | None, dtype: DTypeLike, out: RealArray | None
    ) -> RealArray:
        return self._begin(kernel.name, size, dtype=dtype, out=out).finish(kernel)

    def random(
        self, size: ShapeLike | None = None, dtype: DTypeLike = None, out: RealArray | None = None
    ) -> RealArray:
        """Floats spread evenly over [0, 1)."""
        return self._fill(kernels.random, size, dtype, out)

    def standard_normal(
        self, size: ShapeLike | None = None, dtype: DTypeLike = None, out: RealArray | None = None
    ) -> RealArray:
        """Floats from the normal distribution with mean 0 and deviation 1."""
        return self._fill(kernels.standard_normal, size, dtype, out)

    def uniform(
        self,
        low: ArrayLike = 0.0,
        high: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = None,
    ) -> RealArray:
        """Floats spread evenly over [low, high). The bounds may be arrays."""
        bank = self._bank("uniform", low, high)
        dtype = float_dtype("uniform", bank, dtype)
        low, high = _together([_real("uniform", bound, bank) for bound in (low, high)], bank)
        with np.errstate(all="ignore"):
            span = high - low
            finite = (abs(span) <= float(np.finfo(computed_as(dtype)).max)) & (abs(span) < math.inf)
        if not _holds(finite):
            raise OverflowError(f"uniform: high - low must be finite in {dtype}{got(low, high)}.")
        if not _holds(span >= 0):
            raise ValueError(f"uniform: low must not be above high{got(low, high)}.")
        return self._draw(kernels.uniform, bank, size, low, high, dtype=dtype)

    def normal(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = None,
    ) -> RealArray:
        """Floats from a normal distribution. `loc` and `scale` may be arrays, and get gradients.

        >>> ka.random.default_rng(0).normal([0, 100], 0.1, size=(3, 2)).shape
        (3, 2)
        """
        bank = self._bank("normal", loc, scale)
        dtype = float_dtype("normal", bank, dtype)
        loc, scale = (_real("normal", value, bank) for value in (loc, scale))
        if not _holds((scale >= 0) | (scale != scale)):
            raise ValueError(f"normal: scale must not be negative{got(scale)}.")
        return self._draw(kernels.normal, bank, size, loc, scale, dtype=dtype)

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: ShapeLike | None = None,
        dtype: DTypeLike = INT64,
        endpoint: bool = False,
    ) -> RealArray:
        """Integers from `low` up to `high`, which `endpoint` includes; or from 0 up to `low`."""
        bank, dtype = self._bank("integers", low, high), as_dtype(dtype)
        if not is_whole(dtype):
            raise TypeError(f"integers: dtype must be an integer or bool, not {dtype}.")
        given = (0, low) if high is None else (low, high)
        low, high = _together([_whole(bound) for bound in given], bank)
        if size is not None and not math.prod(as_shape(size)):
            return xp.empty(size, dtype, device=bank.device)
        least, most = (0, 1) if is_bool(dtype) else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not (_within(low, least, most) and _within(high, least, most + (not endpoint))):
            raise ValueError(f"integers: a bound is out of range for {dtype}{got(low, high)}.")
        bounds = [np.uint64(v % 2**64) if isinstance(v, int) else v for v in (low, high)]
        if isinstance(low, int) and isinstance(high, int):
            ordered, wide = low < high + endpoint, high - low + endpoint > 2**32
        elif isinstance(low, int):
            ordered, wide = _within(high, low + (not endpoint), 2**64), True
        elif isinstance(high, int):
            ordered, wide = _within(low, -(2**63), high - (not endpoint)), True
        else:
            ordered, wide = _holds(low <= high if endpoint else low < high), True
        if not ordered:
            raise ValueError(f"integers: there is no value from low up to high{got(low, high)}.")
        options = {"dtype": dtype, "endpoint": bool(endpoint), "wide": bool(wide)}
        return self._draw(kernels.integers, bank, size, *bounds, **options)

    def _order(self, length: int, bank: Bank) -> RealArray:
        return xp.argsort(self._draw(kernels.sort_keys, bank, length))

    def permutation(self, x: ArrayLike, axis: SupportsIndex = 0) -> RealArray:
        """A copy of `x` shuffled along `axis`; for an integer, a shuffled `arange(x)`.

        >>> sorted(ka.random.default_rng(0).permutation(4).tolist())
        [0, 1, 2, 3]
        """
        bank = self._bank("permutation", x)
        if isinstance(x, (int, np.integer)):
            return self._order(max(int(x), 0), bank)
        x = xp.asarray(x, device=bank.device)
        (axis,) = as_axes(operator.index(axis), x.ndim)
        return xp.take(x, self._order(x.shape[axis], bank), axis=axis)

    def shuffle(self, x: RealArray, axis: SupportsIndex = 0) -> None:
        """Shuffle the array `x` along `axis`, in place."""
        if not isinstance(x, RealArray):
            raise TypeError(
                f"shuffle works in place on a RealArray, not on a {type(x).__name__}. "
                "Use permutation() for a shuffled copy."
            )
        x[...] = self.permutation(x, axis)

    def permuted(
        self, x: ArrayLike, *, axis: SupportsIndex | None = None, out: RealArray | None = None
    ) -> RealArray:
        """`x` with each lane along `axis` shuffled on its own; with no axis, all of it."""
        bank = self._bank("permuted", x, out)
        x = xp.asarray(x, device=bank.device)
        if out is not None:
            if not isinstance(out, RealArray):
                raise TypeError(f"permuted: out must be a RealArray, not {type(out).__name__}.")
            if out.shape != x.shape:
                raise ValueError(f"permuted: out has shape {out.shape}, but x has {x.shape}.")
            if not np.can_cast(x.dtype, out.dtype):
                raise TypeError(f"permuted: out is {out.dtype}, which cannot hold {x.dtype}.")
        if axis is None:
            result = self.permutation(x.reshape(-1)).reshape(x.shape)
        else:
            (axis,) = as_axes(operator.index(axis), x.ndim)
            order = xp.argsort(self._draw(kernels.sort_keys, bank, x.shape), axis=axis)
            result = xp.take_along_axis(x, order, axis=axis)
        if out is None:
            return result
        out[...] = result
        return out

    def bytes(self, length: SupportsIndex) -> builtins.bytes:
        """Random bytes, which are no good as secrets. They are made on the host."""
        length = operator.index(length)
        if length < 0:
            raise ValueError(f"bytes: length must not be negative, but got {length}.")
        refuse_replay("draws random bytes on the host. Use integers() with dtype=uint8")
        bits = self._draw(kernels.sort_keys, find_bank("cpu"), -(-length // 8))
        return bits.numpy().astype("<u8").tobytes()[:length]

    def spawn(self, n_children: SupportsIndex) -> list[Generator]:
        """Generators with streams of their own, on this one's device. It counts as one draw."""
        count = operator.index(n_children)
        if count < 0:
            raise ValueError(f"spawn: n_children must not be negative, but got {count}.")
        refuse_replay("spawns random generators. Do that outside the function")
        key = self._stream.advance()
        return [default_rng([*key, child], self._device) for child in range(count)]

    def choice(
        self,
        a: ArrayLike,
        size: ShapeLike | None = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: SupportsIndex = 0,
        shuffle: bool = True,
    ) -> RealArray:
        """Entries of `a` along `axis`, or of `arange(a)`, drawn with probabilities `p`.

        >>> ka.random.default_rng(0).choice([10, 20, 30], 2, p=[0, 1, 0]).tolist()
        [20, 20]

        The sample always comes in random order, whatever `shuffle` is.
        """
        bank = self._bank("choice", a, p)
        shape = () if size is None else as_shape(size)
        count = math.prod(shape)
        if isinstance(a, (int, np.integer)):
            entries, length = None, int(a)
        else:
            entries = xp.asarray(a, device=bank.device)
            if not entries.ndim:
                raise ValueError("choice: a must be an integer, or an array with an axis.")
            (axis,) = as_axes(operator.index(axis), entries.ndim)
            length = entries.shape[axis]
        if count and length <= 0:
            raise ValueError(f"choice: cannot draw from a population of {length}.")
        if not replace and count > max(length, 0):
            raise ValueError(f"choice: cannot draw {count} of {length} without replacement.")
        if not count:
            chosen = xp.empty(shape, INT64, device=bank.device)
        elif p is not None:
            weights = _weights(p, length, 0 if replace else count, bank)
            chosen = self._weighted(weights, shape, replace)
        elif replace:
            chosen = self._below(length, shape, bank)
        else:
            chosen = self._distinct(length, count, bank).reshape(shape)
        return chosen if entries is None else entries[(slice(None),) * int(axis) + (chosen,)]

    def _below(self, limit: int | RealArray, shape: Shape, bank: Bank) -> RealArray:
        wide = isinstance(limit, RealArray) or limit > 2**32
        high = limit if isinstance(limit, RealArray) else np.uint64(limit)
        options = {"dtype": INT64, "endpoint": False, "wide": wide}
        return self._draw(kernels.integers, bank, shape, np.uint64(0), high, **options)

    def _distinct(self, length: int, count: int, bank: Bank) -> RealArray:
        tries = 2 * count + 64
        if length < 8 * tries:
            return self._order(length, bank)[:count].copy()
        # A few of many: draw with replacement and drop the repeats, so that the cost follows the
        # sample and not the population. Too few are left with a chance below 2**-192.
        draws = self._below(length, (tries,), bank)
        order = xp.argsort(draws)
        places = kernels.first_places(draws[order], order, tries)
        return draws[xp.sort(places)[:count]]

    def _weighted(self, weights: RealArray, shape: Shape, replace: bool) -> RealArray:
        bank = weights._bank
        if not replace:
            times = self._draw(kernels.arrival_times, bank, None, weights)
            return xp.argsort(times)[: math.prod(shape)].reshape(shape).copy()
        edges = xp.cumulative_sum(weights)
        return searchsorted(edges, self._below(edges[-1], shape, bank), side="right")


def default_rng(seed: SeedLike | Generator = None, device: DeviceLike = None) -> Generator:
    """A Generator whose arrays are made on `device`.

    >>> rng = ka.random.default_rng(0)
    >>> rng.integers(10, size=4).tolist()
    [1, 4, 0, 0]

    `seed` is an integer or a sequence of them; None takes one from the operating system. With no
    `device`, each call draws where its array arguments are, or else on the default device.
    Given a Generator, it returns one that draws from the same stream.
    """
    if isinstance(seed, Generator):
        return seed if device is None else Generator(seed._stream, device)
    stream = Stream(0)
    stream.restart(seed, FIRST_COUNT)
    return Generator(stream, device)


def _real(name: str, value: ArrayLike, bank: Bank) -> float | RealArray | np.ndarray:
    """A parameter as a Python float, a float NumPy array that `bank` can hold, or a RealArray."""
    value = flat_as_vector(value)
    array = value if isinstance(value, RealArray) else np.asarray(value)
    if not is_real(array.dtype) and not isinstance(value, int):
        raise TypeError(f"{name}: the parameters must be real numbers, not {array.dtype}.")
    if isinstance(array, RealArray):
        return array if is_float(array.dtype) else array.astype(dtype_on(bank, None))
    return array.astype(dtype_on(bank, None)) if array.ndim else float(cast(float, value))


def _whole(bound: ArrayLike) -> int | RealArray | np.ndarray:
    """A bound as a Python integer or an integer array. As in NumPy, a fraction is dropped."""
    bound = flat_as_vector(bound)
    if not isinstance(bound, RealArray):
        number = cast(int, bound)
        if np.ndim(number) == 0:
            return int(number)
        bound = np.asarray(bound)
    return bound if is_integer(bound.dtype) else bound.astype(INT64)


def _together(values: list[Any], bank: Bank) -> list[Any]:
    """Parameters that can meet in a check: NumPy arrays join any RealArray on its device."""
    mixed = any(isinstance(value, RealArray) for value in values)
    return [placed(value, bank) for value in values] if mixed else values


def _holds(condition: RealArray | np.ndarray | np.bool_ | bool) -> bool:
    """Whether a check passes everywhere. On a device that is a wait, which `capture` leaves out."""
    if not isinstance(condition, RealArray):
        return bool(np.all(condition))
    return state.listener.recording or bool(transfer.read(condition.all(), size_word=True))


def _within(value: int | RealArray | np.ndarray, least: int, most: int) -> bool:
    if isinstance(value, int):
        return least <= value <= most
    limits = np.iinfo(value.dtype)
    if least <= limits.min and most >= limits.max:
        return True
    if least > limits.max or most < limits.min:
        return not value.size
    return _holds((value >= max(least, limits.min)) & (value <= min(most, limits.max)))


def _weights(p: ArrayLike, length: int, needed: int, bank: Bank) -> RealArray:
    """Checked probabilities as integers on `bank`. Those given on the host are converted there."""
    p = flat_as_vector(p)
    values: Any = p.detach() if isinstance(p, RealArray) else np.asarray(p)
    if not is_real(values.dtype):
        raise TypeError(f"choice: p must be real numbers, not {values.dtype}.")
    if values.shape != (length,):
        raise ValueError(f"choice: p has shape {values.shape}, but a has {length} entries.")
    slack = math.sqrt(np.finfo(values.dtype if is_float(values.dtype) else float).eps)
    if not _holds(values >= 0):
        raise ValueError("choice: p has an entry that is negative or NaN.")
    if not _holds(abs(values.sum() - 1) <= slack):
        raise ValueError("choice: p does not sum to 1. Divide it by its sum.")
    if needed and not _holds((values > 0).sum() >= needed):
        raise ValueError(f"choice: p has fewer than {needed} entries above 0 to draw once each.")
    if isinstance(p, RealArray):
        return kernels.whole_weights(values)
    whole = np.ceil(values.astype(np.float64) * 2.0**60).astype(INT64)
    return xp.asarray(whole, device=bank.device)
