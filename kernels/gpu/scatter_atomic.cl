// Scatters with repeated indices, by integer atomics, whose result does not depend on their order.
//
// Each value becomes WORDS 32-bit words, lowest first, which are added to its place with carries,
// or of which the MAXIMUM is kept. What the words are is one of:
//     INTEGERS  the value itself
//     ENTRIES   one more than its entry's number, to find the last
//     SCALES    a float's exponent field, at least 1; but 0 for -0, which adds nothing
//     FIXED     a float in fixed point, on which the largest at its place has `room` bits to spare
// With BINS, a work-group first gathers its own in local memory.

#include "scatter.cl"

#define MAXIMUM (ENTRIES || SCALES)

#if SCALES || FIXED
#if FRACTION_BITS == 52
#define BITS_OF(value) as_ulong(total_of(value))
#define SPECIAL 2047u
#else
#define BITS_OF(value) (ulong)as_uint(total_of(value))
#define SPECIAL 255u
#endif
#define HIDDEN_BIT (1UL << FRACTION_BITS)
#define SIGN_BIT ((SPECIAL + 1) * HIDDEN_BIT)
#define FIELD(bits) (uint)((bits) >> FRACTION_BITS & SPECIAL)
#define AT_LEAST_ONE(field) ((field) + ((field) == 0))
#endif

// Up to 128 bits, in two's complement.
typedef struct { ulong low, high; } Wide;

INLINE Wide negated(Wide x) { return (Wide){-x.low, ~x.high + (x.low == 0)}; }

INLINE Wide merged(Wide a, Wide b) {
    if (MAXIMUM) return (uint)a.low > (uint)b.low ? a : b;
    return (Wide){a.low + b.low, a.high + b.high + (a.low + b.low < a.low)};
}

#if FIXED
// Where there is an infinity or a NaN, two words count those that are not negative, and not positive.
INLINE Wide fixed_point(ulong bits, uint scale, int room) {
    const uint field = FIELD(bits);
    const ulong fraction = bits & (HIDDEN_BIT - 1), size = fraction | (field ? HIDDEN_BIT : 0);
    const bool negative = bits & SIGN_BIT;
    if (scale == SPECIAL)
        return (Wide){field != SPECIAL ? 0 : fraction ? 1UL << 32 | 1 : 1UL << 32 * negative, 0};
    const int shift = room - (int)(scale - AT_LEAST_ONE(field));
    Wide x = {0, 0};
    if (shift > 0) x = (Wide){size << shift, size >> 1 >> (63 - shift)};
    else if (shift > -63) x.low = ((2 * size >> -shift) + 1) / 2;
    return negative ? negated(x) : x;
}
#endif

#define WORD_OF(x, w) (uint)(((w) < 2 ? (x).low : (x).high) >> (w) % 2 * 32)
#define DEPOSIT(words, x)                                                                       \
    {                                                                                           \
        ulong part = (uint)(x).low;                                                             \
        if (MAXIMUM) atomic_max(words, (uint)part);                                             \
        else UNROLLED for (int w = 0; w < WORDS; w++) {                                         \
            if ((uint)part) part += atomic_add((words) + w, (uint)part);                        \
            part = (part >> 32) + WORD_OF(x, w + 1);                                            \
        }                                                                                       \
    }
#define WORD_AT(words, w) (w < WORDS ? (ulong)(words)[w % WORDS] << w % 2 * 32 : 0)
#define FROM_WORDS(words)                                                                       \
    ((Wide){WORD_AT(words, 0) | WORD_AT(words, 1), WORD_AT(words, 2) | WORD_AT(words, 3)})
#define PLACE(bin) \
    (out + WORDS * (ONE_COLUMN ? (bin) * out_row : (bin) / cols * out_row + (bin) % cols * out_col))
#if BINS
#define SEND(bin, x) DEPOSIT(own + WORDS * (bin), x)
#else
#define SEND(bin, x) DEPOSIT(PLACE(bin), x)
#endif

KERNEL scatter_atomic(global const long *index, long index_offset, global const Element *values,
                      long values_offset, global const uint *scales, long scales_offset,
                      global uint *out, long out_offset, CHECKS SCATTER_SIZES, idx room, idx magic,
                      idx first, idx stop) {
    index += index_offset, values += values_offset;
    out += INTEGERS ? WORDS * out_offset : out_offset;
#if BINS
    local uint own[BINS * WORDS];
    for (int i = get_local_id(0); i < rows * cols * WORDS; i += GROUP) own[i] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    // Values wait here while their place stays the same, so one crowded place costs few atomics.
    idx held_bin = -1;
    Wide held = {0, 0};
    for (idx job = first + get_global_id(0); job < stop; job += get_global_size(0)) {
        const idx i = ONE_COLUMN ? job : quotient(job, cols, magic);
        const idx col = ONE_COLUMN ? 0 : job - i * cols;
        const long row = ROW_AT(i);
        if (!IN_RANGE(row)) continue;
        const idx bin = (idx)row * cols + col;
#if ENTRIES
        const Wide x = {i + 1, 0};
#elif INTEGERS
        const Wide x = {values[i * values_row + col * values_col], 0};
#else
        const ulong bits = BITS_OF(values[i * values_row + col * values_col]);
#if SCALES
        const Wide x = {bits == SIGN_BIT ? 0 : AT_LEAST_ONE(FIELD(bits)), 0};
#else
        const Wide x = fixed_point(bits, scales[scales_offset + bin], room);
#endif
#endif
        if (bin != held_bin && held_bin >= 0) SEND(held_bin, held)
        held = bin == held_bin ? merged(held, x) : x;
        held_bin = bin;
    }
    if (held_bin >= 0) SEND(held_bin, held)
#if BINS
    barrier(CLK_LOCAL_MEM_FENCE);
    for (idx bin = get_local_id(0); bin < rows * cols; bin += GROUP) {
        const Wide x = FROM_WORDS(own + WORDS * bin);
        if (x.low | x.high) DEPOSIT(PLACE(bin), x)
    }
#endif
}

#if FIXED
// Rounds each place's sum, and adds it to the output.
KERNEL add_sums(global const uint *words, long words_offset, global const uint *scales,
                long scales_offset, global Element *out, long out_offset, SCATTER_SIZES, idx room,
                idx first, idx stop) {
    for (idx bin = first + get_global_id(0); bin < stop; bin += get_global_size(0)) {
        const int scale = scales[scales_offset + bin];
        if (!scale) continue;
        const Wide x = FROM_WORDS(words + words_offset + WORDS * bin);
        Total sum;
        if (scale == SPECIAL) {
            sum = !(x.low >> 32) ? INFINITY : !(uint)x.low ? -INFINITY : NAN;
        } else {
            const bool negative = (int)WORD_OF(x, WORDS - 1) < 0;
            const Wide size = negative ? negated(x) : x;
            sum = (Total)(WORDS > 3 ? size.high : (uint)size.high) * 0x1p64f + (Total)size.low;
            sum = ldexp(negative ? -sum : sum, scale - (int)(SPECIAL / 2 + FRACTION_BITS + room));
        }
        global Element *place = out + out_offset + bin / cols * out_row + bin % cols * out_col;
        *place = result_of(total_of(*place) + sum);
    }
}
#endif
