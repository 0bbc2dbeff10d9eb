// Fourier transforms in local memory. A work-group has 2^line_bits lines, and a work-item keeps to
// one of them while it reads, one while it computes and one while it writes.

#include "fourier.cl"

typedef PASTE(REAL, 2) Pair;

// Points a power of two apart would otherwise share a bank.
#define CELL(at) data[cell_of(line * length + (at))]
#define POINT(at) from_pair(CELL(at))
#define SET_POINT(at, value) CELL(at) = to_pair(value)
#define EACH_BUTTERFLY                                                                \
    for (int butterfly = member, block, j, first;                                     \
         block = quotient(butterfly, gap, magic), j = butterfly - block * gap,        \
             first = block * (RADIX * gap) + j, first < length;                       \
         butterfly += team)
// Neighbouring work-items take neighbouring points, or with `across` neighbouring lines.
#define TAKE_LINE(across)                                                        \
    line = (across) ? item & ((1 << line_bits) - 1) : item >> team_bits;         \
    member = (across) ? item >> line_bits : item & (team - 1)
#define FIND_LINE                                                                \
    const idx flat = first_line + (get_group_id(0) << line_bits) + line;         \
    const idx above = quotient(flat, inners, inner_magic), inner = flat - above * inners; \
    const idx outer = quotient(above, middles, middle_magic), middle = above - outer * middles

INLINE uint cell_of(uint at) { return at ^ ((at >> 4 ^ at >> 8) & 15); }
INLINE Value from_pair(Pair pair) { return value_of(pair.x, pair.y); }
INLINE Pair to_pair(Value value) { return (Pair)(value.re, value.im); }

// Only a real line's pairs may be out of alignment, or apart.
#define READ_PAIR(p) (mode == FROM_SIGNAL ? (Pair)((p)[0], (p)[source_part]) : *(global const Pair *)(p))

KERNEL fourier(FOURIER_PARAMETERS, idx line_bits, idx reads_across, idx writes_across,
               idx inner_magic, idx middle_magic, idx first_line, idx stop_line) {
    local Pair data[CAPACITY];
    FOURIER_START;
    const int item = get_local_id(0), team = GROUP >> line_bits, team_bits = 31 - clz(team);
    // Conjugating on the way in and out makes the transform the inverse one.
    const REAL sign = mode == INVERSE || mode == TO_SIGNAL ? -1 : 1;
    int line, member;
    {
        TAKE_LINE(reads_across);
        FIND_LINE;
        const int reals = flat < stop_line ? given : 0;
        source += flat < stop_line ? START_OF(source, outer, middle, inner) : 0;
        if (mode == TO_SIGNAL) {
            for (int k = member; k < length; k += team) {
                Pair a = 0, b = 0;
                if (2 * k < reals) a = *(global const Pair *)(source + k * source_step);
                if (2 * (length - k) < reals) b = *(global const Pair *)(source + (length - k) * source_step);
                SET_POINT(k, untangled(value_of(a.x, k ? -a.y : 0), value_of(b.x, k ? -b.y : 0),
                                       ROOT(half_roots + 2 * k)));
            }
        } else {
            for (int k = member; k < length; k += team) {
                Pair pair = 0;
                if (2 * k + 1 < reals) pair = READ_PAIR(source + k * source_step);
                else if (2 * k < reals) pair.x = source[k * source_step];
                CELL(k) = (Pair)(pair.x, sign * pair.y);
            }
        }
    }
    TAKE_LINE(false);
    for (int pass = 0; pass < passes; pass++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        const int radix = steps[3 * pass], gap = steps[3 * pass + 1], magic = steps[3 * pass + 2];
        switch (radix) {
#include <radices>
        }
        roots += 2 * (radix - 1) * gap;
    }
    // The target may be the source.
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

    TAKE_LINE(writes_across);
    FIND_LINE;
    const int results = flat >= stop_line ? 0 : mode == FROM_SIGNAL ? length + 1 : length;
    const uint twist = START_OF(twist, outer, middle, inner);
    target += flat < stop_line ? START_OF(target, outer, middle, inner) : 0;
    for (int k = member; k < results; k += team) {
        Value value = POINT(places[k]);
        if (mode == FROM_SIGNAL)
            value = untangled(value, POINT(places[length - k]), ROOT(half_roots + 2 * k));
        if (whole) value = times(value, root_of(twist * k, whole));
        const Pair pair = (Pair)(value.re * scale, value.im * (sign * scale));
        if (mode == TO_SIGNAL) target[k * target_step] = pair.x, target[k * target_step + target_part] = pair.y;
        else *(global Pair *)(target + k * target_step) = pair;
    }
}
