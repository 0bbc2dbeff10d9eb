"""Derives the table in kelparray/random/_expansion.py, in exact arithmetic.

A count with deviation 1 / e is a smooth variable, rounded, whose cumulants are the count's less
Sheppard's corrections. That variable is z + e q1(z) + e^2 q2(z) + ... deviations from the mean,
for a normal z. Each q follows from making the two moment generating functions agree at its power
of e. Polynomials here map powers of (t, z, g) to coefficients, where g is 1 - 2p.
"""

from collections import Counter
from fractions import Fraction
from math import ceil, comb, factorial, prod, sqrt

import numpy as np
import pytest
from scipy import stats

import kelparray as ka
from kelparray.random import _expansion

BERNOULLI = {2: Fraction(1, 6), 4: Fraction(-1, 30), 6: Fraction(1, 42), 8: Fraction(-1, 30)}


def total(terms):
    result = Counter()
    for powers, value in terms:
        result[powers] += value
    return {powers: value for powers, value in result.items() if value}


def next_of_exp(series, known):
    """The next term of exp(series), given its earlier ones. A missing last term counts as 0."""
    order = len(known)
    return total(
        ((t + u, z + y, g + h), a * b * Fraction(j, order))
        for j, term in enumerate(series[:order], 1)
        for (t, z, g), a in term.items()
        for (u, y, h), b in known[order - j].items()
    )


def pairings(n):
    """(n - m, c) for each even m, where c x^(n - m) is a term of the mean of (x + normal)^n."""
    return [(n - m, comb(n, m) * prod(range(1, m, 2))) for m in range(0, n + 1, 2)]


def derive(orders):
    """For each order, the coefficients by rising powers of z and then of g. Zeros are left out."""
    cumulant, wanted, found, table = {0: Fraction(1)}, [], [], []
    exp_wanted, exp_found = [{(0, 0, 0): 1}], [{(0, 0, 0): 1}]
    for j in range(1, orders + 1):
        cumulant = total(
            pair
            for g, c in cumulant.items()
            for pair in ((g + 1, c + c * g / 2), (g - 1, -c * g / 2))
        )
        wanted.append({(j + 2, 0, g): c / factorial(j + 2) for g, c in cumulant.items()})
        wanted[-1][j, 0, 0] = -BERNOULLI.get(j, Fraction(0)) / j / factorial(j)
        exp_wanted.append(next_of_exp(wanted, exp_wanted))
        have = next_of_exp(found, exp_found).items()
        mean = [((t + n, 0, g), -c * w) for (t, z, g), c in have for n, w in pairings(z)]
        q = total(
            ((1, n, g), c * w * (-1) ** ((t - 1 - n) // 2))
            for (t, _, g), c in total([*exp_wanted[-1].items(), *mean]).items()
            for n, w in pairings(t - 1)
        )
        found.append(q)
        exp_found.append(total([*have, *q.items()]))
        table.append(
            tuple(
                tuple(float(f"{float(q.get((1, z, g), 0)):.8g}") for g in range(j % 2, j + 1, 2))
                for z in range((j + 1) % 2, j + 2, 2)
            )
        )
    return tuple(table)


def test_the_series_is_the_derived_one():
    assert derive(len(_expansion.TERMS)) == _expansion.TERMS


@pytest.mark.parametrize("p", [1e-9, 0.1, 0.3, 0.5])
@pytest.mark.parametrize("mean", [_expansion.LEAST_MEAN, 100])
def test_the_series_misplaces_no_more_than_it_says(mean, p):
    """No sample could show an error so small, so this follows the quantiles themselves."""
    n, z = ceil(mean / p), np.linspace(-7.5, 7.5, 200_001)
    deviation = sqrt(n * p * (1 - p))
    series = ka._array.fused(_expansion.beyond_normal)
    x = n * p + deviation * z + series(ka.asarray(z, device="cpu"), deviation, 1 - 2 * p).numpy()
    assert (np.diff(x) > 0).all()
    k = np.arange(3 * mean + 50)
    error = stats.norm.cdf(np.interp(k + 0.5, x, z)) - stats.binom.cdf(k, n, p)
    assert abs(np.diff(error, prepend=0)).sum() / 2 < 3e-8
