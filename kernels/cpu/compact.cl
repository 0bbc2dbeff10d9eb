// Packs the chosen elements of one segment for each task.

#include "compact.cl"

#define STRETCH 32

KERNEL compact(COMPACT_PARAMETERS) {
    const idx segment = get_group_id(0), stop = min(length, (segment + 1) * segment_length);
    const idx end = stop == length ? kept : min(kept, (idx)ends[ends_offset + segment]);
    idx next = segment ? ends[ends_offset + segment - 1] : 0, i = segment * segment_length;
    mask += mask_offset, out += out_offset;
    // Every element is written, and the next overwrites one that was not chosen: there is no branch
    // to guess. Stopping at `end` keeps those writes out of the following segment's results.
    for (; i + STRETCH <= stop && next + STRETCH <= end; i += STRETCH) {
        uchar any_chosen = 0;
        for (int j = 0; j < STRETCH; j++) any_chosen |= mask[i + j];
        if (!any_chosen) continue;
        UNROLLED for (int j = 0; j < STRETCH; j++) {
            const idx chosen = mask[i + j] != 0;
            out[next * out_step] = VALUE_AT(i + j);
            next += chosen;
        }
    }
    for (; i < stop && next < end; i++)
        if (mask[i]) out[next++ * out_step] = VALUE_AT(i);
}
