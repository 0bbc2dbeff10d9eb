// What the gpu family's products share: they multiply vectors of four.

#define FACTOR_LANES 4
#include "contraction.cl"
#include "factors.cl"
#define Four FACTORS

#define A_ONE(at) a_value(A_ORIGIN[at])
#define B_ONE(at) b_value(*B_ADDRESS(0, at) B_RUN_AT(0, at))

// Four neighbours in one access, only where the host has found the address aligned.
#define STORED_FOUR(X, address) (*(global const PASTE(X##_STORED, 4) *)(address))
INLINE Four a_four(PASTE(A_STORED, 4) x) {
    return (Four)(a_value(x.s0), a_value(x.s1), a_value(x.s2), a_value(x.s3));
}
#define A_FOUR(at) a_four(STORED_FOUR(A, A_ORIGIN + (at)))

#if CODED
#define OF_RUN(...) __VA_ARGS__
#else
#define OF_RUN(...)
#endif
INLINE Four b_four(PASTE(B_STORED, 4) x OF_RUN(, SCALE_STORED scale, int run)) {
#define OF_LANE(lane) b_value(x.lane OF_RUN(, scale, run))
    return (Four)(OF_LANE(s0), OF_LANE(s1), OF_LANE(s2), OF_LANE(s3));
}
#define B_FOUR_IN(line, at) b_four(STORED_FOUR(B, B_ADDRESS(line, at)) B_RUN_AT(line, at))
#define B_FOUR(at) B_FOUR_IN(0, at)

#define LANE(four, i) ((i) == 0 ? (four).s0 : (i) == 1 ? (four).s1 : (i) == 2 ? (four).s2 : (four).s3)
#define ROW_OFFSET(axes, row) (NESTED_ROWS ? offset_in(axes, row) : (row) * (axes).outer_stride)

// What the epilogue gets of four sums: all of them, or one at a time.
#if WIDTH == 4
#define RESULT(four, i) (four)
#else
#define RESULT(four, i) LANE(four, i)
#endif
