"""`autograd.grad`, hooks and checkpointing, eager and captured."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from autograd_helpers import assert_derivatives
from capture_helpers import counted

import kelparray as ka
from kelparray import nn, optim
from kelparray.autograd import Function, checkpoint, checkpoint_sequential, functional, grad


def leaf(*values):
    return ka.asarray(values, ka.float64, requires_grad=True)


def test_grad_changes_no_grad_and_stops_at_its_inputs():
    x, w = leaf(1, 2), leaf(3, 4)
    hidden = ka.exp(x * 0) * x
    of_hidden, of_w = grad((hidden * w).sum(), [hidden, w])
    assert (of_hidden.tolist(), of_w.tolist()) == ([3, 4], [1, 2])
    assert x.grad is w.grad is None and not of_w.requires_grad
    hidden.sum().backward()  # That part of the graph was not spent.
    assert x.grad.tolist() == [1, 1]


def test_unused_inputs():
    x, other = leaf(1, 2), leaf(3)
    with pytest.raises(RuntimeError, match="do not depend on input 1"):
        grad(x.sum(), [x, other])
    assert grad(x.sum(), [x, other], allow_unused=True)[1] is None
    assert grad(x.sum(), [x, other], materialize_grads=True)[1].tolist() == [0]
    assert grad(ka.floor(x).sum(), x)[0].tolist() == [0, 0]
    with pytest.raises(RuntimeError, match="input 0 does not require grad"):
        grad(x.sum(), ka.ones(2))


def test_several_outputs_and_batched_weights():
    x = leaf(1, 2)
    assert grad([x * x, x.sum()], [x, x], [ka.asarray([1.0, 10.0]), None])[1].tolist() == [3, 41]
    assert grad(x * x, x, ka.eye(2), is_grads_batched=True)[0].tolist() == [[2, 0], [0, 4]]
    ka.autograd.backward([x.sum(), (x * x).sum()])
    assert x.grad.tolist() == [3, 5]


def test_backward_with_inputs_and_with_a_graph():
    x, w = leaf(2), leaf(3)
    hidden = x * x
    (hidden * w).backward(inputs=[w, hidden])
    assert (x.grad, w.grad.tolist(), hidden.grad.tolist()) == (None, [4], [3])
    for _ in range(2):
        (x**3).backward(create_graph=True)
    assert x.grad.tolist() == [24] and grad(x.grad, x)[0].tolist() == [24]


def test_a_graph_of_gradients_dies_without_the_collector():
    gc.disable()
    try:
        x = leaf(1, 2)
        y = ka.exp(x)
        y.sum().backward(create_graph=True)
        alive = weakref.ref(y._storage.buffer)
        del x, y
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("how", ["grad", "retain", "hook"])
def test_a_view_gets_the_gradients_of_its_own_views_alone(how):
    x = leaf(1, 2, 3, 4, 5, 6)
    whole = x * 1
    view = whole[2:].reshape(2, 2)
    loss = (view.T[0] * 10).sum() + view.sum() + (whole * 100).sum() + (whole[3] * 1000)
    if how == "grad":
        (found,) = grad(loss, view, retain_graph=True)
    seen = []
    view.retain_grad(), view.register_hook(seen.append)
    loss.backward()
    found = found if how == "grad" else view.grad if how == "retain" else seen[0]
    assert found.tolist() == [[11, 1], [11, 1]]
    assert x.grad.tolist() == [100, 100, 111, 1101, 111, 101]


def test_views_between_views():
    outer = (leaf(1, 2, 3, 4) * 1)[::-1]
    inner = outer[1:]
    found = grad(inner[::2][1:].sum() + outer[:2].sum(), [outer, inner])
    assert [x.tolist() for x in found] == [[1, 1, 0, 1], [0, 0, 1]]
    spread = ka.broadcast_to(outer, (2, 4))
    with pytest.raises(NotImplementedError, match="copy"):
        grad(spread[0].sum(), spread)


def test_hooks_change_gradients_in_order_until_removed():
    x = leaf(1, 2)
    first, _ = x.register_hook(lambda g: g * 2), x.register_hook(lambda g: g + 1)
    (x * 3).sum().backward()
    assert x.grad.tolist() == [7, 7] == grad((x * 3).sum(), x)[0].tolist()
    first.remove(), first.remove()
    assert grad((x * 3).sum(), x)[0].tolist() == [4, 4]
    with x.register_hook(lambda g: g[:1]), pytest.raises(ValueError, match="shape"):
        x.sum().backward()


def test_what_a_hook_keeps_is_not_added_to():
    x, seen = leaf(1, 2), []
    x.register_hook(seen.append)
    for _ in range(2):
        (x * x).sum().backward()
    assert seen[0].tolist() == [2, 4] and x.grad.tolist() == [4, 8]


def test_a_retained_gradient_follows_writes_and_adds_up():
    x = leaf(1, 2)
    y = x + 0
    y.retain_grad()
    y *= 2
    for _ in range(2):
        (y * 3).sum().backward(retain_graph=True)
    assert y.retains_grad and y.grad.tolist() == [6, 6] and x.grad.tolist() == [12, 12]


def test_forward_hooks():
    layer, seen = nn.Identity(), []
    handles = [
        layer.register_forward_pre_hook(lambda m, args: args[0] + 1),
        layer.register_forward_pre_hook(
            lambda m, a, k: ((a[0] * 2,), k), prepend=True, with_kwargs=True
        ),
        layer.register_forward_hook(lambda m, args, y: y * 10),
        layer.register_forward_hook(lambda m, args, y: seen.append(y), always_call=True),
    ]
    assert layer(ka.asarray(1)) == 30 and seen == [30]
    with pytest.raises(TypeError):
        layer(None)
    assert seen[1] is None
    for handle in handles:
        handle.remove()
    assert pickle.loads(pickle.dumps(copy.deepcopy(layer)))(ka.asarray(1)) == 1


@pytest.mark.parametrize("inplace", [False, True])
def test_backward_hooks(inplace):
    layer, seen, x = nn.ReLU(inplace), [], leaf(-1, 2)
    layer.register_full_backward_pre_hook(lambda m, out: (out[0] * 2,))
    layer.register_full_backward_hook(lambda m, into, out: seen.append((*into, *out)))
    layer.register_full_backward_hook(lambda m, into, out: (into[0] + 1,))
    given = x * 1
    (layer(given) * 3).sum().backward()
    assert [g.tolist() for g in seen[0]] == [[0, 6], [6, 6]] and x.grad.tolist() == [1, 7]
    assert given.tolist() == [0 if inplace else -1, 2]


class Cube(Function):
    @staticmethod
    def forward(ctx, x, keep):
        y = x * x * x
        ctx.save_for_backward(x, {"result": y, "between": x * x * x}[keep])
        return y

    @staticmethod
    def backward(ctx, g):
        x, y = ctx.saved_tensors
        return 3 * g * y / x, None


class Once(Cube):
    backward = staticmethod(ka.autograd.once_differentiable(lambda ctx, g: Cube.backward(ctx, g)))


def test_a_function_of_ones_own_is_differentiated_again_or_raises():
    x = leaf(1, 2)
    assert ka.autograd.gradgradcheck(Cube.apply, (x, "result"))
    for y in (Cube.apply(x, "between"), Once.apply(x, "result")):
        (slope,) = grad(y.sum(), x, create_graph=True)
        assert slope.tolist() == [3, 12]
        with pytest.raises(NotImplementedError, match="no second derivative"):
            (slope + x).sum().backward()


def test_the_checks_can_fail():
    class Wrong(Cube):
        backward = staticmethod(lambda ctx, g: (3 * g * ctx.saved_tensors[0].detach() ** 2, None))

    assert ka.autograd.gradcheck(Wrong.apply, (leaf(1, 2), "result"))
    assert not ka.autograd.gradgradcheck(Wrong.apply, (leaf(1, 2), "result"), raise_exception=False)
    z = ka.asarray([1 + 2j], requires_grad=True)
    assert ka.autograd.gradgradcheck(ka.exp, z)
    assert not ka.autograd.gradcheck(Cube.apply, (z, "result"), raise_exception=False)


def test_functional():
    x, v = ka.asarray([1.0, 2.0]), ka.asarray([1.0, 10.0])

    def cubic(x):
        return x[0] ** 2 * x[1]

    assert functional.hessian(cubic, x).tolist() == [[4, 2], [2, 0]]
    assert (
        functional.hvp(cubic, x, v)[1].tolist()
        == functional.vhp(cubic, x, v)[1].tolist()
        == [24, 2]
    )
    assert functional.jvp(ka.cumsum, x, v)[1].tolist() == [1, 11]
    assert functional.vjp(ka.cumsum, x, v)[1].tolist() == [11, 10]
    blocks = functional.jacobian(lambda a, b: (a * 2, a.sum()), (x, v))
    assert [[b.tolist() for b in row] for row in blocks] == [
        [[[2, 0], [0, 2]], [[0, 0], [0, 0]]],
        [[1, 1], [0, 0]],
    ]
    with pytest.raises(RuntimeError, match="independent of input 1"):
        functional.jacobian(lambda a, b: a * 2, (x, v), strict=True)
    x.requires_grad_()
    assert_derivatives(lambda: functional.hessian(lambda x: ka.sin(cubic(x)), x, True), [x])


def network(device="cpu"):
    ka.manual_seed(0)
    with ka.default_device(device):
        blocks = [
            (nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(0.3)) for _ in range(3)
        ]
        return nn.Sequential(*sum(blocks, ())), ka.random.randn(16, 8, dtype=ka.float32)


WAYS = {
    "whole": lambda model, x: checkpoint(model, x, use_reentrant=False),
    "in stretches": lambda model, x: checkpoint_sequential(model, 3, x),
    "nested": lambda model, x: checkpoint(lambda x: checkpoint(model[4:], model[:4](x)), x),
    "of a replay": lambda model, x: checkpoint(ka.capture(model), x),
}


@pytest.mark.parametrize("way", WAYS)
def test_checkpointing_changes_no_gradient_statistic_or_later_draw(way):
    found = []
    for run in (lambda model, x: model(x), WAYS[way]):
        model, x = network()
        for _ in range(2):
            (slope,) = grad(run(model, x.requires_grad_()).sum(), x, create_graph=True)
            (slope * slope).sum().backward()
        grads = [p.grad for p in model.parameters() if p.grad is not None]
        found.append([y.tolist() for y in (*grads, *model.buffers(), ka.random.rand(2))])
    assert found[0] == found[1]


def test_checkpointing_frees_what_is_between():
    x, inner = leaf(1, 2), []

    def block(x):
        hidden = ka.sin(x)
        inner.append(weakref.ref(hidden._storage.buffer))
        return ka.sin(hidden)

    y = checkpoint(block, x)
    assert inner[0]() is None
    y.sum().backward()
    assert len(inner) == 2 and inner[1]() is None


def test_a_checkpoint_that_cannot_be_repeated_raises():
    model, x = network()
    first, second = checkpoint(model, x), checkpoint(model, x.copy())
    x += 1
    with pytest.raises(RuntimeError, match="overwritten"):
        first.sum().backward()
    for layer in (model[1], model[3]):
        layer.eval()
        with pytest.raises(RuntimeError, match="other work"):
            second.sum().backward(retain_graph=True)
        layer.train()


@pytest.mark.parametrize("run", [nn.Sequential.__call__, checkpoint], ids=["plain", "checkpoint"])
def test_a_step_with_a_gradient_penalty_replays(run):
    losses = []
    for wrap in (lambda step: (step, None), counted):
        model, x = network("quick")
        optimizer = optim.SGD(model.parameters(), 0.01)

        def step(x, model=model, optimizer=optimizer):
            optimizer.zero_grad()
            mixed = (x * ka.random.rand(16, 1, dtype=x.dtype, device=x.device)).requires_grad_()
            (slope,) = grad(run(model, mixed).sum(), mixed, create_graph=True)
            loss = ((ka.linalg.norm(slope, axis=1) - 1) ** 2).mean()
            loss.backward()
            optimizer.step()
            return loss

        step, runs = wrap(step)
        losses.append([step(x + i).item() for i in range(6)])
    np.testing.assert_allclose(losses[1], losses[0], rtol=1e-4)
    assert len(runs) <= 2


def test_a_replay_notices_hooks():
    model, x = network("quick")
    step = ka.capture(lambda: (model.zero_grad(), model(x).sum().backward()))
    for _ in range(3):
        step()
    with model[0].weight.register_hook(lambda g: g * 0 + 5), pytest.warns(match="hook"):
        for _ in range(3):
            step()
            assert (model[0].weight.grad == 5).all()
    forward = ka.capture(model)
    forward(x), forward(x)
    with model[-1].register_forward_hook(lambda m, args, y: y * 0 + 7):
        assert all((forward(x) == 7).all() for _ in range(3))
    assert not (forward(x) == 7).any()


def test_a_captured_gradient_can_be_differentiated_outside_but_not_the_reverse():
    x = ka.asarray([1.0, 2.0], ka.float32, device="quick", requires_grad=True)
    slope, runs = counted(lambda x: grad((x**3).sum(), x, create_graph=True)[0])
    for _ in range(3):
        assert grad(slope(x).sum(), x)[0].tolist() == [6, 12]
    assert len(runs) == 1
    cube = ka.capture(lambda x: (x**3).sum())
    assert grad(cube(x), x)[0].tolist() == [3, 12]
    with pytest.raises(ka.CaptureError, match="Capture the function that takes the gradient"):
        grad(cube(x), x, create_graph=True)


def test_grad_computes_no_gradient_that_is_not_asked_for(gpu):
    layer = nn.Conv2d(2, 2, 1, device=gpu)
    x = ka.ones((1, 2, 2, 2), ka.float32, device=gpu, requires_grad=True)
    launches = []
    for inputs in ([x], [x, *layer.parameters()]):
        y = layer(x)
        with ka.track() as counts:
            grad(y, inputs, y.detach())
        launches.append(counts.launches)
    assert launches[0] + 2 <= launches[1]


def test_a_gradient_that_stays_inside_a_replay_is_refused():
    x = ka.asarray([1.0, 2.0, 3.0], ka.float32, device="quick", requires_grad=True)
    both, scaled = ka.capture(lambda x: (h := x * x, h * x)), ka.capture(lambda a, b: a * b[0])
    for _ in range(2):
        inner, outer = both(x)
        assert grad(outer.sum() + inner.sum(), [outer, x])[1].tolist() == [5, 16, 33]
        with pytest.raises(ka.CaptureError, match="stays inside"):
            inner.retain_grad()
        view = x[1:]
        with pytest.raises(ka.CaptureError, match="stays inside"):
            grad(scaled(x, view).sum() + view.sum(), view)


def test_a_differentiable_grad_is_not_left_by_a_replay():
    w = ka.asarray([1.0, 2.0], ka.float32, device="quick", requires_grad=True)

    @ka.capture
    def step():
        w.grad = None
        (w * w * w).sum().backward(create_graph=True)

    with pytest.warns(match="differentiable"):
        for _ in range(3):
            step()
            assert grad(w.grad.sum(), w)[0].tolist() == [6, 12]


def test_a_hook_under_data_parallel_is_refused():
    model, x = network("quick")
    model[0].weight.register_hook(lambda g: g * 0)
    with pytest.raises(NotImplementedError, match="hook"):
        ka.parallel.DataParallel(model, ["quick", "cpu"])(x)


def test_seeding_inside_a_checkpoint_happens_once():
    draws = []
    for run in (lambda f, x: f(x), checkpoint):
        y = run(lambda x: (ka.manual_seed(1), x * ka.random.rand(2))[1], leaf(1, 2))
        ka.random.rand()
        y.sum().backward()
        draws.append(ka.random.rand().item())
    assert draws[0] == draws[1]


def test_a_backward_hook_runs_once_for_a_penalty():
    layer, seen, x = nn.Tanh(), [], leaf(1, 2)
    layer.register_full_backward_hook(lambda m, into, out: seen.append(out[0].shape))
    (grad(layer(x).sum(), x, create_graph=True)[0] ** 2).sum().backward()
    assert seen == [(2,)]
