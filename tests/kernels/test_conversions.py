"""Conversions that some runtime's compiler has got wrong."""

import numpy as np
import pytest
from array_helpers import holds

import kelparray as ka
from kelparray._array._fused import fused
from kelparray._core import functions as fn


def bits(values):
    """Signed zeros differ, and NaNs do not."""
    return np.where(np.isnan(values), np.nan, values).view(f"u{values.itemsize}")


@pytest.mark.large
@pytest.mark.parametrize("step", [1, -1], ids=["vectors", "strided"])
def test_every_float16_and_every_rounding_boundary(family, step):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    exact = halves.astype(np.float32)
    widened = ka.asarray(halves, device=family)[::step].astype(ka.float32)
    np.testing.assert_array_equal(bits(widened.numpy()), bits(exact[::step]))

    rising = np.append(exact[:0x7C00], np.float32(65536))
    ties = (rising[1:] + rising[:-1]) / 2
    extremes = np.float32([1e-45, 1e-38, 1e5, 3e38])
    edges = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), extremes])
    faint_nan = np.uint32([0x7F800001]).view(np.float32)
    values = np.concatenate([exact, edges, -edges, faint_nan])
    narrowed = ka.asarray(values, device=family)[::step].astype(ka.float16)
    with np.errstate(all="ignore"):
        expected = values[::step].astype(np.float16)
    np.testing.assert_array_equal(bits(narrowed.numpy()), bits(expected))


@pytest.mark.large
def test_float16_in_kernels_with_barriers(family):
    """Every work-item converts values of its own, in a loop that a barrier interrupts."""
    values = np.random.default_rng(0).integers(-3, 4, (36, 300)).astype(np.float16)
    x = ka.asarray(values, device=family)
    for work in (
        lambda x: x.cumsum(1),
        lambda x: x.reshape(-1).cumsum(),
        lambda x: x.sum(1),
        lambda x: x[:, 1:].max(0),
        lambda x: x.T + x.reshape(300, 36),
        lambda x: x[:, :36] @ x[:, 36:72],
    ):
        np.testing.assert_array_equal(work(x).numpy(), work(values), strict=True)
    wide = np.exp(values.astype(np.float32))
    shares = ka.nn.functional.softmax(x, -1).numpy()
    np.testing.assert_allclose(shares, wide / wide.sum(1, keepdims=True), 2e-3)


@fused
def narrowed_in_many_ways(z):
    real, imag = fn.real(z).astype("float32"), fn.imag(z).astype("float32")
    swapped, alone = fn.make_complex(imag, real), fn.real(z).astype("complex64")
    return z.astype("complex64"), swapped, alone, real, real + imag, z.astype("float16")


@pytest.mark.timeout(120, method="thread")  # A signal cannot interrupt a compiler.
def test_a_complex_number_narrowed_both_whole_and_in_parts(gpu):
    if not holds(gpu, "complex128"):
        pytest.skip("the device has no float64")
    z = np.random.default_rng(0).standard_normal(80).view(np.complex128)
    short = z.astype(np.complex64)
    real, imag = short.real, short.imag
    expected = short, imag + 1j * real, real + 0j, real, real + imag, real.astype(np.float16)
    results = narrowed_in_many_ways(ka.asarray(z, device=gpu))
    for result, values in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result.numpy(), values, strict=True)
