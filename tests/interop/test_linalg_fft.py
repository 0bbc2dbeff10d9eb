"""ka.linalg and ka.fft: NumPy's answers, and transfers only where the manual lists them."""

import math

import numpy as np
import pytest
from interop_helpers import assert_same, check, check_gradient, sample

import kelparray as ka

VECTOR_ORDERS = [2, 1, 3, math.inf, 0, -math.inf, -1, 0.5]
ON_DEVICE = {
    **{
        f"vector_norm {p}": lambda xp, x, p=p: xp.linalg.vector_norm(x, ord=p, axis=(0, 2))
        for p in VECTOR_ORDERS
    },
    **{
        f"matrix_norm {p}": lambda xp, x, p=p: xp.linalg.matrix_norm(x, ord=p, keepdims=True)
        for p in ("fro", 1, -1, math.inf, -math.inf)
    },
    **{f"power {n}": lambda xp, x, n=n: xp.linalg.matrix_power(x, n) for n in (0, 1, 2, 5)},
    "norm": lambda xp, x: xp.linalg.norm(x),
    "norm axes": lambda xp, x: xp.linalg.norm(x, 1, (2, 0)),
    "cross": lambda xp, x: xp.linalg.cross(x, x[0, ::-1], axis=-2),
    "diagonal": lambda xp, x: xp.linalg.diagonal(x, offset=1),
    "trace": lambda xp, x: xp.linalg.trace(x, offset=-1),
    "outer": lambda xp, x: xp.linalg.outer(x[0, 0], x[1, 1]),
    "fftshift": lambda xp, x: xp.fft.fftshift(x),
    "ifftshift": lambda xp, x: xp.fft.ifftshift(x, axes=-1),
}
FACTORISATIONS = "cholesky cond det eigh eigvalsh inv matrix_rank pinv qr slogdet svd svdvals"
TRANSFORMS = "fft ifft rfft irfft hfft ihfft fftn ifftn rfftn irfftn fft2 ifft2 rfft2 irfft2"
ON_HOST = {
    **{n: lambda xp, x, n=n: getattr(xp.linalg, n)(x) for n in FACTORISATIONS.split()},
    **{n: lambda xp, x, n=n: getattr(xp.fft, n)(x, norm="ortho") for n in TRANSFORMS.split()},
    "solve": lambda xp, x: xp.linalg.solve(x, x[0]),
    "lstsq": lambda xp, x: xp.linalg.lstsq(x[:, :2], x[0]),
    "nuclear norm": lambda xp, x: xp.linalg.matrix_norm(x, ord="nuc"),
    "spectral norm": lambda xp, x: xp.linalg.norm(x, 2),
    "negative power": lambda xp, x: xp.linalg.matrix_power(x, -2),
    "padded transform": lambda xp, x: xp.fft.fftn(x, s=(4, 2), axes=(1, 0)),
}
POSITIVE_DEFINITE = np.array([[4, 1, 0], [1, 3, 1], [0, 1, 2]], np.float32)


def both(call):
    return lambda x: call(ka, x), lambda x: call(np, x)


@pytest.mark.parametrize("name", ON_DEVICE)
def test_device_functions(bank, name):
    check(bank, *both(ON_DEVICE[name]), sample((2, 3, 3)))
    if name in ("vector_norm 2", "power 5") or (bank == "cpu" and name != "vector_norm 0"):
        check_gradient(bank, *both(ON_DEVICE[name]), (2, 3, 3))


@pytest.mark.parametrize("name", ON_DEVICE)
@pytest.mark.parametrize("dtype", ["i4", "f8", "c8"])
def test_device_functions_in_other_dtypes(name, dtype):
    with np.errstate(divide="ignore"):
        check("cpu", *both(ON_DEVICE[name]), sample((2, 3, 3), dtype))


@pytest.mark.parametrize("order", [2, 1, 3, math.inf])
def test_norm_of_zeros_and_of_nothing(order):
    x = ka.zeros(3, ka.float32, device="cpu", requires_grad=True)
    ka.linalg.vector_norm(x, ord=order).backward()
    assert x.grad.tolist() == [0, 0, 0]
    assert ka.linalg.vector_norm(x[:0], ord=order).item() == 0


def test_half_precision_norm_does_not_overflow():
    assert ka.linalg.norm(ka.asarray([300, 400], ka.float16, device="cpu")).item() == 500


@pytest.mark.parametrize("name", ON_HOST)
def test_host_functions(bank, name):
    call, x = ON_HOST[name], ka.asarray(POSITIVE_DEFINITE, device=bank)
    with ka.track() as counts:
        got = call(ka, x)
    want = call(np, POSITIVE_DEFINITE)
    assert_same(got, want, bank)
    assert getattr(got, "_fields", None) == getattr(want, "_fields", None)
    assert (counts.downloads > 0) == (counts.uploads > 0) == x.is_gpu
    if x.is_gpu:
        with ka.no_transfers(), pytest.raises(ka.ResidencyError, match="runs on the host"):
            call(ka, x)
    with pytest.raises(NotImplementedError, match="no gradient"):
        call(ka, x.requires_grad_())


def test_eigenvalues_are_complex_unless_asked_through_numpy(bank):
    x = ka.asarray(POSITIVE_DEFINITE, device=bank)
    want = np.linalg.eig(POSITIVE_DEFINITE)
    assert_same(ka.linalg.eig(x), [part.astype("c8") for part in want], bank)
    assert_same(ka.linalg.eigvals(x), want.eigenvalues.astype("c8"), bank)
    assert_same(np.linalg.eig(x), want, bank)
    assert_same(np.linalg.eigvals(x), want.eigenvalues, bank)


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
@pytest.mark.parametrize("n", [1, 6, 7])
def test_frequencies(bank, name, n):
    with ka.no_transfers():
        got = getattr(ka.fft, name)(n, d=0.3, dtype=ka.float32, device=bank)
    assert_same(got, getattr(np.fft, name)(n, 0.3).astype("f4"), bank)


def test_errors(bank):
    x = ka.zeros((2, 3), ka.float32, device=bank)
    with pytest.raises(np.linalg.LinAlgError, match=r"inv.*\(2, 2\).*Singular"):
        ka.linalg.inv(x[:, :2])
    with pytest.raises(np.linalg.LinAlgError, match=r"\(2, 3\)"):
        ka.linalg.matrix_power(x, 2)
    with pytest.raises(ValueError, match=r"\(3, 2\)"):
        ka.linalg.cross(x.T, x.T)
    with pytest.raises(ValueError, match="norm order"):
        ka.linalg.norm(x, 3)
    with pytest.raises(ValueError, match="norm order"):
        ka.linalg.norm(x[0], "fro")
    with pytest.raises(IndexError, match=r"\(2, 3\)"):
        ka.fft.fft(x, axis=2)
    if x.is_gpu:
        with pytest.raises(ka.ResidencyError, match="solve"):
            ka.linalg.solve(x[:, :2], np.ones(2))


@pytest.mark.parametrize("name", ["fft.fft", "fft.rfftn", "linalg.inv"])
def test_capture_says_that_the_host_computes_it(name, gpu):
    module, name = name.split(".")
    function, cause = getattr(getattr(ka, module), name), f"{name} is computed on the host"
    x, on_host = ka.eye(2, dtype=ka.float32, device=gpu), ka.eye(2, device="cpu")
    with pytest.raises(ka.CaptureError, match=rf"{cause}.*test_linalg_fft.py:\d+"):
        ka.capture(lambda x: function(x))(x)
    step = ka.capture(lambda x: (x * 2, function(on_host)))
    with pytest.warns(RuntimeWarning, match=cause):
        for _ in range(4):
            assert ka.array_equal(step(x)[1], function(on_host))
