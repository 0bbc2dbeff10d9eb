// Arithmetic on WIDTH lanes of numbers, whose parts are REAL. If COMPLEX, each has two.

#pragma OPENCL FP_CONTRACT ON

typedef VECTOR(REAL) Part;

#if COMPLEX
#define PARTS 2
typedef struct { Part re, im; } Value;
INLINE Value value_of(Part re, Part im) { return (Value){re, im}; }
INLINE Part real_part(Value a) { return a.re; }
INLINE Part imaginary_part(Value a) { return a.im; }
INLINE Value plus(Value a, Value b) { return value_of(a.re + b.re, a.im + b.im); }
INLINE Value minus(Value a, Value b) { return value_of(a.re - b.re, a.im - b.im); }
INLINE Value scaled(Value a, Part by) { return value_of(a.re * by, a.im * by); }
INLINE Value conjugate(Value a) { return value_of(a.re, -a.im); }
INLINE Value times(Value a, Value b) {
    return value_of(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}
INLINE Value plus_product(Value sum, Value a, Value b) {
    return value_of(sum.re + a.re * b.re - a.im * b.im, sum.im + a.re * b.im + a.im * b.re);
}
INLINE Value minus_product(Value sum, Value a, Value b) {
    return value_of(sum.re - a.re * b.re + a.im * b.im, sum.im - a.re * b.im - a.im * b.re);
}
INLINE Part plus_square(Part sum, Value a) { return sum + a.re * a.re + a.im * a.im; }
#else
#define PARTS 1
typedef Part Value;
INLINE Value value_of(Part re, Part im) { return re; }
INLINE Part real_part(Value a) { return a; }
INLINE Part imaginary_part(Value a) { return (Part)0; }
INLINE Value plus(Value a, Value b) { return a + b; }
INLINE Value minus(Value a, Value b) { return a - b; }
INLINE Value scaled(Value a, Part by) { return a * by; }
INLINE Value conjugate(Value a) { return a; }
INLINE Value times(Value a, Value b) { return a * b; }
INLINE Value plus_product(Value sum, Value a, Value b) { return sum + a * b; }
INLINE Value minus_product(Value sum, Value a, Value b) { return sum - a * b; }
INLINE Part plus_square(Part sum, Value a) { return sum + a * a; }
#endif

#define FROM_REAL(re) value_of((Part)(re), (Part)0)
#define CHOSEN(test, a, b) \
    value_of((test) ? real_part(a) : real_part(b), (test) ? imaginary_part(a) : imaginary_part(b))

#if WIDTH == 1
#define FIRST_LANE(x) (x)
#define ANY(test) (test)
#define READ_LANES(p, stride, lanes) (*(p))
#define WRITE_LANES(p, stride, lanes, x) (*(p) = (x))
#else
#define FIRST_LANE(x) (x).s0
#define ANY(test) any(test)
#define READ_LANES(p, stride, lanes) PASTE(load_, REAL)(p, stride, 0, lanes)
#define WRITE_LANES(p, stride, lanes, x) PASTE(store_, REAL)(p, stride, lanes, x)
#endif
#define LANE_NUMBERS CONVERT(LANES, REAL)

// The element at p, in every lane.
INLINE Value element(global const REAL *p) { return value_of((Part)(p[0]), (Part)(p[PARTS - 1])); }

// Elements that lie `stride` apart, one in each lane.
INLINE Value elements(global const REAL *p, idx stride, int lanes) {
    const Part re = READ_LANES(p, PARTS * stride, lanes);
    return value_of(re, COMPLEX ? READ_LANES(p + 1, 2 * stride, lanes) : re);
}

INLINE void set_elements(global REAL *p, idx stride, int lanes, Value value) {
    WRITE_LANES(p, PARTS * stride, lanes, real_part(value));
    if (COMPLEX) WRITE_LANES(p + 1, 2 * stride, lanes, imaginary_part(value));
}
