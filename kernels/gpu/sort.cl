// Sorts tiles of TILE elements in local memory, and then merges them in pairs. Work-items stride
// over a tile, so a group may have any size.

#include "order.cl"

#define EACH(i, count) for (int i = get_local_id(0); i < (count); i += GROUP)

// A bitonic network, made stable by comparing first positions on a tie. A tile holds one run of a
// long row, or several short rows; each has 2^`bits` slots. Every exchange puts the lesser element
// in the lower slot, so the unused slots at a run's end are simply left out.
KERNEL sort_runs(PASS_OPERANDS, idx length, idx descending, idx row_runs, int bits, idx first_run,
                 idx runs) {
    local Element elements[TILE];
    local ushort origins[TILE];
    const int slots = 1 << bits, tile_runs = TILE >> bits;
    for (idx first = first_run + get_group_id(0) * tile_runs; first < runs;
         first += get_num_groups(0) * tile_runs) {
        // Several runs share a tile only if each is a whole row.
        const idx at = first % row_runs * slots, start = first / row_runs * length + at;
        const int count = min(length - at, (idx)slots);
        const int used = min(runs - first, (idx)tile_runs) << bits;
        EACH(i, used) {
            const int within = i & (slots - 1);
            if (within < count)
                elements[i] = source[source_offset + start + (i >> bits) * length + within];
            origins[i] = within;
        }
        for (int size = 2; size <= slots; size *= 2) {
            for (int gap = size / 2; gap > 0; gap /= 2) {
                barrier(CLK_LOCAL_MEM_FENCE);
                EACH(pair, used / 2) {
                    const int low = 2 * pair - (pair & (gap - 1));
                    const int high = low ^ (2 * gap == size ? size - 1 : gap);
                    if ((high & (slots - 1)) < count) {
                        const Element a = elements[low], b = elements[high];
                        const ushort from_a = origins[low], from_b = origins[high];
                        if (from_a < from_b ? sorts_before(b, a, descending)
                                            : !sorts_before(a, b, descending)) {
                            elements[low] = b, elements[high] = a;
                            origins[low] = from_b, origins[high] = from_a;
                        }
                    }
                }
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH(i, used) {
            const int within = i & (slots - 1);
            if (within < count) {
                const idx to = start + (i >> bits) * length + within;
                target[target_offset + to] = elements[i];
                MOVE_POSITION(to, at + origins[i]);
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}

// A group makes one tile of a merge's results. It finds the stretch of each run that belongs
// there, and each element then counts those of the other stretch that go before it.
KERNEL merge_runs(PASS_OPERANDS, idx length, idx descending, idx run, idx row_tiles,
                  idx first_tile, idx tiles) {
    local Element elements[TILE];
    local ushort origins[TILE];
    local idx ends[2];
    for (idx tile = first_tile + get_group_id(0); tile < tiles; tile += get_num_groups(0)) {
        const idx at = tile % row_tiles * TILE, base = tile / row_tiles * length;
        global const Element *row = source + source_offset + base;
        const Pair pair = pair_around(at, run, length);
        const int count = min(length - at, (idx)TILE);
        EACH(end, 2)
            ends[end] = taken_from_first(row, pair, at - pair.start + end * count, descending);
        barrier(CLK_LOCAL_MEM_FENCE);
        // Slots below `split` hold row[first + slot], and the others row[second + slot].
        const int split = ends[1] - ends[0];
        const idx first = pair.start + ends[0], second = pair.first_length + at - ends[1];
        EACH(i, count) elements[i] = row[(i < split ? first : second) + i];
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH(i, count) {
            const Element own = elements[i];
            const bool in_first = i < split;
            int low = in_first ? split : 0, high = in_first ? count : split;
            while (low < high) {
                const int middle = (low + high) / 2;
                const Element other = elements[middle];
                if (in_first ? sorts_before(other, own, descending)
                             : !sorts_before(own, other, descending)) low = middle + 1;
                else high = middle;
            }
            origins[i + low - split] = i;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH(i, count) {
            const int from = origins[i];
            target[target_offset + base + at + i] = elements[from];
            MOVE_POSITION(base + at + i,
                          POSITION_AT(base + (from < split ? first : second) + from));
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
