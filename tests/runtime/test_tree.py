"""The walker keeps what users' containers are."""

import collections
import dataclasses
import time
import types

import pytest

from kelparray._core import tree


class Size(tuple):
    pass


class Frozen(dict):
    def __setitem__(self, key, value):
        raise TypeError("frozen")


class Dotted(dict):
    def __init__(self, **items):
        super().__init__(**items)
        self.__dict__ = self


class Mirrored(collections.OrderedDict):
    def __init__(self, **items):
        super().__init__(**items)
        vars(self).update(items)


@dataclasses.dataclass
class Linked:
    x: object
    parent: object = None


def shouted(value):
    return value.upper() if isinstance(value, str) else value


@pytest.mark.parametrize(
    "value",
    [Size("a"), Frozen(x="a"), Dotted(x="a"), Mirrored(x="a"), types.SimpleNamespace(x="a")],
    ids=lambda value: type(value).__name__,
)
def test_a_subclass_keeps_its_class_and_attributes(value):
    new = tree.mapped(shouted, value)
    assert type(new) is type(value) and getattr(new, "x", "A") == "A"
    assert (tree.found(str, new), tree.found(str, value)) == (["A"], ["a"])


def test_what_has_nothing_to_change_stays():
    moment = time.gmtime(0)
    assert tree.mapped(shouted, [moment])[0] is moment


def test_a_cycle_ends():
    child = Linked("a")
    child.parent = Linked(None, child)
    assert tree.mapped(shouted, child).x == "A"
