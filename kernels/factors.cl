// Reading a factor. `a_value` and `b_value` are each an expression of what is stored, such as the
// widening of a 16-bit float, so no factor is ever converted in memory.

#include <factors>

// An element of B is named by two offsets, which add up. If CODED, they are offsets in the matrix
// that the codes stand for, and `line` is a multiple of 32. That matrix has blocks of two runs of
// 16, and the codes and the scales each have RUNS by LANES elements for a block.
#if CODED
#define IN_BLOCKS(at, runs, lanes) (((at) >> (6 - (runs))) * (lanes) + ((at) & ((lanes) - 1)))
#define CODE_AT(at) IN_BLOCKS(at, CODE_RUNS, 16)
#define SCALE_AT(at) IN_BLOCKS(at, SCALE_RUNS, 1)
#define B_ADDRESS(line, at) (B_ORIGIN + (CODE_AT(line) + CODE_AT(at)))
#define B_SCALE(line, at) scale_value((q0 + r0)[SCALE_AT(line) + SCALE_AT(at)], 0)
#define SCALED(levels, line, at) ((levels) * B_SCALE(line, at))
#else
#define B_ADDRESS(line, at) (B_ORIGIN + ((line) + (at)))
#define SCALED(levels, line, at) (levels)
#endif
#define RUN_OF(at) ((at) >> 4 & 1)
