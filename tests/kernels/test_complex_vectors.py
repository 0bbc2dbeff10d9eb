"""Complex division, `abs` and `exp`, which the cpu family computes on vectors of the parts."""

import numpy as np
import pytest
from array_helpers import assert_matches, holds, sample

import kelparray as ka
from kelparray.banks import find_bank


def three(xp, a, b):
    return xp.abs(a), xp.exp(a), a / b


fused_three = ka.fused(lambda a, b: three(ka, a, b))


def edges(dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.tiny, limits.tiny**0.5, 0.75, 3, 85, limits.max**0.5, limits.max / 2, np.inf]
    parts = np.array([*sizes, *np.negative(sizes), np.nan], limits.dtype)
    return np.stack(np.meshgrid(parts, parts), -1).view(dtype).ravel()


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_at_the_extremes(dtype, family):
    if not holds(family, dtype):
        pytest.skip("no float64")
    a = edges(dtype)
    b = np.random.default_rng(0).permutation(a)
    size, power, quotient = fused_three(*(ka.asarray(x, device=family) for x in (a, b)))
    with np.errstate(all="ignore"):
        assert_matches(size, np.hypot(a.real, a.imag), 2, absolute=False)
        # Some runtimes reduce a huge angle poorly, and NumPy divides by a rounded reciprocal.
        fair = ~(np.isfinite(a.imag) & (abs(a.imag) > 100))
        safe = ~(abs(b) > np.finfo(dtype).max / 4)
        for ours, theirs, kept in ((power, np.exp(a), fair), (quotient, a / b, safe)):
            for part in (np.real, np.imag):
                limits = np.finfo(dtype)
                got, want = part(ours.numpy())[kept], part(theirs)[kept]
                np.testing.assert_allclose(got, want, 16 * limits.eps, limits.tiny)


def test_strided_broadcast_and_short_operands(gpu):
    a, b = sample((5, 75), "c8"), sample((5, 1), "c8", 1)
    x, y = (ka.asarray(v, device=gpu) for v in (a, b))
    assert_matches(fused_three(x[:, ::-2], y), three(np, a[:, ::-2], b))
    ka.divide(x[:, :37], 2 - 1j, out=x[:, 1::2])
    np.divide(a[:, :37], 2 - 1j, out=a[:, 1::2])
    assert_matches(x, a)


@pytest.mark.large
def test_a_streamed_result_may_start_anywhere(gpu):
    length = find_bank(gpu).tuning.streaming_bytes // 8
    a = np.resize(sample(1001, "c8"), length)
    x, out = ka.asarray(a, device=gpu), ka.zeros(length + 16, ka.complex64, device=gpu)
    ka.divide(x, 2, out=out[3:-13])
    assert np.array_equal(out.numpy(), np.pad(a / 2, (3, 13)))
