"""Each distribution against SciPy's, with fixed seeds. It is in the slow group."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import kelparray as ka
from kelparray.banks import register_bank
from kelparray.banks._numpy import NumpyBank

N = 60_000
UNLIKELY = 1e-4  # There are some 300 tests.
LEVELS = np.array([2e-4, 1e-3, 0.01, *np.linspace(0.05, 0.95, 19), 0.99, 0.999, 1 - 2e-4])


class SinglePrecisionBank(NumpyBank):
    has_float64 = False


register_bank("random_single", lambda: [SinglePrecisionBank()])


@pytest.fixture
def rng():
    """Counts are the same work on any bank, and this one would refuse float64."""
    return ka.random.default_rng(16, "random_single")


def fit(draws, cdf):
    """The p-value of a chi-square test, in bins that single out both tails."""
    edges = np.unique(np.quantile(draws, LEVELS, method="lower"))
    edges = edges[edges < draws.max()]
    if draws.dtype.kind == "f":  # Below the normal range a draw may be flushed to 0.
        edges = edges[abs(edges) > np.finfo(draws.dtype).tiny]
        below = cdf((edges.astype(float) + np.nextafter(edges, np.inf)) / 2)
    else:
        below = cdf(edges)
    observed = np.bincount(np.searchsorted(edges, draws), minlength=len(edges) + 1)
    return stats.chisquare(observed, np.diff([0, *below, 1]) * draws.size).pvalue


def vonmises_cdf(kappa):
    """By quadrature, as SciPy's is an approximation for a large kappa."""
    x = np.linspace(-1, 1, 40_001) * min(math.pi, 9 / math.sqrt(kappa + 1e-9))
    weights = np.cumsum(np.exp(-2 * kappa * np.sin((x[1:] + x[:-1]) / 4) ** 2))
    return lambda at: np.interp(at, x[1:], weights / weights[-1])


def zipf_cdf(a):
    beyond = special.zeta(a, 2.0**63)
    return lambda k: (special.zeta(a) - special.zeta(a, k + 1.0)) / (special.zeta(a) - beyond)


def logseries_cdf(p):
    head = np.cumsum(stats.logser.pmf(np.arange(1, 10_001), p))

    def cdf(k):
        tail = special.exp1(-math.log(p) * (k + 0.5)) / -math.log1p(-p)
        return np.where(k <= len(head), head[np.minimum(k, len(head)) - 1], 1 - tail)

    return cdf


def hypergeometric_cdf(good, bad, sample):
    law = stats.hypergeom(good + bad, good, sample)
    mean = good * sample / (good + bad)
    reach = 8 * math.sqrt(mean) + 30
    k = np.arange(max(law.support()[0], int(mean - reach)), min(law.support()[1], mean + reach) + 1)
    ratios = (good - k[:-1]) / k[1:] * (sample - k[:-1]) / (bad - sample + k[1:])
    logs = np.cumsum([0, *np.log(ratios)])
    sums = np.cumsum(np.exp(logs - logs.max()))
    return lambda at: np.interp(at, k, sums / sums[-1])


def huge(mean, variance):
    """Where the deviation is 1e4 or more, no sample here can tell a count from a normal."""
    return lambda k: stats.norm.cdf((k - int(mean) + 0.5 - mean % 1) / math.sqrt(variance))


FLOATS = [
    ("standard_exponential", (), stats.expon().cdf),
    ("exponential", (2.5,), stats.expon(0, 2.5).cdf),
    ("rayleigh", (2,), stats.rayleigh(0, 2).cdf),
    *(("weibull", (a,), stats.weibull_min(a).cdf) for a in (0.2, 5)),
    *(("pareto", (a,), stats.lomax(a).cdf) for a in (0.5, 1e6)),
    *(("power", (a,), stats.powerlaw(a).cdf) for a in (0.2, 5)),
    ("gumbel", (1, 2), stats.gumbel_r(1, 2).cdf),
    ("laplace", (1, 2), stats.laplace(1, 2).cdf),
    ("logistic", (1, 2), stats.logistic(1, 2).cdf),
    ("standard_cauchy", (), stats.cauchy().cdf),
    *(("triangular", (-1, m, 3), stats.triang((m + 1) / 4, -1, 4).cdf) for m in (-1, 0, 3)),
    ("lognormal", (1, 0.5), stats.lognorm(0.5, 0, math.e).cdf),
    *(("wald", (m, s), stats.invgauss(m / s, 0, s).cdf) for m, s in [(3, 2), (1e6, 1), (1, 1e4)]),
    *(("standard_gamma", (a,), stats.gamma(a).cdf) for a in (1e-3, 0.3, 1, 2.5, 30, 1e4)),
    ("standard_gamma", (1e8,), stats.norm(1e8, 1e4).cdf),
    ("gamma", (2, 3), stats.gamma(2, 0, 3).cdf),
    *(("chisquare", (df,), stats.chi2(df).cdf) for df in (1, 7)),
    *(
        ("beta", (a, b), stats.beta(a, b).cdf)
        for a, b in [(1e-3, 1e-3), (0.5, 0.5), (2, 5), (1e-3, 1e8), (1e8, 3e8), (300, 0.1)]
    ),
    *(("f", df, stats.f(*df).cdf) for df in [(1, 1), (5, 40)]),
    *(("standard_t", (df,), stats.t(df).cdf) for df in (0.5, 4, 1e9)),
    *(("noncentral_chisquare", p, stats.ncx2(*p).cdf) for p in [(0.5, 2), (3, 200)]),
    ("noncentral_f", (3, 20, 4), stats.ncf(3, 20, 4).cdf),
    *(("vonmises", (0, kappa), vonmises_cdf(kappa)) for kappa in (0, 0.5, 4, 1e3, 1e12)),
]
COUNTS = [
    *(("poisson", (m,), stats.poisson(m).cdf) for m in (0.01, 1, 9.5, 23.9, 24, 40.3, 1e3, 1e5)),
    *(("poisson", (m,), huge(m, m)) for m in (1e9 + 0.3, 1.23456789e12, 9e18)),
    *(
        ("binomial", p, stats.binom(*p).cdf)
        for p in [
            *((1, 0.3), (10, 0.5), (47, 0.5), (48, 0.5), (100, 0.9), (100, 0.7), (5000, 0.013)),
            *((10**9, 1e-9), (10**9, 1 - 1e-8), (10**12, 1 - 1e-10), (10**15, 3e-14)),
        ]
    ),
    *(
        ("binomial", (n, p), huge(n * p, n * p * (1 - p)))
        for n, p in [(10**9, 0.3), (10**13 + 7, 0.7), (2**62, 0.1)]
    ),
    *(
        ("negative_binomial", p, stats.nbinom(*p).cdf)
        for p in [(0.05, 0.5), (3, 0.2), (2, 1e-9), (1e7, 0.4), (1e8, 1 - 1e-8)]
    ),
    *(("geometric", (p,), stats.geom(p).cdf) for p in (0.99, 0.3, 1e-3, 1e-15)),
    *(("logseries", (p,), logseries_cdf(p)) for p in (0.01, 0.6, 0.999, 1 - 1e-12)),
    *(("zipf", (a,), zipf_cdf(a)) for a in (1 + 1e-6, 1.1, 2, 4, 9)),
    *(
        ("hypergeometric", p, hypergeometric_cdf(*p))
        for p in [
            *((3, 4, 5), (40, 7, 11), (47, 48, 47), (48, 48, 48), (500, 90, 400), (70, 1000, 500)),
            *((10**9 - 1, 10**9 - 1, 10**9), (10**4, 10**8, 10**6), (9 * 10**8, 5, 3 * 10**8)),
        ]
    ),
]


def named(cases):
    return pytest.mark.parametrize(
        ("name", "args", "cdf"), cases, ids=[f"{name}{args}" for name, args, _ in cases]
    )


@named(FLOATS)
@pytest.mark.parametrize("device", ["cpu", "random_single"])
def test_floats(name, args, cdf, device):
    draws = getattr(ka.random.default_rng(16, device), name)(*args, size=N).numpy()
    assert draws.dtype == ("float64" if device == "cpu" else "float32")
    assert np.isfinite(draws).all()
    assert fit(draws, cdf) > UNLIKELY
    if device == "cpu" and len(np.unique(draws)) > 0.999 * N:
        assert stats.kstest(draws[:10_000], cdf).pvalue > UNLIKELY


@named(COUNTS)
def test_counts(rng, name, args, cdf):
    draws = getattr(rng, name)(*args, size=N).numpy()
    assert draws.dtype == "int64"
    assert fit(draws, cdf) > UNLIKELY


def test_the_tests_notice_a_slightly_wrong_distribution(rng):
    z = rng.standard_normal(N).numpy().astype(float)
    for draws, law in [
        (rng.standard_gamma(2.55, N).numpy(), stats.gamma(2.5)),
        (2 / 3 * np.maximum(1 + z / math.sqrt(6), 0) ** 3, stats.gamma(1)),  # With no rejection.
        (rng.standard_t(20, N).numpy(), stats.norm()),
        (np.rint(100 + 10 * z).astype(int), stats.poisson(100)),  # With no skew.
        (rng.poisson(40.6, N).numpy(), stats.poisson(40.3)),
        (rng.binomial(100, 0.5, N).numpy(), stats.hypergeom(1000, 500, 100)),
        (rng.zipf(2.04, N).numpy(), stats.zipf(2)),
    ]:
        assert fit(draws, law.cdf) < UNLIKELY


def test_moments_and_far_tails(rng):
    size = 1_000_000
    for draws, law in [
        (rng.exponential(1, size), stats.expon()),
        (rng.standard_gamma(0.5, size), stats.gamma(0.5)),
        (rng.poisson(3, size), stats.poisson(3)),
        (rng.poisson(30, size), stats.poisson(30)),
    ]:
        draws = draws.numpy().astype(float)
        mean, variance, kurtosis = law.stats("mvk")
        assert abs(draws.mean() - mean) < 4 * math.sqrt(variance / size)
        assert abs(draws.var() / variance - 1) < 4 * math.sqrt((kurtosis + 2) / size)
        edge = law.isf(3e-5)
        assert stats.binomtest(int((draws > edge).sum()), size, law.sf(edge)).pvalue > UNLIKELY
        assert draws.max() < law.isf(1e-10)


def test_rare_events_have_their_probability(rng, monkeypatch):
    """No sample holds an event of one in 1e8, so the uniform is chosen."""
    from kelparray.random import _bits, _count_kernels as kernels

    for level, expected in [(1.01e-8, 0), (0.99e-8, 1), (5.1e-17, 1), (4.9e-17, 2)]:
        monkeypatch.setattr(
            _bits.Bits, "fine", lambda self, u=level: np.float32(u) + self.coarse() * 0
        )
        for name in ("poisson", "binomial"):
            monkeypatch.setattr(kernels, name, ka._array.fused(getattr(kernels, name).body))
        assert rng.poisson(1e-8).item() == expected
        assert rng.binomial(1000, 1e-11).item() == expected
        assert rng.binomial(1000, 1 - 1e-11).item() == 1000 - expected


@pytest.mark.parametrize(
    ("name", "args"),
    [("poisson", (1e18,)), ("binomial", (2**62, 0.3)), ("geometric", (1e-17,)), ("zipf", (1.01,))],
)
def test_huge_counts_have_random_low_digits(rng, name, args):
    draws = getattr(rng, name)(*args, size=20_000).numpy()
    assert stats.chisquare(np.bincount(draws[draws > 2**24] % 64, minlength=64)).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("name", "args"),
    [("gamma", (0.7,)), ("beta", (2, 2)), ("poisson", (1e6,)), ("vonmises", (0, 1))],
)
def test_neighbours_and_calls_are_independent(rng, name, args):
    first, second = (stats.rankdata(getattr(rng, name)(*args, size=N).numpy()) for _ in range(2))
    for a, b in [(first[::2], first[1::2]), (first, second), (first[1:], second[:-1])]:
        assert stats.chi2_contingency(np.histogram2d(a, b, 12)[0]).pvalue > UNLIKELY


def test_each_element_follows_its_own_parameters(rng):
    means = ka.asarray([0.5, 20, 30, 1e7], np.float32, device="random_single")
    trials = (means * 4).astype(np.int64)
    for draws, law in [
        (rng.poisson(means, (N // 4, 4)), stats.poisson),
        (rng.standard_gamma(means, (N // 4, 4)), stats.gamma),
        (rng.binomial(trials, 0.25, (N // 4, 4)), lambda m: stats.binom(int(4 * m), 0.25)),
    ]:
        for column, mean in zip(draws.numpy().T, means.tolist(), strict=True):
            assert fit(column, law(mean).cdf) > UNLIKELY


def test_certain_outcomes(rng):
    for draws, value in [
        (rng.poisson(0, 99), 0),
        (rng.binomial([0, 0, 7, 2**63 - 1], [0.5, 1, 0, 0], (99, 4)), 0),
        (rng.binomial(2**63 - 1, 1, 99), 2**63 - 1),
        (rng.negative_binomial(3, 1, 99), 0),
        (rng.geometric(1, 99), 1),
        (rng.geometric(1e-300, 99), 2**63 - 1),
        (rng.logseries(0, 99), 1),
        (rng.zipf([200, math.inf], (99, 2)), 1),
        (rng.hypergeometric([0, 0, 5], [0, 9, 5], [0, 4, 0], (99, 3)), 0),
        (rng.hypergeometric([70, 900], [500, 0], [570, 70], (99, 2)), 70),
        (rng.gamma([0, -0.0, 2], [1, 1, 0], (99, 3)), 0),
        (rng.weibull(0, 99), 0),
        (rng.laplace(3, 0, 99), 3),
        (rng.dirichlet([0, 0], 99), 0),
        (rng.dirichlet([1e-3], 99), 1),
        (rng.standard_gamma(math.inf, 99), math.inf),
    ]:
        assert set(draws.numpy().ravel().tolist()) == {value}


def test_vonmises_wraps_round(rng):
    draws = rng.vonmises(3 + 4 * math.pi, 2, N).numpy()
    assert abs(draws).max() <= np.float32(math.pi)
    assert fit((draws - 3 + math.pi) % math.tau - math.pi, vonmises_cdf(2)) > UNLIKELY


@pytest.mark.parametrize("alpha", [[1, 2, 0, 3.5], [1e-3, 2e-3, 1e-3], [1e7, 1e8]], ids=str)
def test_dirichlet(rng, alpha):
    draws = rng.dirichlet(alpha, N // 2).numpy()
    assert_allclose(draws.sum(1), 1, rtol=1e-6)
    for column, a in zip(draws.T, alpha, strict=True):
        if a == 0:
            assert not column.any()
        elif a < 1:  # Nearly all of them are 0 or 1 to rounding.
            chance = stats.beta.sf(0.5, a, sum(alpha) - a)
            assert stats.binomtest(int((column > 0.5).sum()), N // 2, chance).pvalue > UNLIKELY
        else:
            assert fit(column, stats.beta(a, sum(alpha) - a).cdf) > UNLIKELY


def test_joint_counts(rng):
    p, colors = [0.1, 0, 0.35, 0.25, 0.3], [2, 0, 5, 3, 4]
    outcomes = [k for k in itertools.product(range(4), repeat=5) if sum(k) == 3 and not k[1]]
    for draws, law in [
        (rng.multinomial(3, p, N // 4), stats.multinomial(3, p)),
        (
            rng.multivariate_hypergeometric(colors, 3, N // 4),
            stats.multivariate_hypergeom(colors, 3),
        ),
    ]:
        observed = np.array([(draws.numpy() == k).all(1).sum() for k in outcomes])
        expected = law.pmf(outcomes) * (N // 4)
        assert observed[expected > 0].sum() == N // 4
        assert stats.chisquare(observed[expected > 0], expected[expected > 0]).pvalue > UNLIKELY


def test_multinomial_with_many_trials_and_rare_outcomes():
    n, p = 10**13, np.array([0.3, 2e-13, 0.7 - 5e-13, 3e-13])
    draws = ka.random.default_rng(16, "cpu").multinomial(n, p, N // 4).numpy()
    assert (draws.sum(1) == n).all()
    for column, cdf in [
        (0, huge(3e12, 2.1e12)),
        (1, stats.poisson(2).cdf),
        (3, stats.poisson(3).cdf),
    ]:
        assert fit(draws[:, column], cdf) > UNLIKELY


@pytest.mark.parametrize("place", [list, lambda p: ka.asarray(p, "f4", device="random_single")])
def test_the_last_outcome_gets_what_is_left(rng, place):
    draws = rng.multinomial(10**6, place([[0.25, 0.25, 0], [0.5, 0.5, 0.5]])).numpy()
    assert_allclose(draws, [[250_000, 250_000, 500_000], [500_000, 500_000, 0]], rtol=0.01)
    assert rng.multinomial(10**9, place([0.1] * 10 + [0])).numpy()[-1] == 0


@pytest.mark.parametrize("method", ["svd", "eigh", "cholesky"])
def test_multivariate_normal(rng, method):
    mean, cov = np.array([1, -2, 3]), np.array([[4, 1.5, -1], [1.5, 1, 0], [-1, 0, 2]])
    draws = rng.multivariate_normal(mean, cov, N, method=method).numpy()
    for direction in [*np.eye(3), np.array([1, -2, 1]), np.array([0, 1, 1]), np.array([1, 0, 1])]:
        law = stats.norm(direction @ mean, math.sqrt(direction @ cov @ direction))
        assert fit(draws @ direction, law.cdf) > UNLIKELY


def test_a_singular_covariance_gives_draws_in_its_plane(rng):
    cov = np.outer([1e3, 2e3, 3e3], [1e3, 2e3, 3e3])
    for given in (cov, ka.asarray(cov, np.float32, device="random_single")):
        draws = rng.multivariate_normal([0, 0, 0], given, 99, check_valid="raise").numpy()
        assert_allclose(draws, draws[:, :1] * [1, 2, 3], atol=20)
        assert draws[:, 0].std() > 500


def test_permuted_shuffles_each_lane_on_its_own(rng):
    x = np.tile(np.arange(3), (6000, 1))
    rows = rng.permuted(x, axis=1).numpy()
    assert_array_equal(np.sort(rows), x)
    orders = np.unique(rows, axis=0, return_counts=True)[1]
    assert len(orders) == 6
    assert stats.chisquare(orders).pvalue > UNLIKELY
    whole = rng.permuted(x).numpy()
    assert np.bincount(whole.ravel()).tolist() == [6000] * 3
    assert len(np.unique(whole, axis=0)) == 27


KERNELS = [
    *(
        ("beta", (0.5, 3)),
        ("noncentral_chisquare", (3, 60)),
        ("standard_t", (5,)),
        ("wald", (2, 3)),
    ),
    *(("vonmises", (1, 2)), ("triangular", (0, 1, 3)), ("dirichlet", ([0.01, 1, 2],))),
    *(("logseries", (0.9,)), ("zipf", (2.5,)), ("hypergeometric", (300, 200, 150))),
]


@pytest.mark.parametrize(("name", "args"), KERNELS)
def test_kernels_draw_what_a_host_without_float64_does(family, name, args):
    expected = getattr(ka.random.default_rng(16, "random_single"), name)(*args, size=1001)
    options = {"dtype": np.float32} if expected.dtype == np.float32 else {}
    found = getattr(ka.random.default_rng(16, family), name)(*args, size=1001, **options)
    # Rounding may tip a rejection, or a count, the other way now and then.
    assert np.isclose(found.numpy(), expected.numpy(), rtol=2e-5, atol=1e-5).mean() > 0.995
