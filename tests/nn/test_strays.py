"""Layers in plain containers warn, unless the model has them anyway."""

import collections
import copy
import gc
import pickle
import weakref

import pytest

import kelparray as ka
from kelparray import nn, optim
from kelparray.nn import _strays

pytestmark = pytest.mark.filterwarnings("error:.*(plain|writes to a copy)")

USES = ["parameters", "state_dict", "to_cpu", "eval"]


class Holder(nn.Module):
    def __init__(self, blocks):
        self.blocks = blocks

    def forward(self, x):
        self.zero_grad()
        for block in self.blocks:
            x = block(x)
        return x


class Noisy(nn.Module):
    @ka.no_grad()
    def forward(self, x):
        return x + self.training


def warns():
    return pytest.warns(RuntimeWarning, match=r"Holder.blocks .*nn.ModuleList")


def calls_of(monkeypatch, name):
    """The results of every call of one of the check's functions."""
    results, function = [], getattr(_strays, name)

    def noting(*args):
        results.append(function(*args))
        return results[-1]

    monkeypatch.setattr(_strays, name, noting)
    return results


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    "hold",
    [
        lambda layer: [layer],
        lambda layer: {"a": (layer,)},
        lambda layer: collections.deque([layer.weight]),
        lambda layer: [nn.ReLU() for _ in range(40)] + [layer],
        lambda layer: [*range(5000), layer, *range(5000)],
        lambda layer: {i: (i, [layer] if i == 3000 else []) for i in range(5000)},
    ],
)
def test_layers_in_a_plain_container_warn(hold, use):
    model = nn.Sequential(Holder(hold(nn.Linear(2, 2))))
    for _ in range(2):
        with warns():
            getattr(model, use)()


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.BatchNorm1d(2, affine=False),
        lambda: nn.CrossEntropyLoss([1.0, 2.0]),
        lambda: nn.Sequential(nn.ReLU(), nn.Dropout2d()),
        lambda: ka.capture(nn.Dropout()),
        nn.Dropout,
        Noisy,
    ],
)
def test_layers_with_only_buffers_or_modes_warn(make, use):
    with warns():
        getattr(Holder([make()]), use)()


def test_a_list_of_members_or_of_layers_without_state_does_not():
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout())
    model.order = [*model, nn.ReLU(), model[0].bias, ka.ones(1), nn.MSELoss(), model[:], model]
    model.order += [ka.capture(model[1]), model.order]
    assert len(list(model.parameters())) == 2


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    "clone", [lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_layers_registered_elsewhere_in_the_model_do_not(clone, use):
    sibling, own = nn.Sequential(nn.Linear(2, 2), nn.Dropout()), nn.BatchNorm1d(2)
    model = clone(nn.Sequential(sibling, own, nn.Sequential(Holder([*sibling, own, own.bias]))))
    for part in (model[2][0], model[2], model):
        getattr(part, use)()


@pytest.mark.parametrize("wrap", [lambda x: x, ka.capture])
def test_nor_while_the_model_is_called(wrap):
    layer = nn.Linear(2, 2)
    model = wrap(nn.Sequential(layer, Holder([layer])).to("quick"))
    with ka.no_grad():
        for _ in range(3):
            model(ka.ones((1, 2), ka.float32, device="quick"))
    assert wrap is not ka.capture or "launches replayed" in model.explain()


def test_a_layer_of_another_model_warns():
    other = nn.Sequential(nn.Linear(2, 2))
    holder = Holder(list(other))
    with warns():
        holder.parameters()
    other.append(holder)
    holder.parameters()
    with warns():
        nn.Sequential(holder).parameters()
    del other[0]
    with warns():
        holder.parameters()


def test_the_check_is_linear_in_the_layers(monkeypatch):
    layers = [nn.Dropout() for _ in range(100)]
    model = nn.Sequential(*layers, *(Holder([layer]) for layer in layers))
    keys, surveys = calls_of(monkeypatch, "_key"), calls_of(monkeypatch, "_survey")
    model.parameters()
    assert len(keys) < 1000 and not surveys
    for child in model:
        child.parameters()
    assert len(surveys) == 1


@pytest.mark.parametrize("item", [str, lambda i: (i, [i])])
def test_plain_data_is_searched_once_and_then_only_what_is_new(monkeypatch, item):
    model = Holder({"words": [item(i) for i in range(20_000)]})
    model.parameters()
    searches = calls_of(monkeypatch, "_search")
    for i in range(3):
        model.blocks["words"].append(item(i))
        model.parameters()
    assert sum(count for _, count in searches) < 20
    model.blocks["words"] += [nn.Dropout(), *range(100)]
    with warns():
        model.parameters()


def test_calls_do_not_check(monkeypatch):
    model = nn.Sequential(nn.ReLU())
    model.words = ["a"]
    held = calls_of(monkeypatch, "_held")
    model(ka.ones(1))
    assert not held


def test_the_check_keeps_no_module_alive():
    layer = nn.Linear(2, 2)
    model = nn.Sequential(layer, Holder([layer]))
    model[1].parameters()
    references = [weakref.ref(x) for x in model.modules()]
    del model, layer
    gc.collect()
    assert not any(reference() for reference in references)


@pytest.mark.parametrize(
    "pick",
    [
        lambda x: x[x[:, 0, 0].argmin()],
        lambda x: x[0, 0, 0],
        lambda x: x.swapaxes(0, 2).view(-1),
    ],
)
def test_a_module_owns_a_member_made_from_a_copy(bank, pick):
    x = ka.ones((2, 2, 2), ka.float32, device=bank)
    model = nn.Module()
    model.weight = nn.Parameter(pick(x))
    model.weight.sum().backward()
    optim.SGD(model.parameters(), lr=0.5).step()
    assert (model.weight.numpy() == 0.5).all() and (x.numpy() == 1).all()
    model.register_buffer("first", pick(x))
    model.register_buffer("second", None)
    model.second = pick(x)
    model.load_state_dict(model.state_dict())
