"""Sample norms, rarer activations, distances, RNN and transformers against PyTorch."""

import inspect
import warnings

import numpy as np
import pytest
import torch

import kelparray as ka
from kelparray import nn

ACTIVATIONS = [
    *[(name, ()) for name in ("Hardswish", "Hardsigmoid", "Hardtanh", "SELU", "CELU", "PReLU")],
    *[(name, ()) for name in ("LogSigmoid", "Softsign", "Tanhshrink", "Softshrink", "Hardshrink")],
    *[("Hardtanh", (-2.0, 0.5)), ("CELU", (0.25,)), ("CELU", (-64.0,)), ("Softshrink", (1.0,))],
    *[("Hardshrink", (3.0,)), ("Threshold", (0.5, 7.0)), ("GLU", ()), ("GLU", (0,))],
    *[("Softmin", (1,)), ("RReLU", (0.1, 0.4))],
]


@pytest.mark.parametrize(("name", "args"), ACTIVATIONS)
def test_activations_with_their_kinks(agree, name, args):
    if name == "Hardsigmoid":  # PyTorch's slope is a float32 sixth, whatever the dtype.
        agree.dtype = np.dtype("float32")
    kinks = np.array([0.0, 0.5, 1.0, 2.0, 3.0, 800.0])
    x = np.stack([kinks, -kinks, *3 * agree.randn(4, 6)])
    agree(lambda nn: getattr(nn, name)(*args).eval(), x)


@pytest.mark.parametrize("name", ["Hardswish", "Hardtanh", "SELU", "CELU", "RReLU"])
def test_activations_in_place(agree, name):
    def make(nn):
        def overwritten(x):
            y = x * 2
            getattr(nn, name)(inplace=True).eval()(y)
            return y

        return overwritten

    agree(make, agree.randn(4, 5))


@pytest.mark.parametrize(
    ("slopes", "shape"), [(1, ()), (1, (5,)), (1, (2, 3, 4)), (3, (2, 3)), (3, (2, 3, 4, 3))]
)
def test_prelu(agree, slopes, shape):
    agree(lambda nn: nn.PReLU(slopes), agree.randn(*shape))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("groups", [1, 2, 6])
@pytest.mark.parametrize("shape", [(3, 6, 5), (1, 6, 4, 5), (2, 6, 3, 1, 4)])
@pytest.mark.parametrize("options", [{}, {"affine": False, "eps": 0.1}, {"bias": False}])
def test_group_norm(agree, groups, shape, options, channels_last):
    x = agree.randn(*shape)
    agree(lambda nn: nn.GroupNorm(groups, 6, **options), x, channels_last=channels_last)


def test_group_norm_of_features_and_of_a_constant_input(agree):
    x = agree.randn(3, 6)
    agree(lambda nn: nn.GroupNorm(2, 6), x, constant=[x])
    agree(lambda nn: nn.GroupNorm(2, 6), x)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"affine": True, "track_running_stats": True, "momentum": 0.3},
        {"track_running_stats": True, "momentum": None},
    ],
)
def test_instance_norm(agree, rank, batch, training, options):
    agree(
        lambda nn: getattr(nn, f"InstanceNorm{rank}d")(4, **options).train(training),
        agree.randn(*batch, 4, *(5, 2, 3)[:rank]),
        calls=2,
        channels_last=rank == 2,
    )


@pytest.mark.parametrize("last", [5, (3, 5), (2, 3, 5)])
@pytest.mark.parametrize("options", [{}, {"eps": 0.1, "elementwise_affine": False}])
def test_rms_norm(agree, last, options):
    agree(lambda nn: nn.RMSNorm(last, **options), agree.randn(2, 3, 5), channels_last=True)
    agree(lambda nn: nn.RMSNorm(last, **options), agree.randn(2, 3, 5) * 1e-8)


@pytest.mark.parametrize("p", [1, 2, 3.5, float("inf")])
def test_normalize_and_distance(agree, p):
    x = agree.randn(3, 4, 5)
    x[0] = 0
    for dim in (1, -1, (1, 2)):
        agree(lambda nn: nn.functional.normalize, x, p, dim, 1e-3)
    agree(lambda nn: nn.PairwiseDistance(p), x, agree.randn(5))
    agree(lambda nn: nn.PairwiseDistance(p, 0.1, True), x, agree.randn(4, 5))


@pytest.mark.parametrize(
    ("first", "second", "dim"),
    [((3, 5), (3, 5), 1), ((3, 1, 5), (4, 5), -1), ((3, 1), (3, 5), 1), ((5,), (3, 5), 0)],
)
def test_cosine_similarity(agree, first, second, dim):
    agree(lambda nn: nn.CosineSimilarity(dim), agree.randn(*first), agree.randn(*second))


def test_cosine_similarity_with_zero(agree):
    agree(lambda nn: nn.CosineSimilarity(), np.zeros((2, 3)), agree.randn(2, 3))


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_binary_cross_entropy(agree, reduction):
    x, target, weight = agree.rng.random((3, 4, 5))
    weight = weight[0]
    agree(lambda nn: nn.BCELoss(reduction=reduction), x, target)
    agree(lambda nn: nn.functional.binary_cross_entropy, x, target, weight,
          reduction=reduction, constant=[weight])  # fmt: skip


@pytest.mark.parametrize("x", [0.0, 1e-30, 1.0])
@pytest.mark.parametrize("target", [0.0, 1.0])
def test_binary_cross_entropy_when_saturated(agree, x, target):
    agree.dtype, target = np.dtype("float32"), np.array([target])
    agree(lambda nn: nn.BCELoss(), np.array([x]), target, constant=[target])


@pytest.mark.filterwarnings("ignore:reduction. 'mean' divides")
@pytest.mark.parametrize("reduction", ["mean", "batchmean", "sum", "none"])
@pytest.mark.parametrize("log_target", [False, True])
def test_kl_div(agree, reduction, log_target):
    x, target = agree.randn(4, 5), agree.rng.random((4, 5))
    agree(lambda nn: nn.KLDivLoss(reduction=reduction, log_target=log_target), x, target)
    target[0] = 0
    agree(lambda nn: nn.KLDivLoss(reduction=reduction), x, target, constant=[target])


@pytest.mark.parametrize("nonlinearity", ["tanh", "relu"])
@pytest.mark.parametrize(
    ("options", "shape", "state"),
    [
        ({}, (4, 3, 5), (1, 3, 7)),
        ({"bias": False}, (1, 1, 5), (1, 1, 7)),
        ({"num_layers": 2, "bidirectional": True, "batch_first": True}, (3, 4, 5), (4, 3, 7)),
        ({"bidirectional": True}, (4, 5), (2, 7)),
    ],
)
def test_rnn(agree, nonlinearity, options, shape, state):
    for hx in (None, agree.randn(*state)):
        agree(
            lambda nn: nn.RNN(5, 7, **options, nonlinearity=nonlinearity), agree.randn(*shape), hx
        )


@pytest.mark.parametrize("args", [(), (False, "relu")])
@pytest.mark.parametrize("batch", [(), (3,)])
def test_rnn_cell(agree, args, batch):
    for hx in (None, agree.randn(*batch, 7)):
        agree(lambda nn: nn.RNNCell(5, 7, *args), agree.randn(*batch, 5), hx)


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize(
    ("options", "form"),
    [
        ({}, "tokens first"),
        ({"norm_first": True, "activation": "gelu", "layer_norm_eps": 0.1}, "batch first"),
        ({"bias": False}, "one"),
    ],
)
def test_transformer(agree, options, form):
    def make(nn):
        return nn.Transformer(6, 2, 2, 2, 7, 0.0, batch_first=form == "batch first", **options)

    def sequence(n):
        return agree.randn(*{"tokens first": (n, 3), "batch first": (3, n), "one": (n,)}[form], 6)

    def padding(n):
        hidden = np.arange(n) >= np.array([[n - 1], [n], [2]])
        return hidden[0] if form == "one" else hidden

    later = np.triu(np.ones((4, 4), bool), 1)
    agree(make, sequence(5), sequence(4))
    agree(make, sequence(5), sequence(4), tgt_mask=later, tgt_is_causal=True)
    masks = np.eye(5, k=1, dtype=bool), later, np.eye(4, 5, 1, dtype=bool)
    agree(make, sequence(5), sequence(4), *masks, padding(5), padding(4), padding(5))


def test_transformer_layers_with_a_module_for_activation(agree):
    x, memory = agree.randn(4, 3, 6), agree.randn(5, 3, 6)
    mask = nn.Transformer.generate_square_subsequent_mask(4).numpy()
    expected = torch.nn.Transformer.generate_square_subsequent_mask(4).numpy()
    np.testing.assert_array_equal(mask, expected, strict=True)
    agree(lambda nn: nn.TransformerEncoderLayer(6, 2, 7, 0.5, nn.PReLU()).eval(), x, mask,
          constant=[mask])  # fmt: skip
    agree(lambda nn: nn.TransformerDecoderLayer(6, 2, 7, 0.5, nn.PReLU()).eval(), x, memory)


def test_parameter_containers_have_pytorchs_keys():
    def keys(nn, ones):
        model = nn.Module()
        model.listed = nn.ParameterList([nn.Parameter(ones(1)), ones(2)]).append(ones(3))
        model.named = nn.ParameterDict({"b": ones(4), "a": ones(5)})
        model.named.update([("z", ones(6)), ("c", ones(7)), ("a", ones(8))])
        model.named.pop("z")
        model.listed[-1] = ones(9)
        model.part = model.listed[1:]
        return [(k, tuple(x.shape)) for k, x in model.state_dict().items()], list(model.named)

    assert keys(nn, ka.ones) == keys(torch.nn, torch.ones)


def _normalised(nn, form, kind, layer, **options):
    with warnings.catch_warnings(action="ignore"):  # PyTorch has deprecated one of them.
        return getattr(nn.utils if form == "old" else nn.utils.parametrizations, kind)(
            layer, **options
        )


WEIGHTED = [
    (lambda nn: nn.Linear(5, 3), (4, 5), {}),
    (lambda nn: nn.Linear(5, 1), (4, 5), {"dim": -1}),
    (lambda nn: nn.Linear(5, 3), (4, 5), {"name": "bias"}),
    (lambda nn: nn.Conv2d(3, 4, 2), (2, 3, 4, 4), {"dim": 2}),
    (lambda nn: nn.ConvTranspose2d(3, 4, 2), (2, 3, 4, 4), {}),
    (lambda nn: nn.GRUCell(5, 3), (4, 5), {"name": "weight_hh"}),
]


@pytest.mark.parametrize("form", ["old", "new"])
@pytest.mark.parametrize("kind", ["weight_norm", "spectral_norm"])
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("layer", "shape", "options"), WEIGHTED)
def test_normalised_weights(agree, form, kind, training, layer, shape, options):
    if kind == "spectral_norm":  # PyTorch's older form takes no negative axis.
        options = {**options, "n_power_iterations": 2}
        options |= {"dim": 1} if options.get("dim") == -1 else {}

    def make(nn):
        return _normalised(nn, form, kind, layer(nn), **options).train(training)

    agree(make, agree.randn(*shape), calls=2)


@pytest.mark.parametrize("form", ["old", "new"])
@pytest.mark.parametrize("kind", ["weight_norm", "spectral_norm"])
def test_removing_a_norm_from_a_weight(agree, form, kind):
    ours, theirs = (_normalised(lib, form, kind, lib.Linear(5, 3)) for lib in (nn, torch.nn))
    agree._load(ours, theirs)
    assert type(ours).__name__ == type(theirs).__name__
    for lib, layer in ((nn, ours), (torch.nn, theirs)):
        if form == "old":
            getattr(lib.utils, f"remove_{kind}")(layer)
        else:
            lib.utils.parametrize.remove_parametrizations(layer, "weight")
    assert type(ours) is nn.Linear and list(ours.state_dict()) == list(theirs.state_dict())
    x = agree.randn(2, 5)
    agree.close("result", ours(ka.asarray(x)), theirs(torch.tensor(x)))
    assert ours.weight.requires_grad and ours.weight.is_leaf


NAMES = [
    *{name: None for name, _ in ACTIVATIONS},
    *("GroupNorm", "InstanceNorm2d", "RMSNorm", "RNNCell", "CosineSimilarity", "PairwiseDistance"),
    *("Transformer", "TransformerEncoder", "TransformerEncoderLayer", "TransformerDecoderLayer"),
]


@pytest.mark.parametrize("name", NAMES)
def test_arguments_and_defaults_are_pytorchs(name):
    def arguments(function):
        found = inspect.signature(function).parameters.values()
        plain = [p for p in found if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        return [
            (p.name, "relu" if p.default is torch.nn.functional.relu else p.default)
            for p in plain[1:]
            if p.name not in ("min_value", "max_value")  # Deprecated there.
        ]

    ours, theirs = getattr(nn, name), getattr(torch.nn, name)
    assert arguments(ours.__init__) == arguments(theirs.__init__)
    if "Transformer" in name:
        assert arguments(ours.forward) == arguments(theirs.forward)


def _chain(nn, *names):
    return nn.Sequential(*(getattr(nn, name)() for name in names))


# Floats of these shapes go through each, channels-last if they are images.
NARROW = {
    "group_norm": (lambda nn: nn.GroupNorm(2, 18), (3, 18, 5, 7)),
    "rms_norm": (lambda nn: nn.RMSNorm(37), (5, 37)),
    "rnn": (lambda nn: nn.RNN(5, 19), (4, 5)),
    "spectral_norm": (lambda nn: nn.utils.spectral_norm(nn.PReLU(19)), (3, 19)),
    "instance_norm": (lambda nn: nn.InstanceNorm1d(4, track_running_stats=True), (3, 4, 9)),
    "weight_norm": (lambda nn: _normalised(nn, "new", "weight_norm", nn.Linear(5, 3)), (4, 5)),
    "cosine": (lambda nn: nn.CosineSimilarity(), (3, 19), (3, 19)),
    "normalize": (lambda nn: nn.functional.normalize, (3, 19)),
    "smooth": (lambda nn: _chain(nn, "GLU", "SELU", "CELU", "Softsign", "LogSigmoid"), (5, 38)),
    "pieces": (lambda nn: _chain(nn, "Hardswish", "Softshrink", "Hardsigmoid"), (5, 38)),
}


def _check(agree, name):
    make, *shapes = NARROW[name]
    agree(make, *(agree.randn(*shape) for shape in shapes), channels_last=len(shapes[0]) == 4)


@pytest.mark.parametrize("name", NARROW)
def test_float16(agree_in_half, name):
    _check(agree_in_half, name)


@pytest.mark.parametrize("name", NARROW)
def test_float32(agree, name):
    agree.dtype = np.dtype("float32")
    _check(agree, name)


@pytest.mark.parametrize("name", ["group_norm", "rnn"])  # The others use kernels in common ways.
def test_on_devices(agree_on_device, name):
    _check(agree_on_device, name)
