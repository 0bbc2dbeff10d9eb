"""Optimizers, schedules and clipping give PyTorch's numbers, and take its state."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kelparray as ka
from kelparray import nn, optim

torch = pytest.importorskip("torch")

SHAPES = [(3, 7), (), (5, 1, 2)]
CASES = [
    *((name, {}) for name in ("SGD", "Adam", "AdamW", "Adagrad", "Adadelta", "RMSprop")),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1, "maximize": True}),
    ("SGD", {"momentum": 0.8, "nesterov": True}),
    ("Adam", {"amsgrad": True, "betas": (0.3, 0.6), "weight_decay": 0.1, "eps": 1e-2}),
    ("AdamW", {"amsgrad": True, "weight_decay": 0.3, "maximize": True}),
    ("Adagrad", {"lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 0.2}),
    ("Adadelta", {"rho": 0.7, "weight_decay": 0.1, "maximize": True}),
    ("RMSprop", {"centered": True, "momentum": 0.7, "weight_decay": 0.1, "alpha": 0.8}),
]


def draws(seed):
    rng = np.random.default_rng(seed)
    return [np.asarray(rng.standard_normal(shape), np.float32) for shape in SHAPES]


def pair(device):
    ours = [nn.Parameter(ka.array(values, device=device)) for values in draws(0)]
    return ours, [torch.nn.Parameter(torch.tensor(values)) for values in draws(0)]


def set_gradients(ours, theirs, step):
    for index, (a, b, grad) in enumerate(zip(ours, theirs, draws(step), strict=True)):
        skipped = index == 1 and step % 3 == 1
        a.grad = None if skipped else ka.array(grad, device=a.device)
        b.grad = None if skipped else torch.tensor(grad)


def grouped(params):
    return [{"params": params[:2]}, {"params": params[2:], "lr": 0.05}]


@pytest.mark.parametrize(("name", "settings"), CASES)
def test_steps_and_state(bank, name, settings):
    ours, theirs = pair(bank)
    mine = getattr(optim, name)(grouped(ours), **settings)
    reference = getattr(torch.optim, name)(grouped(theirs), **settings)
    for step in range(1, 21):
        set_gradients(ours, theirs, step)
        mine.step()
        reference.step()
        if step == 10:  # Go on from PyTorch's own state.
            saved = reference.state_dict()
            for number, values in saved["state"].items():
                saved["state"][number] = {key: value.numpy() for key, value in values.items()}
            mine = getattr(optim, name)(grouped(ours))
            mine.load_state_dict(saved)
    for a, b in zip(ours, theirs, strict=True):
        assert_allclose(a.numpy(), b.detach().numpy(), rtol=1e-5, atol=2e-6)
        for key, value in reference.state[b].items():
            found = mine.state[a][key]
            assert_allclose(found if key == "step" else found.numpy(), value, rtol=1e-4, atol=2e-6)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        *((getattr(optim, n), getattr(torch.optim, n)) for n in optim.__all__ if n in dict(CASES)),
        *(
            (getattr(optim.lr_scheduler, name), getattr(torch.optim.lr_scheduler, name))
            for name in optim.lr_scheduler.__all__
        ),
        (nn.utils.clip_grad_norm_, torch.nn.utils.clip_grad_norm_),
    ],
)
def test_argument_order_and_defaults(ours, theirs):
    mine, reference = (
        [(p.name, p.default) for p in inspect.signature(f).parameters.values() if p.kind < 2]
        for f in (ours, theirs)
    )
    assert mine == reference[: len(mine)]


@pytest.mark.parametrize("optimizer", ["SGD", "Adam"])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("StepLR", {"step_size": 4}),
        ("LinearLR", {}),
        ("LinearLR", {"start_factor": 1, "end_factor": 0, "total_iters": 9}),
        ("CosineAnnealingLR", {"T_max": 7, "eta_min": 1e-4}),
        ("LambdaLR", {"lr_lambda": [lambda t: 0.9**t, lambda t: t / 5]}),
        ("OneCycleLR", {"max_lr": 0.1, "total_steps": 30}),
        (
            "OneCycleLR",
            {"max_lr": [0.1, 1], "epochs": 3, "steps_per_epoch": 10, "three_phase": True},
        ),
        ("OneCycleLR", {"max_lr": 1, "total_steps": 30, "anneal_strategy": "linear"}),
    ],
)
@pytest.mark.parametrize("restart", [False, True])
def test_schedules(optimizer, name, settings, restart):
    histories = []
    for library, params in zip((optim, torch.optim), pair("cpu"), strict=True):
        inner = getattr(library, optimizer)(grouped(params))
        kind, history = getattr(library.lr_scheduler, name), []
        schedule = kind(inner, **settings)
        for step in range(30):
            history += [
                (g["lr"], g.get("momentum", g.get("betas", [0])[0])) for g in inner.param_groups
            ]
            inner.step()
            schedule.step()
            if restart and step == 3 and library is optim:
                schedule = kind(inner, **settings, last_epoch=step)
        histories.append(history)
    assert_allclose(*histories, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("order", [1, 2, 0.5, "inf"])
def test_clipping(order):
    ours, theirs = pair("cpu")
    set_gradients(ours, theirs, 2)
    found = nn.utils.clip_grad_norm_(ours, 0.7, order)
    assert_allclose(found.numpy(), torch.nn.utils.clip_grad_norm_(theirs, 0.7, order), rtol=1e-5)
    nn.utils.clip_grad_value_(ours, 0.1)
    torch.nn.utils.clip_grad_value_(theirs, 0.1)
    for a, b in zip(ours, theirs, strict=True):
        assert_allclose(a.grad.numpy(), b.grad, rtol=1e-5)
