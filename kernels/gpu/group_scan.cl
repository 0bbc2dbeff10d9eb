// Leaves in `totals[i]` the combination of work-items 0 to i's values. The whole group must call
// it, and must pass a barrier before calling it again.
#ifndef SCANNED
#define SCANNED Total
#define SCAN_STEP combine
#endif

INLINE void scan_group(local SCANNED *totals, SCANNED value) {
    const int item = get_local_id(0);
    totals[item] = value;
    for (int gap = 1; gap < GROUP; gap *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item >= gap) value = SCAN_STEP(totals[item - gap], value);
        barrier(CLK_LOCAL_MEM_FENCE);
        totals[item] = value;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
