"""Caffe's files: their formats, training nets, and what is refused."""

import re

import numpy as np
import pytest
from caffe_helpers import convolved, declared, layer, normal, pooled, save, softmax
from onnx_helpers import run

import kelparray as ka
from kelparray.onnx import UnsupportedError, load_caffe

X, W, B, DENSE = normal(2, 2, 5, 5), normal(3, 2, 2, 2), normal(3), normal(3, 12)
INPUT = declared(X.shape)
CONV = layer("Convolution", "num_output: 3 kernel_size: 2", tops="c")
WEIGHTS = {"c": [W, B]}
Y = convolved(X, W, B)
TRAIN, TEST = "include { phase: TRAIN }", "include { phase: TEST }"


def loaded(*paths):
    return load_caffe(*paths, device="cpu")


def check(model, expected, *inputs):
    np.testing.assert_allclose(run(model, "cpu", *(inputs or [X])), expected, rtol=1e-5, atol=1e-5)


def wire(*fields):
    """A message from numbers and values, without the schema that is being tested."""

    def varint(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)

    def field(number, x):
        if isinstance(x, int):
            return varint(number * 8) + varint(x)
        x = x.encode() if isinstance(x, str) else bytes(x)
        return varint(number * 8 + 2) + varint(len(x)) + x

    return b"".join(field(*pair) for pair in fields)


def test_both_binary_formats_by_their_field_numbers(tmp_path):
    path = tmp_path / "net.caffemodel"
    convolution, pooling = wire((1, 3), (4, 2)), wire((1, 1), (2, 3), (3, 2))
    new = [wire((7, wire((1, bytes(x.shape)))), (5, x.tobytes())) for x in (W, B)]
    old = [
        wire(*enumerate(shape, 1), (5, x.tobytes()))
        for x, shape in [(W, W.shape), (B, (1, 1, 1, 3))]
    ]
    formats = {
        100: [
            wire(
                (2, "Convolution"), (3, "x"), (4, "c"), *((7, x) for x in new), (106, convolution)
            ),
            wire((2, "Pooling"), (3, "c"), (4, "y"), (121, pooling)),
        ],
        2: [
            wire((5, 4), (2, "x"), (3, "c"), *((6, x) for x in old), (10, convolution)),
            wire((5, 17), (2, "c"), (3, "y"), (19, pooling)),
        ],
    }
    for number, layers in formats.items():
        path.write_bytes(wire((3, "x"), *((number, x) for x in layers)))
        check(loaded(path), pooled(Y, "AVE", (3, 3), (2, 2)))
    fork = wire((2, "Pooling"), (3, "x"), (4, "y"), (121, pooling + wire((40, 1))))
    path.write_bytes(wire((3, "x"), (100, fork)))
    with pytest.raises(UnsupportedError, match=r"Pooling with pooling_param.\(field 40\)"):
        loaded(path)


OLD = """
input: "data" input_dim: 10 input_dim: 2 input_dim: 5 input_dim: 5
layers { name: "c" type: CONVOLUTION bottom: "data" top: "c" blobs_lr: 1 weight_decay: 0
  convolution_param { num_output: 3 kernel_size: 2 weight_filler { type: "gaussian" std: 0.01 } } }
layers { name: "r" type: RELU bottom: "c" top: "c" }
layers { name: "p" type: POOLING bottom: "c" top: "p" pooling_param { kernel_size: 2 stride: 2 } }
layers { name: "d" type: DROPOUT bottom: "p" top: "p" }
layers { name: "f" type: INNER_PRODUCT bottom: "p" top: "f" inner_product_param { num_output: 3 } }
layers { name: "s" type: SOFTMAX bottom: "f" top: "prob" }
"""


def test_the_old_format_alone_and_under_a_new_prototxt(tmp_path):
    weights = WEIGHTS | {"f": [DENSE, B]}
    paths = save(tmp_path, OLD, weights)
    scores = pooled(np.maximum(Y, 0), "MAX", (2, 2), (2, 2)).reshape(2, -1) @ DENSE.T + B
    check(loaded(*paths), softmax(scores))
    check(loaded(paths[0]), softmax(scores))
    check(loaded(*save(tmp_path, INPUT + CONV, weights, stored=OLD)), Y)


def test_any_size_of_image_but_only_the_declared_channels(tmp_path):
    text = layer("Input", "shape { dim: [1, 2, 12, 12] }", "", "data") + CONV
    model = loaded(*save(tmp_path, text, WEIGHTS))
    check(model, Y)
    with pytest.raises(ValueError, match="was given shape"):
        run(model, "cpu", X[:, :1])


def test_a_snapshot_of_a_training_net_gives_its_scores(tmp_path):
    text = (
        layer("Data", 'source: "db" backend: LMDB', "", "data label", more=TRAIN)
        + layer("Slice", "", "label", "class box spare")
        + layer("Silence", "", "spare", "")
        + CONV
        + layer("Dropout", "", "c", "c", "drop", more=f"phase: TRAIN {TRAIN}")
        + layer("Split", "", "c", "c_0 c_1 c_2")
        + layer("ReLU", "", "c_2", "place")
        + layer("SoftmaxWithLoss", "", "c_0 class", "loss", more="loss_param { ignore_label: 9 }")
        + layer("Accuracy", "top_k: 2", "c_1 class", "accuracy")
        + layer("EuclideanLoss", "", "box place", "distance")
    )
    paths = save(tmp_path, text, WEIGHTS)
    for model in (loaded(paths[0]), loaded(*paths)):
        assert (model.input_names, model.output_names) == (["data"], ["c", "place"])
        check(model, [Y, np.maximum(Y, 0)])


def test_what_a_data_layer_did_is_told(tmp_path):
    layers = [
        layer("Data", "", "", "data label", more=f"{rule} transform_param {{ {steps} }}")
        for rule, steps in [(TRAIN, "scale: 2"), (TEST, "scale: 0.5 mirror: true mean_value: 104")]
    ]
    with pytest.warns(RuntimeWarning, match=r"as they did: scale: 0.5 mean_value: 104(\.0)?\.$"):
        check(loaded(*save(tmp_path, "".join(layers) + CONV, WEIGHTS)), Y)


@pytest.mark.parametrize(
    "rule, runs",
    [
        (TEST, True),
        (TRAIN, False),
        (TRAIN + TEST, True),
        ("exclude { phase: TEST }", False),
        ("exclude { phase: TRAIN }", True),
        ('include { stage: "deploy" }', True),
        ('include { stage: "deploy" stage: "other" }', False),
        ('include { not_stage: "deploy" }', False),
        ("include { min_level: 2 max_level: 2 }", True),
        ("include { min_level: 3 }", False),
        ("include { max_level: 1 }", False),
    ],
)
def test_rules_choose_the_layers(rule, runs, tmp_path):
    text = 'state { level: 2 stage: "deploy" }' + INPUT + CONV
    text += layer("ReLU", "", "c", "c", "r", more=rule) + layer("Exp", more=TRAIN)
    check(loaded(*save(tmp_path, text, WEIGHTS)), np.maximum(Y, 0) if runs else Y)


def test_a_snapshot_does_not_stand_for_a_test_phase_that_it_lacks(tmp_path):
    paths = save(tmp_path, INPUT + CONV + layer("ReLU", "", "c", "c", "r", more=TRAIN), WEIGHTS)
    with pytest.raises(UnsupportedError, match=r"(?s)ReLU with a rule .*'r'.*deploy prototxt"):
        loaded(paths[0])


def test_shared_weights_are_one_parameter_and_train(tmp_path):
    settings, names = "num_output: 3 kernel_size: 2", 'param { name: "w" } param { name: "b" }'
    text = INPUT + declared(X.shape, "other") + layer("Convolution", settings, tops="c", more=names)
    text += layer("Convolution", settings, "other", "d", more=names) + layer("Eltwise", "", "c d")
    model = loaded(*save(tmp_path, text, WEIGHTS))
    check(model, Y + convolved(-X, W, B), X, -X)
    x = ka.asarray(X, device="cpu")
    model(x, other=x).sum().backward()
    _, bias = model.parameters()
    assert bias.grad.tolist() == [2 * 2 * 4 * 4] * 3


def test_an_input_that_is_changed_in_place_is_left_alone(tmp_path):
    model, x = loaded(*save(tmp_path, INPUT + layer("ReLU", tops="data"))), X.copy()
    check(model, np.maximum(X, 0), x)
    assert (x == X).all() and (model.input_names, model.output_names) == (["data"], ["data_"])


def test_all_that_is_unsupported_is_listed(tmp_path):
    cases = {
        "layer type Power": layer("Power", "power: 2"),
        "Pooling with pooling_param.ceil_mode": layer("Pooling", "kernel_size: 2 ceil_mode: false"),
        "Pooling with pool: STOCHASTIC": layer("Pooling", "pool: STOCHASTIC"),
        "Pooling with a second top, for the mask": layer("Pooling", tops="y mask"),
        "Pooling with pool: AVE and a stride above kernel_size": layer(
            "Pooling", "pool: AVE kernel_size: 1 stride: 2"
        ),
        "Convolution with axis: 2": layer("Convolution", "axis: 2"),
        "Convolution with quantisation": layer("Convolution", more="quantisation: < bits: 8 >"),
        "BatchNorm with use_global_stats: false": layer("BatchNorm", "use_global_stats: false"),
        "BatchNorm with phase: TRAIN": layer("BatchNorm", more="phase: TRAIN"),
        "Dropout with phase: TRAIN": layer("Dropout", more="phase: TRAIN"),
        "ReLU with exclude.stge": layer("ReLU", more='exclude { stge: "a" }'),
    }
    with pytest.raises(UnsupportedError) as caught:
        loaded(*save(tmp_path, "precision: 16\n" + INPUT + "".join(cases.values())))
    assert caught.value.missing == [
        "the net's setting precision",
        *(f"{x} (in 'y')" for x in cases),
    ]
    assert all(line in str(caught.value) for line in caught.value.missing)


@pytest.mark.parametrize(
    "text, message",
    [
        (CONV.replace('name: "c"', 'name: "d"'), "layer 'd', the .caffemodel file has no weights"),
        (
            CONV.replace("size: 2", "size: 3"),
            "(3, 2, 3, 3), but those stored have shape (3, 2, 2, 2)",
        ),
        (CONV.replace("size: 2", "size: 2 bias_term: false"), "takes 1 arrays of weights, but 2"),
        (CONV.replace("size: 2", "size: 2 group: 0"), "group: 0 does not divide"),
        (CONV.replace("size: 2", "size: 2 stride: 0"), "its stride is [0]"),
        (CONV.replace("size: 2", "size: 2 kernel_h: 2"), "both kernel_size and kernel_h"),
        (CONV + CONV.replace('top: "c"', 'top: "d"'), "another layer with weights has the same"),
        (CONV + layer("ReLU", tops="c"), "its top, 'c', is also another layer's"),
        (CONV + layer("Eltwise", "", "c data"), "(?, 3, ?, ?) and (?, 2, ?, ?), do not fit"),
        (layer("ReLU", "", "lost"), "it reads 'lost', which is not"),
        (layer("ReLU", "", "data data"), "cannot take 2 bottoms"),
        (layer("ReLU", tops="a b"), "it has 2 tops, but gives 1"),
        (layer("ReLU", more=TRAIN), "no layer of its test phase gives an output"),
        (layer("ReLU", more=TRAIN + "exclude {}"), "both include and exclude"),
        (layer("Softmax", "axis: 4"), "has no axis 4"),
        (layer("LRN", "local_size: 4"), "must be odd"),
        (layer("Pooling", "kernel_size: 2 pad: 2"), "must be less than its kernel_size"),
        (layer("Pooling", "kernel_size: 2 pad_h: 1"), "only one of pad_h and pad_w"),
        (layer("Slice", "slice_point: 2", tops="a b"), "must rise, and stay below 2"),
        (layer("Slice", tops="a b c"), "3 tops do not divide a length of 2"),
        (layer("Eltwise", "coeff: 2", "data data"), "one for each bottom"),
        (layer("Pooling", "pool: MEDIAN"), "has no value named MEDIAN"),
        (CONV[:-3], 'Expected "}"'),
        (CONV + 'layers { name: "r" }', "it mixes"),
        ('layers { layer { name: "r" type: "relu" } }', "(V0)"),
        ("input_dim: 1" + "\n" + CONV, "one input_shape or four input_dim"),
        ("base_lr: 0.01", "not the solver's"),
    ],
    ids=lambda x: x[-30:],
)
def test_a_net_that_makes_no_sense_is_explained(text, message, tmp_path):
    with pytest.raises(ValueError, match=re.escape(message)) as caught:
        loaded(*save(tmp_path, INPUT + text, WEIGHTS, stored=CONV))
    assert "net.prototxt" in str(caught.value) and caught.type is ValueError


def test_damaged_files_are_explained(tmp_path):
    weights, prototxt = save(tmp_path, INPUT + CONV, WEIGHTS)
    with pytest.raises(ValueError, match="The weights are the first argument"):
        loaded(prototxt, weights)
    short = wire((7, wire((1, bytes(W.shape)))), (5, bytes(8)))
    for content, message in {
        b"": "it is empty",
        weights.read_bytes()[:-40]: "truncated",
        b"version https://git-lfs.github.com/spec/v1\n": "Git LFS pointer",
        b"\x89HDF\r\n": "HDF5",
        wire((100, wire((1, "c"), (7, short), (7, short)))): "stored as 2 numbers",
    }.items():
        weights.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            loaded(weights, prototxt)


def test_a_prototxt_reads_as_editors_save_it(tmp_path):
    weights, prototxt = save(tmp_path, INPUT + CONV, WEIGHTS)
    text = "# Größe\n" + INPUT + CONV
    for encoding, newline in [("utf-8-sig", "\r\n"), ("cp1252", "\n"), ("utf-8", "\r")]:
        prototxt.write_text(text, encoding, newline=newline)
        check(loaded(weights, prototxt), Y)
    prototxt.write_text(text, "utf-16")
    with pytest.raises(ValueError, match="in UTF-8"):
        loaded(weights, prototxt)
