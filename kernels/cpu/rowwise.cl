// Softmax and its kin: a row is reduced several times and then mapped while it is in cache.

#include <accumulators>

KERNEL rowwise(
#include <parameters>
    idx rows, idx cols, idx task_rows) {
    const idx plane = 0, row_start = get_group_id(0) * task_rows;
#include <start>
#include <plane>
    ROLLED for (idx row = row_start; row < min(rows, row_start + task_rows); row++) {
#include <stages>
#include <row>
        for (idx col = 0; col < cols; col += WIDTH) {
            const int lanes = LANES_LEFT(cols - col);
#include <element>
        }
#include <finish>
    }
}
