// NumPy's integer division, power and divisors for ELEMENT. C leaves x / 0 and MIN / -1 undefined.

#define IS_MINUS_ONE(x) ((ELEMENT)-1 < 0 && (x) == (ELEMENT)-1)

INLINE ELEMENT NAMED(floor_divide)(ELEMENT a, ELEMENT b) {
    if (b == 0) return 0;
    if (IS_MINUS_ONE(b)) return (ELEMENT)(0 - (ulong)a);
    ELEMENT quotient = a / b;
    return quotient - (a % b != 0 && (a < 0) != (b < 0));
}

INLINE ELEMENT NAMED(remainder)(ELEMENT a, ELEMENT b) {
    if (b == 0 || IS_MINUS_ONE(b)) return 0;
    ELEMENT rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

INLINE ELEMENT NAMED(reciprocal)(ELEMENT a) { return a == 1 || IS_MINUS_ONE(a) ? a : 0; }

// NumPy raises for a negative exponent. A kernel cannot, so it truncates the exact result.
INLINE ELEMENT NAMED(pow)(ELEMENT base, ELEMENT exponent) {
    if (exponent < 0) return exponent & 1 ? NAMED(reciprocal)(base) : NAMED(reciprocal)(base) != 0;
    ulong result = 1, square = base;
    for (ulong left = exponent; left; left >>= 1, square *= square)
        if (left & 1) result *= square;
    return (ELEMENT)result;
}

// On the absolute values, which always fit the unsigned type. It is never narrowed on the way to
// a division, since Mesa's llvmpipe crashes on that.
#if ELEMENT_BYTES == 8
#define MAGNITUDE ulong
#else
#define MAGNITUDE uint
#endif
INLINE MAGNITUDE NAMED(common_divisor)(ELEMENT a, ELEMENT b) {
    MAGNITUDE larger = abs(a), rest = abs(b), next;
    for (; rest; larger = rest, rest = next) next = larger % rest;
    return larger;
}

INLINE ELEMENT NAMED(gcd)(ELEMENT a, ELEMENT b) { return (ELEMENT)NAMED(common_divisor)(a, b); }

INLINE ELEMENT NAMED(lcm)(ELEMENT a, ELEMENT b) {
    return (ELEMENT)(abs(a) / max(NAMED(common_divisor)(a, b), (MAGNITUDE)1) * abs(b));
}

#undef MAGNITUDE
#undef IS_MINUS_ONE
