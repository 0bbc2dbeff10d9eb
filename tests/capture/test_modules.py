"""A captured module is that module in every other respect."""

import copy
import pickle

import numpy as np
import pytest
from capture_helpers import array

import kelparray as ka
from kelparray import nn, parallel


class Net(nn.Module):
    factor, subclasses = 2.0, []

    def __init_subclass__(cls):
        Net.subclasses.append(cls)

    def __init__(self, wrap=ka.capture):
        self.body, self.head = wrap(nn.Linear(2, 2)), nn.Linear(2, 1)

    def forward(self, x):
        return self.head(self.body(x)) * self.factor


def replays(model):
    return "launches replayed" in model.explain()


def test_a_captured_child_is_a_child(tmp_path):
    net, plain = Net().to("quick").eval(), Net(lambda layer: layer).to("quick")
    assert list(net.state_dict()) == list(plain.state_dict()) and repr(net) == repr(plain)
    assert len(list(net.parameters())) == 4 and not net.body.training
    ka.save_checkpoint(tmp_path / "net", plain)
    ka.load_checkpoint(tmp_path / "net", net)
    for value in range(3):
        assert net(array(value, 1)).tolist() == plain(array(value, 1)).tolist()
    assert replays(net.body)


def test_it_shares_every_attribute_and_stays_captured():
    net = Net()
    fast = ka.capture(net).to("quick").eval()
    assert isinstance(fast, Net) and not net.training and not Net.subclasses
    first = [fast(array(1, 2)).item() for _ in range(2)][1]
    fast.factor = 4.0
    assert net.factor == 4.0 and fast(array(1, 2)).item() == pytest.approx(2 * first)
    assert replays(fast) and replays(ka.capture(fast)) is False
    fast.clear()
    assert not replays(fast)


def test_containers_keep_their_ways():
    layers = ka.capture(nn.Sequential(nn.Tanh(), nn.ReLU()))
    assert len(layers) == 2 and isinstance(layers[1], nn.ReLU)
    layers.append(nn.Sigmoid())
    assert layers(array(0)).item() == 0.5
    table = ka.capture(nn.ModuleDict({"a": nn.Tanh()}))
    table.clear()
    assert not len(table)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_captured_and_apart(clone):
    fast = ka.capture(Net().to("quick"))
    twin = clone(fast)
    twin.factor = 4.0
    for _ in range(2):
        assert twin(array(1, 2)).item() == pytest.approx(2 * fast(array(1, 2)).item())
    assert replays(twin) and twin.head.weight is not fast.head.weight


def test_a_setting_reaches_a_captured_object():
    class Scale:
        k = 2.0

        def __call__(self, x):
            return x * self.k

    fast = ka.capture(Scale())
    fast(array(1))
    fast.k = 5.0
    assert fast(array(1)).item() == 5


def test_members_of_a_parallel_wrapper_are_trained_and_saved():
    model = parallel.DataParallel(Net(lambda layer: layer), ["quick"])
    model.extra, model.gain = nn.Linear(1, 1).to("quick"), nn.Parameter(array(1))
    assert {"body.weight", "extra.weight", "gain"} < set(model.state_dict())
    assert len(list(model.parameters())) == 7
    with pytest.raises(AttributeError, match=r"its own head.*model.module.head"):
        model.head = nn.Linear(2, 5)
    ranked = parallel.DistributedDataParallel(nn.Tanh(), "cpu")
    ranked.loss = nn.MSELoss()
    with pytest.raises(AttributeError, match="other ranks"):
        ranked.add_module("extra", nn.Linear(1, 1))


def test_a_captured_model_in_a_parallel_wrapper():
    net = Net()
    x = np.arange(8, dtype="f").reshape(4, 2)
    with ka.no_grad():
        expected = net(ka.asarray(x)).numpy()
        model = parallel.DataParallel(ka.capture(net), ["quick", "cpu"])
        for _ in range(3):
            np.testing.assert_allclose(model(ka.asarray(x, device="quick")).numpy(), expected, 1e-5)
