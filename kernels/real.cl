// Python's floor division and remainder for the float type ELEMENT.

INLINE ELEMENT NAMED(remainder)(ELEMENT a, ELEMENT b) {
    ELEMENT rest = fmod(a, b);
    if (rest == 0) return copysign((ELEMENT)0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

INLINE ELEMENT NAMED(floor_divide)(ELEMENT a, ELEMENT b) {
    if (b == 0) return a / b;
    // floor(a / b) would be wrong where the quotient rounds up to a whole number.
    ELEMENT rest = fmod(a, b);
    ELEMENT quotient = (a - rest) / b;
    if (rest != 0 && (rest < 0) != (b < 0)) quotient -= 1;
    return quotient == 0 ? copysign((ELEMENT)0, a / b) : rint(quotient);
}
