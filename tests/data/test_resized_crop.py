"""RandomResizedCrop on samples of one size. test_jpeg_loader.py has it on full images."""

import numpy as np
import pytest
from loader_helpers import joined

from kelparray import data
from kelparray.data import transforms as T

HEIGHT, WIDTH = 60, 90
PLACES = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)


def boxes(count, **options):
    """Each crop's top, left, height and width. Enlarged, it still ends on its box's edges."""
    crop = T.RandomResizedCrop((HEIGHT, WIDTH), **options)
    source = np.broadcast_to(PLACES, (count, *PLACES.shape))
    (x,) = joined(data.Loader(source, count, devices="cpu", seed=0, transform=crop))
    first, last = np.rint(x[:, :, 0, 0]), np.rint(x[:, :, -1, -1])
    return *first.T, *(last - first + 1).T


def test_boxes_are_spread_as_torchvision_spreads_them():
    top, left, height, width = boxes(600)
    rng = np.random.default_rng(0)
    area = rng.uniform(0.08, 1, 10**5) * HEIGHT * WIDTH
    ratio = np.exp(rng.uniform(np.log(3 / 4), np.log(4 / 3), 10**5))
    heights, widths = np.rint(np.sqrt([area / ratio, area * ratio]))
    fits, quantiles = (heights <= HEIGHT) & (widths <= WIDTH), [0, 0.1, 0.5, 0.9, 1]
    for ours, expected in ((height, heights[fits]), (width, widths[fits])):
        np.testing.assert_allclose(*(np.quantile(x, quantiles) for x in (ours, expected)), atol=3)
    for start, room in ((top, HEIGHT - height), (left, WIDTH - width)):
        assert ((start >= 0) & (start <= room)).all() and (start == room)[room > 5].any()
        assert abs(start.sum() / room.sum() - 0.5) < 0.04


def test_a_box_that_never_fits_is_the_middle():
    assert [set(x) for x in boxes(8, scale=(1, 1), ratio=(1, 1))] == [{0}, {15}, {60}, {60}]


def test_a_box_is_resized_as_resize_does_and_a_mask_follows(bank):
    images = np.random.default_rng(0).integers(0, 256, (6, 3, HEIGHT, WIDTH), np.uint8)
    masks = np.broadcast_to(PLACES.astype(np.int32), (6, *PLACES.shape))
    crop = T.RandomResizedCrop((HEIGHT, WIDTH))
    source = data.Arrays(images, masks)
    loader = data.Loader(source, 6, devices=bank, seed=0, transform={0: crop, 1: crop})
    for image, x, mask, box in zip(images, *joined(loader), np.transpose(boxes(6)), strict=True):
        top, left, height, width = box.astype(int)
        part = np.s_[None, :, top : top + height, left : left + width]
        assert np.abs(T.Resize((HEIGHT, WIDTH))(image[part]).numpy()[0] - x.astype(int)).max() <= 1
        np.testing.assert_array_equal(mask, T.Resize((HEIGHT, WIDTH), "nearest")(masks[0][part])[0])


@pytest.mark.parametrize(
    "options",
    [{"scale": (1, 0.5)}, {"scale": 0.5}, {"scale": (0, 0)}, {"ratio": (0, 1)}, {"size": 0}],
)
def test_bad_options(options):
    with pytest.raises(ValueError, match="RandomResizedCrop"):
        T.RandomResizedCrop(**{"size": 8, **options})
