// Complex functions whose parts have the float type ELEMENT. Infinities, NaN and signed zeros
// follow the array API standard, and NumPy where the standard is silent.

#define R ELEMENT
#define C PASTE(c, ELEMENT)
#define NAME(name) PASTE(name##_c, ELEMENT)
#if ELEMENT_BYTES == 8
#define LN2 M_LN2
#define LN10 M_LN10
#define HALF_PI M_PI_2
#define FAR 0x1p400
#define SHIFT 0x1p700
#else
#define LN2 M_LN2_F
#define LN10 M_LN10_F
#define HALF_PI M_PI_2_F
#define FAR 0x1p40f
#define SHIFT 0x1p90f
#endif

static inline C NAMED(complex)(R re, R im) { return (C)(re, im); }

// Tests and ordering. Complex numbers sort by real part, then imaginary part, as in NumPy.

static inline int NAME(isnan)(C z) { return isnan(z.x) || isnan(z.y); }
static inline int NAME(isinf)(C z) { return isinf(z.x) || isinf(z.y); }
static inline int NAME(isfinite)(C z) { return isfinite(z.x) && isfinite(z.y); }
static inline int NAME(equal)(C a, C b) { return a.x == b.x && a.y == b.y; }
static inline int NAME(not_equal)(C a, C b) { return a.x != b.x || a.y != b.y; }

static inline int NAME(less)(C a, C b) {
    return (a.x < b.x && !isnan(a.y) && !isnan(b.y)) || (a.x == b.x && a.y < b.y);
}

static inline int NAME(less_equal)(C a, C b) { return NAME(less)(a, b) || NAME(equal)(a, b); }
static inline C NAME(maximum)(C a, C b) { return NAME(isnan)(a) || NAME(less_equal)(b, a) ? a : b; }
static inline C NAME(minimum)(C a, C b) { return NAME(isnan)(a) || NAME(less_equal)(a, b) ? a : b; }

// Arithmetic

static inline C NAME(multiply)(C a, C b) {
    return (C)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

// Scaled by the divisor's larger part, so that its square cannot overflow.
static inline C NAME(divide)(C a, C b) {
    if (b.x == 0 && b.y == 0) return a / fabs(b.x);
    if (fabs(b.x) >= fabs(b.y)) {
        R ratio = b.y / b.x;
        return (C)(a.x + a.y * ratio, a.y - a.x * ratio) / (b.x + b.y * ratio);
    }
    R ratio = b.x / b.y;
    return (C)(a.x * ratio + a.y, a.y * ratio - a.x) / (b.y + b.x * ratio);
}

static inline C NAME(reciprocal)(C z) {
    if (fabs(z.y) <= fabs(z.x)) {
        R ratio = z.y / z.x;
        return (C)((R)1, -ratio) / (z.x + z.y * ratio);
    }
    R ratio = z.x / z.y;
    return (C)(ratio, (R)-1) / (z.x * ratio + z.y);
}

// Scaled by a power of two, so that no square overflows or underflows. Unlike hypot, it has no
// call or branch, and so a CPU's compiler can give it vectors.
INLINE R NAME(abs)(C z) {
    const R x = fabs(z.x), y = fabs(z.y), large = x > y ? x : y;
    const R scale = large > FAR ? 1 / SHIFT : large < 1 / FAR ? SHIFT : (R)1;
    const R back = large > FAR ? SHIFT : large < 1 / FAR ? 1 / SHIFT : (R)1;
    const R size = sqrt((x * scale) * (x * scale) + (y * scale) * (y * scale)) * back;
    return (x == (R)INFINITY) | (y == (R)INFINITY) ? (R)INFINITY : size;
}

static inline C NAME(sign)(C z) {
    if (NAME(isnan)(z) || (isinf(z.x) && isinf(z.y))) return (C)((R)NAN, (R)NAN);
    if (isinf(z.x)) return (C)(copysign((R)1, z.x), (R)0);
    if (isinf(z.y)) return (C)((R)0, copysign((R)1, z.y));
    if (z.x == 0 && z.y == 0) return (C)((R)0, (R)0);
    z /= fmax(fabs(z.x), fabs(z.y));
    return z / hypot(z.x, z.y);
}

// Roots, exponentials and logarithms

static inline C NAME(sqrt)(C z) {
    if (isinf(z.y)) return (C)((R)INFINITY, z.y);
    if (isinf(z.x)) {
        R small = isnan(z.y) ? z.y : (R)0;
        return z.x > 0 ? (C)(z.x, copysign(small, z.y)) : (C)(small, copysign(z.x, z.y));
    }
    if (NAME(isnan)(z)) return (C)((R)NAN, (R)NAN);
    if (z.x == 0 && z.y == 0) return (C)((R)0, z.y);
    R scale = fmax(fabs(z.x), fabs(z.y)) > 1 ? (R)0.25f : (R)4;
    R large = sqrt((fabs(z.x) * scale + hypot(z.x * scale, z.y * scale)) / 2) / sqrt(scale);
    R small = fabs(z.y) / large / 2;
    return z.x >= 0 ? (C)(large, copysign(small, z.y)) : (C)(small, copysign(large, z.y));
}

// exp(x) * factor, which can be finite when exp(x) alone is not.
static inline C NAME(times_exp)(C factor, R x) {
    if (!(x > 80)) return factor * exp(x);
    R quarter = exp(x / 4);
    return factor * quarter * quarter * quarter * quarter;
}

static inline C NAME(exp)(C z) {
    if (z.y == 0) return (C)(exp(z.x), z.y);
    if (isinf(z.x) && !isfinite(z.y)) return z.x < 0 ? (C)((R)0, (R)0) : (C)(z.x, (R)NAN);
    return NAME(times_exp)((C)(cos(z.y), sin(z.y)), z.x);
}

static inline C NAME(exp2)(C z) { return z.y == 0 ? (C)(exp2(z.x), z.y) : NAME(exp)(z * LN2); }

static inline C NAME(expm1)(C z) {
    if (z.y == 0) return (C)(expm1(z.x) + (R)0, z.y);
    if (!(fabs(z.x) < 1)) return NAME(exp)(z) - (C)((R)1, (R)0);
    R half_sine = sin(z.y / 2);
    return (C)(expm1(z.x) * cos(z.y) - 2 * half_sine * half_sine, exp(z.x) * sin(z.y));
}

// log(abs(z)), without overflow and without losing digits near the unit circle.
static inline R NAME(log_abs)(C z) {
    if (NAME(isinf)(z)) return (R)INFINITY;
    if (NAME(isnan)(z)) return (R)NAN;
    R large = fmax(fabs(z.x), fabs(z.y)), small = fmin(fabs(z.x), fabs(z.y));
    if (large > (R)0.5f && large < 2) return log1p((large - 1) * (large + 1) + small * small) / 2;
    R ratio = large == 0 ? (R)0 : small / large;
    return log(large) + log1p(ratio * ratio) / 2;
}

static inline C NAME(log)(C z) { return (C)(NAME(log_abs)(z), atan2(z.y, z.x)); }
static inline C NAME(log2)(C z) { return NAME(log)(z) / LN2; }
static inline C NAME(log10)(C z) { return NAME(log)(z) / LN10; }

static inline C NAME(log1p)(C z) {
    if (fabs(z.x) < (R)0.5f && fabs(z.y) < (R)0.5f)
        return (C)(log1p(z.x * (2 + z.x) + z.y * z.y) / 2, atan2(z.y, 1 + z.x));
    return NAME(log)((C)(1 + z.x, z.y));
}

// As in NumPy, small whole powers are products, so that they are exact where they can be.
static inline C NAME(pow)(C a, C b) {
    C one = (C)((R)1, (R)0);
    if (b.x == 0 && b.y == 0) return one;
    if (a.x == 0 && a.y == 0) return b.x > 0 ? (C)((R)0, (R)0) : (C)((R)NAN, (R)NAN);
    if (b.y != 0 || b.x != trunc(b.x) || fabs(b.x) >= 100)
        return NAME(exp)(NAME(multiply)(b, NAME(log)(a)));
    int left = (int)fabs(b.x);
    for (; !(left & 1); left >>= 1) a = NAME(multiply)(a, a);
    C product = a;
    while (left >>= 1) {
        a = NAME(multiply)(a, a);
        if (left & 1) product = NAME(multiply)(product, a);
    }
    return b.x < 0 ? NAME(divide)(one, product) : product;
}

// Hyperbolic functions. The circular ones are these, turned by a right angle.

static inline C NAME(times_i)(C z) { return (C)(-z.y, z.x); }
static inline C NAME(over_i)(C z) { return (C)(z.y, -z.x); }

static inline C NAME(sinh)(C z) {
    if (z.y == 0) return (C)(sinh(z.x), z.y);
    if (!isfinite(z.y)) return (C)(z.x == 0 || isinf(z.x) ? z.x : (R)NAN, (R)NAN);
    if (fabs(z.x) > 40)
        return NAME(times_exp)((C)(copysign((R)1, z.x) * cos(z.y), sin(z.y)) / 2, fabs(z.x));
    return (C)(sinh(z.x) * cos(z.y), cosh(z.x) * sin(z.y));
}

static inline C NAME(cosh)(C z) {
    if (z.y == 0) return (C)(cosh(z.x), copysign((R)1, z.x) * z.y);
    if (!isfinite(z.y)) return (C)(isinf(z.x) ? (R)INFINITY : (R)NAN, z.x == 0 ? (R)0 : (R)NAN);
    if (fabs(z.x) > 40)
        return NAME(times_exp)((C)(cos(z.y), copysign((R)1, z.x) * sin(z.y)) / 2, fabs(z.x));
    return (C)(cosh(z.x) * cos(z.y), sinh(z.x) * sin(z.y));
}

static inline C NAME(tanh)(C z) {
    if (isinf(z.x)) return (C)(copysign((R)1, z.x), copysign((R)0, z.y));
    if (isnan(z.x)) return (C)(z.x, z.y == 0 ? z.y : z.x);
    if (!isfinite(z.y)) return (C)(z.x == 0 ? z.x : (R)NAN, (R)NAN);
    R sine = sin(z.y), cosine = cos(z.y);
    if (fabs(z.x) > 20) return (C)(copysign((R)1, z.x), 4 * sine * cosine * exp(-2 * fabs(z.x)));
    R rise = sinh(z.x);
    return (C)(rise * cosh(z.x), sine * cosine) / (rise * rise + cosine * cosine);
}

static inline C NAME(sin)(C z) { return NAME(over_i)(NAME(sinh)(NAME(times_i)(z))); }
static inline C NAME(cos)(C z) { return NAME(cosh)(NAME(times_i)(z)); }
static inline C NAME(tan)(C z) { return NAME(over_i)(NAME(tanh)(NAME(times_i)(z))); }

// Inverses. Products of square roots keep the side of a branch cut that a signed zero names;
// far from the origin, where those would overflow, each is a logarithm to within rounding.

static inline int NAME(is_far)(C z) { return fmax(fabs(z.x), fabs(z.y)) > (R)1e9f; }

static inline C NAME(acos)(C z) {
    if (NAME(isnan)(z))
        return (C)(z.x == 0 ? HALF_PI : (R)NAN, NAME(isinf)(z) ? copysign((R)INFINITY, -z.y) : NAN);
    if (NAME(is_far)(z))
        return (C)(atan2(fabs(z.y), z.x), copysign(NAME(log_abs)(z) + LN2, -z.y));
    C below = NAME(sqrt)((C)(1 - z.x, -z.y)), above = NAME(sqrt)((C)(1 + z.x, z.y));
    R height = asinh(above.x * below.y - above.y * below.x);
    return (C)(2 * atan2(below.x, above.x), copysign(height, -z.y));
}

static inline C NAME(acosh)(C z) {
    C angle = NAME(acos)(z);
    return (C)(fabs(angle.y), copysign(angle.x, z.y));
}

static inline C NAME(asinh)(C z) {
    if (NAME(isnan)(z))
        return (C)(NAME(isinf)(z) ? copysign((R)INFINITY, z.x) : (R)NAN, z.y == 0 ? z.y : (R)NAN);
    if (NAME(is_far)(z)) return (C)(copysign(NAME(log_abs)(z) + LN2, z.x), atan2(z.y, fabs(z.x)));
    C up = NAME(sqrt)((C)(1 + z.y, -z.x)), down = NAME(sqrt)((C)(1 - z.y, z.x));
    R width = asinh(up.x * down.y - down.x * up.y);
    return (C)(copysign(width, z.x), atan2(z.y, up.x * down.x - up.y * down.y));
}

static inline C NAME(atanh)(C z) {
    if (NAME(isinf)(z)) return (C)(copysign((R)0, z.x), isnan(z.y) ? z.y : copysign(HALF_PI, z.y));
    if (NAME(isnan)(z)) return (C)(z.x == 0 ? z.x : (R)NAN, (R)NAN);
    if (NAME(is_far)(z)) {
        C inverse = NAME(reciprocal)(z / 2) / 2;
        return (C)(inverse.x, copysign(HALF_PI, z.y) + inverse.y);
    }
    R x = fabs(z.x), y = z.y;
    R width = x == 1 && fabs(y) < (R)1e-9f ? (LN2 - log(fabs(y))) / 2
                                           : log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4;
    return (C)(copysign(width, z.x), atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2);
}

static inline C NAME(asin)(C z) { return NAME(over_i)(NAME(asinh)(NAME(times_i)(z))); }
static inline C NAME(atan)(C z) { return NAME(over_i)(NAME(atanh)(NAME(times_i)(z))); }

#undef R
#undef C
#undef NAME
#undef LN2
#undef LN10
#undef HALF_PI
#undef FAR
#undef SHIFT
