"""A loaded model is a module like any other."""

import copy
import pickle

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_helpers import parsed, run

import kelparray as ka
from kelparray import optim
from kelparray.onnx import backend, load

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape).astype("f4")


def expected(model, *inputs):
    names = [x.name for x in model.graph.input]
    return ReferenceEvaluator(model).run(None, dict(zip(names, inputs, strict=True)))


def close(found, wanted, tolerance=1e-5):
    np.testing.assert_allclose(found, wanted, tolerance, tolerance)


NETWORK = parsed(
    """g (float[n, 2, 5, 5] x) => (float[n, 3] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w, b)
        d = BatchNormalization<epsilon = 0.01>(c, gamma, beta, mean, variance)
        r = Relu(d)
        shape = Shape(r)
        batch = Gather(shape, first)
        flat = Concat<axis = 0>(batch, rest)
        rows = Reshape(r, flat)
        tenth = Constant<value_float = 0.1>()
        scaled = Mul(rows, tenth)
        y = Gemm<transB = 1>(scaled, head)
    }""",
    **dict(zip(["b", "gamma", "beta", "mean"], normal(4, 4), strict=True)),
    w=normal(4, 2, 3, 3),
    variance=1 + abs(normal(4)),
    head=normal(3, 100),
    first=[0],
    rest=[-1],
)
X = normal(2, 2, 5, 5)


def with_weights(model, weights):
    model = copy.deepcopy(model)
    for tensor in model.graph.initializer:
        if tensor.name in weights:
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights[tensor.name].numpy(), tensor.name))
    return model


def test_weights_are_parameters_and_statistics_are_buffers():
    model = load(NETWORK)
    assert set(dict(model.named_parameters())) == {"w", "b", "gamma", "beta", "head"}
    assert set(model.state_dict()) == {"w", "b", "gamma", "beta", "head", "mean", "variance"}
    assert (model.input_names, model.output_names) == (["x"], ["y"])
    assert "input x: float32 (n, 2, 5, 5)" in repr(model)


def test_batch_norm_folds_and_follows_every_change(family):
    model, x = load(NETWORK, family), ka.asarray(X, device=family)
    fast = ka.capture(model)
    with ka.no_grad():
        with ka.track() as counts, ka.no_transfers():
            model(x)
        with ka.profile() as profile:
            model(x)
        assert {k.operation for k in profile.kernels} == {
            *("conv with batch_norm", "relu", "multiply", "matmul", "copy"),
        } and counts.waits == 0
        for name in ("w", "b", "gamma", "beta", "mean", "variance"):
            getattr(model, name)[...] *= 1.5
            (wanted,) = expected(with_weights(NETWORK, model.state_dict()), X)
            close(model(x).numpy(), wanted)
            close(fast(x).numpy(), wanted)


def test_fine_tuning_and_saving(bank, tmp_path):
    model, x = load(NETWORK, bank), ka.asarray(X, device=bank)
    optimizer, before = optim.SGD(model.parameters(), 0.01), copy.deepcopy(model)

    @ka.capture
    def step():
        optimizer.zero_grad()
        loss = ka.square(model(x)).mean()
        loss.backward()
        optimizer.step()
        return loss

    losses = [float(step()) for _ in range(6)]
    assert losses[-1] < 0.8 * losses[0]
    old, new = before.state_dict(), model.state_dict()
    changed = {name for name in new if not np.array_equal(old[name].numpy(), new[name].numpy())}
    assert changed == {"w", "b", "gamma", "beta", "head"}
    ka.save(tmp_path / "tuned.safetensors", new)
    again = load(NETWORK, "cpu")
    again.load_state_dict(ka.load(tmp_path / "tuned.safetensors"))
    close(run(again, "cpu", X), expected(with_weights(NETWORK, new), X)[0])


def test_moving_copying_and_replacing(gpu):
    model, (wanted,) = load(NETWORK), expected(NETWORK, X)
    with ka.no_grad():
        close(run(pickle.loads(pickle.dumps(model)), "cpu", X), wanted)
        fast = ka.capture(model).to_gpu(gpu)
        for _ in range(2):
            close(run(fast, gpu, X), wanted)
        model.head = ka.nn.Parameter(2 * model.head)
        close(run(fast, gpu, X), 2 * wanted)
        with pytest.raises(ka.ResidencyError, match="input x is on cpu"):
            model(X)
        close(model.to_cpu()(X).numpy(), 2 * wanted)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 2e-2), ("float64", 1e-5)])
def test_conversion(dtype, tolerance):
    found = load(NETWORK).astype(dtype)(X.astype(dtype))
    assert found.dtype == dtype
    close(found.numpy(), expected(NETWORK, X)[0], tolerance)


def test_half_precision_does_not_overflow_in_an_rms_norm_or_a_mask():
    model = parsed(
        """g (float[1, 4] x, float[1, 4] hidden) => (float[1, 4] y) {
            squares = Pow(x, two)   mean = ReduceMean<axes = [-1]>(squares)
            floored = Add(mean, eps)   root = Sqrt(floored)   unit = Div(x, root)
            shape = Shape(x)   fill = Expand(least, shape)   mask = Mul(hidden, fill)
            masked = Add(unit, mask)   y = Softmax(masked)
        }""",
        13,
        two=np.float32(2),
        eps=np.float32(1e-6),
        least=np.finfo("f4").min,
    )
    inputs = np.float32([[[300, 1, 2, 3]], [[0, 0, 0, 1]]])
    close(load(model).half()(*inputs.astype("f2")).numpy(), expected(model, *inputs)[0], 2e-3)


def test_half_leaves_a_float16_file_as_it_is():
    text = """g (float16[2] x) => (float16[2] y) {
        wide = Cast<to = 1>(x)   square = Mul(wide, wide)   root = Sqrt(square)
        y = Cast<to = 10>(root)
    }"""
    assert load(parsed(text)).half()([300, 2]).tolist() == [300, 2]


def test_half_does_not_round_an_input_that_decides_a_shape():
    model = load(parsed("g (float[n] x, float[1] s) => (float[m] y) { y = Resize(x, , s) }")).half()
    for scales in [1.1], np.float32([1.1]):
        assert model(np.ones(1000, "f2"), scales).shape == (1100,)


def test_inputs_by_position_and_name():
    model = load(
        parsed("g (float[n] a, int64 b) => (float[n] y, int64 z) { y = Neg(a) z = Abs(b) }")
    )
    a = np.float32([1, 2])
    for y, z in (model(a, -3), model(a, b=-3), model(b=-3, a=[1, 2]), model({"a": a, "b": -3})):
        assert (y.tolist(), z.item()) == ([-1, -2], 3)
    for inputs, named, error, words in [
        ((a,), {}, TypeError, "also needs b"),
        ((a, 1, 2), {}, TypeError, "3 inputs"),
        ((a, 1), {"a": a}, TypeError, "twice"),
        ((a, 1), {"c": a}, TypeError, "no input 'c'"),
        ((a.astype(float), 1), {}, TypeError, "given float64"),
        ((a, 1.5), {}, TypeError, "given float64"),
        (("a", 1), {}, TypeError, "not a str"),
        ((a[None], 1), {}, ValueError, r"shape \(1, 2\)"),
    ]:
        with pytest.raises(error, match=words):
            model(*inputs, **named)


def test_an_error_names_its_node():
    model = load(parsed("g (float[n] x) => (float[2] y) { [fold] y = Reshape(x, s) }", s=[2]))
    with pytest.raises(ValueError, match="Reshape node fold"):
        model([1, 2, 3])


def test_results_are_the_callers_own():
    text = "g () => (float[2] a, float[2, 2] b, int64[2] c) { a = Identity(w) b = Expand(w, c) }"
    model = load(parsed(text, w=np.float32([1, 2]), c=[2, 2]))
    with ka.no_grad():
        for x in model():
            x[...] = 0
        assert [x.tolist() for x in model()] == [[1, 2], [[1, 2], [1, 2]], [2, 2]]


def test_results_share_nothing_with_inputs_or_each_other():
    text = """g (float[2] x) => (float[2] a, float[2] b, float[2] c) {
        a = Identity(x)   b = Neg(x)   c = Transpose(b)
    }"""
    x = ka.asarray(np.float32([1, 2]))
    a, b, c = load(parsed(text))(x)
    a[...] = b[...] = 0
    assert (x.tolist(), c.tolist()) == ([1, 2], [-1, -2])


def test_shape_arithmetic_takes_no_transfer_and_replays(gpu):
    model = parsed(
        """g (float[n, m] x) => (float[n, m] y, int64[2] shape, int64[1, m] steps) {
            shape = Shape(x)
            m = Gather(shape, one)
            ramp = Range(zero, m, one)
            real = Cast<to = 1>(ramp)
            width = Cast<to = 1>(m)
            root = Sqrt(width)
            a = Div(real, root)
            ends = Unsqueeze(m, origin)
            some = Slice(table, origin, ends)
            picked = Gather(some, ramp)
            ones = ConstantOfShape<value = float[1] {1}>(ends)
            steps = NonZero(ones)
            y = Sum(x, a, picked, ones)
        }""",
        zero=0,
        one=1,
        origin=[0],
        table=normal(500),
    )
    module = load(model, gpu)
    fast = ka.capture(module)
    for shape in (2, 300), (3, 7), (2, 300):
        x = ka.asarray(values := normal(*shape), device=gpu)
        with ka.no_grad(), ka.no_transfers():
            results = [module(x), fast(x), fast(x)]
        for found in results:
            for ours, theirs in zip(found, expected(model, values), strict=True):
                close(ours.numpy(), theirs)


BRANCHING = parsed(
    """g (float[n] x, bool twice) => (float[n] y, float[k, n] steps) {
        count = Size(x)
        h, steps = Loop(count, , x) <body = b (int64 i, bool c, float[n] v) =>
                (bool more, float[n] next, float[n] step) {
            more = Identity(c)
            turn = Cast<to = 1>(i)
            step = Mul(v, w)
            next = Add(step, turn)
        }>
        y = If(twice) <then_branch = t () => (float[n] p) { p = Add(h, h) },
                       else_branch = e () => (float[n] q) { q = Identity(h) }>
    }""",
    w=np.float32([2]),
)


def test_branches_and_loops_that_the_host_decides_replay(gpu):
    model, x = load(BRANCHING, gpu), ka.asarray(np.float32([1, 2, 3]), device=gpu)
    fast, flag = ka.capture(model), np.array(True)
    for twice in (True, True, False, False, True):
        flag[...] = twice
        with ka.no_grad(), ka.no_transfers():
            results = fast(x, twice), fast(x, flag)
        for y, steps in results:
            assert y.tolist() == [n * (1 + twice) for n in (12, 20, 28)]
            assert steps.tolist() == [[2, 4, 6], [4, 8, 12], [10, 18, 26]]
    with pytest.raises(ka.CaptureError):
        fast(x, ka.asarray(True, device=gpu))


def test_a_gradient_through_a_loop_and_a_loop_of_no_turns():
    model = load(BRANCHING)
    model([1, 2, 3], False)[0].sum().backward()
    assert model.w.grad.tolist() == [3 * 2**2 * 6 + 3]
    assert model([], True)[1].shape == (0, 0)


ATTENTION = """g (float[2, 4, 4] x, float[{mask}] mask) => (float[] y) {{
    mean = ReduceMean<axes = [{norm}]>(x)
    centred = Sub(x, mean)
    squares = Pow(centred, two)
    variance = ReduceMean<axes = [{norm}]>(squares)
    floored = Add(variance, eps)
    deviation = Sqrt(floored)
    unit = Div(centred, deviation)
    scaled = Mul(gamma, unit)
    normed = Add(scaled, beta)
    product = MatMul(normed, w)
    q = Add(bias, product)
    keys = Transpose<perm = [0, 2, 1]>(normed)
    scores = MatMul(q, keys)
    cooled = Div(scores, two)
    masked = Add(cooled, mask)
    weights = Softmax<axis = {softmax}>(masked)
    h = MatMul(weights, x)
    ratio = Div(h, root)
    erf = Erf(ratio)
    share = Add(erf, one)
    double = Mul(h, share)
    y = Mul(double, half)
}}"""


@pytest.mark.parametrize(
    ("norm", "gamma", "bias", "mask", "softmax", "root"),
    [
        (-1, (4,), (4,), (2, 1, 4), -1, 2**0.5),
        (1, (4,), (1,), (4, 4), 1, 1.4),
        (2, (4, 1), (4, 4), (3, 1, 1, 4), -1, 2**0.5),
    ],
)
def test_patterns_and_their_near_misses(norm, gamma, bias, mask, softmax, root):
    numbers = {"two": 2, "eps": 1e-3, "root": root, "one": 1, "half": 0.5}
    weights = {"gamma": normal(*gamma), "beta": normal(4), "w": normal(4, 4), "bias": normal(*bias)}
    text = ATTENTION.format(norm=norm, softmax=softmax, mask=", ".join(map(str, mask)))
    model = parsed(text, 13, **weights, **{k: np.float32(x) for k, x in numbers.items()})
    module, inputs = load(model), (normal(2, 4, 4), normal(*mask))
    close(run(module, "cpu", *inputs), expected(model, *inputs)[0])
    spelled_out = {"root", "one", "half_"} if root == 1.4 else set()  # That is no GELU.
    assert set(module.state_dict()) == {*weights, *spelled_out}
    if norm == -1:
        names = [node.operator.name for node in module._program.graph.nodes]
        assert names == ["_Standardised", "_MatMulAdd", "Transpose", "_Attention", "Gelu"]


def tempered(name="t", value=0.5):
    model = parsed(
        """g (float[3, 4] x) => (float[3, 4] y) {
            keys = Transpose(x)   scores = MatMul(x, keys)   heat = Exp(t)
            cooled = Div(scores, heat)   weights = Softmax(cooled)   h = MatMul(weights, x)
            low = Neg(bound)   y = Clip(h, low)
        }""",
        t=np.float32(value),
        bound=np.float32(6),
    )
    model.graph.initializer[0].name = model.graph.node[2].input[0] = name
    return model


def test_a_learnt_number_is_a_parameter_and_attention_still_fuses():
    module, x = load(tempered()), normal(3, 4)
    assert [name for name, _ in module.named_parameters()] == ["t"]
    assert "_Attention" in [node.operator.name for node in module._program.graph.nodes]
    module(x).sum().backward()
    below, above = (expected(tempered(value=t), x)[0] for t in (0.49, 0.51))
    close(module.t.grad.item(), (above - below).sum() / 0.02, 1e-3)
    module.load_state_dict({"t": np.float32(0.51)})
    close(run(module, "cpu", x), above)


def test_a_formulas_number_is_not_a_parameter():
    for name in ("val_11", "scalar_tensor_default", "/layer/Constant_output_0", "mul/y:0", "17"):
        assert not load(tempered(name)).state_dict()
    assert not load(tempered(value=-1e9)).state_dict()
    for kind in ("PARAMETER", "BUFFER"):
        model, key = tempered(), "pkg.torch.export.graph_signature.InputSpec.kind"
        model.graph.value_info.add(name="t").metadata_props.add(key=key, value=kind)
        assert len(load(model).state_dict()) == (kind == "PARAMETER")
    text = "g (float[2] x) => (float y) { q, s, z = DynamicQuantizeLinear(x)   y = Mul(s, scale) }"
    assert not load(parsed(text, scale=np.float32(0.1))).state_dict()
    text = "g (float n) => (float[m] y) { end = Mul(n, rate)   y = Range(n, end, n) }"
    assert not load(parsed(text, rate=np.float32(3))).state_dict()


def test_a_finite_mask_hides_no_query(bank):
    model = parsed(
        """g (float[2, n, 16] x, float[n, n] mask) => (float[2, n, 16] y) {
            keys = Transpose<perm = [0, 2, 1]>(x)   scores = MatMul(x, keys)
            masked = Add(scores, mask)   weights = Softmax(masked)   y = MatMul(weights, x)
        }"""
    )
    x, mask = normal(2, 64, 16), np.triu(np.full((64, 64), np.finfo("f4").min))
    close(run(load(model, bank), bank, x, mask), expected(model, x, mask)[0])


def test_an_exported_atan2_is_finite_at_the_origin():
    model = parsed(
        """g (float[n] y, float[n] x) => (float[n] angle) {
            slope = Div(y, x)   plain = Atan(slope)   up = Add(plain, pi)   down = Sub(plain, pi)
            above = Greater(y, zero)   turned = Where(above, up, down)
            left = Less(x, zero)   angle = Where(left, turned, plain)
        }""",
        pi=np.float32(np.pi),
        zero=np.float32(0),
    )
    y, x = np.float32(np.meshgrid([-2, 0, 1], [-1, 0, 3])).reshape(2, -1)
    with np.errstate(all="ignore"):
        close(run(load(model), "cpu", y, x), np.nan_to_num(expected(model, y, x)[0]))


def test_the_backend(bank):
    prepared, (wanted,) = backend.prepare(NETWORK, bank.upper()), expected(NETWORK, X)
    for results in (prepared.run([X]), prepared.run(X), prepared.run({"x": X})):
        assert type(results[0]) is np.ndarray and results["y"] is results[0]
        close(results[0], wanted)
    node = onnx.helper.make_node("Sub", ["a", "b"], ["c"])
    assert backend.run_node(node, [np.int32([5]), np.int32([3])]).c.tolist() == [2]
    close(backend.run_model(NETWORK, [X])[0], wanted)
    assert backend.supports_device("CPU") and not backend.supports_device("CUDA")
