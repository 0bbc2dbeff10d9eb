// What both families' contractions share.
//
// A contraction is sum over k of A[plane, row, k] * B[plane, k, col], where a row or a k stands
// for up to three nested axes. A matrix product has one of each; a convolution's rows are pixels
// and its k runs over taps and channels, so it needs no im2col buffer.

// The sums, of the vector type FACTORS, use the multiply-adds that common.cl forbids elsewhere.
// On NVIDIA they are asked for by name, in case its compiler applies that ban to a whole program.
// On other devices fma may be a slow routine, so the compiler chooses.
#pragma OPENCL FP_CONTRACT ON
INLINE FACTORS add_factors(FACTORS a, FACTORS b, FACTORS sum) {
#ifdef cl_nv_pragma_unroll
    return fma(a, b, sum);
#else
    return a * b + sum;
#endif
}
#pragma OPENCL FP_CONTRACT OFF

// Three nested axes: the two inner lengths, and the three strides.
typedef struct { idx middle, inner, outer_stride, middle_stride, inner_stride; } Axes;

#define AXES(name) idx name##_middle, idx name##_inner, idx name##_0, idx name##_1, idx name##_2
#define AXES_OF(name) ((Axes){name##_middle, name##_inner, name##_0, name##_1, name##_2})

INLINE idx offset_in(Axes axes, uidx flat) {
    const uidx above = flat / (uidx)axes.inner, outer = above / (uidx)axes.middle;
    return (idx)outer * axes.outer_stride + (idx)(above - outer * axes.middle) * axes.middle_stride
           + (idx)(flat - above * axes.inner) * axes.inner_stride;
}
