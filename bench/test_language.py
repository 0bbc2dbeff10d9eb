"""Narrow and quantised weights, tiled attention, mixed precision, and a language model's tokens."""

import gc
import itertools
import sys
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pytest
from models import WORK, batch, our_model

import kelparray as ka
from kelparray import nn, optim
from kelparray.nn import functional as F

torch = pytest.importorskip("torch", reason="the peer is PyTorch: pip install torch")
sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

import _llama  # noqa: E402
import generate  # noqa: E402
import torch_llama  # noqa: E402

CAPACITY, CONTEXT = 256, 128


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    "form, rows, target", [("bfloat16", 1, 1.6), ("float16", 4, 1.4), (8, 1, 2.5), (4, 1, None)]
)
def test_linear(compare, gpu, form, rows, target):
    # Four layers take turns, so that none of them stays in the cache.
    weight, x = (
        ka.asarray(random(8192, 4096), device=gpu),
        ka.asarray(random(rows, 4096), device=gpu),
    )
    packed = isinstance(form, int)
    make = partial(nn.QuantizedWeight, bits=form) if packed else lambda w: w.astype(form)
    plain, narrow = (itertools.cycle([f(weight) for _ in range(4)]) for f in (ka.copy, make))
    own = x if packed else x.astype(form)
    label = f"Linear 4096x8192, {form}{' bits' * packed}, {rows} row{'s' * (rows > 1)}"
    peers = {"float32": lambda: F.linear(x, next(plain))}
    compare(label, lambda: F.linear(own, next(narrow)), peers, {"float32": target}, calls=4)


def added_memory(step, gpu):
    """The most that a step holds beyond what was there before it, in MB."""
    gc.collect()
    ka.empty_cache(gpu)  # Or it could be lent larger blocks than it needs, which others left.
    before = ka.memory_stats(gpu, reset_peak=True).in_use
    step()
    return (ka.memory_stats(gpu).peak - before) / 1e6


def test_attention(compare, note, gpu):
    values = random(4, 1, 12, 2048, 64)

    def both_ways(library, convert):
        *given, grad = map(convert, values)
        leaves = [x.requires_grad_() for x in given]
        attend = library.nn.functional.scaled_dot_product_attention
        return lambda: library.autograd.grad(attend(*leaves, is_causal=True), leaves, grad)

    ours, theirs = (
        both_ways(ka, partial(ka.asarray, device=gpu)),
        both_ways(torch, torch.from_numpy),
    )
    label = "causal attention, 12 heads, length 2,048, forward and backward"
    compare(label, ours, {"PyTorch": theirs}, {"PyTorch": 0.9}, rounds=3)
    note(f"That attention adds {added_memory(ours, gpu):.1f} MB (target: under 64 MB).")


def mixed_step(name, gpu, dtype, wrap):
    model = our_model(name, gpu)
    optimizer, scaler = optim.Adam(model.parameters()), optim.GradScaler(enabled=dtype == "float16")
    x, target = (ka.asarray(values, device=gpu) for values in batch(name))

    @wrap
    def step():
        with ka.autocast(dtype, enabled=dtype is not None):
            loss = getattr(F, WORK[name].loss)(model(x), target)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()

    for _ in range(3):
        step()
    return step


@pytest.mark.parametrize("mode", ["eager", "captured"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", ["cnn", "transformer"])
def test_mixed_precision(compare, note, gpu, name, dtype, mode):
    wrap = ka.capture if mode == "captured" else lambda step: step
    plain, mixed = (mixed_step(name, gpu, x, wrap) for x in (None, dtype))
    label = f"{name} step, {mode}, under autocast({dtype})"
    compare(label, mixed, {"float32": plain}, {"float32": 1 / 1.3}, rounds=3)
    before, after = (added_memory(step, gpu) for step in (plain, mixed))
    note(f"{label}: adds {after:.1f} MB, {after / before:.2f}x float32's (target: 0.65x).")


@pytest.fixture(scope="module")
def folder():
    pytest.importorskip("huggingface_hub", reason='it needs the model: pip install ".[text]"')
    return generate.find(generate.MODEL)


@pytest.fixture(scope="module")
def peers(folder):
    kinds = {"PyTorch": False, "PyTorch at its best": True}
    found = {name: torch_llama.Llama(folder, CAPACITY, best) for name, best in kinds.items()}
    for peer in found.values():
        peer(torch.arange(CONTEXT))
    return found


@pytest.mark.parametrize(
    "dtype, bits, target",
    [("float32", None, 1.2), ("bfloat16", None, 2), ("float32", 8, 3), ("float32", 4, None)],
)
def test_tokens(compare, note, gpu, folder, peers, dtype, bits, target):
    model = _llama.load(folder, CAPACITY, gpu, dtype, bits)
    step = generate.stepper(model)
    token = step(ka.arange(CONTEXT, device=gpu))

    def ours():
        for block in model.blocks:
            block.cache.truncate(CONTEXT)
        return list(generate.generate(step, token, 8))

    def theirs(peer):
        peer.length, found = CONTEXT, [token.item()]
        for _ in range(8):
            found.append(peer(torch.tensor(found[-1:])).argmax().item())

    label = f"SmolLM2-135M, 8 tokens after {CONTEXT}, {f'{bits} bits' if bits else dtype}"
    contenders = {name: partial(theirs, peer) for name, peer in peers.items()}
    compare(label, ours, contenders, dict.fromkeys(peers, target), rounds=3)
    with ka.track() as counts:
        ours()
    note(f"{label}: {counts.launches // 8} launches a token (target: 330).")


def test_perplexity(benchmark, note, gpu, folder):
    """Over the first 512 tokens of each of three topics of Python's own manual."""
    text, found = generate.Text(folder), {}
    pieces = [" ".join(topics[name].split()) for name in ("objects", "execmodel", "specialnames")]
    pieces = [ka.asarray(text.encode(piece, True)[:512], device=gpu) for piece in pieces]

    @ka.no_grad()
    def perplexity(model):
        losses = []
        for tokens in pieces:
            model.forget()
            losses.append(F.cross_entropy(model.head(model(tokens))[:-1], tokens[1:]).item())
        return np.exp(np.mean(losses))

    forms = {"8 bits": (8, 8), "4 bits and an 8-bit embedding": (4, 8), "4 bits throughout": (4, 4)}

    def measure():
        for name, bits in {"float32": (None,), **forms}.items():
            found[name] = perplexity(_llama.load(folder, 512, gpu, "float32", *bits))

    benchmark.pedantic(measure, rounds=1)
    for name, (bits, _) in forms.items():
        change, target = found[name] / found["float32"] - 1, "1%" if bits == 8 else "25%"
        note(f"Perplexity with {name}: {change:+.1%} on {found['float32']:.2f} (target: {target}).")
