"""Each of Caffe's layers against its definition."""

import math

import numpy as np
import pytest
from caffe_helpers import across_channels, convolved, declared, layer, normal, pooled, save, softmax
from hypothesis import assume, given, settings, strategies as st
from onnx_helpers import run

import kelparray as ka
from kelparray.onnx import load_caffe

X = normal(2, 4, 7, 6)
W, HALF, B, DENSE, LAST = (
    normal(6, 4, 3, 3),
    normal(6, 2, 3, 2),
    normal(6),
    normal(6, 168),
    normal(6, 42),
)
MEAN, VARIANCE, GAIN, SHIFT = normal(4), normal(4) ** 2 + 1, normal(4), normal(4)
PLANE, ROWS = normal(7, 6), normal(4, 7)
SUMS = [MEAN * 5, VARIANCE * 5, np.float32([5])]
HALVES = layer("Slice", tops="a b")
A, Z = X[:, :2], X[:, 2:]


def each(values):
    return values[:, None, None]


UNIT = (X - each(MEAN)) / np.sqrt(each(VARIANCE) + 1e-5)
NORM = layer("BatchNorm", tops="n")

# The layers, the weights of `y` or those of each layer, and the results.
CASES = {
    "convolution": (
        layer("Convolution", "num_output: 6 kernel_size: 3"),
        [W, B],
        convolved(X, W, B),
    ),
    "convolution with lists": (
        layer(
            "Convolution",
            "num_output: 6 kernel_size: [3, 2] stride: [2, 1] pad: [1, 2] dilation: [1, 2] "
            "group: 2 bias_term: false",
        ),
        [HALF],
        convolved(X, HALF, 0, (2, 1), (1, 2), (1, 2)),
    ),
    "convolution with pairs": (
        layer(
            "Convolution",
            "num_output: 6 kernel_h: 3 kernel_w: 2 stride_h: 1 stride_w: 2 pad_h: 2 pad_w: 0 "
            "group: 2",
        ),
        [HALF, B],
        convolved(X, HALF, B, (1, 2), (2, 0)),
    ),
    "convolution of two bottoms": (
        HALVES + layer("Convolution", "num_output: 6 kernel_size: [3, 2]", "a b", "y z"),
        [HALF, B],
        [convolved(A, HALF, B), convolved(Z, HALF, B)],
    ),
    "inner product": (
        layer("InnerProduct", "num_output: 6"),
        [DENSE, B],
        X.reshape(2, -1) @ DENSE.T + B,
    ),
    "inner product, transposed and in doubles": (
        layer("InnerProduct", "num_output: 6 transpose: true bias_term: false"),
        [DENSE.T.astype(float)],
        X.reshape(2, -1) @ DENSE.T,
    ),
    "inner product from an axis": (
        layer("InnerProduct", "num_output: 6 axis: -2"),
        [LAST, B],
        X.reshape(2, 4, -1) @ LAST.T + B,
    ),
    "max pooling": (
        layer("Pooling", "kernel_size: 3 stride: 2"),
        [],
        pooled(X, "MAX", (3, 3), (2, 2)),
    ),
    "average pooling": (
        layer("Pooling", "pool: AVE kernel_size: 3 stride: 2 pad: 1"),
        [],
        pooled(X, "AVE", (3, 3), (2, 2), (1, 1)),
    ),
    "pooling without its last window": (
        layer("Pooling", "kernel_size: 2 stride: 2 pad: 1"),
        [],
        pooled(X, "MAX", (2, 2), (2, 2), (1, 1)),
    ),
    "pooling with an empty window": (
        layer("Pooling", "kernel_size: 1 stride: 2"),
        [],
        np.pad(X[..., ::2, ::2], [(0, 0)] * 3 + [(0, 1)], constant_values=np.finfo("f4").min),
    ),
    "global pooling": (
        layer("Pooling", "global_pooling: true")
        + layer("Pooling", "global_pooling: true pool: AVE", tops="z"),
        [],
        [X.max((2, 3), keepdims=True), X.mean((2, 3), keepdims=True)],
    ),
    "LRN": (layer("LRN"), [], across_channels(X, 5, 1, 0.75, 1)),
    "LRN with k": (
        layer("LRN", "local_size: 3 alpha: 0.5 beta: 0.6 k: 2"),
        [],
        across_channels(X, 3, 0.5, 0.6, 2),
    ),
    "LRN within channels": (
        layer("LRN", "local_size: 3 alpha: 0.5 k: 2 norm_region: WITHIN_CHANNEL"),
        [],
        X / (1 + 0.5 * pooled(X * X, "AVE", (3, 3), (1, 1), (1, 1))) ** 0.75,
    ),
    "batch norm": (layer("BatchNorm"), SUMS, UNIT),
    "batch norm that saw no batch": (
        layer("BatchNorm", "eps: 0.25"),
        [MEAN, VARIANCE, np.float32([0])],
        2 * X,
    ),
    "batch norm and scale": (
        NORM + layer("Scale", "bias_term: true", "n", "n", "y"),
        {"n": SUMS, "y": [GAIN, SHIFT]},
        UNIT * each(GAIN) + each(SHIFT),
    ),
    "batch norm that is read twice": (
        NORM + layer("Scale", "", "n") + layer("ReLU", "", "n", "z"),
        {"n": SUMS, "y": [GAIN]},
        [UNIT * each(GAIN), np.maximum(UNIT, 0)],
    ),
    "scale": (layer("Scale", "bias_term: true"), [GAIN, SHIFT], X * each(GAIN) + each(SHIFT)),
    "scale of two axes": (layer("Scale", "num_axes: 2"), [ROWS], X * ROWS[..., None]),
    "scale of the last axes": (layer("Scale", "axis: -2 num_axes: -1"), [PLANE], X * PLANE),
    "scale by one number": (layer("Scale", "num_axes: 0"), [np.float32(3)], X * 3),
    "scale by a bottom": (
        layer("InnerProduct", "num_output: 4 bias_term: false", tops="s")
        + layer("Scale", "axis: 0", "data s"),
        {"s": [DENSE[:4]]},
        X * (X.reshape(2, -1) @ DENSE[:4].T)[..., None, None],
    ),
    "ReLU": (layer("ReLU"), [], np.maximum(X, 0)),
    "leaky ReLU": (layer("ReLU", "negative_slope: 0.2"), [], np.where(X > 0, X, 0.2 * X)),
    "PReLU": (layer("PReLU"), [GAIN], np.where(X > 0, X, each(GAIN) * X)),
    "shared PReLU": (
        layer("PReLU", "channel_shared: true"),
        [np.float32(0.3)],
        np.where(X > 0, X, 0.3 * X),
    ),
    "softmax": (layer("Softmax"), [], softmax(X)),
    "softmax along an axis": (layer("Softmax", "axis: -2"), [], softmax(X, 2)),
    "dropout": (layer("Dropout", "dropout_ratio: 0.3"), [], X),
    "split": (layer("Split", tops="a b") + layer("ReLU", "", "b"), [], [X, np.maximum(X, 0)]),
    "split, whose tops are one memory": (
        layer("Split", tops="a b") + layer("ReLU", "", "b", "b") + layer("Eltwise", "", "a b"),
        [],
        2 * np.maximum(X, 0),
    ),
    "slice": (layer("Slice", "slice_point: [1, 3]", tops="a b c"), [], np.split(X, [1, 3], 1)),
    "slice evenly": (layer("Slice", "axis: -1", tops="a b c"), [], np.split(X, 3, 3)),
    "slice by the old name": (
        layer("Slice", "slice_dim: 2 slice_point: 5", tops="a b"),
        [],
        np.split(X, [5], 2),
    ),
    "concat": (HALVES + layer("Concat", "", "b data"), [], [A, np.concatenate([Z, X], 1)]),
    "concat by the old name": (
        HALVES + layer("Concat", "concat_dim: 0", "b a"),
        [],
        np.concatenate([Z, A]),
    ),
    "sum": (HALVES + layer("Eltwise", "coeff: [1, -2, 0.5]", "a b a"), [], 1.5 * A - 2 * Z),
    "product": (HALVES + layer("Eltwise", "operation: PROD", "a b a"), [], A * Z * A),
    "maximum": (HALVES + layer("Eltwise", "operation: MAX", "a b"), [], np.maximum(A, Z)),
}


def listed(results):
    return results if isinstance(results, list) else [results]


def check(results, expected):
    for result, wanted in zip(listed(results), listed(expected), strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, "f4")
        np.testing.assert_allclose(result, wanted, rtol=2e-5, atol=2e-5)


def files_of(case, folder):
    text, weights, _ = CASES[case]
    weights = weights if isinstance(weights, dict) else {"y": weights}
    return save(folder, declared(X.shape) + text, weights)


@pytest.mark.parametrize("case", CASES)
def test_a_layer_follows_its_definition(case, tmp_path):
    paths = files_of(case, tmp_path)
    for count in (1, 2):
        check(run(load_caffe(*paths[:count], device="cpu"), "cpu", X), CASES[case][2])


SIDES = st.tuples(*(st.integers(*ends) for ends in [(1, 7), (1, 4), (1, 4), (0, 3)]))


@settings(max_examples=50)
@given(st.sampled_from(["MAX", "AVE"]), SIDES, SIDES, st.sampled_from([math.ceil, math.floor]))
def test_pooling_rounds_clips_and_divides_as_caffe_does(tmp_path, method, rows, columns, rounded):
    size, kernel, stride, pad = zip(rows, columns, strict=True)
    pad = tuple(p % k for p, k in zip(pad, kernel, strict=True))
    for n, k, s, p in zip(size, kernel, stride, pad, strict=True):
        assume(rounded((n + 2 * p - k) / s) >= 0)
        assume(method == "MAX" or s <= k or any(pad) or rounded is math.floor)
    pairs = {"kernel": kernel, "stride": stride, "pad": pad}
    text = " ".join(f"{name}_h: {h} {name}_w: {w}" for name, (h, w) in pairs.items())
    text += f" pool: {method} round_mode: {rounded.__name__.upper()}"
    x = X.reshape(-1)[: 2 * math.prod(size)].reshape(1, 2, *size) - 1
    model = load_caffe(*save(tmp_path, declared(x.shape) + layer("Pooling", text)), device="cpu")
    check(run(model, "cpu", x), pooled(x, method, kernel, stride, pad, rounded))


def test_convolutions_have_as_many_axes_as_their_input(tmp_path):
    text = layer("Convolution", "num_output: 6 kernel_size: 3 bias_term: false")
    line = load_caffe(*save(tmp_path, declared((2, 4, 7)) + text, {"y": [W[..., 0]]}), device="cpu")
    check(run(line, "cpu", X[..., 0]), convolved(X[..., :1], W[..., :1])[..., 0])
    x, w = normal(1, 1, 3, 4, 5), normal(6, 1, 3, 3, 3)
    volume = load_caffe(*save(tmp_path, declared(x.shape) + text, {"y": [w]}), device="cpu")
    check(run(volume, "cpu", x), convolved(x[0], w[:, 0])[:, :, None])


def test_a_net_runs_on_a_device_with_no_transfer(gpu, tmp_path):
    text = (
        declared(X.shape)
        + layer("Convolution", "num_output: 4 kernel_size: 3", tops="c")
        + layer("BatchNorm", "", "c", "c", "n")
        + layer("Scale", "bias_term: true", "c", "c", "s")
        + layer("PReLU", "", "c", "c", "p")
        + layer("Pooling", "kernel_size: 2 stride: 2", "c")
    )
    weights = {"c": [W[:4], B[:4]], "n": SUMS, "s": [GAIN, SHIFT], "p": [MEAN]}
    model, x = load_caffe(*save(tmp_path, text, weights), device=gpu), ka.asarray(X, device=gpu)
    with ka.no_grad(), ka.no_transfers():
        result = model(x)
    assert result.device == x.device
    y = (convolved(X, W[:4], B[:4]) - each(MEAN)) / np.sqrt(each(VARIANCE) + 1e-5)
    y = y * each(GAIN) + each(SHIFT)
    check(result.numpy(), pooled(np.where(y > 0, y, y * each(MEAN)), "MAX", (2, 2), (2, 2)))
    trained = ["c.weight", "c.bias", "s.weight", "s.bias", "p.weight"]
    assert [name for name, _ in model.named_parameters()] == trained
    assert set(model.state_dict()) == {*trained, "n.running_mean", "n.running_var"}
