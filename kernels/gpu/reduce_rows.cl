// Reduces each plane's rows and columns to one result. A team of neighbouring work-items shares
// a plane, and adds up in a tree. Dimension 1 of the grid splits planes into parts.

#include <accumulator>

KERNEL reduce(
#include <parameters>
    idx cols, idx row_vectors, idx vectors, idx part_vectors, int team, idx first_part, idx start,
    idx planes, idx part_stride) {
    local Total tree[GROUP];
    const int item = get_local_id(0), member = item & (team - 1), teams = GROUP / team;
    const idx part = first_part + get_group_id(1), stop = min(vectors, (part + 1) * part_vectors);
#include <start>
    for (idx first = start + get_group_id(0) * teams; first < planes;
         first += get_num_groups(0) * teams) {
        const idx plane = first + item / team;
#include <plane>
        Lanes totals = no_lanes();
        if (plane < planes) {
            for (idx vector = part * part_vectors + member; vector < stop; vector += team) {
                const idx row = ONE_ROW ? 0 : (uidx)vector / (uidx)row_vectors;
                const idx col = (vector - row * row_vectors) * WIDTH;
                const int lanes = min(cols - col, (idx)WIDTH);
#include <row>
#include <element>
                totals = combine_lanes(totals, value);
            }
        }
        tree[item] = fold(totals);
        for (int step = team / 2; step > 0; step /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (member < step) tree[item] = combine(tree[item], tree[item + step]);
        }
        if (member == 0 && plane < planes) {
            const Total total = tree[item];
#include <finish>
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
