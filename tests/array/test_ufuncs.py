"""Ufuncs as objects: their options and methods, against NumPy's."""

import copy
import inspect
import pickle
import warnings

import numpy as np
import pytest
from array_helpers import assert_gradients, assert_like_numpy, assert_matches, sample
from capture_helpers import QUICK

import kelparray as ka

ALL = sorted({f.__name__ for f in vars(np).values() if isinstance(f, np.ufunc)} - {"isnat"})
ELEMENTWISE = [name for name in ALL if getattr(np, name).signature is None]
UPDATING = [name for name in ELEMENTWISE if getattr(np, name).nout == 1]
FOLDING = [name for name in UPDATING if getattr(np, name).nin == 2 and name != "ldexp"]
AT_ONCE = [
    *("add", "multiply", "maximum", "minimum", "fmax", "fmin", "gcd", "lcm", "hypot", "logaddexp"),
    *("logaddexp2", "bitwise_and", "bitwise_or", "bitwise_xor", "logical_and", "logical_or"),
    *("logical_xor", "subtract"),
]
NEW = [
    "bitwise_count",
    "fix",
    "float_power",
    "frexp",
    "gcd",
    "lcm",
    "ldexp",
    "logaddexp2",
    "modf",
    "spacing",
]
KINDS = ["bool", "int8", "uint32", "float32", "complex64"]
MASK = sample((5, 3), bool, 3)


@pytest.fixture(autouse=True)
def quiet_numpy():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def like_numpy(function, *bases, device=QUICK, steps=64):
    note = f"{inspect.getsource(function).strip()} of {[(x.dtype.name, x.shape) for x in bases]}"
    assert_like_numpy(function, bases, device, steps, note)


def updated(xp, name, x, *arguments):
    x = x.copy() if xp is np or not x.requires_grad else x * 1
    getattr(xp, name).at(x, *arguments)
    return x


def with_lists(function, *bases):
    """As `like_numpy`, for a call whose lists are uploaded."""
    arrays = [ka.array(base, device=QUICK) for base in bases]
    try:
        expected = function(np, *bases)
    except TypeError:
        with pytest.raises(TypeError):
            function(ka, *arrays)
        return
    with ka.track() as counts:
        actual = function(ka, *arrays)
    assert (counts.downloads, counts.waits) == (0, 0)
    assert_matches(actual, expected, 64, note=f"{inspect.getsource(function)} {bases[0].dtype}")


@pytest.mark.parametrize("name", ALL)
def test_attributes_and_pickles(name):
    ours, theirs = getattr(ka, name), getattr(np, name)
    assert isinstance(ours, ka.ufunc) and getattr(ka, ours.__name__) is ours
    for attribute in ("nin", "nout", "nargs", "identity", "signature"):
        assert getattr(ours, attribute) == getattr(theirs, attribute)
    assert ours.types and set(ours.types) <= set(theirs.types)
    assert pickle.loads(pickle.dumps(ours)) is ours is copy.deepcopy(ours)
    assert ours.__doc__ != ka.ufunc.__doc__ and "dtype" in inspect.signature(ours).parameters


@pytest.mark.parametrize(
    "module, name",
    [
        ("_ops.elementwise.standard", "tanh"),
        ("_array.numpy_elementwise", "divmod"),
        ("_ops.products.matrix", "matmul"),
        ("_ops.products.general", "vecdot"),
        ("_ops.repeating", "pad"),
    ],
)
def test_released_pickles_find_the_function(module, name):
    assert pickle.loads(f"ckelparray.{module}\n{name}\n.".encode()) is getattr(ka, name)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_options_of_a_call(name):
    nin, nout = getattr(np, name).nin, getattr(np, name).nout

    def into(xp, mask, *xs, dtype="f8", **options):
        out = tuple(xp.full_like(mask, 7, dtype) for _ in range(nout))
        got = getattr(xp, name)(*xs, out=out, where=mask, **options)
        assert all(a is b for a, b in zip(got if nout > 1 else [got], out, strict=True))
        return got

    for kind in ("int16", "float32"):
        xs = [
            sample((5, 3)[i:], kind, i, 0.1, 0.9) + np.dtype(kind).type(kind == "int16")
            for i in range(nin)
        ]
        for dtype in ("f8", "i4"):
            like_numpy(lambda xp, *xs, d=dtype: getattr(xp, name)(*xs, dtype=d), *xs)
        like_numpy(lambda xp, *xs: getattr(xp, name)(*xs, casting="no"), *xs)
        like_numpy(lambda xp, *xs: into(xp, *xs, dtype="f4"), MASK, *xs)
        like_numpy(lambda xp, *xs: into(xp, *xs, dtype="i2"), MASK, *xs)
        like_numpy(lambda xp, *xs: into(xp, *xs, dtype="?", casting="unsafe"), MASK, *xs)


def test_numbers_orders_and_destinations():
    x, n = sample((5, 3), "f4"), sample((5, 3), "i1")
    like_numpy(lambda xp, x: xp.add(x, 2, casting="no", signature="ff->f"), x)
    like_numpy(lambda xp, n: xp.add(n, 2.5, dtype="i8", casting="unsafe"), n)
    like_numpy(lambda xp, n: xp.less(n, 1000, order="C"), n)
    like_numpy(lambda xp, n: xp.power(n, -1, order="C"), n)
    like_numpy(lambda xp, n: xp.power(n + 1, -1, dtype="f4"), n)
    like_numpy(lambda xp, n: xp.add(n, 1, out=n * 1, where=n), n)
    like_numpy(lambda xp, x: xp.add(x, 1, out=x * 1, where=False), x)
    like_numpy(lambda xp, x: xp.modf(x, x * 0, x * 0), x)
    like_numpy(lambda xp, x: xp.divmod(x, 0.5, out=(None, x * 0)), x)
    like_numpy(lambda xp, x: xp.clip(x, 0, 1, out=x * 2, where=x < 1.5), x)
    like_numpy(lambda xp, x: xp.subtract.outer(x, x[0], dtype="f8"), x)
    for order in "CFAK":
        for view in (x, x.T):
            ours = ka.exp(ka.asarray(view, device=QUICK), order=order)
            assert ours.strides == np.exp(view, order=order).strides


def test_a_call_with_options_is_one_launch(bank):
    x = ka.asarray([0, 1, 4], ka.int32, device=bank)
    out, mask = ka.full(3, -1, ka.float32, device=bank), x > 0
    with ka.track() as counts:
        ka.divide(2, x, out=out, where=mask, dtype=ka.float32)
    assert out.tolist() == [-1, 2, 0.5] and counts.launches == x.is_gpu


def test_what_is_masked_gives_no_nan_gradient():
    x = ka.asarray([0.0, 2.0], requires_grad=True)
    ka.divide(1, x, out=ka.zeros(2), where=x != 0).sum().backward()
    assert x.grad.tolist() == [0, -0.25]


@pytest.mark.parametrize("name", FOLDING)
def test_reduce_and_accumulate(name):
    for kind in KINDS if name in AT_ONCE else ["bool", "int8", "float64"]:
        x = sample((5, 3), kind, 0, 0.5, 1.5)
        for part in (x, x[:1], x[:0]):
            like_numpy(lambda xp, x: getattr(xp, name).reduce(x), part)
            like_numpy(lambda xp, x: getattr(xp, name).reduce(x, 0, initial=2), part)
            like_numpy(lambda xp, x: getattr(xp, name).accumulate(x), part)
        like_numpy(lambda xp, x: getattr(xp, name).reduce(x, None, keepdims=True), x)
        like_numpy(lambda xp, x: getattr(xp, name).reduce(x[0, 0, ...]), x)
        # Along the last axis, NumPy's vector loops for power and arctan2 skip elements.
        like_numpy(lambda xp, x: getattr(xp, name).reduce(x, 0, "f8"), x.real)
        like_numpy(lambda xp, x, m: getattr(xp, name).reduce(x, where=m), x, MASK)
        like_numpy(lambda xp, x, m: getattr(xp, name).reduce(x, 0, initial=1, where=m), x, MASK)
        like_numpy(lambda xp, x: getattr(xp, name).accumulate(x, -1), x)
        like_numpy(lambda xp, x: getattr(xp, name).reduce(x.T, -1), x)
        like_numpy(lambda xp, x: getattr(xp, name).accumulate(x[0, 0, ...]), x)


@pytest.mark.parametrize("name", AT_ONCE)
def test_reduceat(name):
    rng = np.random.default_rng(0)
    for kind in KINDS:
        for length in (1, 8, 21):
            x, starts = sample((2, length), kind, 0, 0.5, 1.5), rng.integers(0, length, 6)
            like_numpy(lambda xp, x, i: getattr(xp, name).reduceat(x, i, 1), x, starts)
            with_lists(lambda xp, x, i=starts: getattr(xp, name).reduceat(x.T, sorted(i)), x)


@pytest.mark.parametrize("name", UPDATING)
def test_at(name):
    more = getattr(np, name).nin - 1
    index = np.array([1, -4, 3, 1, 0, 3, 1])
    for kind in ("bool", "int32", "float64"):
        x, values = sample((5, 3), kind, 0, 0.1, 0.9), [sample((7, 3), kind, 1, 0.5, 1.5)] * more
        try:
            if getattr(np, name)(x[0], *[v[0] for v in values]).dtype not in (kind, bool):
                continue  # NaN may be cast to an integer.
        except TypeError:
            with pytest.raises(TypeError):
                updated(ka, name, ka.asarray(x), index, *values)
            continue
        like_numpy(lambda xp, x, i, *v: updated(xp, name, x, i, *v), x, index, *values)
        like_numpy(
            lambda xp, x, i, *v: updated(xp, name, x.T, (..., i), *[u.T for u in v]),
            x,
            index,
            *values,
        )
        like_numpy(lambda xp, x, *v: updated(xp, name, x, 2, *[u[0] for u in v]), x, *values)
        key = index.tolist(), [0, 0, 2, 0, 1, 2, 1]
        with_lists(
            lambda xp, x, *v, k=key: updated(xp, name, x, k, *[u[:, 0] for u in v]), x, *values
        )


def test_at_with_masks_numbers_and_other_kinds():
    x, index = sample((5, 3), "i4"), np.array([1, 1, 4, 1])
    like_numpy(lambda xp, x, m: updated(xp, "multiply", x, m, 3), x, MASK)
    like_numpy(lambda xp, x, i: updated(xp, "multiply", x, i, 1.5), x, index)
    like_numpy(lambda xp, x, i: updated(xp, "add", x, i, -0.5), x, index)
    like_numpy(lambda xp, x, i: updated(xp, "maximum", x, i[:0], 9), x, index)
    like_numpy(
        lambda xp, x, i: updated(xp, "multiply", x, i, i[:, None].astype("i1") * 30), x, index
    )
    nans = np.array([1, np.nan, 2, 5], "f4")
    for name in ("maximum", "minimum", "fmax"):
        like_numpy(lambda xp, v, i, n=name: updated(xp, n, xp.zeros_like(v), i % 4, v), nans, index)
        like_numpy(lambda xp, v, n=name: getattr(xp, n).accumulate(v), nans)


def test_bad_calls_say_what_is_wrong_and_change_nothing():
    x = ka.ones(5000, device=QUICK)
    for call, kind, text in [
        (lambda: ka.divide.reduce(x), TypeError, "5000 steps"),
        (lambda: ka.power.accumulate(x), TypeError, "5000 steps"),
        (lambda: ka.divide.reduceat(x, [0]), TypeError, "not supported"),
        (lambda: ka.sin.reduce(x), ValueError, "two operands"),
        (lambda: ka.matmul.at(x, 0, x), TypeError, "no at"),
        (lambda: ka.add.at(x, [0]), ValueError, "needs a second"),
        (lambda: ka.add.at([1], [0], 1), TypeError, "writes to an array"),
        (lambda: ka.maximum.at(x, [0, 5000], 9), IndexError, "5000"),
        (lambda: ka.maximum.at(x, [0, 1], x[:3]), ValueError, "broadcast"),
        (lambda: ka.add.reduceat(x, [-1]), IndexError, "-1"),
        (lambda: ka.add.reduceat(x, ka.asarray([5000], like=x)).numpy(), IndexError, "bounds"),
        (lambda: ka.add(x, x, color=1), TypeError, "color"),
        (lambda: ka.add(x, x, order="Z"), ValueError, "order"),
        (lambda: ka.ufunc(), TypeError, "fused"),
    ]:
        with pytest.raises(kind, match=text):
            call()
    assert x.tolist() == [1] * 5000


def test_a_result_is_never_a_view_of_its_operand():
    x = ka.ones((1, 2))
    for name in ("divide", "fmax", "hypot", "subtract", "maximum"):
        for result in (getattr(ka, name).reduce(x), getattr(ka, name).accumulate(x)):
            result[...] = 5
    assert x.tolist() == [[1, 1]]


@pytest.mark.parametrize("name", ["add", "multiply", "maximum", "logaddexp", "subtract", "divide"])
def test_gradients_of_methods(name):
    x, v = sample((5, 2), "f8", 0, 0.5, 1.5), sample((4, 2), "f8", 1, 0.5, 1.5)
    assert_gradients(lambda xp, x: getattr(xp, name).reduce(x), [x], "cpu")
    assert_gradients(lambda xp, x: getattr(xp, name).accumulate(x), [x], "cpu")
    assert_gradients(lambda xp, x, v: updated(xp, name, x, [1, 3, 1, 1], v), [x, v], "cpu")
    assert_gradients(lambda xp, x, v: updated(xp, name, x, slice(4), v), [x, v], "cpu")
    if name != "divide":
        assert_gradients(lambda xp, x: getattr(xp, name).reduceat(x, [0, 4, 1]), [x], "cpu")


def extremes(dtype):
    if np.dtype(dtype).kind in "iu":
        top, bottom = np.iinfo(dtype).max, np.iinfo(dtype).min
        return np.array([0, 1, 12, 18, 35, top, top - 1, bottom, bottom + 2, bottom // 2], dtype)
    limits = np.finfo(dtype)
    sizes = [0, limits.tiny * 2**12, 0.3, 1, 2, 7.75, limits.max, np.inf, np.nan]
    return np.array([*sizes, *np.negative(sizes)], dtype)


@pytest.mark.parametrize("name", NEW)
def test_the_new_functions_in_every_dtype(name):
    nin = getattr(getattr(np, name), "nin", 1)
    for dtype in ("?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "c8"):
        x = sample(4, dtype) if dtype in ("?", "c8") else extremes(dtype)
        like_numpy(lambda xp, x: getattr(xp, name)(*[x[:, None], x][:nin]), x)
    if name in ("float_power", "frexp", "logaddexp2", "modf"):
        bases = [sample(4, "f8", i, 0.3, 3) for i in range(nin)]
        first = (lambda r: r[0]) if name == "frexp" else (lambda r: r)
        assert_gradients(lambda xp, *xs: first(getattr(xp, name)(*xs)), bases, "cpu")


def test_the_new_functions_on_kernels(device):
    def floats(xp, x, n):
        return *xp.frexp(x), *xp.modf(x), xp.spacing(x), xp.ldexp(x, n), xp.logaddexp2(x, x * 0.5)

    def integers(xp, a, b):
        return xp.gcd(a, b), xp.lcm(a, b), xp.bitwise_count(a)

    for dtype in ("f2", "f4"):
        x = extremes(dtype)
        n = np.resize([0, 3, -2, 2**40, -(2**40)], len(x))
        ours = ka.fused(lambda x, n: floats(ka, x, n))(
            *(ka.asarray(v, device=device) for v in (x, n))
        )
        assert_matches(ours, floats(np, x, n), 4, absolute=False)
        assert np.array_equal(np.signbit(ours[2].numpy()[:-1]), np.signbit(np.modf(x)[0][:-1]))
    for dtype in ("i1", "i8"):
        a, b = (v.ravel() for v in np.meshgrid(extremes(dtype), extremes(dtype)))
        ours = ka.fused(lambda a, b: integers(ka, a, b))(
            *(ka.asarray(v, device=device) for v in (a, b))
        )
        assert_matches(ours, integers(np, a, b))


@pytest.mark.large
def test_methods_on_kernels(device):
    x, index = sample(37, "f4"), sample(37, "i8")
    x[20] = np.nan
    like_numpy(lambda xp, x: xp.maximum.accumulate(x), x, device=device)
    like_numpy(lambda xp, x: xp.logical_or.accumulate(x > 1), x, device=device)
    like_numpy(lambda xp, x, i: xp.add.reduceat(x, i), x[:6].copy(), index, device=device)
    like_numpy(lambda xp, x, i: updated(xp, "minimum", x, i, x), x, index, device=device)


@pytest.mark.skipif(not hasattr(np, "matvec"), reason="added in NumPy 2.2")
def test_products():
    a, v = sample((2, 4, 3), "c8"), sample((2, 3), "f4")
    like_numpy(lambda xp, a, v: xp.matvec(a, v), a, v)
    like_numpy(lambda xp, a, v: xp.matvec(v[0], v), a, v)
    like_numpy(lambda xp, a: xp.vecmat(a[..., 0], a), a)
    like_numpy(lambda xp, v: xp.matmul(v, v.T, dtype="f8", order="F"), v)
    like_numpy(lambda xp, v: xp.matmul(v, v.T, xp.zeros_like(v[:, :2], "i4"), casting="unsafe"), v)
    like_numpy(lambda xp, a: xp.matmul(a, a, axes=[(0, 1), (1, 0), (2, 0)]), a)
    like_numpy(lambda xp, a: xp.vecdot(a, a, axis=1, keepdims=True), a)
    like_numpy(lambda xp, a: xp.vecdot(a, a, keepdims=True), a)
    assert_gradients(lambda xp, a, v: xp.matvec(a, v), [a.real, v], "cpu")


def test_inside_fused_and_capture():
    @ka.fused
    def chain(a, b):
        return ka.add(ka.gcd(a, b), ka.divide(a, b, where=b != 0, dtype=ka.float32))

    def step(f, x, index):
        y = f(x, [1, 2, 3, 4], dtype=ka.float32)
        f.at(y, index, 2.0)
        ka.divide.at(y, [0, 0], 2.0)
        return (
            f.accumulate(y) + f.reduceat(y, index) + ka.hypot.reduce(y) + chain(index, index[::-1])
        )

    captured = ka.capture(step)
    for seed, f in enumerate([ka.multiply] * 3 + [ka.maximum] * 3):
        x = ka.asarray(sample(4, "f4", seed), device=QUICK)
        index = ka.asarray(sample(4, "i4", seed) % 4, device=QUICK)
        with ka.track() as counts:
            result = captured(f, x, index)
        assert_matches(result, step(f, x, index).numpy())
        assert counts.uploads == 0 or seed % 3 == 0
