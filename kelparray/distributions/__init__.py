"""Probability distributions with differentiable densities, as in `torch.distributions`."""

from ._bernoulli import Bernoulli
from ._categorical import Categorical
from ._distribution import Distribution, kl_divergence
from ._normal import Normal

__all__ = ["Bernoulli", "Categorical", "Distribution", "Normal", "kl_divergence"]
