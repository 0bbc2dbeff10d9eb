"""Each form of the map, reduce and row kernels, on ragged sizes, against NumPy."""

import numpy as np
import pytest

import kelparray as ka
from kelparray._array._fused import fused, fused_reduce, fused_rows
from kelparray._core import functions as fn


def whole_numbers(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).integers(-50, 50, shape).astype(dtype)


VIEWS = {
    "contiguous": lambda x: x,
    "offset": lambda x: x.reshape(-1)[3:],
    "rows": lambda x: x[1:, :, 4:],
    "stepped": lambda x: x[:, ::2, ::3],
    "reversed": lambda x: x[::-1, :, ::-1],
    "narrow": lambda x: x[..., :3],
    "single": lambda x: x[1, 2, 3, ...],
    "empty": lambda x: x[:, :0],
}


@pytest.mark.parametrize("view", VIEWS)
def test_map_reads_and_writes_only_its_view(device, view):
    a, b = whole_numbers(3, 9, 44), whole_numbers(3, 9, 44, seed=1)
    x, y = ka.array(a, device=device), ka.array(b, device=device)
    pick = VIEWS[view]
    ka.add(pick(x), pick(y), out=pick(x))
    np.add(pick(a), pick(b), out=pick(a))
    np.testing.assert_array_equal(x.numpy(), a)
    np.testing.assert_array_equal(pick(x).numpy(), pick(a))


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int64"])
def test_transposed_input_goes_through_tiles(device, dtype):
    a, b = whole_numbers(2, 70, 37, dtype=dtype), whole_numbers(2, 37, 70, dtype=dtype, seed=1)
    got = ka.asarray(a, device=device) + ka.asarray(b, device=device).mT
    np.testing.assert_array_equal(got.numpy(), a + b.mT)


def test_broadcast_row_and_column(device):
    a, b = whole_numbers(21, 1), whole_numbers(36, seed=1)
    got = ka.asarray(a, device=device) + ka.asarray(b, device=device)
    np.testing.assert_array_equal(got.numpy(), a + b)


@pytest.mark.large
def test_output_that_bypasses_the_caches(family):
    a = whole_numbers(2**23 + 5)
    x = ka.asarray(a, device=family)
    np.testing.assert_array_equal((x + x).numpy(), a + a)


@fused
def shifted(x, by):
    return x.at(fn.position(0) - by, fn.position(1) + by)


@pytest.mark.parametrize("by", [0, 2, -19, 50])
def test_gather_is_zero_out_of_range(device, by):
    a = whole_numbers(23, 41)
    expected = np.pad(a, 50)[50 - by : 73 - by, 50 + by : 91 + by]
    got = shifted(ka.asarray(a, device=device), by, shape=a.shape)
    np.testing.assert_array_equal(got.numpy(), expected)


@fused_reduce
def summary(x):
    return tuple(fn.over(kind, x) for kind in ("sum", "max", "min", "argmax", "argmin"))


def check_summary(device, a, axes):
    got = summary(ka.asarray(a, device=device), axes=axes)
    flat = np.moveaxis(a, axes, range(-len(axes), 0))
    flat = flat.reshape(*flat.shape[: a.ndim - len(axes)], -1)
    for value, kind in zip(got, ("sum", "max", "min", "argmax", "argmin"), strict=True):
        np.testing.assert_array_equal(value.numpy(), getattr(flat, kind)(-1), err_msg=kind)


@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (0, 2), (0, 1, 2), ()])
def test_reductions_over_any_axes(device, axes):
    a = whole_numbers(5, 19, 37)
    a[2, 3, 36] = a[4, 3, 7] = np.nan
    check_summary(device, a, axes)


def test_argmax_counts_in_c_order_whatever_the_memory_order(device):
    check_summary(device, np.asfortranarray(whole_numbers(33, 40)), (0, 1))


@pytest.mark.parametrize("shape, axes", [((9001,), (0,)), ((1100, 8), (0,))])
def test_two_passes(device, shape, axes):
    check_summary(device, whole_numbers(*shape), axes)


@pytest.mark.large
@pytest.mark.parametrize(
    "shape, axes",
    [((2**20 + 3,), (0,)), ((3, 70001), (1,)), ((3000, 2500), (0,)), ((9000, 7, 33), (0, 2))],
)
def test_large_reductions(family, shape, axes):
    check_summary(family, whole_numbers(*shape), axes)


@pytest.mark.large
def test_long_sums_are_accurate(device):
    x = ka.ones(10**6, ka.float32, device=device) / 255
    assert x.sum().item() == pytest.approx(3921.5688, rel=2e-6)


def test_empty_reductions(device):
    x = ka.zeros((0, 20), ka.float32, device=device)
    assert x.sum(axis=0).tolist() == [0] * 20
    assert x.sum().item() == 0
    with pytest.raises(ValueError, match="no elements"):
        x.max(axis=0)


@fused_rows
def centred(x, scale):
    top = fn.over("max", x)
    total = fn.over("sum", x - top)
    return (x - top) * scale + total, total, fn.over("argmin", x)


@pytest.mark.parametrize("shape", [(3, 5, 37), (70, 8), (2, 300), (4, 1)])
def test_row_programs(device, shape):
    a, scale = whole_numbers(*shape), whole_numbers(shape[-1], seed=1)
    rows, total, lowest = centred(ka.asarray(a, device=device), ka.asarray(scale, device=device))
    below = a - a.max(-1, keepdims=True)
    np.testing.assert_array_equal(total.numpy(), below.sum(-1, keepdims=True))
    np.testing.assert_array_equal(rows.numpy(), below * scale + total.numpy())
    np.testing.assert_array_equal(lowest.numpy(), a.argmin(-1, keepdims=True))


def test_many_lengths_share_a_few_kernels(family):
    with ka.track() as counts:
        for length in (
            2,
            3,
            5,
            7,
            11,
            13,
            17,
            19,
            23,
            29,
            31,
            37,
            61,
            64,
            127,
            251,
            256,
            509,
            1021,
        ):
            x = ka.arange(length, dtype=ka.int32, device=family)
            assert (x * x).max().item() == (length - 1) ** 2
    assert counts.compiles <= 4


def test_empty_arrays_enqueue_nothing(gpu):
    with ka.track() as counts:
        x = ka.asarray(np.zeros((0, 3), np.float32), device=gpu)
        assert (ka.exp(x) + 1).numpy().shape == (0, 3)
    assert (counts.launches, counts.uploads, counts.downloads) == (0, 0, 0)
