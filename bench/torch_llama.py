"""A Llama-style model in PyTorch, as the peer and the oracle of examples/generate.py."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch.nn import functional as F


class Llama:
    """Float32 inference with a cache. It joins the projections of one input.

    With `best`, weights lie transposed, which is quicker for products of one row.
    """

    def __init__(self, folder, capacity, best=False):
        self.config = config = json.loads((Path(folder) / "config.json").read_text())
        found = {k: x.float() for k, x in load_file(Path(folder) / "model.safetensors").items()}
        self.table, self.norm = found["model.embed_tokens.weight"], found["model.norm.weight"]

        def laid_out(x):
            return x.T.contiguous().T if best and x.ndim == 2 else x

        self.head = laid_out(found.get("lm_head.weight", self.table))
        self.heads, self.shared = config["num_attention_heads"], config["num_key_value_heads"]
        self.width = width = config["hidden_size"] // self.heads

        def joined(layer, *names):
            return laid_out(
                torch.cat([found.pop(f"model.layers.{layer}.{x}.weight") for x in names])
            )

        parts = [
            ["input_layernorm"],
            [f"self_attn.{x}_proj" for x in "qkv"],
            ["self_attn.o_proj"],
            ["post_attention_layernorm"],
            ["mlp.gate_proj", "mlp.up_proj"],
            ["mlp.down_proj"],
        ]
        self.layers = [[joined(i, *x) for x in parts] for i in range(config["num_hidden_layers"])]
        self.cache = torch.zeros(len(self.layers), 2, 1, self.shared, capacity, width)
        rates = config["rope_theta"] ** -(torch.arange(0, width, 2) / width)
        angles = torch.outer(torch.arange(capacity), rates)
        self.cos = angles.cos().repeat(1, 2)
        self.sin = torch.cat([-angles.sin(), angles.sin()], 1)
        self.length = 0

    def _normalised(self, x, weight):
        return F.rms_norm(x, weight.shape, weight, self.config["rms_norm_eps"])

    @torch.inference_mode()
    def __call__(self, tokens):
        """The logits after each of `tokens`, which are a whole prompt or else one more token."""
        start, self.length = self.length, self.length + len(tokens)
        cos, sin, x = (
            self.cos[start : self.length],
            self.sin[start : self.length],
            self.table[tokens],
        )
        for (first, qkv, out, second, up, down), cache in zip(self.layers, self.cache, strict=True):
            heads = F.linear(self._normalised(x, first), qkv).view(1, len(x), -1, self.width)
            both, value = heads.transpose(1, 2).split([self.heads + self.shared, self.shared], 1)
            both = both * cos + both.roll(self.width // 2, -1) * sin
            cache[0, :, :, start : self.length] = both[:, self.heads :]
            cache[1, :, :, start : self.length] = value
            mixed = F.scaled_dot_product_attention(
                both[:, : self.heads],
                *cache[:, :, :, : self.length],
                is_causal=not start,
                enable_gqa=True,
            )
            x = torch.addmm(x, mixed.transpose(1, 2).reshape(x.shape), out.T)
            gate, hidden = F.linear(self._normalised(x, second), up).chunk(2, -1)
            x = torch.addmm(x, F.silu(gate) * hidden, down.T)
        return F.linear(self._normalised(x, self.norm), self.head)
