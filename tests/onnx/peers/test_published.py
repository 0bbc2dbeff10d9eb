"""Published models, and the example that uses one."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from onnx_helpers import MINILM, placed, session, tokens

import kelparray as ka

hub = pytest.importorskip("huggingface_hub")
VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def test_minilm_replays_without_transfers(gpu):
    path, feed = hub.hf_hub_download(MINILM, "onnx/model.onnx"), tokens([24, 9], 24)
    model, arrays = ka.capture(ka.onnx.load(path, gpu)), placed(feed, gpu)
    with ka.no_grad(), ka.no_transfers():
        model(**arrays)
        with ka.track() as counts:
            result = model(**arrays)
    assert counts.launches <= 70 and counts.waits == 0
    np.testing.assert_allclose(result.numpy(), session(path).run(None, feed)[0], 0, 2e-5)


def test_quantised_minilm(operator_device):
    """One value that rounds the other way moves others, so only the error's size can agree."""
    names, feed = ("onnx/model.onnx", "onnx/model_quantized.onnx"), tokens([24, 9], 24)
    paths = [hub.hf_hub_download(MINILM, name) for name in names]
    exact, theirs = (session(path).run(None, feed)[0] for path in paths)
    (ours,) = ka.onnx.backend.prepare(paths[1], operator_device).run(feed)
    noise = abs(theirs - exact).mean()
    assert abs(ours - theirs).mean() < noise and abs(ours - exact).mean() < 1.1 * noise


def test_minilm_from_onnxruntimes_optimiser(operator_device):
    from onnxruntime.transformers.optimizer import optimize_model

    path, feed = hub.hf_hub_download(MINILM, "onnx/model.onnx"), tokens([24, 9], 24)
    model = optimize_model(path, "bert", 12, 384, opt_level=0).model
    assert sum(node.op_type == "Attention" for node in model.graph.node) == 6
    (found,) = ka.onnx.backend.prepare(model, operator_device).run(feed)
    np.testing.assert_allclose(found, session(path).run(None, feed)[0], 0, 2e-5)


def test_a_voice_whose_length_depends_on_values(operator_device):
    path, phonemes = hub.hf_hub_download(*VOICE), np.random.default_rng(0).integers(1, 60, (1, 12))
    feed = {"input": phonemes, "input_lengths": np.array([12]), "scales": np.float32([0, 1, 0])}
    (expected,) = session(path).run(None, feed)
    (found,) = ka.onnx.backend.prepare(path, operator_device).run(feed)
    assert abs(expected).max() > 0.05
    np.testing.assert_allclose(found, expected, 0, 1e-4)


def test_the_example_finds_sentences_by_meaning(capsys):
    pytest.importorskip("tokenizers")
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "sentence_search.py"))
    example["main"](["--quick", "--device", "cpu"])
    question, best, *_ = capsys.readouterr().out.splitlines()
    assert "pet" in question and "dog" in best
