"""The examples' networks beside the same ones in plain PyTorch."""

import importlib
import os
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

import kelparray as ka


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "examples")
    return importlib.import_module


def torch_resnet18(weights, x):
    def layer(x, conv, norm, stride=1):
        kernel = weights[f"{conv}.weight"]
        names = "running_mean", "running_var", "weight", "bias"
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return F.batch_norm(x, *(weights[f"{norm}.{name}"] for name in names))

    x = F.max_pool2d(layer(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage, index in np.ndindex(4, 2):
        block, stride = f"layer{stage + 1}.{index}", 2 if stage and not index else 1
        y = layer(x, f"{block}.conv1", f"{block}.bn1", stride).relu()
        if stride == 2:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = (layer(y, f"{block}.conv2", f"{block}.bn2") + x).relu()
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def test_resnet18_gives_pytorchs_logits(example, bank):
    """With the published weights. KELPARRAY_TEST_RESNET18 may name a folder that has them."""
    module = example("resnet18")
    if folder := os.environ.get("KELPARRAY_TEST_RESNET18"):
        path = Path(folder, "model.safetensors")
    else:
        hub = pytest.importorskip("huggingface_hub")
        path = hub.hf_hub_download(module.REPOSITORY, "model.safetensors")
    model = module.ResNet18().to(bank).eval()
    model.load_state_dict(ka.load(path, device="cpu"))
    image = module.read_image(module.sample_photograph())[None]
    with ka.no_grad():
        logits = model(ka.asarray(image, device=bank)).numpy()
    expected = torch_resnet18(load_file(path), torch.tensor(image)).numpy()
    print(f"largest difference: {abs(logits - expected).max():.2g}")
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-3)


class Recurrent(torch.nn.Module):
    def __init__(self, characters, width, context):
        super().__init__()
        self.embedding = torch.nn.Embedding(characters, width)
        self.lstm = torch.nn.LSTM(width, width, 2, batch_first=True)
        self.head = torch.nn.Linear(width, characters)

    def forward(self, codes):
        return self.head(self.lstm(self.embedding(codes))[0])


class Transformer(torch.nn.Module):
    def __init__(self, characters, width, context):
        super().__init__()
        self.embedding = torch.nn.Embedding(characters, width)
        self.places = torch.nn.Parameter(torch.empty(context, width))
        self.blocks = torch.nn.ModuleList(
            torch.nn.TransformerEncoderLayer(
                width, 4, 4 * width, 0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(2)
        )
        self.norm, self.head = torch.nn.LayerNorm(width), torch.nn.Linear(width, characters)

    def forward(self, codes):
        x = self.embedding(codes) + self.places
        mask = torch.nn.Transformer.generate_square_subsequent_mask(len(self.places))
        for block in self.blocks:
            x = block(x, mask, is_causal=True)
        return self.head(self.norm(x))


TORCH_NAMES = {
    "split.": "self_attn.in_proj_",
    "join.": "self_attn.out_proj.",
    "mlp.0.": "linear1.",
    "mlp.2.": "linear2.",
}


def renamed(key):
    for ours, theirs in TORCH_NAMES.items():
        key = key.replace(ours, theirs)
    return key


def torch_loss(model, windows):
    return F.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())


@pytest.mark.parametrize(("kind", "twin"), [("lstm", Recurrent), ("transformer", Transformer)])
def test_language_models_reach_pytorchs_loss(example, bank, kind, twin):
    """From the same weights and on the same batches."""
    module, width, context, steps = example("char_lm"), 64, 16, 200
    characters, codes = module.encode(module.read_text(None)[:100_000])
    training, held_out = np.split(codes, [len(codes) - 300 * (context + 1)])
    ka.manual_seed(0)
    ours = module.MODELS[kind](len(characters), width, context).to(bank)
    theirs = twin(len(characters), width, context)
    theirs.load_state_dict(
        {renamed(k): torch.tensor(v.numpy()) for k, v in ours.state_dict().items()}
    )

    ka.manual_seed(1)
    module.train(ours, ka.asarray(training, device=bank), context, steps, module.RATES[kind])
    found = module.held_out_loss(ours, ka.asarray(held_out, device=bank), context)

    ka.manual_seed(1)
    optimizer = torch.optim.AdamW(theirs.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, module.RATES[kind], steps)
    for _ in range(steps):
        starts = ka.random.randint(len(training) - context, size=(module.BATCH, 1)).numpy()
        optimizer.zero_grad()
        torch_loss(theirs, torch.tensor(training[starts + np.arange(context + 1)])).backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    expected = torch_loss(theirs, torch.tensor(held_out).reshape(-1, context + 1)).item()
    print(f"{kind}: {found:.4f}, PyTorch {expected:.4f}")
    shares = (np.bincount(training, minlength=len(characters)) + 1) / len(training)
    assert expected < -np.log(shares[held_out]).mean()  # It learned more than letter counts.
    assert found == pytest.approx(expected, rel=0.05)
