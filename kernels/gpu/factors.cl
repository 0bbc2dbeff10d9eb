// What the gpu family's products share: they multiply vectors of four.

#define FACTOR_LANES 4
#include "contraction.cl"
#include "factors.cl"
#define Four FACTORS

#define A_ONE(at) a_value(A_ORIGIN[at], 0)
#define B_ONE(at) SCALED(b_value(*B_ADDRESS(0, at), RUN_OF(at)), 0, at)

// Four neighbours in one access, only where the host has found the address aligned.
#define STORED_FOUR(X, address) (*(global const PASTE(X##_STORED, 4) *)(address))
#define EACH(value) (Four)(value(x.s0, run), value(x.s1, run), value(x.s2, run), value(x.s3, run))
INLINE Four a_four(PASTE(A_STORED, 4) x, int run) { return EACH(a_value); }
INLINE Four b_four(PASTE(B_STORED, 4) x, int run) { return EACH(b_value); }
#define A_FOUR(at) a_four(STORED_FOUR(A, A_ORIGIN + (at)), 0)
#define B_LEVELS(line, at) b_four(STORED_FOUR(B, B_ADDRESS(line, at)), RUN_OF(at))
#define B_FOUR(at) SCALED(B_LEVELS(0, at), 0, at)

#define LANE(four, i) ((i) == 0 ? (four).s0 : (i) == 1 ? (four).s1 : (i) == 2 ? (four).s2 : (four).s3)
#define ROW_OFFSET(axes, row) (NESTED_ROWS ? offset_in(axes, row) : (row) * (axes).outer_stride)

// What the epilogue gets of four sums: all of them, or one at a time.
#if WIDTH == 4
#define RESULT(four, i) (four)
#else
#define RESULT(four, i) LANE(four, i)
#endif
