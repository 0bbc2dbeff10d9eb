"""Products and convolutions that convert their factors as they load them."""

import numpy as np
import pytest
from narrow_helpers import assert_near, drawn, exact

import kelparray as ka
from kelparray.nn import functional as F

B, H, S = "bfloat16", "float16", "float32"


@pytest.mark.parametrize(
    "rows, depth, cols, left, right, turned",
    [
        (1, 150, 70, B, B, "b"),
        (4, 161, 129, S, H, "b"),
        (70, 130, 3, B, S, ""),
        (3, 200, 9, H, B, ""),
        (50, 300, 150, B, S, "b"),
        (45, 530, 37, H, H, "a"),
        (20, 36, 24, S, B, "ab"),
    ],
)
def test_products_of_any_two_floats(device, rows, depth, cols, left, right, turned):
    a, b = drawn((rows, depth), left, device), drawn((depth, cols), right, device)
    a, b = (x.T.copy().T if name in turned else x for name, x in zip("ab", (a, b), strict=True))
    result = a @ b
    assert result.dtype == np.result_type(a.dtype, b.dtype)
    assert_near(result, exact(a) @ exact(b))


@pytest.mark.parametrize("rows", [1, 2, 4, 40])
def test_a_narrow_weight_is_never_copied(family, rows):
    weight, x = drawn((512, 1024), B, family), drawn((rows, 1024), B, family)
    F.linear(x, weight)
    ka.empty_cache(family)
    with ka.track() as counts:
        F.linear(x, weight)
    assert ka.memory_stats(family).cached < weight.nbytes
    assert counts.launches <= 2


@pytest.mark.parametrize(
    "channels, filters, options",
    [(16, 20, {"padding": 1}), (3, 8, {"stride": 2}), (20, 20, {"groups": 20, "padding": 1})],
)
def test_convolutions_of_narrow_images_and_float32_weights(device, channels, filters, options):
    x = drawn((2, 9, 8, channels), B, device).transpose(0, 3, 1, 2)
    weight = drawn((filters, channels // options.get("groups", 1), 3, 3), S, device)
    given = x, weight, drawn((filters,), S, device)

    def results(arrays):
        leaves = [x.detach().requires_grad_() for x in arrays]
        with ka.autocast(B):
            y = F.conv2d(*leaves, **options)
        grad = drawn(y.shape, B, y.device).astype(y.dtype)
        return y, *ka.autograd.grad(y, leaves, grad)

    found, wanted = results(given), results(x.cpu().double() for x in given)
    assert [str(x.dtype) for x in found] == [B, B, S, S]
    for actual, expected in zip(found, wanted, strict=True):
        assert_near(actual, exact(expected))


def test_winograd_converts_too(family, monkeypatch):
    x, weight = (
        drawn((1, 6, 6, 16), H, family).transpose(0, 3, 1, 2),
        drawn((16, 16, 3, 3), H, family),
    )
    bank = x._bank
    monkeypatch.setattr(bank, "tuning", bank.tuning._replace(winograd=True))
    wanted = F.conv2d(x.cpu().double(), weight.cpu().double(), padding=1)
    assert_near(F.conv2d(x, weight, padding=1), exact(wanted))
