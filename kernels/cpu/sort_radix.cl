// Sorts long rows a byte at a time, lowest first. A task has one part of one row: it counts its
// digits, and the next kernel moves its elements behind those of the parts before it.

#include "order.cl"

#define DIGITS 256
#define DIGIT(element) (uchar)(key_of(element, descending) >> shift)

// Digits are worked out for a batch at a time, which the compiler does with vectors.
#define BATCH 512

KERNEL count_digits(global const Element *source, long source_offset, global long *counts,
                    long counts_offset, idx length, idx descending, idx part_length, idx shift) {
    const idx part = get_group_id(0), row = get_group_id(1);
    const idx stop = min(length, (part + 1) * part_length);
    source += source_offset + row * length;
    // Two tables, so that a repeated digit does not wait for its own last count.
    idx own[2][DIGITS];
    for (int digit = 0; digit < DIGITS; digit++) own[0][digit] = own[1][digit] = 0;
    for (idx start = part * part_length; start < stop; start += BATCH) {
        const int count = min(stop - start, (idx)BATCH);
        uchar digits[BATCH];
        for (int i = 0; i < count; i++) digits[i] = DIGIT(source[start + i]);
        for (int i = 0; i < count; i++) own[i & 1][digits[i]]++;
    }
    counts += counts_offset + (row * get_num_groups(0) + part) * DIGITS;
    for (int digit = 0; digit < DIGITS; digit++) counts[digit] = own[0][digit] + own[1][digit];
}

KERNEL move_by_digit(global const long *counts, long counts_offset, PASS_OPERANDS, idx length,
                     idx descending, idx part_length, idx shift) {
    const idx part = get_group_id(0), parts = get_num_groups(0), row = get_group_id(1);
    const idx base = row * length, stop = min(length, (part + 1) * part_length);
    counts += counts_offset + row * parts * DIGITS;
    source += source_offset + base;
    target += target_offset;
    idx next[DIGITS], place = base;
    for (int digit = 0; digit < DIGITS; digit++) {
        for (idx other = 0; other < parts; other++) {
            if (other == part) next[digit] = place;
            place += counts[other * DIGITS + digit];
        }
    }
    for (idx start = part * part_length; start < stop; start += BATCH) {
        const int count = min(stop - start, (idx)BATCH);
        uchar digits[BATCH];
        for (int i = 0; i < count; i++) digits[i] = DIGIT(source[start + i]);
        for (int i = 0; i < count; i++) {
            const idx to = next[digits[i]]++;
            target[to] = source[start + i];
            MOVE_POSITION(to, shift ? POSITION_AT(base + start + i) : start + i);
        }
    }
}
