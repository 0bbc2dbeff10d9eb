"""Activation checkpointing: computing again in backward, in place of keeping."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from .._array import RealArray, Segment
from .._core import state, tree
from .._runtime import switched

T = TypeVar("T")


def checkpoint(
    function: Callable[..., T],
    *args: object,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: object,
) -> T:
    """`function(*args, **kwargs)`, which keeps only its arguments, and runs again in backward.

    The second run draws the same random numbers, and leaves running statistics alone. It works
    with `grad` and `create_graph`. PyTorch's two options are accepted, and change nothing.

    >>> x = ka.asarray([0.0], requires_grad=True)
    >>> ka.autograd.checkpoint(lambda x: ka.exp(ka.sin(x)), x).backward()
    >>> x.grad.tolist()
    [1.0]
    """
    if not state.grad_enabled:
        return function(*args, **kwargs)
    # Copies of the containers, which the caller may go on to change.
    own_args, own_kwargs = tree.mapped(lambda leaf: leaf, (args, kwargs))
    again = functools.partial(function, *own_args, **own_kwargs)
    name = getattr(function, "__name__", type(function).__name__)
    segment = Segment(name, again, tree.found(RealArray, (args, kwargs)))
    with switched(segment=segment):
        result = function(*args, **kwargs)
    segment.drop()
    return result


def _in_turn(functions: Sequence[Callable[[Any], Any]], x: object) -> Any:
    for function in functions:
        x = function(x)
    return x


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: object,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
) -> Any:
    """Run layers in turn, in so many equal stretches. Each but the last is a `checkpoint`."""
    layers = tuple(functions)
    if not 1 <= segments <= len(layers):
        raise ValueError(
            f"checkpoint_sequential: segments must be from 1 to the {len(layers)} layers, "
            f"not {segments}."
        )
    size = len(layers) // segments
    for start in range(0, size * (segments - 1), size):
        input = checkpoint(_in_turn, layers[start : start + size], input)
    return _in_turn(layers[size * (segments - 1) :], input)
