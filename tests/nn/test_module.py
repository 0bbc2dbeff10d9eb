"""Modules: members, containers, state, moving, and the layer cache's accounts."""

import copy
import pickle

import numpy as np
import pytest

import kelparray as ka
from kelparray import nn, optim
from kelparray.nn import functional as F


class Net(nn.Module):
    def __init__(self):
        self.first = nn.Linear(3, 3)
        self.scale = nn.Parameter(np.ones(3, np.float32))
        self.rest = nn.ModuleList([nn.BatchNorm1d(3), nn.Linear(3, 3, bias=False)])
        self.rest[1].weight = self.first.weight
        self.register_buffer("scratch", ka.zeros(2, ka.float32), persistent=False)

    def forward(self, x):
        return self.rest[1](self.rest[0](self.first(x))) * self.scale


def snapshot(model):
    return {name: value.numpy() for name, value in model.state_dict().items()}


def test_names_and_order():
    net = Net()
    assert list(dict(net.named_parameters())) == (
        ["scale", "first.weight", "first.bias", "rest.0.weight", "rest.0.bias"]
    )
    assert list(net.state_dict())[5:] == [
        *("rest.0.running_mean", "rest.0.running_var", "rest.0.num_batches_tracked"),
        "rest.1.weight",
    ]
    assert "scratch" in dict(net.named_buffers())
    assert "scratch" not in net.state_dict()
    assert list(dict(net.named_modules())) == ["", "first", "rest", "rest.0", "rest.1"]
    assert net.get_submodule("rest.0") is net.rest[0]
    assert len(list(net.parameters(recurse=False))) == 1
    visited = []
    net.apply(lambda module: visited.append(type(module).__name__))
    assert visited == ["Linear", "BatchNorm1d", "Linear", "ModuleList", "Net"]


def test_modes_and_freezing():
    net = Net().eval()
    assert not any(module.training for module in net.modules())
    assert all(module.training for module in net.train().modules())
    net.first.requires_grad_(False)
    net(ka.ones((2, 3), ka.float32)).sum().backward()
    assert net.first.weight.grad is None
    net.zero_grad(set_to_none=False)
    assert net.scale.grad.tolist() == [0, 0, 0]
    net.zero_grad()
    assert net.scale.grad is None


def test_a_parameter_cannot_silently_become_an_array():
    layer = nn.Linear(2, 2)
    with pytest.raises(TypeError, match="nn.Parameter"):
        layer.weight = layer.weight * 2
    layer.bias = None
    assert list(layer.state_dict()) == ["weight"]


def test_containers():
    relu = nn.ReLU()
    model = nn.Sequential(nn.Linear(2, 3), relu, nn.Linear(3, 1), relu)
    assert (len(model), len(list(model.children())), model[-1]) == (4, 3, relu)
    assert list(model[2:].state_dict()) == ["2.weight", "2.bias"]
    assert len(model[2:].append(nn.Tanh())) == 3
    del model[0]
    model.insert(0, nn.Identity(7)).append(nn.Tanh())
    assert [type(m).__name__ for m in model] == ["Identity", "ReLU", "Linear", "ReLU", "Tanh"]
    assert repr(nn.Sequential({"head": nn.Sequential(nn.Linear(2, 3, False))})) == (
        "Sequential(\n  (head): Sequential(\n"
        "    (0): Linear(in_features=2, out_features=3, bias=False)\n  )\n)"
    )
    named = nn.ModuleDict({"a": nn.Linear(1, 1), "b": relu})
    assert (named.pop("b"), list(named), "b" in named) == (relu, ["a"], False)
    assert list(named.state_dict()) == ["a.weight", "a.bias"]
    with pytest.raises(KeyError, match="already has"):
        named["train"] = relu
    with pytest.raises(TypeError, match="Call it"):
        nn.Sequential(nn.ReLU)
    with pytest.raises(TypeError, match="Unpack"):
        nn.Sequential([relu])
    with pytest.raises(IndexError):
        model[5]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_is_independent_and_keeps_its_ties(bank, clone):
    net = Net().to(bank)
    before, twin = snapshot(net), clone(net)
    assert twin.first.weight is twin.rest[1].weight
    assert isinstance(twin.scale, nn.Parameter) and twin.scale.requires_grad
    assert twin.scale.device == net.scale.device
    nn.init.zeros_(twin.first.weight)
    np.testing.assert_equal(snapshot(net), before)


def test_loading_copies_in_place_from_anywhere(bank):
    source, net = Net(), Net().to(bank)
    weight = net.first.weight
    doubles = {k: v.astype(float) if v.ndim else v for k, v in snapshot(source).items()}
    for values in (source.state_dict(), doubles):
        nn.init.zeros_(weight)
        assert net.load_state_dict(values) == ([], [])
        assert net.first.weight is weight and str(weight.device) == bank
        np.testing.assert_equal(snapshot(net), snapshot(source))
    back = Net()
    back.load_state_dict(net.state_dict())
    np.testing.assert_equal(snapshot(back), snapshot(source))


def test_loading_a_modules_own_arrays_under_other_keys():
    pair = nn.Sequential(nn.Linear(2, 2, False), nn.Linear(2, 2, False))
    first, second = snapshot(pair).values()
    pair.load_state_dict({"0.weight": pair[1].weight, "1.weight": pair[0].weight})
    np.testing.assert_equal(list(snapshot(pair).values()), [second, first])


def test_a_refused_load_lists_every_fault_and_changes_nothing():
    net, values = Net(), snapshot(Net())
    before = snapshot(net)
    del values["scale"]
    values |= {"extra": np.ones(1), "rest.0.bias": np.ones(4), "rest.0.weight": "text"}
    with pytest.raises(ValueError) as caught:
        net.load_state_dict(values)
    for part in ("missing keys: 'scale'", "unexpected keys: 'extra'", "shape (4,)", "is a str"):
        assert part in str(caught.value)
    with pytest.raises(ValueError, match="shape"):
        net.load_state_dict(values, strict=False)
    np.testing.assert_equal(snapshot(net), before)
    del values["rest.0.bias"], values["rest.0.weight"], values["rest.0.num_batches_tracked"]
    missing, unexpected = net.load_state_dict(values, strict=False)
    assert (missing, unexpected) == (["scale", "rest.0.weight", "rest.0.bias"], ["extra"])


def test_astype_converts_floats_in_place():
    net = Net()
    net(ka.ones((2, 3), ka.float32)).sum().backward()
    weight = net.first.weight
    net.astype(ka.float64)(ka.ones((2, 3))).sum().backward()
    assert net.first.weight is weight and weight.dtype == weight.grad.dtype == ka.float64
    assert net.rest[0].num_batches_tracked.dtype == ka.int64
    with pytest.raises(TypeError, match="floats"):
        net.astype(ka.int32)


def test_nothing_is_left_behind(gpu):
    class Stateful(Net):
        def __init__(self):
            super().__init__()
            self.cell, self.state = nn.LSTMCell(3, 2), None

        def forward(self, x):
            self.state = self.cell(super().forward(x), self.state)
            self.history = {"outputs": [self.state[0] * 2]}
            return self.state[0]

    net, x = Stateful(), ka.asarray(np.eye(3, dtype=np.float32))
    net(x).sum().backward(retain_graph=True)
    twin = copy.deepcopy(net)
    assert net.to_gpu(gpu) is net
    held = [*net.parameters(), *net.buffers(), *net.state, *net.history["outputs"]]
    assert all(array.is_gpu for array in held + [p.grad for p in net.parameters()])
    output = net(x.to_device(gpu))
    np.testing.assert_allclose(output.numpy(), twin(x).numpy(), atol=1e-5)
    output.sum().backward()  # It reaches back into the step that ran on the host.
    assert all(p.grad.is_gpu for p in net.parameters())
    net.to_cpu()
    assert not any(array.is_gpu for array in [*net.parameters(), *net.buffers(), *net.state])


def test_a_failed_move_moves_nothing(gpu):
    model = nn.Sequential(*(nn.Linear(512, 512) for _ in range(4)))
    stats = ka.memory_stats(gpu)
    ka.set_memory_limit(stats.in_use + 3 * 2**20, gpu)
    try:
        with pytest.raises(ka.OutOfMemoryError):
            model.to_gpu(gpu)
    finally:
        ka.set_memory_limit(stats.limit, gpu)
    assert not any(p.is_gpu for p in model.parameters())


def test_an_earlier_optimizer_changes_the_live_weights(gpu):
    layer = nn.Linear(2, 1)
    optimizer, before = optim.SGD(layer.parameters(), lr=1), layer.weight.numpy()
    layer.to_gpu(gpu)(ka.ones((1, 2), ka.float32, device=gpu)).sum().backward()
    optimizer.step()
    np.testing.assert_array_equal(layer.weight.numpy(), before - 1)


def test_loss_weights_move_with_the_module(gpu):
    loss = nn.CrossEntropyLoss([1, 3], reduction="sum").to_gpu(gpu)
    logits, labels = ka.zeros((2, 2), ka.float32, device=gpu), ka.asarray([0, 1], device=gpu)
    assert loss(logits, labels).item() == pytest.approx(4 * np.log(2))
    with pytest.raises(ka.ResidencyError, match="to_gpu"):
        F.cross_entropy(logits, [0, 1])


def test_a_failing_forward_closes_its_scope():
    layer = nn.Linear(2, 2)
    with pytest.raises(ValueError):
        layer(ka.ones(3, ka.float32))
    ka.ones(5) + 1
    assert layer.cache_stats().plans == 0


def test_a_buffer_or_a_child_cannot_vanish_by_assignment():
    model = nn.Sequential({"norm": nn.BatchNorm1d(2), "act": nn.ReLU()})
    keys = list(model.state_dict())
    for value in (np.ones(2, np.float32), 0.5):
        with pytest.raises(TypeError, match=r"running_mean is a buffer.*asarray"):
            model.norm.running_mean = value
    with pytest.raises(TypeError, match="act is a child module"):
        model.act = F.gelu
    assert list(model.state_dict()) == keys and len(model) == 2


def test_a_buffer_that_is_deleted_or_made_a_parameter_is_no_longer_a_buffer():
    model = nn.Module()
    model.register_buffer("scale", ka.ones(2))
    model.register_buffer("shift", ka.ones(2))
    model.scale = nn.Parameter(model.scale)
    del model.shift
    model.shift = ka.zeros(2)
    assert list(model.buffers()) == [] and list(model.state_dict()) == ["scale"]
