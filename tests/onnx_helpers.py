"""Making ONNX models for tests and benchmarks."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import kelparray as ka

MINILM = "Xenova/all-MiniLM-L6-v2"


def parsed(text, opset=18, **weights):
    """A model from a graph in ONNX's text form, with NumPy arrays as its initializers."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items()
    )
    return model


def run(model, device, *inputs):
    """A module's results, for NumPy's arrays and as those."""
    results = model(*(ka.asarray(x, device=device) for x in inputs))
    return [x.numpy() for x in results] if isinstance(results, tuple) else results.numpy()


def one_node(kind, inputs, outputs=1, opset=18, stored=(), **attributes):
    """A model of one node, and its feed. An input is None if it is left out.

    Those whose positions are in `stored` are initializers. `own_opset` is the attribute "opset".
    """
    attributes = {name.removeprefix("own_"): x for name, x in attributes.items()}
    domain, _, kind = kind.rpartition(".")
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    given = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    weights = [numpy_helper.from_array(given.pop(names[i]), names[i]) for i in stored]
    results = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
    graph = helper.make_graph(
        [helper.make_node(kind, names, results, domain=domain, **attributes)],
        kind,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in given.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results if name],
        weights,
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), given


def light_model(name):
    """One of the onnx package's weightless networks, with random weights."""
    model = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    graph, rng = model.graph, np.random.default_rng(0)
    stored = {x.name: numpy_helper.to_array(x) for x in graph.initializer}
    variances = {node.input[4] for node in graph.node if node.op_type == "BatchNormalization"}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape, (name,) = tuple(stored[node.input[0]]), node.output
        values = rng.random(shape, np.float32)
        if len(shape) > 1:
            values = (values - 0.5) * np.float32(np.sqrt(24 / np.prod(shape[1:])))
        values = values + 0.5 if name in variances else values
        graph.initializer.append(numpy_helper.from_array(values, name))
        graph.node.remove(node)
    last = graph.node[-1]
    if last.op_type == "Softmax":  # It would hide all but the largest score.
        last.op_type = "Identity"
        del last.attribute[:]
    model.ir_version = 8
    for listed in [x for x in graph.input if x.name in stored]:
        graph.input.remove(listed)
    return model


def tokens(lengths, width):
    """BERT's three inputs, for sentences of these lengths."""
    ids = np.random.default_rng(0).integers(1000, 9000, (len(lengths), width))
    mask = (np.arange(width) < np.array(lengths)[:, None]).astype(np.int64)
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": 0 * ids}


def placed(feed, device):
    """A feed on a device."""
    return {name: ka.asarray(x, device=device) for name, x in feed.items()}


def session(model, **settings):
    """onnxruntime's session for a path or a model."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    for name, value in settings.items():
        setattr(options, name, value)
    given = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(given, options, providers=["CPUExecutionProvider"])
