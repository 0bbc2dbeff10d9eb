"""Resizing, padding, patches and warping against PyTorch: swept on the host, sampled on devices."""

import inspect
import itertools

import numpy as np
import pytest
import torch

import kelparray as ka
from kelparray import nn

F = nn.functional
FILTERS = {1: ["linear"], 2: ["bilinear", "bicubic"], 3: ["trilinear"]}
PADS = ["Zero", "Constant", "Reflection", "Replication", "Circular"]


def function(name, *args, **settings):
    return lambda nn: lambda *arrays: getattr(nn.functional, name)(*arrays, *args, **settings)


def modes(axes):
    yield from ({"mode": mode} for mode in ("nearest", "nearest-exact", "area"))
    for mode, aligned in itertools.product(FILTERS[axes], (False, True)):
        for antialias in (False, True)[: 1 + (axes == 2)]:
            yield {"mode": mode, "align_corners": aligned, "antialias": antialias}


@pytest.mark.parametrize(
    ("lengths", "target"),
    [
        ((7,), {"size": 17}),
        ((1,), {"size": 50}),
        ((90,), {"size": 1}),
        ((9,), {"scale_factor": 0.7}),
        ((5, 4), {"scale_factor": 2}),
        ((5, 4), {"scale_factor": (3, 1)}),
        ((5, 4), {"size": (5, 4)}),
        ((5, 7), {"scale_factor": (1.7, 2.6)}),
        ((5, 7), {"scale_factor": (1.7, 0.45), "recompute_scale_factor": True}),
        ((12, 9), {"size": (5, 4)}),
        ((2, 85), {"size": (83, 2)}),
        ((1, 3), {"size": (4, 2)}),
        ((3, 4, 5), {"scale_factor": 2}),
        ((3, 7, 5), {"size": (7, 3, 6)}),
    ],
)
def test_interpolate(agree, lengths, target):
    for i, mode in enumerate(modes(len(lengths))):
        make = function("interpolate", **target, **mode)
        agree(make, agree.randn(2, 3, *lengths), channels_last=i % 2)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_breaks_ties_alike_and_its_gradient_counts_the_copies(mode):
    for old, new in itertools.product((2, 6, 14, 26, 33), (3, 21, 22, 39, 46, 82, 123)):
        values = np.arange(old, dtype=np.float32).reshape(1, 1, old)
        x = ka.asarray(values, requires_grad=True)
        found = F.interpolate(x, new, mode=mode)
        found.sum().backward()
        # PyTorch's kernels differ at ties. Its gradient has the rule of its header, UpSample.h.
        theirs = torch.tensor(values, requires_grad=True)
        torch.nn.functional.interpolate(theirs, new, mode=mode).sum().backward()
        assert x.grad.tolist() == theirs.grad.tolist(), (old, new)
        expected = np.repeat(values, theirs.grad.long().ravel())
        assert found.ravel().tolist() == expected.tolist(), (old, new)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize(
    ("shape", "widths"),
    [
        ((2, 3, 5), (4, 2)),
        ((3, 5), (0, 3)),
        ((2, 3, 6), (-2, 3)),
        ((2, 3, 6), (4, -2)),
        ((2, 3, 6), (-1, -2)),
        ((2, 3, 50), (40, 11)),
        ((2, 3, 50), (40, -3)),
        ((2, 3, 4, 5), (1, 2, 3, 0)),
        ((2, 3, 4, 5), (0, 0, 0, 0)),
        ((3, 4, 5), (-1, 2, 1, -1)),
        ((0, 3, 4, 5), (1, 1, 1, 1)),
        ((2, 2, 3, 4, 5), (1, 2, 2, 1, 1, 2)),
    ],
)
def test_pad(agree, mode, shape, widths):
    value = 1.5 if mode == "constant" else None
    for last in (False, True):
        agree(function("pad", widths, mode, value), agree.randn(*shape), channels_last=last)


def test_pad_at_its_limits(agree):
    agree(function("pad", (3, 2), "replicate"), agree.randn(2, 3, 1))
    agree(function("pad", (-2, 5), "replicate"), agree.randn(2, 3, 1))
    agree(function("pad", (3, -2), "replicate"), agree.randn(2, 3, 1))
    agree(function("pad", (-5, 4), "replicate"), agree.randn(2, 3, 4))
    agree(function("pad", (4, -5), "replicate"), agree.randn(2, 3, 4))
    agree(function("pad", (3, -4), "reflect"), agree.randn(2, 3, 4))
    agree(function("pad", (4, 4), "circular"), agree.randn(2, 3, 4))
    agree(function("pad", (1, 0, 0, 2, -1, 1), value=-np.inf), agree.randn(2, 3, 4))
    agree(function("pad", (1, 2), value=2), agree.randn(2, 0))
    agree(function("pad", (-2, -2)), agree.randn(2, 4))
    agree(function("pad", (1, 2), value=-100), np.arange(6).reshape(2, 3))
    agree(function("pad", (1, 2), value=True), np.arange(3) > 1)


@pytest.mark.parametrize("kind", PADS)
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_padding_layers(agree, kind, axes):
    for padding in (2, (1, 2, 0, 1, 2, 0)[: 2 * axes]):
        args = (padding, 0.5) if kind == "Constant" else (padding,)
        x = agree.randn(2, 2, *(3, 4, 5)[:axes])
        agree(lambda nn, args=args: getattr(nn, f"{kind}Pad{axes}d")(*args), x)


@pytest.mark.parametrize("last", [False, True])
def test_layers(agree, last):
    for make, shape in [
        (lambda nn: nn.Upsample(scale_factor=2), (2, 3, 4)),
        (lambda nn: nn.Upsample((5, 9), mode="bicubic", align_corners=True), (2, 3, 4, 5)),
        (lambda nn: nn.UpsamplingNearest2d(7), (2, 3, 4, 5)),
        (lambda nn: nn.UpsamplingBilinear2d(scale_factor=2), (2, 3, 4, 5)),
        (lambda nn: nn.PixelShuffle(2), (2, 12, 4, 5)),
        (lambda nn: nn.PixelShuffle(3), (9, 2, 1)),
        (lambda nn: nn.PixelShuffle(1), (2, 3, 2, 4, 5)),
        (lambda nn: nn.PixelUnshuffle(2), (2, 3, 4, 6)),
        (lambda nn: nn.PixelUnshuffle(3), (2, 2, 1, 3, 6)),
    ]:
        agree(make, agree.randn(*shape), channels_last=last)


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize(
    "settings",
    [(3,), (2, 1, 0, 2), ((2, 3), (3, 1), (2, 1), (1, 2)), (4, 2, 1, 4), (2, 1, 0, 3), (7, 1, 3)],
)
def test_unfold_and_fold(agree, batch, settings):
    x = agree.randn(*batch, 3, 8, 9)
    agree(lambda nn: nn.Unfold(*settings), x, channels_last=True)
    columns = agree.randn(*F.unfold(x, *settings).shape)
    agree(lambda nn: nn.Fold((8, 9), *settings), columns)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_grid_sample(agree, mode, padding, aligned):
    make = function("grid_sample", mode, padding, aligned)
    agree(make, agree.randn(2, 3, 4, 5), 2 * agree.randn(2, 6, 7, 2), channels_last=aligned)
    agree(make, agree.randn(1, 2, 1, 3), agree.randn(1, 3, 2, 2))
    agree(make, agree.randn(1, 2, 5, 3), np.array([[[[-1, 1], [0, -1], [1, 0.5], [3, -3]]]]))
    if mode != "bicubic":
        agree(make, agree.randn(2, 3, 3, 4, 5), agree.randn(2, 2, 3, 4, 3))


@pytest.mark.filterwarnings("ignore:Since version 1.3.0")
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("size", [(2, 3, 4, 5), (1, 1, 1, 3), (2, 1, 3, 4, 5)])
def test_affine_grid(agree, size, aligned):
    axes = len(size) - 2
    agree(function("affine_grid", size, aligned), agree.randn(size[0], axes, axes + 1))


IMAGES = (2, 19, 5, 6)
SAMPLES = {
    "nearest": (function("interpolate", (11, 7)), IMAGES),
    "bilinear": (function("interpolate", scale_factor=2, mode="bilinear"), IMAGES),
    "looped": (function("interpolate", (5, 120), mode="bicubic"), IMAGES),
    "reflect": (function("pad", (1, 2, 2, -1), "reflect"), IMAGES),
    "fold": (function("unfold", 3, 1, 1, 2), IMAGES),
    "warp": (function("grid_sample", align_corners=False), IMAGES, (2, 3, 4, 2)),
}


def test_interpolate_on_devices(agree_on_device):
    agree_on_device(SAMPLES["bilinear"][0], agree_on_device.randn(*IMAGES), channels_last=True)


def test_grid_sample_on_a_device(agree, gpu):
    agree = type(agree)(gpu, "float32")
    make, *shapes = SAMPLES["warp"]
    agree(make, *(agree.randn(*shape) for shape in shapes), channels_last=True)


@pytest.mark.parametrize("name", SAMPLES)
def test_in_half(agree_in_half, name):
    make, *shapes = SAMPLES[name]
    agree_in_half(make, *(agree_in_half.randn(*s) for s in shapes))


def test_argument_order_and_defaults():
    layers = ["Upsample", "UpsamplingNearest2d", "UpsamplingBilinear2d", "Unfold", "Fold"]
    layers += ["PixelShuffle", "PixelUnshuffle", *(f"{kind}Pad2d" for kind in PADS)]
    functions = ["interpolate", "pad", "grid_sample", "affine_grid", "unfold", "fold"]
    for modules, names in (((nn, torch.nn), layers), ((F, torch.nn.functional), functions)):
        for name in names:
            signatures = [inspect.signature(getattr(module, name)) for module in modules]
            ours, theirs = (
                [(p.name, p.default) for p in s.parameters.values()] for s in signatures
            )
            assert ours == theirs, name
