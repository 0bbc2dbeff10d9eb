"""autocast and GradScaler."""

import copy
from functools import partial

import numpy as np
import pytest
from narrow_helpers import drawn, exact

import kelparray as ka
from kelparray import nn, optim
from kelparray.nn import functional as F


def cnn():
    layers = nn.Conv2d(2, 6, 3), nn.BatchNorm2d(6), nn.PReLU(), nn.MaxPool2d(2), nn.GroupNorm(2, 6)
    return nn.Sequential(*layers, nn.ConvTranspose2d(6, 2, 2), nn.Flatten(), nn.Linear(32, 4))


class Sequences(nn.Module):
    def __init__(self):
        self.first, self.lstm = nn.Linear(8, 8), nn.LSTM(8, 8)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, activation="gelu")
        self.last = nn.Parameter(drawn((8, 4)))

    def forward(self, x):
        return F.rms_norm(self.block(self.lstm(self.first(x))[0]), 8)[:, -1] @ self.last


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("build, shape", [(cnn, (6, 2, 8, 8)), (Sequences, (6, 3, 8))])
def test_parameters_gradients_and_losses_stay_float32(build, shape, dtype):
    ka.manual_seed(0)
    model, x, found = build(), drawn(shape), []
    for enabled in (False, True):
        with ka.autocast(dtype, enabled=enabled):
            logits = model(x)
            loss = F.cross_entropy(logits, ka.arange(6) % 4) + F.mse_loss(logits, drawn((6, 4)))
            grads = ka.autograd.grad(loss, list(model.parameters()))
        assert logits.dtype == (dtype if enabled else "float32")
        assert {x.dtype.name for x in (loss, *grads)} == {"float32"}
        found.append(np.concatenate([exact(x).ravel() for x in grads]))
    assert 0 < np.linalg.norm(found[1] - found[0]) < 0.1 * np.linalg.norm(found[0])


def test_it_applies_to_the_users_products_alone():
    a, whole = drawn((20, 20)), ka.ones((2, 2), ka.int32)
    others = np.cov, ka.linalg.pinv, lambda x: ka.linalg.matrix_power(x, 3), lambda x: x.dot(x)
    wanted = [function(a) for function in others]
    with ka.autocast(ka.bfloat16):
        assert {x.dtype.name for x in (a @ a, ka.mm(a, a), np.matmul(a, a[0]))} == {"bfloat16"}
        assert ((a.double() @ a).dtype, (whole @ whole).dtype) == (ka.float64, ka.int32)
        assert all(np.array_equal(f(a), x) for f, x in zip(others, wanted, strict=True))
        with ka.autocast(enabled=False):
            assert (a @ a).dtype == ka.float32
    with pytest.raises(TypeError, match="leave out 'cuda'"):
        ka.autocast("cuda")
    with pytest.raises(TypeError, match="parameters are float32"):
        nn.Linear(20, 2)(a.bfloat16())


def test_checkpoint_and_second_derivatives_keep_to_it():
    model, x = nn.Sequential(nn.Linear(5, 7), nn.LayerNorm(7), nn.Linear(7, 1)), drawn((4, 5))

    def penalty(run, enabled):
        leaf = x.detach().requires_grad_()
        with ka.autocast(ka.float16, enabled):
            y = run(leaf * 2).float().square().sum()
        (grad,) = ka.autograd.grad(y, leaf, create_graph=True)
        return exact(ka.autograd.grad(grad.square().sum(), model[0].weight)[0])

    plain, mixed = penalty(model, False), penalty(model, True)
    assert np.array_equal(penalty(partial(ka.autograd.checkpoint, model), True), mixed)
    assert 0 < abs(mixed - plain).max() < 0.02 * abs(plain).max()


def test_a_recording_is_for_one_mode(gpu):
    layer, x = ka.capture(nn.Linear(4, 4).to(gpu)), drawn((2, 4), device=gpu)
    for enabled in (False, True, False, True):
        with ka.no_grad(), ka.autocast(ka.bfloat16, enabled):
            assert layer(x).dtype == (ka.bfloat16 if enabled else ka.float32)


def test_backward_keeps_half_as_much(gpu):
    layers = [x for _ in range(4) for x in (nn.LayerNorm(64), nn.Linear(64, 64), nn.GELU())]
    model, x, kept = nn.Sequential(*layers).to(gpu), drawn((512, 64), device=gpu), []
    for enabled in (False, True):
        ka.empty_cache(gpu)
        before = ka.memory_stats(gpu).in_use
        with ka.autocast(ka.bfloat16, enabled):
            result = model(x)
        kept.append(ka.memory_stats(gpu).in_use - before)
        del result
    assert kept[1] < 0.55 * kept[0]


OPTIMIZERS = {
    "SGD": partial(optim.SGD, lr=0.1),
    "momentum": partial(optim.SGD, lr=0.1, momentum=0.9, dampening=0.5),
    "AdamW": partial(optim.AdamW, lr=0.1, amsgrad=True),
    "AdaBound": partial(optim.AdaBound, lr=0.1, gamma=0.3),
    "Adagrad": partial(optim.Adagrad, lr=0.1, lr_decay=0.5),
    "RMSprop": partial(optim.RMSprop, momentum=0.5),
    "Adadelta": optim.Adadelta,
}
OVERFLOWS = [True, True, False, False, True, False, False, False, False]


def check_skipping(make, device, wrap=lambda step: step):
    """With its bad steps skipped, a run is the one that never had them."""
    ours, theirs = (
        [nn.Parameter(drawn(shape, device=place)) for shape in ((3, 5), (3, 5), (7,))]
        for place in (device, "cpu")
    )
    optimizer, plain = make(ours), make(theirs)
    scaler = ka.GradScaler(64.0, growth_interval=3)

    @wrap
    def step(factor):
        optimizer.zero_grad()
        scaler.scale(
            ours[0].square().sum() + ours[1].sin().sum() * factor + ours[2].sum()
        ).backward()
        scaler.step(optimizer)
        scaler.update()

    factors = [ka.asarray(np.float32(np.inf if bad else 1), device=device) for bad in OVERFLOWS]
    with ka.no_transfers():
        for factor in factors:
            step(factor)
    for _ in range(OVERFLOWS.count(False)):
        plain.zero_grad()
        (theirs[0].square().sum() + theirs[1].sin().sum() + theirs[2].sum()).backward()
        plain.step()
    assert scaler.get_scale() == 64 / 8 * 2
    for actual, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(actual.numpy(), expected.numpy(), 1e-5, 2e-6)
    return optimizer, plain


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_skipped_step_leaves_no_trace(name):
    check_skipping(OPTIMIZERS[name], "cpu")


def test_scaled_steps_replay(gpu):
    check_skipping(OPTIMIZERS["AdamW"], gpu, ka.capture)


def test_an_optimizer_goes_on_without_the_scaler_and_from_its_state():
    optimizer, plain = check_skipping(OPTIMIZERS["AdamW"], "cpu")
    twin = copy.deepcopy(plain)
    twin.load_state_dict(optimizer.state_dict())
    assert [x["step"] for x in twin.state.values()] == [OVERFLOWS.count(False)] * 3
    for one in (optimizer, plain):
        one.step()
    for actual, expected in zip(
        *(x.param_groups[0]["params"] for x in (optimizer, plain)), strict=True
    ):
        np.testing.assert_allclose(actual.numpy(), expected.numpy(), 1e-5, 2e-6)


def test_an_optimizer_of_ones_own_is_skipped_too():
    class Halving(optim.Optimizer):
        def step(self):
            weight.detach()[...] = weight.grad / 2

    weight, scaler = nn.Parameter(ka.ones(1, ka.float32)), optim.GradScaler()
    optimizer = Halving([weight], {})
    for factor, wanted in ((np.nan, 1), (6, 3)):
        optimizer.zero_grad()
        scaler.scale(weight.sum() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
        assert weight.item() == wanted


def test_unscaling_order_state_and_mistakes():
    weight, scaler = nn.Parameter(ka.ones(2, ka.float32)), optim.GradScaler(8.0)
    optimizer = optim.SGD([weight], 1.0)
    with pytest.raises(RuntimeError, match="no loss has been scaled"):
        scaler.step(optimizer)
    scaler.scale((3 * weight).sum()).backward()
    scaler.unscale_(optimizer)
    assert weight.grad.tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="have been unscaled"):
        scaler.unscale_(optimizer)
    scaler.step(optimizer)
    scaler.update()
    assert weight.tolist() == [-2, -2]
    (other := optim.GradScaler()).load_state_dict(scaler.state_dict())
    assert (other.get_scale(), other.state_dict()["_growth_tracker"]) == (8, 1)
    with pytest.raises(ValueError, match="backoff_factor"):
        optim.GradScaler(backoff_factor=2)


def test_a_loss_on_a_second_device_is_scaled_too():
    scaler = optim.GradScaler(8.0)
    losses = scaler.scale([ka.ones((), ka.float32, device=name) for name in ("cpu", "plain")])
    assert [x.item() for x in losses] == [8, 8]
