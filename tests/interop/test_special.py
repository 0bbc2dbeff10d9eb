"""ka.special against scipy.special."""

import numpy as np
import pytest

import kelparray as ka
from kelparray.banks._registry import find_bank

scipy_special = pytest.importorskip("scipy.special")

EDGES = [0, 1, 2, -1, np.inf, -np.inf, np.nan]
POSITIVE = np.geomspace(1e-6, 1e4, 37)
REAL = np.concatenate([POSITIVE, -POSITIVE[:30], np.linspace(-30.3, 30, 41), EDGES])
UNIT = np.concatenate([np.geomspace(1e-30, 0.4, 15), np.linspace(0.01, 0.999, 21), EDGES])
SHAPES = np.array([0.03, 0.5, 1, 2.5, 9, 40, 3000, 0, -1, np.nan])
DEGREES = np.array([1, 2, 7, 300, -1, np.nan])
ARGUMENTS = {
    **dict.fromkeys(["entr", "erfc", "expit", "gammaln", "psi", "ndtr", "log_ndtr"], [REAL]),
    **dict.fromkeys(["i0", "i0e", "i1", "i1e"], [REAL]),
    **dict.fromkeys(["logit", "ndtri"], [UNIT]),
    **dict.fromkeys(["gammainc", "gammaincc"], [SHAPES, np.r_[POSITIVE, 2950, 3001.5, EDGES]]),
    **dict.fromkeys(["fdtr", "fdtrc"], [DEGREES, DEGREES, np.r_[POSITIVE, EDGES]]),
    **dict.fromkeys(["chdtr", "chdtrc"], [DEGREES, np.r_[POSITIVE, EDGES]]),
    "stdtr": [np.r_[DEGREES[1:], np.inf], REAL],
    "betainc": [SHAPES, SHAPES, UNIT],
    "betaincc": [SHAPES, SHAPES + 0.25, UNIT],
    "erfinv": [np.r_[UNIT, -UNIT]],
    "xlog1py": [np.array([0, 2.5]), REAL],
    "polygamma": [np.array([0, 1, 2, 5]), np.r_[POSITIVE, -0.3, -7.6, -120.2]],
    "zeta": [np.array([0.5, 1, 1.1, 2, 3, 7.5, 30]), np.r_[POSITIVE[9:], 0, -2, -0.3, -20.7]],
}
# Relative accuracy cannot be had where these cross zero.
CROSS_ZERO = {"gammaln", "psi", "polygamma"}


def compare(name, device, dtype, tolerance):
    values = [grid.astype(dtype) for grid in np.meshgrid(*ARGUMENTS[name], indexing="ij")]
    arrays = [ka.asarray(value, device=device) for value in values]
    with ka.no_transfers():
        got = getattr(ka.special, name)(*arrays)
    with np.errstate(all="ignore"):
        want = getattr(scipy_special, name)(*(v.astype(float) for v in values)).astype(dtype)
    floor = tolerance if name in CROSS_ZERO else 1e4 * np.finfo(dtype).tiny
    np.testing.assert_allclose(got.numpy(), want, tolerance, floor, strict=True)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_double_precision(name):
    compare(name, "cpu", np.float64, 1e-11)


@pytest.mark.parametrize("name", ["ndtri", "log_ndtr", "gammaln", "i1e", "gammaincc", "betainc"])
def test_on_the_device(gpu, name):
    compare(name, gpu, np.float32, 1e-6 if find_bank(gpu).has_float64 else 2e-3)


IN_FLOAT32 = [
    "entr",
    "erfc",
    "erfinv",
    "expit",
    "gammaln",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "log_ndtr",
    "logit",
    "ndtr",
    "ndtri",
    "psi",
]


@pytest.mark.parametrize("name", IN_FLOAT32)
def test_float32_needs_no_float64(name, monkeypatch):
    rng, function = np.random.default_rng(0), getattr(ka.special, name)
    sizes = np.r_[rng.uniform(0, 15, 5000), rng.random(3000), np.exp(rng.uniform(-80, 80, 2000))]
    values = np.r_[sizes, 1 - sizes[5000:8000], -sizes].astype(np.float32)
    got = function(ka.asarray(values)).numpy()
    monkeypatch.setattr(find_bank("cpu"), "has_float64", False)
    np.testing.assert_array_equal(function(ka.asarray(values)).numpy(), got)
    with np.errstate(all="ignore"):
        want = getattr(scipy_special, name)(values.astype(float)).astype(np.float32)
    reflected = (values < 0) & (name in CROSS_ZERO)
    np.testing.assert_allclose(got[~reflected], want[~reflected], 1e-6, 1e-37)
    np.testing.assert_allclose(got[reflected], want[reflected], 4e-6, 4e-6)


def test_a_bessel_slope_whose_terms_cancel():
    x = ka.asarray([1e6], ka.float32).requires_grad_()
    ka.special.i0e(x).sum().backward()
    assert x.grad.item() == pytest.approx(-0.5 / np.sqrt(2 * np.pi) * 1e-9, rel=1e-5)


def test_extreme_negative_arguments():
    assert ka.special.gammaln(ka.asarray([-3e38], ka.float32)).item() == np.inf
    x = ka.asarray([-1e-10, -1e-17]).requires_grad_()
    ka.special.psi(x).sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), [1e20, 1e34], 1e-11)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_single_precision_arithmetic(name, monkeypatch):
    monkeypatch.setattr(find_bank("cpu"), "has_float64", False)
    compare(name, "cpu", np.float32, 2e-3)


def test_closed_forms_where_scipy_has_only_ten_digits():
    t, x = REAL, UNIT[:15]
    got = ka.special.stdtr(1, ka.asarray(t, device="cpu")).numpy()
    np.testing.assert_allclose(got, np.arctan2(1, -t) / np.pi, 1e-13, 1e-300)
    got = ka.special.betaincc(0.5, 0.5, ka.asarray(x, device="cpu")).numpy()
    np.testing.assert_allclose(got, 1 - 2 / np.pi * np.arcsin(np.sqrt(x)), 1e-13)


def test_riemann_zeta_and_multigammaln():
    s = np.array([-21.5, -4, -3, -0.5, -1e-9, 0, 0.5, 1, 2, 50, 1e4, np.inf, np.nan])
    got = ka.special.zeta(ka.asarray(s, device="cpu")).numpy()
    np.testing.assert_allclose(got, scipy_special.zeta(s), 1e-12)
    got = ka.special.multigammaln(ka.asarray([1, 1.2, 40], device="cpu"), 3).numpy()
    np.testing.assert_allclose(got, [np.nan, *scipy_special.multigammaln([1.2, 40], 3)], 1e-12)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_gradients(name):
    others, values = [2, 3][: len(ARGUMENTS[name]) - 1], np.array([0.05, 0.3, 0.8])
    x = ka.asarray(values, device="cpu", requires_grad=True)
    getattr(ka.special, name)(*others, x).sum().backward()
    above, below = (getattr(scipy_special, name)(*others, values + h) for h in (1e-6, -1e-6))
    np.testing.assert_allclose(x.grad.numpy(), (above - below) / 2e-6, 1e-6)


def test_what_has_no_answer_raises():
    x = ka.asarray([2.0], device="cpu", requires_grad=True)
    with pytest.raises(NotImplementedError, match="last argument"):
        ka.special.gammainc(x, 1.0)
    with pytest.raises(TypeError, match="complex128"):
        ka.special.erfc(x.detach() * 1j)
