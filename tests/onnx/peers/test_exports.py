"""Networks from both of PyTorch's exporters, and as onnxruntime's own tools rewrite them."""

import numpy as np
import onnx
import pytest
from onnx_helpers import light_model, placed, session

import kelparray as ka

torch = pytest.importorskip("torch")
ort = pytest.importorskip("onnxruntime")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore")


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()

        def unit(a, b, size, stride):
            norm = nn.BatchNorm2d(b)
            for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                nn.init.uniform_(values, 0.5, 1.5)
            return nn.Sequential(nn.Conv2d(a, b, size, stride, size // 2, bias=False), norm)

        self.stem = nn.Sequential(unit(3, 8, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        self.block = nn.Sequential(unit(8, 16, 3, 2), nn.ReLU(), unit(16, 16, 3, 1))
        self.shortcut, self.head = unit(8, 16, 1, 2), nn.Linear(16, 10)

    def forward(self, x):
        x = self.stem(x)
        x = torch.relu(self.block(x) + self.shortcut(x))
        return self.head(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(50, 32), nn.Embedding(40, 32)
        self.layer = nn.TransformerEncoderLayer(32, 4, 64, 0.0, "gelu", batch_first=True)

    def forward(self, x):
        steps = torch.arange(x.shape[1])
        return self.layer(self.words(x) + self.places(steps), steps[:, None] < steps)


class Decoder(nn.Module):
    """One step with past keys, written as language models are."""

    def __init__(self):
        super().__init__()
        self.words, self.project = nn.Embedding(50, 16), nn.Linear(16, 48)
        self.norm, self.memory = nn.LayerNorm(16), nn.LSTM(16, 16, batch_first=True)

    def forward(self, x, past):
        seen, parts = past.shape[3], self.project(self.norm(self.words(x))).split(16, 2)
        q, k, v = (y.view(*x.shape, 2, 8).transpose(1, 2) for y in parts)
        k, v = torch.cat([past[0], k], 2), torch.cat([past[1], v], 2)
        visible = torch.ones(x.shape[1], k.shape[2]).tril(seen).bool()
        scores = (q @ k.transpose(2, 3) / q.size(-1) ** 0.5).masked_fill(
            ~visible, torch.finfo(q.dtype).min
        )
        y = (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)
        y[:, 0, :4] = 1
        return self.memory(y)[0], torch.stack([k, v])


def images(batch, size):
    return {"x": torch.randn(batch, 3, size, size)}


def words(batch, size):
    return {"x": torch.randint(50, (batch, size))}


def words_and_past(batch, size):
    return words(batch, size % 5 + 1) | {"past": torch.randn(2, batch, 2, size, 8)}


def exported(kind, make, dynamo, path):
    torch.manual_seed(0)
    network, example = kind().eval(), make(2, 32)
    for x in network.parameters():  # The exporters would store equal ones once, and so tie them.
        x.data += 0.01 * torch.randn_like(x)
    axes = {"x": {0: "batch", 2: "height", 3: "width"} if make is images else {0: "batch", 1: "n"}}
    axes |= {"past": {1: "batch", 3: "seen"}} if "past" in example else {}
    if dynamo:
        shapes = {k: dict.fromkeys(x, torch.export.Dim.AUTO) for k, x in axes.items()}
        options = {"dynamic_shapes": shapes, "verbose": False}
    else:
        options = {"dynamic_axes": axes, "opset_version": 14, "do_constant_folding": False}
    arguments = tuple(example.values())
    torch.onnx.export(network, arguments, path, input_names=list(example), dynamo=dynamo, **options)
    return network


def listed(results):
    return results if isinstance(results, tuple) else (results,)


@pytest.mark.parametrize(
    ("kind", "make", "dynamo"),
    [
        (ResNet, images, False),
        (ResNet, images, True),
        (Transformer, words, False),
        (Transformer, words, True),
        (Decoder, words_and_past, False),
    ],
)
def test_an_export(kind, make, dynamo, tmp_path, operator_device):
    network = exported(kind, make, dynamo, path := tmp_path / "model.onnx")
    model, peer = ka.onnx.load(path, operator_device), session(path)
    # The older exporter fixes the length in PyTorch's own attention layer.
    for batch, size in (2, 32), (3, 32 if kind is Transformer and not dynamo else 21):
        given = make(batch, size)
        feed = {name: x.numpy() for name, x in given.items()}
        arrays = placed(feed, operator_device)
        with ka.no_grad(), ka.no_transfers():
            results = listed(model(**arrays))
        for ours, theirs in zip(results, peer.run(None, feed), strict=True):
            np.testing.assert_allclose(ours.numpy(), theirs, 1e-4, 2e-5)

    ka.sin(listed(model(**arrays))[0]).sum().backward()
    listed(network(**given))[0].sin().sum().backward()
    theirs = dict(network.named_parameters())
    # The newer exporter folds batch norm into the weights, and keeps their names.
    folded = ("stem", "block", "shortcut") if dynamo else ()
    shared = [
        (x, k) for k, x in model.named_parameters() if k in theirs and not k.startswith(folded)
    ]
    assert len(shared) >= 2
    for ours, name in shared:
        expected = theirs[name].grad.numpy()
        np.testing.assert_allclose(ours.grad.numpy(), expected, 1e-3, 1e-4, err_msg=name)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic", "float16", "optimised"])
def test_a_rewritten_resnet(form, tmp_path, operator_device):
    from onnxruntime import quantization
    from onnxruntime.transformers.float16 import convert_float_to_float16

    plain, path = tmp_path / "plain.onnx", tmp_path / "model.onnx"
    torch.manual_seed(0)
    feed = {"x": torch.randn(4, 3, 32, 32).numpy()}
    torch.onnx.export(
        ResNet().eval(), torch.tensor(feed["x"]), plain, input_names=["x"], dynamo=False
    )
    if form == "float16":
        onnx.save(convert_float_to_float16(onnx.load(plain), keep_io_types=True), path)
    elif form == "optimised":
        level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        session(plain, graph_optimization_level=level, optimized_model_filepath=str(path))
    elif form == "dynamic":
        quantization.quantize_dynamic(plain, path, weight_type=quantization.QuantType.QUInt8)
    else:

        class Samples(quantization.CalibrationDataReader):
            left = [feed]

            def get_next(self):
                return self.left.pop() if self.left else None

        quantization.quantize_static(
            *(plain, path, Samples(), quantization.QuantFormat[form]),
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    (expected,) = session(path).run(None, feed)
    (found,) = ka.onnx.backend.prepare(path, operator_device).run(feed)
    # One step of the output's quantisation, or a few of float16's.
    share = {"float16": 2e-3, "optimised": 1e-5}.get(form, 1.01 / 255)
    assert abs(found - expected).max() <= share * np.ptp(expected)


@pytest.mark.parametrize("name", ["resnet50", "shufflenet", "squeezenet"])
def test_a_light_model(name, operator_device):
    model = light_model(name)
    ours = ka.onnx.backend.prepare(model, operator_device)
    feed = {ours.model.input_names[0]: np.random.default_rng(0).random((1, 3, 224, 224), "f4")}
    (expected,), (found,) = session(model).run(None, feed), ours.run(feed)
    assert expected.std() > 0.01 * abs(expected).max()
    np.testing.assert_allclose(found, expected, 0, 1e-4 * abs(expected).max())
