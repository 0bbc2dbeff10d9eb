"""MuseGAN's captured training step, gradient penalty included, against PyTorch's."""

from pathlib import Path

import numpy as np
import pytest

import kelparray as ka

torch = pytest.importorskip("torch", reason="the peer is PyTorch: pip install torch")


def test_captured_step(compare, note, gpu, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")
    import musegan
    import torch_musegan

    ka.manual_seed(0)
    networks = musegan.Generator().to(gpu), musegan.Critic().to(gpu)
    theirs, ours = torch_musegan.trainer(*networks), ka.capture(musegan.trainer(*networks))
    batch = torch_musegan.random_batch(np.random.default_rng(0), musegan.BATCH, np.float32)
    tensors, arrays = list(map(torch.tensor, batch)), [ka.asarray(x, device=gpu) for x in batch]
    assert ours(*arrays).tolist() == pytest.approx(theirs(*tensors).tolist(), abs=1e-3)
    for _ in range(3):
        with ka.track() as counts:
            ours(*arrays)
    note(f"MuseGAN: {counts.launches} launches in a captured step")
    label, peers = "MuseGAN step, batch 16, captured", {"PyTorch": lambda: theirs(*tensors)}
    compare(label, lambda: ours(*arrays), peers, {"PyTorch": 1}, calls=2)
