// Packs the chosen elements of one segment for each task.

#include "compact.cl"

#define STRETCH 64
#define FEW 24
#define LISTED 512

// Bit j says whether mask[j] is true.
INLINE ulong bits_of(global const uchar *mask) {
    ulong bits = 0;
    UNROLLED for (int j = 0; j < STRETCH / 8; j++) {
        const char8 own = (vload8(j, mask) != (uchar8)0) & (char8)(1, 2, 4, 8, 16, 32, 64, -128);
        bits |= as_ulong(own) * 0x0101010101010101UL >> 56 << 8 * j;  // The sum of its bytes.
    }
    return bits;
}

KERNEL compact(COMPACT_PARAMETERS) {
    const idx segment = get_group_id(0), stop = min(length, (segment + 1) * segment_length);
    const idx end = stop == length ? kept : min(kept, (idx)ends[ends_offset + segment]);
    idx next = segment ? ends[ends_offset + segment - 1] : 0, i = segment * segment_length;
    mask += mask_offset, out += out_offset;
    // Sparse places are listed first, so that the cache misses of fetching them overlap.
    idx places[LISTED + STRETCH];
    int listed = 0;
    for (; i + STRETCH <= stop; i += STRETCH) {
        ulong bits = bits_of(mask + i);
        const bool dense = popcount(bits) > FEW && next + listed + STRETCH <= end;
        if (!dense)
            for (; bits; bits &= bits - 1) places[listed++] = i + popcount(~bits & (bits - 1));
        if (dense || listed >= LISTED || i + 2 * STRETCH > stop) {
            for (int j = 0; j < listed && next < end; j++)
                out[next++ * out_step] = VALUE_AT(places[j]);
            listed = 0;
        }
        if (dense) {
            // All are written, and the next overwrites one that was not chosen: nothing to guess.
            for (int j = 0; j < STRETCH; j++, bits >>= 1) {
                out[next * out_step] = VALUE_AT(i + j);
                next += bits & 1;
            }
        }
    }
    for (; i < stop && next < end; i++)
        if (mask[i]) out[next++ * out_step] = VALUE_AT(i);
}
