// Element-wise work in long runs of wide vectors. Names in angle brackets are generated code.

#ifdef STREAMING
// STREAMING is the output's row. Streamed stores must be aligned, so a short first vector gets there.
#define LANES_PAST_ALIGNMENT ((size_t)(STREAMING + col) / sizeof(*STREAMING) % WIDTH)
#define STEP_LANES min(col_stop - col, (idx)(WIDTH - LANES_PAST_ALIGNMENT))
#define STEP lanes
#else
#define STEP_LANES LANES_LEFT(col_stop - col)
#define STEP WIDTH
#endif

KERNEL map(
#include <parameters>
    idx planes, idx rows, idx cols, idx task_planes, idx task_rows, idx task_cols) {
#include "cpu/task.cl"
#include <start>
    for (idx plane = plane_start; plane < plane_stop; plane++) {
#include <plane>
        ROLLED for (idx row = row_start; row < row_stop; row++) {
#include <row>
            for (idx col = col_start; col < col_stop;) {
                const int lanes = STEP_LANES;
#include <element>
                col += STEP;
            }
        }
    }
}
