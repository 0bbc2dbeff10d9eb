"""Stream text from a Llama-style language model. Each token is one replay of a captured step.

    python examples/generate.py "Why is the sea salty?" --bits 8
    python examples/generate.py "Once upon a time" --model FOLDER --plain --dtype bfloat16

The first run downloads SmolLM2-135M-Instruct, about 270 MB.
"""

import sys
import time
from pathlib import Path

import _llama
import _training

import kelparray as ka
from kelparray import nn

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUICK = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 256,
    "tie_word_embeddings": True,
}


def sample(logits, temperature, top_p):
    """One token, in an array of shape (1,). It never leaves the device."""
    if not temperature:
        return logits.argmax(keepdims=True)
    logits = logits.astype(ka.float32) / temperature
    if top_p < 1:  # Keep the likeliest tokens, until they have that share of the probability.
        ordered = -ka.sort(-logits)
        chances = ka.softmax(ordered, 0)
        least = ka.where(chances.cumsum() - chances < top_p, ordered, ka.inf).min()
        logits = ka.where(logits >= least, logits, -ka.inf)
    # After adding Gumbel noise, each is the largest with just its own probability.
    return (logits - ka.log(-ka.log(ka.rand_like(logits)))).argmax(keepdims=True)


def stepper(model, temperature=0.0, top_p=1.0):
    """A captured function from the next tokens to the one after them."""

    @ka.capture
    @ka.no_grad()
    def step(tokens):
        return sample(model.head(model(tokens)[-1]), temperature, top_p)

    return step


def generate(step, prompt, count):
    """Yield `count` tokens. The device works on the next one while this one is read."""
    token = step(prompt)
    for left in range(count, 0, -1):
        following = step(token) if left > 1 else token
        yield token.item()
        token = following


class Text:
    """A model's tokenizer, chat template and end of text."""

    def __init__(self, folder):
        source = (folder / "tokenizer.json").read_text("utf-8-sig")
        tokenizers = _training.require("tokenizers", "text")
        self._tokenizer = tokenizers.Tokenizer.from_str(source).compile()
        self._stream = self._tokenizer.decode_stream(skip_special_tokens=True)

        def settings(name):
            return _llama.read_json(folder / name) if (folder / name).exists() else {}

        self._settings = settings("tokenizer_config.json")
        ends = [settings(x).get("eos_token_id") for x in ("config.json", "generation_config.json")]
        self.ends = {token for x in ends for token in (x if isinstance(x, list) else [x])}
        own = folder / "chat_template.jinja"
        self._template = (
            own.read_text("utf-8-sig") if own.exists() else self._settings.get("chat_template")
        )

    def encode(self, prompt, plain):
        template = self._template
        if isinstance(template, list):
            template = next((x["template"] for x in template if x["name"] == "default"), None)
        if plain or not template:
            return list(self._tokenizer.encode(prompt).ids)
        jinja, sandbox = (_training.require(name, "text") for name in ("jinja2", "jinja2.sandbox"))
        environment = sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )

        def refuse(message):
            raise jinja.TemplateError(message)

        marks = {key: self._settings.get(key) or "" for key in ("bos_token", "eos_token")}
        try:
            chat = environment.from_string(template).render(
                messages=[{"role": "user", "content": prompt}],
                add_generation_prompt=True,
                strftime_now=time.strftime,
                raise_exception=refuse,
                **{key: x if isinstance(x, str) else x["content"] for key, x in marks.items()},
            )
        except jinja.TemplateError as error:
            raise ValueError(f"its chat template failed ({error}). Try --plain") from None
        return list(self._tokenizer.encode(chat, add_special_tokens=False).ids)

    def decode(self, token):
        return self._stream.step(token) or ""


class Bytes:
    """The text of `--quick`: a token for each byte. Its model's are random, so they are numbers."""

    ends = ()

    def encode(self, prompt, plain):
        return list(prompt.encode())

    def decode(self, token):
        return f"{token} "


def find(name):
    """A folder as it is given, or else the download of a model with that name."""
    if Path(name).is_dir():
        return Path(name)
    hub = _training.require("huggingface_hub", "text")
    wanted = ["*config.json", "tokenizer.json", "chat_template.jinja", "model*.safetensors*"]
    return Path(hub.snapshot_download(name, allow_patterns=wanted))


def parse(arguments):
    parser = _training.parser(__doc__, capture=False)
    add = parser.add_argument
    add("prompt", nargs="?", default="Why is the sea salty?")
    add("--model", default=MODEL, help="a folder, or a name on Hugging Face")
    add("--tokens", type=_training.positive, default=200, help="the most to generate")
    add("--dtype", choices=["float32", "bfloat16", "float16"], default="float32")
    add("--bits", type=int, choices=[8, 4], help="quantise the weights; the embedding keeps 8")
    add("--temperature", type=float, default=0.7, help="0 always takes the likeliest token")
    add("--top-p", type=float, default=0.9, help="draw from this share of the probability")
    add("--seed", type=int, default=0)
    add("--plain", action="store_true", help="continue the prompt, and do not answer it")
    options = parser.parse_args(arguments)
    if not (options.temperature >= 0 and 0 < options.top_p <= 1):
        parser.error("--temperature must be 0 or more, and --top-p above 0 and at most 1")
    return options


def prepare(options, device):
    """The model, its text, and the prompt's tokens."""
    folder = None if options.quick else find(options.model)
    text = Bytes() if options.quick else Text(folder)
    if not (prompt := text.encode(options.prompt, options.plain)):
        raise ValueError("the prompt is empty")
    capacity = len(prompt) + options.tokens - 1
    if not options.quick:
        return _llama.load(folder, capacity, device, options.dtype, options.bits), text, prompt
    model = _llama.Llama(QUICK, capacity)
    nn.init.normal_(model.table.weight, std=0.05)
    model = nn.quantize(model, options.bits) if options.bits else model
    return model.to(device, options.dtype), text, prompt


def main(arguments=None):
    options = parse(arguments)
    device = _training.choose_device(options.device)
    ka.manual_seed(options.seed)
    try:
        model, text, prompt = prepare(options, device)
    except (OSError, ValueError, ka.OutOfMemoryError) as error:
        sys.exit(f"Cannot run {options.model}: {error}")
    except KeyError as error:
        sys.exit(f"Cannot run {options.model}: its settings lack {error}.")
    step, tokens, times = stepper(model, options.temperature, options.top_p), [], []
    for token in generate(step, ka.asarray(prompt, device=device), options.tokens):
        if token in text.ends:
            break
        tokens.append(token)
        times.append(time.perf_counter())
        print(text.decode(token), end="", flush=True)
    print()
    if len(times) > 4:  # The first ones wait for kernels to be built.
        rate = (len(times) - 4) / (times[-1] - times[3])
        memory = ka.memory_stats(device).in_use / 2**20
        print(f"{len(tokens)} tokens at {rate:.1f} a second, in {memory:.0f} MiB", file=sys.stderr)
    return tokens


if __name__ == "__main__":
    main()
