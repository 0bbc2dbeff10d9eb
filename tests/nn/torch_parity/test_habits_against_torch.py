"""PyTorch's spellings and distributions give PyTorch's values and gradients."""

import numpy as np
import pytest
import torch

import kelparray as ka

INDEX = np.array([[2, 0], [1, 3]])  # Shorter than the arrays along both axes.
MASK = np.array([True, False, False, True])

# Each is evaluated with `t` as either library, two (3, 4) arrays, an index and a mask.
CALLS = """
t.cat([x, y], 1); t.cat((x, y), dim=0); t.cat([x.new_zeros(0), x])
x.chunk(3, 1); t.chunk(x, 2); x.split(3, dim=1); x.split([1, 0, 2]); x.split(9)
x.unbind(1); t.unbind(x); x.narrow(1, -3, 2); t.narrow(x, 0, 1, 2); t.flatten(x)
t.flatten(x.unflatten(1, (2, -1)), 1); t.unsqueeze(x, -1); x.t(); x.flip(1); x.flip(dims=[0, 1])
x.view_as(y.t()); x.reshape_as(y.t()); x[:1].expand_as(y); x.repeat_interleave(2, 1)
t.repeat_interleave(x, 2); x.tril(); x.triu(1); x.new_ones(2, 3); x.new_full((2,), 7)
x.new_tensor([1, 2]); x.gather(1, i); t.gather(x, -1, i); x.gather(0, i[:1]); x.gather(1, i[:1])
x.index_select(1, i[0]); t.index_select(x, 0, i[0, 0]); x.scatter(1, i, 5.0)
x.scatter(1, i, y[:2, :2]); x.scatter(1, i, y.detach())
x.scatter(1, i, value=2); x.scatter_add(1, i // 2, y[:2, :2]); x.masked_fill(m, -9.0)
x.masked_fill(m, y[0, 0]); x.topk(2); x.topk(1, 0); t.topk(x, 3, dim=0, largest=False); x.topk(0)
x.topk(1, largest=False); x.sigmoid(); t.sigmoid(x); x.relu(); t.relu(x); x.softmax(0)
t.softmax(x, dim=1); x.log_softmax(-1); t.log_softmax(x, 0); x.logsumexp(1)
t.logsumexp(x, (0, 1), keepdim=True); x.mm(y.t()); x[None].bmm(y.t()[None]); x.matmul(y.t())
x.eq(y); x.ne(0); x.lt(y); x.le(y); x.gt(0); t.ge(x, y); x.add(y, alpha=2); x.sub(1, alpha=3)
x.mul(y); x.div(y); i.sub(3).div(2, rounding_mode="trunc"); i.sub(3).div(2, rounding_mode="floor")
x.detach().div(0.3, rounding_mode="trunc"); x.neg(); x.sin(); x.cos(); x.abs().rsqrt()
x.abs().log1p(); x.reciprocal(); x.lerp(y, 0.25); t.lerp(x, y, 0.75); t.clamp(x, min=0); x.norm()
x.norm(1, dim=1); x.norm(2, 0, True); x.long(); x.int(); x.bool(); x.to(t.int16); x.type(t.long)
i.type_as(x); i.to(x); i.to("cpu", x.dtype); i.byte()
x.clone().add_(y, alpha=-2); x.clone().sub_(y); x.clone().mul_(y); x.clone().div_(y)
x.clone().pow_(2); x.clone()[0].zero_(); x.clone()[1:].fill_(3); x.clone()[1:].copy_(y[0])
x.clone().clamp_(-0.5, 0.5); x.clone().clamp_(max=0); x.clone().masked_fill_(m, 2)
x.clone().scatter_(1, i, y[:2, :2]); x.clone().scatter_add_(1, i // 2, y[:2, :2])
x.clone().addcmul_(y, y, value=0.5); x.clone().addcdiv_(y, y.exp(), value=2)
x.clone().lerp_(y, 0.1); x.clone().neg_(); x.clone().abs_(); x.clone().exp_(); x.abs().sqrt_()
x.clone().tanh_(); x.clone().sigmoid_(); x.clone().relu_(); x.clone()[1:].mul_(y[:2])
"""
DISTRIBUTIONS = [
    "D.Normal({0}, {1}[0].exp())",
    "D.Normal({0}, 2.0)",
    "D.Bernoulli({0}.sigmoid())",
    "D.Bernoulli(logits={0})",
    "D.Categorical({0}.exp())",
    "D.Categorical(logits={0})",
    "D.Categorical(logits={0}.masked_fill(m, -t.inf))",
]
VALUES = {"D.N": "y[None]", "D.B": "m.type_as(x)", "D.C": "i[:, :1] % 2 + 1"}


def compare(agree, text):
    def make(nn):
        t = ka if nn is ka.nn else torch
        return lambda x, y, i, m: eval(text, {"t": t, "D": t.distributions, **locals()})

    agree(make, agree.randn(3, 4), agree.randn(3, 4), INDEX, MASK)


@pytest.mark.parametrize("text", CALLS.strip().replace("\n", "; ").split("; "))
def test_a_spelling(agree, text):
    compare(agree, text)


def uses(form):
    p, q = form.format("x", "y"), form.format("y", "x")
    return [f"{p}.log_prob({VALUES[form[:3]]})", f"{p}.entropy()", f"D.kl_divergence({p}, {q})"]


@pytest.mark.parametrize("form", DISTRIBUTIONS)
def test_a_distribution(agree, form):
    names = ["mean", "variance", "stddev"] + ["probs"] * ("Normal" not in form)
    for text in uses(form) + [f"{form.format('x', 'y')}.{name}" for name in names]:
        if "inf" in form and ("kl_" in text or "entropy" in text):  # PyTorch's gradient is NaN.
            text += ".detach()"
        compare(agree, text)


@pytest.mark.parametrize(
    "text",
    [
        "D.Bernoulli(x.new_tensor([0, 1, 0, 0.5])).log_prob(x.new_tensor([0, 1, 1, 1]))",
        "D.Bernoulli(x.new_tensor([0, 1, 0.5])).logits",
        "D.Bernoulli(logits=x * 500).entropy()",
        "D.Categorical(x.new_tensor([0, 1, 3])).logits",
        "D.Categorical(x.exp()).log_prob(i[0, 0])",
        "D.Categorical(logits=x[0]).log_prob(i)",
        "D.kl_divergence(*(D.Bernoulli(x.new_tensor(p)) for p in ([0, 1, .5, 0], [0, 0, 1, .5])))",
        "D.kl_divergence(D.Categorical(x.new_ones(2)), D.Categorical(x.new_tensor([[0, 1]])))",
    ],
)
def test_certain_outcomes(agree, text):
    compare(agree, text)


def test_topk_on_devices(agree_on_device):
    compare(agree_on_device, "x.topk(2)")


@pytest.mark.parametrize(
    "text",
    [
        "t.tensor([1.5])", "t.tensor([[1]])", "t.tensor(True)", "t.tensor([1, 2.5])",
        "t.tensor([])", "t.tensor(range(2))", "t.tensor(t.ones(2).half()[None].numpy())",
        "t.tensor(1j)", "t.tensor(np.ones(2))", "t.tensor([np.float64(1)])", "t.as_tensor(1.5)",
        "t.from_numpy(np.ones(2))", "t.randn(2, 3)", "t.rand((2,))", "t.randint(5, (2,))",
        "t.randint(1, 5, size=(2,), dtype=t.float32)", "t.randperm(3)", "t.rsqrt(t.arange(3))",
        "t.randn_like(t.randn(2).half())", "t.rand_like(t.rand(2).double())",
        "t.multinomial(t.rand(2, 5), 3)", "t.multinomial(t.rand(5), 7, True)",
        "t.distributions.Normal(0, 1).sample((2,))", "t.distributions.Bernoulli(0.5).sample()",
        "t.distributions.Categorical(t.rand(2, 3)).sample((4, 5))",
    ],
)  # fmt: skip
def test_new_arrays_have_pytorchs_shapes_and_dtypes(text):
    ours, theirs = (eval(text, {"t": t, "np": np}).numpy() for t in (ka, torch))
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)


@pytest.mark.parametrize("options", [(), (True, -1.0), (False, 2.0, "left")])
def test_pad_sequence(agree, options):
    def make(nn):
        pad = ka.data.pad_sequence if nn is ka.nn else nn.utils.rnn.pad_sequence
        return lambda *sequences: pad(sequences, *options)

    agree(make, agree.randn(2, 3), agree.randn(4, 3), agree.randn(1, 3))


def test_a_loader_takes_pytorchs_datasets_and_samplers():
    class Stream(torch.utils.data.IterableDataset):
        def __len__(self):
            return 3

        def __iter__(self):
            return ({"x": torch.full((2,), n)} for n in range(3))

    loader = ka.data.Loader(Stream(), 2, devices="cpu")
    assert len(loader) == 2 and [b["x"].tolist() for b in loader] == [[[0, 0], [1, 1]], [[2, 2]]]
    sampler = torch.utils.data.WeightedRandomSampler([0, 1, 0], 4)
    batches = torch.utils.data.BatchSampler(sampler, 3, False)
    loader = ka.data.Loader([5, 6, 7], batch_sampler=batches, devices="cpu")
    assert [x.tolist() for (x,) in loader] == [[6, 6, 6], [6]]
