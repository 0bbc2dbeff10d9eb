"""One odd-shaped case for each kind of kernel: in float32 on every device, and in float16."""

import numpy as np
import pytest

LABELS = np.arange(9) * 5 % 19
IMAGES = (3, 19, 9, 7)

# Each is a function of `nn`, and its arguments. A tuple stands for random floats of that shape.
CASES = {
    "linear": (lambda nn: nn.Linear(37, 19), (3, 5, 37)),
    **{
        name: (lambda nn, name=name: getattr(nn, name)(), (5, 37))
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
    "softmax": (lambda nn: nn.Softmax(-1), (5, 37)),
    "log_softmax": (lambda nn: nn.LogSoftmax(1), (3, 19, 5)),
    "cross_entropy": (lambda nn: nn.CrossEntropyLoss(), (9, 19), LABELS),
    "smoothed": (
        lambda nn: nn.CrossEntropyLoss(ignore_index=5, label_smoothing=0.1),
        (9, 19),
        LABELS,
    ),
    "nll": (lambda nn: nn.NLLLoss(reduction="none"), (9, 19), LABELS),
    **{
        name: (lambda nn, name=name: getattr(nn, name)(), (5, 37), (5, 37))
        for name in ("MSELoss", "L1Loss", "HuberLoss", "BCEWithLogitsLoss")
    },
    "embedding": (lambda nn: nn.Embedding(7, 19, 3), LABELS % 7),
    "conv": (lambda nn: nn.Conv2d(19, 5, 3, (2, 1), 1), IMAGES),
    "depthwise": (lambda nn: nn.Conv2d(19, 19, 3, 1, 1, groups=19), IMAGES),
    "conv1d": (lambda nn: nn.Conv1d(6, 4, 3, dilation=2, groups=2), (3, 6, 11)),
    "transposed": (lambda nn: nn.ConvTranspose2d(19, 5, 3, 2, 1, 1), IMAGES),
    "max_pool": (lambda nn: nn.MaxPool2d(2), IMAGES),
    "overlapping": (lambda nn: nn.MaxPool2d(3, 2, 1), IMAGES),
    "separated": (lambda nn: nn.MaxPool2d(5, 1, 2), IMAGES),
    "big_window": (lambda nn: nn.MaxPool2d(7, 1, 3, return_indices=True), IMAGES),
    "avg_pool": (lambda nn: nn.AvgPool2d(3, 2, 1, True, False), IMAGES),
    "adaptive": (lambda nn: nn.AdaptiveAvgPool2d((4, 3)), IMAGES),
    "global": (lambda nn: nn.AdaptiveAvgPool2d(1), IMAGES),
    "batch_norm": (lambda nn: nn.BatchNorm2d(19), IMAGES),
    "batch_norm_eval": (lambda nn: nn.BatchNorm2d(19).eval(), IMAGES),
    "layer_norm": (lambda nn: nn.LayerNorm(37), (5, 37)),
    "local_response": (lambda nn: nn.LocalResponseNorm(5, 0.5), IMAGES),
    "lstm": (lambda nn: nn.LSTM(5, 19, 2), (4, 3, 5)),
    "gru": (lambda nn: nn.GRU(5, 19, bidirectional=True), (4, 3, 5)),
    "attention": (lambda nn: nn.MultiheadAttention(18, 3), (5, 2, 18), (19, 2, 18), (19, 2, 18)),
}


def _check(agree, name):
    make, *args = CASES[name]
    arrays = [agree.randn(*arg) if isinstance(arg, tuple) else arg for arg in args]
    agree(make, *arrays, channels_last=args[0] is IMAGES)


@pytest.mark.parametrize("name", CASES)
def test_float32(agree_on_device, name):
    _check(agree_on_device, name)


@pytest.mark.parametrize("name", CASES)
def test_float16(agree_in_half, name):
    _check(agree_in_half, name)
