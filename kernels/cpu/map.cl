// Element-wise work in long runs of wide vectors. Names in angle brackets are generated code.

KERNEL map(
#include <parameters>
    idx planes, idx rows, idx cols, idx task_planes, idx task_rows, idx task_cols) {
#include "cpu/task.cl"
#include <start>
    for (idx plane = plane_start; plane < plane_stop; plane++) {
#include <plane>
        ROLLED for (idx row = row_start; row < row_stop; row++) {
#include <row>
            for (idx col = col_start; col < col_stop; col += WIDTH) {
                const int lanes = min(col_stop - col, (idx)WIDTH);
#include <element>
            }
        }
    }
}
