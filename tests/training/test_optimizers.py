"""Optimizers against their papers' formulas, and their behaviour on devices."""

import copy
import gc
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kelparray as ka
from kelparray import nn, optim

START = np.random.default_rng(0).standard_normal((3, 7)).astype(np.float32)
GRADS = np.random.default_rng(1).standard_normal((6, 3, 7)).astype(np.float32)


def parameter(device="cpu", values=START):
    return nn.Parameter(ka.array(values, device=device))


def feed(optimizer, grads=GRADS):
    for grad in grads:
        for group in optimizer.param_groups:
            for p in group["params"]:
                p.grad = ka.array(grad, p.dtype, device=p.device)
        optimizer.step()


def sgd(w, g, t, s):
    return w - 0.1 * g


def nesterov(w, g, t, s):
    g = g + 0.01 * w
    s[0] = 0.9 * s[0] + g
    return w - 0.1 * (g + 0.9 * s[0])


def damped(w, g, t, s):
    s[0] = g if t == 1 else 0.9 * s[0] + 0.5 * g
    return w - 0.1 * s[0]


def moments(g, s):
    s[0], s[1] = 0.9 * s[0] + 0.1 * g, 0.5 * s[1] + 0.5 * g**2
    s[2] = np.maximum(s[2], s[1])


def adam(w, g, t, s, second=1):
    moments(g, s)
    return w - 0.1 * s[0] / (1 - 0.9**t) / (np.sqrt(s[second] / (1 - 0.5**t)) + 1e-8)


def adabound(w, g, t, s, second=1):
    moments(g, s)
    rate = 0.1 * np.sqrt(1 - 0.5**t) / (1 - 0.9**t) / (np.sqrt(s[second]) + 1e-8)
    return w - np.clip(rate, 0.3 * (1 - 1 / (0.5 * t + 1)), 0.3 * (1 + 1 / (0.5 * t))) * s[0]


def adagrad(w, g, t, s):
    s[0] = s[0] + g**2
    return w - 0.1 / (1 + (t - 1) * 0.2) * g / np.sqrt(s[0] + 0.5)


def adadelta(w, g, t, s):
    s[0] = 0.9 * s[0] + 0.1 * g**2
    change = np.sqrt((s[1] + 1e-2) / (s[0] + 1e-2)) * g
    s[1] = 0.9 * s[1] + 0.1 * change**2
    return w - 0.1 * change


def rmsprop(w, g, t, s):
    s[0], s[1] = 0.99 * s[0] + 0.01 * g**2, 0.99 * s[1] + 0.01 * g
    s[2] = 0.5 * s[2] + g / (np.sqrt(s[0] - s[1] ** 2) + 1e-8)
    return w - 0.1 * s[2]


BETAS = {"betas": (0.9, 0.5)}
BOUNDS = {**BETAS, "final_lr": 0.3, "gamma": 0.5}
RULES = {
    "sgd": (optim.SGD, {}, sgd),
    "maximize": (optim.SGD, {"maximize": True}, lambda w, g, t, s: sgd(w, -g, t, s)),
    "nesterov": (optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.01}, nesterov),
    "damped": (optim.SGD, {"momentum": 0.9, "dampening": 0.5}, damped),
    "adam": (optim.Adam, BETAS, adam),
    "amsgrad": (optim.Adam, {**BETAS, "amsgrad": True}, lambda *given: adam(*given, 2)),
    "adamw": (optim.AdamW, BETAS, lambda w, *rest: adam(w * (1 - 0.1 * 0.01), *rest)),
    "adabound": (optim.AdaBound, BOUNDS, adabound),
    "amsbound": (optim.AdaBound, {**BOUNDS, "amsbound": True}, lambda *given: adabound(*given, 2)),
    "adagrad": (optim.Adagrad, {"lr_decay": 0.2, "initial_accumulator_value": 0.5}, adagrad),
    "adadelta": (optim.Adadelta, {"eps": 1e-2}, adadelta),
    "rmsprop": (optim.RMSprop, {"centered": True, "momentum": 0.5}, rmsprop),
}


def make(name, *params):
    return RULES[name][0](params, lr=0.1, **RULES[name][1])


@pytest.mark.parametrize("name", RULES)
def test_rules(bank, name):
    p = parameter(bank)
    feed(make(name, p))
    expected, state = START.astype(np.float64), [0, 0, 0]
    for step, grad in enumerate(GRADS.astype(np.float64), 1):
        expected = RULES[name][2](expected, grad, step, state)
    assert_allclose(p.numpy(), expected, rtol=2e-5, atol=2e-6)


@pytest.mark.parametrize("name", RULES)
def test_a_warm_step_is_one_launch(gpu, name):
    optimizer = make(name, parameter(gpu), parameter(gpu))
    feed(optimizer, GRADS[:1])
    optimizer.param_groups[0]["lr"] = 1  # Neither a new value nor a new type compiles anything.
    with ka.no_transfers(), ka.track() as counts:
        optimizer.step()
    assert (counts.launches, counts.allocations, counts.compiles) == (1, 0, 0)


@pytest.mark.parametrize("name", RULES)
def test_restored_and_copied_optimizers_go_on_alike(bank, name):
    p = parameter(bank)
    optimizer = make(name, p)
    feed(optimizer, GRADS[:3])
    restored = make(name, parameter(bank, p.numpy()))
    restored.param_groups[0]["lr"] = 5
    restored.load_state_dict(optimizer.state_dict())
    twins = [restored, copy.deepcopy(optimizer), pickle.loads(pickle.dumps(optimizer))]
    for each in (optimizer, *twins):
        feed(each, GRADS[3:])
        assert_array_equal(each.param_groups[0]["params"][0].numpy(), p.numpy())


def test_groups_have_their_own_settings_and_counts():
    a, b, unused = parameter(), parameter(), parameter()
    optimizer = optim.Adam([{"params": [a]}], lr=0.1)
    feed(optimizer, GRADS[:2])
    optimizer.add_param_group({"params": b, "lr": 0.5})
    feed(optimizer, GRADS[2:])
    optimizer.add_param_group({"params": [unused]})
    optimizer.zero_grad()
    optimizer.step()
    alone = parameter()
    feed(optim.Adam([alone], lr=0.5), GRADS[2:])
    assert_array_equal(b.numpy(), alone.numpy())
    assert_array_equal(unused.numpy(), START)
    assert [state["step"] for state in optimizer.state.values()] == [6, 4]


def test_state_moves_with_the_model(gpu):
    p, still = parameter(), parameter()
    optimizer = make("adam", p)
    feed(optimizer, GRADS[:3])
    p.to_gpu(gpu)
    assert optimizer.state[p]["exp_avg"].device == gpu
    with ka.no_transfers():
        optimizer.step()
    p.to_cpu()
    feed(optimizer, GRADS[3:])
    feed(make("adam", still), GRADS[[0, 1, 2, 2, 3, 4, 5]])
    assert_allclose(p.numpy(), still.numpy(), atol=1e-6)


def test_an_optimizer_made_before_the_move_trains_the_live_weights(gpu):
    model = nn.Linear(2, 1)
    optimizer, before = optim.SGD(model.parameters(), lr=1), model.bias.item()
    model.to_gpu(gpu)
    model.bias.sum().backward()
    optimizer.step()
    assert model.bias.item() == pytest.approx(before - 1)


def test_state_follows_a_slice_that_moved_alone(gpu):
    p = ka.array(np.stack([START, START]), device="cpu")[0].requires_grad_()
    optimizer = make("adam", p)
    feed(optimizer, GRADS[:1])
    p.to_gpu(gpu)
    feed(optimizer, GRADS[1:])
    assert optimizer.state[p]["exp_avg"].device == gpu


def test_no_room_for_state_changes_nothing(gpu):
    values = np.ones(2**18, np.float32)
    params = [parameter(gpu, values), parameter(gpu, values)]
    optimizer = make("adam", *params)
    for p in params:
        p.grad = ka.asarray(values, device=gpu)
    gc.collect()
    ka.set_memory_limit(ka.memory_stats(gpu).in_use + 3 * values.nbytes, gpu)
    try:
        with pytest.raises(ka.OutOfMemoryError):
            optimizer.step()
    finally:
        ka.set_memory_limit(None, gpu)
    assert not optimizer.state
    assert_array_equal(params[0].numpy(), values)
    optimizer.step()
    assert_allclose(params[1].numpy(), 0.9, rtol=1e-6)


def test_loading_copies_into_the_arrays_in_use(bank):
    source, p = make("adam", parameter()), parameter(bank)
    target = make("adam", p)
    feed(source)
    feed(target, GRADS[:1])
    mean, group = target.state[p]["exp_avg"], target.param_groups[0]
    target.load_state_dict(source.state_dict())
    assert target.state[p]["exp_avg"] is mean
    assert target.param_groups[0] is group
    assert_array_equal(mean.numpy(), source.state_dict()["state"][0]["exp_avg"].numpy())
    target.load_state_dict(make("adam", parameter()).state_dict())
    assert not target.state


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: make("adam", parameter(), parameter()), r"\[2\] parameters"),
        (lambda: make("rmsprop", parameter()), "another optimizer"),
        (lambda: make("adam", parameter("cpu", START.T)), r"exp_avg has shape \(7, 3\)"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(other, message):
    optimizer, source = make("adam", parameter()), other()
    feed(source, [np.ones(source.param_groups[0]["params"][0].shape)])
    feed(optimizer)
    before = repr(optimizer.state_dict())
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(source.state_dict())
    assert repr(optimizer.state_dict()) == before


def test_a_state_from_before_a_setting_existed_loads():
    old, new = parameter(), parameter()
    optimizer = optim.AdamW([old])
    state = optimizer.state_dict()
    del state["param_groups"][0]["decoupled_weight_decay"], state["param_groups"][0]["maximize"]
    optimizer.load_state_dict(state)
    feed(optimizer)
    feed(optim.AdamW([new]))
    assert_array_equal(old.numpy(), new.numpy())


def test_half_precision_parameters_keep_single_precision_state():
    p = parameter("cpu", START.astype(np.float16))
    optimizer = optim.Adam([p], lr=0.01)
    feed(optimizer, np.full((1, 3, 7), 1e-4))  # Its square is zero in float16.
    assert optimizer.state[p]["exp_avg_sq"].dtype == np.float32
    assert_allclose(p.numpy(), START - 0.01, atol=2e-3)


def test_centered_rmsprop_survives_a_steady_gradient():
    p = parameter()
    feed(optim.RMSprop([p], alpha=0.6, centered=True), [GRADS[0]] * 80)
    assert np.isfinite(p.numpy()).all()


def test_closure_and_zero_grad():
    p = parameter()
    optimizer = optim.SGD([p], lr=0.25)

    def closure():
        loss = (p * p).sum()
        loss.backward()
        return loss

    with ka.no_grad():
        assert optimizer.step(closure).item() == pytest.approx((START**2).sum())
    assert_allclose(p.numpy(), START / 2)
    optimizer.zero_grad(set_to_none=False)
    assert not p.grad.numpy().any()
    optimizer.zero_grad()
    assert p.grad is None


def test_a_step_between_forward_and_backward_is_noticed():
    p = parameter()
    loss = (p * p).sum()
    feed(make("sgd", p))
    with pytest.raises(RuntimeError, match="sgd has since overwritten"):
        loss.backward()


def test_an_optimizer_of_ones_own(bank):
    class Signs(optim.Optimizer):
        @ka.no_grad()
        def step(self):
            for group in self.param_groups:
                for p in group["params"]:
                    total = self.state[p].setdefault("total", ka.zeros_like(p))
                    total += p.grad
                    p -= group["lr"] * ka.sign(total)

    p = parameter()
    optimizer = Signs([p], {"lr": 0.5})
    feed(optimizer, GRADS[:3])
    if bank != "cpu":
        p.to_gpu(bank)
    feed(optimizer, GRADS[3:])
    assert_allclose(p.numpy(), START - 0.5 * np.sign(GRADS.cumsum(0)).sum(0), atol=1e-6)


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda p: optim.SGD([]), ValueError, "no parameters"),
        (lambda p: optim.SGD(p), TypeError, "list"),
        (lambda p: optim.SGD({p}), TypeError, "order"),
        (lambda p: optim.SGD(nn.Linear(1, 1)), TypeError, r"parameters\(\)"),
        (lambda p: optim.SGD([START]), TypeError, "RealArray"),
        (lambda p: optim.SGD([p * 2]), ValueError, "computed"),
        (lambda p: optim.SGD([{"params": p}, {"params": p}]), ValueError, "once"),
        (lambda p: optim.SGD([{"lr": 1}]), TypeError, "params"),
        (lambda p: optim.SGD([p], lr=-1), ValueError, "lr"),
        (lambda p: optim.SGD([p], lr="1e-3"), TypeError, "lr"),
        (lambda p: optim.SGD([{"params": p, "lr": np.nan}]), ValueError, "lr"),
        (lambda p: optim.SGD([p], nesterov=True), ValueError, "momentum"),
        (lambda p: optim.Adam([p], betas=(0.9, 1)), ValueError, "betas"),
        (lambda p: optim.Adam([p], betas=0.9), ValueError, "two numbers"),
        (lambda p: optim.Adadelta([p], rho=2), ValueError, "rho"),
    ],
)
def test_mistakes(build, error, message):
    with pytest.raises(error, match=message):
        build(parameter())


@pytest.mark.parametrize("order", [1, 2, 3.5, np.inf])
def test_clipping_by_norm_reads_nothing(bank, order):
    params = [parameter(bank), parameter(bank, START[0, 0]), parameter(bank)]
    grads = [GRADS[0], GRADS[1, 0, 0]]
    norm = np.linalg.norm(np.append(*grads), order)
    for limit in (0.5, 1000):
        for p, grad in zip(params, grads, strict=False):
            p.grad = ka.array(grad, device=bank)
        with ka.no_transfers():
            found = nn.utils.clip_grad_norm_(iter(params), limit, order)
        assert (found.shape, found.device) == ((), bank)
        assert found.item() == pytest.approx(norm, rel=1e-5)
        for p, grad in zip(params, grads, strict=False):
            assert_allclose(p.grad.numpy(), grad * min(1, limit / norm), rtol=1e-5)


def test_clipping_by_value_and_nonfinite_norms(bank):
    p = parameter(bank, np.zeros(4, np.float32))
    assert nn.utils.clip_grad_norm_(p, 1).item() == 0
    p.grad = ka.asarray([-3, 0.5, np.nan, np.inf], np.float32, device=bank)
    nn.utils.clip_grad_value_(p, 1)
    with pytest.raises(RuntimeError, match="nan"):
        nn.utils.clip_grad_norm_(p, 1, error_if_nonfinite=True)
    assert_array_equal(p.grad.numpy(), [-1, 0.5, np.nan, 1])
    with pytest.raises(ValueError, match="max_norm"):
        nn.utils.clip_grad_norm_(p, -1)
