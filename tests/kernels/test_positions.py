"""Positions in 32 bits, division by multiplying, and the kernels for large rows."""

import numpy as np
import pytest
from portability_helpers import altered, same, whole_numbers

import kelparray as ka
from kelparray._array import fused
from kelparray._core import functions as fn
from kelparray.banks._opencl.driver import magic_of
from kelparray.nn import functional as F


def test_a_multiplier_divides_every_31_bit_number():
    rng = np.random.default_rng(0)
    for divisor in [1, 2, 3, 7, 641, 2**16 + 1, 2**30 - 1, *map(int, rng.integers(1, 2**30, 200))]:
        magic, shift = magic_of(divisor) % 2**32, (divisor - 1).bit_length()
        last = (2**31 - 1) // divisor * divisor
        for n in (0, divisor - 1, divisor, last - 1, last, 2**31 - 1):
            assert 2 * n * magic >> 32 + shift == n // divisor


@pytest.mark.parametrize("limit", [-(2**40), 3, 2**32 + 3])
def test_positions_keep_their_64_bit_meaning(device, limit):
    @fused
    def function(x, limit):
        place = fn.position(0)
        return fn.where((place - 2) // 3 < limit, place * 2**29 * 8, x.at(place - 2**32))

    place, x = np.arange(21), ka.ones(21, ka.int64, device=device)
    expected = np.where((place - 2) // 3 < limit, place * 2**32, 0)
    same(function(x, limit, shape=(21,)), expected)


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32"])
def test_a_negative_number_is_still_negative_when_widened(family, dtype):
    a, index = np.arange(10, 50), np.array([-1, 2, -3] * 7, dtype)
    x, places = ka.asarray(a, device=family), ka.asarray(index, device=family)
    same(x[places], a[index])
    same(
        ka.capture(lambda i: abs(i.astype(ka.int64)) + (i.astype(ka.int64) < -2))(places),
        abs(index) + (index < -2),
    )


@pytest.mark.parametrize("channels", [8, 32, 18])
def test_rows_are_gathered_in_vectors(family, channels):
    def run(device):
        x = ka.asarray(whole_numbers(2, 5, 6, channels), device=device).transpose(0, 3, 1, 2)
        y = F.max_pool2d(x.requires_grad_(), 3, 2, 1)
        (y * y).sum().backward()
        return y.numpy(), x.grad.numpy()

    for ours, expected in zip(run(altered(family, prefetch_elements=0)), run("cpu"), strict=True):
        np.testing.assert_array_equal(ours, expected)


@pytest.mark.parametrize("cols", [48, 50, 1040])
def test_the_kernels_for_large_work(family, cols):
    a = whole_numbers(11, cols)
    x = ka.asarray(a, device=altered(family, prefetch_elements=0))
    same(x.sum(0), a.sum(0))
    same(x.max(1), a.max(1))
    same(x[:, 1:17] + x[0, :16], a[:, 1:17] + a[0, :16])
    np.testing.assert_allclose(F.softmax(x, 1).numpy(), F.softmax(ka.asarray(a), 1).numpy(), 1e-5)


@pytest.mark.large
def test_a_large_array_is_padded_without_filling_it_first(bank):
    a = whole_numbers(1500, 1500)
    widths = ((0, 2), (1, 3))
    same(
        ka.pad(ka.asarray(a, device=bank), widths, constant_values=7),
        np.pad(a, widths, constant_values=7),
    )
