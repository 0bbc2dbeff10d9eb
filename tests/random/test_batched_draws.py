"""`multinomial` and the draws of `kelparray.distributions`."""

import numpy as np
import pytest
from autograd_helpers import assert_derivatives
from capture_helpers import counted

import kelparray as ka
from kelparray.distributions import Bernoulli, Categorical, Normal, kl_divergence

WEIGHTS = np.array([[0, 1, 0, 3, 4, 0], [5, 0, 2, 2, 0, 1]], np.float32)
SHARES = WEIGHTS / WEIGHTS.sum(1, keepdims=True)


@pytest.fixture(autouse=True)
def seeded():
    ka.manual_seed(0)


def assert_frequencies(draws, shares):
    found = np.bincount(draws, minlength=len(shares)) / len(draws)
    assert np.all(abs(found - shares) <= 4.5 * np.sqrt(shares * (1 - shares) / len(draws)))


@pytest.mark.parametrize("scale", [1, 1e-30, 5e37])
def test_draws_with_replacement_follow_the_weights(scale):
    draws = ka.multinomial(WEIGHTS * np.float32(scale), 20_000, True).numpy()
    for row, shares in zip(draws, SHARES, strict=True):
        assert_frequencies(row, shares)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int64"])
def test_draws_without_replacement_follow_the_weights_that_are_left(dtype):
    draws = ka.asarray(WEIGHTS[0], dtype).expand(20_000, 6).multinomial(3).numpy()
    assert (np.sort(draws) == [1, 3, 4]).all()
    assert_frequencies(draws[:, 0], SHARES[0])
    assert_frequencies(draws[draws[:, 0] == 4, 1], np.array([0, 0.25, 0, 0.75, 0, 0]))


@pytest.mark.parametrize("options", [(1, False), (50, True)])
def test_a_device_draws_as_the_host_does_without_a_transfer(family, options):
    expected = ka.multinomial(WEIGHTS, *options).tolist()
    weights = ka.asarray(WEIGHTS, device=family)
    ka.manual_seed(0)
    with ka.no_transfers():
        draws = ka.multinomial(weights, *options)
    assert draws.tolist() == expected


@pytest.mark.parametrize("options", [(1, False), (50, True)])
@pytest.mark.parametrize("bad", [-1, np.nan, np.inf, 0])
def test_bad_weights_raise(bank, options, bad):
    weights = WEIGHTS.copy()
    weights[1] = [0, bad, 0, 0, 0, bad != 0]
    with pytest.raises(ValueError, match="multinomial"):
        ka.multinomial(ka.asarray(weights, device=bank), *options).tolist()


def test_samples_follow_their_distributions():
    draws = Categorical(logits=ka.log(WEIGHTS)).sample((100, 200)).numpy()
    for row in range(2):
        assert_frequencies(draws[..., row].ravel(), SHARES[row])
    draws = Bernoulli([0.1, 0.7]).sample((20_000,))
    np.testing.assert_allclose(draws.mean(0).numpy(), [0.1, 0.7], atol=0.01)
    draws = Normal([0, 10], [1, 3]).sample((20_000,)).numpy()
    np.testing.assert_allclose([draws.mean(0), draws.std(0)], [[0, 10], [1, 3]], atol=0.06)


def test_only_rsample_has_a_gradient():
    loc, scale = ka.zeros(3, requires_grad=True), ka.full((), 2.0, requires_grad=True)
    normal = Normal(loc, scale)
    assert not normal.sample().requires_grad
    draws = normal.rsample((4,))
    draws.sum().backward()
    assert loc.grad.tolist() == [4, 4, 4]
    assert scale.grad.item() == pytest.approx(draws.sum().item() / 2)


def test_second_derivatives():
    x, y = (ka.randn(2, 3, dtype=ka.float64, requires_grad=True) for _ in range(2))

    def function():
        found = [Normal(x, y.exp()).rsample()]
        for p, q in [
            (Normal(x, y.exp()), Normal(y, x.exp())),
            (Bernoulli(logits=x), Bernoulli(y.sigmoid())),
            (Categorical(logits=x), Categorical(y.exp())),
        ]:
            found += [p.log_prob(1), q.log_prob(0), p.entropy(), q.entropy(), kl_divergence(p, q)]
        return found

    assert_derivatives(function, [x, y])


@pytest.mark.parametrize("dtype", [ka.float16, ka.float32])
def test_results_keep_the_parameters_dtype(dtype):
    x = ka.full(3, 0.25, dtype)
    for p in (
        Normal(x, 1),
        Bernoulli(x),
        Bernoulli(logits=x),
        Categorical(x),
        Categorical(logits=x),
    ):
        values = [1, [1, 0, 1], ka.ones(3, ka.int64), p.sample()]
        found = [*map(p.log_prob, values), p.entropy(), p.variance, kl_divergence(p, p)]
        assert {y.dtype for y in found} == {x.dtype}


def test_replays_draw_anew_and_see_changed_parameters(gpu):
    def run(device, wrap):
        zeros, hundreds = (ka.full((2, 6), n, ka.float32, device=device) for n in (0, 100))
        noise = Normal(zeros, 1.0)

        def step():
            policy = Categorical(logits=zeros)
            action = policy.sample()
            return action, policy.log_prob(action), noise.sample()

        function, runs = wrap(step)
        ka.manual_seed(1)
        found = [function() for _ in range(4)]
        noise.loc = hundreds
        found.append(function())
        return [np.concatenate([x.numpy().ravel() for x in xs]) for xs in found], runs

    found, runs = run(gpu, counted)
    np.testing.assert_allclose(found, run("cpu", lambda step: (step, []))[0], 1e-5, 1e-5)
    assert len(runs) == 2 and not np.array_equal(found[2], found[3])


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: ka.multinomial(WEIGHTS, 4), ValueError, "too few"),
        (lambda: ka.multinomial(WEIGHTS, 7), ValueError, "7 of 6"),
        (lambda: ka.multinomial(WEIGHTS, 0), ValueError, "positive"),
        (lambda: Normal(0, -1).sample(), ValueError, "scale"),
        (lambda: Normal(0, 0).log_prob(1), ValueError, "scale"),
        (lambda: Bernoulli(1.5).entropy(), ValueError, "probs"),
        (lambda: Bernoulli(1.5).sample(), ValueError, "probability"),
        (lambda: Bernoulli(0.5).log_prob(0.5), ValueError, "0 or 1"),
        (lambda: Bernoulli(0.5, 0.5), ValueError, "either"),
        (lambda: Categorical([1, -1, 1]), ValueError, "negative"),
        (lambda: Categorical([1, 1]).log_prob(-1), ValueError, "category"),
        (lambda: Categorical([1, 1]).log_prob(0.5), ValueError, "category"),
        (lambda: Categorical([1, 1]).rsample(), NotImplementedError, "log_prob"),
        (lambda: kl_divergence(Normal(0, 1), Bernoulli(1)), NotImplementedError, "one kind"),
    ],
)
def test_bad_input(call, error, text):
    with pytest.raises(error, match=text):
        call()


def test_checks_can_be_left_out():
    assert Bernoulli(0.5, validate_args=False).log_prob(0.3).item() == pytest.approx(np.log(0.5))
