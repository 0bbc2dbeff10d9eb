"""Search sentences by meaning, with the ONNX model all-MiniLM-L6-v2.

python examples/sentence_search.py "How do I bake bread?"
python examples/sentence_search.py --file notes.txt "What did we decide about the budget?"

It needs the `onnx` and `text` extras.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

import kelparray as ka
from kelparray._core import require

REPOSITORY, FILES = "Xenova/all-MiniLM-L6-v2", ("onnx/model.onnx", "tokenizer.json")
BATCH = 16
QUESTIONS = ["Which pet likes a walk?", "Why is my program slow?", "What is for dinner?"]
SENTENCES = [
    "The dog waits by the door with its leash.",
    "Most of the time goes into copying arrays to the card.",
    "We are having lentil soup and fresh bread tonight.",
    "Kelp can grow half a metre in a day.",
    "The night train to Vienna leaves from platform nine.",
    "Interest rates were left unchanged this month.",
    "A cold front will bring snow to the hills.",
    "She tuned the violin before the concert.",
    "Let the dough rise for an hour, then put it in a hot oven.",
    "The goalkeeper saved two penalties.",
    "Jupiter has dozens of moons.",
    "Rest and plenty of water help against a fever.",
]


def model_files(folder):
    """The paths of the model and its tokenizer, in a folder or else from the hub."""
    if folder is not None:
        if lacking := [name for name in FILES if not (folder / name).is_file()]:
            sys.exit(f"{folder} has no {' and no '.join(lacking)}.")
        return [folder / name for name in FILES]
    hub = require("huggingface_hub", "text")
    try:
        return [Path(hub.hf_hub_download(REPOSITORY, name)) for name in FILES]
    except Exception as error:  # Its HTTP library's errors share no base with OSError.
        sys.exit(f"Could not download {REPOSITORY}: {error}\nPass --model with a folder instead.")


class Encoder:
    """Turns sentences into unit vectors that stay on the device."""

    def __init__(self, folder, device):
        model, tokenizer = model_files(folder)
        self.model, self.device = ka.onnx.load(model, device), device
        tokenizers = require("tokenizers", "text")
        # Its file has it cut or pad each sentence to 128 tokens.
        self.tokenizer = tokenizers.Tokenizer.from_file(tokenizer).compile()
        self.embed = ka.capture(self.pooled)

    def pooled(self, ids, mask):
        """The mean of the vectors of each sentence's own tokens."""
        states = self.model(input_ids=ids, attention_mask=mask, token_type_ids=ka.zeros_like(ids))
        total = (states * mask[:, :, None].astype(states.dtype)).sum(axis=1)
        return ka.nn.functional.normalize(total)

    @ka.no_grad()
    def __call__(self, sentences):
        vectors = []
        for start in range(0, len(sentences), BATCH):
            batch = self.tokenizer.encode_batch(sentences[start : start + BATCH])
            arrays = np.array([[x.ids for x in batch], [x.attention_mask for x in batch]], np.int64)
            # Less padding is less work, and few lengths need few recordings.
            width = -(-arrays[1].sum(axis=1).max() // 16) * 16
            ids, mask = (ka.asarray(x[:, :width], device=self.device) for x in arrays)
            vectors.append(self.embed(ids, mask))
        return ka.concat(vectors)


def search(encoder, sentences, questions, count):
    """For each question, the nearest sentences with their cosine similarities."""
    sentences = sorted(sentences, key=len)  # So that a batch has little padding.
    similarity = encoder(questions) @ encoder(sentences).T
    scores, places = ka.topk(similarity, min(count, len(sentences)))
    return [
        [(score, sentences[place]) for score, place in zip(*row, strict=True)]
        for row in zip(scores.tolist(), places.tolist(), strict=True)
    ]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("questions", nargs="*", default=QUESTIONS, help="what to look for")
    parser.add_argument("--file", type=Path, help="UTF-8 text with a sentence on each line")
    parser.add_argument("--top", type=int, default=3, help="sentences to show for each question")
    parser.add_argument("--model", type=Path, help=f"a folder with {' and '.join(FILES)}")
    parser.add_argument("--device", default="gpu", help='"gpu", "gpu:N" or "cpu"')
    parser.add_argument("--quick", action="store_true", help="one question and four sentences")
    options = parser.parse_args(arguments)
    sentences, questions = SENTENCES, options.questions
    if options.file is not None:
        try:
            lines = options.file.read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            parser.error(f"cannot read {options.file} as UTF-8 text: {error}")
        sentences = [line.strip() for line in lines if line.strip()]
    if not sentences or options.top < 1:
        parser.error("the file has no sentences" if not sentences else "--top must be at least 1")
    if options.quick:
        sentences, questions = sentences[:4], questions[:1]
    start = time.perf_counter()
    try:
        encoder = Encoder(options.model, options.device)
    except (ImportError, OSError, ValueError) as error:
        sys.exit(str(error))
    found = search(encoder, sentences, questions, options.top)
    for question, answers in zip(questions, found, strict=True):
        print(question)
        for score, sentence in answers:
            print(f"  {score:5.2f}  {sentence}")
    print(
        f"{time.perf_counter() - start:.1f} s on {options.device}, loading and compiling included"
    )


if __name__ == "__main__":
    main()
