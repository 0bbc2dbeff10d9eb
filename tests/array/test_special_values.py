"""Every primitive's OpenCL C at the edges of each dtype, against NumPy.

All the functions of a dtype are outputs of one kernel, because compiling is what takes the time.
"""

import numpy as np
import pytest
from array_helpers import DTYPES, assert_matches, holds, sample

import kelparray as ka
from kelparray._array._fused import Fused
from kelparray._core import expr
from kelparray._core.symbols import symbol
from kelparray._ops.elementwise.primitives import KERNELS

BINARY = [
    "add", "subtract", "multiply", "divide", "floor_divide", "remainder", "fmod", "pow", "maximum",
    "minimum", "copysign", "nextafter", "hypot", "atan2", "logaddexp", "equal", "not_equal", "less",
    "less_equal", "bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift",
]  # fmt: skip
UNARY = [
    "negative", "abs", "sign", "reciprocal", "floor", "ceil", "trunc", "rint", "sqrt", "cbrt",
    "exp", "exp2", "expm1", "log", "log1p", "log2", "log10", "erf", "sin", "cos", "tan", "asin",
    "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "isnan", "isinf", "isfinite",
    "signbit", "invert", "conj",
]  # fmt: skip
# Functions whose sign of zero C leaves open.
EITHER_ZERO = {"maximum", "minimum", "logaddexp"}


def edges(dtype):
    """The values of a dtype where functions go wrong."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        near = [0, 1, 2, 3, 7, limits.bits - 1, limits.bits, limits.bits + 1, limits.max - 1]
        values = {*near, limits.max, limits.min, *(-n for n in near if limits.min)}
        return np.array(sorted(values), dtype)
    limits = np.finfo(dtype)
    sizes = [0, 1e-3, 0.5, 1, 1.5, 2, 2.5, 7, 30, 95, np.inf]
    if dtype.kind == "f":
        sizes += [np.sqrt(limits.tiny) * 4, limits.max]
    return np.array([np.nan, *sizes, *np.negative(sizes)], limits.dtype)


def pairs(values):
    return [grid.ravel() for grid in np.meshgrid(values, values)]


def complex_edges(dtype):
    real, imag = pairs(edges(dtype))
    values = np.empty(real.shape, dtype)
    values.real, values.imag = real, imag
    return values


def defined(names, dtype, arity):
    """Those of the functions that take `dtype` without turning integers into floats."""
    found = []
    for name in names:
        try:
            result = KERNELS[name].body(*[symbol(expr.input_of(0, np.dtype(dtype)))] * arity)
        except TypeError:
            continue
        if np.dtype(dtype).kind in "fc" or result.dtype.kind != "f":
            found.append(name)
    return tuple(found)


@Fused
def apply_all(a, b, *, unary, binary):
    def second(name):
        # NumPy refuses a negative integer power.
        return b & 63 if name == "pow" and b.dtype.kind == "i" else b

    return (
        *(KERNELS[name].body(a) for name in unary),
        *(KERNELS[name].body(a, second(name)) for name in binary),
    )


def on_both(a, b, unary, binary, device):
    """For each function, its name and its results on the device and with NumPy."""
    results = [
        apply_all(*(ka.asarray(v, device=place) for v in (a, b)), unary=unary, binary=binary)
        for place in (device, "cpu")
    ]
    return zip(unary + binary, results[0], (x.numpy() for x in results[1]), strict=True)


def assert_same_zeros(actual, expected, note):
    zero = (expected == 0) & (actual == 0)
    np.testing.assert_array_equal(np.signbit(actual[zero]), np.signbit(expected[zero]), note)


def check_real_edges(dtype, device):
    if not holds(device, dtype):
        pytest.skip("no float64")
    a, b = pairs(edges(dtype))
    unary, binary = defined(UNARY, dtype, 1), defined(BINARY, dtype, 2)
    for name, actual, expected in on_both(a, b, unary, binary, device):
        steps = 0 if name == "nextafter" else 2 if dtype == "float16" else 16
        # From zero, nextafter is subnormal, which a device may flush, and NumPy's integer
        # reciprocal is an infinity cast to an integer, which is undefined.
        if name == "nextafter" or (name == "reciprocal" and expected.dtype.kind != "f"):
            kept = np.flatnonzero(a != 0)
            actual, expected = ka.asarray(actual.numpy()[kept]), expected[kept]
        assert_matches(actual, expected, steps, absolute=name == "logaddexp", note=name)
        if expected.dtype.kind == "f" and name not in EITHER_ZERO:
            assert_same_zeros(actual.numpy(), expected, name)


@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "uint64", "float16", "float32"])
def test_real_functions_in_each_kernel_family(dtype, family):
    check_real_edges(dtype, family)


@pytest.mark.parametrize("dtype", ["int16", "int64", "uint8", "uint16", "uint32", "float64"])
def test_real_functions_in_the_other_dtypes(dtype, gpu):
    check_real_edges(dtype, gpu)


def assert_complex_close(actual, expected, inputs, note):
    """Parts that are not finite are equal, and the rest are close relative to the whole."""
    actual, expected = (np.stack([x.real, x.imag]) for x in (actual, expected))
    limits = np.finfo(expected.dtype)
    finite = np.isfinite(expected)
    size = np.where(finite, np.abs(expected), 0).max(axis=0)
    with np.errstate(all="ignore"):
        close = np.abs(actual - expected) <= 128 * limits.eps * size + limits.tiny
    # Beside a NaN, the standard leaves the sign of an infinity open.
    open_sign = np.isnan(expected).any(axis=0) & (np.abs(actual) == np.abs(expected))
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected)) | open_sign
    wrong = ~np.where(finite, close, same).all(axis=0)
    found = [(inputs[i], actual[:, i], expected[:, i]) for i in np.flatnonzero(wrong)[:6]]
    assert not found, f"{note}: {wrong.sum()} wrong, such as {found}"


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_functions(dtype, gpu):
    if not holds(gpu, dtype):
        pytest.skip("no float64")
    unary, binary = defined(UNARY, dtype, 1), defined(BINARY, dtype, 2)
    special = complex_edges(dtype)
    far = sample(40, dtype, 1) * np.repeat([1e-12, 1e6, 1e12, 1e30], 10)
    a = np.concatenate([special, far.astype(dtype), sample(300, dtype, 2, -4, 4)])
    b = sample(a.shape, dtype, 3)
    b[::3], b[1::7] = np.round(2 * b[::3].real), a[1::7].real
    finite = np.isfinite(a) & np.isfinite(b)
    moderate = finite & (np.abs(a) < 1e3) & ((np.abs(a) > 1e-4) | (a == 0)) & (np.abs(b) < 5)
    # Elsewhere NumPy loses digits, overflows or leaves the standard, and the kernels do not.
    trusted = {
        "sign": ~(np.isnan(a) & np.isinf(a)),
        "pow": moderate,
        "exp2": ~np.isfinite(a) | (np.abs(a) < 1e3),
        "log1p": ~(np.abs(a) < 0.1),
        "expm1": ~np.isfinite(a) | (a.real < 80),
    }
    for name, actual, expected in on_both(a, b, unary, binary, gpu):
        kept = trusted.get(name, np.ones(a.shape, bool))
        actual, expected = actual.numpy()[kept], expected[kept]
        if expected.dtype.kind == "b":
            np.testing.assert_array_equal(actual, expected, name)
            continue
        assert_complex_close(actual, expected, a[kept], name)
        if name in unary and name not in ("sign", "expm1"):
            for part in (np.real, np.imag):
                assert_same_zeros(*(part(x)[finite[kept]] for x in (actual, expected)), name)


@pytest.mark.parametrize(
    ("z", "expected"),
    [
        (complex(np.inf, 0), complex(np.inf, 0)),
        (complex(-np.inf, np.inf), complex(-1, 0)),
        (complex(-np.inf, np.nan), complex(-1, 0)),
        (complex(np.nan, 0), complex(np.nan, 0)),
        (complex(1e-10, 1e-10), complex(1e-10, 1e-10)),
    ],
)
def test_complex_expm1_has_the_standards_special_cases(z, expected, bank):
    result = ka.expm1(ka.asarray([z], "complex64", device=bank)).numpy()[0]
    np.testing.assert_allclose([result.real, result.imag], [expected.real, expected.imag], 1e-6)


def test_nextafter_of_every_float16(gpu):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    for target in (np.inf, -np.inf, 0.0):
        with np.errstate(all="ignore"):
            expected = np.nextafter(values, target)
        assert_matches(ka.nextafter(ka.asarray(values, device=gpu), target), expected, 0)


@Fused
def cast_to_all(x, *, dtypes):
    return tuple(x.astype(dtype) for dtype in dtypes)


@pytest.mark.parametrize("source", DTYPES)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_casts(source, gpu):
    if not holds(gpu, source):
        pytest.skip("no float64")
    targets = tuple(dtype for dtype in DTYPES if holds(gpu, dtype))
    values = complex_edges(source) if source.startswith("complex") else edges(source)
    results = cast_to_all(ka.asarray(values, device=gpu), dtypes=targets)
    for target, result in zip(targets, results, strict=True):
        kept = np.ones(values.shape, bool)
        if values.dtype.kind in "fc" and np.dtype(target).kind in "iu":
            # C and NumPy both leave a float that does not fit undefined.
            kept = (values.real > np.iinfo(target).min - 1.0) & (np.abs(values.real) < 100)
        np.testing.assert_array_equal(result.numpy()[kept], values.astype(target)[kept], target)


def test_integers_compare_exactly_across_signedness_and_range(bank):
    signed = ka.asarray([-1, 2**63 - 1, 5], "int64", device=bank)
    unsigned = ka.asarray([2**64 - 1, 2**63, 5], "uint64", device=bank)
    assert (signed < unsigned).tolist() == [True, True, False]
    small = ka.asarray([0, 255], "uint8", device=bank)
    assert (small < 1000).tolist() == (small > -1).tolist() == [True, True]
    assert small.clip(-5, 1000).tolist() == [0, 255]
    with pytest.raises(OverflowError):
        small + 1000


def test_negative_integer_power_is_refused(bank):
    with pytest.raises(ValueError, match="astype"):
        ka.arange(3, device=bank) ** -1


def test_clip_passes_nan_on_and_a_bound_keeps_the_whole_gradient(bank):
    x = ka.asarray([np.nan, -3, -1, 0, 1, 3], "float32", device=bank, requires_grad=True)
    clipped = x.clip(-1, 1)
    clipped[1:].sum().backward()
    np.testing.assert_array_equal(clipped.numpy(), [np.nan, -1, -1, 0, 1, 1])
    assert x.grad.tolist() == [0, 0, 1, 1, 1, 0]
    assert np.isnan(x.detach().clip(np.nan, 1).numpy()).all()


@pytest.mark.parametrize(
    "name",
    [
        "fmax",
        "fmin",
        "fmod",
        "heaviside",
        "isclose",
        "nan_to_num",
        "isposinf",
        "isneginf",
        "angle",
        "round",
    ],
)
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_composed_functions_at_the_edges(name, dtype):
    values = pairs(edges(dtype))[: 2 if name.startswith(("f", "h", "isc")) else 1]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(*values)
    assert_matches(getattr(ka, name)(*values), expected, 0)
