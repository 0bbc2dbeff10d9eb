"""Counts, schedules and random streams advance in a replay as they do without one."""

import numpy as np
import pytest
from capture_helpers import run_counter
from numpy.testing import assert_allclose

import kelparray as ka
from kelparray import nn, optim


class Run:
    """A small training run, and a log of the calls that ran its Python code."""

    def __init__(self, device, make, captured):
        self.weight = weight = nn.Parameter(ka.ones(40, np.float32, device=device))
        self.optimizer = optimizer = make([weight])
        self.schedule = schedule = optim.lr_scheduler.LambdaLR(optimizer, lambda t: 1 / (1 + t))
        self.log, note = run_counter()
        ka.manual_seed(0)

        def step():
            note()
            optimizer.zero_grad()
            (weight * ka.random.rand(40, dtype=np.float32, device=device)).sum().backward()
            nn.utils.clip_grad_norm_([weight], 3.5)
            optimizer.step()
            schedule.step()

        self.step = ka.capture(step) if captured else step

    def go(self, steps):
        for _ in range(steps):
            self.step()
        return self.weight.numpy()


@pytest.mark.parametrize(
    "make",
    [
        lambda p: optim.SGD(p, 0.1, momentum=0.9, dampening=0.5),
        lambda p: optim.AdamW(p, 0.1),
        lambda p: optim.AdaBound(p, 0.1, gamma=0.5),
    ],
)
def test_replays_follow_counts_schedules_and_the_stream(gpu, make):
    eager = Run(gpu, make, False)
    expected, run = eager.go(10), Run(gpu, make, True)
    assert_allclose(run.go(10), expected, atol=1e-6)
    assert len(run.log) <= 2
    assert run.optimizer.state[run.weight]["step"] == 10
    assert run.schedule.get_last_lr() == eager.schedule.get_last_lr()


def test_changes_between_replays_take_effect(gpu):
    def story(run):
        fresh = run.optimizer.state_dict()
        values = [run.go(3)]
        run.optimizer.param_groups[0].update(amsgrad=True, betas=(0.5, 0.1))
        values.append(run.go(3))
        run.optimizer.param_groups[0]["weight_decay"] = 0.5
        values.append(run.go(3))
        run.optimizer.load_state_dict(fresh)
        ka.manual_seed(5)
        return [*values, run.go(3)]

    found, expected = (story(Run(gpu, lambda p: optim.Adam(p, 0.1), c)) for c in (True, False))
    assert_allclose(found, expected, atol=1e-6)


def test_loading_a_checkpoint_keeps_the_recording(gpu, tmp_path):
    run, model = Run(gpu, lambda p: optim.AdamW(p, 0.1), True), nn.Module()
    model.weight = run.weight
    run.go(3)
    ka.save_checkpoint(tmp_path / "run", model, run.optimizer, run.schedule)
    expected, recorded = run.go(3).tolist(), len(run.log)
    ka.load_checkpoint(tmp_path / "run", model, run.optimizer, run.schedule)
    assert run.go(3).tolist() == expected
    assert len(run.log) == recorded


def test_an_optimizer_of_ones_own_is_never_replayed_with_stale_numbers(gpu):
    class Plain(optim.Optimizer):
        @ka.no_grad()
        def step(self):
            for group in self.param_groups:
                for p in group["params"]:
                    p -= group["lr"] * p.grad

    expected = Run(gpu, lambda p: Plain(p, {"lr": 0.1}), False).go(6)
    with pytest.warns(Warning, match="'lr'., which LambdaLR.step.. changes"):
        assert_allclose(Run(gpu, lambda p: Plain(p, {"lr": 0.1}), True).go(6), expected, atol=1e-6)


def test_generators(gpu):
    def calls(wrap):
        rng, p = ka.random.default_rng(1, gpu), ka.asarray([0.25, 0.75], np.float32, device=gpu)

        @wrap
        def draw():
            again = ka.random.default_rng(2, gpu).random(9, np.float32)
            return again, rng.random(9, np.float32), rng.permutation(9), rng.choice(2, 9, p=p)

        return [[x.tolist() for x in draw()] for _ in range(4)]

    assert calls(ka.capture) == calls(lambda function: function)
