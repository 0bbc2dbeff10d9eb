"""Checks of converting products and tiled attention, which several groups of tests share."""

from unittest import mock

import numpy as np

import kelparray as ka
from kelparray import nn
from kelparray.nn import _attention, functional as F


def drawn(shape, dtype="float32", device="cpu", seed=0):
    values = np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)
    return ka.asarray(values, device="cpu").astype(dtype).to_device(device)


def exact(x):
    """An array's values as float64, on the host."""
    return x.numpy().astype(np.float64)


def assert_near(actual, expected, note=""):
    """Within the rounding of the result's dtype, and float32's over a sum."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape, note
    eps, size = float(ka.finfo(actual.dtype).eps), np.abs(expected).max(initial=0)
    np.testing.assert_allclose(exact(actual), expected, eps, 4e-6 * size, err_msg=str(note))


def check_quantized_linear(device, bits, rows, inputs, outputs, dtype="float32"):
    layer = nn.Linear(inputs, outputs, dtype=dtype)
    weight = exact(nn.quantize(layer, bits).weight.float().dequantize())
    layer.to(device, dtype)
    x, grad = (drawn((rows, n), dtype, device) for n in (inputs, outputs))
    y = layer(x.requires_grad_())
    y.backward(grad)
    assert_near(y, exact(x) @ weight.T + exact(layer.bias))
    assert_near(x.grad, exact(grad) @ weight)
    assert_near(layer.bias.grad, exact(grad).sum(0))


def plain_attention(*arrays, **options):
    """The plain form, in float64 on the host."""
    with mock.patch.object(_attention, "_MOST_PLAIN_KEYS", np.inf):
        return F.scaled_dot_product_attention(*arrays, **options)


def _results(function, arrays, mask, grad, options):
    ka.manual_seed(3)
    leaves = [x.detach().requires_grad_(grad is not None) for x in arrays]
    result = function(*leaves, attn_mask=mask, **options)
    if grad is None:
        return [result]
    return [result, *ka.autograd.grad(result, leaves, grad)]


def check_attention(query, key, value, mask=None, backward=True, **options):
    """The tiled form's result and gradients against the plain one's."""
    grad = drawn((*query.shape[:-1], value.shape[-1]), query.dtype, query.device, 9)
    grad = grad if backward else None
    with mock.patch.object(_attention, "_MOST_PLAIN_KEYS", 0):
        found = _results(F.scaled_dot_product_attention, (query, key, value), mask, grad, options)

    def wide(x):
        return x if x is None else x.cpu() if x.dtype == bool else x.cpu().double()

    arrays = map(wide, (query, key, value))
    wanted = _results(plain_attention, arrays, wide(mask), wide(grad), options)
    for name, actual, expected in zip(
        ("result", "query", "key", "value"), found, wanted, strict=False
    ):
        assert actual.dtype == query.dtype
        # In 16 bits, the gradients start from a result that has been rounded.
        error = max(float(ka.finfo(query.dtype).eps), 4e-6) * abs(expected).max().item()
        np.testing.assert_allclose(exact(actual), exact(expected), 0, error, err_msg=name)


def check_cache(device, width, steps, capacity, dtype="float32", captured=False):
    """Feed a cache so many tokens at a time, and compare with attending to them all at once."""
    total, cache = sum(steps), nn.KVCache(1, 2, capacity, width, device, dtype)
    arrays = [drawn((1, h, total, width), dtype, device, i) for i, h in enumerate((4, 2, 2))]
    wanted = plain_attention(*(x.cpu().double() for x in arrays), is_causal=True, enable_gqa=True)
    cache.keys[...] = cache.values[...] = np.nan  # What lies beyond the length is never used.
    step, found = ka.capture(cache) if captured else cache, []
    for stop, count in zip(np.cumsum(steps), steps, strict=True):
        found.append(step(*(x[:, :, stop - count : stop].copy() for x in arrays)).numpy())
    assert cache.length == total
    assert_near(ka.asarray(np.concatenate(found, 2)), exact(wanted))
