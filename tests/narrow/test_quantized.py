"""Weights as packed integers."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from narrow_helpers import assert_near, check_quantized_linear, drawn, exact

import kelparray as ka
from kelparray import nn, optim
from kelparray.nn import functional as F


class Tied(nn.Module):
    def __init__(self):
        self.table, self.mix, self.head = nn.Embedding(11, 40), nn.Linear(40, 40), nn.Linear(40, 11)
        self.head.weight = self.table.weight

    def forward(self, tokens):
        return self.head(self.mix(self.table(tokens)))


@pytest.mark.parametrize(
    "bits, rows, inputs, outputs, dtype",
    [
        (8, 1, 96, 70, "float32"),
        (4, 3, 75, 33, "bfloat16"),
        (4, 40, 300, 52, "float32"),
        (8, 6, 1, 1, "float32"),
    ],
)
def test_products_and_gradients(device, bits, rows, inputs, outputs, dtype):
    check_quantized_linear(device, bits, rows, inputs, outputs, dtype)


@pytest.mark.parametrize("bits, most", [(8, 0.006), (4, 0.085)])
@pytest.mark.parametrize("size", [1e-30, 1.0, 1e30])
def test_the_error_is_small_at_any_size(bank, bits, most, size):
    weight = drawn((20, 70), device=bank) * size
    weight[3] = 0
    with ka.no_transfers():
        found = nn.QuantizedWeight(weight, bits).dequantize()
    assert np.linalg.norm(exact(found) - exact(weight)) < most * np.linalg.norm(exact(weight))
    assert not found[3].any()


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_weight_that_is_not_finite_stays_so(bits, bad):
    weight = drawn((2, 32))
    weight[0, 5] = bad
    found = F.linear(ka.ones(32, ka.float32), nn.QuantizedWeight(weight, bits))
    assert ka.isfinite(found).tolist() == [False, True]


@pytest.mark.parametrize("bits", [4, 8])
def test_the_format_is_as_documented(bits):
    state = nn.quantize(layer := nn.Linear(70, 3), bits).state_dict()
    codes = state["weight.v1_codes"].numpy()
    scales = (state["weight.v1_scales"].numpy().astype(np.uint32) << 16).view(np.float32)
    if bits == 4:
        halves = codes.reshape(3, 3, 1, 16)
        codes = np.concatenate([halves & 15, halves >> 4], 2).reshape(3, 96).astype(int) - 8
    wanted = codes * scales.repeat(96 // scales.shape[1], 1)
    assert np.array_equal(layer.weight.dequantize().numpy(), wanted[:, :70])
    assert not wanted[:, 70:].any()


def test_a_file_of_version_1_loads():
    saved = ka.load(Path(__file__).with_name("quantized-1.safetensors"))
    for bits in (4, 8):
        layer = nn.quantize(nn.Linear(40, 3, bias=False), bits)
        layer.load_state_dict({key: saved[f"{bits}.{key}"] for key in layer.state_dict()})
        assert np.array_equal(layer.weight.dequantize().numpy(), saved[f"{bits}.matrix"].numpy())


def test_tied_weights_stay_tied_and_all_of_it_saves(bank, tmp_path):
    model, tokens = Tied().to(bank), ka.asarray([[1, 10, 4]], device=bank)
    before = exact(model(tokens))
    assert nn.quantize(model) is model and model.head.weight is model.table.weight
    assert [name for name, _ in model.named_parameters()] == ["mix.bias", "head.bias"]
    after = model(tokens).numpy()
    assert 0 < abs(after - before).max() < 0.02 * abs(before).max()

    ka.save_checkpoint(path := tmp_path / "model.safetensors", model)
    with ka.track() as counts:
        other = nn.quantize(nn.utils.skip_init(Tied)).to(bank)
    assert counts.uploads == counts.launches == 0
    ka.load_checkpoint(path, other)
    for twin in (other, copy.deepcopy(model), pickle.loads(pickle.dumps(model)).to(bank)):
        assert np.array_equal(twin(tokens).numpy(), after)
    for wrong, hint in ((Tied(), "nn.quantize"), (nn.quantize(Tied(), 4), "has shape")):
        with pytest.raises(ValueError, match=hint):
            wrong.load_state_dict(model.state_dict())


def test_it_converts_with_the_model_and_serves_as_a_matrix():
    model = nn.quantize(Tied()).half()
    x = model.table(ka.asarray([2]))
    assert x.dtype == model.table.weight.dtype == ka.float16
    assert np.array_equal(
        (x @ model.table.weight.T).numpy(), F.linear(x, model.head.weight).numpy()
    )
    with pytest.raises(IndexError, match="embedding"):
        model.table(ka.asarray([11]))


def test_adapters_train_through_it(gpu):
    ka.manual_seed(0)
    frozen, adapter = nn.Linear(40, 40, bias=False), nn.Linear(40, 40, bias=False)
    model = nn.quantize(nn.Sequential(adapter, frozen), 4, skip="0").to(gpu)
    optimizer, x = optim.Adam(model.parameters(), 0.02), drawn((16, 40), device=gpu)

    @ka.capture
    def step():
        optimizer.zero_grad()
        (loss := F.mse_loss(model(x), x)).backward()
        optimizer.step()
        return loss

    losses = [step() for _ in range(60)]
    assert losses[-1].item() < 0.2 * losses[0].item()


def test_second_derivatives_pass_through():
    weight, x = nn.QuantizedWeight(drawn((5, 9))), drawn((2, 9)).requires_grad_()
    (grad,) = ka.autograd.grad(F.linear(x, weight).square().sum() / 2, x, create_graph=True)
    matrix = exact(weight.dequantize())
    assert_near(ka.autograd.grad(grad.sum(), x)[0], np.ones((2, 9)) @ matrix.T @ matrix)


def test_what_cannot_take_codes_is_left_and_bad_input_changes_nothing():
    masked, plain = nn.MaskedLinear(4, 4), nn.Linear(4, 4)
    plain.weight = masked.weight
    nn.quantize(nn.Sequential(masked, plain))
    assert isinstance(plain.weight, nn.Parameter)
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4, dtype=ka.float64))
    with pytest.raises(TypeError, match="float64"):
        nn.quantize(model)
    with pytest.raises(ValueError, match="8 or 4, not 3"):
        nn.quantize(model, 3)
    assert isinstance(model[0].weight, nn.Parameter)
    with pytest.raises(ValueError, match="8 bits already"):
        nn.quantize(nn.quantize(model[0]), 4)


def test_the_state_has_the_width_and_the_dtype():
    table = nn.Embedding.from_pretrained(ka.full((2, 64), 65504, ka.float16))
    state = nn.quantize(table).state_dict()
    with pytest.raises(ValueError, match=r"has shape \(0, 64\)"):
        nn.quantize(nn.Embedding(2, 40)).load_state_dict(state)
    other = nn.quantize(nn.utils.skip_init(nn.Embedding, 2, 64))
    other.load_state_dict(state, assign=True)
    assert other.weight.dtype == ka.float16 and (other(ka.asarray(1)) == 65504).all()


def test_codes_take_no_larger_blocks_than_they_need(gpu, monkeypatch):
    weight = drawn((64, 256), device=gpu)
    ka.empty_cache(gpu)
    ka.empty(4 * 64 * 128, ka.uint8, device=gpu)  # The pool lends such an idle block to a loop.
    monkeypatch.setitem(weight._bank.pool._evicted, 64 * 128, None)
    before = ka.memory_stats(gpu).in_use
    packed = nn.QuantizedWeight(weight, 4)
    assert ka.memory_stats(gpu).in_use - before < 1.2 * sum(x.nbytes for x in packed.buffers())
