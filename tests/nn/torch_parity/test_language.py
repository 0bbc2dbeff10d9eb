"""Shared heads, 16-bit files and the language model of examples/generate.py, against PyTorch."""

import importlib
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import kelparray as ka

ROOT = Path(__file__).parents[3]


@pytest.fixture
def modules(monkeypatch):
    for folder in ("examples", "bench"):
        monkeypatch.syspath_prepend(ROOT / folder)
    return map(importlib.import_module, ("generate", "_llama", "torch_llama"))


@pytest.mark.parametrize("keys", [9, 90])
def test_shared_heads(keys):
    torch.manual_seed(0)
    given = [
        torch.randn(2, h, n, 8, requires_grad=True) for h, n in ((6, 70), (2, keys), (3, keys))
    ]
    ours = [ka.asarray(x.detach().numpy()).requires_grad_() for x in given]
    for library, arrays in ((torch, given), (ka, ours)):
        attend = library.nn.functional.scaled_dot_product_attention
        attend(*arrays, is_causal=True, enable_gqa=True).square().sum().backward()
    for actual, expected in zip(ours, given, strict=True):
        np.testing.assert_allclose(actual.grad.numpy(), expected.grad, 1e-4, 1e-4)


def greedy(generate, model, peer, prompt, count, device):
    step = generate.stepper(model)
    ours = list(generate.generate(step, ka.asarray(prompt, device=device), count))
    theirs = [peer(torch.tensor(prompt))[-1].argmax().item()]
    while len(theirs) < count:
        theirs.append(peer(torch.tensor(theirs[-1:])).argmax().item())
    return ours, theirs


def test_the_real_models_greedy_tokens_equal_pytorchs(modules, gpu):
    generate, llama, torch_llama = modules
    text = generate.Text(folder := generate.find(generate.MODEL))
    prompt = text.encode("Why is the sea salty?", False)
    model, peer = llama.load(folder, 80, gpu), torch_llama.Llama(folder, 80)
    ours, theirs = greedy(generate, model, peer, prompt, 24, gpu)
    assert ours == theirs and "salt" in "".join(map(text.decode, ours))


def test_a_folder_with_untied_weights_and_one_that_does_not_fit(modules, tmp_path):
    generate, llama, torch_llama = modules
    config = generate.QUICK | {"model_type": "llama", "rope_theta": 500.0, "rms_norm_eps": 1e-5}
    (tmp_path / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": False}))
    shapes = {"lm_head": (256, 64), "model.embed_tokens": (256, 64), "model.norm": (64,)}
    for layer in ("model.layers.0", "model.layers.1"):
        shapes |= {f"{layer}.{x}_layernorm": (64,) for x in ("input", "post_attention")}
        shapes |= {f"{layer}.self_attn.{x}_proj": (64 if x in "qo" else 32, 64) for x in "qkvo"}
        shapes |= {f"{layer}.mlp.{x}_proj": (128, 64) for x in ("gate", "up")}
        shapes[f"{layer}.mlp.down_proj"] = 64, 128
    torch.manual_seed(0)
    weights = {f"{name}.weight": (torch.randn(x) / 2).bfloat16() for name, x in shapes.items()}
    save_file(weights, tmp_path / "model.safetensors")
    model, peer = llama.load(tmp_path, 20, "cpu"), torch_llama.Llama(tmp_path, 20)
    ours, theirs = greedy(generate, model, peer, [5, 6, 7], 12, "cpu")
    assert ours == theirs and len(set(ours)) > 4

    (tmp_path / "config.json").write_text(json.dumps(config))  # It claims to be tied, but is not.
    save_file({name: x * 0 for name, x in weights.items()}, tmp_path / "model_old.safetensors")
    step = generate.stepper(llama.load(tmp_path, 20, "cpu"))
    assert list(generate.generate(step, ka.asarray([5, 6, 7]), 12)) == theirs

    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(ValueError, match="Git LFS pointer"):
        llama.load(tmp_path, 20, "cpu")
    save_file(weights | {"model.extra": torch.ones(1)}, tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match="no place for, such as model.extra"):
        llama.load(tmp_path, 20, "cpu")
