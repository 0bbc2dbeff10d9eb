"""A product of complex matrices as one of real matrices, twice as deep and in two planes."""

import math
from collections.abc import Callable

import numpy as np

from ...._core import Map, Symbol, axis_order, functions as fn, input_of, result_of, symbol
from ..._plan import Operand
from ..driver import Builder, round_up
from .reductions import with_results
from .work import Contraction, own_shape


def _sheets(
    plan: Builder, x: Operand, parts: Callable[[Symbol], list[Symbol]]
) -> tuple[Operand, int]:
    """Real arrays, one after another, that lie as `x` does: the first, and the step to the next."""
    own, values = own_shape(x), parts(symbol(input_of(0, x.layout.dtype)))
    order = (0, *(1 + axis for axis in axis_order(own, [x.layout.strides])))
    room = plan.temporary(values[0].dtype, (len(values), *own), order)
    step, *strides = room.layout.strides
    sheets = [room.view(own, strides, i * step) for i in range(len(values))]
    plan.run(Map(tuple(value.expr for value in values)), [x.view(own, x.layout.strides)], sheets)
    return room.view(x.layout.shape, sheets[0].layout.strides_in(x.layout.shape)), step


def plan_complex(
    plan: Builder, work: Contraction, multiply: Callable[[Builder, Contraction], None]
) -> None:
    """[Ar Ai] times [Bi; Br] is the imaginary part, and times [Br; -Bi] the real part."""
    if work.can_transpose and math.prod(own_shape(work.b)) > math.prod(own_shape(work.a)):
        work = work.transposed()  # B is the one that grows by half.
    a, a_step = _sheets(plan, work.a, lambda z: [fn.real(z), fn.imag(z)])
    b, b_step = _sheets(plan, work.b, lambda z: [fn.imag(z), fn.real(z), -fn.imag(z)])
    (*outer, depth), (*steps, along) = a.layout.shape, a.layout.strides
    a = a.view((2, *outer, 2, depth), (0, *steps, a_step, along))
    (*batch, _, cols), (*steps, along, across) = b.layout.shape, b.layout.strides
    b = b.view((2, *batch, 2, depth, cols), (b_step, *steps, b_step, along, across))

    real, size = np.finfo(work.dtype).dtype, math.prod(work.shape)
    room = plan.temporary(real, (2, round_up(size, 16)))
    pitch = room.layout.strides[0]
    parts = [room.view((size,), (1,), k * pitch).reshaped(work.shape) for k in range(2)]
    both = room.view((2, *work.shape), (pitch, *parts[0].layout.strides))
    multiply(plan, Contraction(a, b, work.batch + 1, 1, (result_of(0, real),), (), [both]))
    total = fn.make_complex(symbol(input_of(1, real)), symbol(input_of(0, real)))
    plan.run(Map(with_results(work.epilogue, [total.expr])), [*parts, *work.extras], work.outputs)
