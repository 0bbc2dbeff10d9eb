"""The product that updates one block of a matrix with two others."""

from ...._core import Matmul, functions as fn, input_of, is_complex, result_of, symbol
from ..._plan import Operand
from ..driver import Builder, round_up


def multiply(plan: Builder, a: Operand, b: Operand, out: Operand) -> Operand:
    """`out = a @ b`."""
    plan.run(Matmul((result_of(0, out.layout.dtype),)), [a, b], [out])
    return out


def subtract_product(plan: Builder, out: Operand, a: Operand, b: Operand) -> None:
    """`out -= a @ b`."""
    if a.layout.shape[-1]:
        dtype = out.layout.dtype
        rest = symbol(input_of(2, dtype)) - symbol(result_of(0, dtype))
        plan.run(Matmul((rest.expr,)), [a, b, out], [out])


class Adjoints:
    """Conjugate transposes of blocks of up to `size` elements. Each lasts until the next."""

    def __init__(self, plan: Builder, like: Operand, size: int) -> None:
        self._plan, dtype = plan, like.layout.dtype
        self._room = plan.temporary(dtype, (size,)) if is_complex(dtype) else None

    def __call__(self, x: Operand) -> Operand:
        if self._room is None:
            return x.swapped()
        copy = self._room.sliced(slice(x.layout.size)).reshaped(x.layout.shape)
        self._plan.compute(fn.conjugate, [x], [copy])
        return copy.swapped()


def half_way(start: int, stop: int, unit: int) -> int:
    """A place near the middle that is a multiple of `unit` from the start."""
    return start + round_up((stop - start) // 2, unit)


def working_matrices(plan: Builder, like: Operand, rows: int, columns: int) -> Operand:
    """Scratch matrices whose rows are an odd number of vectors, and so spread over the cache."""
    pitch = round_up(columns, 16) | 16
    room = plan.temporary(like.layout.dtype, (like.layout.shape[0], rows, pitch))
    return room.sliced(slice(columns))
