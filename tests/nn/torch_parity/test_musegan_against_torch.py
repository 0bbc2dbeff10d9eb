"""The MuseGAN example beside the same networks in plain PyTorch."""

import importlib
from pathlib import Path

import numpy as np
import torch

import kelparray as ka


def test_the_first_losses_are_pytorchs(monkeypatch):
    """In float64, as Adam's first steps magnify the rounding of gradients that should be zero."""
    for folder in ("examples", "bench"):
        monkeypatch.syspath_prepend(Path(__file__).parents[3] / folder)
    musegan, twin = map(importlib.import_module, ("musegan", "torch_musegan"))
    ka.manual_seed(0)
    networks = [make().astype(ka.float64).to("cpu") for make in (musegan.Generator, musegan.Critic)]
    theirs, ours = twin.trainer(*networks), musegan.trainer(*networks)
    rng = np.random.default_rng(0)
    for _ in range(3):
        batch = twin.random_batch(rng, 2, np.float64)
        found = ours(*(ka.asarray(x, device="cpu") for x in batch))
        np.testing.assert_allclose(found.numpy(), theirs(*map(torch.tensor, batch)), rtol=1e-7)
