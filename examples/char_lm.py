"""Train a character-level language model, and let it write.

    python examples/char_lm.py --model lstm
    python examples/char_lm.py --model transformer --text book.txt

The default text is the language reference that comes with Python, so there is no download.
The last tenth is held out.
"""

import math
import re
import sys
from pathlib import Path

import numpy as np
from _training import choose_device, parser, positive
from tqdm import tqdm

import kelparray as ka
from kelparray import nn, optim
from kelparray.nn import functional as F

BATCH, HEADS = 32, 4
RATES = {"lstm": 1e-2, "transformer": 5e-3}


class Recurrent(nn.Module):
    def __init__(self, characters, width, context):
        super().__init__()
        self.embedding = nn.Embedding(characters, width)
        self.lstm = nn.LSTM(width, width, num_layers=2, batch_first=True)
        self.head = nn.Linear(width, characters)

    def forward(self, codes):
        return self.head(self.lstm(self.embedding(codes))[0])


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.split, self.join = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        batch, length, _ = x.shape
        parts = self.split(self.norm1(x)).reshape(batch, length, 3, HEADS, -1)
        query, key, value = parts.transpose(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.join(mixed.transpose(0, 2, 1, 3).reshape(x.shape))
        return x + self.mlp(self.norm2(x))


class Transformer(nn.Module):
    def __init__(self, characters, width, context):
        super().__init__()
        self.embedding = nn.Embedding(characters, width)
        self.places = nn.Parameter(ka.random.randn(context, width, dtype=ka.float32))
        self.blocks = nn.Sequential(Block(width), Block(width))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, characters)

    def forward(self, codes):
        x = self.embedding(codes) + self.places[: codes.shape[1]]
        return self.head(self.norm(self.blocks(x)))


MODELS = {"lstm": Recurrent, "transformer": Transformer}


def read_text(path):
    if path is None:
        from pydoc_data.topics import topics

        # Without the rules under headings and round tables, in which a model gets stuck.
        return " ".join(re.sub(r"[-=*~+]{4,}", "", " ".join(topics.values())).split())
    try:
        raw = path.read_bytes()
        return raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        sys.exit(str(error))
    except UnicodeDecodeError as error:
        sys.exit(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.")


def encode(text):
    """The text's distinct characters, and the text as positions among them."""
    points, codes = np.unique(np.frombuffer(text.encode("utf-32-le"), "<u4"), return_inverse=True)
    return [chr(point) for point in points], codes.astype(np.int64)


def loss_on(model, windows):
    """The mean cross-entropy of each next character, in nats."""
    logits = model(windows[:, :-1])
    return F.cross_entropy(logits.reshape(-1, logits.shape[-1]), windows[:, 1:].reshape(-1))


def train(model, codes, context, steps, rate, capture=False):
    """Train on windows at random places. The text stays on its device, and the draws are there."""
    optimizer = optim.AdamW(model.parameters())
    schedule = optim.lr_scheduler.OneCycleLR(optimizer, rate, steps)
    offsets = ka.arange(context + 1, device=codes.device)

    def step():
        starts = ka.random.randint(len(codes) - context, size=(BATCH, 1), device=codes.device)
        optimizer.zero_grad()
        loss = loss_on(model, codes[starts + offsets])
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        return loss

    if capture:
        step = ka.capture(step)
    progress = tqdm(range(steps), desc="Training", unit="step", disable=None)
    for number in progress:
        loss = step()
        if number % 20 == 0:
            progress.set_postfix(loss=f"{loss.item():.3f}")


@ka.no_grad()
def held_out_loss(model, codes, context):
    windows = codes[: len(codes) // (context + 1) * (context + 1)].reshape(-1, context + 1)
    batches = (windows[start : start + BATCH] for start in range(0, len(windows), BATCH))
    return float(sum(loss_on(model, batch) * len(batch) for batch in batches)) / len(windows)


@ka.no_grad()
def write(model, start, count, temperature=0.7):
    """`count` more codes after the window `start`, which slides along."""
    codes = start
    for _ in range(count):
        logits = model(codes[None, -len(start) :])[0, -1]
        chosen = ka.random.choice(len(logits), 1, p=F.softmax(logits / temperature, dim=0))
        codes = ka.concat([codes, chosen])
    return codes[len(start) :].tolist()


def main(argv=None):
    options = parser(__doc__)
    options.add_argument("--model", choices=list(MODELS), default="lstm")
    options.add_argument("--text", type=Path, metavar="FILE", help="a text of your own")
    options.add_argument("--steps", type=positive, help="default: 600")
    options.add_argument("--seed", type=int, default=0)
    args = options.parse_args(argv)
    width, context, steps, written = (32, 16, 20, 8) if args.quick else (128, 64, 600, 300)

    text = read_text(args.text)[: 20_000 if args.quick else None]
    if len(text) < (least := 10 * (context + 2)):
        sys.exit(f"The text has {len(text)} characters, and needs at least {least}.")
    characters, codes = encode(text)
    device = choose_device(args.device)
    training, held_out = (
        ka.asarray(part, device=device) for part in np.split(codes, [len(codes) * 9 // 10])
    )

    ka.manual_seed(args.seed)
    model = MODELS[args.model](len(characters), width, context).to(device)
    weights = sum(parameter.size for parameter in model.parameters())
    print(f"{len(text):,} characters of {len(characters)} kinds; {weights:,} weights", flush=True)
    train(model, training, context, args.steps or steps, RATES[args.model], args.capture)

    loss = held_out_loss(model, held_out, context)
    print(f"Held-out loss: {loss:.3f} nats a character (guessing: {math.log(len(characters)):.3f})")
    sample = "".join(characters[code] for code in write(model, held_out[:context], written))
    encoding = sys.stdout.encoding or "utf-8"  # A console may lack some of the characters.
    print("It writes:", sample.encode(encoding, "replace").decode(encoding))
    return loss


if __name__ == "__main__":
    main()
