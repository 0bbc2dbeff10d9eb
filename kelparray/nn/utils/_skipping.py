"""Building a model whose values are about to be loaded."""

from __future__ import annotations

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from ..._runtime import switched

P = ParamSpec("P")
T = TypeVar("T")


def skip_init(module_cls: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """`module_cls(*args, **kwargs)`, without the random draws of `nn.init`.

    What those would have filled has no values, nor has what the constructor computes from that.
    Using it raises until it is loaded, or wholly overwritten. It can be moved, converted and
    quantised meanwhile, at no cost.

    >>> layer = nn.utils.skip_init(nn.Linear, 2, 1, bias=False)
    >>> _ = layer.load_state_dict({"weight": ka.ones((1, 2), ka.float32)}, assign=True)
    >>> layer(ka.ones(2, ka.float32)).tolist()
    [2.0]
    """
    with switched(skipping_init=True):
        return module_cls(*args, **kwargs)
