// What both families' contractions share.
//
// A contraction is sum over k of A[plane, row, k] * B[plane, k, col], where a row or a k stands
// for up to three nested axes. A matrix product has one of each; a convolution's rows are pixels
// and its k runs over taps and channels, so it needs no im2col buffer.

// Three nested axes: the two inner lengths, and the three strides.
typedef struct { idx middle, inner, outer_stride, middle_stride, inner_stride; } Axes;

#define AXES(name) idx name##_middle, idx name##_inner, idx name##_0, idx name##_1, idx name##_2
#define AXES_OF(name) ((Axes){name##_middle, name##_inner, name##_0, name##_1, name##_2})

INLINE idx offset_in(Axes axes, uidx flat) {
    const uidx above = flat / (uidx)axes.inner, outer = above / (uidx)axes.middle;
    return (idx)outer * axes.outer_stride + (idx)(above - outer * axes.middle) * axes.middle_stride
           + (idx)(flat - above * axes.inner) * axes.inner_stride;
}
