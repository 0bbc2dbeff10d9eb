"""The distributions' arguments against NumPy's, and their behaviour on a device."""

import inspect
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kelparray as ka
from kelparray.banks import register_bank
from kelparray.banks._numpy import NumpyBank


class SinglePrecisionBank(NumpyBank):
    has_float64 = False


SINGLE = "random_arguments"
register_bank(SINGLE, lambda: [SinglePrecisionBank()])

# Valid parameters, and the launches that they take as numbers.
SCALARS = {
    "beta": ((0.5, 3.0), 3),
    "binomial": ((90, 0.625), 1),
    "chisquare": ((3.0,), 1),
    "exponential": ((2.0,), 1),
    "f": ((3.0, 9.0), 3),
    "gamma": ((0.75, 2.0), 1),
    "geometric": ((0.25,), 1),
    "gumbel": ((1.0, 2.0), 1),
    "hypergeometric": ((300, 200, 150), 10),
    "laplace": ((1.0, 2.0), 1),
    "logistic": ((1.0, 2.0), 1),
    "lognormal": ((1.0, 0.5), 1),
    "logseries": ((0.875,), 1),
    "negative_binomial": ((9.0, 0.25), 2),
    "noncentral_chisquare": ((3.0, 2.0), 3),
    "noncentral_f": ((3.0, 9.0, 2.0), 5),
    "pareto": ((3.0,), 1),
    "poisson": ((4.0,), 1),
    "power": ((3.0,), 1),
    "rayleigh": ((2.0,), 1),
    "standard_cauchy": ((), 1),
    "standard_exponential": ((), 1),
    "standard_gamma": ((3.0,), 1),
    "standard_t": ((5.0,), 2),
    "triangular": ((-1.0, 0.5, 3.0), 1),
    "vonmises": ((1.0, 2.0), 7),
    "wald": ((2.0, 3.0), 1),
    "weibull": ((1.5,), 1),
    "zipf": ((2.5,), 1),
}
COV = [[2.0, 1.0], [1.0, 3.0]]
VECTORS = {
    "dirichlet": ([0.5, 1.0, 2.0],),
    "multinomial": (90, [0.25, 0.125, 0.625]),
    "multivariate_hypergeometric": ([30, 20, 50], 9),
    "multivariate_normal": ([1.0, 2.0], COV),
}
ARGUMENTS = {name: args for name, (args, _) in SCALARS.items()} | VECTORS


def generator(device="cpu"):
    return ka.random.default_rng(16, device)


def on(device, value):
    whole = np.asarray(value).dtype.kind == "i"
    return ka.asarray(value, np.int64 if whole else np.float32, device=device)


def outcome(rng, name, *args, **options):
    """The exception's type; or the shape, the dtype and whether there is a NaN."""
    try:
        result = getattr(rng, name)(*args, **options)
        result = result.numpy() if isinstance(result, ka.RealArray) else np.asarray(result)
    except (ValueError, TypeError, OverflowError) as error:
        return type(error)
    return result.shape, result.dtype, bool(np.isnan(result).any())


def test_every_name_of_numpys_is_there_with_its_arguments():
    for name in dir(np.random.Generator):
        if name.startswith("_") or name == "bit_generator":
            continue
        ours = inspect.signature(getattr(ka.random.Generator, name)).parameters
        try:
            theirs = inspect.signature(getattr(np.random.Generator, name)).parameters
        except ValueError:  # Older NumPy has no signatures here.
            continue
        assert list(ours)[: len(theirs)] == list(theirs)
        for key in set(theirs) - {"dtype"}:
            assert ours[key].default == theirs[key].default, (name, key)


@pytest.mark.parametrize("name", SCALARS)
def test_shapes_dtypes_and_errors_are_numpys(name):
    valid = ARGUMENTS[name]
    calls = [(valid, size) for size in (None, (), 3, (2, 0), -1, 2.5)]
    for i, value in enumerate(valid):
        others = [[value] * 3, np.full((2, 1), value), [], -1, 0, 1, 2, [value, -1], 1j]
        if isinstance(value, float):
            others.append(math.nan)
        else:
            others += [float(value), np.array([float(value)]), 10**9, 2**70]
        for other in others:
            calls += [((*valid[:i], other, *valid[i + 1 :]), None)]
        calls += [((*valid[:i], [value] * 3, *valid[i + 1 :]), size) for size in [(2, 3), 2]]
    for args, size in calls:
        rng, expected = generator(), outcome(np.random.default_rng(0), name, *args, size=size)
        before = rng.state
        assert outcome(rng, name, *args, size=size) == expected, (args, size)
        assert isinstance(expected, tuple) or rng.state == before


VECTOR_CALLS = [
    *((name, args, {"size": size}) for name, args in VECTORS.items() for size in (None, 0, (2, 3))),
    *(("dirichlet", (alpha,), {}) for alpha in ([], [1, -1], [0, 1], [1, math.nan], [1j])),
    ("multinomial", ([[3], [4]], [[0.5, 0.5]] * 3), {}),
    ("multinomial", ([3, 4], [0.5, 0.5]), {"size": (5, 2)}),
    ("multinomial", ([3, 4], [0.5, 0.5]), {"size": 3}),
    *(("multinomial", (n, [1.0]), {}) for n in (0, 5, -1)),
    *(
        ("multinomial", (5, p), {})
        for p in ([], 1.0, [0.7, 0.7, 0], [0.7, 0.7], [-0.1, 1], [0, 1.1], [math.nan, 0.5])
    ),
    *(
        ("multivariate_hypergeometric", args, {})
        for args in [
            *(([], 0), ([4], 4), ([4, 2], 7), ([4, 2], -1), ([4, -1], 1), ([1.5], 1), ([[1]], 1)),
            *(([4, 2], 1.5), ([6 * 10**8] * 2, 1), ([4, 2], 1, None, "other")),
        ]
    ),
    *(("multivariate_normal", args, {}) for args in [(0, 1), ([0], COV), ([0, 0], [1, 1])]),
    ("multivariate_normal", ([0, 1j], COV), {}),
    ("multivariate_normal", ([0, 0], COV), {"method": "qr"}),
    ("multivariate_normal", ([0, 0], COV), {"check_valid": "yes"}),
    *(
        ("multivariate_normal", ([0, 0], [[1, 2], [2, 1]]), {"check_valid": how, "method": method})
        for how in ("raise", "ignore")
        for method in ("svd", "eigh", "cholesky")
    ),
    ("multivariate_normal", ([0, 0], [[1, 0.5], [0, 1]]), {"check_valid": "raise"}),
    ("permuted", ([[1, 2, 3]],), {"axis": -1}),
    ("permuted", ([[1, 2, 3]],), {"axis": 2}),
    ("permuted", ([],), {}),
    ("standard_gamma", (2, 3, np.float32), {}),
    ("standard_gamma", (2, 3, np.int32), {}),
    ("standard_exponential", (3, np.float32, "inv"), {}),
]


@pytest.mark.parametrize(("name", "args", "options"), VECTOR_CALLS)
def test_other_calls_are_numpys(name, args, options):
    expected = outcome(np.random.default_rng(0), name, *args, **options)
    assert outcome(generator(), name, *args, **options) == expected


@pytest.mark.parametrize("name", ARGUMENTS)
def test_numbers_arrays_and_functions_give_the_same_draws(name):
    args = ARGUMENTS[name]
    rng = generator(SINGLE)
    expected, after = getattr(rng, name)(*args, size=200).numpy(), rng.state
    rng = generator(None if args else SINGLE)
    arrays = [on(SINGLE, value) for value in args]
    if name == "multivariate_hypergeometric":
        arrays[1] = args[1]
    found = getattr(rng, name)(*arrays, size=200)
    assert_allclose(found.numpy(), expected, rtol=1e-5, atol=1e-5)
    assert (found.dtype, rng.state) == (expected.dtype, after)
    if hasattr(np.random, name):
        before = ka.random.get_state()
        ka.random.set_state(generator().state)
        found = getattr(ka.random, name)(*args, size=200, device=SINGLE)
        ka.random.set_state(before)
        assert_array_equal(found.numpy(), expected, strict=True)


@pytest.mark.parametrize("name", SCALARS)
def test_launches(name):
    args, launches = SCALARS[name]
    with ka.no_transfers(), ka.track() as counts:
        getattr(generator(SINGLE), name)(*args, size=5)
    assert counts.launches == launches


def test_launches_grow_as_the_logarithm_of_the_outcomes():
    p = ka.full(1000, 1e-3, np.float32, device=SINGLE)
    with ka.no_transfers(), ka.track() as counts:
        draws = generator(SINGLE).multinomial(10**6, p, 3)
    assert counts.launches < 90
    assert draws.sum(1).tolist() == [10**6] * 3
    assert 800 < draws.min().item() < draws.max().item() < 1200


@pytest.mark.parametrize("name", ARGUMENTS)
def test_each_replay_draws_what_an_eager_call_would(name):
    ours, eager = generator(SINGLE), generator(SINGLE)
    args = ARGUMENTS[name]
    if name == "multivariate_normal":
        args = [on(SINGLE, args[0]), args[1]]
    elif name != "multivariate_hypergeometric":
        args = [on(SINGLE, value) for value in args]
    step = ka.capture(lambda *args: getattr(ours, name)(*args, size=50))
    for _ in range(4):
        assert_array_equal(step(*args).numpy(), getattr(eager, name)(*args, size=50).numpy())


def assert_same_draws(found, expected, rtol):
    """Rounding may tip a rejection, or a count, the other way now and then."""
    assert found.dtype == expected.dtype
    close = np.isclose(found.numpy(), expected.numpy(), rtol=rtol, atol=rtol)
    assert close.mean() > 0.995


def check_on_kernels(device, name, dtype=np.float32):
    args = ARGUMENTS[name]
    floats = "dtype" in inspect.signature(getattr(ka.random.Generator, name)).parameters
    options = {"size": 1001} | ({"dtype": dtype} if floats else {})
    found, expected = (getattr(generator(d), name)(*args, **options) for d in (device, "cpu"))
    assert found.device == device
    assert_same_draws(found, expected, 100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("name", ["gamma", "laplace", "geometric"])
def test_kernels_draw_what_the_host_does(family, name):
    check_on_kernels(family, name)


def test_kernels_count_as_the_host_does(family):
    n = [1, 40, 100, 10**9, 10**12, 2**62]
    p = [0.3, 0.5, 0.7, 1e-8, 1 - 1e-10, 0.1]
    found, expected = (generator(d).binomial(n, p, (200, 6)).numpy() for d in (family, "cpu"))
    assert (found == expected)[:, :-1].mean() > 0.995
    assert abs(found - expected)[:, -1].max() < 1e-5 * math.sqrt(0.09 * 2**62)


def test_parameters_on_a_device_raise_by_the_next_read(gpu):
    rng, scale = generator(gpu), on(gpu, [1.0, 2.0])
    step = ka.capture(lambda scale: rng.exponential(scale, dtype=np.float32))
    for draw in (step.__wrapped__, step):
        with ka.no_transfers():
            first, second, _ = draw(scale), draw(scale), draw(scale)
        assert first.tolist() != second.tolist()
        bad = draw(-scale)
        with pytest.raises(ValueError, match="exponential: scale must not be negative"):
            bad.numpy()


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("poisson", ([1.0, math.nan],)),
        ("binomial", ([3, -1], 0.5)),
        ("binomial", (3, [0.5, 1.5])),
        ("negative_binomial", (5.0, [0.5, 1e-20])),
        ("hypergeometric", ([3, 1], 2, 4)),
        ("triangular", (0.0, [0.5, 2.0], 1.0)),
        ("noncentral_chisquare", (1.0, [1.0, -1.0])),
        ("dirichlet", ([1.0, -1.0],)),
        ("multinomial", (3, [0.7, 0.7, 0.0])),
        ("multivariate_hypergeometric", ([1, 2], 4)),
        ("multivariate_normal", ([0.0, 0.0], [[1.0, 2.0], [2.0, 1.0]])),
    ],
)
def test_arrays_are_checked_like_numbers(name, args):
    args = [on(SINGLE, x) if isinstance(x, list) else x for x in args]
    with pytest.raises(ValueError, match=f"{name}: .* must"):
        getattr(generator(SINGLE), name)(*args).numpy()


def test_a_covariance_on_the_host_only_warns():
    for cov in ([[1, 2], [2, 1]], ka.asarray([[1, 2], [2, 1]], device="cpu")):
        with pytest.warns(RuntimeWarning, match="semidefinite"):
            generator().multivariate_normal([0, 0], cov)


def test_what_float32_cannot_do_is_refused():
    for name, args in [
        ("negative_binomial", (1e9, 0.5)),
        ("multinomial", (2**32, [0.5, 0.5])),
        ("beta", (1e-50, 1e-50)),
    ]:
        getattr(generator(), name)(*args)
        with pytest.raises(ValueError, match=name):
            getattr(generator(SINGLE), name)(*args)


SMOOTH = "exponential gumbel laplace logistic lognormal pareto power rayleigh triangular weibull"
GRADIENTS = {name: range(3) for name in SMOOTH.split()} | {"gamma": [1], "vonmises": [0]}


@pytest.mark.parametrize("name", SCALARS)
def test_gradients_are_right_or_refused(name):
    def draw(i, value):
        args = ARGUMENTS[name]
        return getattr(generator(), name)(*args[:i], value, *args[i + 1 :], size=20)

    for i, value in enumerate(ARGUMENTS[name]):
        if isinstance(value, int):
            continue
        x = ka.asarray(value, device="cpu", requires_grad=True)
        if draw(i, value).dtype == np.int64:
            assert_array_equal(draw(i, x).numpy(), draw(i, value).numpy())
        elif i in GRADIENTS.get(name, ()):
            draw(i, x).sum().backward()
            slope = (draw(i, value + 1e-6) - draw(i, value - 1e-6)).sum().item() / 2e-6
            assert x.grad.item() == pytest.approx(slope, rel=1e-6)
        else:
            with pytest.raises(NotImplementedError, match="detach"):
                draw(i, x)


def test_a_multivariate_normal_passes_gradients_to_its_mean():
    mean = ka.zeros(2, device="cpu", requires_grad=True)
    generator().multivariate_normal(mean, COV, 5).sum().backward()
    assert mean.grad.tolist() == [5, 5]


def test_dtypes_round_the_same_draws_and_out_is_filled():
    expected = generator().standard_gamma([1, 2, 3], (5, 3)).numpy()
    for dtype in (np.float16, np.float32):
        out = ka.zeros((3, 5), dtype, device="cpu").T
        assert generator().standard_gamma([1, 2, 3], out=out) is out
        assert_allclose(out.numpy(), expected, rtol=20 * np.finfo(dtype).eps)
    x = ka.arange(50, device="cpu")
    assert generator().permuted(x, out=x) is x
    assert x.tolist() == generator().permutation(50).tolist()


def test_bytes_and_children():
    rng = generator(SINGLE)
    with ka.no_transfers():
        data = rng.bytes(4099)
    assert (len(data), len(set(data)), rng.bytes(0)) == (4099, 256, b"")
    assert data[:5] == generator().bytes(5) != rng.bytes(5)
    family = [*rng.spawn(2), *rng.spawn(2), rng]
    assert len({each.integers(2**62).item() for each in family}) == 5
    assert family[0].random().device == rng.random().device
    assert generator().spawn(2)[1].state == generator().spawn(3)[1].state


def test_older_names():
    old, new = ka.random.RandomState(16, "cpu"), generator()
    start = old.get_state()
    for found, expected in [
        (old.rand(2, 3), new.random((2, 3))),
        (old.randn(4), new.standard_normal(4)),
        (old.randint(2, 9, 5), new.integers(2, 9, 5)),
        (old.random_sample(3), new.random(3)),
        (old.poisson(3, 5), new.poisson(3, 5)),
    ]:
        assert_array_equal(found.numpy(), expected.numpy(), strict=True)
    assert pickle.loads(pickle.dumps(old)).rand(2).tolist() == old.rand(2).tolist()
    old.seed(16)
    assert old.get_state() == start
    old.set_state(new.state)
    assert old.state == new.state
    assert ka.random.random_sample is ka.random.ranf is ka.random.sample is ka.random.random


def test_distributions_load_on_first_use_even_inside_a_capture():
    code = """
import sys, kelparray as ka
assert not {"kelparray.random._generator", "kelparray.linalg"} & set(sys.modules)
step = ka.capture(lambda x: x + ka.random.exponential(size=3, device="cpu"))
assert len({step(ka.zeros(3, device="cpu")).sum().item() for _ in range(4)}) == 4
assert "kelparray.linalg" not in sys.modules
"""
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True)
