// What the cpu family's products share.

#define Vector VECTOR(REAL)
#include "contraction.cl"

// Steps through nested axes without dividing.
typedef struct { idx offset, middle, inner; } Walker;

INLINE Walker walker_at(Axes axes, uidx flat) {
    const uidx above = flat / (uidx)axes.inner;
    return (Walker){offset_in(axes, flat), above % (uidx)axes.middle, flat - above * axes.inner};
}

INLINE void advance(Walker *walker, Axes axes) {
    walker->offset += axes.inner_stride;
    if (++walker->inner < axes.inner) return;
    walker->inner = 0;
    walker->offset += axes.middle_stride - axes.inner * axes.inner_stride;
    if (++walker->middle < axes.middle) return;
    walker->middle = 0;
    walker->offset += axes.outer_stride - axes.middle * axes.middle_stride;
}
