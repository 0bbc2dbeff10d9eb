"""However a setting is stored and however it is read, a change is noticed, and calls replay."""

import argparse
import collections
import configparser
import contextlib
import contextvars
import copy
import dataclasses
import enum
import functools
import json
import logging
import math
import operator
import os
import sys
import threading
import types
import weakref

import numpy as np
import pytest
from capture_helpers import array, counted

import kelparray as ka


@dataclasses.dataclass
class Data:
    k: float
    other: float = 0.0


@dataclasses.dataclass(slots=True)
class Slotted:
    k: float
    other: float = 0.0


class Hidden:
    def __init__(self, k):
        self.values = {"k": k}

    @property
    def k(self):
        return self.values["k"]

    @k.setter
    def k(self, k):
        self.values["k"] = k


class Forwarding:
    def __init__(self, k):
        vars(self)["_values"] = {"k": k}

    def __getattr__(self, name):
        if name not in vars(self).get("_values", ()):
            raise AttributeError(name)
        return self._values[name]

    def __setattr__(self, name, value):
        self._values[name] = value


class Intercepting(Data):
    def __getattribute__(self, name):
        return object.__getattribute__(self, name)


class Dotted(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


def given(holder, k):
    holder.k = k
    return holder


OBJECTS = {
    "argparse": lambda k: argparse.Namespace(k=k),
    "namespace": lambda k: types.SimpleNamespace(k=k),
    "dataclass": Data,
    "slots": Slotted,
    "property": Hidden,
    "getattr": Forwarding,
    "getattribute": Intercepting,
    "dotted dict": lambda k: Dotted(k=k),
    "class": lambda k: type("Settings", (), {"k": k}),
    "module": lambda k: given(types.ModuleType("settings"), k),
    "function": lambda k: given(lambda: None, k),
    "thread-local": lambda k: given(threading.local(), k),
    "layer": lambda k: given(ka.nn.Identity(), k),
    "captured function": lambda k: given(ka.capture(lambda: None), k),
}
TABLES = {
    "dict": dict,
    "ordered": collections.OrderedDict,
    "defaultdict": functools.partial(collections.defaultdict, float),
    "counter": collections.Counter,
    "chain": lambda **items: collections.ChainMap({}, items),
    "user dict": collections.UserDict,
}


def identity(value):
    return value


def through_a_generator(s):
    def items():
        yield s

    return next(items()).k


def through_a_closure(s):
    held = s
    return (lambda: held)().k


def through_an_exception(s):
    try:
        raise KeyError(s)
    except KeyError as error:
        return error.args[0].k


def through_a_new_object(s):
    box = Data(s)
    return box.k.k


def through_a_block(s):
    with contextlib.nullcontext(s) as same:
        return same.k


def through_a_pattern(s):
    match [s]:
        case [object(k=k)]:
            return k


def through_loops(s):
    for _, (first, _) in enumerate([(s, 0)]):
        for _ in range(2):
            pass
        return first.k


def under_a_shadowed_name(s):
    def inner():
        return [-s for s in range(2)][0] + s.k

    return inner()


NOTHING = ""
ATTRIBUTE_READS = [
    lambda s: s.k,
    lambda s: identity(s).k,
    lambda s: (s if math.pi else None).k,
    lambda s: (None or s).k,
    lambda s: [s][0].k,
    lambda s: {"a": s}["a"].k,
    lambda s: [x.k for x in (s, s)][1],
    lambda s: sum(x.k for x in [s]),
    lambda s: next(map(identity, [s])).k,
    lambda s: max([s], key=callable).k,
    lambda s: (lambda *a, **b: b["s"].k)(s=s),
    lambda s: (lambda *a: a[0].k)(*[s]),
    lambda s: functools.partial(identity, s)().k,
    lambda s: getattr(s, "k", None),
    lambda s: getattr(s, "K".lower()),
    lambda s: getattr(s, f"{NOTHING}" + "k"),
    lambda s: float(f"{s.k:.1f}"),
    lambda s: eval("s.k"),
    through_a_generator,
    through_a_closure,
    through_an_exception,
    through_a_new_object,
    through_a_block,
    through_loops,
    under_a_shadowed_name,
]
# These may read any attribute, so only the plainest holders are sure to replay.
WHOLE_READS = [
    lambda s: getattr(s, "k ".strip()),
    lambda s: operator.attrgetter("k")(s),
    lambda s: functools.reduce(getattr, ["k"], s),
    lambda s: float("{0.k}".format(s)),  # noqa: UP030, UP032
    lambda s: copy.copy(s).k,
    lambda s: copy.deepcopy(s).k,
    lambda s: vars(s)["k"],
    lambda s: s.__dict__.get("k"),
    lambda s: (lambda k, **rest: k)(**vars(s)),
    lambda s: float("3.0" in repr(s)) + 2,
    through_a_pattern,
]
ITEM_READS = [
    lambda t: t["k"],
    lambda t: t.get("k"),
    lambda t: t["k ".strip()],
    lambda t: identity(t)["k"],
    lambda t: sum(t.values()),
    lambda t: [v for _, v in t.items()][0],
    lambda t: (lambda k: k)(**t),
    lambda t: {**t}["k"],
    lambda t: dict(t)["k"],
    lambda t: operator.itemgetter("k")(t),
    lambda t: float("%(k)s" % t),  # noqa: UP031
    lambda t: json.loads(json.dumps(dict(t)))["k"],
]


def check(read, change):
    """`read()` gives 2 and, after `change()`, 3. Each is recorded and then replayed."""
    step, runs = counted(lambda x: x * read())
    for expected in (2, 3):
        assert [step(array(1)).item() for _ in range(4)] == [expected] * 4
        before = len(runs)
        assert step(array(2)).item() == 2 * expected and len(runs) == before
        change()


def each(reads):
    return pytest.mark.parametrize("read", reads, ids=lambda f: f"line{f.__code__.co_firstlineno}")


@each(ATTRIBUTE_READS)
@pytest.mark.parametrize("kind", OBJECTS)
def test_attributes(kind, read):
    holder = OBJECTS[kind](2.0)
    check(lambda: read(holder), lambda: setattr(holder, "k", 3.0))


@each(WHOLE_READS)
@pytest.mark.parametrize("kind", ["argparse", "namespace", "dataclass"])
def test_attributes_by_any_name(kind, read):
    holder = OBJECTS[kind](2.0)
    check(lambda: read(holder), lambda: setattr(holder, "k", 3.0))


@each(ITEM_READS)
@pytest.mark.parametrize("kind", TABLES)
def test_items(kind, read):
    table = TABLES[kind](k=2.0)
    check(lambda: read(table), lambda: table.__setitem__("k", 3.0))


@each(
    [
        lambda rows: rows[0][1],
        lambda rows: rows[-1:][0][1],
        lambda rows: [b for _, b in rows][0],
        lambda rows: [row[1] for _, row in enumerate(rows)][0],
        lambda rows: next(zip(*rows, strict=True))[0] + list(zip(*rows, strict=True))[1][0],
        lambda rows: float(np.asarray(rows).sum()),
        lambda rows: sum(map(sum, rows)),
        lambda rows: max(*rows[0]),
        lambda rows: 2 + (3.0 in rows[0]),
    ]
)
@pytest.mark.parametrize("kind", [list, collections.deque, np.array])
def test_nested_sequences(kind, read):
    rows = [kind([0.0, 2.0])]
    check(lambda: read(rows), lambda: rows[0].__setitem__(1, 3.0))


def test_lengths_absences_and_truth():
    items, table, names, holder = [0, 0], {}, set(), Data(0.0)
    check(lambda: len(items), lambda: items.__setitem__(slice(None), [0] * 3))
    check(lambda: table.get("k", 2), lambda: table.update(k=3))
    check(lambda: 2 + ("a" in names), lambda: names.add("a"))
    check(lambda: 2 + hasattr(holder, "a"), lambda: setattr(holder, "a", 0))
    check(lambda: getattr([holder][0], "b", 2), lambda: setattr(holder, "b", 3))
    items.clear()
    check(lambda: 3 if items else 2, lambda: items.append(0))


def test_the_standard_library(monkeypatch):
    monkeypatch.setenv("A_SCALE", "2")
    check(lambda: int(os.environ["A_SCALE"]), lambda: monkeypatch.setenv("A_SCALE", "3"))
    parser = configparser.ConfigParser()
    parser["a"] = {"k": "2"}
    check(lambda: parser.getfloat("a", "k"), lambda: parser.set("a", "k", "3"))
    variable = contextvars.ContextVar("k", default=2)
    check(lambda: variable.get(), lambda: variable.set(3))
    holder = Data(2.0)
    reference = weakref.ref(holder)
    check(lambda: reference().k, lambda: setattr(holder, "k", 3.0))
    cached = functools.cache(lambda: Data(2.0))
    check(lambda: cached().k, lambda: setattr(cached(), "k", 3.0))
    levels, holder = enum.Enum("Level", {"LOW": 2, "HIGH": 3}), Data(None)
    holder.k = levels.LOW
    check(lambda: holder.k.value, lambda: setattr(holder, "k", levels.HIGH))
    pair = collections.namedtuple("Pair", "first second")(Data(2.0), 0)
    check(lambda: pair.first.k, lambda: setattr(pair.first, "k", 3.0))
    holder.k = 2.0
    check(lambda: dataclasses.asdict(holder)["k"], lambda: setattr(holder, "k", 3.0))


def test_globals_by_a_computed_name(monkeypatch):
    monkeypatch.setitem(globals(), "SCALE", 2)
    check(lambda: globals()["SCALE"], lambda: monkeypatch.setitem(globals(), "SCALE", 3))


def test_any_depth_and_any_length():
    holder = deepest = Data(2.0)
    for _ in range(30):
        holder = Data([*[None] * 300, holder])

    def dig(node):
        return node.k if type(node.k) is float else dig(node.k[-1])

    check(lambda: dig(holder), lambda: setattr(deepest, "k", 3.0))


def test_many_names_in_one_function():
    scope = {f"v{i}": 0 for i in range(400)} | {"v399": 2}
    read = eval("lambda: " + " + ".join(scope), scope)  # Its instructions need wide arguments.
    check(read, lambda: scope.update(v399=3))


def test_what_is_not_read_may_change_and_be_of_any_size():
    table = {str(i): i for i in range(10**5)} | {"lock": threading.Lock()}
    settings, big = Data(table), np.zeros(10**6)
    logger = logging.getLogger("a quiet one")

    def scale(options):
        logger.debug("scaling")
        return options.k["3"] + float(big[5]) + big.shape[0] * 0

    step, runs = counted(lambda x: x * scale(settings))
    for value in range(8):
        settings.other, table["4"], big[6] = value, value, value
        assert step(array(1)).item() == 3
    assert len(runs) <= 2
    big[5] = 1
    assert step(array(1)).item() == 4


def test_another_tracer_is_put_back():
    def tracer(frame, event, argument):
        return None

    before = sys.gettrace()
    sys.settrace(tracer)
    try:
        check(lambda: table["k"], (table := {"k": 2}) and (lambda: table.update(k=3)))
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(before)


def test_a_debugger_that_takes_over_stops_replay():
    takes_over = ka._runtime.self_guarding(lambda: sys.settrace(None))
    table = {"k": 2}
    step = ka.capture(lambda x: takes_over() or x * table["k"])
    with pytest.warns(RuntimeWarning, match="debugger"):
        assert step(array(1)).item() == 2
    table["k"] = 3
    assert step(array(1)).item() == 3
