"""Corners of NumPy's everyday names: a wider `out`, `x.flat`, 0-d parameters and host indices."""

from fractions import Fraction

import numpy as np
import pytest
from array_helpers import assert_gradients, assert_like_numpy, assert_matches
from capture_helpers import QUICK, counted

import kelparray as ka

HALVES, SINGLES = np.float16([6e4, 6e4]), np.float32([1e8, 1, 1])
BYTES, LONGS = np.uint8([1, 2, 4]), np.array([2**62, 4])


def there(values, **options):
    return ka.asarray(np.array(values), device=QUICK, **options)


@pytest.mark.parametrize(
    ("call", "values", "dtype"),
    [
        (lambda xp, x, out: xp.sum(x, out=out), HALVES, "f4"),
        (lambda xp, x, out: xp.sum(x, out=out, initial=1, where=x > 0), HALVES, "f4"),
        (lambda xp, x, out: xp.sum(x, out=out), np.uint64([2**60 + 1, 0]), "u8"),
        (lambda xp, x, out: xp.nansum(x, out=out), HALVES, "f4"),
        (lambda xp, x, out: xp.trace(xp.diag(x), out=out), HALVES, "f4"),
        (lambda xp, x, out: xp.einsum("i->", x, out=out), np.int8([100, 100]), "i8"),
        (lambda xp, x, out: xp.prod(x, out=out), LONGS, "f8"),
        (lambda xp, x, out: xp.prod(x, out=out), LONGS, "f4"),
        (lambda xp, x, out: xp.nanprod(x, out=out, initial=2), LONGS, "f8"),
        (lambda xp, x, out: xp.mean(x, out=out), SINGLES[:2], "f8"),
        (lambda xp, x, out: xp.nanmean(x, out=out), SINGLES[:2], "f8"),
        (lambda xp, x, out: xp.median(x, out=out), SINGLES[:2], "f8"),
        (lambda xp, x, out: xp.var(x, out=out), np.float16([1, -1, 0]), "f8"),
        (lambda xp, x, out: xp.nanstd(x, out=out), np.float16([1, -1, 0]), "f8"),
        (lambda xp, x, out: xp.ptp(x, out=out), np.int8([-100, 100]), "i8"),
        (lambda xp, x, out: xp.max(x, out=out, initial=4.5), BYTES, "f8"),
        (lambda xp, x, out: xp.add.reduce(x, out=out), HALVES, "f4"),
        (lambda xp, x, out: xp.subtract.reduce(x, out=out), BYTES, "i8"),
        (lambda xp, x, out: xp.divide.reduce(x, out=out), np.float32([1, 3]), "f8"),
        (lambda xp, x, out: xp.logical_or.reduce(x, out=out), BYTES, "f8"),
        (lambda xp, x, out: xp.subtract.accumulate(x, out=out), BYTES, "i8"),
        (lambda xp, x, out: xp.multiply.accumulate(x, out=out), LONGS, "f8"),
        (lambda xp, x, out: xp.add.accumulate(x, out=out), SINGLES, "f8"),
        (lambda xp, x, out: xp.add.reduceat(x, [0], out=out), SINGLES, "f8"),
        (lambda xp, x, out: xp.cumsum(x, out=out), np.array([0.6, 0.6]), "i8"),
        (lambda xp, x, out: xp.cumsum(x, out=out), np.array([1e8 + 1, 1, -1e8]), "f4"),
    ],
)
def test_a_reduction_computes_in_a_dtype_that_holds_its_out(call, values, dtype):
    with np.errstate(all="ignore"):
        shape = np.shape(call(np, values, None))
    out = ka.zeros(shape, dtype, device=QUICK)
    assert call(ka, there(values), out) is out
    assert_matches(out, call(np, values, np.zeros(shape, dtype)), 2, absolute=False)


def test_a_wider_out_on_a_device(bank):
    out = ka.zeros((), ka.float32, device=bank)
    assert ka.sum(ka.asarray(HALVES, device=bank), out=out).item() == 120000


def _assigned(xp, x, through_flat):
    y = xp.zeros_like(x.ravel())
    (y.flat if through_flat else y)[:] = x.flat
    return y


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: [f(x.flat) for f in (xp.sum, xp.mean, xp.exp, xp.sort, xp.unique)],
        lambda xp, x: [np.sum(x.flat), np.exp(x.flat), np.add.reduce(x.flat)],
        lambda xp, x: xp.histogram(x.flat, 2),
        lambda xp, x: [xp.concatenate([x.flat, x.flat]), xp.array([x.flat]), xp.r_[x.flat, 0]],
        lambda xp, x: [x.ravel() + x.flat, x.flat * x.ravel(), xp.isin(x, x[0].flat)],
        lambda xp, x: [xp.add(x.flat, [1] * 6, dtype="f4"), xp.linspace(x.flat, 9, 3)],
        lambda xp, x: [x.ravel()[x.flat], xp.take(x, x.flat), xp.percentile(x, x.flat)],
        lambda xp, x: [_assigned(xp, x, False), _assigned(xp, x, True)],
    ],
)
def test_flat_is_an_operand_where_its_array_lives(call):
    values = np.array([[3, 0], [1, 5], [2, 2]])
    x = there(values).T
    with ka.track() as counts:
        results = call(ka, x)
    assert counts.downloads == 0
    assert {result.device for result in results} == {x.device}
    assert_matches(results, call(np, values.T))


def test_flat_has_a_gradient_and_can_be_drawn_from_and_compared():
    x = there([[1.0, 2.0]], requires_grad=True)
    ka.sum(ka.square(x.flat)).backward()
    ka.testing.assert_array_equal(x.grad.flat, [2, 4])
    with ka.no_transfers():
        for draw in (ka.random.permutation, ka.random.choice, ka.random.normal):
            assert draw(x.grad.flat).device == x.device


def test_flat_is_refused_as_a_destination():
    x = there([[1, 2], [3, 4]]).T
    for write in (
        lambda: np.copyto(x.flat, 0),
        lambda: np.negative(x.flat, out=x.flat),
        lambda: np.add.at(x.flat, [0], 1),
        lambda: ka.add_at(x.flat, [0], 1),
    ):
        with pytest.raises(TypeError, match="flat"):
            write()


def _numerically(function, t, step=1e-6):
    return np.sum(function(np, t + step) - function(np, t - step)) / (2 * step)


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, t: xp.kaiser(5, t),
        lambda xp, t: xp.interp(xp.add(t * 0, [0.1, 7.7]), [0, 1, 5], [1, 4, 2], period=t),
        lambda xp, t: xp.unwrap(xp.add(t * 0, [0, 2, 7.5]), period=t),
        lambda xp, t: xp.mgrid[t:5:1],
        lambda xp, t: xp.r_[t:5, 1],
        lambda xp, t: xp.geomspace(t, 9, 4),
    ],
)
def test_a_parameter_in_an_array_stays_there_and_gets_its_gradient(call):
    t = there(2.3, requires_grad=True)
    with ka.track() as counts:
        result = call(ka, t)
        result.sum().backward()
    assert counts.downloads == 0
    assert_matches(result, call(np, 2.3), 64)
    assert t.grad.item() == pytest.approx(_numerically(call, 2.3), rel=1e-6)


def test_parameters_in_arrays_are_checked_and_not_downloaded():
    values = np.array([1.0, 2, 4, 9])
    for call in (
        lambda xp, x, n: xp.cov(x, ddof=n),
        lambda xp, x, n: xp.cov(x, ddof=n, aweights=x),
        lambda xp, x, n: xp.histogram(x, n),
    ):
        assert_like_numpy(call, [values, np.array(2)], QUICK)
    x = there(values)
    with pytest.raises(ValueError, match="period must not be zero"):
        ka.interp(x, x, x, period=x[0] * 0).numpy()
    with pytest.raises(ValueError, match="ddof must be an integer"):
        ka.cov(x, ddof=x[0] / 2).numpy()
    with pytest.raises(NotImplementedError, match="end_values has no gradient"):
        ka.pad([1.0], 1, "linear_ramp", end_values=ka.ones((), requires_grad=True))


def test_evenly_spaced_coordinates_have_their_gradient():
    t = there([0.0, 1, 2, 3], requires_grad=True)
    ka.gradient(there([0.0, 1, 4, 9]), t)[1].backward()
    assert t.grad.tolist() == [0, 2, -2, 0]
    assert_gradients(
        lambda xp, f, t: xp.gradient(f, t), [np.array([1.0, 5, 2, 3]), t.numpy()], QUICK
    )
    gaps = np.array([0, 1, np.nan, 9, 1e30, 4])
    assert_like_numpy(lambda xp, f, t: xp.gradient(f, t), [gaps, np.arange(6.0)], QUICK)


def test_the_writes_that_numpy_refuses_and_we_have_always_allowed():
    x, m = there([1, 2]), there([[1, 2], [3, 4]])
    ka.broadcast_to(x, (2, 2))[0, 0] = 9
    ka.diag(m)[...] = 0
    assert (x.tolist(), m.tolist()) == ([9, 2], [[0, 2], [3, 0]])


def test_polyfit_and_polymul_replay():
    def both(xp, x, y):
        return [*xp.polyfit(x, y, 1, cov=True), xp.polymul(x, y)]

    fit, product = ka.capture(lambda x, y: ka.polyfit(x, y, 1)), ka.capture(ka.polymul)
    captured, runs = counted(lambda x, y: both(ka, x, y))
    for seed in range(3):
        x, y = np.random.default_rng(seed).normal(size=(2, 5))
        pair = there(x), there(y)
        assert_matches(captured(*pair), both(np, x, y), 256)
        assert_matches([fit(*pair), product(*pair)], both(np, x, y)[::2], 256)
    assert len(runs) == 1
    with pytest.raises(ValueError, match="leading zeros"):
        product(there(x * [0, 1, 1, 1, 1]), there(y)).numpy()
    with pytest.raises(np.linalg.LinAlgError, match="full rank"):
        fit(there(np.ones(5)), there(y)).numpy()


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: xp.geomspace(x[0], 1000, 4),
        lambda xp, x: xp.geomspace(-x, -8, 3, endpoint=False, axis=1),
        lambda xp, x: [xp.geomspace(x[0] * 1j, 8, n) for n in (0, 1, 5)],
        lambda xp, x: xp.geomspace(x[0] * 0, 8, 3).tolist(),
        lambda xp, x: xp.polydiv(x, x[1:3]),
        lambda xp, x: xp.polydiv(xp.convolve(x, x[:3]), x[:3]),
        lambda xp, x: xp.polydiv(x[:2], x),
        lambda xp, x: xp.polydiv(x.astype("f4"), x[:1].astype("f4")),
    ],
)
def test_geomspace_and_polydiv(call):
    assert_like_numpy(call, [np.array([2, 5, 3, 7])], QUICK, 64)


def test_ndenumerate_and_random_integers():
    m = np.arange(6).reshape(2, 3)
    assert [(i, x.item()) for i, x in ka.ndenumerate(there(m).T)] == list(np.ndenumerate(m.T))
    ka.manual_seed(0)
    for source in (ka.random, ka.random.RandomState(0)):
        assert set(source.random_integers(3, size=99).tolist()) == {1, 2, 3}
        assert set(source.random_integers(-1, 0, 99).tolist()) == {-1, 0}


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, m: m[xp.ix_([0, 1])],
        lambda xp, m: m[xp.triu_indices(2)],
        lambda xp, m: m[:, xp.r_[0, 1:3]],
        lambda xp, m: m[xp.asarray([True, False, True])],
        lambda xp, m: xp.take(m, xp.asarray([9, 1]), mode="wrap"),
        lambda xp, m: xp.take_along_axis(m, xp.asarray([[2], [0], [1]]), 1),
        lambda xp, m: xp.delete(m, xp.asarray([0, 2, 5])),
        lambda xp, m: xp.add.reduceat(m, xp.asarray([0, 2])),
    ],
)
def test_our_index_on_the_host_is_uploaded_and_counted(call):
    values = np.arange(9).reshape(3, 3)
    m = there(values)
    with ka.track() as counts:
        result = call(ka, m)
    assert counts.uploads and not counts.downloads and result.device == m.device
    assert_matches(result, call(np, values))


def test_our_index_on_the_host_is_checked_at_once_and_not_kept():
    x, index = there([1.0, 2, 3], requires_grad=True), ka.asarray([0, 0])
    with pytest.raises(IndexError, match="Index 3 is out of bounds"):
        x[index + 3]
    picked = x[index]
    index[:] = 2
    picked.sum().backward()
    assert x.grad.tolist() == [2, 0, 0]


@pytest.mark.filterwarnings("ignore:.*host array")
def test_a_captured_call_sees_a_change_to_an_index_on_the_host():
    x, index = there([1, 2, 3]), ka.asarray([0])
    pick = ka.capture(lambda x: x[index])
    for i in range(3):
        index[0] = i
        assert pick(x).tolist() == [i + 1]


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("histogram", lambda x: ka.histogram(x, np.linspace(0, 4, 3))),
        ("isin", lambda x: np.isin(x, np.array([1]))),
        ("polyval", lambda x: ka.polyval(np.array([1.0, 2]), x)),
        ("lexsort", lambda x: ka.lexsort((x, np.arange(4)))),
        ("vecdot", lambda x: ka.vecdot(x, np.arange(4))),
        ("add", lambda x: x + np.arange(4)),
        ("add.accumulate", lambda x: ka.add.accumulate(x * 1j, out=x)),
        ("isclose", lambda x: ka.isclose(x, x[:3])),
    ],
)
def test_an_error_names_the_function_that_was_called(name, call):
    with pytest.raises((ka.ResidencyError, TypeError, ValueError), match=f"^{name}: "):
        call(there([1.0, 2, 3, 4]))


def test_what_numpy_converts_to_numbers_can_be_assigned():
    x = there([1.0, 2, 3, 4])
    x[:2], x[2], x[[3]] = [None, 1], None, [Fraction(1, 2)]
    ka.testing.assert_array_equal(x, [np.nan, 1, np.nan, 0.5])
