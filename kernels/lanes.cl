// The built-in functions of vectors in which PoCL lets one lane disturb the others.

#if WIDTH == 16 || defined(CLANG_FOR_CPU)
// If any lane is 2^23 or more, or is not finite, all are reduced by a method that suits only those.
#define PERIODIC(name)                                                                             \
    INLINE VECTOR(float) name##_lanes_float(VECTOR(float) x) {                                     \
        const VECTOR(int) near = fabs(x) < 0x1p23f;                                                \
        const VECTOR(float) y = name(near ? x : 0.0f);                                             \
        if (all(near)) return y;                                                                   \
        return near ? y : name(x);                                                                 \
    }
#else
#define PERIODIC(name) INLINE VECTOR(float) name##_lanes_float(VECTOR(float) x) { return name(x); }
#endif
PERIODIC(sin)
PERIODIC(cos)
PERIODIC(tan)

// Only the cpu family has vectors of doubles.
#if WIDTH == 16 && defined(cl_khr_fp64)
// With AVX-512, a zero or a denormal spoils the other seven lanes. Four at a time are safe.
INLINE double16 pow_lanes_double(double16 x, double16 y) {
    return (double16)(pow(x.s0123, y.s0123), pow(x.s4567, y.s4567), pow(x.s89ab, y.s89ab),
                      pow(x.scdef, y.scdef));
}

// A quotient that overflows makes the vector form wrong in other lanes, or makes it never end.
INLINE double16 fmod_lanes_double(double16 x, double16 y) {
    double a[16], b[16];
    vstore16(x, 0, a);
    vstore16(y, 0, b);
    ROLLED for (int lane = 0; lane < 16; lane++) a[lane] = fmod(a[lane], b[lane]);
    return vload16(0, a);
}
#endif
