"""Whole training steps: what advances, what is noticed, and what replay saves."""

import numpy as np

import kelparray as ka
from kelparray import nn, optim


class Trainer:
    def __init__(self, device, wrap, convolutional=False):
        ka.manual_seed(0)
        layers = [nn.Flatten(), nn.Linear(64, 32), nn.ReLU(), nn.Dropout(0.25), nn.Linear(32, 10)]
        if convolutional:
            features = [nn.Conv2d(1, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU()]
            layers = [*features, nn.MaxPool2d(2), nn.Flatten(), nn.Linear(128, 10)]
        self.device, self.model = device, nn.Sequential(*layers).to_gpu(device)
        self.optimizer = optim.Adam(self.model.parameters(), lr=1e-2, eps=1e-4)
        self.schedule = optim.lr_scheduler.StepLR(self.optimizer, 2, 0.5)
        self.step = wrap(self._step)
        self.batches = np.random.default_rng(0)

    def _step(self, x, labels):
        self.optimizer.zero_grad()
        loss = nn.functional.cross_entropy(self.model(x), labels)
        loss.backward()
        self.optimizer.step()
        self.schedule.step()
        return loss

    def batch(self):
        x = self.batches.normal(size=(16, 1, 8, 8)).astype(np.float32)
        return [ka.asarray(v, device=self.device) for v in (x, self.batches.integers(0, 10, 16))]

    def train(self, steps):
        return [self.step(*self.batch()) for _ in range(steps)]

    def state(self):
        arrays = [*self.model.state_dict().values(), *(p.grad for p in self.model.parameters())]
        return [array.numpy() for array in arrays]


def check_against_eager(device, script, **options):
    outcomes = []
    for wrap in (lambda function: function, ka.capture):
        trainer = Trainer(device, wrap, **options)
        outcomes.append([*(loss.numpy() for loss in script(trainer)), *trainer.state()])
    for eager, captured in zip(*outcomes, strict=True):
        np.testing.assert_allclose(captured, eager, rtol=1e-4, atol=1e-5)


def test_schedule_step_count_and_dropout_advance(family):
    check_against_eager(family, lambda trainer: trainer.train(7))


def test_running_statistics_advance(gpu):
    check_against_eager(gpu, lambda trainer: trainer.train(6), convolutional=True)


def test_changes_between_calls_are_noticed(gpu):
    def script(trainer):
        model = trainer.model
        first = {name: value.numpy() for name, value in model.state_dict().items()}
        losses = trainer.train(4)
        model.load_state_dict(first)
        losses += trainer.train(2)
        model.to_cpu().to_gpu(gpu)
        losses += trainer.train(2)
        trainer.optimizer.param_groups[0]["lr"] = 0.05
        model.eval()
        losses += trainer.train(2)
        model.train()
        model[3].p = 0.5
        return losses + trainer.train(2)

    check_against_eager(gpu, script)


def test_a_frozen_layer_is_noticed(gpu):
    trainer = Trainer(gpu, ka.capture)
    trainer.train(4)
    weight = trainer.model[1].weight.requires_grad_(False)
    before = weight.numpy()
    trainer.train(2)
    np.testing.assert_array_equal(weight.numpy(), before)


def warm_step_costs(device, wrap):
    trainer = Trainer(device, wrap)
    batch = trainer.batch()
    for _ in range(5):
        trainer.step(*batch)
    resting = ka.memory_stats(device, reset_peak=True).in_use
    with ka.track() as counts:
        trainer.step(*batch)
    return counts, ka.memory_stats(device).peak - resting


def test_replay_needs_fewer_launches_and_no_more_memory(gpu):
    eager, eager_peak = warm_step_costs(gpu, lambda function: function)
    captured, captured_peak = warm_step_costs(gpu, ka.capture)
    assert captured.launches <= 13 < eager.launches
    assert captured_peak <= eager_peak
    assert (captured.allocations, captured.compiles, captured.uploads, captured.downloads) == (
        0,
    ) * 4


def test_many_updates_merge_into_few_launches(family):
    parameters = [
        ka.full(5 + 7 * i, 1.0, ka.float32, device=family, requires_grad=True) for i in range(40)
    ]
    for i, parameter in enumerate(parameters):
        parameter.grad = ka.full_like(parameter, i)
    step = ka.capture(optim.SGD(parameters, lr=0.25).step)
    for _ in range(4):
        with ka.track() as counts:
            step()
    assert counts.launches <= 4
    for i, parameter in enumerate(parameters):
        assert parameter.tolist() == [1 - i] * parameter.size


def test_running_statistics_share_launches_and_keep_their_order(gpu):
    def run(wrap):
        layers = [nn.BatchNorm1d(3).to_gpu(gpu) for _ in range(6)]
        model, seen = nn.Sequential(*layers, layers[0]), []
        step = wrap(ka.no_grad()(lambda x: model(x) + layers[1].running_mean))
        for k in range(3):
            x = ka.arange(12, dtype=ka.float32, device=gpu).reshape(4, 3) * (k + 1)
            with ka.track() as counts:
                seen.append(step(x).numpy())
        return [*seen, *(value.numpy() for value in model.state_dict().values())], counts.launches

    (eager, launches), (captured, fewer) = run(lambda f: f), run(ka.capture)
    for ours, expected in zip(captured, eager, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-5)
    assert fewer <= launches - 8
