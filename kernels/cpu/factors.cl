// What the cpu family's products share.

#define Vector VECTOR(REAL)
#include "contraction.cl"
#include "factors.cl"

// `count` neighbours, and then zeros. A coded matrix is padded, and is read in whole runs.
#define A_LANES(address, count) a_value(PASTE(load_, A_STORED)(address, 1, 0, count), 0)
#define B_LEVELS(line, at, count) \
    b_value(PASTE(load_, B_STORED)(B_ADDRESS(line, at), 1, 0, CODED && (count) ? 16 : (count)), RUN_OF(at))
#define B_LANES(line, at, count) SCALED(B_LEVELS(line, at, count), line, at)

#ifdef NATIVE_VECTORS
#define PREFETCH(address, nearness) __builtin_prefetch(address, 0, nearness)
#define PUT_LANES(address, value) (*(PASTE(unaligned_, REAL) *)(address) = (value))
#else
#define PREFETCH(address, nearness)
#define PUT_LANES(address, value) vstore16(value, 0, address)
#endif

// Steps through nested axes without dividing.
typedef struct { idx offset, middle, inner IF_FOUR(, fourth); } Walker;

INLINE Walker walker_at(Axes axes, uidx whole) {
    const uidx flat = whole IF_FOUR(/ (uidx)axes.fourth), above = flat / (uidx)axes.inner;
    return (Walker){offset_in(axes, whole), above % (uidx)axes.middle, flat - above * axes.inner
                    IF_FOUR(, whole - flat * axes.fourth)};
}

INLINE void advance(Walker *walker, Axes axes) {
#if NESTING == 4
    walker->offset += axes.fourth_stride;
    if (++walker->fourth < axes.fourth) return;
    walker->fourth = 0;
    walker->offset -= axes.fourth * axes.fourth_stride;
#endif
    walker->offset += axes.inner_stride;
    if (++walker->inner < axes.inner) return;
    walker->inner = 0;
    walker->offset += axes.middle_stride - axes.inner * axes.inner_stride;
    if (++walker->middle < axes.middle) return;
    walker->middle = 0;
    walker->offset += axes.outer_stride - axes.middle * axes.middle_stride;
}
