// One element-wise expression over several sets of flat arrays. <select> points the parameters at
// the set that this task belongs to, and makes `task` count from that set's first.

KERNEL batch(
#include <parameters>
    idx cols, idx task_cols) {
    const idx plane = 0, row = 0;
    idx task = get_group_id(0);
#include <start>
#include <select>
#include <plane>
#include <row>
    const idx col_stop = min(cols, (task + 1) * task_cols);
    for (idx col = task * task_cols; col < col_stop; col += WIDTH) {
        const int lanes = min(col_stop - col, (idx)WIDTH);
#include <element>
    }
}
