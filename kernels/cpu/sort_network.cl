// Sorts 16 short rows at a time, a lane for each, with a bitonic network that has no shuffles.
// With POSITIONS a Slot has a key above a position, which makes the order stable. Without, equal
// keys differ only as zeros' signs and NaNs' bits do, and those are put back afterwards.

#include "order.cl"

#define Slots PASTE(SLOT, 16)
#define ORDER(i, j)                                                                             \
    {                                                                                           \
        const Slots a = v[i], b = v[j];                                                         \
        v[i] = a < b ? a : b, v[j] = a < b ? b : a;                                             \
    }

// Eight slots, `gap` apart, stay in registers for three stages. A descending block is read backwards.
#define WITH_EIGHT(stages)                                                                      \
    {                                                                                           \
        const int step = base & size ? -gap : gap;                                              \
        Slots v[8], *from = slots + base + (step < 0 ? 7 * gap : 0);                            \
        UNROLLED for (int i = 0; i < 8; i++) v[i] = from[i * step];                             \
        stages                                                                                  \
        UNROLLED for (int i = 0; i < 8; i++) from[i * step] = v[i];                             \
    }
#define FOURS ORDER(0, 4) ORDER(1, 5) ORDER(2, 6) ORDER(3, 7)
#define TWOS ORDER(0, 2) ORDER(1, 3) ORDER(4, 6) ORDER(5, 7)
#define ONES ORDER(0, 1) ORDER(2, 3) ORDER(4, 5) ORDER(6, 7)
#define ALL_EIGHT                                                                               \
    ONES TWOS ORDER(1, 2) ORDER(5, 6) FOURS ORDER(2, 4) ORDER(3, 5) \
    ORDER(1, 2) ORDER(3, 4) ORDER(5, 6)

INLINE void sort_lanes(Slots *slots, int count) {
    ROLLED for (int base = 0, size = 8, gap = 1; base < count; base += 8) WITH_EIGHT(ALL_EIGHT)
    ROLLED for (int size = 16; size <= count; size *= 2)
        ROLLED for (int top = size / 2; top > 0; top /= 8) {
            const int gap = top < 4 ? 1 : top / 4;
            ROLLED for (int block = 0; block < count; block += 8 * gap)
                ROLLED for (int base = block; base < block + gap; base++)
                    WITH_EIGHT(if (top >= 4) { FOURS } if (top >= 2) { TWOS } ONES)
        }
}

KERNEL sort_rows(PASS_OPERANDS, idx length, idx descending, idx rows, idx share, idx count) {
    Slots slots[SLOTS];
    SLOT *flat = (SLOT *)slots;
    const idx stop = min(rows, (idx)(get_group_id(0) + 1) * share);
    for (idx top = get_group_id(0) * share; top < stop; top += 16) {
        const int lanes = min(stop - top, (idx)16);
        // In blocks, since rows that lie a power of two apart crowd into the same cache sets.
        for (idx start = 0; start < length; start += 32)
            for (int lane = 0; lane < 16; lane++) {
                global const Element *row =
                    source + source_offset + (top + min(lane, lanes - 1)) * length;
                ROLLED for (idx i = start; i < min(length, start + 32); i++)
                    flat[16 * i + lane] = row[i];
            }
        for (idx i = 0; i < 16 * length; i++) {
            const SLOT key = key_of(flat[i], descending);
#if POSITIONS
            flat[i] = key << 16 | (SLOT)i / 16;
#else
            flat[i] = key;
#endif
        }
        for (idx i = length; i < count; i++) slots[i] = ~(SLOT)0;
        sort_lanes(slots, count);
#if !POSITIONS
        for (idx i = 0; i < 16 * length; i++) flat[i] = element_of(flat[i], descending);
#endif
        for (idx start = 0; start < length; start += 32)
            for (int lane = 0; lane < lanes; lane++) {
                const idx base = (top + lane) * length;
                ROLLED for (idx i = start; i < min(length, start + 32); i++) {
#if POSITIONS
                    const idx from = flat[16 * i + lane] & 0xffff;
                    target[target_offset + base + i] = source[source_offset + base + from];
                    MOVE_POSITION(base + i, from);
#else
                    target[target_offset + base + i] = flat[16 * i + lane];
#endif
                }
            }
#if INFINITE && !POSITIONS
        for (idx base = top * length; base < (top + lanes) * length; base += length) {
            global const Element *from = source + source_offset + base;
            global Element *to = target + target_offset + base;
            Key any = 0;
            for (idx i = 0; i < length; i++)
                any |= (from[i] == SIGN_BIT) | ((Key)(from[i] & (SIGN_BIT - 1)) > (Key)INFINITE);
            for (idx i = 0, zero = 0, nan = 0; any && i < length; i++) {
                const Key key = ascending_key(from[i]);
                if (key != SIGN_BIT && key != LAST_KEY) continue;
                idx at = key == SIGN_BIT ? zero : nan;
                while (ascending_key(to[at]) != key) at++;
                to[at] = from[i];
                if (key == SIGN_BIT) zero = at + 1;
                else nan = at + 1;
            }
        }
#endif
    }
}
