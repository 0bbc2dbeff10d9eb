"""Convolution, pooling and normalisation against PyTorch."""

import numpy as np
import pytest
from hypothesis import assume, given, settings, strategies as st

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@settings(max_examples=60)
@given(
    pairs(1, 9), pairs(1, 4), pairs(1, 3), pairs(0, 3), pairs(1, 2), pairs(1, 3), st.integers(1, 3)
)
def test_conv2d(agree, size, kernel, stride, padding, dilation, channels, groups):
    assume(all(size[a] + 2 * padding[a] > dilation[a] * (kernel[a] - 1) for a in (0, 1)))
    inputs, outputs = (groups * n for n in channels)
    agree(
        lambda nn: nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups),
        agree.randn(2, inputs, *size),
    )


@settings(max_examples=60)
@given(pairs(1, 5), pairs(1, 4), pairs(1, 3), pairs(0, 2), pairs(1, 3), pairs(0, 2), st.booleans())
def test_conv_transpose2d(agree, size, kernel, stride, padding, dilation, extra, grouped):
    extra = tuple(extra[a] % max(stride[a], dilation[a]) for a in (0, 1))
    reach = [(size[a] - 1) * stride[a] + dilation[a] * (kernel[a] - 1) for a in (0, 1)]
    assume(all(reach[a] >= 2 * padding[a] for a in (0, 1)))
    settings = kernel, stride, padding, extra, 1 + grouped, True, dilation
    agree(lambda nn: nn.ConvTranspose2d(4, 6, *settings), agree.randn(2, 4, *size))


@pytest.mark.parametrize(
    ("name", "args", "options", "shape"),
    [
        ("Conv2d", (3, 4, (2, 4)), {"padding": "same", "dilation": (3, 1)}, (2, 3, 6, 5)),
        ("Conv2d", (3, 4, 3), {"padding": "valid", "bias": False}, (3, 6, 5)),
        ("Conv2d", (3, 4, 3), {}, (0, 3, 6, 5)),
        *(
            ("Conv2d", (3, 4, 3), {"padding": (1, 2), "padding_mode": mode}, (2, 3, 6, 5))
            for mode in ("reflect", "replicate", "circular")
        ),
        ("Conv1d", (4, 6, 3, 2, 1, 2, 2), {}, (3, 4, 11)),
        ("Conv1d", (4, 4, 4), {"padding": "same", "groups": 4}, (4, 11)),
        ("ConvTranspose1d", (4, 2, 3, 2, 1, 1), {}, (3, 4, 5)),
        ("ConvTranspose2d", (4, 2, 3, 2), {"bias": False}, (4, 5, 3)),
    ],
)
def test_other_convolutions(agree, name, args, options, shape):
    agree(lambda nn: getattr(nn, name)(*args, **options), agree.randn(*shape))


def test_transpose_to_a_size(agree):
    x = agree.randn(1, 2, 3, 3)
    agree(lambda nn: nn.ConvTranspose2d(2, 2, 3, 2, 1), x, output_size=(1, 2, 6, 5))


# Kernels up to 8 reach both the unrolled form and the reduction.
@settings(max_examples=120)
@given(pairs(1, 18), pairs(1, 8), pairs(1, 3), pairs(0, 3), pairs(1, 2), st.integers(0, 7))
def test_pool2d(agree, size, kernel, stride, padding, dilation, flags):
    ceil_mode, counted, last = (bool(flags & bit) for bit in (1, 2, 4))
    padding = tuple(min(p, k // 2) for p, k in zip(padding, kernel, strict=True))
    size = tuple(max(size[a], dilation[a] * (kernel[a] - 1) + 1 - padding[a]) for a in (0, 1))
    x = agree.randn(2, 3, *size)
    for make in (
        lambda nn: nn.MaxPool2d(kernel, stride, padding, dilation, True, ceil_mode),
        lambda nn: nn.MaxPool2d(kernel, stride, padding, dilation, False, ceil_mode),
        lambda nn: nn.AvgPool2d(kernel, stride, padding, ceil_mode, counted),
        lambda nn: nn.AvgPool2d(kernel, stride, padding, ceil_mode, counted, 3),
    ):
        agree(make, x, channels_last=last)


@pytest.mark.parametrize(
    ("name", "args", "shape"),
    [
        ("MaxPool2d", (2,), (3, 7, 5)),
        ("MaxPool2d", (2,), (0, 3, 7, 5)),
        ("MaxPool2d", (7, 1, 3), (2, 3, 9, 8)),
        ("MaxPool2d", (17, 2), (1, 2, 20, 19)),
        ("MaxPool1d", (3, 2, 1, 2, True), (2, 3, 11)),
        ("MaxPool1d", (50,), (3, 120)),
        ("AvgPool1d", (3, 2, 1, True, False), (2, 3, 10)),
        ("AvgPool2d", (3, 2, 1, False, True, 5), (2, 3, 7, 6)),
        ("AvgPool2d", (7, 1, 3, False, False), (2, 3, 9, 8)),
        ("AdaptiveAvgPool1d", (1,), (2, 3, 7)),
        ("AdaptiveAvgPool1d", (3,), (3, 100)),
        ("AdaptiveAvgPool2d", ((None, 2),), (2, 3, 4, 5)),
    ],
)
def test_other_pooling(agree, name, args, shape):
    x = agree.randn(*shape)
    agree(lambda nn: getattr(nn, name)(*args), x)
    agree(lambda nn: getattr(nn, name)(*args), x, constant=[x], channels_last=True)


@pytest.mark.parametrize("kernel", [3, 7])
def test_max_pool_ties_and_nan(agree, kernel):
    x = agree.rng.integers(0, 2, (1, 2, 9, 9)).astype(float)
    x[0, 1, 4, 4] = np.nan
    agree(lambda nn: nn.MaxPool2d(kernel, 2, 1, return_indices=True), x)
    agree(lambda nn: nn.MaxPool2d(kernel, 2, 1), x)
    agree(lambda nn: nn.MaxPool2d(kernel, 2, 1), x, constant=[x])


@settings(max_examples=60)
@given(pairs(1, 16), pairs(1, 9), st.booleans())
def test_adaptive_avg_pool2d(agree, size, wanted, last):
    agree(lambda nn: nn.AdaptiveAvgPool2d(wanted), agree.randn(2, 3, *size), channels_last=last)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    "options",
    [{}, {"momentum": None}, {"affine": False, "eps": 0.1}, {"track_running_stats": False}],
)
@pytest.mark.parametrize("shape", [(7, 3), (20, 3, 5), (1, 3, 4, 5)])
def test_batch_norm(agree, shape, options, training):
    def make(nn):
        return (nn.BatchNorm2d if len(shape) == 4 else nn.BatchNorm1d)(3, **options).train(training)

    x = agree.randn(*shape) * 2 + 5
    agree(make, x, calls=3)
    agree(make, x, constant=[x], channels_last=True)


def test_functional_batch_norm(agree):
    x, mean, variance = agree.randn(4, 3, 2), agree.randn(3), agree.rng.random(3)
    weight, bias = agree.randn(3), agree.randn(3)
    agree(lambda nn: nn.functional.batch_norm, x, None, None, weight, None, True)
    agree(
        lambda nn: nn.functional.batch_norm,
        x,
        mean,
        variance,
        None,
        bias,
        constant=[mean, variance],
    )


@pytest.mark.parametrize("options", [{}, {"bias": False}, {"elementwise_affine": False}])
@pytest.mark.parametrize(
    ("shape", "last"), [((7,), 7), ((2, 3, 7), 7), ((2, 3, 7), (3, 7)), ((4, 1), 1), ((0, 7), 7)]
)
def test_layer_norm(agree, shape, last, options):
    agree(lambda nn: nn.LayerNorm(last, **options), agree.randn(*shape) + 9, channels_last=True)


@pytest.mark.parametrize("size", [1, 2, 5, 20])
@pytest.mark.parametrize("shape", [(2, 7, 3), (2, 6, 3, 4), (2, 1, 3, 2, 2)])
def test_local_response_norm(agree, shape, size):
    x = agree.randn(*shape)
    agree(lambda nn: nn.LocalResponseNorm(size, 0.8, 0.6, 1.5), x)
    agree(lambda nn: nn.LocalResponseNorm(size), x, constant=[x], channels_last=True)
