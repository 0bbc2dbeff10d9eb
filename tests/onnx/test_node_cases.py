"""The standard's node tests, against the list of those that are known to fail."""

import os
import random
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner

import kelparray as ka
from kelparray.onnx import backend

LINES = Path(__file__).with_name("known_failures.txt").read_text(encoding="utf-8").splitlines()
KNOWN = {line for line in LINES if line.startswith("test_")}
KNOWN_ON_OPENCL = KNOWN | {line.removeprefix("opencl:") for line in LINES}
SAMPLE = 16  # KELPARRAY_TEST_NODES=all runs every case on OpenCL too.


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        return [case for case in collect_testcases(None) if "_expanded" not in case.name]


def arrays(values):
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def failures(cases, device):
    found = {}
    for case in cases:
        try:
            prepared = backend.prepare(case.model, device)
            for inputs, outputs in case.data_sets:
                results = prepared.run(arrays(inputs))
                Runner.assert_similar_outputs(arrays(outputs), results, case.rtol, case.atol)
        except Exception as error:
            found[case.name] = error
    return found


def test_all_on_the_host(cases):
    found = failures(cases, "cpu")
    assert {name: error for name, error in found.items() if name not in KNOWN} == {}
    assert sorted(KNOWN - set(found)) == [], "these pass now, or are gone"
    assert len(cases) - len(found) > 1400


def test_a_sample_on_opencl(cases, families):
    passing = [case for case in cases if case.name not in KNOWN_ON_OPENCL]
    if os.environ.get("KELPARRAY_TEST_NODES") != "all":
        passing = random.Random(0).sample(passing, SAMPLE)
    for i, device in enumerate(families):
        assert failures(passing[i :: len(families)], device) == {}


# These jump, or have no gradient by design.
ROUGH = {
    *("BitCast", "Cast", "CastLike", "Ceil", "Floor", "Round", "Sign", "Hardmax", "Mod", "Range"),
    *("Dropout", "Unique", "Shrink", "MelWeightMatrix", "DequantizeLinear", "Resize", "Upsample"),
    *("DynamicQuantizeLinear", "BatchNormalization", "RoiAlign"),
}


def test_gradients_agree_with_differences(cases):
    """For the first two cases of each operator, in float64 and along a random direction."""
    rng, tried, wrong = np.random.default_rng(0), [], []
    for case in cases:
        kind, (inputs, outputs) = case.model.graph.node[0].op_type, case.data_sets[0]
        kinds = [getattr(x, "dtype", None) for x in (*inputs, *outputs)]
        if case.name in KNOWN or kind in ROUGH or tried.count(kind) > 1:
            continue
        if any(x is None for x in kinds) or not kinds[0] == kinds[len(inputs)] == np.float32:
            continue
        tried.append(kind)
        model = ka.onnx.load(case.model, "cpu").double()
        # Off the ties and corners that the cases have on purpose.
        points = [x * rng.uniform(0.99, 1, x.shape) if x.dtype == "f4" else x for x in inputs]
        points = [
            np.asarray(x + 1e-3 * rng.random(x.shape) if x.dtype == "f8" else x) for x in points
        ]
        moves = [rng.standard_normal(x.shape) if x.dtype == "f8" else 0 for x in points]
        moves[2:] = [0] * len(moves[2:]) if kind.endswith("Loss") or kind == "Pad" else moves[2:]

        def loss(step, points=points, moves=moves, model=model):
            given = [
                ka.asarray(x + step * d if x.dtype == "f8" else x)
                for x, d in zip(points, moves, strict=True)
            ]
            given = [x.requires_grad_(x.dtype == "f8") for x in given]
            results = model(*given)
            return ka.sin(results[0] if isinstance(results, tuple) else results).sum(), given

        total, given = loss(0)
        if total.requires_grad:
            total.backward()
        slope = sum(
            (x.grad.numpy() * d).sum()
            for x, d in zip(given, moves, strict=True)
            if x.grad is not None
        )
        difference = float(loss(1e-7)[0] - loss(-1e-7)[0]) / 2e-7
        if np.isfinite(difference) and slope != pytest.approx(difference, rel=1e-4, abs=1e-4):
            wrong.append((case.name, slope, difference))
    assert wrong == [] and len(set(tried)) > 100
