"""Boxes: choosing among them, and pooling within them."""

import itertools
from typing import Literal

import kelparray as ka

from ..._array import RealArray, fused_reduce
from ..._core import Symbol, functions as fn
from ..._ops import size_from
from .._table import Flag, operator
from .shared import like, part, wide

_FIRST_RANKED = 256
_MOST_SAMPLED = 2**24  # Elements that RoiAlign holds at once.


@fused_reduce
def _is_covered(kept: Symbol, threshold: Symbol, *edges: Symbol) -> Symbol:
    """Over (..., box, rival): whether a rival that ranks higher and is kept overlaps too much."""
    own, rival = edges[:4], edges[4:]
    height, width = (
        fn.relu(fn.minimum(own[a + 2], rival[a + 2]) - fn.maximum(own[a], rival[a])) for a in (0, 1)
    )
    areas = [(box[2] - box[0]) * (box[3] - box[1]) for box in (own, rival)]
    common = height * width
    covers = (common > 0) & (common / (areas[0] + areas[1] - common) > threshold)
    return fn.over("max", covers & kept & (fn.position(-1) < fn.position(-2)))


def _survivors(edges: list[RealArray], eligible: RealArray, threshold: float) -> RealArray:
    """Greedy suppression of ranked boxes. Each round settles at least one more, and mostly many."""
    pairs = [*(x[..., None] for x in edges), *(x[..., None, :] for x in edges)]
    kept = eligible
    while True:
        before, kept = (
            kept,
            eligible & ~_is_covered(kept[..., None, :], threshold, *pairs, axes=(3,)),
        )
        if not size_from(ka.count_nonzero(before != kept)):
            return kept


@operator("NonMaxSuppression", counts=True)
def non_max_suppression(
    boxes: RealArray,
    scores: RealArray,
    most: int | None = None,
    iou_threshold: float | None = None,
    score_threshold: float | None = None,
    *,
    center_point_box: Flag = 0,
) -> RealArray:
    """(sample, class, box) for the best boxes of each class that do not overlap better ones."""
    if not most or most < 0 or not scores.size:
        return ka.zeros((0, 3), ka.int64)
    boxes, scores = boxes.detach(), scores.detach()
    a, b = boxes[..., :2], boxes[..., 2:]
    a, b = (a - b / 2, a + b / 2) if center_point_box else (ka.minimum(a, b), ka.maximum(a, b))
    corners = [part(x, -1, k)[:, None] for x in (a, b) for k in (0, 1)]
    eligible = scores == scores if score_threshold is None else scores > score_threshold
    order = ka.argsort(ka.where(eligible, -scores, ka.inf), -1)
    count, ranked = size_from(eligible.sum(-1).max()), _FIRST_RANKED
    if not count:
        return ka.zeros((0, 3), ka.int64)
    while True:  # A box's fate depends only on better ones, so the first few may be enough.
        best = order[..., : min(ranked, count)]
        edges = [ka.take_along_axis(x, best, -1) for x in corners]
        allowed = ka.take_along_axis(eligible, best, -1)
        kept = _survivors(edges, allowed, iou_threshold or 0.0)
        short = (kept.sum(-1) < most) & allowed[..., -1]
        if ranked >= count or not size_from(ka.count_nonzero(short)):
            break
        ranked *= 4
    sample, kind, rank = ka.nonzero(kept & (kept.cumsum(-1) <= most))
    return ka.stack([sample, kind, best[sample, kind, rank]], axis=1)


def _samples(
    start: RealArray, extent: RealArray, bins: int, counts: RealArray, most: int, length: int
) -> list[tuple[RealArray, RealArray]]:
    """Along one axis, over (box, bin, sample): the pixel and the weight on either side."""
    sample = like(ka.arange(most), start)
    at = start + (like(ka.arange(bins), start)[:, None] + (sample + 0.5) / counts) * (extent / bins)
    counted = like((at >= -1) & (at <= length) & (sample < counts), at)
    at = ka.clip(ka.where(counted > 0, at, 0), 0, length - 1)
    low = ka.floor(at)
    pixel, share = low.astype(ka.int64), at - low
    return [(pixel, (1 - share) * counted), (ka.minimum(pixel + 1, length - 1), share * counted)]


@operator("RoiAlign")
def roi_align(
    x: RealArray,
    rois: RealArray,
    images: RealArray,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] | None = None,
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    version: int,
) -> RealArray:
    """Each box resampled to a fixed size."""
    bins, channels = (output_height, output_width), x.shape[1]
    if not len(rois):
        return ka.zeros((0, channels, *bins), x.dtype)
    shifted = (coordinate_transformation_mode or "half_pixel" * (version >= 16)) == "half_pixel"
    edges = (wide(rois.detach()) * spatial_scale - 0.5 * shifted)[:, :, None, None]
    sides, grids, used = [], [], []
    for a, count in enumerate(bins):
        start, extent = edges[:, 1 - a], edges[:, 3 - a] - edges[:, 1 - a]
        extent = extent if shifted else ka.maximum(extent, 1)
        grid = ka.full_like(extent, sampling_ratio) if sampling_ratio else ka.ceil(extent / count)
        most = sampling_ratio or max(size_from(grid.max().astype(ka.int64)), 1)
        sides.append(_samples(start, extent, count, grid, most, x.shape[2 + a]))
        grids.append(ka.maximum(grid, 1))
        used.append(like(ka.arange(most), grid) < grids[-1])
    pixels = wide(x).transpose(0, 2, 3, 1)
    each = channels * sides[0][0][0][0].size * sides[1][0][0][0].size
    step, results = max(_MOST_SAMPLED // max(each, 1), 1), []
    for some in (slice(first, first + step) for first in range(0, len(rois), step)):
        # The axes are (box, bin, sample, bin, sample, channel).
        down, across = (some, ..., None, None), (some, None, None)
        terms = [
            pixels[images[some, None, None, None, None], row[down], column[across]]
            * (tall[down] * broad[across])[..., None]
            for (row, tall), (column, broad) in itertools.product(*sides)
        ]
        if mode == "avg":
            total = (terms[0] + terms[1] + terms[2] + terms[3]).sum((2, 4))
            results.append(total / (grids[0] * grids[1])[some, ..., None])
        else:  # The standard takes the largest of the weighted corners, not of their sums.
            top = ka.maximum(ka.maximum(*terms[:2]), ka.maximum(*terms[2:]))
            real = (used[0][down] & used[1][across])[..., None]
            results.append(ka.where(real, top, -ka.inf).max((2, 4)))
    return like(ka.concat(results).transpose(0, 3, 1, 2), x)
