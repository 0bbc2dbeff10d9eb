"""Comparing a call on kelparray arrays with the same call on NumPy's."""

import numpy as np

import kelparray as ka


def sample(shape, dtype=np.float32, seed=0):
    """Values that suit the dtype: small integers, or normal floats."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "biu":
        return np.asarray(rng.integers(0, 2 if dtype.kind == "b" else 100, shape)).astype(dtype)
    values = rng.standard_normal(shape)
    if dtype.kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return np.asarray(values).astype(dtype)


def assert_same(got, want, device):
    """`got` is on `device`, and has the shape, dtype and values of `want`."""
    if isinstance(want, (tuple, list)):
        for got_part, want_part in zip(got, want, strict=True):
            assert_same(got_part, want_part, device)
        return
    want = np.asarray(want)
    assert isinstance(got, ka.RealArray) and got.device == device
    if not got.device.has_float64:
        want = want.astype({"float64": "f4", "complex128": "c8"}.get(want.dtype.name, want.dtype))
    if want.dtype.kind not in "fc":
        return np.testing.assert_array_equal(got.numpy(), want, strict=True)
    tolerance = 16 * np.finfo(want.dtype).eps
    scale = float(np.abs(want[np.isfinite(want)]).max(initial=1))
    np.testing.assert_allclose(got.numpy(), want, tolerance, tolerance * scale, strict=True)


def check(device, ours, theirs, *values):
    """Both calls agree, and ours transfers nothing."""
    arrays = [ka.array(value, device=device) for value in values]
    with ka.no_transfers():
        got = ours(*arrays)
    assert_same(got, theirs(*(value.copy() for value in values)), device)


def check_gradient(device, ours, theirs, *shapes):
    """Our float32 gradients agree with central differences of NumPy's function in float64."""
    values = [sample(shape, seed=seed).astype(float) for seed, shape in enumerate(shapes)]
    weights = sample(np.shape(theirs(*values)), seed=9)
    arrays = [ka.asarray(v, ka.float32, device=device, requires_grad=True) for v in values]
    upstream = ka.asarray(weights, device=device)
    with ka.no_transfers():
        ours(*arrays).backward(upstream)
    for value, array in zip(values, arrays, strict=True):
        want = np.zeros(value.shape)
        for index in np.ndindex(value.shape):
            centre = value[index]
            for sign in (1, -1):
                value[index] = centre + sign * 1e-6
                want[index] += sign * np.sum(theirs(*values) * weights) / 2e-6
            value[index] = centre
        np.testing.assert_allclose(array.grad.numpy(), want, rtol=1e-4, atol=1e-4)
