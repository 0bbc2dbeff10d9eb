// Running products of floats, in parallel. Taken in order, a product that overflows stays infinite
// and one that underflows stays zero, so a stretch of factors is more than its product: it also has
// the sizes of incoming product that would do either on the way. Such summaries can be regrouped.

#include "scan.cl"

// Its product is `fraction` * 2^`power`. An incoming product of size up to `low` ends as 0, and one
// from `high` on as inf.
typedef PASTE(REAL, 4) Stretch;
#define fraction s0
#define low s1
#define high s2
#define power s3

#define NO_FACTORS ((Stretch)(0.5f, 0, INFINITY, 1))
#define IS_ORDINARY(x) ((x) != 0 && isfinite(x))
#define FAR_POWER (Total)4096  // Past this `low` and `high` have met, and decide everything.

// Factors whose running product has this end, and whose size keeps within `least` and `most`.
INLINE Stretch stretch_of(Total product, Total least, Total most) {
    if (!IS_ORDINARY(product)) return (Stretch)(product, 0, INFINITY, 0);
    const int exponent = ilogb(product) + 1, down = ilogb(least), up = ilogb(most);
    return (Stretch)(ldexp(product, -exponent), ldexp(1 / ldexp(least, -down), ZERO_EXPONENT - down),
                     ldexp(1 / ldexp(most, -up), INFINITE_EXPONENT - up), exponent);
}

INLINE Stretch join(Stretch a, Stretch b) {
    Stretch both = (Stretch)(a.fraction * b.fraction, a.low, a.high, a.power + b.power);
    if (IS_ORDINARY(a.fraction)) {
        const Total back = 0.5f / fabs(a.fraction);  // At most 1, so it cannot overflow.
        both.low = fmin(fmax(ldexp(b.low * back, 1 - (int)a.power), a.low), a.high);
        both.high = fmin(fmax(ldexp(b.high * back, 1 - (int)a.power), a.low), a.high);
    }
    if (fabs(both.fraction) < 0.5f) both.fraction *= 2, both.power -= 1;
    both.power = clamp(both.power, -FAR_POWER, FAR_POWER);
    return both;
}

// What a product is after a stretch.
INLINE Total after(Total product, Stretch stretch) {
    const Total size = fabs(product);
    if (!IS_ORDINARY(product)) return product * stretch.fraction;
    if (size <= stretch.low) return product * 0 * stretch.fraction;
    if (size >= stretch.high) return product * INFINITY * stretch.fraction;
    const int exponent = ilogb(product);
    return ldexp(ldexp(product, -exponent) * stretch.fraction, exponent + (int)stretch.power);
}

// Factors are multiplied plainly for as long as that is safe.
#define SUMMARISE(total, factor_at_i, count)                                                    \
    {                                                                                           \
        Total product = 1, least = 1, most = 1;                                                 \
        for (idx i = 0; i < (count); i++) {                                                     \
            const Total factor = factor_at_i, size = fabs(product * factor);                    \
            if (size > 0x1p-60f && size < 0x1p60f) {                                            \
                product *= factor, least = fmin(least, size), most = fmax(most, size);          \
            } else {                                                                            \
                total = join(total, stretch_of(product, least, most));                          \
                total = join(total, stretch_of(factor, fabs(factor), fabs(factor)));            \
                product = least = most = 1;                                                     \
            }                                                                                   \
        }                                                                                       \
        total = join(total, stretch_of(product, least, most));                                  \
    }

#define SCANNED Stretch
#define SCAN_STEP join
#include "gpu/group_scan.cl"

// Leaves in `before[i]` the stretch of the work-items before i, and in `before[GROUP]` that of all.
// The first has a place too, because at a branch after the scan PoCL sends every item the same way.
INLINE void scan_stretches(local Stretch *before, Stretch own) {
    if (get_local_id(0) == 0) before[0] = NO_FACTORS;
    scan_group(before + 1, own);
}

// In the two kernels that SUMMARISES is about, `out` then has a Stretch for each lane and segment.
#define SUMMARY(lane, segment) ((global Stretch *)(out + out_offset))[(lane) * segments + (segment)]

// A work-item for each segment, for lanes that lie side by side.
KERNEL summarise_lanes(SCAN_PARAMETERS, idx segments, idx first, idx stop) {
    for (idx job = first + get_global_id(0); job < stop; job += get_global_size(0)) {
        const idx lane = job % lanes, segment = job / lanes;
        global const Source *from = START(x, lane, segment);
        Stretch total = NO_FACTORS;
        SUMMARISE(total, total_of(from[i * x_step]), COUNT(segment))
        SUMMARY(lane, segment) = total;
    }
}

// A work-group for each segment, as in gpu/scan_rows.cl.
#define TILE (GROUP * ITEMS)
KERNEL multiply_rows(SCAN_PARAMETERS, idx segments, idx first, idx stop) {
    local Total tile[TILE];
    local Stretch before[GROUP + 1];
    const int item = get_local_id(0);
    for (idx job = first + get_group_id(0); job < stop; job += get_num_groups(0)) {
        const idx lane = job / segments, segment = job % segments, count = COUNT(segment);
        global const Source *from = START(x, lane, segment);
        Stretch whole = NO_FACTORS;
        Total carry = SUMMARISES ? 1 : CARRY(lane, segment);
        for (idx start = 0; start < count; start += TILE) {
            UNROLLED for (int i = 0; i < TILE; i += GROUP)
                tile[i + item] =
                    start + i + item < count ? total_of(from[(start + i + item) * x_step]) : 1;
            barrier(CLK_LOCAL_MEM_FENCE);
            local Total *own = tile + item * ITEMS;
            Stretch total = NO_FACTORS;
            SUMMARISE(total, own[i], ITEMS)
            scan_stretches(before, total);
#if SUMMARISES
            whole = join(whole, before[GROUP]);
#else
            Total product = after(carry, before[item]);
            carry = after(carry, before[GROUP]);
            UNROLLED for (int i = 0; i < ITEMS; i++) own[i] = product *= own[i];
            barrier(CLK_LOCAL_MEM_FENCE);
            global Result *to = START(out, lane, segment);
            for (int i = item; i < TILE && start + i < count; i += GROUP)
                to[(start + i) * out_step] = result_of(tile[i]);
#endif
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        if (SUMMARISES && item == 0) SUMMARY(lane, segment) = whole;
    }
}

// From the summaries to each lane's product at the end of each segment. A group has a lane.
KERNEL carry_products(global const Result *out, long out_offset, global Total *carries,
                      long carries_offset, idx lanes, idx segments) {
    local Stretch before[GROUP + 1];
    const idx item = get_local_id(0), each = (segments + GROUP - 1) / GROUP;
    const idx start = item * each, stop = min(start + each, segments);
    for (idx lane = get_group_id(0); lane < lanes; lane += get_num_groups(0)) {
        Stretch total = NO_FACTORS;
        for (idx i = start; i < stop; i++) total = join(total, SUMMARY(lane, i));
        scan_stretches(before, total);
        Total product = after(1, before[item]);
        for (idx i = start; i < stop; i++)
            carries[carries_offset + i * lanes + lane] = product = after(product, SUMMARY(lane, i));
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
