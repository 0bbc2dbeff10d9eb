"""Making one batch of a list of samples."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from .. import _ops as xp
from .._array import ArrayLike, RealArray
from ._sources import as_value


def converted(item: object) -> Any:
    """A sample as a tuple or dict of NumPy values. They are copies: its buffers may be reused."""
    if isinstance(item, Mapping):
        return _member(item)
    return tuple(map(_member, item if isinstance(item, (tuple, list)) else (item,)))


def _like(model: tuple[object, ...], values: Iterable[object]) -> tuple[object, ...]:
    return getattr(model, "_make", tuple)(values)


def _member(value: object, in_dict: bool = False) -> object:
    if isinstance(value, Mapping):
        return {key: _member(item, True) for key, item in value.items()}
    if in_dict and isinstance(value, tuple):  # Elsewhere it is one array, as in `as_sample`.
        return _like(value, (_member(item, True) for item in value))
    return value if isinstance(value, str) else as_value(value)


def _form(value: Any) -> str:
    if isinstance(value, dict):
        return f"a dict of {sorted(value, key=str)}"
    if isinstance(value, tuple):
        return f"{len(value)} values"
    return "text" if isinstance(value, str) else f"{value.dtype}{list(value.shape)}"


def stacked(samples: Sequence[Any], count: int | None = None, where: str = "sample") -> Any:
    """The first `count` of some `converted` samples as a batch. Text stays a list."""
    first, form = samples[0], _form(samples[0])
    for other in samples:
        if isinstance(first, (np.ndarray, np.generic)) and isinstance(other, type(first)):
            alike = (other.shape, other.dtype) == (first.shape, first.dtype)  # Quicker than words.
        else:
            alike = _form(other) == form
        if not alike:
            raise ValueError(
                f"Cannot make a batch: {where} is {form} in one and {_form(other)} in another. "
                "Make them alike, or give Loader a collate_fn; data.pad_sequence pads."
            )
    if isinstance(first, (dict, tuple)):
        keys = first if isinstance(first, dict) else range(len(first))
        fields = {k: stacked([s[k] for s in samples], count, f"{where}[{k!r}]") for k in keys}
        return fields if isinstance(first, dict) else _like(first, fields.values())
    return list(samples[:count]) if isinstance(first, str) else np.array(samples)[:count]


def pad_sequence(
    sequences: Iterable[ArrayLike],
    batch_first: bool = False,
    padding_value: float = 0,
    padding_side: Literal["left", "right"] = "right",
) -> RealArray:
    """Sequences padded to the longest and stacked: (time, batch, ...), or the batch first.

    >>> ka.data.pad_sequence([[1, 2, 3], [4]], batch_first=True).tolist()
    [[1, 2, 3], [4, 0, 0]]

    The result is where the sequences are, and gradients flow back to them. It is PyTorch's
    `nn.utils.rnn.pad_sequence`, and takes lists and NumPy arrays too.
    """
    if padding_side not in ("left", "right"):
        raise ValueError(f'pad_sequence: padding_side is "left" or "right", not {padding_side!r}.')
    arrays = xp.operands(*sequences)
    if not arrays:
        raise ValueError("pad_sequence needs at least one sequence.")
    longest = max(arrays, key=lambda x: x.shape[:1])
    for x in arrays:
        if not x.ndim or (len(x) and x.shape[1:] != longest.shape[1:]):
            raise ValueError(
                "pad_sequence: sequences need a first axis, and may differ only in its length, "
                f"but there are shapes {longest.shape} and {x.shape}."
            )
    # An empty list is float64, and must not decide the dtype.
    dtype = xp.result_type(*{x.dtype for x in arrays if len(x)} or {longest.dtype})
    filler = longest.new_full(longest.shape, padding_value, dtype=dtype)
    step = 1 if padding_side == "right" else -1
    pieces = [piece for x in arrays for piece in (x, filler[len(x) :])[::step] if len(piece)]
    batch = xp.concat(pieces or [filler]).reshape(len(arrays), *longest.shape)
    return batch if batch_first else batch.swapaxes(0, 1).contiguous()
