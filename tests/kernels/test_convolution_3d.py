"""3-d convolutions on the product kernels and by their default decomposition, against NumPy's."""

import numpy as np
import pytest
from capture_helpers import QUICK
from portability_helpers import whole_numbers

import kelparray as ka
from kelparray._array import new_array
from kelparray._core import FLOAT32, Convolution3d, dense_layout, input_of, result_of, symbol
from kelparray._runtime import dispatch
from kelparray.banks import Bank, Convolution, Map, NumpyBank, Reduce, register_bank
from kelparray.nn import functional as F

CHANNELS_LAST = (0, 2, 3, 4, 1)
ONES, ZEROS = (1, 1, 1), (0, 0, 0)

# Channels and filters in a group, size, taps, and then stride, padding, dilation and groups.
CASES = {
    "tiled": (8, 20, (4, 5, 3), (3, 3, 2), (ONES, (1, 1, 1), ONES, 1)),
    "direct": (3, 2, (5, 6, 7), (2, 3, 2), ((2, 1, 2), (1, 2, 1), (1, 2, 1), 2)),
    "depthwise": (1, 1, (4, 3, 5), (3, 2, 3), (ONES, (1, 1, 1), ONES, 5)),
    "patches": (3, 5, (4, 3, 6), (2, 3, 3), ((2, 1, 3), ZEROS, ONES, 2)),
    "patches-of-one-channel": (1, 5, (2, 3, 14), (1, 1, 7), ((1, 1, 7), ZEROS, ONES, 1)),
    "planes": (3, 5, (3, 4, 5), (1, 3, 2), (ONES, (0, 1, 0), ONES, 1)),
    "lines": (3, 5, (5, 4, 3), (3, 1, 1), ((2, 1, 1), (1, 0, 0), ONES, 1)),
    "gaps": (3, 5, (5, 4, 5), (1, 2, 1), ((2, 1, 3), ZEROS, ONES, 1)),
}


def convolve(device, geometry, direction, first, second, shape, order):
    """One direction, with an epilogue that adds a number per channel."""
    extra = np.arange(shape[1], dtype=np.float32).reshape(-1, 1, 1, 1)
    inputs = [ka.asarray(x, device=device) for x in (first, second, extra)]
    for i in range(1 + (direction == "weight")) if order else ():
        laid_out = np.ascontiguousarray((first, second)[i].transpose(order))
        inputs[i] = ka.asarray(laid_out, device=device).transpose(np.argsort(order))
    order = None if direction == "weight" else order
    out = new_array(inputs[0]._bank, dense_layout(FLOAT32, shape, order))
    epilogue = symbol(result_of(0, FLOAT32)) + symbol(input_of(2, FLOAT32))
    dispatch(Convolution3d(direction, *geometry, (epilogue.expr,)), inputs, [out])
    return out.numpy()


def check(device, case, directions=("forward", "input", "weight"), order=CHANNELS_LAST):
    channels, filters, size, taps, geometry = case
    stride, padding, dilation, groups = geometry
    outputs = [
        (size[a] + 2 * padding[a] - dilation[a] * (taps[a] - 1) - 1) // stride[a] + 1
        for a in range(3)
    ]
    x = whole_numbers(2, channels * groups, *size)
    w = whole_numbers(filters * groups, channels, *taps, seed=1)
    y = whole_numbers(2, filters * groups, *outputs, seed=2)
    given = {"forward": (x, w, y.shape), "input": (y, w, x.shape), "weight": (x, y, w.shape)}
    for way in directions:
        found, expected = (convolve(d, geometry, way, *given[way], order) for d in (device, "cpu"))
        np.testing.assert_array_equal(found, expected, err_msg=way)


@pytest.mark.parametrize("order", [None, CHANNELS_LAST])
@pytest.mark.parametrize("name", CASES)
def test_the_default_decomposition(name, order):
    check("plain", CASES[name], order=order)


@pytest.mark.parametrize(
    ("name", "directions"),
    [("tiled", ["forward", "weight"]), ("direct", ["input", "weight"]), ("depthwise", ["forward"])],
)
def test_kernels_walk_four_axes(family, name, directions):
    check(family, CASES[name], directions)


@pytest.mark.parametrize("name", ["patches", "patches-of-one-channel"])
def test_windows_that_tile_take_one_product(gpu, name):
    with ka.track() as counts:
        check(gpu, CASES[name], ["input"])
    assert counts.launches <= 2  # One may pack the weights.


class FlatBank(NumpyBank):
    """Another party's bank, whose own convolution knows only two axes."""

    convolutions = []

    def prepare(self, op, inputs, outputs):
        if isinstance(op, Convolution):
            self.convolutions.append([x.shape for x in (*inputs[:2], *outputs)])
        base = NumpyBank if isinstance(op, (Map, Reduce, Convolution)) else Bank
        return base.prepare(self, op, inputs, outputs)


register_bank("flat", lambda: [FlatBank()])


def test_a_banks_own_convolution_gets_what_is_really_2d():
    for name in ("tiled", "planes", "lines"):
        check("flat", CASES[name], ["forward"])
    assert FlatBank.convolutions == [
        [(6, 3, 4, 5), (5, 3, 3, 2), (6, 5, 4, 4)],
        [(2, 3, 5, 12), (5, 3, 3, 1), (2, 5, 3, 12)],
    ]


def test_capture_finishes_the_product_in_its_kernel():
    x, w = (ka.asarray(whole_numbers(2, 2, n, n, n), device=QUICK) for n in (4, 2))
    captured, other = ka.capture(lambda x: F.relu(F.conv3d(x, w))), -x
    captured(x)
    with ka.track() as counts:
        found = captured(other)
    assert counts.launches == 1
    np.testing.assert_array_equal(found.numpy(), F.relu(F.conv3d(other, w)).numpy())
