"""Monte Carlo option pricing, written once for NumPy and kelparray.

python examples/option_pricing.py --device gpu --capture
python examples/option_pricing.py --device numpy
"""

import argparse
import math
import time
from statistics import NormalDist

import numpy as np

import kelparray as ka

SPOT, STRIKE, RATE, VOLATILITY, YEARS = 100.0, 105.0, 0.03, 0.25, 1.0


def black_scholes():
    """The exact price of the European call."""
    spread = VOLATILITY * math.sqrt(YEARS)
    upper = (math.log(SPOT / STRIKE) + RATE * YEARS) / spread + spread / 2
    cdf = NormalDist().cdf
    return SPOT * cdf(upper) - STRIKE * math.exp(-RATE * YEARS) * cdf(upper - spread)


def estimate(prices):
    """The discounted mean payoff of a call on these prices, and its standard error."""
    payoffs = np.maximum(prices - STRIKE, 0) * math.exp(-RATE * YEARS)
    return float(payoffs.mean()), float(payoffs.std()) / math.sqrt(payoffs.size)


def price_options(prices, rng, dates, wrap=lambda step: step):
    """Walk each price to expiry, in place. Gives the European and the Asian call's estimates."""
    drift = (RATE - VOLATILITY**2 / 2) * YEARS / dates
    spread = VOLATILITY * math.sqrt(YEARS / dates)

    @wrap
    def step(prices, totals):
        prices *= np.exp(drift + spread * rng.standard_normal(prices.shape, dtype=np.float32))
        totals += prices

    totals = np.zeros_like(prices)
    for _ in range(dates):
        step(prices, totals)
    return estimate(prices), estimate(totals / dates)


def run(device, quick=False, capture=False):
    """Price both options over weekly dates."""
    paths = 2**14 if quick else 2**21
    if device == "numpy":
        prices, rng = np.full(paths, SPOT, np.float32), np.random.default_rng(0)
    else:
        prices = ka.full(paths, SPOT, np.float32, device=device)
        rng = ka.random.default_rng(0, device)
    if capture:
        return price_options(prices, rng, 52, ka.capture)
    return price_options(prices, rng, 52)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="gpu", help='"gpu", "gpu:N", "cpu", or "numpy"')
    parser.add_argument("--quick", action="store_true", help="a small problem")
    parser.add_argument("--capture", action="store_true", help="fuse and replay the step")
    options = parser.parse_args()
    if options.capture and options.device == "numpy":
        parser.error("--capture needs a kelparray device")
    start = time.perf_counter()
    european, asian = run(options.device, options.quick, options.capture)
    print(f"European call: {european[0]:.3f} +- {european[1]:.3f} (exact: {black_scholes():.3f})")
    print(f"Asian call:    {asian[0]:.3f} +- {asian[1]:.3f}")
    print(f"{time.perf_counter() - start:.2f} s on {options.device}, any compilation included")


if __name__ == "__main__":
    main()
