"""The Generator's distributions of vectors, which lie along the result's last axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal, SupportsIndex

import numpy as np

from .. import _ops as xp
from .._array import ArrayLike, RealArray, fused, fused_rows
from .._core import (
    FLOAT32,
    INT64,
    DType,
    DTypeLike,
    ShapeLike,
    Symbol,
    computed_as,
    functions as fn,
    is_float,
    is_whole,
    warn,
)
from . import _count_kernels, _distributions, _float_kernels
from ._counts import PROBABILITY, URN, hypergeometric_counts
from ._draw import NOT_NEGATIVE, Draw, Drawing, Rule, Value

_SINGLE = Rule("must be below 2**32 unless pvals are float64", lambda n: n < 2**32)
_LEADING = Rule(
    "must sum to at most 1 without their last", lambda total, slack: total <= 1 + slack, 1
)
_SAMPLE = Rule("must be from 0 to the sum of colors", lambda n, total: (n >= 0) & (n <= total))
_SEMIDEFINITE = Rule(
    'must be symmetric and positive semidefinite, unless check_valid is "ignore"',
    lambda _, valid: valid,
    0,
)


@fused_rows
def _normalised(core: Symbol, exponent: Symbol, *, dtype: DType) -> Symbol:
    """Gamma draws over their sum. As in NumPy, a row of zeros stays one."""
    weight = core * fn.exp(exponent - fn.over("max", exponent))
    return fn.where(exponent == -math.inf, 0, weight / fn.over("sum", weight)).astype(dtype)


@fused
def _with_remainder(p: Symbol, leading: Symbol, slack: Symbol, last: Symbol) -> Symbol:
    """The last probability is what the others leave, unless that differs only by rounding."""
    rest = fn.maximum(1 - leading, 0)
    return fn.where((fn.position(-1) == last) & (abs(rest - p) > slack), rest, p)


@fused
def _share(first: Symbol, second: Symbol) -> tuple[Symbol, Symbol]:
    """`first / (first + second)` as two float32, precise near 1 as well as 0."""
    least = fn.where(first + second > 0, fn.minimum(first, second) / (first + second), 0)
    high = fn.where(first > second, 1 - least, least).astype(FLOAT32)
    return high, fn.where(first > second, (1 - high) - least, least - high).astype(FLOAT32)


def _split_binomial(
    draw: Draw, counts: RealArray, first: RealArray, second: RealArray
) -> RealArray:
    return draw.run(_count_kernels.binomial, counts, *_share(first, second), means="any")


def _split_urn(draw: Draw, counts: RealArray, first: RealArray, second: RealArray) -> RealArray:
    return hypergeometric_counts(draw, first, second, counts)


def _deal(
    draw: Draw,
    total: Value,
    weights: RealArray,
    split: Callable[[Draw, RealArray, RealArray, RealArray], RealArray],
) -> RealArray:
    """Share `total` among the weights by halving groups, so launches grow as a logarithm.

    `split(draw, counts, first, second)` gives what goes to the first of each pair of weights.
    """
    batch, device, levels = draw.shape, draw.bank.device, []
    while (length := weights.shape[-1]) > 1:
        pairs, kept = length // 2, length - length // 2
        levels.append((weights[..., :pairs], weights[..., kept:]))
        merged = weights[..., :pairs] + weights[..., kept:]
        weights = xp.concat([merged, weights[..., pairs:kept]], axis=-1) if length % 2 else merged
    counts = xp.empty((*batch, 1), INT64, device=device)
    counts[..., 0] = draw.operand(total)
    for first, second in reversed(levels):
        pairs = first.shape[-1]
        paired = counts[..., :pairs]
        taken = split(draw.of_vectors(pairs), paired, first, second)
        counts = xp.concat([taken, counts[..., pairs:], paired - taken], axis=-1)
    return xp.ascontiguousarray(counts)


def _factor(cov: Any, method: str, tol: float, eps: float) -> tuple[Any, Any]:
    """`factor` with `factor @ factor.T == cov`, and whether that holds. Either kind of array suits.

    The symmetric root does not depend on the signs of eigenvectors, so it is every bank's.
    """
    from .. import linalg  # Most programs that draw random numbers never load it.

    algebra: Any = linalg if isinstance(cov, RealArray) else np.linalg
    if method == "cholesky":
        return algebra.cholesky(cov), None
    if method == "eigh":
        values, vectors = algebra.eigh(cov)
    else:
        _, values, rows = algebra.svd(cov)
        vectors = rows.T
    factor = (vectors * abs(values) ** 0.5) @ vectors.T
    rounding = abs(values).max() * (8 * eps * math.sqrt(len(values)))
    return factor, (abs(factor @ factor.T - cov) <= tol + tol * abs(cov) + rounding).all()


def _epsilon(value: ArrayLike, read: Value) -> float:
    """The rounding of a parameter, as it was given or as it is held."""
    dtypes = getattr(value, "dtype", read.dtype), read.dtype
    return max(float(np.finfo(dtype).eps) for dtype in dtypes if is_float(dtype))


class Vectors(Drawing):
    """Distributions of vectors. `size` is the shape without the last axis."""

    def dirichlet(
        self, alpha: ArrayLike, size: ShapeLike | None = None, *, dtype: DTypeLike = None
    ) -> RealArray:
        """Vectors that sum to 1, with means in proportion to the last axis of `alpha`."""
        draw = self._begin("dirichlet", size, alpha, dtype=dtype, vectors=1)
        alpha = draw.fixed("alpha", alpha, NOT_NEGATIVE)
        if not alpha.ndim:
            raise ValueError("dirichlet: alpha must have an axis, with an entry for each part.")
        draw = draw.of_vectors(alpha.shape[-1])
        if not alpha.shape[-1]:
            return xp.empty(draw.shape, draw.dtype, device=draw.bank.device)
        return _normalised.raw(*draw.run(_float_kernels.gamma_parts, alpha), dtype=draw.dtype)

    def multinomial(
        self, n: ArrayLike, pvals: ArrayLike, size: ShapeLike | None = None
    ) -> RealArray:
        """How often each outcome comes up in `n` trials. The last gets what `pvals` leave over.

        >>> ka.random.default_rng(0).multinomial(20, [1 / 6] * 6, size=2).sum(axis=1).tolist()
        [20, 20]
        """
        draw = self._begin("multinomial", size, pvals, n, vectors=1)
        p = draw.read("pvals", pvals.detach() if isinstance(pvals, RealArray) else pvals)
        if not p.ndim or not p.shape[-1]:
            raise ValueError(f"multinomial: pvals need a last axis with entries, not {p.shape}.")
        n, p = draw.whole("n", n, NOT_NEGATIVE), draw.require("pvals", PROBABILITY, p)
        if p.dtype == FLOAT32 or not draw.bank.has_float64:
            n = draw.require("n", _SINGLE, n)
        slack = np.asarray(max(4 * _epsilon(pvals, p), 1e-12), p.dtype)
        leading = p[..., :-1].sum(axis=-1, keepdims=True)
        leading = draw.require("pvals", _LEADING, leading, slack)
        if isinstance(p, RealArray):
            p = _with_remainder(p, leading, draw.operand(slack), p.shape[-1] - 1)
        else:
            rest = np.maximum(1 - leading, 0)
            p[..., -1:] = np.where(abs(rest - p[..., -1:]) > slack, rest, p[..., -1:])
        return _deal(draw, n, draw.operand(p), _split_binomial)

    def multivariate_hypergeometric(
        self,
        colors: ArrayLike,
        nsample: SupportsIndex,
        size: ShapeLike | None = None,
        method: Literal["marginals", "count"] = "marginals",
    ) -> RealArray:
        """How many of each colour are among `nsample` items drawn without replacement.

        Either `method` gives the same counts.
        """
        name = "multivariate_hypergeometric"
        if method not in ("marginals", "count"):
            raise ValueError(f'{name}: method is "marginals" or "count", not {method!r}.')
        draw = self._begin(name, size, colors, vectors=1)
        given = colors if isinstance(colors, RealArray) else np.asarray(colors)
        if given.ndim != 1 or (given.size and not is_whole(given.dtype)):
            raise ValueError(f"{name}: colors must be a vector of integers.")
        if not isinstance(nsample, (int, np.integer)):
            raise ValueError(f"{name}: nsample must be an integer, not {nsample!r}.")
        sample: Value = np.asarray(nsample, INT64)
        items = draw.whole("colors", given.astype(INT64), URN)
        total = draw.require("the sum of colors", URN, items.sum())
        sample = draw.require("nsample", _SAMPLE, sample, total)
        if not items.size:
            return xp.empty((*draw.shape, 0), INT64, device=draw.bank.device)
        return _deal(draw, sample, draw.operand(items), _split_urn)

    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        size: ShapeLike | None = None,
        check_valid: Literal["warn", "raise", "ignore"] = "warn",
        tol: float = 1e-8,
        *,
        method: Literal["svd", "eigh", "cholesky"] = "svd",
        dtype: DTypeLike = None,
    ) -> RealArray:
        """Normal vectors with this mean and covariance matrix.

        A `cov` on a device is factorised by `ka.linalg`. A warning would have to wait for that,
        so there "warn" acts as "raise" does: the next read raises ValueError.
        """
        name = "multivariate_normal"
        if method not in ("svd", "eigh", "cholesky"):
            raise ValueError(f'{name}: method is "svd", "eigh" or "cholesky", not {method!r}.')
        if check_valid not in ("warn", "raise", "ignore"):
            raise ValueError(
                f'{name}: check_valid is "warn", "raise" or "ignore", not {check_valid!r}.'
            )
        draw = self._begin(name, size, dtype=dtype, among=(mean, cov))
        centre, matrix = draw.real("mean", mean), draw.read("cov", cov)
        if centre.ndim != 1 or not centre.size or matrix.shape != centre.shape * 2:
            raise ValueError(
                f"{name}: mean must be a vector and cov a square matrix of its length, "
                f"but their shapes are {centre.shape} and {matrix.shape}."
            )
        factor, valid = _factor(matrix, method, tol, _epsilon(cov, matrix))
        if valid is not None and check_valid != "ignore":
            if check_valid == "raise" or (isinstance(valid, RealArray) and not draw.bank.is_host):
                factor = draw.require("cov", _SEMIDEFINITE, factor, valid)
            elif not valid:
                warn(f"{name}: cov is not symmetric and positive semidefinite.")
        draw = draw.of_vectors(len(centre))
        normals = draw.run(_distributions.standard_normal, dtype=computed_as(draw.dtype))
        result = normals @ draw.operand(draw.real("cov", factor)).T + draw.operand(centre)
        return result.astype(draw.dtype, copy=False)
