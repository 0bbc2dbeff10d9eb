// The start of every program. The host defines INDEX_BITS, WIDTH and GROUP.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

// Fusing operations into one kernel must not change how they round: a * a - a * a is zero only if
// neither product becomes part of a multiply-add. Code that wants those turns this back on.
#pragma OPENCL FP_CONTRACT OFF

#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define CLANG_FOR_CPU
#endif

// Positions within an array. An array's offset in its buffer is always a long.
#if INDEX_BITS == 64
typedef long idx;
typedef ulong uidx;
#else
typedef int idx;
typedef uint uidx;
#endif

// A launch that is repeated for several sets of arrays has RUN_GROUPS of its third axis for each.
#ifdef RUN_GROUPS
#define THIRD_GROUP (get_group_id(2) % RUN_GROUPS)
#else
#define THIRD_GROUP get_group_id(2)
#endif

#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void

// n / divisor for n >= 0. A GPU has no instruction for that, but the host knows a multiplier.
INLINE idx quotient(idx n, idx divisor, idx magic) {
#if INDEX_BITS == 64
    return (uidx)n / (uidx)divisor;
#else
    return mul_hi(2 * (uint)n, (uint)magic) >> (32 - clz(divisor - 1));
#endif
}

// Files of helpers are included once for each type, as ELEMENT: NAMED(load) is then load_float.
#define NAMED(name) PASTE(name##_, ELEMENT)

#if WIDTH == 1
#define VECTOR(type) type
#define CONVERT(value, type) ((type)(value))
#define LANES 0
#else
#define VECTOR(type) PASTE(type, WIDTH)
#if WIDTH == 16 && defined(CLANG_FOR_CPU)
// CPU runtimes' own conversions and vload work lane by lane, and are not always put back together.
#define NATIVE_VECTORS
#define CONVERT(value, type) __builtin_convertvector(value, VECTOR(type))
#else
#define CONVERT(value, type) PASTE(convert_, VECTOR(type))(value)
#endif
#if WIDTH == 4
#define LANES ((int4)(0, 1, 2, 3))
#else
#define LANES ((int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15))
#endif
#endif

// Mesa 22 compares a plainly widened int with a constant as if it were unsigned.
#ifdef MESA
#define INT_TO_LONG(value, plainly, lanes) upsample((value) >> 31, as_uint##lanes(value))
#else
#define INT_TO_LONG(value, plainly, lanes) plainly
#endif

// The real lanes of a vector that starts `count` elements before its row's end.
#if WHOLE_VECTORS
#define LANES_LEFT(count) WIDTH
#else
#define LANES_LEFT(count) min((idx)(count), (idx)WIDTH)
#endif

#if defined(NATIVE_VECTORS) && defined(__AVX512BW__) && defined(__AVX512VL__)
#define MASKED_ACCESS
// A choice of constants becomes a masked read. If no lane is chosen, their page is never brought
// in, and an AMD processor takes 20 times as long over each vector.
#define PAGE_IN_CONSTANTS (void)*(volatile constant char *)"";
#else
#define PAGE_IN_CONSTANTS
#endif
