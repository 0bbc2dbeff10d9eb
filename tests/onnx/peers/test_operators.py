"""What the node tests leave out: old opsets, random settings, and the domain com.microsoft."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx_helpers import one_node, session

from kelparray.onnx import backend

rng = np.random.default_rng(0)
f4, i4 = np.float32, np.int32


def normal(*shape):
    return rng.standard_normal(shape).astype(f4)


def codes(dtype, *shape):
    """Small enough that no processor's 16-bit sums of pairs saturate."""
    return rng.integers(-60 * (dtype == np.int8), 60, shape).astype(dtype)


def pick(*choices):
    return choices[rng.integers(len(choices))]


def agree(device, kind, inputs, tolerance=2e-5, **settings):
    model, feed = one_node(kind, inputs, **settings)
    expected = session(model).run(None, feed)
    found = backend.prepare(model, device).run(feed)
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), settings
        if ours.dtype.itemsize == 1:  # A sum that is nearly half a quantum may round either way.
            errors = abs(ours.astype(int) - theirs)
            assert errors.max() <= 1 and errors.mean() < 0.02
        else:
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=str(settings))


def case(kind, *inputs, **settings):
    return pytest.param(kind, inputs, settings, id=kind.rpartition(".")[2])


def ms(kind, *inputs, **settings):
    return case(f"com.microsoft.{kind}", *inputs, **settings)


def recurrent(kind, gates, lengths=None, states=1, **settings):
    d = 1 + (settings.get("direction") == "bidirectional")
    weights = normal(d, gates * 4, 5), normal(d, gates * 4, 4), normal(d, 2 * gates * 4)
    rest = [normal(d, 3, 4) for _ in range(states)] + [normal(d, 12)] * settings.pop("peep", 0)
    inputs = normal(6, 3, 5), *weights, lengths, *rest
    return case(kind, *inputs, outputs=1 + states, hidden_size=4, **settings)


x4, x3, u8, s8 = normal(2, 4, 6, 7), normal(2, 5, 16), np.uint8, np.int8
vector, lengths, both = normal(16), i4([6, 2, 4]), {"direction": "bidirectional"}
scale, zero = f4(0.05), u8(30)
images = codes(u8, 2, 4, 6, 7), scale, zero
rois = f4([[0, 0, 5, 4], [1.5, 0.2, 9, 3], [-3, 2, 2, 2.5]])
angles = np.cos(normal(16, 8)), np.sin(normal(16, 8))
boxes = np.concatenate([c := rng.random((2, 700, 2)), c + 0.3], -1).astype(f4)

STANDARD = [
    case("Softmax", x4, opset=9),
    case("LogSoftmax", x4, opset=11, axis=2),
    case("Hardmax", x4, opset=11),
    case("Squeeze", normal(1, 3, 1), opset=9, axes=[2]),
    case("Unsqueeze", x3, opset=11, axes=[-1, 0]),
    case("Slice", x4, opset=9, starts=[1, -4], ends=[99, -1], axes=[1, 3]),
    case("Slice", x4, [-99], [-(2**63)], [3], [-1]),
    case("Split", x4, opset=11, outputs=2, split=[1, 3], axis=1),
    case("Pad", x4, opset=9, pads=[0, 0, 1, -2, 0, 1, -1, 3], value=1.5),
    case("Pad", x4, [0, 0, 1, -2, 0, 0, 2, 3], mode="reflect"),
    case("Clip", x4, opset=9, min=-0.5),
    case("Clip", x4, None, f4(0.2), stored=[2]),
    case("TopK", x4.round(), opset=9, outputs=2, k=3, axis=2),
    case("ReduceSum", x4, opset=11, axes=[1, -1], keepdims=0),
    case("ReduceMean", codes(s8, 4, 5).astype(i4), opset=13, axes=[1]),
    case("Div", codes(s8, 40).astype(i4), i4([-7]), stored=[1]),
    case("Add", normal(3), normal(1, 1), stored=[1]),
    case("Mul", np.array([2, 3]), [[4]], stored=[1]),
    case("Upsample", x4, opset=8, scales=[1.0, 1.0, 2.0, 3.0]),
    case("Upsample", x4, f4([1, 1, 1.5, 2]), opset=9, mode="linear", stored=[1]),
    case("Resize", x4, f4([1, 1, 0.6, 1.7]), opset=10),
    case("Resize", normal(1, 2, 600), None, f4([1, 1, 1 / 300]), mode="linear"),
    case("Dropout", x4, opset=10, ratio=0.3),
    case("BatchNormalization", x4, *normal(3, 4), abs(normal(4)), opset=9),
    case("InstanceNormalization", x3, *normal(2, 5)),
    case("AveragePool", x4, opset=19, kernel_shape=[2, 2], dilations=[2, 2], strides=[2, 3],
         ceil_mode=1, count_include_pad=1),
    case("LRN", x4, size=3, alpha=0.3),
    case("GatherElements", x4, rng.integers(-6, 6, (1, 3, 9, 5)), axis=2),
    case("GatherND", x4, [1, 2]),
    case("RoiAlign", x4, rois, [1, 0, 1], opset=10, output_height=2, output_width=3),
    case("RoiAlign", x4, rois, [1, 0, 1], output_height=2, mode="max", sampling_ratio=2),
    case("NonMaxSuppression", boxes, normal(2, 3, 700), [300], f4([0.6]), f4([-1])),
    case("MatMulInteger", codes(u8, 2, 3, 40), codes(s8, 40, 5), zero, codes(s8, 5)),
    case("DeformConv", x4, normal(6, 2, 2, 3), normal(2, 24, 5, 5), opset=19, group=2,
         offset_group=2),
    case("SimplifiedLayerNormalization", x3, vector, opset=14),
    case("LayerNormalization", x3, vector, vector, opset=12),
    recurrent("RNN", 1, **both),
    recurrent("RNN", 1, lengths, activations=["LeakyRelu"], activation_alpha=[0.3]),
    recurrent("GRU", 3, linear_before_reset=1, **both),
    recurrent("GRU", 3, lengths, **both),
    recurrent("GRU", 3, direction="reverse", clip=0.7),
    recurrent("LSTM", 4, states=2, **both),
    recurrent("LSTM", 4, lengths, states=2, peep=1, **both),
    recurrent("LSTM", 4, states=2, input_forget=1),
]  # fmt: skip
projection = x3, normal(16, 48) / 4, normal(48)
flags = i4([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])
CONTRIB = [
    ms("Gelu", x3),
    ms("BiasGelu", x3, vector),
    ms("FastGelu", x3, vector),
    ms("QuickGelu", x3),
    ms("FusedMatMul", x4, normal(2, 4, 5, 7), transB=1, alpha=0.5),
    ms("FusedMatMul", normal(3, 2, 4), normal(2, 3, 5), transA=1, transBatchA=1),
    ms("FusedGemm", x3[0], normal(3, 16), normal(3), transB=1, activation="Relu"),
    ms("FusedConv", x4, normal(3, 4, 3, 3), normal(3), normal(2, 3, 4, 5), activation="Clip",
       activation_params=[0.0, 6.0]),
    ms("SkipLayerNormalization", x3, x3[::-1], *normal(3, 16), outputs=["y", "", "", "sum"]),
    ms("SkipSimplifiedLayerNormalization", x3, x3[::-1], vector, outputs=["y", "", "", "sum"]),
    ms("EmbedLayerNormalization", flags * 3, flags, *normal(3, 9, 16), *normal(2, 16), flags,
       outputs=3),
    ms("Attention", *projection, i4([5, 3]), num_heads=2),
    ms("Attention", *projection, i4([5, 4, 0, 1]), None, normal(1, 2, 5, 5), num_heads=2),
    ms("Attention", *projection, i4([[1] * 8, [0] + [1] * 7]), normal(2, 2, 2, 3, 8), outputs=2,
       num_heads=2, unidirectional=1),
    ms("Attention", *projection, flags, num_heads=2, qkv_hidden_sizes=[12, 12, 24], scale=0.3),
    ms("MultiHeadAttention", *normal(3, 2, 5, 16), normal(48), flags, num_heads=4),
    ms("MultiHeadAttention", x3, *normal(2, 2, 4, 3, 4), normal(48), num_heads=4),
    ms("MultiHeadAttention", *normal(3, 2, 5, 16), None, None, None, *normal(2, 2, 4, 3, 4),
       num_heads=4, unidirectional=1, outputs=3),
    ms("RotaryEmbedding", normal(2, 5, 32), [3], *angles),
    ms("RotaryEmbedding", normal(2, 2, 5, 16), flags.astype(int), *angles, interleaved=1),
    ms("GroupQueryAttention", normal(1, 5, 64), *normal(2, 1, 5, 32), *normal(2, 1, 2, 0, 16),
       i4([4]), i4(5), *angles, outputs=3, num_heads=4, kv_num_heads=2, do_rotary=1,
       local_window_size=3),
    ms("GroupQueryAttention", normal(2, 1, 128), None, None, *normal(2, 2, 2, 6, 16), i4([6, 6]),
       i4(7), *angles, outputs=3, num_heads=4, kv_num_heads=2, do_rotary=1, softcap=2.0),
    ms("MatMulNBits", normal(2, 3, 40), rng.integers(0, 256, (5, 3, 8)).astype(u8), normal(15) / 9,
       K=40, N=5, block_size=16, bits=4, stored=[1, 2]),
    ms("MatMulNBits", normal(3, 48), rng.integers(0, 256, (5, 3, 8)).astype(u8), normal(15) / 9,
       rng.integers(0, 256, 10).astype(u8), None, normal(5), K=48, N=5, block_size=16, bits=4),
    ms("GatherBlockQuantized", codes(u8, 9, 16), [[1, 8]], normal(9, 2), block_size=16),
    ms("GatherBlockQuantized", rng.integers(-8, 8, (9, 32)).astype(ml_dtypes.int4), [[1, -1]],
       normal(9, 2), block_size=16, stored=[0]),
    ms("DynamicQuantizeMatMul", x3, codes(s8, 16, 3), abs(normal(3)), codes(s8, 3) * 0, normal(3)),
    ms("MatMulIntegerToFloat", codes(u8, 2, 16), codes(u8, 16, 3), scale, scale, zero, zero),
    ms("QGemm", codes(u8, 9, 16), scale, zero, codes(s8, 8, 16), scale, s8(0),
       codes(s8, 8).astype(i4), f4(0.3), u8(128), transB=1),
    ms("QAttention", codes(u8, 2, 5, 16), codes(s8, 16, 48), normal(48), scale, f4(0.004), flags,
       zero, s8(0), num_heads=2),
    ms("QEmbedLayerNormalization", flags * 3, flags, *codes(u8, 3, 9, 16), *codes(u8, 2, 16), flags,
       *abs(normal(5)) / 9, *codes(u8, 5), outputs=2),
    ms("QLinearWhere", x4 > 0, *images, codes(u8, 7), f4(0.031), zero, f4(0.073), zero),
    ms("QLinearSoftmax", *images, f4(1 / 256), u8(0), axis=1, own_opset=13),
    ms("QLinearAdd", *images, codes(u8, 7), f4(0.031), zero, f4(0.073), zero),
    ms("QLinearMul", *images, codes(u8, 7), f4(0.031), zero, f4(0.073), zero),
    ms("QLinearSigmoid", *images, f4(1 / 256), u8(0)),
    ms("QLinearLeakyRelu", *images, f4(0.0131), zero, alpha=0.2),
    ms("QLinearGlobalAveragePool", *images, f4(0.0131), zero, channels_last=1),
    ms("QLinearAveragePool", *images, f4(0.0131), zero, kernel_shape=[2, 3]),
    ms("QLinearConcat", f4(0.0131), zero, *images, images[0], f4(0.02), u8(3), axis=1),
    # onnxruntime quantises this layer's inputs and states too.
    ms("DynamicQuantizeLSTM", normal(4, 2, 5), codes(s8, 1, 5, 12), codes(s8, 1, 3, 12),
       normal(1, 24), None, None, None, None, f4([0.01]), s8([0]), f4([0.01]), s8([0]),
       hidden_size=3, outputs=3, tolerance=0.01),
]  # fmt: skip


@pytest.mark.parametrize(("kind", "inputs", "settings"), STANDARD + CONTRIB)
def test_a_case(kind, inputs, settings, operator_device):
    agree(operator_device, kind, inputs, **settings)


def test_those_that_onnxruntime_has_only_for_gpus(operator_device):
    """Against the plainer operators that they stand for."""

    def ours(kind, *inputs, **settings):
        model, feed = one_node(f"com.microsoft.{kind}", inputs, **settings)
        return backend.prepare(model, operator_device).run(feed)[0]

    def theirs(kind, *inputs, **settings):
        model, feed = one_node(kind, inputs, **settings)
        return session(model).run(None, feed)[0]

    value, gate = np.split(x3 + vector, 2, -1)
    affine, packed = normal(2, 4), normal(2, 5, 2, 3, 8)
    normed = theirs("GroupNormalization", x4, *affine, num_groups=2, opset=21).transpose(0, 2, 3, 1)
    apart = [packed[:, :, :, i].reshape(2, 5, 16) for i in range(3)]
    attended = theirs("com.microsoft.MultiHeadAttention", *apart, num_heads=2)
    for found, expected in [
        (ours("BiasAdd", x3, vector, x3), 2 * x3 + vector),
        (ours("BiasSplitGelu", x3, vector), value * theirs("Gelu", gate, opset=20)),
        (
            ours("GroupNorm", x4.transpose(0, 2, 3, 1), *affine, groups=2, activation=1),
            normed / (1 + np.exp(-normed)),
        ),
        (ours("MultiHeadAttention", packed, num_heads=2), attended),
        (ours("MultiHeadAttention", apart[0], packed[:, :, :, 1:], num_heads=2), attended),
    ]:
        np.testing.assert_allclose(found, expected, 2e-5, 2e-5)


def windows(axes, dilates):
    kernel = rng.integers(1, 4, axes)
    settings = {"kernel_shape": kernel.tolist(), "strides": rng.integers(1, 4, axes).tolist()}
    if rng.random() < 0.3:
        settings["strides"] = np.minimum(settings["strides"], kernel).tolist()
        return settings | {"auto_pad": pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    pads = pick(rng.integers(0, kernel, (2, axes)), [rng.integers(0, kernel)] * 2)
    dilations = rng.integers(1, 2 + dilates, axes).tolist()
    return settings | {"pads": np.ravel(pads).tolist(), "dilations": dilations}


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_random_windows(axes, operator_device):
    for _ in range(20):
        x, settings = normal(2, 4, *rng.integers(5, 9, axes)), windows(axes, pick(0, 1))
        w, group = normal(4, 2, *settings["kernel_shape"]), {"group": 2}
        agree(operator_device, "Conv", [x, w, normal(4)], stored=[1], **settings, **group)
        extra = {"output_padding": rng.integers(0, settings["strides"]).tolist()}
        extra = {} if "auto_pad" in settings else extra
        agree(operator_device, "ConvTranspose", [x, w, normal(4)], **settings, **group, **extra)
        settings |= {"opset": 19, "ceil_mode": pick(0, 1) * ("pads" in settings)}
        agree(operator_device, "MaxPool", [x], outputs=2, storage_order=pick(0, 1), **settings)
        agree(operator_device, "AveragePool", [x], count_include_pad=pick(0, 1), **settings)


@pytest.mark.parametrize(
    "transform", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
def test_resizing(transform, operator_device):
    roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    modes = [{"mode": "linear"}, {"mode": "cubic"}, *({"nearest_mode": x} for x in roundings)]
    targets = [[f4([1, 1, 2, 3])], [f4([1, 1, 0.5, 1.5])], [None, [2, 4, 12, 1]]]
    for mode, target in itertools.product(modes, targets):
        inputs = [x4[..., :5], None, *target]
        agree(operator_device, "Resize", inputs, coordinate_transformation_mode=transform, **mode)
