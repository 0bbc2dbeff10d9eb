// A work-group counts one segment of one row in local memory.

#include "select.cl"

KERNEL count_digits(COUNT_PARAMETERS) {
    local uint own[RANKS * DIGITS];
    FIND_SEGMENT
    for (int i = get_local_id(0); i < tables * DIGITS; i += GROUP) own[i] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (idx i = start + get_local_id(0); i < stop; i += GROUP) {
        const Key key = ascending_key(source[i]), begins = key & mask;
        if (begins == first || begins == last)
            atomic_inc(own + (begins != first) * DIGITS + DIGIT(key));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_local_id(0); i < tables * DIGITS; i += GROUP)
        if (own[i]) atomic_add(counts + i, own[i]);
}
