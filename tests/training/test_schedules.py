"""Learning-rate schedules against their closed forms."""

import math

import pytest

import kelparray as ka
from kelparray import nn, optim
from kelparray.optim import lr_scheduler as schedules


def sgd():
    groups = [{"params": nn.Parameter(ka.ones(1)), "lr": lr} for lr in (1.0, 2.0)]
    return optim.SGD(groups, momentum=0.9)


def follow(schedule, steps, key="lr"):
    values = []
    for _ in range(steps):
        values.append(schedule.optimizer.param_groups[0][key])
        schedule.step()
    return values


def one_cycle(optimizer):
    shape = {"pct_start": 0.25, "div_factor": 5, "final_div_factor": 10}
    return schedules.OneCycleLR(optimizer, [5, 10], 12, anneal_strategy="linear", **shape)


CASES = {
    "step": (lambda o: schedules.StepLR(o, 3, 0.5), lambda t: 0.5 ** (t // 3)),
    "warm up": (lambda o: schedules.LinearLR(o, 0.2, 1, 4), lambda t: min(1, 0.2 + 0.2 * t)),
    "down to zero": (lambda o: schedules.LinearLR(o, 1, 0, 4), lambda t: max(0, 1 - t / 4)),
    "cosine": (
        lambda o: schedules.CosineAnnealingLR(o, 4),
        lambda t: math.cos(math.pi * t / 8) ** 2,
    ),
    "lambda": (lambda o: schedules.LambdaLR(o, lambda t: 1 / (1 + t)), lambda t: 1 / (1 + t)),
    "one cycle": (one_cycle, lambda t: min(1 + 2 * t, max(0.1, 5 - 4.9 * (t - 2) / 9))),
}


@pytest.mark.parametrize("name", CASES)
def test_rates(name):
    make, rate = CASES[name]
    schedule = make(sgd())
    assert follow(schedule, 12) == pytest.approx([rate(t) for t in range(12)])
    assert schedule.get_last_lr() == pytest.approx([rate(12), 2 * rate(12)])


@pytest.mark.parametrize("name", CASES)
def test_resuming_is_exact(name):
    first, second = (CASES[name][0](sgd()) for _ in range(2))
    follow(first, 3)
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    second.load_state_dict(first.state_dict())
    assert follow(second, 9) == follow(first, 9)


def test_schedules_combine():
    optimizer = sgd()
    both = schedules.LinearLR(optimizer, 0.5, 1, 2), schedules.StepLR(optimizer, 1, 0.1)
    for schedule in both * 2:
        schedule.step()
    assert optimizer.param_groups[0]["lr"] == pytest.approx(0.01)


def test_one_cycle_turns_momentum_the_other_way_and_ends():
    schedule = one_cycle(sgd())
    momenta = follow(schedule, 12, "momentum")
    assert [momenta[i] for i in (0, 2, 11)] == pytest.approx([0.95, 0.85, 0.95])
    with pytest.raises(ValueError, match="step 13 of a schedule of 12"):
        schedule.step()
    assert schedule.last_epoch == 12


@pytest.mark.parametrize("total", [1, 2, 3, 10])
@pytest.mark.parametrize("share", [0, 0.1, 0.5, 1])
def test_very_short_cycles_stay_in_range(total, share):
    rates = follow(schedules.OneCycleLR(sgd(), 1, total, pct_start=share), total)
    assert all(0 < rate <= 1 for rate in rates)


def test_mistakes():
    with pytest.raises(ValueError, match="step_size"):
        schedules.StepLR(sgd(), 0)
    with pytest.raises(TypeError, match="optimizer"):
        schedules.StepLR(nn.Linear(1, 1), 1)
    with pytest.raises(ValueError, match="total_steps"):
        schedules.OneCycleLR(sgd(), 1)
    with pytest.raises(ValueError, match="3 values, for 2"):
        schedules.OneCycleLR(sgd(), [1, 2, 3], 5)
    with pytest.raises(ValueError, match="cycle_momentum=False"):
        schedules.OneCycleLR(optim.Adagrad(nn.Linear(1, 1).parameters()), 1, 5)
    with pytest.raises(KeyError, match="initial_lr"):
        schedules.StepLR(sgd(), 1, last_epoch=3)
    with pytest.raises(ValueError, match="another schedule"):
        schedules.StepLR(sgd(), 1).load_state_dict(schedules.LinearLR(sgd()).state_dict())
