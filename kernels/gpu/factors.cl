// What the gpu family's products share: they multiply vectors of four.

#define FACTOR_LANES 4
#include "contraction.cl"
#define Four FACTORS

// READ_FOUR is used only where the host has found the address aligned.
#if HALVES
#define READ_ONE(p) vload_half(0, (global const half *)(p))
#define READ_FOUR(p) vloada_half4(0, (global const half *)(p))
#else
#define READ_ONE(p) (*(p))
#define READ_FOUR(p) (*(global const Four *)(p))
#endif

#define LANE(four, i) ((i) == 0 ? (four).s0 : (i) == 1 ? (four).s1 : (i) == 2 ? (four).s2 : (four).s3)
#define ROW_OFFSET(axes, row) (NESTED_ROWS ? offset_in(axes, row) : (row) * (axes).outer_stride)

// What the epilogue gets of four sums: all of them, or one at a time.
#if WIDTH == 4
#define RESULT(four, i) (four)
#else
#define RESULT(four, i) LANE(four, i)
#endif
