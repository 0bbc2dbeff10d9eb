"""Bad input gets an error that names the values and the remedy."""

import numpy as np
import pytest

import kelparray as ka
from kelparray import nn
from kelparray.nn import functional as F


def ones(*shape):
    return ka.ones(shape, ka.float32)


def attention(**options):
    return nn.MultiheadAttention(4, 2)(*[ones(3, 2, 4)] * 3, **options)


LAYERS = [
    (lambda: nn.Linear(3, 2), (2, 3)),
    (lambda: nn.Conv1d(3, 2, 1), (2, 3, 4)),
    (lambda: nn.ConvTranspose2d(3, 2, 1), (2, 3, 4, 4)),
    (lambda: nn.BatchNorm1d(3), (2, 3)),
    (lambda: nn.LayerNorm(3), (2, 3)),
    (lambda: nn.LSTM(3, 2), (2, 1, 3)),
    (lambda: nn.GRUCell(3, 2), (2, 3)),
]


@pytest.mark.parametrize(("make", "shape"), LAYERS)
@pytest.mark.parametrize("dtype", ["float64", "float16", "uint8"])
def test_another_dtype(make, shape, dtype):
    with pytest.raises(TypeError, match=rf"{dtype}.*astype\(ka.float32\)"):
        make()(np.ones(shape, dtype))


@pytest.mark.parametrize(("make", "shape"), LAYERS)
def test_another_device(gpu, make, shape):
    layer = make().to_gpu(gpu)
    before = {name: value.numpy() for name, value in layer.state_dict().items()}
    with pytest.raises(ka.ResidencyError, match="input is on cpu.*to_gpu"):
        layer(ones(*shape))
    np.testing.assert_equal({k: v.numpy() for k, v in layer.state_dict().items()}, before)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        (r"\(2, 4\).*in_features, 3", lambda: nn.Linear(3, 2)(ones(2, 4))),
        (r"\(3,\)", lambda: F.linear(ones(3), ones(2, 3), ones(3))),
        ("Channels come before", lambda: nn.Conv2d(3, 2, 3)(ones(1, 8, 8, 3))),
        (r"height, width.*\(8, 8\)", lambda: nn.Conv2d(1, 2, 3)(ones(8, 8))),
        ("does not fit", lambda: nn.Conv2d(1, 2, 3, dilation=2)(ones(1, 1, 4, 9))),
        ("groups=2 must divide", lambda: nn.Conv2d(3, 2, 3, groups=2)),
        ("stride must be at least 1", lambda: nn.Conv2d(3, 2, 3, 0)),
        ("one integer or 2", lambda: nn.Conv2d(3, 2, (3, 3, 3))),
        ("stride of 1", lambda: nn.Conv2d(3, 2, 3, 2, "same")),
        ("padding_mode", lambda: nn.Conv2d(3, 2, 3, padding_mode="mirror")),
        ("output_padding", lambda: nn.ConvTranspose1d(1, 1, 3, 2, 0, 2)(ones(1, 4))),
        (r"from \(9,\) to \(10,\)", lambda: nn.ConvTranspose1d(1, 1, 3, 2)(ones(1, 4), [12])),
        ("at most half", lambda: F.max_pool2d(ones(1, 4, 4), 2, padding=2)),
        ("does not fit", lambda: F.avg_pool2d(ones(1, 4, 4), 5)),
        ("output_size", lambda: F.adaptive_avg_pool2d(ones(1, 4, 4), -1)),
        (r"\(batch, 3, height, width\)", lambda: nn.BatchNorm2d(3)(ones(2, 3))),
        ("more than one value", lambda: nn.BatchNorm1d(3)(ones(1, 3))),
        ("running statistics", lambda: F.batch_norm(ones(2, 3), None, None)),
        ("normalized_shape", lambda: nn.LayerNorm(3)(ones(3, 2))),
        ("between 0 and 1", lambda: nn.Dropout(1.5)),
        ("padding_idx 3", lambda: nn.Embedding(3, 2, 3)),
        (r"\(steps, batch, 3\)", lambda: nn.LSTM(3, 2)(ones(4, 1, 2))),
        ("at least one step", lambda: nn.GRU(3, 2)(ones(0, 1, 3))),
        (r"\(1, 5, 2\)", lambda: nn.GRU(3, 2, batch_first=True)(ones(5, 4, 3), ones(5, 1, 2))),
        ("must divide", lambda: nn.MultiheadAttention(5, 2)),
        (r"attn_mask.*\(3, 3\)", lambda: attention(attn_mask=ones(2, 2))),
        (r"key_padding_mask.*\(2, 3\)", lambda: attention(key_padding_mask=ones(3, 2))),
        ("keys, width", lambda: F.scaled_dot_product_attention(ones(2, 3), ones(2, 4), ones(2, 4))),
        (r"labels of shape \(2,\)", lambda: F.cross_entropy(ones(2, 3), [[0], [1]])),
        (r"weight.*\(3,\)", lambda: F.cross_entropy(ones(2, 3), [0, 1], ones(2))),
        ("reduction", lambda: nn.MSELoss(reduction="average")),
        ("input's shape", lambda: F.binary_cross_entropy_with_logits(ones(2, 1), ones(2))),
        ("approximate", lambda: nn.GELU("fast")),
        ("two axes", lambda: nn.init.xavier_uniform_(ones(3))),
    ],
)
def test_bad_shapes_and_settings(message, call):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("integers.*astype", lambda: F.cross_entropy(ones(2, 3), ones(2))),
        ("integers.*astype", lambda: nn.Embedding(3, 2)(ones(2))),
        ("bool or float", lambda: attention(attn_mask=np.ones((3, 3), int))),
        (r"pair \(h, c\)", lambda: nn.LSTMCell(3, 2)(ones(1, 3), ones(1, 2))),
        ("in_features must be an integer", lambda: nn.Linear(784 / 2, 3)),
        ("not a device", lambda: nn.Linear(1, 1).to(ka.float64, "cpu")),
    ],
)
def test_bad_types(message, call):
    with pytest.raises(TypeError, match=message):
        call()


def test_a_target_that_broadcasts_is_warned_about():
    with pytest.warns(UserWarning, match=r"broadcast to \(3, 3\)"):
        F.mse_loss(ones(3, 1), ones(3))
