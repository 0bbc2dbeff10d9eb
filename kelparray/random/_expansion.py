"""The binomial's and Poisson's quantiles as a series in 1 / deviation (Cornish and Fisher)."""

import math
from collections.abc import Sequence

from .._core import Element, Symbol
from ._bits import polynomial

# From this mean up, the series misplaces less than 3e-8 of the probability, and rises with z.
LEAST_MEAN = 24

# By order, then by rising powers of z and of 1 - 2p. Every other power is zero, and is left out.
# tests/random/test_expansion.py derives them.
TERMS: Sequence[Sequence[Sequence[float]]] = (
    ((-0.16666667,), (0.16666667,)),
    ((0.020833333, -0.048611111), (-0.020833333, 0.0069444444)),
    ((-0.022222222, 0.0024691358), (0.0097222222, -0.0010802469), (0.0041666667, -0.00046296296)),
    (
        (0.0078559028, 0.01009838, -0.00069605195),
        (-0.00052083333, -0.0034143519, 0.00041152263),
        (-0.00056423611, -0.00078125, 1.4467593e-05),
    ),
    (
        (0.0013227513, -0.0021751911, 0.00022535763),
        (-0.010189319, -0.0023800338, -0.00014130781),
        (0.00088872354, 0.00080191799, -3.7202381e-05),
        (0.00041335979, 0.00014329806, 1.8371546e-06),
    ),
    (
        (-0.00058270813, 0.0013620808, 0.0010600966, 3.080179e-05),
        (0.0014991612, 0.0068961072, 0.00058250336, 3.0780526e-05),
        (-5.5243813e-05, -0.00062299348, -0.0001673045, -4.6279711e-07),
        (-3.7589906e-05, -0.00019430494, -2.5757482e-05, -3.9900702e-07),
    ),
    (
        (0.0010097002, 0.00069028023, -0.00013505128, 5.0986711e-06),
        (0.00016117587, -0.0025727092, -0.0004245575, -1.4882795e-05),
        (-0.0026917875, -0.0034934146, -0.00013848701, -1.3485225e-06),
        (0.00011548813, 0.00030897113, 3.3658204e-05, 6.5406106e-07),
        (4.9258708e-05, 7.3601007e-05, 4.4780644e-06, 3.8274054e-08),
    ),
    (
        (-0.00043100441, -0.0033232611, -0.00059487516, 7.1599994e-05, 6.9219124e-06),
        (-5.8899823e-05, 0.0010881109, 0.0021369561, 0.0001445719, 1.2950393e-06),
        (0.00026285493, 0.0026650822, 0.0014774909, 2.9260196e-05, -5.0615111e-07),
        (-6.3188072e-06, -0.00012007922, -0.00012617724, -6.6024737e-06, -1.0112058e-07),
        (-3.4052396e-06, -3.7514733e-05, -2.4316494e-05, -7.4309475e-07, -9.4854536e-10),
    ),
)


def beyond_normal(z: Symbol, deviation: Symbol, skew: Element) -> Symbol:
    """What to add to `mean + deviation * z` before rounding it to a count. `skew` is 1 - 2p."""
    step = 1 / deviation

    def coefficient(power: int) -> Symbol:
        first = max(power - 1, 1 + power % 2)  # The first order that has this power of z.
        rows = [order[power // 2] for order in TERMS[first - 1 :: 2]]
        total = polynomial([polynomial(row, skew * skew) for row in rows], step * step)
        return math.prod([step] * (first - 1), start=total * skew if first % 2 else total)

    return polynomial([coefficient(power) for power in range(len(TERMS) + 2)], z)
