"""Matrix products and convolutions, against NumPy and against their default decompositions."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from portability_helpers import altered

import kelparray as ka
from kelparray._array._realarray import new_array
from kelparray._core.expr import input_of, result_of
from kelparray._core.layout import dense_layout
from kelparray._core.symbols import symbol
from kelparray._runtime.dispatch import dispatch
from kelparray.banks import Bank, Convolution, NumpyBank, register_bank

FLOAT32 = np.dtype("float32")
CHANNELS_LAST = (0, 2, 3, 1)


def whole_numbers(*shape, dtype=np.float32, seed=0):
    """Small integers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize(
    "m, k, n",
    [(37, 29, 70), (5, 3, 2), (130, 18, 131), (7, 1100, 9), (1, 40, 33), (33, 40, 1), (2, 0, 3)],
)
def test_every_transposition(device, m, k, n):
    a, b = whole_numbers(m, k), whole_numbers(k, n, seed=1)
    for left in (a, np.asfortranarray(a)):
        for right in (b, np.asfortranarray(b)):
            got = ka.asarray(left, device=device) @ ka.asarray(right, device=device)
            np.testing.assert_array_equal(got.numpy(), a @ b)


@pytest.mark.large
@pytest.mark.parametrize("m, k, n", [(800, 1100, 70), (20, 9000, 40), (300, 300, 300)])
def test_blocked_and_split_sums(family, m, k, n):
    a, b = whole_numbers(k, m).T, whole_numbers(k, n, seed=1)
    got = ka.asarray(a, device=family) @ ka.asarray(b, device=family)
    np.testing.assert_array_equal(got.numpy(), a @ b)


def test_batches_broadcast_and_views(device):
    a, b = whole_numbers(3, 1, 22, 41), whole_numbers(4, 19, 40, seed=1)
    x, y = ka.asarray(a, device=device), ka.asarray(b, device=device)
    got = x[:, :, ::-2, 3:22] @ y[..., 1::2]
    np.testing.assert_array_equal(got.numpy(), a[:, :, ::-2, 3:22] @ b[..., 1::2])


@pytest.mark.parametrize("dtype", ["float64", "float16", "int8", "bool", "int32", "uint64"])
def test_other_dtypes(device, dtype):
    if dtype == "float64" and not ka.empty(0, device=device).device.has_float64:
        with pytest.raises(TypeError, match="astype"):
            ka.zeros(1, dtype, device=device)
        return
    a, b = whole_numbers(9, 21, dtype=dtype), whole_numbers(21, 35, dtype=dtype, seed=1)
    got = (ka.asarray(a, device=device) @ ka.asarray(b, device=device)).numpy()
    np.testing.assert_array_equal(got, a @ b, strict=True)


@pytest.mark.parametrize("dtype", ["int16", "int32", "int64"])
def test_integers_wrap_round(family, dtype):
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    a, b = (rng.integers(info.min, info.max, shape, dtype) for shape in ((33, 20), (20, 34)))
    got = ka.asarray(a, device=family) @ ka.asarray(b, device=family)
    np.testing.assert_array_equal(got.numpy(), a @ b, strict=True)


@pytest.mark.parametrize("left, right", [((9, 21), (21, 35)), ((2, 1, 35, 12), (3, 12, 8))])
def test_complex_products(family, left, right):
    a, b = (
        whole_numbers(*shape, seed=k) + 1j * whole_numbers(*shape, seed=k + 1)
        for k, shape in ((0, left), (2, right))
    )
    x, y = (ka.asarray(z.astype(np.complex64), device=family) for z in (a, b))
    np.testing.assert_array_equal((x @ y).numpy(), a @ b)
    np.testing.assert_array_equal((y.mT @ x.mT[..., ::-1]).numpy(), b.mT @ a.mT[..., ::-1])


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("m, n", [(2, 21), (21, 3)])
def test_a_few_rows_or_columns_share_one_pass(family, dtype, m, n):
    a, b, bias = (whole_numbers(*shape, dtype=dtype) for shape in ((m, 132), (n, 132), (n,)))
    x, w, shift = (ka.asarray(value, device=family) for value in (a, b, bias))
    with ka.track() as counts:
        got = ka.nn.functional.linear(x, w, shift)
    np.testing.assert_array_equal(got.numpy(), a @ b.T + bias, strict=True)
    assert counts.launches == 1


@pytest.mark.parametrize(
    "left, right", [((70, 4, 4), (70, 4, 4)), ((90, 3), (3, 3)), ((3, 2, 5, 8), (2, 8, 6))]
)
def test_many_small_products(family, left, right):
    a, b = whole_numbers(*left), whole_numbers(*right, seed=1)
    x, y = ka.asarray(a, device=family), ka.asarray(b, device=family)
    np.testing.assert_array_equal((x @ y).numpy(), a @ b)
    np.testing.assert_array_equal((x @ y.mT.copy().mT).numpy(), a @ b)


def test_wide_elements_in_half_vectors(family):
    device = altered(family, register_blocks=((6, 1),), block_depth=64)
    a, b = whole_numbers(13, 80, dtype=np.int64), whole_numbers(80, 27, dtype=np.int64, seed=1)
    got = ka.asarray(a, device=device) @ ka.asarray(b, device=device)
    np.testing.assert_array_equal(got.numpy(), a @ b)


def test_nan_stays_in_its_row_and_column(device):
    a, b = whole_numbers(37, 29), whole_numbers(29, 70, seed=1)
    a[36, 28], b[28, 69] = np.nan, np.inf
    got = ka.asarray(a, device=device) @ ka.asarray(b, device=device)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(got.numpy(), a @ b)


def test_mismatched_shapes_are_named(device):
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(4, 5\)"):
        ka.ones((2, 3), "float32", device=device) @ ka.ones((4, 5), "float32", device=device)


class Decomposing(NumpyBank):
    def prepare(self, op, inputs, outputs):
        base = Bank if isinstance(op, Convolution) else NumpyBank
        return base.prepare(self, op, inputs, outputs)


register_bank("decomposing", lambda: [Decomposing()])


def convolve(device, geometry, direction, first, second, shape, order):
    """One direction, with an epilogue that adds a number per channel."""
    extra = np.arange(shape[1], dtype=np.float32).reshape(-1, 1, 1)
    inputs = [ka.asarray(x, device=device) for x in (first, second, extra)]
    if order:
        inputs[0] = inputs[0].transpose(order).copy().transpose(np.argsort(order))
    out = new_array(inputs[0]._bank, dense_layout(FLOAT32, shape, order))
    epilogue = symbol(result_of(0, FLOAT32)) + symbol(input_of(2, FLOAT32))
    dispatch(Convolution(direction, *geometry, (epilogue.expr,)), inputs, [out])
    return out.numpy()


def check_convolution(
    device, oracle, batch, channels, filters, size, taps, geometry, both_orders=False
):
    stride, padding, dilation, groups = geometry
    outputs = [
        (size[a] + 2 * padding[a] - dilation[a] * (taps[a] - 1) - 1) // stride[a] + 1
        for a in (0, 1)
    ]
    x = whole_numbers(batch, channels * groups, *size)
    w = whole_numbers(filters * groups, channels, *taps, seed=1)
    y = whole_numbers(batch, filters * groups, *outputs, seed=2)
    cases = {"forward": (x, w, y.shape), "input": (y, w, x.shape), "weight": (x, y, w.shape)}
    for direction, case in cases.items():
        order = None if direction == "weight" else CHANNELS_LAST
        expected = convolve(oracle, geometry, direction, *case, None)
        np.testing.assert_array_equal(convolve(device, geometry, direction, *case, order), expected)
        if both_orders:
            got = convolve(device, geometry, direction, *case, None if order else CHANNELS_LAST)
            np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize(
    "case",
    [
        (2, 7, 9, (6, 7), (3, 3), ((1, 1), (1, 1), (1, 1), 1)),
        (2, 7, 9, (9, 8), (3, 2), ((2, 3), (2, 0), (2, 1), 2)),
        (2, 8, 10, (5, 6), (1, 1), ((2, 2), (0, 0), (1, 1), 1)),
        (2, 1, 1, (6, 7), (3, 3), ((1, 1), (1, 1), (1, 1), 9)),
        (2, 1, 1, (1, 2), (1, 2), ((1, 1), (0, 0), (1, 1), 2)),
        (2, 1, 1, (9, 10), (3, 3), ((2, 2), (1, 1), (1, 1), 8)),
        (2, 4, 4, (5, 6), (3, 3), ((1, 1), (1, 1), (1, 1), 3)),
        (2, 16, 20, (7, 6), (3, 3), ((2, 2), (1, 1), (1, 1), 1)),
        (1, 12, 16, (1, 40), (1, 5), ((1, 1), (0, 6), (1, 2), 1)),
    ],
    ids=[
        *("plain", "strided-dilated-grouped", "pointwise", "depthwise", "depthwise-to-a-point"),
        *("depthwise-in-vectors", "small-groups", "strided-in-vectors", "one-row"),
    ],
)
def test_convolution_directions(family, case):
    check_convolution(family, "cpu", *case)


@pytest.mark.parametrize(
    "batch, channels, filters, size, padding",
    [(2, 9, 36, (5, 6), (1, 1)), (1, 4, 3, (3, 4), (0, 3))],
)
def test_winograd_at_ragged_edges(family, batch, channels, filters, size, padding):
    device, geometry = altered(family, winograd=True), ((1, 1), padding, (1, 1), 1)
    check_convolution(device, "cpu", batch, channels, filters, size, (3, 3), geometry, channels < 9)


def test_padding_takes_no_copy_in_the_gpu_family(families):
    for device in (x for x in families if x.startswith("cl_gpu")):
        x = ka.asarray(whole_numbers(2, 4, 9, 9), device=device)
        with ka.track() as counts:
            ka.nn.functional.conv2d(x, x[:, :, :2, :2].copy(), stride=2, padding=1)
        assert counts.launches == 2  # One of them is the copy above.


@pytest.mark.large
def test_wide_convolution(family):
    check_convolution(family, "cpu", 9, 128, 64, (12, 12), (3, 3), ((1, 1), (1, 1), (1, 1), 1))


@pytest.mark.large
def test_winograd_in_groups_of_images(family):
    from kelparray.banks._opencl.products import winograd_cpu

    images = winograd_cpu._WORKSPACE_BYTES // (16 * 12 * 10 * 272) + 4
    check_convolution(
        family, "cpu", images, 128, 144, (12, 12), (3, 3), ((1, 1), (1, 0), (1, 1), 1)
    )


@pytest.mark.large
def test_depthwise_with_many_taps_and_channels(family):
    check_convolution(family, "cpu", 2, 1, 1, (9, 10), (9, 8), ((1, 1), (4, 3), (1, 1), 530))


@pytest.mark.large
def test_wide_depthwise(family):
    check_convolution(family, "cpu", 9, 1, 1, (30, 31), (3, 3), ((2, 1), (1, 1), (1, 1), 48))


@st.composite
def geometries(draw):
    def pair(low, high):
        return draw(st.tuples(st.integers(low, high), st.integers(low, high)))

    taps, stride, padding, dilation, spare = (
        pair(1, 4),
        pair(1, 3),
        pair(0, 3),
        pair(1, 3),
        pair(0, 4),
    )
    size = [max(1, dilation[a] * (taps[a] - 1) + 1 - 2 * padding[a]) + spare[a] for a in (0, 1)]
    groups = draw(st.integers(1, 2))
    return 2, *pair(1, 3), size, taps, (stride, padding, dilation, groups)


@given(geometries())
def test_host_convolution_equals_its_decomposition(case):
    check_convolution("cpu", "decomposing", *case)


@pytest.mark.large
@settings(max_examples=6)
@given(geometries())
def test_any_geometry(gpu, case):
    check_convolution(gpu, "cpu", 2, 7, 9, *case[3:])
