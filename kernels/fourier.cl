// What the families' Fourier transforms share. A line of `length` complex points is transformed
// in place, by decimation in frequency, so that frequency k ends at `places[k]`.
//
// A real line has twice as many points, and is taken as one of (even, odd) pairs. Pairing two lines
// instead would let a large value or a NaN in one of them spoil the other.

#include "values.cl"

#define FORWARD 0
#define INVERSE 1
#define FROM_SIGNAL 2
#define TO_SIGNAL 3

// Strides count reals: `step` is from one point to the next, and `part` is between its two parts.
// The source has `given` reals, and then zeros. Lines lie along three axes: outer, middle, inner.
// If `whole` is not zero, frequency k is turned by k * twist / whole, where `twist` is a coordinate
// of its line. `steps` has three numbers for each pass and then `places`. `roots` has each pass's
// factors, and then those for real lines.
#define FOURIER_PARAMETERS                                                                          \
    global const REAL *source, long source_offset, global REAL *target, long target_offset,         \
        global const int *steps, global const REAL *roots, REAL scale, idx mode, idx length,        \
        idx passes, idx given, idx whole, idx middles, idx inners, idx source_step,                 \
        idx source_part, idx source_outer, idx source_middle, idx source_inner, idx target_step,    \
        idx target_part, idx target_outer, idx target_middle, idx target_inner, idx twist_outer,    \
        idx twist_middle, idx twist_inner
#define FOURIER_START                                                      \
    source += source_offset * (mode == FROM_SIGNAL ? 1 : 2);               \
    target += target_offset * (mode == TO_SIGNAL ? 1 : 2);                 \
    global const int *places = steps + 3 * passes;                         \
    global const REAL *half_roots = roots + 2 * length
#define START_OF(x, outer, middle, inner) \
    ((outer) * x##_outer + (middle) * x##_middle + (inner) * x##_inner)

#if WIDTH == 1
#define ROOT(p) value_of(ROOT_PAIR(p).x, ROOT_PAIR(p).y)
#define ROOT_PAIR(p) (*(global const PASTE(REAL, 2) *)(p))
#else
#define ROOT(p) value_of((Part)((p)[0]), (Part)((p)[1]))
#endif

INLINE Value times_minus_i(Value a) { return value_of(a.im, -a.re); }

// Frequency k of a real line, from frequencies k and -k of its pairs, times two. Given the
// conjugates of a real line's frequencies k and length - k, it undoes that, as a conjugate too.
INLINE Value untangled(Value here, Value mirror, Value root) {
    mirror = conjugate(mirror);
    return plus_product(plus(here, mirror), root, times_minus_i(minus(here, mirror)));
}

// exp(-2 pi i turns / whole). Quarter turns come off in integers, which may wrap round on the way.
INLINE Value root_of(VECTOR(uint) turns, uint whole) {
    const VECTOR(int) quarters = CONVERT(CONVERT(turns, REAL) * (4 / (REAL)whole) + (REAL)0.5f, int);
    const VECTOR(int) rest = CONVERT(4 * turns - CONVERT(quarters, uint) * whole, int);
    const Part angle = CONVERT(rest, REAL) * (QUARTER_TURN / whole), square = angle * angle;
    Part cosine = 1, sine = 1;
    UNROLLED for (int n = sizeof(REAL) == 4 ? 10 : 18; n > 0; n -= 2) {
        cosine = 1 - cosine * (square * (1 / (REAL)(n * (n - 1))));
        sine = 1 - sine * (square * (1 / (REAL)(n * (n + 1))));
    }
    const Value root = value_of(cosine, -sine * angle), next = times_minus_i(root);
    const Part odd = CONVERT(quarters & 1, REAL), sign = CONVERT(1 - (quarters & 2), REAL);
    return scaled(CHOSEN(odd > 0, next, root), sign);
}

INLINE void two_points(Value *a, Value *b) {
    const Value sum = plus(*a, *b);
    *b = minus(*a, *b);
    *a = sum;
}

// The results are in the order a, c, b, d.
INLINE void four_points(Value *a, Value *b, Value *c, Value *d) {
    two_points(a, c);
    two_points(b, d);
    *d = times_minus_i(*d);
    two_points(a, b);
    two_points(c, d);
}
