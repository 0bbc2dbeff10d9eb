"""Tiled attention against the plain form, and the cache of keys and values."""

import numpy as np
import pytest
from narrow_helpers import assert_near, check_attention, check_cache, drawn, exact, plain_attention

import kelparray as ka
from kelparray import nn
from kelparray.banks._decompose import attention as bands
from kelparray.nn import functional as F


def arrays(device, queries, keys, heads=(2, 2), widths=(16, 16), dtype="float32", batch=(1,)):
    shapes = (
        (heads[0], queries, widths[0]),
        (heads[1], keys, widths[0]),
        (heads[1], keys, widths[1]),
    )
    return [drawn((*batch, *shape), dtype, device, i) for i, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    "queries, keys, heads, causal",
    [
        (200, 200, (2, 2), True),
        (70, 210, (1, 1), False),
        (410, 67, (4, 2), True),
        (1, 100, (3, 1), False),
        (30, 130, (2, 2), True),
    ],
)
def test_lengths_and_shared_heads(device, queries, keys, heads, causal):
    check_attention(*arrays(device, queries, keys, heads), is_causal=causal, enable_gqa=True)


def test_masks_dropout_and_ragged_narrow_rows(device):
    given = arrays(device, 75, 101, (2, 2), (7, 70), "bfloat16", (2,))
    mask = drawn((2, 1, 75, 101), device=device) > -0.5
    mask[:, :, 3] = False  # This query sees nothing,
    mask[:, :, 5, :99] = False  # and this one nothing in the first tile.
    check_attention(*given, mask, dropout_p=0.3, scale=0.4)


@pytest.mark.parametrize("seed", range(12))
def test_random_settings_on_the_host(seed, monkeypatch):
    monkeypatch.setattr(bands, "_BAND_SCORES", 1)
    rng = np.random.default_rng(seed)
    queries, keys, *widths = map(int, rng.integers(1, 90, 4))
    given = arrays("cpu", queries, keys, (4, int(rng.choice([1, 2, 4]))), widths, batch=(2,))
    shape = tuple(n if rng.random() < 0.6 else 1 for n in (2, 4, queries, keys))[rng.integers(4) :]
    mask = [None, drawn(shape), drawn(shape) > -1][seed % 3]
    options = {"is_causal": bool(seed % 2), "dropout_p": 0.2 * (seed % 4 == 1)}
    check_attention(*given, mask, enable_gqa=True, **options)


def test_a_mask_of_the_lowest_float_leaves_even_weights(bank):
    query, key, value = arrays(bank, 8, 80)
    mask = ka.full((8, 80), ka.finfo(ka.float32).min, ka.float32, device=bank)
    F.scaled_dot_product_attention(query, key, value.requires_grad_(), mask).sum().backward()
    assert_near(value.grad, np.full(value.shape, 8 / 80))


def test_nan_reaches_just_its_own_query(device):
    query, key, value = arrays(device, 8, 80)
    query[0, 0, 2, 1] = np.nan
    result = F.scaled_dot_product_attention(query.requires_grad_(), key, value).numpy()
    assert np.isnan(result[0, 0, 2]).all() and np.isnan(result).sum() == 16


def test_memory_is_linear_in_the_length(family):
    given = [x.requires_grad_() for x in arrays(family, 1024, 1024, (1, 1))]
    ka.empty_cache(family)
    before = ka.memory_stats(family)
    F.scaled_dot_product_attention(*given, is_causal=True).sum().backward()
    after = ka.memory_stats(family)
    assert after.in_use + after.cached - before.in_use < 16 * given[0].nbytes  # Scores are 64.


def test_second_derivatives_draw_the_same_dropout():
    def penalty_gradients(function):
        ka.manual_seed(1)
        leaves = [x.requires_grad_() for x in arrays("cpu", 9, 70, (4, 2), dtype="float64")]
        result = function(*leaves, dropout_p=0.2, enable_gqa=True)
        grads = ka.autograd.grad((result**2).sum(), leaves, create_graph=True)
        return ka.autograd.grad(sum((g**2).sum() for g in grads), leaves)

    pairs = map(penalty_gradients, (F.scaled_dot_product_attention, plain_attention))
    for actual, expected in zip(*pairs, strict=True):
        np.testing.assert_allclose(actual.numpy(), expected.numpy(), 1e-9, 1e-11)


def test_the_result_and_the_mask_may_be_overwritten_before_backward(bank):
    def gradient(function, device):
        query, key, value = arrays(device, 8, 80)
        mask = drawn((8, 80), device=device)
        result = function(query.requires_grad_(), key, value, mask)
        result *= 2
        mask[...] = 0
        result.sum().backward()
        return query.grad

    wanted = gradient(plain_attention, "cpu")
    assert_near(gradient(F.scaled_dot_product_attention, bank), exact(wanted))


def test_a_mask_can_be_trained():
    mask = drawn((8, 80)).requires_grad_()
    F.scaled_dot_product_attention(*arrays("cpu", 8, 80), mask).square().sum().backward()
    assert abs(mask.grad).max() > 0 and abs(mask.grad.sum(1)).max() < 1e-5


def test_multihead_attention_without_weights_is_tiled_and_the_same():
    layer, x = nn.MultiheadAttention(16, 2), drawn((70, 3, 16)).requires_grad_()
    options = {"key_padding_mask": drawn((3, 70)) > 1, "is_causal": True}
    found = [layer(x, x, x, need_weights=need, **options)[0] for need in (False, True)]
    grads = [ka.autograd.grad(y.square().sum(), x)[0] for y in found]
    assert_near(found[0], exact(found[1]))
    assert_near(grads[0], exact(grads[1]))


def test_heads_that_do_not_divide_are_refused():
    with pytest.raises(ValueError, match="heads divide the query's"):
        F.scaled_dot_product_attention(*arrays("cpu", 3, 3, (4, 3)), enable_gqa=True)


def test_a_cache_gives_what_causal_attention_does(device):
    check_cache(device, 16, [70, 1, 1, 3, 200, 1], 300)


def test_a_captured_step_replays_as_the_sequence_grows(family):
    with ka.track() as counts:
        check_cache(family, 10, [1] * 70, 70, "bfloat16", captured=True)
    assert counts.launches < 70 * 6  # Three copy the arguments. A fallback would warn, and fail.


def test_positions_and_truncating_replay(gpu):
    cache, x = nn.KVCache(1, 1, 3, 16, gpu), drawn((1, 1, 1, 16), device=gpu)

    @ka.capture
    def step():
        place = cache.positions(1)
        cache(x, x, x)
        return place

    assert [step().item() for _ in range(3)] == [0, 1, 2]
    with pytest.raises(ValueError, match="do not fit after 3"):
        step()
    cache.truncate(1)
    assert (step().item(), cache.length) == (1, 2)


def test_a_cache_takes_a_mask_and_refuses_what_does_not_fit():
    cache, (query, key, value) = nn.KVCache(1, 2, 9, 16), arrays("cpu", 5, 5)
    mask = ka.arange(9) != 1
    wanted = plain_attention(query, key, value, mask[:5])
    assert_near(cache(query, key, value, mask, is_causal=False), exact(wanted))
    with pytest.raises(ValueError, match=r"must have shape \(1, 2, tokens, 16\)"):
        cache(query, key[:, :1], value)
    with pytest.raises(RuntimeError, match="no_grad"):
        cache(query.requires_grad_(), key, value)
    with pytest.raises(ValueError, match="holds 5 tokens"):
        cache.truncate(6)
    assert cache.length == 5 and not cache.state_dict()


def test_a_numpy_mask_may_be_reused_before_backward():
    def gradient(function):
        (query, key, value), mask = arrays("cpu", 70, 70), np.tri(70, dtype=bool)
        result = function(query.requires_grad_(), key, value, mask)
        mask[...] = True
        return ka.autograd.grad(result.sum(), query)[0]

    assert_near(gradient(F.scaled_dot_product_attention), exact(gradient(plain_attention)))


def test_replays_also_let_the_result_and_the_mask_be_overwritten(gpu):
    attend, clear = ka.capture(F.scaled_dot_product_attention), ka.capture(lambda x: x.zero_())
    (query, key, value), found = arrays(gpu, 8, 80), []
    for function in (F.scaled_dot_product_attention, attend, attend, attend):
        mask = drawn((8, 80), device=gpu)
        result = function(query.requires_grad_(), key, value, mask)
        result *= 2
        clear(mask)
        found.append(ka.autograd.grad(result.sum(), query)[0])
    for grad in found[1:]:
        assert_near(grad, exact(found[0]))


@pytest.mark.parametrize("attends", [False, True])
def test_dropout_has_a_backward_after_a_captured_call_that_is_not_replayed(attends):
    def dropped(x):
        return F.scaled_dot_product_attention(x, x, x, None, 0.3) if attends else F.dropout(x)

    x, found = drawn((1, 70, 16)).requires_grad_(), []
    for function in (dropped, ka.capture(dropped)):
        ka.manual_seed(0)
        found.append(ka.autograd.grad(function(x).sum(), x)[0].numpy())
    assert np.array_equal(*found)


def test_a_replay_that_one_cache_stops_leaves_the_others_as_they_were(gpu):
    roomy, tight = (nn.KVCache(1, 1, capacity, 16, gpu) for capacity in (9, 3))
    step, x = (
        ka.capture(lambda x: roomy(x, x, x) + tight(x, x, x)),
        drawn((1, 1, 1, 16), device=gpu),
    )
    for _ in range(3):
        step(x)
    with pytest.raises(ValueError, match="do not fit"):
        step(x)
    assert roomy.length == 3


def test_data_parallel_refuses_a_cache(gpu):
    with pytest.raises(NotImplementedError, match="KVCache"):
        ka.parallel.DataParallel(nn.KVCache(1, 1, 3, 16), [gpu, "plain"])
