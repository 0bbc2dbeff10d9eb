// The transform of the RADIX points that start at `first` and lie `gap` apart, times the factors
// for point `j` of its block. An odd radix has the cosines and sines of its roots in CIRCLE.
{
    Value x[RADIX];
    UNROLLED for (int t = 0; t < RADIX; t++) x[t] = POINT(first + t * gap);
#if RADIX == 2
    two_points(x, x + 1);
    const Value y[] = {x[0], x[1]};
#elif RADIX == 4
    four_points(x, x + 1, x + 2, x + 3);
    const Value y[] = {x[0], x[2], x[1], x[3]};
#elif RADIX == 8
    UNROLLED for (int t = 0; t < 4; t++) two_points(x + t, x + t + 4);
    x[5] = scaled(plus(x[5], times_minus_i(x[5])), HALF_ROOT_TWO);
    x[6] = times_minus_i(x[6]);
    x[7] = scaled(minus(times_minus_i(x[7]), x[7]), HALF_ROOT_TWO);
    four_points(x, x + 1, x + 2, x + 3);
    four_points(x + 4, x + 5, x + 6, x + 7);
    const Value y[] = {x[0], x[4], x[2], x[6], x[1], x[5], x[3], x[7]};
#else
    // Points t and -t meet the same cosines, and opposite sines.
    const REAL circle[] = CIRCLE;
    Value y[RADIX];
    y[0] = x[0];
    UNROLLED for (int t = 1; t <= RADIX / 2; t++) {
        two_points(x + t, x + RADIX - t);
        y[0] = plus(y[0], x[t]);
    }
    UNROLLED for (int k = 1; k <= RADIX / 2; k++) {
        Value even = x[0], odd = FROM_REAL(-(REAL)0);
        UNROLLED for (int t = 1; t <= RADIX / 2; t++) {
            const REAL cosine = circle[k * t % RADIX * 2], sine = circle[k * t % RADIX * 2 + 1];
            even = value_of(even.re + cosine * x[t].re, even.im + cosine * x[t].im);
            odd = t == 1 ? scaled(x[RADIX - t], sine)
                         : value_of(odd.re + sine * x[RADIX - t].re, odd.im + sine * x[RADIX - t].im);
        }
        y[k] = plus(even, times_minus_i(odd));
        y[RADIX - k] = minus(even, times_minus_i(odd));
    }
#endif
    SET_POINT(first, y[0]);
    if (gap == 1) {
        UNROLLED for (int t = 1; t < RADIX; t++) SET_POINT(first + t, y[t]);
    } else {
        UNROLLED for (int t = 1; t < RADIX; t++)
            SET_POINT(first + t * gap, times(y[t], ROOT(roots + 2 * ((t - 1) * gap + j))));
    }
}
