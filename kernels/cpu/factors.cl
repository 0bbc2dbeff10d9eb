// What the cpu family's products share.

#define Vector VECTOR(REAL)
#include "contraction.cl"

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
