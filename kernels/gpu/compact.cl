// Packs the chosen elements of one segment for each work-group. The group lists a tile's chosen
// places in local memory, so that its writes are to neighbouring elements.

#include "compact.cl"

typedef int Total;
INLINE Total combine(Total a, Total b) { return a + b; }
#include "gpu/group_scan.cl"

#define TILE (GROUP * ITEMS)

KERNEL compact(COMPACT_PARAMETERS) {
    local Total totals[GROUP];
    local ushort places[TILE];
    const int item = get_local_id(0);
    const idx segment = get_group_id(0), stop = min(length, (segment + 1) * segment_length);
    idx next = segment ? ends[ends_offset + segment - 1] : 0;
    for (idx start = segment * segment_length; start < stop; start += TILE) {
        const idx own = start + item * ITEMS;
        uint chosen = 0;
        UNROLLED for (int i = 0; i < ITEMS; i++)
            if (own + i < stop && mask[mask_offset + own + i]) chosen |= 1u << i;
        scan_group(totals, popcount(chosen));
        const int count = totals[GROUP - 1];
        int slot = totals[item] - popcount(chosen);
        UNROLLED for (int i = 0; i < ITEMS; i++)
            if (chosen >> i & 1) places[slot++] = item * ITEMS + i;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = item; i < count && next + i < kept; i += GROUP)
            out[out_offset + (next + i) * out_step] = VALUE_AT(start + places[i]);
        next += count;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
