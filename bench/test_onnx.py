"""ONNX models, captured, against onnxruntime on the same CPU cores."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest

import kelparray as ka

pytest.importorskip("onnxruntime", reason="the peer is onnxruntime: pip install onnxruntime")
hub = pytest.importorskip("huggingface_hub")

from onnx_helpers import MINILM, light_model, placed, session, tokens  # noqa: E402

FIRST_ANSWER = """
import sys, kelparray as ka
model = ka.capture(ka.onnx.load(sys.argv[1], "gpu"))
ids = ka.asarray([list(range(1000, 1128))], device="gpu")
with ka.no_grad():
    model(ids, ka.asarray([[1] * 128], device="gpu"), ka.asarray([[0] * 128], device="gpu")).numpy()
"""


def minilm(name):
    return hub.hf_hub_download(MINILM, f"onnx/{name}.onnx"), tokens([128], 128)


def resnet50():
    image = np.random.default_rng(0).random((1, 3, 224, 224), np.float32)
    return light_model("resnet50"), {"gpu_0/data_0": image}


@pytest.mark.parametrize(
    ("label", "make", "tolerance", "target"),
    [
        pytest.param("MiniLM, 128 tokens", lambda: minilm("model"), 1e-5, 0.8, id="minilm"),
        pytest.param("ResNet-50, batch 1", resnet50, 1e-5, 0.8, id="resnet50"),
        pytest.param("MiniLM in 8 bits", lambda: minilm("model_quantized"), 0.1, None, id="bytes"),
    ],
)
def test_model(compare, gpu, label, make, tolerance, target):
    source, feed = make()
    peer = session(source)  # By default it makes every optimisation, and uses every core.
    model, arrays = ka.capture(ka.onnx.load(source, gpu)), placed(feed, gpu)
    with ka.no_grad():
        (expected,) = peer.run(None, feed)
        assert abs(model(**arrays).numpy() - expected).max() <= tolerance * abs(expected).max()
        peers = {"onnxruntime": lambda: peer.run(None, feed)}
        compare(label, lambda: model(**arrays), peers, target={"onnxruntime": target})


def test_first_answer(note, tmp_path):
    """From the start of a process to MiniLM's first result on the host."""
    command = [sys.executable, "-W", "ignore", "-c", FIRST_ANSWER, minilm("model")[0]]
    caches = ("KELPARRAY_CACHE_DIR", "POCL_CACHE_DIR", "XDG_CACHE_HOME")
    for state in ("cold", "warm"):
        start = time.perf_counter()
        subprocess.run(command, check=True, env=os.environ | dict.fromkeys(caches, str(tmp_path)))
        goal = " (target: 15 s)" * (state == "cold")
        note(f"MiniLM's first answer, {state} caches: {time.perf_counter() - start:.1f} s{goal}")
