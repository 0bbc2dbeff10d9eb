// What the kernels for matrices share: their operands, dividing, and determinants.

#include "values.cl"

// An operand x has these among the sizes. Strides and offsets count its own elements.
#define OPERAND(x) global REAL *x, long x##_offset
#define STRIDES(x) idx x##_matrix, idx x##_row, idx x##_column
#define PLACE(x, i, j) (x + PARTS * (x##_offset + (matrix * x##_matrix + (i) * x##_row + (j) * x##_column)))
#define CHECK global int *status, idx message
#define REPORT() atomic_cmpxchg(status, 0, (int)message)

// What pivots are chosen by. It is within a factor of 1.5 of the modulus.
INLINE Part size_of(Value a) {
    return COMPLEX ? fabs(real_part(a)) + fabs(imaginary_part(a)) : fabs(real_part(a));
}

// A power of two that brings `size` near 1, and the exponent that it takes off.
#define BIAS (sizeof(REAL) == 4 ? 127 : 1023)
#define FRACTION_BITS (sizeof(REAL) == 4 ? 23 : 52)
INLINE Part taming(Part size, Part *exponent) {
    const VECTOR(BITS) stored = PASTE(as_, VECTOR(BITS))(size) >> FRACTION_BITS & (2 * BIAS + 1);
    // Oclgrind misreads a scalar bound beside a vector of integers.
    const VECTOR(BITS) bits = clamp(stored, (VECTOR(BITS))1, (VECTOR(BITS))(2 * BIAS - 1));
    *exponent += CONVERT(CONVERT(bits, int) - BIAS, REAL);
    return PASTE(as_, VECTOR(REAL))((2 * BIAS - bits) << FRACTION_BITS);
}

// A number over itself is exactly 1, so that equal rows cancel.
INLINE Value over(Value a, Value b) {
#if COMPLEX
    Part unused = 0;
    const Part by = taming(size_of(b), &unused);
    const Value tame = scaled(b, by), product = times(scaled(a, by), conjugate(tame));
    const Part square = plus_square(0, tame);
    const Value quotient = value_of(product.re / square, product.im / square);
    return CHOSEN((a.re == b.re) & (a.im == b.im) & (square > 0), FROM_REAL(1), quotient);
#else
    return a / b;
#endif
}

// The product is rounded on its own, so that proportional rows cancel as they do in LAPACK.
INLINE Value eliminated(Value old, Value multiplier, Value above) {
    return minus(old, times(multiplier, above));
}

// A long product keeps its exponent apart, so that only the result can overflow.
typedef struct { Value fraction; Part exponent; } Product;
#define NO_FACTORS ((Product){FROM_REAL(1), (Part)0})

INLINE void multiply_by(Product *product, Value factor) {
    factor = times(product->fraction, scaled(factor, taming(size_of(factor), &product->exponent)));
    product->fraction = scaled(factor, taming(size_of(factor), &product->exponent));
}

// The determinant goes to `first`. With `logarithm` its sign does, and the rest goes to `second`.
#define DETERMINANT_SIZES idx logarithm, idx first_matrix, idx second_matrix
#define WRITE_DETERMINANT(product, lanes)                                                          \
    write_determinant(product, logarithm, lanes, first + PARTS * (first_offset + matrix * first_matrix), \
                      first_matrix, second + second_offset + matrix * second_matrix, second_matrix)
INLINE void write_determinant(Product product, bool logarithm, int lanes, global REAL *first,
                              idx first_step, global REAL *second, idx second_step) {
    const Part re = real_part(product.fraction), im = imaginary_part(product.fraction);
    Value value;
    if (logarithm) {
        const Part size = COMPLEX ? sqrt(plus_square(0, product.fraction)) : fabs(re);
        WRITE_LANES(second, second_step, lanes, log(size) + product.exponent * LOG_OF_TWO);
        value = CHOSEN(size == 0, FROM_REAL(0), COMPLEX ? value_of(re / size, im / size) : FROM_REAL(1));
        if (!COMPLEX) value = value_of(re != re ? re : sign(re) + 0, im);
    } else {
        const VECTOR(int) exponent = CONVERT(product.exponent, int);
        value = value_of(ldexp(re, exponent) + 0, ldexp(im, exponent) + 0);
    }
    set_elements(first, first_step, lanes, value);
}
