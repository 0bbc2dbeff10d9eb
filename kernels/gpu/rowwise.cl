// Softmax and its kin: a team of work-items reduces a row several times, and then maps it.

#include <accumulators>

KERNEL rowwise(
#include <parameters>
    idx start, idx rows, idx cols, int team) {
#include <trees>
    const int item = get_local_id(0), member = item & (team - 1), teams = GROUP / team;
    const idx plane = 0;
#include <start>
#include <plane>
    for (idx first = start + get_group_id(0) * teams; first < rows;
         first += get_num_groups(0) * teams) {
        // A team past the end repeats the last row, so that it reaches every barrier.
        const idx row = min(first + item / team, rows - 1);
#include <stages>
        if (first + item / team < rows) {
#include <row>
            for (idx col = member * WIDTH; col < cols; col += team * WIDTH) {
                const int lanes = min(cols - col, (idx)WIDTH);
#include <element>
            }
            if (member == 0) {
#include <finish>
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
