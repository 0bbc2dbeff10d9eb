"""The keys and values of the tokens so far, for generating one token after another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import _ops as xp
from .._array import ArrayLike, RealArray, fused, needs_grad, new_array
from .._core import FLOAT32, Append, DTypeLike, Scalar, Symbol, Touches, functions as fn, is_float
from .._runtime import dispatch, live, mixed_places, self_guarding
from ..banks import DeviceLike
from ._attention import check_fitting_mask, laid_out_like, scale_of
from ._module import Module
from ._shared import Integer, check_matching, count_of, float_input, optional
from ._tiled_attention import ALL_AHEAD, Settings, run_attention

_APPEND = Append(2)


@fused
def _positions(start: Symbol) -> Symbol:
    return fn.position(0) + start


class KVCache(Module):
    """Room for one attention layer's keys and values. Calling it adds to them, and attends.

    >>> cache = nn.KVCache(batch=1, heads=2, capacity=100, width=8)
    >>> x = ka.ones((1, 2, 3, 8), ka.float32)
    >>> cache(x, x, x).shape, cache.length, cache.positions(2).tolist()
    ((1, 2, 3, 8), 3, [3, 4])

    A captured step replays as the sequence grows, and its cost follows `length`, not `capacity`.
    The buffers `keys` and `values` move and convert with a model, and are not saved with it.
    """

    _shown = ("capacity", "length")
    keys: RealArray
    values: RealArray

    def __init__(
        self,
        batch: Integer,
        heads: Integer,
        capacity: Integer,
        width: Integer,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        sizes = {"batch": batch, "heads": heads, "capacity": capacity, "width": width}
        shape = [count_of("KVCache", *size) for size in sizes.items()]
        for name in ("keys", "values"):
            room = xp.zeros(shape, FLOAT32 if dtype is None else dtype, device=device)
            self.register_buffer(name, room, persistent=False)
        if not is_float(self.keys.dtype):
            raise TypeError(f"KVCache: the dtype must be a float, not {self.keys.dtype}.")
        self._filled: dict[str, Any] = {"length": 0}

    @property
    def capacity(self) -> int:
        """The most tokens that it can hold."""
        return self.keys.shape[2]

    @property
    def length(self) -> int:
        """How many tokens it holds. In a captured step, use `positions` instead."""
        return self._filled["length"]

    def positions(self, count: Integer) -> RealArray:
        """The int64 positions that the next `count` tokens will have, on the cache's device."""
        shape = (count_of("KVCache.positions", "count", count, 0),)
        return _positions(self._start(), shape=shape, bank=self.keys._bank)

    def truncate(self, length: Integer = 0) -> None:
        """Forget all but the first `length` tokens."""
        self._keep(count_of("KVCache.truncate", "length", length, 0))

    def forward(
        self,
        query: ArrayLike,
        key: ArrayLike,
        value: ArrayLike,
        attn_mask: ArrayLike | None = None,
        is_causal: bool = True,
        *,
        scale: float | None = None,
    ) -> RealArray:
        """Add new tokens' keys and values, and attend to all that it holds.

        The shapes are `(batch, heads, tokens, width)`, and neighbouring heads of `query` may share
        one of the cache's. A mask has a column for each place up to `capacity`.
        """
        name, mask, keys = "KVCache", optional(attn_mask), self.keys
        query, key, value = given = [float_input(name, x) for x in (query, key, value)]
        self._check(query, key, value)
        for x in given:
            check_matching(name, x, keys)
        check_fitting_mask(name, mask, (*query.shape[:-1], self.capacity))
        if mask is not None and mask._bank is not keys._bank:
            raise mixed_places(name, [str(keys.device), str(mask.device)])
        if needs_grad(*given, mask):
            raise RuntimeError("KVCache passes no gradients. Generate inside `with ka.no_grad():`.")
        settings = Settings(scale_of(scale, query), (), None, hides=False)
        query, key, value = (x.astype(keys.dtype, copy=False) for x in given)
        result, held = new_array(keys._bank, laid_out_like(query, query.shape)), [keys, self.values]
        start, stop = self._grow(query.shape[2])
        dispatch(_APPEND, (key, value), held, (start,), name)
        if keys._bank.is_host and isinstance(stop, int):  # It has no kernel to skip the rest.
            held = [x[:, :, :stop] for x in held]
            mask = mask if mask is None or not mask.ndim else mask[..., :stop]
        reach = stop, start if is_causal else ALL_AHEAD
        run_attention(name, (query, *held), (mask,), settings, reach, (result,))
        return result.astype(given[0].dtype, copy=False)

    def _check(self, query: RealArray, key: RealArray, value: RealArray) -> None:
        batch, heads, _, width = self.keys.shape
        if query.ndim == 4 and query.size and query.shape[1] % heads == 0:
            wanted = batch, heads, query.shape[2], width
            if key.shape == value.shape == wanted == (len(query), heads, *query.shape[2:]):
                return
        raise ValueError(
            f"KVCache: the key and value must have shape ({batch}, {heads}, tokens, {width}), and "
            f"the query the same with a multiple of {heads} heads, not {key.shape}, {value.shape} "
            f"and {query.shape}."
        )

    # The length stays on the host, and each replay runs these closures again.

    @self_guarding
    def _start(self) -> Scalar:
        return live(lambda: (self.length,))[0]

    @self_guarding
    def _grow(self, count: int) -> tuple[Scalar, ...]:
        def grown(length: int) -> int:
            if length + count > self.capacity:
                raise ValueError(
                    f"KVCache: {count} more tokens do not fit after {length} in a capacity of "
                    f"{self.capacity}. Make it larger, or truncate() it."
                )
            return length + count

        return self._change(grown)

    @self_guarding
    def _keep(self, count: int) -> None:
        def kept(length: int) -> int:
            if count > length:
                raise ValueError(f"KVCache.truncate: it holds {length} tokens, not {count}.")
            return count

        self._change(kept)

    def _change(self, new: Callable[[int], int]) -> tuple[Scalar, ...]:
        change = _Change(self._filled, new)
        return tuple(live(change, Touches(self, [self._filled], ("length",))))


class _Change:
    """Gives a cache's length before and after a change, each time that it makes it."""

    def __init__(self, filled: dict[str, Any], new: Callable[[int], int]) -> None:
        self._filled, self._new, self._before = filled, new, 0

    def __call__(self) -> tuple[int, int]:
        self._before = self._filled["length"]
        self._filled["length"] = after = self._new(self._before)
        return self._before, after

    def undo(self) -> None:
        self._filled["length"] = self._before
