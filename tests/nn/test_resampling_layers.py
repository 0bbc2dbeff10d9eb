"""Resizing, padding, patches and warping: higher derivatives, layouts, launches and errors."""

import numpy as np
import pytest
from autograd_helpers import assert_derivatives
from capture_helpers import QUICK, counted
from numpy.testing import assert_allclose

import kelparray as ka
from kelparray import nn

F = nn.functional
SHAPE = (2, 4, 4, 6)

# Each is a function of images, and the most launches that it takes forward and backward.
LINEAR = {
    "nearest": (lambda x: F.interpolate(x, scale_factor=2), 1, 1),
    "uneven": (lambda x: F.interpolate(x, (7, 5), mode="nearest-exact"), 1, 1),
    "bilinear": (lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), 2, 2),
    "aligned": (nn.UpsamplingBilinear2d(scale_factor=2), 2, 2),
    "bicubic": (lambda x: F.interpolate(x, (9, 70), mode="bicubic"), 2, 2),
    "area": (lambda x: F.interpolate(x, (3, 4), mode="area"), 2, 2),
    "antialias": (lambda x: F.interpolate(x, (2, 4), mode="bilinear", antialias=True), 6, 3),
    "constant": (nn.ConstantPad2d((1, -1, 2, 0), 3.0), 1, 1),
    "reflect": (nn.ReflectionPad2d(2), 1, 1),
    "replicate": (nn.ReplicationPad2d(2), 1, 1),
    "circular": (nn.CircularPad2d(2), 1, 1),
    "shuffle": (nn.PixelShuffle(2), 1, 1),
    "unshuffle": (nn.PixelUnshuffle(2), 1, 1),
}
OTHERS = {
    "wide edge": nn.ReplicationPad2d((12, 0, 1, 1)),
    "patches": lambda x: F.fold(F.unfold(x, 3, padding=1) ** 2, (4, 6), 3, padding=1),
}
EVERY = {**{name: case[0] for name, case in LINEAR.items()}, **OTHERS}


def randn(*shape, device="cpu", seed=0):
    values = np.random.default_rng(seed).standard_normal(shape)
    return ka.asarray(values, device=device, requires_grad=True)


@pytest.mark.parametrize("name", EVERY)
def test_higher_derivatives(name):
    x = randn(*SHAPE)
    assert_derivatives(lambda: EVERY[name](x), [x], order=3)


@pytest.mark.parametrize(
    ("mode", "padding", "axes"),
    [
        ("bilinear", "zeros", 2),
        ("bilinear", "reflection", 3),
        ("bicubic", "border", 2),
        ("nearest", "zeros", 2),
    ],
)
def test_higher_derivatives_of_warping(mode, padding, axes):
    x, theta = randn(2, 2, *(3, 4, 3)[:axes]), randn(2, axes, axes + 1, seed=1)

    def warp():
        return F.grid_sample(x, F.affine_grid(theta * 0.6, x.shape), mode, padding)

    assert_derivatives(warp, [x, theta], order=3)


@pytest.mark.parametrize("name", LINEAR)
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_few_launches_and_the_order_in_memory_is_kept(name, order):
    function, forward, backward = LINEAR[name]
    if order[-1] == 1 and name in ("bilinear", "aligned"):
        forward = backward = 1
    x = ka.ones([SHAPE[axis] for axis in order], ka.float32, device=QUICK)
    x = x.transpose(*np.argsort(order)).detach().requires_grad_()
    with ka.no_transfers(), ka.track() as there:
        y = function(x)
    pull = ka.ones_like(y)
    with ka.no_transfers(), ka.track() as back:
        (grad,) = ka.autograd.grad(y, x, pull)
    assert 0 < there.launches <= forward and 0 < back.launches <= backward
    assert y.transpose(order).flags.c_contiguous and grad.transpose(order).flags.c_contiguous


@pytest.mark.parametrize("name", [*EVERY, "warp"])
def test_a_gradient_penalty_replays(name):
    theta = randn(2, 2, 3, device=QUICK)
    function = EVERY.get(name, lambda x: F.grid_sample(x, F.affine_grid(theta, SHAPE)))

    def step(x):
        x = x.detach().requires_grad_()
        (slope,) = ka.autograd.grad(ka.sin(function(x)).sum(), x, create_graph=True)
        return ka.autograd.grad((slope**2).sum() + function(x).sum(), x)[0]

    captured, runs = counted(step)
    for seed in range(4):
        x = randn(*SHAPE, device=QUICK, seed=seed).detach()
        assert_allclose(captured(x).numpy(), step(x).numpy(), atol=1e-12)
    assert len(runs) == 1


def test_labels_keep_their_values():
    labels = ka.asarray([[[2**60 + 1, -3]]])
    assert F.interpolate(labels, 3).tolist() == [[[2**60 + 1, 2**60 + 1, -3]]]
    assert F.pad(labels, (1, 0), "reflect").tolist() == [[[-3, 2**60 + 1, -3]]]
    mask = F.interpolate(labels > 0, scale_factor=2)
    assert mask.dtype == bool and mask.tolist() == [[[True, True, False, False]]]


@pytest.mark.parametrize("name", ["same size", "no border", "shuffle"])
def test_a_result_is_never_its_input(name):
    x = ka.zeros((1, 1, 2, 2))
    y = {
        "same size": lambda: F.interpolate(x, 2),
        "no border": lambda: F.pad(x, (0, 0)),
        "shuffle": lambda: F.pixel_shuffle(x, 1),
    }[name]()
    y += 1
    assert not x.any()


def test_points_that_are_far_away_or_undefined():
    x = ka.ones((1, 1, 2, 2), requires_grad=True)
    grid = ka.asarray([[[[1e30, 0], [-np.inf, 0], [np.nan, 0]]]])
    assert_allclose(F.grid_sample(x, grid).numpy().ravel(), [0, 0, np.nan])
    assert_allclose(F.grid_sample(x, grid, padding_mode="border").numpy().ravel(), [1, 1, np.nan])
    F.grid_sample(x, grid).sum().backward()
    assert not x.grad.any()


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda x: F.interpolate(x), ValueError, "either size or scale_factor"),
        (lambda x: F.interpolate(x, 3, 2.0), ValueError, "not both"),
        (lambda x: F.interpolate(x, (3, 3, 3)), ValueError, r"spatial axes \(4, 6\)"),
        (lambda x: F.interpolate(x, 2.5), TypeError, "size must be an integer"),
        (lambda x: F.interpolate(x, scale_factor=0.1), ValueError, "leaves nothing"),
        (lambda x: F.interpolate(x, scale_factor=-1), ValueError, "above 0"),
        (lambda x: F.interpolate(x, 3, mode="linear"), ValueError, "needs 3 axes"),
        (lambda x: F.interpolate(x, 3, align_corners=True), ValueError, "Leave it out"),
        (lambda x: F.interpolate(x, 3, antialias=True), ValueError, "antialias is for"),
        (lambda x: F.interpolate(x[0, 0], 3), ValueError, "batch axis"),
        (lambda x: F.interpolate(x > 0, 3, mode="area"), TypeError, "floats are needed"),
        (lambda x: nn.Upsample(3, mode="cubic"), ValueError, "mode is one of"),
        (lambda x: F.pad(x, (1, 2, 3)), ValueError, "two widths"),
        (lambda x: F.pad(x, ((1, 1), (2, 2))), TypeError, "use ka.pad"),
        (lambda x: F.pad(x, (1,) * 10), ValueError, "widths for 5 axes"),
        (lambda x: F.pad(x, (-4, -3)), ValueError, "crops more"),
        (lambda x: F.pad(x, (6, 0), "reflect"), ValueError, "at most 5"),
        (lambda x: F.pad(x, (7, 0), "circular"), ValueError, "at most 6"),
        (lambda x: F.pad(x, (1, 0), "reflect", 2), ValueError, 'for mode "constant"'),
        (lambda x: F.pad(x, (1, 0), "edge"), ValueError, "replicate"),
        (lambda x: F.pad(x.astype(ka.uint8), (1, 0), value=-1), ValueError, "does not fit"),
        (lambda x: nn.ReflectionPad2d((1, 2)), ValueError, "one integer or 4"),
        (lambda x: F.pixel_shuffle(x, 3), ValueError, "multiple of 3"),
        (lambda x: F.pixel_unshuffle(x, 4), ValueError, "multiples of 4"),
        (lambda x: F.unfold(x, 5), ValueError, "does not fit"),
        (lambda x: F.fold(x[0], 5, 2), ValueError, "4 by 4 patches"),
        (lambda x: F.grid_sample(x, x), ValueError, "needs a grid of shape"),
        (lambda x: F.grid_sample(x, x[..., :2], "linear"), ValueError, "mode is one of"),
        (lambda x: F.grid_sample(x, x[..., :2].astype("f4")), TypeError, "Convert the grid"),
        (lambda x: F.affine_grid(x[0], SHAPE), ValueError, "theta of shape"),
    ],
)
def test_errors(call, error, text):
    with pytest.raises(error, match=text):
        call(ka.ones(SHAPE))
