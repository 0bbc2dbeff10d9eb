"""bfloat16 as a dtype: its conversions, its traps, and its files."""

import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from narrow_helpers import assert_near, drawn, exact

import kelparray as ka
from kelparray import nn, optim

BF = ml_dtypes.bfloat16
EVERY = np.arange(2**16, dtype=np.uint16).view(BF)


def assert_same(actual, expected):
    assert actual.dtype == expected.dtype
    actual, expected = actual.numpy().astype(np.float32), expected.astype(np.float32)
    np.testing.assert_array_equal(actual, expected)


def test_ml_dtypes_is_imported_only_when_it_is_needed():
    program = (
        "import sys, kelparray as ka; ka.nn.Linear(2, 2)(ka.ones(2, 'f4'))\n"
        "assert 'ml_dtypes' not in sys.modules\n"
        "assert ka.ones(2, 'bfloat16').dtype == ka.bfloat16"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_every_value_converts_as_ml_dtypes_has_it(device):
    assert_same(ka.asarray(EVERY, device=device).astype(ka.float32), EVERY.astype(np.float32))
    lows = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)
    floats = (np.arange(2**16, dtype=np.uint32)[:, None] << 16 | lows).view(np.float32)
    with np.errstate(all="ignore"):
        assert_same(ka.asarray(floats, device=device).astype(BF), floats.astype(BF))


def test_nextafter_takes_one_step(bank):
    values = EVERY[np.abs(EVERY.astype(np.float32)) > 1e-35]  # A device may flush denormals.
    for towards in (np.inf, -np.inf, 0):
        with np.errstate(all="ignore"):
            wanted = np.nextafter(values, BF(towards))
        assert_same(ka.nextafter(ka.asarray(values, device=bank), towards), wanted)


def test_sums_do_not_stall(bank):
    ones = ka.ones(4096, ka.bfloat16, device=bank)
    total = ka.zeros(1, ka.bfloat16, device=bank)
    ka.add_at(total, ka.zeros(4096, ka.int64, device=bank), ones)
    found = ones.sum(), ones @ ones, ones.cumsum()[-1], total, ones.mean() * 4096
    assert [(x.dtype, x.item()) for x in found] == [(BF, 4096)] * 5


@pytest.mark.parametrize(
    "name",
    [
        "abs",
        "exp",
        "tanh",
        "erf",
        "floor",
        "degrees",
        "sort",
        "argsort",
        "argmax",
        "cumprod",
        "std",
        "median",
        "nanmean",
        "diff",
        "unique",
        "spacing",
        "nan_to_num",
        "softmax",
        "isfinite",
        "signbit",
        "round",
    ],
)
def test_functions_keep_it_as_they_keep_float16(name):
    x, function = drawn((40,), "bfloat16"), getattr(ka, name)
    result = function(x)
    assert str(result.dtype) == str(function(x.half()).dtype).replace("float16", "bfloat16")
    wanted = np.spacing(x.numpy()) if name == "spacing" else function(x.double()).numpy()
    np.testing.assert_allclose(exact(result), wanted.astype(float), 2**-6, 2**-9)


def test_it_is_a_float_and_promotes_as_one(bank):
    x = drawn((3, 5), "bfloat16", bank)
    others = 2.5, 3, BF(2), x.half(), x.astype(ka.int8), x.float()
    assert [str((x * y).dtype) for y in others] == ["bfloat16"] * 3 + [
        "float32",
        "bfloat16",
        "float32",
    ]
    assert ka.isdtype(x.dtype, "real floating") and not ka.isdtype(ka.float16, (BF, "integral"))
    assert ka.finfo(x).eps == 2**-7 and "dtype=bfloat16" in repr(x)
    assert np.array_equal(exact(ka.sort(x)), np.sort(exact(x)))
    assert 0.45 < (noise := ka.rand(999, dtype=BF, device=bank)).mean() < 0.55 and noise.max() < 1


@pytest.mark.parametrize("size", [5, 5 * 2**20])
def test_safetensors_keep_it_and_load_widens_unless_asked(bank, tmp_path, size):
    x = ka.asarray(np.resize(EVERY[0x3000:0x5000], size), device=bank)
    ka.save(path := tmp_path / "x.safetensors", {"x": x})
    assert_same(ka.load(path, bank)["x"], x.numpy().astype(np.float32))
    assert_same(ka.load(path, bank, widen=False)["x"], x.numpy())


def test_checkpoints_and_pickles_keep_it(tmp_path):
    models = [nn.Linear(3, 2).bfloat16() for _ in range(2)]
    optimizers = [optim.Adam(model.parameters()) for model in models]
    models[0](x := drawn((4, 3), "bfloat16")).sum().backward()
    optimizers[0].step()
    ka.save_checkpoint(path := tmp_path / "run.safetensors", models[0], optimizers[0], extra=x)
    assert_same(ka.load_checkpoint(path, models[1], optimizers[1]), x.numpy())
    assert_same(models[1].weight, models[0].weight.numpy())
    assert_same(pickle.loads(pickle.dumps(x)), x.numpy())


def test_what_cannot_carry_it_says_so_and_loses_nothing(tmp_path):
    x, path = drawn((3,), "bfloat16"), tmp_path / "x.npy"
    ka.save(path, x.float())
    for write in (lambda: ka.save(path, x), lambda: ka.savez(tmp_path / "x", x.numpy())):
        with pytest.raises(TypeError, match="Use a .safetensors file"):
            write()
    assert_near(ka.load(path), exact(x))
    with pytest.raises(BufferError, match="astype"):
        np.from_dlpack(x)


def test_a_model_loads_with_no_draws_and_no_second_copy(bank, tmp_path):
    def build():
        return nn.Sequential(nn.Embedding(9, 8, padding_idx=0), nn.LayerNorm(8), nn.Linear(8, 3))

    first, tokens = build().to(bank, "bfloat16"), ka.asarray([1, 0], device=bank)
    ka.save(path := tmp_path / "weights.safetensors", first.state_dict())
    ka.manual_seed(0)
    model, after = nn.utils.skip_init(build), ka.rand(1).item()
    ka.manual_seed(0)
    assert after == ka.rand(1).item()
    with pytest.raises(ka.DeviceError, match=r"skip_init\(\) left it to be loaded"):
        model(tokens.cpu())
    weights = ka.load(path, bank, widen=False)
    with ka.track() as counts:
        model.load_state_dict(weights, assign=True)
    assert counts.allocations == counts.uploads == counts.launches == 0
    assert ka.shares_memory(model[2].weight, weights["2.weight"]) and model[2].weight.requires_grad
    assert_same(model(tokens), first(tokens).numpy())


def test_what_a_constructor_derives_from_undrawn_weights_is_unset_too(tmp_path):
    def build():
        zero = nn.Linear(8, 8, bias=False)
        nn.init.zeros_(zero.weight)
        copies = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16), 2)
        scaled = nn.Linear(8, 8)
        scaled.weight = nn.Parameter(scaled.weight * 0.02)
        return zero, copies, scaled, nn.Linear(8, 8).half().float(), nn.quantize(nn.Linear(8, 8))

    (zero, *others), x = nn.utils.skip_init(build), drawn((3, 1, 8))
    assert not zero(x).any()
    for model in others:
        with pytest.raises(ka.DeviceError, match="skip_init"):
            model(x)
        with pytest.raises(ka.DeviceError, match="skip_init"):
            ka.save(tmp_path / "x.safetensors", model.state_dict())


def test_a_model_that_took_anothers_memory_moves_alone(gpu):
    first, second = nn.Linear(2, 2), nn.Linear(2, 2)
    second.load_state_dict(first.state_dict(), assign=True)
    assert second.to(gpu).weight.is_gpu and not first.weight.is_gpu


def test_convolutions_with_bfloat16_parameters_have_gradients():
    layer = nn.Conv2d(2, 3, 3).bfloat16()
    layer(ka.ones((2, 2, 7, 7), BF)).sum().backward()
    assert (layer.weight.grad == 50).all()
