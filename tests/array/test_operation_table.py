"""One table of operations: values against NumPy, gradients against finite differences."""

import datetime
import math
import os
import random
import sys
import warnings
from functools import partial

import numpy as np
import pytest
from array_helpers import DTYPES, LAYOUTS, assert_gradients, assert_like_numpy, sample
from autograd_helpers import assert_derivatives

import kelparray as ka

ANYWHERE, POSITIVE, UNIT, ABOVE_ONE = (-2.0, 2.0), (0.3, 2.0), (-0.9, 0.9), (1.2, 3.0)


def named(name, **options):
    return lambda xp, *arrays: getattr(xp, name)(*arrays, **options)


def erf(xp, x):
    if xp is ka:
        return ka.erf(x)
    dtype = np.cbrt(x).dtype
    return np.vectorize(math.erf, otypes=[float])(x).astype(dtype)


# A row is (function of xp and the arrays, how many arrays, their range, whether differentiable).
TABLE = {"erf": (erf, 1, ANYWHERE, True)}
for _names, _count, _range, _smooth in [
    ("abs fabs negative positive square sign conj real exp exp2 expm1 sin cos", 1, ANYWHERE, True),
    ("atan sinh cosh tanh asinh floor ceil trunc rint round deg2rad rad2deg", 1, ANYWHERE, True),
    ("sinc nan_to_num copy", 1, ANYWHERE, True),
    ("sqrt cbrt log log2 log10 log1p reciprocal", 1, POSITIVE, True),
    ("asin acos atanh tan", 1, UNIT, True),
    ("acosh", 1, ABOVE_ONE, True),
    ("isnan isinf isfinite isposinf isneginf signbit imag angle", 1, ANYWHERE, False),
    ("logical_not bitwise_invert", 1, ANYWHERE, False),
    ("add subtract multiply maximum minimum fmax fmin atan2 hypot", 2, ANYWHERE, True),
    ("logaddexp copysign heaviside", 2, ANYWHERE, True),
    ("divide pow remainder fmod floor_divide divmod", 2, POSITIVE, True),
    ("equal not_equal less less_equal greater greater_equal isclose", 2, ANYWHERE, False),
    ("logical_and logical_or logical_xor nextafter", 2, ANYWHERE, False),
    ("bitwise_and bitwise_or bitwise_xor", 2, ANYWHERE, False),
    ("bitwise_left_shift bitwise_right_shift", 2, ANYWHERE, False),
    ("clip", 3, ANYWHERE, True),
]:
    TABLE.update({name: (named(name), _count, _range, _smooth) for name in _names.split()})

REDUCTIONS = [
    "sum", "prod", "mean", "var", "std", "max", "min", "ptp", "average", "all", "any", "nansum",
    "nanprod", "nanmean", "nanvar", "nanstd", "nanmax", "nanmin",
]  # fmt: skip
for _name in REDUCTIONS:
    for _options in ({}, {"axis": 0}, {"axis": -1, "keepdims": True}, {"axis": (1, 0)}):
        _label = f"{_name}({', '.join(f'{k}={v}' for k, v in _options.items())})"
        TABLE[_label] = (named(_name, **_options), 1, ANYWHERE, _name not in ("all", "any"))
for _name in ("nanargmax", "nanargmin", "nancumprod", "nancumsum"):
    TABLE[f"{_name}(axis=1)"] = (named(_name, axis=1), 1, ANYWHERE, "cum" in _name)
for _label, _function in {
    "var(ddof)": named("var", axis=0, ddof=1),
    "std(correction)": named("std", axis=1, correction=1.5),
    "nanstd(ddof)": named("nanstd", axis=1, ddof=1),
    "round(1)": named("round", decimals=1),
    "round(-1)": lambda xp, x: xp.round(x * 17, -1),
    "diff": named("diff"),
    "diff(2)": named("diff", n=2, axis=0),
    "diff(prepend)": lambda xp, x: xp.diff(x, prepend=x[..., :1], append=x[..., 1:3]),
    "x ** 2": lambda xp, x: xp.pow(x, 2),
    "x ** 3": lambda xp, x: x**3,
    "2.5 ** x": lambda xp, x: 2.5**x,
    "1 - x / 3": lambda xp, x: 1 - x / 3,
    "clip(numbers)": lambda xp, x: x.clip(-1, 1),
    "clip(a_min)": lambda xp, x: xp.clip(x, a_min=0, a_max=None),
    "clip(max)": lambda xp, x: x.clip(max=0.5),
}.items():
    TABLE[_label] = (_function, 1, ANYWHERE, True)
TABLE["average(weights)"] = (lambda xp, x, w: xp.average(x, -1, w + 1), 2, POSITIVE, True)

ON_OPENCL = ["subtract", "std(axis=0)", "prod(axis=-1, keepdims=True)"]
# On OpenCL each case is a kernel to build, so a run takes every other row in one layout and
# family, and the next day's takes the next. KELPARRAY_TEST_TURN is a failure's number, or "all".
TURN = os.environ.get("KELPARRAY_TEST_TURN") or str(datetime.date.today().toordinal())


@pytest.fixture(autouse=True)
def quiet_numpy():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def case(name, layout, dtypes):
    """The function of base arrays that applies a row to views of them, and those arrays."""
    function, count, (low, high), _ = TABLE[name]
    shape, view = LAYOUTS[layout]
    bases = [sample(shape, dtypes[i % len(dtypes)], i, low, high) for i in range(count)]
    return lambda xp, *arrays: function(xp, *(view(xp, x) for x in arrays)), bases


def layouts_for(name):
    # NumPy lets a few reductions of a 0-d array name an axis, and average() divides by zero.
    skipped = {"0-d"} if "axis" in name else set()
    return [x for x in LAYOUTS if x not in skipped | ({"empty"} if "average" in name else set())]


@pytest.mark.parametrize("name", TABLE)
def test_values_in_every_layout(name):
    for layout in layouts_for(name):
        for dtype in ("float32", "int32"):
            assert_like_numpy(*case(name, layout, [dtype]), "cpu", note=f"{layout} {dtype}")


@pytest.mark.parametrize("name", TABLE)
def test_values_and_promotion_in_every_dtype(name):
    others = DTYPES if TABLE[name][1] > 1 else [None]
    for dtype in DTYPES:
        for other in others:
            dtypes = [dtype, other or dtype]
            assert_like_numpy(*case(name, "contiguous", dtypes), "cpu", note=str(dtypes))


@pytest.mark.parametrize("name", [name for name, row in TABLE.items() if row[3]])
def test_gradients_in_every_layout(name):
    for layout in layouts_for(name):
        function, bases = case(name, layout, ["float64"])
        try:
            function(np, *bases)
        except (ValueError, IndexError):
            continue  # The value tests check that this is refused.
        assert_gradients(function, bases, "cpu", note=layout)


@pytest.mark.parametrize("name", [name for name, row in TABLE.items() if row[3]])
def test_second_derivatives_and_complex_gradients(name):
    cases = [(layout, "float64") for layout in layouts_for(name)] + [("transposed", "complex128")]
    for layout, dtype in cases:
        function, bases = case(name, layout, [dtype])
        try:
            function(ka, *map(ka.asarray, bases))
        except (ValueError, IndexError, TypeError):
            continue  # The value tests check that this is refused.
        leaves = [ka.array(base, requires_grad=True) for base in bases]
        order = 3 if layout == "contiguous" else 2
        assert_derivatives(partial(function, ka, *leaves), leaves, order, f"{layout} {dtype}")


@pytest.mark.parametrize("name", TABLE)
def test_values_across_layouts_on_opencl(name, families):
    cases = [(layout, family) for layout in layouts_for(name) for family in families]
    random.Random(name).shuffle(cases)
    if TURN != "all" and name not in ON_OPENCL:
        cases = [cases[int(TURN) % len(cases)]]
    dtype = "int32" if "bitwise" in name else "float32"
    for layout, family in cases:
        note = f"{layout} on {family}, KELPARRAY_TEST_TURN={TURN}"
        assert_like_numpy(*case(name, layout, [dtype]), family, note=note)


@pytest.mark.parametrize("name", [*ON_OPENCL, "clip", "nanmean()", "nanmax()", "nanstd(ddof)"])
def test_gradients_on_opencl(name, gpu):
    assert_gradients(*case(name, "contiguous", ["float32"]), gpu)


def test_the_table_has_every_element_wise_function_and_reduction():
    tested = {getattr(ka, name.split("(")[0], None) for name in TABLE}
    for module in ("elementwise.standard", "elementwise.numpy", "statistical", "nan_functions"):
        names = sys.modules[f"kelparray._ops.{module}"].__all__
        assert [name for name in names if getattr(ka, name) not in tested] == []
