// A task counts one segment of one row. Digits are worked out for a batch at a time, which the
// compiler does with vectors, and a batch in which no key counts is passed over.

#include "select.cl"

#define BATCH 64
// Keys that do not count go to spare places. Those, and the two tables, keep a repeated digit
// from waiting for its own last count.
#define SPARE (RANKS * DIGITS)

KERNEL count_digits(COUNT_PARAMETERS) {
    uint own[2][SPARE + BATCH];
    FIND_SEGMENT
    for (int i = 0; i < SPARE + BATCH; i++) own[0][i] = own[1][i] = 0;
    for (idx at = start; at < stop; at += BATCH) {
        const int count = min(stop - at, (idx)BATCH);
        uint places[BATCH], any = 0;
        for (int i = 0; i < count; i++) {
            const Key key = ascending_key(source[at + i]), begins = key & mask;
            const uint wanted = (begins == first) | (begins == last);
            places[i] = wanted ? (begins != first) * DIGITS + DIGIT(key) : SPARE + i;
            any |= wanted;
        }
        if (any)
            for (int i = 0; i < count; i++) own[i & 1][places[i]]++;
    }
    for (int i = 0; i < tables * DIGITS; i++)
        if (own[0][i] + own[1][i]) atomic_add(counts + i, own[0][i] + own[1][i]);
}
