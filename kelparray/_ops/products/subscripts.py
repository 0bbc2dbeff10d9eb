"""Reading einsum's subscripts. A label is a letter, or a negative number for an axis of "..."."""

import operator
import string
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

from ..._core import Shape

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_Labels = tuple[Hashable, ...]


def split_arguments(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the operands, from either of einsum's forms."""
    if len(arguments) < 2:
        raise ValueError("einsum needs subscripts and at least one operand.")
    if isinstance(arguments[0], str):
        return arguments[0], arguments[1:]
    subscripts = ",".join(map(_as_letters, arguments[1::2]))
    if len(arguments) % 2:
        return f"{subscripts}->{_as_letters(arguments[-1])}", arguments[:-1:2]
    return subscripts, arguments[::2]


def _as_letters(labels: Sequence[Any]) -> str:
    if any(n is not Ellipsis and not 0 <= operator.index(n) < len(_LETTERS) for n in labels):
        raise ValueError(f"einsum: labels run from 0 to {len(_LETTERS) - 1}, but got {labels}.")
    return "".join("..." if n is Ellipsis else _LETTERS[n] for n in labels)


@lru_cache(maxsize=512)
def parse(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[_Labels], _Labels]:
    """The labels of each operand and of the result, checked against the shapes."""
    try:
        return _parse(subscripts.replace(" ", ""), shapes)
    except ValueError as error:
        raise ValueError(
            f"einsum: {subscripts!r} does not fit shapes {', '.join(map(str, shapes))}: {error}."
        ) from None


def _parse(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[_Labels], _Labels]:
    left, arrow, right = subscripts.partition("->")
    texts = left.split(",")
    if len(texts) != len(shapes):
        raise ValueError(f"there are subscripts for {len(texts)} operands, not {len(shapes)}")
    inputs, lengths = [], dict[Hashable, int]()
    for text, shape in zip(texts, shapes, strict=True):
        labels = _labels(text, max(0, len(shape) - len(text.replace("...", ""))))
        if len(labels) != len(shape):
            raise ValueError(f"{text!r} names {len(labels)} axes of an array with {len(shape)}")
        own: dict[Hashable, int] = {}
        for label, length in zip(labels, shape, strict=True):
            known = lengths.get(label, 1)
            other = own.setdefault(label, length)
            if other != length or (1 not in (known, length) and known != length):
                name = repr(label) if isinstance(label, str) else "an axis of '...'"
                raise ValueError(
                    f"{name} has lengths {known if other == length else other} and {length}"
                )
            lengths[label] = known if length == 1 else length
        inputs.append(labels)
    unnamed = sum(isinstance(label, int) for label in lengths)
    if not arrow:
        right = "..." + "".join(letter for letter in _LETTERS if left.count(letter) == 1)
    result = _labels(right, unnamed)
    if unnamed and "..." not in right:
        raise ValueError("the output needs '...' for the axes that have no letter")
    for label in result:
        if label not in lengths or result.count(label) > 1:
            raise ValueError(f"{label!r} must be in an input, and only once in the output")
    return inputs, result


def _labels(text: str, unnamed: int) -> _Labels:
    before, dots, after = text.partition("...")
    for character in before + after:
        if character not in _LETTERS:
            raise ValueError(f"subscripts are letters and one '...', not {character!r}")
    return (*before, *range(-unnamed if dots else 0, 0), *after)
