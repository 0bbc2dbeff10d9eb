"""Gradients against finite differences, and known values. None of this needs PyTorch."""

import numpy as np
import pytest
from autograd_helpers import assert_derivatives

import kelparray as ka
from kelparray import nn
from kelparray._core.expr import walk
from kelparray.nn import functional as F

LABELS = np.array([2, 0, 1, 2])
IMAGES = (2, 4, 7, 6)


def _first(result):
    return result[0] if isinstance(result, tuple) else result


# Each is a layer or function, and its arguments. A tuple stands for random floats of that shape.
CASES = {
    "linear": (lambda: nn.Linear(5, 3), (2, 4, 5)),
    **{
        name: (getattr(nn, name), (3, 5))
        for name in [
            "ReLU",
            "ReLU6",
            "LeakyReLU",
            "ELU",
            "GELU",
            "SiLU",
            "Mish",
            "Softplus",
            "Sigmoid",
            "Tanh",
        ]
    },
    "gelu_tanh": (lambda: nn.GELU("tanh"), (3, 5)),
    "softmax": (lambda: nn.Softmax(1), IMAGES),
    "log_softmax": (lambda: nn.LogSoftmax(-1), (3, 5)),
    "cross_entropy": (nn.CrossEntropyLoss, (4, 3), LABELS),
    "smoothed": (
        lambda: nn.CrossEntropyLoss([1, 2, 3], ignore_index=0, label_smoothing=0.1),
        (4, 3),
        LABELS,
    ),
    "probabilities": (nn.CrossEntropyLoss, (4, 3), (4, 3)),
    "nll": (lambda: nn.NLLLoss(reduction="none"), (4, 3), LABELS),
    **{
        name: (getattr(nn, name), (3, 5), (3, 5))
        for name in ("MSELoss", "L1Loss", "HuberLoss", "SmoothL1Loss", "BCEWithLogitsLoss")
    },
    "embedding": (lambda: nn.Embedding(3, 5), LABELS),
    "conv": (lambda: nn.Conv2d(4, 6, (3, 2), (2, 1), 1, (1, 2), 2), IMAGES),
    "conv1d": (lambda: nn.Conv1d(4, 4, 4, padding="same", groups=4), (4, 9)),
    "transposed": (lambda: nn.ConvTranspose2d(4, 2, 3, 2, 1, 1, 2), IMAGES),
    "max_pool": (lambda: nn.MaxPool2d(3, 2, 1, ceil_mode=True), IMAGES),
    "big_window": (lambda: nn.MaxPool2d(7, 1, 3), IMAGES),
    "avg_pool": (lambda: nn.AvgPool2d(3, 2, 1, True, False), IMAGES),
    "adaptive": (lambda: nn.AdaptiveAvgPool2d((3, 8)), IMAGES),
    "global": (lambda: nn.AdaptiveAvgPool2d(1), IMAGES),
    "batch_norm": (lambda: nn.BatchNorm2d(4), IMAGES),
    "batch_norm_eval": (lambda: nn.BatchNorm1d(5).eval(), (3, 5)),
    "layer_norm": (lambda: nn.LayerNorm((7, 6)), IMAGES),
    "local_response": (lambda: nn.LocalResponseNorm(2, 0.5), IMAGES),
    "dropout": (nn.Dropout, IMAGES),
    "dropout2d": (nn.Dropout2d, IMAGES),
    "lstm": (lambda: nn.LSTM(5, 3, 2, dropout=0.3, bidirectional=True), (4, 2, 5)),
    "gru": (lambda: nn.GRU(5, 3, batch_first=True), (2, 4, 5), (1, 2, 3)),
    "lstm_cell": (lambda: nn.LSTMCell(5, 3), (2, 5)),
    "gru_cell": (lambda: nn.GRUCell(5, 3), (2, 5), (2, 3)),
    "attention": (lambda: nn.MultiheadAttention(6, 2, 0.3), (4, 2, 6), (5, 2, 6), (5, 2, 6)),
}


@pytest.mark.parametrize("name", CASES)
def test_against_finite_differences(name):
    rng, (make, *shapes) = np.random.default_rng(0), CASES[name]
    layer = make().astype(ka.float64)
    args = [
        ka.asarray(rng.standard_normal(s), requires_grad=True) if isinstance(s, tuple) else s
        for s in shapes
    ]
    for parameter in layer.parameters():
        parameter.data[...] = rng.standard_normal(parameter.shape) / 2

    def run():
        ka.manual_seed(0)  # The same dropout every time.
        return _first(layer(*args))

    leaves = [*layer.parameters(), *(arg for arg in args if isinstance(arg, ka.RealArray))]
    pull = rng.standard_normal(run().shape)
    run().backward(pull)
    for leaf in leaves:
        start, direction, ends = leaf.numpy(), rng.standard_normal(leaf.shape), []
        for step in (1e-6, -1e-6, 0):
            leaf.data[...] = start + step * direction
            with ka.no_grad():
                ends.append((run().numpy() * pull).sum())
        slope = (leaf.grad.numpy() * direction).sum()
        assert slope == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-6, abs=1e-7)
    assert_derivatives(run, leaves, 3)
    layer.requires_grad_(False)
    if inputs := [x for x in leaves if x.requires_grad]:
        assert_derivatives(run, inputs, 2, "frozen")


def floats(values, device, **options):
    return ka.asarray(values, ka.float32, device=device, **options)


def test_the_upstream_gradient_counts(bank):
    x = floats([1, 2], bank, requires_grad=True)
    (F.mse_loss(x, floats([0, 0], bank)) * 0.5).backward()
    assert x.grad.tolist() == [0.5, 1]


def test_a_repeated_index_adds_up(bank):
    table = floats(np.ones((3, 2)), bank, requires_grad=True)
    F.embedding(ka.asarray([1, 1, 2], device=bank), table, padding_idx=-1).sum().backward()
    assert table.grad.tolist() == [[0, 0], [2, 2], [0, 0]]


@pytest.mark.parametrize("label", [5, 2, -1, 2**32])
@pytest.mark.parametrize("name", ["cross_entropy", "nll_loss", "embedding", "one_hot"])
def test_an_index_out_of_range(bank, name, label):
    x = floats(np.zeros((2, 2)), bank)

    def run(label):
        labels = ka.asarray([0, label], device=bank)
        args = {"embedding": (labels, x), "one_hot": (labels, 2)}.get(name, (x, labels))
        return getattr(F, name)(*args).numpy()

    with pytest.raises(IndexError, match=name):
        run(label)
    assert np.isfinite(run(1)).all()


def test_the_biases_of_an_lstm_get_separate_gradients():
    lstm = nn.LSTM(2, 3)
    lstm(ka.ones((2, 1, 2), ka.float32))[0].sum().backward()
    assert not np.shares_memory(lstm.bias_ih_l0.grad.data, lstm.bias_hh_l0.grad.data)


def test_an_overwritten_input_is_noticed():
    x = ka.ones((2, 2), ka.float32)
    y = nn.Linear(2, 2)(x)
    x += 1
    with pytest.raises(RuntimeError, match="overwritten"):
        y.sum().backward()


def test_known_values(bank):
    x = floats(np.arange(16).reshape(1, 1, 4, 4), bank)
    assert F.max_pool2d(x, 2).tolist() == [[[[5, 7], [13, 15]]]]
    assert F.avg_pool2d(x, 2).tolist() == [[[[2.5, 4.5], [10.5, 12.5]]]]
    kernel = floats([[[[1, 0], [0, 2]]]], bank)
    assert F.conv2d(x, kernel, floats([1], bank), 2).tolist() == [[[[11, 17], [35, 41]]]]
    loss = F.cross_entropy(floats([[1000, 1000 + 2]], bank), ka.asarray([0], device=bank))
    assert loss.item() == pytest.approx(np.log1p(np.exp(2)))


def test_statistics_stay_accurate_far_from_zero(device):
    values = (np.random.default_rng(0).standard_normal((4096, 3)) + 3000).astype(np.float32)
    exact = values.astype(float)
    expected = (exact - exact.mean(0)) / exact.std(0)
    x = floats(values, device)
    by_batch = nn.BatchNorm1d(3, device=device)(x).numpy()
    by_layer = F.layer_norm(x.T, 4096).numpy().T
    for found in (by_batch, by_layer):
        np.testing.assert_allclose(found, expected, atol=2e-3)


def test_convolutions_and_what_follows_lie_channels_last():
    x = ka.ones((2, 3, 8, 8), ka.float32)
    for layer in (nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout()):
        x = layer(x)
        assert x.data.transpose(0, 2, 3, 1).flags.c_contiguous, layer


def test_dropout(bank):
    x = ka.ones((40, 50, 10), ka.float32, device=bank, requires_grad=True)
    ka.manual_seed(3)
    y, again = F.dropout(x, 0.75), F.dropout(x, 0.75)
    y.backward(ka.ones_like(y))
    values = y.numpy()
    assert set(np.unique(values)) == {0, 4} and abs(values.mean() - 1) < 0.05
    assert (again.numpy() != values).any()
    np.testing.assert_array_equal(x.grad.numpy(), values)
    ka.manual_seed(3)
    np.testing.assert_array_equal(F.dropout(np.ones(x.shape, "f4", order="F"), 0.75).data, values)
    assert nn.Dropout().eval()(x) is x and F.dropout(x, 0) is x
    assert not F.dropout(x, 1).numpy().any()
    planes = F.dropout2d(x, 0.5).numpy()
    assert (planes == planes[..., :1]).all() and abs(planes.mean() - 1) < 0.1


def test_single_precision_gelu_is_accurate(device):
    values = np.linspace(-12, 12, 4801, dtype=np.float32)
    x, exact = (
        floats(values, device, requires_grad=True),
        ka.asarray(values, ka.float64, requires_grad=True),
    )
    results = [F.gelu(leaf) for leaf in (x, exact)]
    for result in results:
        result.backward(ka.ones_like(result))
    np.testing.assert_allclose(results[0].numpy(), results[1].numpy(), rtol=3e-7, atol=4e-7)
    np.testing.assert_allclose(x.grad.numpy(), exact.grad.numpy(), rtol=0, atol=5e-7)


@pytest.mark.parametrize("layer", [nn.ReLU(True), nn.ELU(inplace=True), nn.Dropout(inplace=True)])
def test_in_place(layer):
    x = floats(np.linspace(-2, 2, 20), "cpu", requires_grad=True)
    with pytest.raises(RuntimeError, match="leaf"):
        layer(x)
    found = []
    for current in (layer, type(layer)()):
        ka.manual_seed(0)
        x.grad, given = None, x * 3
        result = current(given)
        assert (result is given) == current.inplace
        result.sum().backward()
        found.append((result.tolist(), x.grad.tolist()))
    assert found[0] == found[1]


@pytest.mark.parametrize("name", CASES)
def test_single_precision_layers_never_compute_in_double(name):
    """Most GPUs run double precision tens of times slower."""
    make, *shapes = CASES[name]
    layer = make()
    args = [
        floats(np.ones(s), "cpu", requires_grad=True) if isinstance(s, tuple) else s for s in shapes
    ]
    _first(layer(*args)).sum().backward()
    ops = [key[2] for key in layer._layer_cache.plans]
    roots = [root for op in ops for root in getattr(op, "outputs", ())]
    roots += [term.value for op in ops for term in getattr(op, "terms", ())]
    assert roots and all(node.dtype != ka.float64 for node in walk(roots))
