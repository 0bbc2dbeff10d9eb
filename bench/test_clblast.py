"""Matrix products against CLBlast on the same device. It needs the `clblast` extra."""

import time

import numpy as np
import pytest

import kelparray as ka
from kelparray._commands.trials import matmul_trial
from kelparray._commands.tune import contest
from kelparray.banks import register_bank
from kelparray.banks._opencl.bank import OpenCLBank
from kelparray.banks._opencl.tuning.settings import Winner, default_tuning
from kelparray.banks._registry import find_bank

pyclblast = pytest.importorskip("pyclblast")
SIZE = 1024


def product_on(device):
    values = np.random.default_rng(0).random((SIZE, SIZE), np.float32)
    return [ka.asarray(values, device=device) for _ in "abc"]


def against_clblast(compare, label, device, gpu, target):
    a, b, c = product_on(device)
    exported = [x.gpu_data for x in product_on(gpu)]

    def theirs():
        pyclblast.gemm(exported[0].queue, SIZE, SIZE, SIZE, *exported, SIZE, SIZE, SIZE)

    compare(label, lambda: ka.matmul(a, b, out=c), {"CLBlast": theirs}, {"CLBlast": target})
    np.testing.assert_allclose(c.numpy(), exported[2].get(), rtol=1e-4)


def test_default_kernels(compare, gpu):
    target = 5 if find_bank(gpu).family == "cpu" else 1
    against_clblast(compare, f"matmul {SIZE}", gpu, gpu, target)


def test_tuned_gpu_family(compare, gpu, note):
    """Our own kernel, tuned here on a smaller product, with CLBlast left out of the candidates."""
    register_bank("tuned", lambda: [OpenCLBank(find_bank(gpu).cl_device, "gpu")])
    bank = find_bank("tuned")
    base, trial = default_tuning(bank.cl_device, "gpu"), matmul_trial(bank, *[SIZE // 2] * 3)
    trial = trial._replace(candidates=[c for c in trial.candidates if "clblast" not in c])
    settings, gain, _ = contest(bank, base, trial, time.monotonic() + 90, note)
    bank.tuning, bank.plans = base._replace(winners=(Winner(*trial.product, settings),)), {}
    note(f"The gpu family's winner: {settings or 'the default'}, {gain:.2f}x the default.")
    against_clblast(compare, f"matmul {SIZE}, tuned gpu family", "tuned", gpu, 1)
