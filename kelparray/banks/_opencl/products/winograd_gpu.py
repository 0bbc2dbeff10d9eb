"""The gpu family's 3x3 convolutions by Winograd's method, in one kernel with no workspace."""

from collections.abc import Sequence

from ...._core import Convolution
from ..._plan import Operand
from ..driver import Builder, ceil_div, magic_of, round_up
from .contraction_gpu import cores_of
from .kernel import Form, add_product, parts_near
from .work import Contraction

_SIDE, _SLICE, _GROUP, _LOCAL_BYTES = 32, 8, 256, 32768
# The cost model counts in summed terms of one work-group.
_OVERHEAD = 8  # Starting a tile, and transforming it back.
_PARTIAL_SUMS = 6  # Writing them and reading them back.
_SLOWER = 1.3  # The time of a multiplication here, over that of one in a plain product.


class _Sizes:
    """Each of the 16 products has `lines` by `cols` sums of `depth` terms."""

    def __init__(self, plan: Builder, op: Convolution, results: Sequence[Operand]) -> None:
        self.of_weights, images = op.direction == "weight", plan.inputs[0].layout
        features = (plan.inputs[1] if self.of_weights else results[-1]).layout
        self.batch, self.cols, self.height, self.width = features.shape
        self.channels, cores = images.shape[1], cores_of(plan)
        self.down, self.across = ceil_div(self.height, 2), ceil_div(self.width, 2)
        tiles = self.batch * self.down * self.across
        self.lines, self.depth = (self.channels, tiles)[:: 1 if self.of_weights else -1]
        self.groups = ceil_div(self.lines, _SIDE) * ceil_div(self.cols, _SIDE)

        def cost(parts: int) -> int:
            each = round_up(ceil_div(self.depth, parts), 16 if parts > 1 else _SLICE)
            more = _OVERHEAD + _PARTIAL_SUMS * (parts > 1)
            return ceil_div(self.groups * parts, cores) * (each + more)

        fewest = ceil_div(16 * _SIDE * _SIDE * self.depth, plan.tuning.launch_products)
        splits = range(fewest, fewest + max(4 * cores // self.groups, 4))
        self.parts = min((parts_near(self.depth, n) for n in splits), key=cost)
        plain = 9 * self.batch * self.height * self.width * self.channels * self.cols / cores
        self.is_quicker = _SLOWER * 16 * _SIDE * _SIDE * cost(self.parts) < plain


def suits(plan: Builder, op: Convolution, results: Sequence[Operand], forced: bool) -> bool:
    """Whether the device can run it, and unless `forced`, whether it should be quicker."""
    fits = plan.group_limit >= _GROUP and plan.bank.local_bytes >= _LOCAL_BYTES
    spacious = any(tile.item_rows * tile.item_cols >= 64 for tile in plan.tuning.tiles)
    return fits and (forced or (spacious and _Sizes(plan, op, results).is_quicker))


def plan_winograd(plan: Builder, op: Convolution, results: Sequence[Operand]) -> None:
    """Add the kernel for any direction."""
    sizes, (images, other), padding = _Sizes(plan, op, results), plan.inputs[:2], op.padding
    (n, c, y, x), (f, k, down, along) = images.layout.strides, other.layout.strides
    skip = 0
    if sizes.of_weights:  # The other factor is the features.
        a_along_k, b_strides = abs(x) < abs(c), (f, k, down, along)
        b_along_k = abs(along) < abs(k)
        views = [r.arranged(r.layout.permuted((1, 2, 3, 0))) for r in results]
    else:
        if op.direction == "input":  # The same sum, with the weights flipped and transposed.
            padding = 2 - padding[0], 2 - padding[1]
            f, k, down, along, skip = k, f, -down, -along, 2 * (down + along)
        a_along_k, b_along_k, b_strides = abs(c) < abs(x), abs(k) < abs(f), (k, f, down, along)
        views = [r.arranged(r.layout.permuted((0, 2, 3, 1))) for r in results]
    first = [n, c, y, x, *images.layout.shape[2:], *padding, *b_strides, skip]
    first += [sizes.height, sizes.width, sizes.lines]
    first += [value for count in (sizes.across, sizes.down) for value in (count, magic_of(count))]
    each = 16 * _SIDE * _SIDE * ceil_div(sizes.depth, sizes.parts)
    launches = (
        ([ceil_div(sizes.cols, _SIDE), ceil_div(sizes.lines, _SIDE), start], [stop - start])
        for start, stop in plan.spans(sizes.groups * sizes.parts, each, plan.tuning.launch_products)
    )
    defines = {
        "OF_WEIGHTS": sizes.of_weights, "A_ALONG_K": a_along_k, "B_ALONG_K": b_along_k,
        "UNROLL_DEPTH": "UNROLLED" if plan.tuning.unroll_depth else "ROLLED",
    }  # fmt: skip
    extras = len(plan.inputs) - 2
    work = Contraction(images, other, 0, 3, op.outputs, views[:extras], views[extras:])
    form = Form("winograd.cl", sizes.parts, defines, first, launches, _GROUP, sizes.depth)
    add_product(plan, work, form)
