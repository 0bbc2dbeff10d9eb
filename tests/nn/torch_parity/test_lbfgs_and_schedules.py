"""L-BFGS, and the schedules that count milestones, follow a metric or combine others."""

import inspect

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import kelparray as ka
from kelparray import nn, optim

pytestmark = pytest.mark.filterwarnings("ignore:Detected call of")


def optimizers():
    for library, make in ((optim, lambda: nn.Parameter(ka.ones(1))), (torch.optim, torch.ones)):
        a, b = (make() if library is optim else make(1) for _ in range(2))
        yield library.lr_scheduler, library.SGD([{"params": [a]}, {"params": [b], "lr": 2}], 0.1)


def rates(optimizer):
    return [group["lr"] for group in optimizer.param_groups]


SCHEDULES = {
    "multi": lambda s, o: s.MultiStepLR(o, [7, 0, 3, 3], 0.5),
    "exponential": lambda s, o: s.ExponentialLR(o, 0.9),
    "constant": lambda s, o: s.ConstantLR(o),
    "chained": lambda s, o: s.ChainedScheduler([s.ConstantLR(o, 0.1, 3), s.ExponentialLR(o, 0.9)]),
    "warm-up": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o, 0.1, total_iters=4), s.CosineAnnealingLR(o, 9, 0.01)], [4]
    ),
    "no warm-up": lambda s, o: s.SequentialLR(o, [s.ConstantLR(o), s.StepLR(o, 3)], [0]),
    "many": lambda s, o: s.SequentialLR(
        o,
        [
            s.ExponentialLR(o, 0.5),
            s.ConstantLR(o, 0.2, 2),
            s.LambdaLR(o, lambda t: 1 / (2 + t)),
            s.LinearLR(o),
            s.MultiStepLR(o, [2]),
        ],
        [3, 7, 10, 14],
    ),
    "nested": lambda s, o: s.SequentialLR(
        o, [s.ChainedScheduler([s.LinearLR(o), s.StepLR(o, 2)]), s.ExponentialLR(o, 0.5)], [6]
    ),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_schedules(name):
    histories, keys = [], []
    for schedules, optimizer in optimizers():
        schedule, history = SCHEDULES[name](schedules, optimizer), []
        for _ in range(20):
            history.append(rates(optimizer) + schedule.get_last_lr())
            schedule.step()
        histories.append(history)
        keys.append(set(schedule.state_dict()))
    assert_allclose(*histories, rtol=1e-9)
    assert keys[0] == keys[1] - {"_step_count", "_is_initial", "_get_lr_called_within_step"}


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize(
    "settings",
    [
        {"patience": 0, "eps": 1e-3},
        {"patience": 2, "cooldown": 2, "factor": 0.5, "min_lr": [0.02, 0.01], "threshold": 0.2},
        {"patience": 1, "threshold": 0.3, "threshold_mode": "abs", "min_lr": 1e-4},
    ],
)
def test_plateau(mode, settings):
    metrics = np.random.default_rng(0).standard_normal(40).cumsum()
    metrics[5] = np.nan
    runs = []
    for schedules, optimizer in optimizers():
        schedule, history = schedules.ReduceLROnPlateau(optimizer, mode, **settings), []
        for metric in metrics:
            schedule.step(metric)
            history.append(rates(optimizer))
        runs.append((history, schedule.state_dict()))
    assert runs[0] == runs[1]


class Valley:
    """Rosenbrock's function of two parameters and an unused one, in either library."""

    def __init__(self, ours, **settings):
        starts = [np.linspace(-1.2, 1, 12).reshape(3, 4), np.ones(2), np.array(0.5)]
        make = ka.array if ours else torch.tensor
        self.params = [make(x).requires_grad_() for x in starts]
        self.optimizer = (optim if ours else torch.optim).LBFGS(self.params, **settings)
        self.losses = []

    def closure(self):
        self.optimizer.zero_grad()
        x, shift = self.params[0].reshape(-1), self.params[2]
        loss = (10 * (x[1:] - x[:-1] ** 2) ** 2 + (shift - x[:-1]) ** 2).sum() + (shift - 1) ** 2
        loss.backward()
        self.losses.append(loss.item())
        return loss

    def go(self, steps):
        return [self.optimizer.step(self.closure).item() for _ in range(steps)]


@pytest.mark.parametrize(
    "settings",
    [
        {"lr": 0.2, "max_iter": 12},
        {"lr": 0.2, "max_iter": 1, "history_size": 1},
        {"line_search_fn": "strong_wolfe", "max_iter": 10},
        {"line_search_fn": "strong_wolfe", "max_iter": 10, "history_size": 3},
        {"line_search_fn": "strong_wolfe", "lr": 30, "max_iter": 7, "max_eval": 30},
        {"line_search_fn": "strong_wolfe", "lr": 1e-3, "max_iter": 5},
        {"line_search_fn": "strong_wolfe", "max_iter": 1},
        {"line_search_fn": "strong_wolfe", "max_iter": 99, "tolerance_change": 1e-2},
        {"line_search_fn": "strong_wolfe", "max_iter": 99, "tolerance_grad": 0.5},
    ],
)
def test_lbfgs_tries_the_same_points(settings):
    ours, theirs = Valley(True, **settings), Valley(False, **settings)
    assert_allclose(ours.go(3), theirs.go(3), rtol=1e-6)
    assert_allclose(ours.losses, theirs.losses, rtol=1e-6)
    for a, b in zip(ours.params, theirs.params, strict=True):
        assert_allclose(a.numpy(), b.detach(), atol=1e-6)
    for key in ("n_iter", "func_evals"):
        assert (
            ours.optimizer.state[ours.params[0]][key]
            == theirs.optimizer.state_dict()["state"][0][key]
        )


def test_lbfgs_goes_on_from_pytorchs_state():
    def arrays(value):
        if isinstance(value, list):
            return list(map(arrays, value))
        return value.numpy() if isinstance(value, torch.Tensor) else value

    ours = Valley(True)
    theirs = Valley(False, max_iter=7, history_size=4, line_search_fn="strong_wolfe")
    theirs.go(1)
    saved = theirs.optimizer.state_dict()
    saved["state"] = {0: {key: arrays(value) for key, value in saved["state"][0].items()}}
    ours.optimizer.load_state_dict(saved)
    for a, b in zip(ours.params, theirs.params, strict=True):
        a.data[...] = b.detach().numpy()
    assert_allclose(ours.go(3), theirs.go(3), rtol=1e-6)


def test_lbfgs_argument_order_and_defaults():
    ours, theirs = (
        [(p.name, p.default) for p in inspect.signature(library.LBFGS).parameters.values()]
        for library in (optim, torch.optim)
    )
    assert ours == theirs
