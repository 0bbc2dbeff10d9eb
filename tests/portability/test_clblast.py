"""Products that the tuner has given to CLBlast."""

import numpy as np
import pytest
from portability_helpers import altered, same, whole_numbers

import kelparray as ka
from kelparray.banks._opencl.products import clblast
from kelparray.nn import functional as F


@pytest.fixture(scope="module")
def chosen(gpu):
    """One device for the module: CLBlast builds its kernels anew for each context."""
    pytest.importorskip("pyclblast")
    return altered(gpu, {"units": 1}, clblast=True, launch_products=2**18)


@pytest.fixture
def calls(monkeypatch):
    made, launch = [], clblast.Gemm.launch
    monkeypatch.setattr(clblast.Gemm, "launch", lambda *args: made.append(launch(*args)))
    return made


@pytest.mark.parametrize("orders", ["CCC", "CFC", "FCF"])
def test_views_of_any_order_overwrite_what_was_there(chosen, calls, orders):
    shapes = (40, 30), (30, 50), (40, 50)
    a, b, c = (np.array(whole_numbers(*s), order=o) for s, o in zip(shapes, orders, strict=True))
    c[...] = np.nan
    x, y, z = (ka.asarray(values, device=chosen) for values in (a, b, c))
    ka.matmul(x[3:, 1:], y[1:, 5:], out=z[3:, 5:])
    c[3:, 5:] = a[3:, 1:] @ b[1:, 5:]
    same(z, c)
    assert len(calls) == 1


def test_a_long_product_goes_in_bands(chosen, calls):
    a, b = whole_numbers(300, 40), whole_numbers(40, 50, seed=1)
    same(ka.asarray(a, device=chosen) @ ka.asarray(b, device=chosen), a @ b)
    assert len(calls) == 3


def test_capture_replays_it_between_kernels(chosen, calls):
    weight, bias = whole_numbers(9, 512, seed=9), whole_numbers(9)
    w, b = ka.asarray(weight, device=chosen), ka.asarray(bias, device=chosen)
    step = ka.capture(lambda x: F.linear(x + 1, w, b).sum(axis=0))
    for seed in range(5):
        a = whole_numbers(7, 512, seed=seed)
        same(step(ka.asarray(a, device=chosen)), ((a + 1) @ weight.T + bias).sum(axis=0))
    assert len(calls) == 5


def test_it_appears_in_a_profile(chosen):
    x = ka.asarray(whole_numbers(20, 20), device=chosen)
    with ka.profile() as profile:
        x @ x
    assert "CLBlast gemm" in str(profile)


def test_what_blas_cannot_describe_stays_with_our_kernel(chosen, calls):
    a = whole_numbers(2, 40, 40)
    x = ka.asarray(a, device=chosen)
    same(x @ x, a @ a)
    same(x[0, ::2, ::2] @ x[1, :20], a[0, ::2, ::2] @ a[1, :20])
    assert not calls


def test_a_failure_is_reported_as_ours(chosen, monkeypatch):
    def refuse(*arguments, **options):
        raise RuntimeError("CLBlastTempBufferAllocFailure")

    monkeypatch.setattr(clblast.library(), "gemm", refuse)
    x = ka.asarray(whole_numbers(20, 20), device=chosen)
    with pytest.raises(ka.DeviceError, match="TempBuffer.*tune --reset"):
        x @ x


def test_our_kernel_stands_in_once_it_is_uninstalled(gpu, monkeypatch, calls):
    monkeypatch.setattr(clblast, "library", lambda: None)
    a = whole_numbers(20, 20)
    x = ka.asarray(a, device=altered(gpu, clblast=True))
    same(x @ x, a @ a)
    assert not calls
