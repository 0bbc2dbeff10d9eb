// The position of the first extreme element, or the first NaN, of long contiguous rows. Carrying
// positions in every lane would cost more than reading the row, so a task finds just the block
// with the extreme in it, and then looks through that block again.
//
// The host defines ELEMENT, MASK (what comparing its vectors gives) and BEATS, which is > or <.

#define BLOCK (32 * WIDTH)
#define LOAD(p) NAMED(load)(p, 1, 0, WIDTH)
#define BETTER(a, b) ((a) BEATS (b) ? (a) : (b))

// The processor's own prefetching stops at the end of each page.
#ifdef NATIVE_VECTORS
#define FETCH_AHEAD(p) __builtin_prefetch((global const char *)(p) + 4096)
#else
#define FETCH_AHEAD(p) (void)0
#endif

// CPU runtimes' own `any` goes lane by lane.
INLINE bool any_lane(MASK mask) {
    const ulong2 halves = as_ulong2(CONVERT(mask, char));
    return halves.x | halves.y;
}

INLINE bool replaces(ELEMENT later, ELEMENT best) {
    return best == best && (later BEATS best || later != later);
}

INLINE idx search(global const ELEMENT *x, idx start, idx stop, idx best) {
    for (idx i = start; i < stop; i++)
        if (replaces(x[i], x[best])) best = i;
    return best;
}

KERNEL search_parts(global const ELEMENT *x, long x_offset, global long *found, long found_offset,
                    idx length, idx row_step, idx part_length) {
    const idx part = get_group_id(0), row = get_group_id(1);
    const idx stop = min(length, (part + 1) * part_length);
    x += x_offset + row * row_step;
    idx start = part * part_length, best_block = start;
    ELEMENT best = x[start];
    for (; start + BLOCK <= stop && best == best; start += BLOCK) {
        VECTOR(ELEMENT) even = (VECTOR(ELEMENT))best, odd = even;
        MASK nans = 0;
        UNROLLED for (int i = 0; i < BLOCK; i += 2 * WIDTH) {
            const VECTOR(ELEMENT) a = LOAD(x + start + i), b = LOAD(x + start + i + WIDTH);
            FETCH_AHEAD(x + start + i), FETCH_AHEAD(x + start + i + WIDTH);
            even = BETTER(a, even), odd = BETTER(b, odd);
            nans |= (a != a) | (b != b);
        }
        even = BETTER(even, odd);
        if (any_lane(nans)) {
            best = x[search(x, start, start + BLOCK, start)], best_block = start;
        } else if (any_lane(even BEATS (VECTOR(ELEMENT))best)) {
            even = BETTER(even, even.s89abcdef01234567);
            even = BETTER(even, even.s4567456745674567);
            best = BETTER(BETTER(even.s0, even.s1), BETTER(even.s2, even.s3)), best_block = start;
        }
    }
    idx position = search(x, best_block, min(stop, best_block + BLOCK), best_block);
    if (best == best) position = search(x, start, stop, position);
    found[found_offset + row * get_num_groups(0) + part] = position;
}

KERNEL join_parts(global const ELEMENT *x, long x_offset, global const long *found,
                  long found_offset, global long *out, long out_offset, idx row_step, idx parts) {
    const idx row = get_group_id(0);
    x += x_offset + row * row_step, found += found_offset + row * parts;
    long best = found[0];
    for (idx part = 1; part < parts; part++)
        if (replaces(x[found[part]], x[best])) best = found[part];
    out[out_offset + row] = best;
}
