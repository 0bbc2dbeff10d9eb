"""An extreme value in one lane of a vector must not disturb the lanes beside it."""

import numpy as np
import pytest
from array_helpers import holds

import kelparray as ka
from kelparray._array._fused import fused
from kelparray._core.symbols import FUNCTIONS

UNARY = "exp exp2 expm1 log log1p log2 log10 sqrt cbrt sin cos tan asin acos atan sinh cosh tanh"
UNARY += " asinh acosh atanh erf floor ceil trunc rint reciprocal"
REAL = (*UNARY.split(), "pow", "atan2", "hypot", "logaddexp", "fmod", "nextafter", "divide")
COMPLEX = ("sin", "cos", "tan", "sinh", "cosh", "exp", "sqrt", "log")
LANES = 16

pytestmark = [pytest.mark.large, pytest.mark.timeout(300, method="thread")]


@fused
def everything(x, y, *, names):
    return tuple(FUNCTIONS[n](x) if n in UNARY.split() else FUNCTIONS[n](x, y) for n in names)


def evaluate(values, device):
    names = COMPLEX if values.dtype.kind == "c" else REAL
    results = everything(*(ka.asarray(v, device=device) for v in values), names=names)
    return {name: result.numpy() for name, result in zip(names, results, strict=True)}


def with_extremes(values, rng):
    """The values with some replaced, and which those are."""
    limits = np.finfo(values.dtype)
    extremes = [0, -0.0, limits.smallest_subnormal, limits.max, 1e9, 1e20, np.inf, -np.inf, np.nan]
    extreme = rng.random(values.shape) < 0.05
    with np.errstate(over="ignore"):
        return np.where(
            extreme, rng.choice(extremes, values.shape).astype(values.dtype), values
        ), extreme


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ordinary_lanes_beside_extreme_ones(family, dtype):
    if not holds(family, dtype):
        pytest.skip("the device has no float64")
    rng = np.random.default_rng(0)
    values, extreme = with_extremes(rng.uniform(0.01, 3, (2, 4099)).astype(dtype), rng)
    ordinary = ~extreme.any(axis=0)
    got, expected = evaluate(values, family), evaluate(values, "cpu")
    # OpenCL allows pow and erf an error of 16 units in the last place.
    rtol = 20 * np.finfo(dtype).eps
    wrong = [
        n for n in got if not np.allclose(got[n][ordinary], expected[n][ordinary], rtol, 0, True)
    ]
    assert wrong == []


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64"])
def test_a_lane_of_any_size_gives_what_it_gives_among_its_like(family, dtype):
    if not holds(family, dtype):
        pytest.skip("the device has no float64")
    rng, limits, shape = np.random.default_rng(1), np.finfo(dtype), (2, 4096)
    anywhere = rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 0.01, shape)
    exponents = np.where(rng.random(shape) < 0.3, anywhere, rng.uniform(-14, 14, shape))
    values, _ = with_extremes((2**exponents * rng.choice([-1, 1], shape)).astype(limits.dtype), rng)
    values = values.view(dtype)
    mixed, alike = evaluate(values, family), evaluate(values.repeat(LANES, axis=1), family)
    # A runtime may take a slower path for a whole vector, which rounds differently.
    close = {"rtol": 4 * limits.eps, "atol": 0, "equal_nan": True}
    with np.errstate(all="ignore"):
        assert [n for n in mixed if not np.allclose(mixed[n], alike[n][::LANES], **close)] == []


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_tiny_and_huge_angles_side_by_side(family, name):
    angles = np.float32([1e-5, 1e7, -3e-20, np.inf, 2**23, 0.5, np.nan, 2**23 - 1, -1e30] * 4)
    with np.errstate(invalid="ignore"):
        expected = getattr(np, name)(angles.astype(np.float64))
    result = getattr(ka, name)(ka.asarray(angles, device=family))
    np.testing.assert_allclose(result.numpy(), expected, 1e-6)
