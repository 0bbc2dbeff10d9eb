// Reduces over rows. Neighbouring work-items take neighbouring columns, and a team of work-items
// shares each column, adding up in a tree. Dimension 1 of the grid splits the rows into parts.

#include <accumulator>

KERNEL reduce(
#include <parameters>
    idx rows, idx cols, idx row_vectors, idx part_rows, int team, idx first_part, idx start,
    idx vectors, idx part_stride) {
    local Lanes tree[GROUP];
    const int item = get_local_id(0), teams = GROUP / team, member = item / teams;
    const idx part = first_part + get_group_id(1), stop = min(rows, (part + 1) * part_rows);
#include <start>
    for (idx first = start + get_group_id(0) * teams; first < vectors;
         first += get_num_groups(0) * teams) {
        const idx vector = first + (item & (teams - 1)), plane = (uidx)vector / (uidx)row_vectors;
        const idx col = (vector - plane * row_vectors) * WIDTH;
        const int lanes = min(cols - col, (idx)WIDTH);
#include <plane>
        Lanes totals = no_lanes();
        if (vector < vectors) {
            for (idx row = part * part_rows + member; row < stop; row += team) {
#include <row>
#include <element>
                totals = combine_lanes(totals, value);
            }
        }
        tree[item] = totals;
        for (int step = team / 2; step > 0; step /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (member < step) tree[item] = combine_lanes(tree[item], tree[item + step * teams]);
        }
        if (member == 0 && vector < vectors) {
            const Lanes total = tree[item];
#include <finish>
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
