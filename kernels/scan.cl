// What both families' scans share. There are `lanes` lanes of `length` elements, numbered along an
// outer and an inner axis. A lane is cut into segments that are scanned at the same time: `carries`
// has a row for each segment after the first, with the lanes' totals up to there.
//
// The host defines the types Source, Total and Result, with total_of, result_of, combine and
// IDENTITY. IN_ORDER says that a segment must not be regrouped: it goes on from its carry.

#define SCAN_PARAMETERS                                                                            \
    global const Source *x, long x_offset, global const Total *carries, long carries_offset,       \
        global Result *out, long out_offset, idx lanes, idx inner, idx length, idx segment_length, \
        idx x_outer, idx x_inner, idx x_step, idx out_outer, idx out_inner, idx out_step

// Where a lane's segment starts in `x` or `out`.
#define START(array, lane, segment)                                                                \
    (array + array##_offset + (lane) / inner * array##_outer + (lane) % inner * array##_inner +   \
     (segment) * segment_length * array##_step)
#define COUNT(segment) min(segment_length, length - (segment) * segment_length)
#define CARRY(lane, segment)                                                                       \
    ((segment) ? carries[carries_offset + ((segment) - 1) * lanes + (lane)] : IDENTITY)

// Totalling this many apart from the carry keeps small terms from being rounded away.
#define BLOCK 1024

INLINE void scan_in_turn(global const Source *x, idx x_step, global Result *out, idx out_step,
                         idx count, Total carry, bool is_first) {
#if IN_ORDER
    Total total = is_first ? total_of(x[0]) : combine(carry, total_of(x[0]));
    out[0] = result_of(total);
    for (idx i = 1; i < count; i++) {
        total = combine(total, total_of(x[i * x_step]));
        out[i * out_step] = result_of(total);
    }
#else
    for (idx start = 0; start < count; start += BLOCK) {
        const idx stop = min(count, start + BLOCK);
        Total total = IDENTITY;
        for (idx i = start; i < stop; i++) {
            total = combine(total, total_of(x[i * x_step]));
            out[i * out_step] = result_of(combine(carry, total));
        }
        carry = combine(carry, total);
    }
#endif
}
