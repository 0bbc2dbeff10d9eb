"""Sample norms, computed weights and other layers, in what PyTorch cannot be the judge of."""

import copy
import pickle

import numpy as np
import pytest
from autograd_helpers import assert_derivatives
from capture_helpers import QUICK, counted

import kelparray as ka
from kelparray import nn, optim
from kelparray.nn import functional as F
from kelparray.nn.utils import parametrizations, parametrize

NORMS = {
    "weight_norm": nn.utils.weight_norm,
    "spectral_norm": nn.utils.spectral_norm,
    "new weight_norm": parametrizations.weight_norm,
    "new spectral_norm": parametrizations.spectral_norm,
}
SPECTRAL = ["spectral_norm", "new spectral_norm"]


class Applying(nn.Module):
    """A function of the input and of a parameter that has the input's shape."""

    def __init__(self, function):
        self.function, self.other = function, nn.Parameter(randn(2, 4, 4, seed=1))

    def forward(self, x):
        return self.function(x, self.other)


class Listed(nn.Module):
    def __init__(self):
        self.scales = nn.ParameterList([randn(4), randn(4, 1)])
        self.shifts = nn.ParameterDict({"a": randn(4)})

    def forward(self, x):
        for scale in self.scales:
            x = x * scale
        return x * self.scales[-1] + self.shifts["a"]


class Translator(nn.Transformer):
    def forward(self, x):
        mask = self.generate_square_subsequent_mask(2, x.device)
        return super().forward(x, x * x, tgt_mask=mask)


def randn(*shape, seed=0, device="cpu"):
    values = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return ka.asarray(values, device=device)


def close(a, b, tolerance=1e-5):
    np.testing.assert_allclose(a.numpy(), b.numpy(), tolerance, tolerance)


# Each takes an input of shape (2, 4, 4).
LAYERS = {
    **{
        name: getattr(nn, name)
        for name in (
            *("Hardswish", "Hardsigmoid", "Hardtanh", "SELU", "CELU", "LogSigmoid", "Softsign"),
            *("Tanhshrink", "Softshrink", "Hardshrink", "GLU", "Softmin", "RReLU"),
        )
    },
    "Threshold": lambda: nn.Threshold(0.1, 2.0),
    "PReLU": lambda: nn.PReLU(4),
    "GroupNorm": lambda: nn.GroupNorm(2, 4),
    "InstanceNorm": lambda: nn.InstanceNorm1d(4, track_running_stats=True),
    "RMSNorm": lambda: nn.RMSNorm((4, 4)),
    "RNN": lambda: nn.RNN(4, 3, bidirectional=True),
    "relu RNN": lambda: nn.RNN(4, 3, 2, "relu"),
    "Transformer": lambda: Translator(4, 2, 1, 1, 5, activation="gelu"),
    "MaskedLinear": lambda: nn.MaskedLinear(4, 4, mask=np.tri(4)),
    "StochasticDepth": lambda: nn.StochasticDepth(nn.Linear(4, 4), nn.Tanh(), 0.4),
    "StochasticDepth by row": lambda: nn.StochasticDepth(nn.Linear(4, 4), mode="row"),
    "containers": Listed,
    "normalize": lambda: Applying(lambda x, y: F.normalize(x * y)),
    "cosine": lambda: Applying(F.cosine_similarity),
    "distance": lambda: Applying(F.pairwise_distance),
    "kl_div": lambda: Applying(lambda x, y: F.kl_div(x, y.exp(), reduction="batchmean")),
    "bce": lambda: Applying(lambda x, y: F.binary_cross_entropy(F.sigmoid(x), F.sigmoid(y), y[0])),
    **{name: (lambda norm=norm: norm(nn.Conv1d(4, 3, 2))) for name, norm in NORMS.items()},
}


def first(result):
    return result[0] if isinstance(result, tuple) else result


@pytest.mark.parametrize("name", LAYERS)
def test_derivatives_to_the_third(name):
    ka.manual_seed(0)
    layer, x = LAYERS[name]().astype(ka.float64), randn(2, 4, 4).astype(ka.float64)
    if name in SPECTRAL:  # The vectors count as constants, so they must stay so.
        layer(x)
        layer.eval()
    for parameter in layer.parameters():
        parameter.data += 0.3 * randn(*parameter.shape, seed=2).numpy()
    assert_derivatives(lambda: layer(x), [x.requires_grad_(), *layer.parameters()], 3, name)


def trained(make, device, whole, steps=5):
    """The losses and the state after steps with a gradient penalty, and how often Python ran."""
    ka.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 4), make()).to(device)
    optimizer = optim.SGD(model.parameters(), 0.01)

    def step(x):
        optimizer.zero_grad()
        x = x.detach().requires_grad_()
        loss = first(model(x)).square().mean()
        (slope,) = ka.autograd.grad(loss, x, create_graph=True)
        (loss + slope.square().sum()).backward()
        optimizer.step()
        return loss.detach()

    run, runs = counted(step) if whole else (step, [])
    losses = [run(randn(2, 4, 4, seed=k, device=device)) for k in range(steps)]
    return [*losses, *model.state_dict().values()], len(runs)


@pytest.mark.parametrize("name", LAYERS)
def test_a_step_with_a_penalty_replays(name):
    (expected, _), (found, runs) = (trained(LAYERS[name], QUICK, whole) for whole in (False, True))
    assert runs <= 2
    for a, b in zip(found, expected, strict=True):
        close(a, b, 1e-4)


# Computed weights


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_used_layer_is_copied_moved_and_loaded(name, duplicate):
    ka.manual_seed(0)
    layer, x = NORMS[name](nn.Linear(4, 3)), randn(2, 4)
    layer(x).sum().backward()
    twin, loaded = duplicate(layer).to_gpu(QUICK), NORMS[name](nn.Linear(4, 3))
    loaded.load_state_dict(twin.state_dict())
    expected = layer(x)
    for parameter in layer.parameters():
        nn.init.ones_(parameter)
    close(twin(x.to_device(QUICK)), expected)
    close(loaded(x), expected)
    assert isinstance(twin, nn.Linear) and twin.weight.is_gpu and not layer.weight.is_gpu


def test_removing_from_a_copy_leaves_the_original_alone():
    layer = nn.utils.spectral_norm(nn.Linear(4, 3))
    twin = nn.utils.remove_spectral_norm(copy.deepcopy(layer))
    assert not twin._hooks and layer._hooks and "weight_orig" in layer.state_dict()


@pytest.mark.parametrize("name", SPECTRAL)
def test_the_largest_singular_value_becomes_one(name):
    ka.manual_seed(0)
    layer = NORMS[name](nn.Linear(6, 4), n_power_iterations=200)
    layer(randn(6))
    assert np.linalg.norm(layer.weight.numpy(), 2) == pytest.approx(1, abs=1e-5)


def test_a_weight_is_initialised_through_spectral_norm_before_the_first_call():
    layer = nn.utils.spectral_norm(nn.Linear(2, 2))
    nn.init.eye_(layer.weight)
    assert layer.weight_orig.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("name", [*SPECTRAL, "InstanceNorm", "RReLU", "StochasticDepth by row"])
@pytest.mark.parametrize("captured", [False, True])
def test_a_checkpoint_repeats_each_call_as_it_was(name, captured):
    def outcome(wrap, captured):
        ka.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 4), LAYERS[name](), nn.Tanh()).to(QUICK)

        def twice(x):  # As a critic is, on real and on generated data.
            return wrap(model, x).sum() - wrap(model, x * x).sum()

        def step(x):
            model.zero_grad()
            twice(x).backward()

        run = ka.capture(step) if captured else step
        for k in range(4):
            run(randn(2, 4, 4, seed=k, device=QUICK))
        return [*(p.grad for p in model.parameters()), *model.buffers()]

    expected = outcome(lambda model, x: model(x), False)
    for a, b in zip(outcome(ka.autograd.checkpoint, captured), expected, strict=True):
        close(a, b)


@pytest.mark.parametrize("name", NORMS)
def test_a_captured_layer_follows_its_mode(name):
    ka.manual_seed(0)
    layer = NORMS[name](nn.Linear(4, 3)).to_gpu(QUICK)
    fast, x = ka.capture(copy.deepcopy(layer)), randn(2, 4, device=QUICK)
    for training in (True, True, True, False, False, True):
        for model in (layer, fast):
            model.train(training)(x).square().sum().backward()
    for a, b in zip(fast.parameters(), layer.parameters(), strict=True):
        close(a.grad, b.grad)
    close(fast.weight, layer.weight)


class Symmetric(nn.Module):
    def forward(self, x):
        return (x + x.T) / 2


def test_parametrizations_stack_and_come_off():
    layer = nn.Linear(3, 3)
    weight, values = layer.weight, layer.weight.detach().copy()
    parametrize.register_parametrization(layer, "weight", Symmetric())
    parametrize.register_parametrization(layer, "weight", nn.Tanh())
    close(layer.weight, F.tanh((values + values.T) / 2))
    assert parametrize.is_parametrized(layer) and not parametrize.is_parametrized(layer, "bias")
    with pytest.raises(RuntimeError, match="Symmetric has no right_inverse"):
        layer.weight = values
    parametrize.remove_parametrizations(layer, "weight", leave_parametrized=False)
    assert layer.weight is weight and type(layer) is nn.Linear and not list(layer.children())
    close(weight, values)


def test_assigning_to_a_parametrized_weight_sets_its_originals():
    layer = parametrizations.weight_norm(nn.Linear(4, 3))
    layer.weight = randn(3, 4)
    close(layer.weight, randn(3, 4))


# Random and masked layers


def test_rrelu_draws_its_slopes_evenly():
    ka.manual_seed(0)
    x = ka.asarray([[-1.0], [2.0]]).repeat(4000, 1).requires_grad_()
    y = F.rrelu(x, 0.2, 0.6, training=True)
    y.sum().backward()
    close(x.grad * x, y)
    quantiles = np.quantile(x.grad.numpy()[0], [0, 0.25, 0.5, 1])
    np.testing.assert_allclose(quantiles, [0.2, 0.3, 0.4, 0.6], atol=0.015)
    assert (y[1] == 2).all()


@pytest.mark.parametrize("mode", ["batch", "row"])
def test_stochastic_depth_keeps_the_mean(mode):
    ka.manual_seed(0)
    block, x = nn.StochasticDepth(nn.Identity(), p=0.75, mode=mode), ka.ones((8, 3))
    found = np.stack([block(x).numpy() for _ in range(300)])
    assert set(found.flat) == {1, 5} and found.mean() == pytest.approx(2, abs=0.3)
    assert not np.ptp(found, axis=2).any() and np.ptp(found, axis=1).any() == (mode == "row")
    assert (block.eval()(x) == 2).all()


def test_a_mask_is_saved_and_can_be_changed():
    layer, x = nn.MaskedLinear(4, 3, mask=np.tri(3, 4, dtype=bool)), randn(2, 4)
    assert list(layer.state_dict()) == ["weight", "bias", "mask"]
    layer.mask[0] = 1
    mask = np.tri(3, 4, dtype=np.float32)
    mask[0] = 1
    close(layer(x), x @ (layer.weight * mask).T + layer.bias)


def test_group_norm_keeps_its_digits_far_from_zero():
    x = randn(2, 4, 300) + 1000
    close(F.group_norm(x, 2), F.group_norm(x.astype(ka.float64), 2), 2e-4)


def test_group_norm_of_an_empty_batch_gives_gradients_of_zero():
    layer = nn.GroupNorm(2, 4)
    y = layer(randn(0, 4, 3))
    y.sum().backward()
    assert y.shape == (0, 4, 3) and [p.grad.tolist() for p in layer.parameters()] == [[0] * 4] * 2


def test_binary_cross_entropy_refuses_logits(bank):
    x = ka.asarray([0.5, 1.5], ka.float32, device=bank)
    with pytest.raises(ValueError, match="outside the range 0 to 1"):
        F.binary_cross_entropy(x, ka.ones_like(x)).item()


def test_an_unused_channel_count_is_only_warned_of():
    with pytest.warns(RuntimeWarning, match=r"\(batch, 3, length\)"):
        assert nn.InstanceNorm1d(3)(randn(2, 4, 5)).shape == (2, 4, 5)


def _twice(norm):
    return norm(norm(nn.Linear(2, 2)))


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda: nn.GroupNorm(3, 4), ValueError, "must divide"),
        (lambda: nn.GroupNorm(2, 4)(randn(2, 6)), ValueError, r"weight must have shape \(6,\)"),
        (lambda: F.group_norm(randn(2, 5), 2), ValueError, "the 5 channels"),
        (lambda: nn.InstanceNorm2d(4)(randn(2, 4)), ValueError, "height, width"),
        (lambda: nn.InstanceNorm1d(4)(randn(2, 4, 1)), ValueError, "more than one value"),
        (lambda: F.instance_norm(randn(2, 4, 3), use_input_stats=False), ValueError, "both"),
        (lambda: nn.RMSNorm(3)(randn(2, 4)), ValueError, "must end in"),
        (lambda: nn.PReLU(3)(randn(2, 4, 3)), ValueError, "the 4 channels"),
        (lambda: F.glu(randn(3)), ValueError, "even length"),
        (lambda: F.celu(randn(3), 0), ValueError, "must not be 0"),
        (lambda: nn.Hardtanh(1, 0), ValueError, "rising order"),
        (lambda: F.softshrink(randn(3), -1), ValueError, "negative"),
        (lambda: nn.RNN(2, 2, 1, "gelu"), ValueError, '"tanh" or "relu"'),
        (lambda: nn.TransformerEncoderLayer(4, 2, activation="elu"), ValueError, "or a function"),
        (lambda: nn.KLDivLoss(reduction="batch"), ValueError, "batchmean"),
        (lambda: nn.BCELoss()(randn(3, 1), randn(3)), ValueError, "the input's shape"),
        (lambda: nn.ParameterList([nn.ReLU()]), TypeError, "ModuleList"),
        (lambda: nn.ParameterList(randn(2, 2)), TypeError, "not one array"),
        (lambda: nn.ParameterList()[0], IndexError, "0 parameters"),
        (lambda: nn.ParameterDict({"keys": randn(2)}), KeyError, "already has"),
        (lambda: nn.MaskedLinear(2, 3, mask=randn(2, 3)), ValueError, r"shape \(3, 2\)"),
        (lambda: nn.StochasticDepth(0.1, "row"), TypeError, "as modules"),
        (lambda: nn.StochasticDepth(nn.Linear(2, 1))(randn(2)), ValueError, "Pass a shortcut"),
        (lambda: nn.utils.weight_norm(nn.GRU(2, 2)), ValueError, "weight_ih_l0"),
        (lambda: _twice(nn.utils.spectral_norm), RuntimeError, "already computed"),
        (lambda: _twice(parametrizations.weight_norm), RuntimeError, "already computed"),
        (lambda: nn.utils.remove_weight_norm(nn.Linear(2, 2)), ValueError, "has no weight_norm"),
        (lambda: nn.utils.weight_norm(ka.capture(nn.Linear(2, 2))), TypeError, "is captured"),
        (
            lambda: setattr(nn.utils.weight_norm(nn.Linear(2, 2)), "weight", randn(2, 2)),
            AttributeError,
            "weight_g, weight_v",
        ),
        (
            lambda: parametrize.register_parametrization(nn.Linear(2, 2), "weight", nn.GLU()),
            ValueError,
            "unsafe=True",
        ),
    ],
)
def test_mistakes_are_named(action, error, words):
    with pytest.raises(error, match=words):
        action()
