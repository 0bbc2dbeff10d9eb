// Sorts long rows a byte at a time, lowest first. A work-group has one segment of one row. It counts
// its digits, a scan of those counts follows, and then it moves its elements tile by tile. A tile
// is first sorted by the digit in local memory, so that it is written in runs.

#include "order.cl"

#define SCANNED uint
#define SCAN_STEP(a, b) ((a) + (b))
#include "gpu/group_scan.cl"

#define DIGITS 256
#define DIGIT(element) (uchar)(key_of(element, descending) >> shift)
#define TILE (GROUP * ITEMS)  // ITEMS is odd, which spreads the items over the banks.
#define EACH(i, count) for (int i = get_local_id(0); i < (count); i += GROUP)
#define SIZES idx length, idx descending, idx shift, idx segment_length, idx segments, idx first_job
#define FIND_SEGMENT                                                                            \
    const idx job = first_job + get_group_id(0), row = job / segments, segment = job % segments; \
    const idx start = segment * segment_length, stop = min(length, start + segment_length);     \
    source += source_offset + row * length;                                                     \
    counts += counts_offset + row * DIGITS * segments;

KERNEL count_digits(global const Element *source, long source_offset, global uint *counts,
                    long counts_offset, SIZES) {
    local uint own[DIGITS];
    FIND_SEGMENT
    EACH(digit, DIGITS) own[digit] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (idx i = start + get_local_id(0); i < stop; i += GROUP) atomic_inc(own + DIGIT(source[i]));
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(digit, DIGITS) counts[digit * segments + segment] = own[digit];
}

// `counts` now has running totals along each digit's segments.
KERNEL move_by_digit(global const uint *counts, long counts_offset, PASS_OPERANDS, SIZES) {
    local Element elements[TILE];
    local ushort origins[POSITIONS ? TILE : 1];
    // A count for each work-item and value of half a digit. Values 8 to 15 have the high 16 bits.
    local uint4 counters[2 * GROUP];
    local uint totals[GROUP], next[DIGITS];
    local uint *counter = (local uint *)counters + get_local_id(0);
    const int item = get_local_id(0), share = DIGITS / GROUP;
    FIND_SEGMENT

    uint sum = 0;
    for (int i = 0; i < share; i++) sum += counts[(item * share + i + 1) * segments - 1];
    scan_group(totals, sum);
    sum = totals[item] - sum;
    for (int digit = item * share; digit < (item + 1) * share; digit++) {
        next[digit] = sum + (segment ? counts[digit * segments + segment - 1] : 0);
        sum += counts[(digit + 1) * segments - 1];
    }

    for (idx at = start; at < stop; at += TILE) {
        const int count = min(stop - at, (idx)TILE);
        UNROLLED for (int i = 0; i < TILE; i += GROUP)
            if (i + item < count) elements[i + item] = source[at + i + item];
        ROLLED for (int bits = 0; bits < 8; bits += 4) {
            barrier(CLK_LOCAL_MEM_FENCE);
            Element own[ITEMS];
            uint notes[ITEMS];  // Where it came from, its rank among the item's own, and its value.
            UNROLLED for (int i = 0; i < 8; i++) counter[i * GROUP] = 0;
            UNROLLED for (int i = 0; i < ITEMS; i++) {
                const int slot = item * ITEMS + i;
                if (slot >= count) continue;
                own[i] = elements[slot];
                const uint value = DIGIT(own[i]) >> bits & 15, side = value / 8 * 16;
                const uint before = counter[value % 8 * GROUP];
                counter[value % 8 * GROUP] = before + (1 << side);
                notes[i] = (before >> side & 15) << 4 | value;
                if (POSITIONS) notes[i] |= (bits ? origins[slot] : slot) << 8;
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            const uint4 low = counters[2 * item], high = counters[2 * item + 1];
            const uint4 pairs = (uint4)(low.even, high.even) + (uint4)(low.odd, high.odd);
            const uint eight = pairs.x + pairs.y + pairs.z + pairs.w;
            scan_group(totals, eight);
            const uint base = totals[item] - eight + (totals[GROUP - 1] << 16);
            const uint4 even = base + (uint4)(0, pairs.x, pairs.x + pairs.y, eight - pairs.w);
            counters[2 * item] = (uint4)(even.x, even.x + low.x, even.y, even.y + low.z);
            counters[2 * item + 1] = (uint4)(even.z, even.z + high.x, even.w, even.w + high.z);
            barrier(CLK_LOCAL_MEM_FENCE);
            UNROLLED for (int i = 0; i < ITEMS; i++) {
                if (item * ITEMS + i >= count) continue;
                const uint note = notes[i];
                const uint to =
                    (counter[note % 8 * GROUP] >> (note & 8) * 2 & 0xffff) + (note >> 4 & 15);
                elements[to] = own[i];
                if (POSITIONS) origins[to] = note >> 8;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        // While a run is written, its digit's `next` is less the run's first slot.
        uint notes[ITEMS];
        UNROLLED for (int i = 0; i < ITEMS; i++) {
            const int slot = i * GROUP + item;
            if (slot >= count) continue;
            const uint digit = DIGIT(elements[slot]);
            if (slot == 0 || DIGIT(elements[slot - 1]) != digit) next[digit] -= slot;
            notes[i] = digit | (slot + 1 == count || DIGIT(elements[slot + 1]) != digit) << 8;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLLED for (int i = 0; i < ITEMS; i++) {
            const int slot = i * GROUP + item;
            if (slot >= count) continue;
            const idx to = row * length + (idx)(next[notes[i] & 255] + slot);
            target[target_offset + to] = elements[slot];
            MOVE_POSITION(to, shift ? POSITION_AT(row * length + at + origins[slot])
                                    : at + origins[slot]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLLED for (int i = 0; i < ITEMS; i++) {
            const int slot = i * GROUP + item;
            if (slot < count && notes[i] >> 8) next[notes[i] & 255] += slot + 1;
        }
    }
}
