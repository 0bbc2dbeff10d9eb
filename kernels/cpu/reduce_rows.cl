// Reduces each plane's rows and columns to one result. Where a plane is split over tasks, each
// writes a partial result, `part_stride` after the one before.

#include <accumulator>

// Short runs are totalled apart: that bounds rounding error, and lets their additions overlap.
#define RUN (32 * WIDTH)

KERNEL reduce(
#include <parameters>
    idx planes, idx rows, idx cols, idx task_planes, idx task_rows, idx task_cols,
    idx part_stride) {
#include "cpu/task.cl"
    const idx part = get_group_id(1) * get_num_groups(0) + get_group_id(0);
#include <start>
    for (idx plane = plane_start; plane < plane_stop; plane++) {
#include <plane>
        Lanes totals = no_lanes();
        for (idx row = row_start; row < row_stop; row++) {
#include <row>
            for (idx run_start = col_start; run_start < col_stop; run_start += RUN) {
                const idx run_stop = min(col_stop, run_start + RUN);
                Lanes run = no_lanes();
                for (idx col = run_start; col < run_stop; col += WIDTH) {
                    const int lanes = LANES_LEFT(run_stop - col);
#include <element>
                    run = combine_lanes(run, value);
                }
                totals = combine_lanes(totals, run);
            }
        }
        const Total total = fold(totals);
#include <finish>
    }
}
