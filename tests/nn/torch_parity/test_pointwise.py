"""Linear, activations, softmax, embeddings and losses against PyTorch."""

import numpy as np
import pytest

EXTREMES = np.array([-1e4, -90, -21, -6, -1e-9, 0, 1e-9, 3, 6, 19, 21, 90, 1e4])
ACTIVATIONS = [
    *(
        (name, ())
        for name in ["ReLU", "ReLU6", "LeakyReLU", "ELU", "GELU", "SiLU", "Mish", "Softplus"]
    ),
    *(("Sigmoid", ()), ("Tanh", ()), ("LeakyReLU", (-0.3,)), ("ELU", (0.4,))),
    *(("GELU", ("tanh",)), ("Softplus", (2.5, 4))),
]
REDUCTIONS = ["mean", "sum", "none"]


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("shape", [(7,), (5, 7), (2, 3, 7), (1, 2, 1, 7), (0, 7)])
def test_linear(agree, shape, bias):
    agree(lambda nn: nn.Linear(7, 3, bias), agree.randn(*shape), channels_last=True)


@pytest.mark.parametrize(("name", "args"), ACTIVATIONS)
def test_activations(agree, name, args):
    for x in (agree.randn(3, 5) * 3, EXTREMES, agree.randn()):
        agree(lambda nn: getattr(nn, name)(*args), x)


@pytest.mark.parametrize("name", ["ReLU", "ReLU6", "LeakyReLU", "ELU", "SiLU", "Mish"])
@pytest.mark.parametrize("rows", [None, slice(1, 3)])
def test_activations_in_place(agree, name, rows):
    def make(nn):
        def run(x):
            y = x * 2
            earlier_view = y.T
            getattr(nn, name)(inplace=True)(y if rows is None else y[rows])
            return y, earlier_view

        return run

    x = agree.randn(4, 5)
    agree(make, x)
    agree(make, x, constant=[x])


@pytest.mark.parametrize("name", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize(
    ("shape", "dim"),
    [
        ((), 0),
        ((9,), 0),
        ((4, 1), 1),
        ((3, 5, 7), 0),
        ((3, 5, 7), -2),
        ((3, 0, 7), 1),
        ((3, 5, 7), -1),
        ((2, 0), 1),
    ],
)
def test_softmax(agree, name, shape, dim):
    x = np.asarray(agree.randn(*shape) * 3 + 1000)
    for last in (False, True):
        agree(lambda nn: getattr(nn, name)(dim), x, channels_last=last)


def test_flatten(agree):
    x = agree.randn(2, 3, 4, 5)
    for args in [(), (0,), (1, 2), (2, 2)]:
        agree(lambda nn, args=args: nn.Flatten(*args), x, channels_last=True)
    agree(lambda nn: nn.Unflatten(2, (2, -1)), x)


@pytest.mark.parametrize("padding", [None, 2, -1])
@pytest.mark.parametrize("shape", [(), (20,), (3, 5), (0,)])
def test_embedding(agree, shape, padding):
    agree(lambda nn: nn.Embedding(4, 3, padding), np.asarray(agree.rng.integers(0, 4, shape)))


def test_one_hot(agree):
    agree(lambda nn: nn.functional.one_hot, agree.rng.integers(0, 4, (3, 5)), 6)


def _labels(agree, shape):
    axis = min(len(shape) - 1, 1)
    return np.asarray(agree.rng.integers(0, shape[axis], shape[:axis] + shape[axis + 1 :]))


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("shape", [(5,), (9, 5), (9, 1), (3, 5, 4), (2, 5, 3, 3), (0, 5)])
@pytest.mark.parametrize("weighted", [False, True])
def test_class_losses(agree, shape, weighted, reduction):
    x, labels = agree.randn(*shape) * 5, _labels(agree, shape)
    weight = np.abs(agree.randn(shape[min(len(shape) - 1, 1)])) if weighted else None
    soft = np.abs(agree.randn(*shape))
    common = {"weight": weight, "reduction": reduction, "constant": [weight]}
    for ignored in (-100, 2):
        agree(lambda nn: nn.functional.nll_loss, x, labels, ignore_index=ignored, **common)
    for smoothing in (0.0, 0.2):
        common["label_smoothing"] = smoothing
        agree(lambda nn: nn.functional.cross_entropy, x, soft, **common)
        for ignored in (-100, 2):
            agree(lambda nn: nn.functional.cross_entropy, x, labels, ignore_index=ignored, **common)


def test_cross_entropy_edges(agree):
    x = np.array([[0, -np.inf, 1], [1e4, -1e4, 0], [1, 2, 3]])
    agree(lambda nn: nn.CrossEntropyLoss(), x, np.array([2, 1, -100]))
    agree(lambda nn: nn.CrossEntropyLoss(), x, np.array([-100] * 3))
    agree(lambda nn: nn.CrossEntropyLoss(), x, np.array([0, 0, 2], np.uint8))
    agree(lambda nn: nn.NLLLoss(ignore_index=1), x, np.array([2, 1, 0]))


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("MSELoss", "L1Loss", "HuberLoss", "BCEWithLogitsLoss")),
        *(("HuberLoss", {"delta": 0.3}), ("SmoothL1Loss", {"beta": 2.0})),
        ("SmoothL1Loss", {"beta": 0.0}),
    ],
)
def test_elementwise_losses(agree, name, options, reduction):
    for x, target in [
        (agree.randn(3, 5) * 2, agree.rng.random((3, 5))),
        (EXTREMES, np.zeros(len(EXTREMES))),
        (EXTREMES, np.ones(len(EXTREMES))),
        (agree.randn(), agree.randn()),
    ]:
        agree(lambda nn: getattr(nn, name)(reduction=reduction, **options), x, target)


def test_weighted_binary_cross_entropy(agree):
    weight, positive = agree.rng.random((3, 1)), agree.rng.random(5) * 3
    x, target = agree.randn(3, 5), agree.rng.random((3, 5))
    agree(
        lambda nn: nn.functional.binary_cross_entropy_with_logits,
        *(x, target, weight),
        pos_weight=positive,
        constant=[weight, positive],
    )


def test_the_comparison_notices_a_difference(agree):
    def slope(nn):
        return 1.0 if nn.__name__ == "torch.nn" else 1.000001

    with pytest.raises(AssertionError, match="result 0"):
        agree(lambda nn: nn.LeakyReLU(slope(nn)), agree.randn(9))
    with pytest.raises(AssertionError, match="gradient 0"):
        agree(lambda nn: nn.LeakyReLU(slope(nn)), np.zeros(9))
