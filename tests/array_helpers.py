"""Arrays in awkward layouts, and comparisons with NumPy and with finite differences."""

import numpy as np

import kelparray as ka

DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
]

# Each is the shape of a base array, and the view to take of it with either library.
LAYOUTS = {
    "contiguous": ((3, 4), lambda xp, x: x),
    "transposed": ((4, 3), lambda xp, x: x.T),
    "offset": ((4, 9), lambda xp, x: x[1:, 1::2]),
    "reversed": ((3, 4), lambda xp, x: x[::-1, ::-1]),
    "broadcast": ((4,), lambda xp, x: xp.broadcast_to(x, (3, 4))),
    "empty": ((0, 4), lambda xp, x: x),
    "0-d": ((), lambda xp, x: x),
}


def holds(device, dtype):
    """Whether arrays of `dtype` can live on `device`."""
    double = np.dtype(dtype) in (np.float64, np.complex128)
    return not double or ka.empty(0, "int8", device=device).device.has_float64


def sample(shape, dtype, seed=0, low=-2.0, high=2.0):
    """Seeded values. Integers are small and not negative, so every function takes them."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "biu":
        return np.asarray(rng.integers(0, 2 if dtype.kind == "b" else 6, shape)).astype(dtype)
    values = np.asarray(rng.uniform(low, high, shape))
    if dtype.kind == "c":
        values = np.asarray(values + 1j * rng.uniform(low, high, shape))
    return values.astype(dtype)


def assert_matches(actual, expected, steps=16, absolute=True, note=""):
    """Same shape and dtype, and values within `steps` roundings. Zero steps means equal."""
    if isinstance(expected, (tuple, list)):
        assert len(actual) == len(expected), note
        for ours, theirs in zip(actual, expected, strict=True):
            assert_matches(ours, theirs, steps, absolute, note)
        return
    expected = np.asarray(expected)
    if not actual.device.has_float64 and expected.dtype in (np.float64, np.complex128):
        expected = expected.astype(np.float32 if expected.dtype.kind == "f" else np.complex64)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), note
    if expected.dtype.kind in "fc" and steps:
        limits = np.finfo(expected.dtype)
        rtol = steps * float(limits.eps)
        atol = rtol if absolute else float(limits.tiny)
        np.testing.assert_allclose(actual.numpy(), expected, rtol, atol, err_msg=note)
    else:
        np.testing.assert_array_equal(actual.numpy(), expected, err_msg=note)


def assert_like_numpy(function, bases, device, steps=16, note=""):
    """`function(xp, *arrays)` gives NumPy's result, or its type of error, and moves no data."""
    arrays = [ka.array(base, device=device) for base in bases]
    try:
        with np.errstate(all="ignore"):
            expected = function(np, *bases)
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        kinds = (TypeError, ValueError, IndexError, OverflowError)
        try:
            function(ka, *arrays)
        except next(kind for kind in kinds if isinstance(error, kind)):
            return
        raise AssertionError(f"{note}: NumPy raises {error!r}") from None
    with ka.no_transfers():
        actual = function(ka, *arrays)
    assert_matches(actual, expected, steps, note=note)
    for array, base in zip(arrays, bases, strict=True):
        assert_matches(array, base, 0, note=f"{note}: an input changed")


def assert_gradients(function, bases, device, note=""):
    """The gradients of `function(ka, *arrays)` are NumPy's central differences in float64."""

    def outputs(xp, arrays):
        result = function(xp, *arrays)
        return list(result) if isinstance(result, (tuple, list)) else [result]

    wide = [base.astype(np.float64) for base in bases]
    weights = [sample(np.shape(y), "float64", 99 + i) for i, y in enumerate(outputs(np, wide))]

    def total():
        return sum((y * w).sum() for y, w in zip(outputs(np, wide), weights, strict=True))

    leaves = [ka.array(base, device=device, requires_grad=True) for base in bases]
    for y, weight in zip(outputs(ka, leaves), weights, strict=True):
        upstream = ka.asarray(weight.astype(y.dtype), device=device)
        with ka.no_transfers():
            y.backward(upstream, retain_graph=True)
    for leaf, values in zip(leaves, wide, strict=True):
        expected = np.zeros_like(values)
        for index in np.ndindex(values.shape):
            middle = values[index]
            values[index] = middle + 1e-6
            above = total()
            values[index] = middle - 1e-6
            expected[index] = (above - total()) / 2e-6
            values[index] = middle
        actual = np.zeros_like(values) if leaf.grad is None else leaf.grad.numpy()
        tolerance = 1e-6 if leaf.dtype == np.float64 else 1e-4
        np.testing.assert_allclose(actual, expected, tolerance, tolerance, err_msg=note)
