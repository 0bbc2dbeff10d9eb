"""The cpu family's 3x3 convolution by Winograd's F(2x2, 3x3): 16 multiplications in place of 36.

Images and weights are transformed by maps, multiplied as 16 matrices, and transformed back.
"""

from collections.abc import Callable, Sequence

from ...._core import (
    FLOAT32,
    Convolution,
    Expr,
    Map,
    Matmul,
    Symbol,
    cast,
    input_of,
    inputs_read,
    position,
    result_of,
    scalar,
    substitute,
    symbol,
    walk,
)
from ..._plan import Operand
from ..driver import Builder, ceil_div

# Below these, measured on a CPU, the transforms cost more than the multiplications save.
_FEWEST_CHANNELS = 128
_FEWEST_TILES = 192
_WORKSPACE_BYTES = 2**23  # Images go through in groups that need about this much.
_MOST_OPERANDS = 20


def suits(plan: Builder, op: Convolution, results: Sequence[Operand], forced: bool) -> bool:
    """Whether the layouts allow it, and unless `forced`, whether it should be quicker."""
    images, weights = (x.layout for x in plan.inputs[:2])
    batch, _, height, width = results[-1].layout.shape
    wide = min(weights.shape[:2]) >= _FEWEST_CHANNELS
    return (
        op.direction != "weight"
        and (forced or (wide and batch * height * width >= 4 * _FEWEST_TILES))
        and height % 2 == width % 2 == 0
        and 16 * height * width * sum(weights.shape[:2]) <= 4 * _WORKSPACE_BYTES
        and images.strides[1] == results[-1].layout.strides[1] == 1
        and sum(4 if any(x.layout.strides[2:]) else 1 for x in results) <= _MOST_OPERANDS
    )


def _both_ways(transform: Callable[..., list[Symbol]], square: list[list[Symbol]]) -> list[Expr]:
    columns = [transform(*column) for column in zip(*square, strict=True)]
    return [value.expr for row in zip(*columns, strict=True) for value in transform(*row)]


def _of_images(a: Symbol, b: Symbol, c: Symbol, d: Symbol) -> list[Symbol]:
    return [a - c, b + c, c - b, b - d]


def _of_weights(a: Symbol, b: Symbol, c: Symbol) -> list[Symbol]:
    return [a, (a + b + c) * 0.5, (a - b + c) * 0.5, c]


def _of_products(a: Symbol, b: Symbol, c: Symbol, d: Symbol) -> list[Symbol]:
    return [a + b + c, b - c - d]


def _stack(plan: Builder, rows: int, cols: int) -> Operand:
    """Sixteen matrices, spaced so that they do not fall into the same cache sets."""
    pitch = ceil_div(rows * cols, 1024) * 1024 + 64
    return plan.temporary(FLOAT32, (16 * pitch,)).view((16, rows, cols), (pitch, cols, 1))


def _sheets(stack: Operand, shape: Sequence[int], strides: Sequence[int]) -> list[Operand]:
    return [stack.view(shape, strides, k * stack.layout.strides[0]) for k in range(16)]


def plan_winograd(plan: Builder, op: Convolution, results: Sequence[Operand]) -> None:
    """Add the kernels for the forward or input direction."""
    images, weights = plan.inputs[:2]
    padding, (f, c, wy, wx), corner = op.padding, weights.layout.strides, 0
    if op.direction == "input":  # The same sum, with the weights flipped and transposed.
        padding = 2 - padding[0], 2 - padding[1]
        f, c, wy, wx, corner = c, f, -wy, -wx, 2 * (wy + wx)
    batch, filters, height, width = results[-1].layout.shape
    channels, down, across = images.layout.shape[1], height // 2, width // 2

    taps = [
        weights.view((channels, filters), (c, f), corner + i * wy + j * wx)
        for i in range(3)
        for j in range(3)
    ]
    right = _stack(plan, channels, filters)
    if abs(c) < abs(f):
        right = right.view(right.layout.shape, (right.layout.strides[0], 1, channels))
    values = [symbol(input_of(i, weights.layout.dtype)).astype(FLOAT32) for i in range(9)]
    square = [values[i : i + 3] for i in (0, 3, 6)]
    sheets = _sheets(right, (channels, filters), right.layout.strides[1:])
    plan.run(Map(tuple(_both_ways(_of_weights, square))), taps, sheets)

    image_bytes = 16 * height * width * (channels + filters)
    each = ceil_div(batch, ceil_div(batch * image_bytes, _WORKSPACE_BYTES))
    left, product = (_stack(plan, each * down * across, n) for n in (channels, filters))
    at = [position(axis) for axis in range(4)]
    top, side = at[2] * 2 - scalar(-1, int), at[3] * 2 - scalar(-2, int)
    source = symbol(input_of(0, images.layout.dtype))
    square = [
        [source.at(at[0], at[1], top + i, side + j).astype(FLOAT32) for j in range(4)]
        for i in range(4)
    ]
    spread = Map(tuple(_both_ways(_of_images, square)))
    for first in range(0, batch, each):
        count = min(each, batch - first)
        a, b = (
            x.view((16, count * down * across, x.layout.shape[2]), x.layout.strides)
            for x in (left, product)
        )
        tiles = [
            _sheets(x, (count, n, down, across), (down * across * n, 1, across * n, n))
            for x, n in ((a, channels), (b, filters))
        ]
        plan.run(spread, [_some(images, first, count)], tiles[0], padding)
        plan.run(Matmul((result_of(0, FLOAT32),)), [a, right], [b])
        _gather_back(plan, op, tiles[1], [_some(x, first, count) for x in results])


def _some(x: Operand, first: int, count: int) -> Operand:
    strides = x.layout.strides
    return x.view((count, *x.layout.shape[1:]), strides, first * strides[0])


def _gather_back(
    plan: Builder, op: Convolution, products: list[Operand], results: Sequence[Operand]
) -> None:
    """One map that makes all four pixels of a tile, and finishes each."""
    square = [[symbol(input_of(4 * i + j, FLOAT32)) for j in range(4)] for i in range(4)]
    extras = len(plan.inputs) - 2
    inputs, outputs = list(products), []
    exprs: list[Expr] = []
    for pixel, value in enumerate(_both_ways(_of_products, square)):
        views = []
        for x in results:
            n, c, y, step = x.layout.strides
            skip = pixel // 2 * y + pixel % 2 * step
            views.append(x.view(products[0].layout.shape, (n, c, 2 * y, 2 * step), skip))
        known = {node: cast(value, node.dtype) for node in walk(op.outputs) if node.op == "result"}
        for i in inputs_read(op.outputs):
            view = views[i - 2]
            inputs += [] if view in inputs else [view]
            known[input_of(i, view.layout.dtype)] = input_of(inputs.index(view), view.layout.dtype)
        exprs += substitute(op.outputs, known)
        outputs += views[extras:]
    plan.run(Map(tuple(exprs)), inputs, outputs)
