// Rows of the queries, keys and values, four elements at a time.

#define SUMS float4
#include "attention.cl"

#define LANE(four, i) ((i) == 0 ? (four).s0 : (i) == 1 ? (four).s1 : (i) == 2 ? (four).s2 : (four).s3)

// Elements `at` on of a row that has `length`, and then zeros. WHOLE says that every row is aligned
// and has whole fours.
INLINE float4 read_four(global const STORED *row, idx at, idx length) {
    PASTE(STORED, 4) x = 0;
    if (WHOLE && at < length) x = *(global const PASTE(STORED, 4) *)(row + at);
    if (!WHOLE && at < length) x.s0 = row[at];
    if (!WHOLE && at + 1 < length) x.s1 = row[at + 1];
    if (!WHOLE && at + 2 < length) x.s2 = row[at + 2];
    if (!WHOLE && at + 3 < length) x.s3 = row[at + 3];
    return (float4)(FROM_STORED(x.s0), FROM_STORED(x.s1), FROM_STORED(x.s2), FROM_STORED(x.s3));
}

INLINE void write_four(global STORED *row, idx at, idx length, float4 values) {
    const PASTE(STORED, 4) x = (PASTE(STORED, 4))(
        TO_STORED(values.s0), TO_STORED(values.s1), TO_STORED(values.s2), TO_STORED(values.s3));
    if (WHOLE && at < length) *(global PASTE(STORED, 4) *)(row + at) = x;
    if (!WHOLE && at < length) row[at] = x.s0;
    if (!WHOLE && at + 1 < length) row[at + 1] = x.s1;
    if (!WHOLE && at + 2 < length) row[at + 2] = x.s2;
    if (!WHOLE && at + 3 < length) row[at + 3] = x.s3;
}
