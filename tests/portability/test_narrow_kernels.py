"""The smallest work that meets every edge of the converting products and of attention."""

import numpy as np
import pytest
from narrow_helpers import (
    assert_near,
    check_attention,
    check_cache,
    check_quantized_linear,
    drawn,
    exact,
)


def test_few_rows_of_codes(family):
    check_quantized_linear(family, 4, 3, 75, 33, "bfloat16")


def test_a_narrow_product(family):
    a, b = drawn((9, 35), "bfloat16", family), drawn((19, 35), "float32", family)
    assert_near(a @ b.T, exact(a) @ exact(b).T)


@pytest.mark.parametrize("group", [256, 64])
def test_attention_in_tiles(family, group, monkeypatch):
    query, key = (drawn((1, heads, n, 16), device=family) for heads, n in ((2, 37), (1, 35)))
    monkeypatch.setattr(key._bank, "group_limit", min(group, key._bank.group_limit))
    key._bank.plans.clear()
    check_attention(query, key, key * np.float32(2), is_causal=True, enable_gqa=True)
    key._bank.plans.clear()


def test_a_cache(family):
    check_cache(family, 16, [3, 1], 300)
