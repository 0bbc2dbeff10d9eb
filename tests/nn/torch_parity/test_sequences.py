"""Recurrent layers and attention against PyTorch."""

import numpy as np
import pytest


def _state(agree, name, *shape):
    return (agree.randn(*shape), agree.randn(*shape)) if "LSTM" in name else agree.randn(*shape)


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
@pytest.mark.parametrize("with_state", [False, True])
@pytest.mark.parametrize(
    ("options", "shape", "state"),
    [
        ({}, (4, 3, 5), (1, 3, 7)),
        ({"bias": False}, (1, 1, 5), (1, 1, 7)),
        ({"num_layers": 3, "batch_first": True}, (3, 4, 5), (3, 3, 7)),
        ({"num_layers": 2, "bidirectional": True}, (4, 3, 5), (4, 3, 7)),
        ({"bidirectional": True, "batch_first": True}, (4, 5), (2, 7)),
    ],
)
def test_sequence_layers(agree, name, options, shape, state, with_state):
    hx = _state(agree, name, *state) if with_state else None
    agree(lambda nn: getattr(nn, name)(5, 7, **options), agree.randn(*shape), hx)


@pytest.mark.parametrize(
    ("name", "used"), [("LSTM", 0), ("LSTM", 1), ("LSTM", 2), ("GRU", 0), ("GRU", 1)]
)
def test_one_result_used(agree, name, used):
    def make(nn):
        class Picking(getattr(nn, name)):
            def forward(self, x):
                output, state = super().forward(x)
                return (output, *(state if name == "LSTM" else [state]))[used]

        return Picking(5, 7, 2)

    x = agree.randn(4, 3, 5)
    agree(make, x, constant=[x])


@pytest.mark.parametrize("name", ["LSTMCell", "GRUCell"])
@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize("bias", [True, False])
def test_cells(agree, name, batch, bias):
    for hx in (None, _state(agree, name, *batch, 7)):
        agree(lambda nn: getattr(nn, name)(5, 7, bias), agree.randn(*batch, 5), hx)


def _attention(nn):
    return nn.functional.scaled_dot_product_attention


@pytest.mark.parametrize(
    ("batch", "key_batch"), [((), ()), ((2,), (2,)), ((2, 3), (2, 3)), ((2, 3), (2, 1))]
)
def test_scaled_dot_product_attention(agree, batch, key_batch):
    arrays = agree.randn(*batch, 4, 5), agree.randn(*key_batch, 6, 5), agree.randn(*key_batch, 6, 3)
    visible = agree.rng.random((4, 6)) > 0.4
    visible[1] = False
    agree(_attention, *arrays)
    agree(_attention, *arrays, is_causal=True, scale=0.7, channels_last=True)
    agree(_attention, *arrays, visible)
    agree(_attention, *arrays, agree.randn(4, 6), constant=arrays[1:])
    agree(_attention, *arrays, agree.randn(*batch, 1, 6))


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"bias": False}, {"add_bias_kv": True, "add_zero_attn": True}, {"kdim": 3, "vdim": 7}],
)
def test_multihead_attention(agree, options, batch_first):
    def make(nn):
        return nn.MultiheadAttention(6, 2, batch_first=batch_first, **options)

    def tokens(count, width):
        return agree.randn(*((3, count) if batch_first else (count, 3)), width)

    arrays = tokens(4, 6), tokens(5, options.get("kdim", 6)), tokens(5, options.get("vdim", 6))
    padding = np.arange(5) >= np.array([[5], [2], [4]])
    agree(make, *arrays)
    agree(make, *arrays, padding, attn_mask=np.triu(np.ones((4, 5), bool), 1))
    agree(make, *arrays, agree.randn(3, 5), attn_mask=agree.randn(6, 4, 5))
    agree(make, *arrays, average_attn_weights=False)
    unbatched = [x[0] if batch_first else x[:, 0] for x in arrays]
    agree(make, *unbatched, padding[1], attn_mask=np.zeros((2, 4, 5), bool))
    if "kdim" not in options:
        agree(make, *[arrays[0]] * 3, need_weights=False)
        agree(make, *[arrays[0]] * 3, attn_mask=np.triu(np.ones((4, 4), bool), 1), is_causal=True)


def test_only_the_attention_weights_used(agree):
    def make(nn):
        class Weights(nn.MultiheadAttention):
            def forward(self, x):
                return super().forward(x, x, x)[1]

        return Weights(6, 3)

    agree(make, agree.randn(4, 2, 6))
