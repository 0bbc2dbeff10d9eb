"""L-BFGS and the schedules made of parts: costs, checkpoints, capture and errors."""

import copy

import numpy as np
import pytest
from capture_helpers import QUICK, counted
from numpy.testing import assert_allclose

import kelparray as ka
from kelparray import nn, optim
from kelparray.optim import lr_scheduler as schedules


class Fit:
    """A small regression under L-BFGS."""

    def __init__(self, device, seed=0, **settings):
        ka.manual_seed(seed)
        self.model = model = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1)).to(device)
        self.optimizer = optim.LBFGS(model.parameters(), line_search_fn="strong_wolfe", **settings)
        x = ka.linspace(-2, 2, 30, dtype=ka.float32, device=device)[:, None]

        def closure():
            model.zero_grad()
            loss = ((model(x) - ka.sin(2 * x)) ** 2).mean()
            loss.backward()
            return loss

        self.closure = closure

    def go(self, steps):
        return [self.optimizer.step(self.closure).item() for _ in range(steps)]


def test_lbfgs_converges_in_float32_with_a_history_that_grows_and_wraps():
    assert Fit(QUICK, max_iter=100, history_size=40).go(3)[-1] < 1e-4


def test_lbfgs_costs_the_same_however_long_its_history():
    scales = ka.asarray(np.geomspace(1, 1e3, 50), ka.float32, device=QUICK)
    w = nn.Parameter(ka.ones(50, ka.float32, device=QUICK))
    twin = nn.Parameter(ka.ones(50, ka.float32))
    optimizer, reference = (optim.LBFGS([p], 0.5, 1, history_size=8) for p in (w, twin))

    def closure(p, scales):
        p.grad = p.detach() * scales
        return 0.0

    costs = []
    for _ in range(12):
        with ka.track() as counts:
            optimizer.step(lambda: closure(w, scales))
        reference.step(lambda: closure(twin, ka.asarray(scales.numpy())))
        costs.append((counts.launches, counts.uploads, counts.downloads))
        assert counts.download_bytes <= 32
    assert set(costs[2:]) == {costs[-1]} and costs[-1][0] <= 18 and costs[-1][1:] == (0, 2)
    assert_allclose(w.numpy(), twin.numpy(), atol=1e-4)


def test_lbfgs_resumes_exactly_and_follows_its_parameters(tmp_path):
    whole, resumed = Fit(QUICK, history_size=5), Fit(QUICK, 1)
    whole.go(1)
    ka.save_checkpoint(tmp_path / "run", whole.model, whole.optimizer)
    ka.load_checkpoint(tmp_path / "run", resumed.model, resumed.optimizer)
    assert resumed.go(2) == whole.go(2)
    resumed.model.to_cpu()
    state = resumed.optimizer.state_dict()["state"][0]
    assert {str(state[name].device) for name in ("d", "old_dirs", "inverse")} == {"cpu"}

    saved = copy.deepcopy(whole.optimizer.state_dict())
    saved["state"][0]["old_dirs"] = saved["state"][0]["old_dirs"][:, 1:]
    with pytest.raises(ValueError, match=r"old_dirs must be an array of shape \(5, 25\)"):
        resumed.optimizer.load_state_dict(saved)


def test_lbfgs_takes_a_captured_closure_and_is_not_itself_replayed():
    expected, inner, outer = Fit(QUICK, max_iter=4).go(3), *(Fit(QUICK, max_iter=4) for _ in "ab")
    inner.closure, runs = counted(inner.closure)
    assert_allclose(inner.go(3), expected, rtol=1e-4)
    assert len(runs) <= 2
    step = ka.capture(lambda: outer.optimizer.step(outer.closure))
    with pytest.raises(ka.CaptureError, match="Capture the closure"):
        step()
    assert outer.go(3) == expected


def test_the_line_search_backs_away_from_nan():
    w = nn.Parameter(ka.asarray([3.0]))
    optimizer = optim.LBFGS([w], lr=50, max_eval=99, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        loss = (w - 2 * ka.sqrt(w)).sum()
        loss.backward()
        return loss

    optimizer.step(closure)
    assert_allclose(w.numpy(), 1, atol=1e-3)


def nested(optimizer):
    decay = [schedules.ExponentialLR(optimizer, 0.9), schedules.MultiStepLR(optimizer, [2], 0.5)]
    parts = [schedules.ConstantLR(optimizer, 0.5, 2), schedules.ChainedScheduler(decay)]
    parts.append(schedules.LambdaLR(optimizer, lambda t: 1 / (2 + t)))
    return schedules.SequentialLR(optimizer, parts, [3, 7])


NESTED_RATES = [0.5, 0.5, 1, 1, 0.9, 0.405, 0.3645, 1 / 2, 1 / 3, 1 / 4]


def run_of(make):
    model = nn.Linear(1, 1, bias=False).to(QUICK)
    optimizer = optim.SGD(model.parameters(), lr=1.0)
    return model, optimizer, make(optimizer)


def test_combined_schedules_replay():
    model, optimizer, schedule = run_of(nested)

    def step():
        optimizer.zero_grad()
        model.weight.sum().backward()
        optimizer.step()
        schedule.step()

    (captured, runs), weights = counted(step), [model.weight.item()]
    for _ in NESTED_RATES:
        captured()
        weights.append(model.weight.item())
    assert_allclose(-np.diff(weights), NESTED_RATES, atol=1e-5)
    assert len(runs) <= 2


@pytest.mark.parametrize("stop", [2, 3, 5])
def test_combined_schedules_resume(tmp_path, stop):
    first, second = run_of(nested), run_of(nested)
    for _ in range(stop):
        first[2].step()
    ka.save_checkpoint(tmp_path / "run", *first)
    ka.load_checkpoint(tmp_path / "run", *second)
    for rate in NESTED_RATES[stop:]:
        assert_allclose([second[1].param_groups[0]["lr"], *second[2].get_last_lr()], rate)
        second[2].step()


def test_a_plateau_resumes_and_reaches_a_captured_step(tmp_path):
    first, second = (run_of(lambda o: schedules.ReduceLROnPlateau(o, patience=2)) for _ in "ab")
    for _ in range(2):
        first[2].step(ka.ones((), device=QUICK))
    ka.save_checkpoint(tmp_path / "run", *first)
    ka.load_checkpoint(tmp_path / "run", *second)
    model, optimizer, schedule = second
    model.weight.sum().backward()
    (step, runs), weights = counted(optimizer.step), [model.weight.item()]
    for _ in range(4):
        step()
        schedule.step(1.0)
        weights.append(model.weight.item())
    assert_allclose(-np.diff(weights), [1, 1, 0.1, 0.1], atol=1e-5)
    assert len(runs) == 1

    inside = ka.capture(lambda: (optimizer.step(), schedule.step(1.0)))
    with pytest.warns(Warning, match="Step it outside"):
        for _ in range(4):
            inside()
    assert schedule.last_epoch == 10


def test_a_state_that_does_not_fit_changes_nothing():
    _, optimizer, schedule = run_of(nested)
    before, saved = schedule.state_dict(), schedule.state_dict()
    saved["last_epoch"] = 4
    saved["_schedulers"][1]["_schedulers"].reverse()
    with pytest.raises(ValueError, match=r"schedule 1: schedule 0: unexpected keys \['milestones'"):
        schedule.load_state_dict(saved)
    assert schedule.state_dict() == before


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda o, p: schedules.SequentialLR(o, [], []), ValueError, "at least one"),
        (lambda o, p: schedules.SequentialLR(o, [nested(o)], [3]), ValueError, "need 0 milestones"),
        (lambda o, p: schedules.ChainedScheduler([o]), TypeError, "must be a schedule"),
        (lambda o, p: schedules.ChainedScheduler([nested(o)], optim.SGD(p)), ValueError, "same"),
        (
            lambda o, p: schedules.ChainedScheduler([schedules.ReduceLROnPlateau(o)]),
            ValueError,
            "needs a metric",
        ),
        (lambda o, p: schedules.MultiStepLR(o, [1.5]), ValueError, "whole number"),
        (lambda o, p: schedules.ConstantLR(o, 2), ValueError, "from 0 to 1"),
        (lambda o, p: schedules.ReduceLROnPlateau(o, "least"), ValueError, "mode is"),
        (lambda o, p: schedules.ReduceLROnPlateau(o, factor=1), ValueError, "factor"),
        (lambda o, p: optim.LBFGS([{"params": p}, {"params": []}]), ValueError, "one group"),
        (lambda o, p: optim.LBFGS(p, line_search_fn="wolfe"), ValueError, "strong_wolfe"),
        (lambda o, p: optim.LBFGS(p, history_size=0), ValueError, "history_size"),
        (lambda o, p: optim.LBFGS(p).step(None), TypeError, "needs a closure"),
        (lambda o, p: optim.LBFGS(p).step(lambda: None), TypeError, "must return the loss"),
    ],
)
def test_errors(call, error, text):
    params = [nn.Parameter(ka.ones(2))]
    with pytest.raises(error, match=text):
        call(optim.SGD(params), params)
