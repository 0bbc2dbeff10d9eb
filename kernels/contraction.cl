// What both families' contractions share.
//
// A contraction is sum over k of A[plane, row, k] * B[plane, k, col], where a row or a k stands
// for up to NESTING nested axes. A matrix product has one of each; a convolution's rows are pixels
// and its k runs over taps and channels, so it needs no im2col buffer.

#define FACTORS PASTE(REAL, FACTOR_LANES)

// The sums use the multiply-adds that common.cl forbids elsewhere.
// On NVIDIA they are asked for by name, in case its compiler applies that ban to a whole program.
// On other devices fma may be a slow routine, so the compiler chooses.
#pragma OPENCL FP_CONTRACT ON
INLINE FACTORS add_factors(FACTORS a, FACTORS b, FACTORS sum) {
#ifdef UNSIGNED  // Only unsigned integers are sure to wrap round.
#define WRAPPING(x) PASTE(as_, PASTE(UNSIGNED, FACTOR_LANES))(x)
    return PASTE(as_, FACTORS)(WRAPPING(a) * WRAPPING(b) + WRAPPING(sum));
#elif defined(cl_nv_pragma_unroll)
    return fma(a, b, sum);
#else
    return a * b + sum;
#endif
}
#pragma OPENCL FP_CONTRACT OFF

// NESTING is 3, or 4 for the 3-d convolutions that need it. No other product pays for a fourth axis.
#if NESTING == 4
#define IF_FOUR(...) __VA_ARGS__
#else
#define IF_FOUR(...)
#endif

// Nested axes: the lengths of all but the outermost, and the strides. A fourth axis is innermost.
typedef struct {
    idx middle, inner, IF_FOUR(fourth,) outer_stride, middle_stride, inner_stride;
    IF_FOUR(idx fourth_stride;)
} Axes;

#define STRIDES(name) idx name##_0, idx name##_1, idx name##_2 IF_FOUR(, idx name##_3)
#define AXES(name) idx name##_middle, idx name##_inner, IF_FOUR(idx name##_fourth,) STRIDES(name)
#define AXES_WITH(name, step)                                                                   \
    ((Axes){name##_middle, name##_inner, IF_FOUR(name##_fourth,)                                \
            step##_0, step##_1, step##_2 IF_FOUR(, step##_3)})
#define AXES_OF(name) AXES_WITH(name, name)

// If BOUNDED, each element of A also has a place: its coordinates in its image as one number,
// which moves along the same axes. An element outside the image counts as zero.
#if BOUNDED
#define A_AXES(name) AXES(name), STRIDES(name##_place)
#define BOUNDS idx first_place, idx a_skip, idx last_place, idx place_signs,
#define PLACES_OF(name) AXES_WITH(name, name##_place)
#define IS_INSIDE(place) !(((place) | (last_place - (place))) & place_signs)
#else
#define A_AXES(name) AXES(name)
#define BOUNDS
#define PLACES_OF(name) ((Axes){1, 1, IF_FOUR(1, 0,) 0, 0, 0})
#define IS_INSIDE(place) true
#define first_place 0
#define a_skip 0
#endif

#define FACTOR_SIZES A_AXES(a_rows), A_AXES(a_depth), AXES(b_depth), idx b_col, BOUNDS
#define SUM_SIZES idx rows, idx cols, idx depth, idx parts, idx part_depth, idx part_stride

INLINE idx offset_in(Axes axes, uidx flat) {
    IF_FOUR(const uidx whole = flat; flat /= (uidx)axes.fourth;)
    const uidx above = flat / (uidx)axes.inner, outer = above / (uidx)axes.middle;
    return (idx)outer * axes.outer_stride + (idx)(above - outer * axes.middle) * axes.middle_stride
           + (idx)(flat - above * axes.inner) * axes.inner_stride
           IF_FOUR(+ (idx)(whole - flat * axes.fourth) * axes.fourth_stride);
}
