// Rows of the queries, keys and values as vectors of floats, and arithmetic on those.

#define SUMS float16
#include "attention.cl"

#define DEPTH (VECTORS * 16)
#define VALUE_DEPTH (VALUE_VECTORS * 16)

// Vector j of a row that has `length` elements, and then zeros. WHOLE says that no row has those.
#define LANES_IN(j, length) (WHOLE ? 16 : (int)min((length) - 16 * (j), (idx)16))
#define READ_ROW(p, j, length) FROM_STORED(PASTE(load_, STORED)((p) + 16 * (j), 1, 0, LANES_IN(j, length)))
#define WRITE_ROW(p, j, length, value) \
    PASTE(store_, STORED)((p) + 16 * (j), 1, LANES_IN(j, length), TO_STORED(value))

INLINE float16 larger(float16 a, float16 b) { return a > b ? a : b; }

INLINE float largest(float16 x) {
    x = larger(x, x.s89abcdef01234567);
    x = larger(x, x.s45670123cdef89ab);
    x = larger(x, x.s23016745ab89efcd);
    return larger(x, x.s1032547698badcfe).s0;
}

INLINE float sum_of(float16 x) {
    const float8 eight = x.lo + x.hi;
    const float4 four = eight.lo + eight.hi;
    return (four.x + four.z) + (four.y + four.w);
}

// exp(x) for x up to 0, or NaN. It is several times as quick as a runtime's, which takes any x.
INLINE float16 shrinking(float16 x) {
    const float16 shifted = add_product(x, M_LOG2E_F, 0x1.8p23f), whole = shifted - 0x1.8p23f;
    const float16 rest = add_product(whole, -0x1.7f7d1cp-20f, add_product(whole, -0x1.62e4p-1f, x));
    float16 series = add_product(rest, 1.0f / 5040, 1.0f / 720);
    series = add_product(rest, add_product(rest, series, 1.0f / 120), 1.0f / 24);
    series = add_product(rest, add_product(rest, series, 1.0f / 6), 0.5f);
    series = add_product(rest, add_product(rest, series, 1.0f), 1.0f);
    return x < -87.0f ? 0.0f : series * as_float16((as_uint16(shifted) + 127) << 23);
}
