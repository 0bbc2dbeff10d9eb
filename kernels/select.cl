// Finds the elements at RANKS places of each row's sorted order, without sorting. Each pass counts
// the next digit of the keys that begin as the answer does, and so learns that digit of the answer.

#include "order.cl"

#define DIGITS (1 << DIGIT_BITS)

// The parameters of each family's `count_digits`. For each row and rank, `found` has the answer's
// key so far and its rank among the keys that begin so, and `counts` has DIGITS zeros. The digit
// starts at bit `shift`, and the known part at bit `known`.
#define COUNT_PARAMETERS                                                                        \
    global const Element *source, long source_offset, global const ulong *found,                \
        long found_offset, global uint *counts, long counts_offset, idx length, idx shift,      \
        idx known, idx segment_length, idx segments, idx first_job

// Ranks whose keys begin alike share the first one's counts.
#define FIND_SEGMENT                                                                            \
    const idx job = first_job + get_group_id(0), row = job / segments;                          \
    const idx start = job % segments * segment_length, stop = min(length, start + segment_length); \
    const Key mask = known < KEY_BITS ? LAST_KEY << known : 0;                                  \
    const Key first = mask ? found[found_offset + 2 * RANKS * row] : 0;                         \
    const Key last = mask ? found[found_offset + 2 * RANKS * (row + 1) - 2] : 0;                \
    const int tables = first == last ? 1 : RANKS;                                               \
    source += source_offset + row * length;                                                     \
    counts += counts_offset + row * RANKS * DIGITS;
#define DIGIT(key) (uint)((Key)((key) & ~mask) >> shift)

#define SCANNED uint
#define SCAN_STEP(a, b) ((a) + (b))
#include "gpu/group_scan.cl"

// A work-group has one rank of one row. The last pass also writes the answer.
KERNEL choose_digit(global const uint *counts, long counts_offset, global const ulong *found,
                    long found_offset, global ulong *better, long better_offset,
                    global Element *out, long out_offset, idx shift, idx known, idx first_rank,
                    idx last_rank) {
    local uint totals[GROUP];
    const idx job = get_group_id(0), which = job % RANKS, item = get_local_id(0);
    const bool begun = known < KEY_BITS;
    found += found_offset + 2 * job;
    const ulong key = begun ? found[0] : 0, rank = begun ? found[1] : which ? last_rank : first_rank;
    const bool shares = !begun || key == found[-2 * which];
    counts += counts_offset + (shares ? job - which : job) * DIGITS;
    const int start = item * (DIGITS / GROUP), stop = start + DIGITS / GROUP;
    uint sum = 0;
    for (int digit = start; digit < stop; digit++) sum += counts[digit];
    scan_group(totals, sum);
    ulong before = totals[item] - sum;
    for (int digit = start; digit < stop; before += counts[digit++]) {
        if (rank < before || rank >= before + counts[digit]) continue;
        better[better_offset + 2 * job] = key | (ulong)digit << shift;
        better[better_offset + 2 * job + 1] = rank - before;
        if (shift == 0) out[out_offset + job] = element_of(key | digit, 0);
    }
}
