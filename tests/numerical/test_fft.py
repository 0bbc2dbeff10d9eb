"""ka.fft against NumPy."""

import itertools

import numpy as np
import pytest
from array_helpers import DTYPES
from interop_helpers import assert_same, check, sample
from numerical_helpers import assert_close, check_lengths, check_transform, run, wide

import kelparray as ka

ALONG_ONE = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
ALONG_SEVERAL = [name + suffix for name in ALONG_ONE[:4] for suffix in "n2"]


def signal(name, shape, dtype="f4"):
    takes_reals = name.startswith(("rfft", "ihfft"))
    return sample(shape, dtype if takes_reals else np.result_type(dtype, 1j))


@pytest.mark.parametrize("name", ALONG_ONE)
def test_one_axis(solver, name):
    x = signal(name, (6, 3, 10))
    for n, axis, norm in itertools.product([None, 4, 9, 16], [0, -1], [None, "ortho", "forward"]):
        check_transform(solver, name, x, n=n, axis=axis, norm=norm)


@pytest.mark.parametrize("name", ALONG_SEVERAL)
def test_several_axes(solver, name):
    x = signal(name, (6, 3, 10))
    check_transform(solver, name, x, norm="ortho")
    for s, axes in (None, (2, 0)), ((4, 12), (1, 0)), ((-1, 5), (0, 2)), ((6, 8), (0, 0)):
        check_transform(solver, name, x, s=s, axes=axes)


def test_every_short_length():
    check_lengths("plain", "f8", range(1, 50), [(2, 0)])


def test_mixed_radices_and_a_large_prime(solver):
    check_lengths(solver, "f4", [6, 40, 1000, 1009], [(0,), (17, 0), (0, 17)])


def test_views(solver):
    z = sample((3, 4, 5, 4, 6), "c8")
    for view in (
        lambda xp, x: x[::-1, :, ::2, 1:, ::-2],
        lambda xp, x: x.transpose(4, 1, 3, 0, 2)[:, :3, :, :2],
        lambda xp, x: xp.broadcast_to(x[0, 0, 0, :, :1], (2, 4, 6)),
        lambda xp, x: x[0, 0, 0, 0, 1:],
    ):
        for name, part in ("fft", "real"), ("rfft", "imag"), ("irfft", None), ("ifft", None):

            def call(xp, x, view=view, name=name, part=part):
                return getattr(xp.fft, name)(view(xp, getattr(x, part) if part else x), axis=0)

            assert_close(run(solver, lambda x: call(ka, x), z), call(np, wide(z)), 8)


@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes_are_numpys(dtype):
    x = sample((2, 4), dtype)
    for name in ALONG_ONE + ALONG_SEVERAL:
        if x.dtype.kind == "c" and signal(name, 1).dtype.kind != "c":
            with pytest.raises(TypeError, match="takes real numbers"):
                getattr(ka.fft, name)(x)
        else:
            assert getattr(ka.fft, name)(x).dtype == getattr(np.fft, name)(x).dtype, name


def test_a_line_is_untouched_by_its_neighbours(solver):
    x = sample((4, 20))
    x[0, 3], x[2] = np.nan, x[2] * 1e30
    assert_close(run(solver, ka.fft.rfft, x)[1::2], np.fft.rfft(wide(x[1::2])), 8)


@pytest.mark.parametrize("n", [8, 9])
def test_imaginary_parts_that_no_real_signal_has_are_ignored(solver, n):
    z = sample(5, "c8")
    want = np.fft.irfft(wide(z), n)
    z.imag[[0, -1][: 2 - n % 2]] = np.nan
    assert_close(run(solver, lambda x: ka.fft.irfft(x, n), z), want, 8)


def test_empty_arrays_and_out(solver):
    for shape, n in ((0, 4), None), ((2, 0), 3):
        check(
            solver,
            lambda x, n=n: ka.fft.fft(x, n),
            lambda x, n=n: np.fft.fft(x, n),
            sample(shape, "c8"),
        )
    z = sample((4, 6), "c8")
    x = ka.array(z, device=solver)
    assert np.fft.fft2(x, out=x) is x
    assert_same(x, np.fft.fft2(z), solver)


def test_launches_and_replays(gpu):
    def smoothed(x):
        return ka.fft.irfft2(ka.fft.rfft2(x) * 0.5)

    step = ka.capture(smoothed)
    for seed in range(4):
        x = ka.asarray(values := sample((12, 20), seed=seed), device=gpu)
        with ka.track() as counts:
            result = step(x)
        assert_same(result, values / 2, gpu)
    assert (counts.launches, counts.waits, counts.uploads, counts.downloads) == (5, 0, 0, 0)


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
@pytest.mark.parametrize("n", [1, 6, 7])
def test_frequencies(bank, name, n):
    with ka.no_transfers():
        got = getattr(ka.fft, name)(n, d=0.3, dtype=ka.float32, device=bank)
    assert_same(got, getattr(np.fft, name)(n, 0.3).astype("f4"), bank)


def test_errors():
    x = ka.zeros((2, 1))
    for error, text, call in [
        (IndexError, r"\(2, 1\)", lambda: ka.fft.fft(x, axis=2)),
        (IndexError, "needs an axis", lambda: ka.fft.rfftn(x, axes=())),
        (ValueError, r"points \(0\)", lambda: ka.fft.irfft(x)),
        (ValueError, r"points \(-1\)", lambda: ka.fft.fft(x, -1)),
        (ValueError, "one length for each", lambda: ka.fft.fft2(x, s=(4,))),
        (ValueError, "invalid norm", lambda: ka.fft.fft(x, norm="unit")),
        (TypeError, "integer", lambda: ka.fft.fft(x, 2.0)),
    ]:
        with pytest.raises(error, match=text):
            call()


def test_a_spacing_on_the_device_stays_there(gpu):
    x = ka.arange(6, dtype=ka.float32, device=gpu) / 4
    with ka.no_transfers():
        found = ka.fft.fftfreq(6, x[1] - x[0])
    np.testing.assert_allclose(found.numpy(), np.fft.fftfreq(6, 0.25), rtol=1e-6)
