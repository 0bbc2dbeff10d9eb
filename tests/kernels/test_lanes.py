"""An extreme value in one lane of a vector must not disturb the lanes beside it."""

import numpy as np
import pytest

import kelparray as ka
from kelparray._array._fused import fused
from kelparray._core.symbols import FUNCTIONS

UNARY = "exp expm1 log log1p log2 log10 sqrt sin cos tan asin acos atan"
UNARY += " sinh cosh tanh asinh acosh atanh erf"
NAMES = [*UNARY.split(), "pow", "atan2", "hypot", "logaddexp"]


@fused
def everything(x, y):
    return tuple(FUNCTIONS[n](x) if n in UNARY.split() else FUNCTIONS[n](x, y) for n in NAMES)


@pytest.mark.large
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ordinary_lanes_beside_extreme_ones(family, dtype):
    if dtype == "float64" and not ka.empty(0, device=family).device.has_float64:
        pytest.skip("the device has no float64")
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    extremes = [0, -0.0, limits.smallest_subnormal, limits.max, 1e9, 1e20, np.inf, -np.inf, np.nan]
    x, y = values = rng.uniform(0.01, 3, (2, 4099)).astype(dtype)
    extreme = rng.random(values.shape) < 0.05
    values[extreme] = rng.choice(extremes, extreme.sum())
    ordinary = ~extreme.any(axis=0)
    results = [everything(*(ka.asarray(v, device=d) for v in (x, y))) for d in (family, "cpu")]
    # OpenCL allows pow and erf an error of 16 units in the last place.
    wrong = [
        name
        for name, got, expected in zip(NAMES, *results, strict=True)
        if not np.allclose(
            got.numpy()[ordinary], expected.numpy()[ordinary], 20 * limits.eps, 0, True
        )
    ]
    assert wrong == []
