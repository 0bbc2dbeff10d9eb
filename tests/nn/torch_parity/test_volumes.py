"""The 3-d layers and adaptive max pooling against PyTorch."""

import numpy as np
import pytest
from autograd_helpers import assert_derivatives
from hypothesis import assume, given, settings, strategies as st

import kelparray as ka
from kelparray import nn
from kelparray.nn import functional as F

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def triples(low, high):
    return st.tuples(*[st.integers(low, high)] * 3)


@settings(max_examples=30)
@given(triples(0, 3), triples(1, 3), triples(1, 3), triples(0, 2), triples(1, 2), st.integers(1, 2))
def test_conv3d(agree, spare, kernel, stride, padding, dilation, groups):
    size = [n + d * (k - 1) + 1 for n, k, d in zip(spare, kernel, dilation, strict=True)]
    x = agree.randn(2, 4, *size)
    agree(lambda nn: nn.Conv3d(4, 6, kernel, stride, padding, dilation, groups), x)


@settings(max_examples=30)
@given(triples(1, 4), triples(1, 3), triples(1, 3), triples(0, 1), triples(1, 2), triples(0, 2))
def test_conv_transpose3d(agree, size, kernel, stride, padding, dilation, extra):
    extra = tuple(extra[a] % max(stride[a], dilation[a]) for a in range(3))
    reach = [(size[a] - 1) * stride[a] + dilation[a] * (kernel[a] - 1) for a in range(3)]
    assume(all(reach[a] >= 2 * padding[a] for a in range(3)))
    options = kernel, stride, padding, extra, 2, True, dilation
    agree(lambda nn: nn.ConvTranspose3d(4, 6, *options), agree.randn(2, 4, *size))


# Kernels up to 4 reach the unrolled form, the reduction and the passes along single axes.
@settings(max_examples=25)
@given(triples(0, 5), triples(1, 4), triples(1, 3), triples(0, 2), triples(1, 2), st.integers(0, 7))
def test_pool3d(agree, spare, kernel, stride, padding, dilation, flags):
    ceil_mode, counted, last = (bool(flags & bit) for bit in (1, 2, 4))
    padding = tuple(min(p, k // 2) for p, k in zip(padding, kernel, strict=True))
    x = agree.randn(2, 2, *(spare[a] + dilation[a] * (kernel[a] - 1) + 1 for a in range(3)))
    for make in (
        lambda nn: nn.MaxPool3d(kernel, stride, padding, dilation, counted, ceil_mode),
        lambda nn: nn.AvgPool3d(kernel, stride, padding, ceil_mode, counted),
    ):
        agree(make, x, channels_last=last)


@settings(max_examples=25)
@given(st.integers(1, 3), triples(1, 9), triples(1, 5), st.booleans())
def test_adaptive_pooling(agree, axes, size, wanted, last):
    x = agree.randn(2, 2, *size[:axes]).round()  # With ties, which the first must win.
    agree(
        lambda nn: getattr(nn, f"AdaptiveMaxPool{axes}d")(wanted[:axes], True),
        x,
        channels_last=last,
    )
    if axes == 3:
        agree(lambda nn: nn.AdaptiveAvgPool3d(wanted), x, channels_last=last)


VOLUMES = (2, 3, 5, 6, 7)


@pytest.mark.parametrize(
    ("name", "args", "options", "shape"),
    [
        ("Conv3d", (3, 4, (2, 3, 4)), {"padding": "same", "dilation": (2, 1, 1)}, VOLUMES),
        ("Conv3d", (3, 4, 3), {"padding": 1, "padding_mode": "replicate"}, VOLUMES),
        ("Conv3d", (3, 4, 2), {"bias": False}, VOLUMES[1:]),
        ("Conv3d", (3, 4, 2), {}, (0, *VOLUMES[1:])),
        ("ConvTranspose3d", (3, 2, 2, 2), {}, VOLUMES[1:]),
        ("MaxPool3d", (2,), {"return_indices": True}, VOLUMES[1:]),
        ("MaxPool3d", (5, 1, 2), {}, VOLUMES),
        ("MaxPool3d", ((1, 6, 5), 1), {}, VOLUMES),
        ("AvgPool3d", (5, 1, 2), {"count_include_pad": False}, VOLUMES),
        ("AvgPool3d", (2,), {"divisor_override": 3}, VOLUMES[1:]),
        ("AdaptiveAvgPool3d", (1,), {}, VOLUMES),
        ("AdaptiveAvgPool3d", ((None, 4, 2),), {}, VOLUMES[1:]),
        ("AdaptiveMaxPool1d", (3,), {}, (2, 1000)),
        ("AdaptiveMaxPool2d", ((None, 4),), {}, (3, 5, 6)),
        ("AdaptiveMaxPool2d", (1, True), {}, (2, 3, 17, 16)),
        ("AdaptiveMaxPool3d", (2,), {}, (0, *VOLUMES[1:])),
        ("BatchNorm3d", (3,), {}, VOLUMES),
    ],
)
def test_other_settings(agree, name, args, options, shape):
    agree(lambda nn: getattr(nn, name)(*args, **options), agree.randn(*shape))


def test_pooling_on_devices(agree_on_device):
    def layers(nn):
        return nn.Sequential(nn.AvgPool3d((2, 1, 1), 1), nn.AdaptiveMaxPool3d((2, 3, 4), True))

    agree_on_device(layers, agree_on_device.randn(2, 19, 5, 3, 5), channels_last=True)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, w, b: F.conv3d(x, w, b, (1, 2, 1), 1), [(2, 2, 2, 3, 2), (3, 2, 2, 2, 2), (3,)]),
        (lambda x, w: F.conv_transpose3d(x, w, stride=2), [(2, 2, 1, 2), (2, 3, 2, 1, 2)]),
        (lambda x: F.max_pool3d(x, 2, 1, 1), [(2, 3, 3, 2)]),
        (lambda x: F.avg_pool3d(x, 2, 1, 1), [(1, 2, 3, 3, 2)]),
        (lambda x: F.adaptive_max_pool2d(x, (2, 3)), [(2, 5, 4)]),
        (lambda x: F.batch_norm(x, None, None, training=True), [(2, 2, 2, 3, 2)]),
        (F.dropout3d, [(6, 2, 1, 2)]),
    ],
)
def test_third_derivatives(function, shapes):
    rng = np.random.default_rng(0)
    leaves = [ka.asarray(rng.standard_normal(shape)).requires_grad_() for shape in shapes]
    assert_derivatives(lambda: function(*leaves), leaves, order=3)


@pytest.mark.parametrize("batch", [(), (5,)])
@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize(("layer", "size"), [(nn.Dropout1d, (6,)), (nn.Dropout3d, (2, 3, 2))])
def test_dropout_takes_whole_channels(layer, size, inplace, batch):
    ka.manual_seed(0)
    leaf = ka.ones((*batch, 200, *size), requires_grad=True)
    x = leaf * 1
    y = layer(0.75, inplace)(x)
    y.sum().backward()
    channels = y.numpy().reshape(-1, np.prod(size))
    assert (channels == channels[:, :1]).all()
    assert set(channels.flat) == {0, 4}
    assert channels.mean() == pytest.approx(1, abs=0.3)
    assert (y is x) == inplace
    np.testing.assert_array_equal(leaf.grad.numpy(), y.numpy())
    assert layer().eval()(x) is x


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv3d(2, 2, 1),
        nn.MaxPool3d(1),
        nn.AdaptiveMaxPool3d(1),
        nn.BatchNorm3d(2),
        nn.Dropout3d(),
    ],
)
def test_an_image_is_refused(layer):
    with pytest.raises(ValueError, match=r"depth, height, width.*not \(2, 2, 2\)"):
        layer(ka.ones((2, 2, 2), ka.float32))
