// Reduces over rows, with a lane for each column, reading memory in order. Where the rows are
// split over tasks, each writes a partial result, `part_stride` after the one before.

#include <accumulator>

KERNEL reduce(
#include <parameters>
    idx planes, idx rows, idx cols, idx task_planes, idx task_rows, idx task_cols,
    idx part_stride) {
#include "cpu/task.cl"
    const idx part = get_group_id(1);
    Lanes totals[TASK_VECTORS];
#include <start>
    for (idx plane = plane_start; plane < plane_stop; plane++) {
#include <plane>
        ROLLED for (int i = 0; i * WIDTH < col_stop - col_start; i++) totals[i] = no_lanes();
        // A band of rows is totalled in registers, so `totals` is touched once for all of them.
        ROLLED for (idx band = row_start; band < row_stop; band += BAND) {
            const idx band_stop = min(band + BAND, row_stop);
            Lanes *slot = totals;
            for (idx col = col_start; col < col_stop; col += WIDTH, slot++) {
                const int lanes = LANES_LEFT(col_stop - col);
                Lanes run = no_lanes();
                for (idx row = band; row < band_stop; row++) {
#include <row>
#include <element>
                    run = combine_lanes(run, value);
                }
                *slot = combine_lanes(*slot, run);
            }
        }
        ROLLED for (idx col = col_start; col < col_stop; col += WIDTH) {
            const int lanes = LANES_LEFT(col_stop - col);
            const Lanes total = totals[(col - col_start) / WIDTH];
#include <finish>
        }
    }
}
