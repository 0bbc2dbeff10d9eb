"""Swapping a model's weights for quantised ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

from .._array import RealArray
from ._embedding import Embedding
from ._linear import Linear
from ._module import Module
from ._parameter import Parameter
from ._quantized import QuantizedWeight

Model = TypeVar("Model", bound=Module)


def quantize(model: Model, bits: int = 8, *, skip: str | Iterable[str] = ()) -> Model:
    """Swap the weights of `Linear` and `Embedding` layers for packed integers, and return `model`.

    `bits` is 8 or 4. Tied weights stay tied. The new weights are not trained, but gradients pass
    through them. `skip` names modules to leave as they are, with all below them.

    >>> model = nn.quantize(nn.Sequential(nn.Linear(64, 2)), bits=4)
    >>> model[0].weight, model(ka.ones(64, ka.float32)).shape
    (QuantizedWeight(shape=(2, 64), bits=4), (2,))

    A weight stays a float if it, or one tied to it, belongs to a layer with its own `forward`.
    """
    if not isinstance(model, Module):
        raise TypeError(f"quantize takes a Module, not {type(model).__name__}.")
    if bits not in (4, 8):
        raise ValueError(f"quantize: bits is 8 or 4, not {bits!r}.")
    names = [skip] if isinstance(skip, str) else skip
    left = {id(x) for name in names for x in model.get_submodule(name).modules()}
    owners: dict[object, list[tuple[Module, str]]] = defaultdict(list)
    for path, module in model.named_modules():
        for name, x in module._own(RealArray):
            owners[x._storage, x._layout, x._offset].append((module, name))
        if isinstance(module, QuantizedWeight) and module.bits != bits and id(module) not in left:
            raise ValueError(
                f"quantize: {path or 'the model'} has {module.bits} bits already. Start from the "
                "float weights, or name its layer in skip=."
            )
    groups = [
        [layer for layer, _ in found]
        for found in owners.values()
        if all(id(layer) not in left and _takes_codes(layer, name) for layer, name in found)
    ]
    del owners
    for layers in groups:
        QuantizedWeight._check(layers[0].weight, bits)
    for layers in groups:  # One at a time, so that each float weight's memory serves the next.
        weight = QuantizedWeight(layers[0].weight, bits)
        for layer in layers:
            vars(layer)["weight"] = weight
    return model


def _takes_codes(layer: Module, name: str) -> bool:
    plain = type(layer).forward in (Linear.forward, Embedding.forward)
    return plain and name == "weight" and isinstance(layer.weight, Parameter)
