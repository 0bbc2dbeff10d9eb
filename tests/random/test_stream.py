"""The bits: published vectors, agreement between banks, seeding and threads."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kelparray as ka
from kelparray._array._fused import fused
from kelparray.random import _stream

FULL = 2**32 - 1
# Random123's known answers for Threefry-2x32 with 20 rounds: key, counter, result.
VECTORS = [
    ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
    ((FULL, FULL), (FULL, FULL), (0x1CB996FC, 0xBB002BE7)),
    ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
]


@fused
def words_at(position, *key):
    return _stream.words(*key, at=position)


@pytest.mark.parametrize(("key", "counter", "expected"), VECTORS)
def test_published_vectors(device, key, counter, expected):
    assert _stream.threefry(key, counter, FULL.__and__) == expected
    position = np.full(37, counter[0] + (counter[1] << 32), np.uint64).view(np.int64)
    found = words_at(ka.asarray(position, device=device), *map(np.uint32, key))
    assert [word.tolist() for word in found] == [[word] * 37 for word in expected]


def test_version_one_streams_never_change():
    """Checkpoints store a seed and a counter, so what those give is part of the format."""
    ka.manual_seed(0)
    key = 0x6B200159, 0x99BA4EFE
    expected = [(_stream.threefry(key, (i, 0), FULL.__and__)[0] >> 8) / 2**24 for i in range(5)]
    assert ka.random.random(5, dtype=np.float32, device="cpu").tolist() == expected


def test_released_generator_streams_never_change():
    rng = ka.random.default_rng(16, "cpu")
    for found, expected in [
        (rng.random(3), [0.9520627681053129, 0.9097743182204613, 0.06147152947538337]),
        (rng.random(3, "f4"), [0.14012229442596436, 0.964000940322876, 0.2715599536895752]),
        (rng.random(3, "f2"), [0.71240234375, 0.2353515625, 0.72314453125]),
        (rng.uniform(-1, 3, 3), [1.4732926196714797, 0.5828589370617308, -0.6991418571557175]),
        (rng.standard_normal(3), [2.0033944491523448, 0.6137745629037348, -0.28197561463810505]),
        (
            rng.normal(2, 3, 3, dtype="f4"),
            [2.0318899154663086, 6.763360977172852, 0.46291863918304443],
        ),
        (rng.integers(-5, 1000, 3), [432, 24, 241]),
        (rng.integers(2**62, size=2), [1117247341116085109, 1023667433404845477]),
        (rng.permutation(6), [5, 2, 0, 3, 1, 4]),
        (rng.choice(9, 4), [2, 5, 8, 2]),
        (rng.choice(9, 4, False), [1, 6, 0, 3]),
        (rng.choice(10**12, 2, False), [684057849847, 94967459847]),
        (rng.choice(3, 6, p=[0.2, 0.3, 0.5]), [1, 0, 0, 2, 1, 2]),
        (rng.choice(4, 3, False, [0.1, 0.2, 0.3, 0.4]), [3, 2, 0]),
    ]:
        rounding = 4 * float(np.finfo(found.dtype).eps) if found.dtype in ("f4", "f8") else 0
        assert found.tolist() == pytest.approx(expected, rel=rounding, abs=0)
    assert rng.state == {"seed": 16, "counter": 2**63 + 14}


EXACT = {
    "random": lambda rng: rng.random((7, 143), np.float32),
    "uniform": lambda rng: rng.uniform(-0.3, 7.1, 1001, dtype=np.float32),
    "integers": lambda rng: rng.integers(-5, 1000, 1001),
    "wide integers": lambda rng: rng.integers(-(2**63), 2**62 + 12345, 1001),
    "permutation": lambda rng: rng.permutation(1001),
    "weighted choice": lambda rng: rng.choice(4, 1001, p=[0.1, 0, 0.6, 0.3]),
    "few of many": lambda rng: rng.choice(10**15, 20, replace=False),
}


@pytest.mark.parametrize("name", EXACT)
def test_every_bank_gives_the_same_numbers(family, name):
    found, expected = (EXACT[name](ka.random.default_rng(7, d)) for d in (family, "cpu"))
    assert found.device == family
    assert_array_equal(found.numpy(), expected.numpy(), strict=True)


def test_every_bank_gives_the_same_normals_to_rounding(family):
    ours, host = (ka.random.default_rng(7, d) for d in (family, "cpu"))
    found, expected = (rng.standard_normal(5000, np.float32).numpy() for rng in (ours, host))
    assert_allclose(found, expected, rtol=2e-6)
    if ka.empty(0, device=family).device.has_float64:
        assert_array_equal(ours.uniform(-1, 3.3, 999).numpy(), host.uniform(-1, 3.3, 999).numpy())
        found, expected = (rng.standard_normal(999).numpy() for rng in (ours, host))
        assert_allclose(found, expected, rtol=1e-14)


def test_narrower_floats_are_the_same_draws():
    wide, single, half = (ka.random.default_rng(1, "cpu").random(999, f"f{n}") for n in (8, 4, 2))
    assert_array_equal(np.floor(wide.numpy() * 2**24), single.numpy() * 2**24)
    assert_array_equal(np.floor(wide.numpy() * 2**11), half.numpy() * 2**11)


def test_drawing_moves_no_data_and_waits_for_nothing(gpu):
    rng = ka.random.default_rng(0, gpu)
    with ka.no_transfers(), ka.track() as counts:
        rng.random(100, np.float32)
        rng.standard_normal(100, np.float32)
        rng.integers(0, 10, 100)
    assert counts.launches == 3
    with ka.no_transfers():
        rng.permutation(100)


def test_seeds():
    def first(seed):
        return ka.random.default_rng(seed).integers(2**62).item()

    seeds = [0, 1, 2**32, 2**64 - 1, 2**64, 2**200, [1, 2], (2, 1), np.random.SeedSequence(5)]
    assert [first(seed) for seed in seeds] == [first(seed) for seed in seeds]
    assert len({first(seed) for seed in [*seeds, None, None]}) == len(seeds) + 2
    assert first(np.int8(1)) == first(1)
    assert first(np.array([1, 2])) == first([1, 2])
    for seed, error in [
        (-1, ValueError),
        ([1, -1], ValueError),
        (0.5, TypeError),
        ("a", TypeError),
    ]:
        with pytest.raises(error, match="seed"):
            ka.random.default_rng(seed)
    with pytest.raises(TypeError, match="integer"):
        ka.manual_seed(1.5)


def test_manual_seed_reseeds_in_place_and_apart_from_generators():
    stream = _stream.default_stream()
    ka.manual_seed(3)
    first = ka.random.rand(2, 3).tolist()
    assert first != ka.random.rand(2, 3).tolist()
    ka.random.seed(3)
    assert first == ka.random.random((2, 3)).tolist()
    assert first != ka.random.default_rng(3).random((2, 3)).tolist()
    ka.manual_seed(-1)
    assert _stream.default_stream() is stream
    assert stream.state == (2**64 - 1, 0)


def test_state_copies_and_pickles():
    rng = ka.random.default_rng(4)
    rng.random(3)
    state, twins = rng.state, [copy.deepcopy(rng), pickle.loads(pickle.dumps(rng))]
    expected = rng.random(3).tolist()
    rng.state = state
    assert [each.random(3).tolist() for each in (rng, *twins)] == [expected] * 3
    assert ka.random.default_rng(rng) is rng
    with pytest.raises(ValueError, match="state"):
        rng.state = {"seed": 1}


def test_threads_share_a_stream_without_repeats():
    shared, alone = _stream.Stream(1), _stream.Stream(1)
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda _: [shared.next_key() for _ in range(2000)], range(4))
    assert sorted(key for part in parts for key in part) == sorted(
        alone.next_key() for _ in range(8000)
    )
