// Running totals with a work-group for each segment of each lane. The group reads a tile in
// order, each work-item scans ITEMS neighbours in it, and then the items' totals are scanned.
// ITEMS is odd, which spreads the items over the banks of local memory.

#include "scan.cl"
#include "gpu/group_scan.cl"

#define TILE (GROUP * ITEMS)

KERNEL scan_rows(SCAN_PARAMETERS, idx segments, idx first, idx stop) {
    local Total tile[TILE], totals[GROUP];
    const int item = get_local_id(0);
    for (idx job = first + get_group_id(0); job < stop; job += get_num_groups(0)) {
        const idx lane = job / segments, segment = job % segments, count = COUNT(segment);
        global const Source *from = START(x, lane, segment);
        global Result *to = START(out, lane, segment);
        Total carry = CARRY(lane, segment);
        for (idx start = 0; start < count; start += TILE) {
            for (int i = item; i < TILE; i += GROUP)
                tile[i] = start + i < count ? total_of(from[(start + i) * x_step]) : IDENTITY;
            barrier(CLK_LOCAL_MEM_FENCE);
            Total own[ITEMS];
            own[0] = tile[item * ITEMS];
            UNROLLED for (int i = 1; i < ITEMS; i++)
                own[i] = combine(own[i - 1], tile[item * ITEMS + i]);
            scan_group(totals, own[ITEMS - 1]);
            const Total before = item ? combine(carry, totals[item - 1]) : carry;
            carry = combine(carry, totals[GROUP - 1]);
            UNROLLED for (int i = 0; i < ITEMS; i++)
                tile[item * ITEMS + i] = combine(before, own[i]);
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int i = item; i < TILE && start + i < count; i += GROUP)
                to[(start + i) * out_step] = result_of(tile[i]);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    }
}
