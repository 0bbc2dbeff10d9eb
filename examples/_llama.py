"""A Llama-style language model, and how to load one from a folder of safetensors files."""

import json
import math
from pathlib import Path

import numpy as np
import safetensors

import kelparray as ka
from kelparray import nn
from kelparray.nn import functional as F

# Each of a block's layers, and its names in the files. One product makes queries, keys and values.
_SOURCES = {
    "first_norm": ["input_layernorm"],
    "qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "out": ["self_attn.o_proj"],
    "second_norm": ["post_attention_layernorm"],
    "gate": ["mlp.gate_proj"],
    "up": ["mlp.up_proj"],
    "down": ["mlp.down_proj"],
}
_FAMILIES = ("llama", "mistral", "qwen2")


def head_width(config):
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def rotation_rates(config):
    """The angle that each pair of features turns through from one token to the next."""
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    width, kind = head_width(config), rope.get("rope_type", rope.get("type", "default"))
    rates = rope.get("rope_theta", config.get("rope_theta", 1e4)) ** -(
        np.arange(0, width, 2) / width
    )
    if kind == "llama3":  # Slow rotations are stretched, quick ones are not, and some lie between.
        turns = rates * rope["original_max_position_embeddings"] / (2 * math.pi)
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        return rates * (kept + (1 - kept) / rope["factor"])
    if kind not in ("default", "linear"):
        raise ValueError(f"its rope scaling is {kind!r}, but only linear and llama3 are known")
    return rates / rope["factor"] if kind == "linear" else rates


class Block(nn.Module):
    def __init__(self, config, capacity):
        size, hidden, width = config["hidden_size"], config["intermediate_size"], head_width(config)
        self.heads = heads = config["num_attention_heads"]
        self.shared = shared = config.get("num_key_value_heads") or heads
        biased, eps = config.get("attention_bias", False), config.get("rms_norm_eps", 1e-6)
        self.first_norm, self.second_norm = nn.RMSNorm(size, eps), nn.RMSNorm(size, eps)
        qwen = config.get("model_type") == "qwen2"
        self.qkv = nn.Linear(size, (heads + 2 * shared) * width, biased or qwen)
        self.out = nn.Linear(heads * width, size, biased)
        self.cache = nn.KVCache(1, shared, capacity, width)
        biased = config.get("mlp_bias", False)
        self.gate, self.up = nn.Linear(size, hidden, biased), nn.Linear(size, hidden, biased)
        self.down = nn.Linear(hidden, size, biased)

    def forward(self, x, cos, sin):
        count, turned = len(x), self.heads + self.shared
        heads = self.qkv(self.first_norm(x)).reshape(1, count, turned + self.shared, -1)
        pairs = heads[0, :, :turned].reshape(count, turned, 2, -1)
        pairs = (pairs * cos + pairs[:, :, ::-1] * sin).astype(x.dtype, copy=False)
        query, key = ka.split(pairs.reshape(1, count, turned, -1).swapaxes(1, 2), [self.heads], 1)
        mixed = self.cache(query, key, heads[:, :, turned:].swapaxes(1, 2))
        x = x + self.out(mixed.swapaxes(1, 2).reshape(count, -1))
        normal = self.second_norm(x)
        return x + self.down(F.silu(self.gate(normal)) * self.up(normal))


class Llama(nn.Module):
    """Takes the next tokens of one sequence, and gives features that `head` turns into logits."""

    def __init__(self, config, capacity):
        size, words = config["hidden_size"], config["vocab_size"]
        self.table = nn.Embedding(words, size)
        self.blocks = nn.ModuleList(
            Block(config, capacity) for _ in range(config["num_hidden_layers"])
        )
        self.norm = nn.RMSNorm(size, config.get("rms_norm_eps", 1e-6))
        self.head = nn.Linear(size, words, bias=False)
        if config.get("tie_word_embeddings"):
            self.head.weight = self.table.weight
        # As a plain attribute it moves with the model, but stays float32. The signs make the
        # first half of a head's features turn against the second.
        self.rates = ka.asarray(rotation_rates(config) * [[-1], [1]], ka.float32)

    def forward(self, tokens):
        places = self.blocks[0].cache.positions(len(tokens)).astype(ka.float32)
        angles = places.reshape(-1, 1, 1, 1) * self.rates
        x, cos, sin = self.table(tokens), ka.cos(angles), ka.sin(angles)
        for block in self.blocks:
            x = block(x, cos, sin)
        return self.norm(x)

    def forget(self):
        """Start another sequence."""
        for block in self.blocks:
            block.cache.truncate()


def read_json(path):
    try:
        return json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from None


def _files(folder):
    """The file that has each weight. Only those that the index names count, if there is one."""
    index, names = folder / "model.safetensors.index.json", {"model.safetensors"}
    if index.exists() and not (folder / "model.safetensors").exists():
        names = set(read_json(index)["weight_map"].values())
    present, files = {path.name: path for path in folder.iterdir()}, dict[str, Path]()
    for name in sorted(names):
        if name not in present:
            raise ValueError(f"it lacks the file {name}")
        try:
            with safetensors.safe_open(present[name], "np") as file:
                files |= dict.fromkeys(file.keys(), present[name])
        except safetensors.SafetensorError as error:
            cause = "is cut short or only a Git LFS pointer, so download it again"
            raise ValueError(f"{present[name]} {cause} ({error})") from None
    return files


def _check(config, capacity):
    if (family := config.get("model_type")) not in _FAMILIES:
        raise ValueError(f"its model_type is {family!r}, and not one of {', '.join(_FAMILIES)}")
    if config.get("hidden_act", "silu") != "silu" or config.get("rope_interleaved"):
        raise ValueError("it needs another activation than silu, or interleaved rotations")
    window = config.get("use_sliding_window", True) and config.get("sliding_window")
    if capacity > (most := window or config.get("max_position_embeddings", math.inf)):
        raise ValueError(f"it can look back over {most} tokens, not {capacity}. Ask for fewer")


def load(folder, capacity, device, dtype="float32", bits=None, table_bits=8):
    """The model in a folder. Only one block at a time is ever held in another form.

    With `bits`, the embedding and the output layer get `table_bits`, as their errors cost the most.
    """
    config = read_json(Path(folder) / "config.json")
    _check(config, capacity)
    files = _files(Path(folder))

    def read(name):
        if name not in files:
            raise ValueError(f"its files lack the weight {name}")
        path = files.pop(name)
        return ka.load(path, device, members=name, widen=False)[name].astype(dtype, copy=False)

    def fill(layer, *names):
        parts = {key: [read(f"{name}.{key}") for name in names] for key in layer.state_dict()}
        joined = {key: ka.concat(x) if len(x) > 1 else x[0] for key, x in parts.items()}
        layer.load_state_dict(joined, assign=True)

    with ka.default_device("cpu"):  # Host memory that is never touched costs nothing.
        model = nn.utils.skip_init(Llama, config, capacity)
    for number, block in enumerate(model.blocks):
        for name, sources in _SOURCES.items():
            fill(block.get_submodule(name), *(f"model.layers.{number}.{x}" for x in sources))
        if bits:
            nn.quantize(block, bits)
    fill(model.norm, "model.norm")
    fill(model.table, "model.embed_tokens")
    if model.head.weight is not model.table.weight:
        fill(model.head, "lm_head")
    elif (
        "lm_head.weight" in files and ((own := read("lm_head.weight")) != model.table.weight).any()
    ):
        model.head.weight = nn.Parameter(own)  # The files overrule the config.
    if unused := [name for name in files if not name.endswith("inv_freq")]:
        raise ValueError(f"it has weights that a Llama has no place for, such as {unused[0]}")
    return (
        (nn.quantize(model, table_bits, skip="blocks") if bits else model).to(device, dtype).eval()
    )
