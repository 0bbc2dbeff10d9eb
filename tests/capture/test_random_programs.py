"""Random programs of views, writes, broadcasts, reductions and gradients, captured and eager."""

import random

import numpy as np
import pytest

import kelparray as ka
from kelparray.banks import NumpyBank, register_bank

# A device that compiles nothing, so the passes can meet hundreds of programs.
register_bank("instant", lambda: [NumpyBank(recycle=True)])

N = 8
VIEWS = [
    lambda x: x,
    lambda x: x.T,
    lambda x: x[::-1],
    lambda x: x[:, ::-1].T,
    lambda x: x.reshape(2, -1).reshape(x.shape),
]
PARTS = [np.s_[...], np.s_[1:], np.s_[:-1], np.s_[:, 1:], np.s_[:, :-1], np.s_[::2], np.s_[1::2]]
SAME_SHAPES = [(0, 0), (1, 2), (2, 1), (1, 1), (3, 4), (4, 3), (5, 6), (5, 5)]
PURE = [
    lambda a, b: a + b,
    lambda a, b: a * b * 0.5,
    lambda a, b: ka.tanh(a) - b,
    lambda a, b: ka.where(a > 0.25, b, 0.125),
    lambda a, b: a - b[2],
    lambda a, b: a * ka.tanh(b[:, 3:4]),
    lambda a, b: a - b.mean(axis=0),
    lambda a, b: a + ka.tanh((a * b).sum(axis=1, keepdims=True)),
    lambda a, b: a * ka.tanh(b.sum()),
    lambda a, b: (a @ b) * 0.25,
    lambda a, b: ka.tanh(a @ b + a),
    lambda a, b: a.copy(),
    lambda a, b: ka.cumsum(a * 0.5, axis=1),
    lambda a, b: ka.nn.functional.softmax(a + b, -1),
    lambda a, b: ka.concat([a[:3], b[3:]]),
    lambda a, b: ka.zeros_like(a) + ka.eye(N, dtype=a.dtype, device=a.device),
    lambda a, b: a[ka.argmax(b * 0 + ka.eye(N, dtype=a.dtype, device=a.device)[::-1], axis=1)],
    lambda a, b: (a.reshape(-1) * 2).reshape(N, N),
]


def program(seed, length, writes):
    """A function of three square arrays. It makes the same choices on every call."""

    def run(*arrays):
        choose = random.Random(seed)
        values = list(arrays)

        def pick():
            return choose.choice(VIEWS)(values[max(choose.randrange(len(values)) for _ in "ab")])

        for _ in range(length):
            a, b = pick(), pick()
            if writes and choose.random() < 0.35:
                to, source = (PARTS[i] for i in choose.choice(SAME_SHAPES))
                if choose.random() < 0.5:
                    a[to] += b[source]
                else:
                    a[to] = b[source] * 0.5
            else:
                values.append(choose.choice(PURE)(a, b))
        results = [values[-1], pick()]
        if not writes:
            (results[0] * results[1] + arrays[0]).sum().backward()
        return [result.detach() for result in results]

    return run


def check(device, seed, length, writes):
    function = program(seed, length, writes)
    captured = ka.capture(function)
    for call in range(3):
        data = np.random.default_rng([seed, call]).uniform(-1, 1, (3, N, N)).astype(np.float32)
        outcomes = []
        for run in (function, captured):
            arrays = [ka.asarray(x, device=device, requires_grad=not writes) for x in data]
            results = run(*arrays) + arrays + [x.grad for x in arrays if x.grad is not None]
            outcomes.append([result.numpy() for result in results])
        for eager, replayed in zip(*outcomes, strict=True):
            scale = max(1, np.abs(eager).max())
            np.testing.assert_allclose(
                replayed, eager, rtol=0, atol=2e-5 * scale, err_msg=str(seed)
            )
    assert captured._recordings.latest[1]._program is not None, "it was never replayed"


@pytest.mark.parametrize("writes", [False, True], ids=["gradients", "writes"])
def test_many_programs(writes):
    for seed in range(150):
        check("instant", seed, 3 + seed % 10, writes)


@pytest.mark.parametrize("seed", range(4))
def test_programs_as_kernels(family, seed):
    check(family, seed, 4, writes=seed % 2)
