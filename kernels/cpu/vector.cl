// Moving 16 lanes of ELEMENT, which is ELEMENT_BYTES wide, at any alignment.

#define LANES_OF VECTOR(ELEMENT)

#ifdef NATIVE_VECTORS
typedef LANES_OF __attribute__((aligned(ELEMENT_BYTES))) NAMED(unaligned);
#define READ(space, p) (*(space const NAMED(unaligned) *)(p))
#define WRITE(space, p, value) (*(space NAMED(unaligned) *)(p) = (value))
#else
#define READ(space, p) vload16(0, p)
#define WRITE(space, p, value) vstore16(value, 0, p)
#endif

// Lanes `first` to `stop` come from p[lane * stride]. The others are zero, and are not read.
INLINE LANES_OF NAMED(load)(global const ELEMENT *p, idx stride, int first, int stop) {
#if defined(PREFETCH_BYTES) && defined(NATIVE_VECTORS)
    // The processor's own prefetching stops at the end of each page.
    if (stride == 1) __builtin_prefetch(p + PREFETCH_BYTES / ELEMENT_BYTES);
#endif
    if (stride == 1 && first <= 0 && stop >= 16) return READ(global, p);
#if defined(MASKED_ACCESS) && ELEMENT_BYTES == 4
    if (stride == 1) {
        ushort mask = (1u << stop) - 1 & -(1u << first);
        return PASTE(as_, LANES_OF)(
            __builtin_ia32_loadups512_mask((global const float *)p, (float16)0, mask));
    }
#endif
    if (first <= 0 && stop >= 16)
        return (LANES_OF)(p[0], p[stride], p[2 * stride], p[3 * stride], p[4 * stride],
                          p[5 * stride], p[6 * stride], p[7 * stride], p[8 * stride],
                          p[9 * stride], p[10 * stride], p[11 * stride], p[12 * stride],
                          p[13 * stride], p[14 * stride], p[15 * stride]);
    ELEMENT lanes[16];
    WRITE(private, lanes, (LANES_OF)0);
    ROLLED for (int lane = first; lane < stop; lane++) lanes[lane] = p[lane * stride];
    return READ(private, lanes);
}

INLINE void NAMED(store)(global ELEMENT *p, idx stride, int count, LANES_OF value) {
    if (stride == 1 && count >= 16) {
#if defined(STREAMING) && defined(NATIVE_VECTORS)
        // The output is far bigger than the caches, so do not read it in before writing it.
        __builtin_nontemporal_store(value, (global LANES_OF *)p);
#else
        WRITE(global, p, value);
#endif
        return;
    }
#if defined(MASKED_ACCESS) && ELEMENT_BYTES == 4
    if (stride == 1) {
        __builtin_ia32_storeups512_mask((global float *)p, as_float16(value), (1u << count) - 1);
        return;
    }
#endif
    ELEMENT lanes[16];
    WRITE(private, lanes, value);
    ROLLED for (int lane = 0; lane < count; lane++) p[lane * stride] = lanes[lane];
}

// Lane i of vector j becomes lane j of vector i.
INLINE void NAMED(turn)(LANES_OF *a) {
    LANES_OF b[16];
    // Each round of unzipping moves one bit of the lane number into the vector number.
    ROLLED for (int round = 0; round < 4; round++) {
        UNROLLED for (int j = 0; j < 8; j++) {
            b[j] = (LANES_OF)(a[2 * j].even, a[2 * j + 1].even);
            b[j + 8] = (LANES_OF)(a[2 * j].odd, a[2 * j + 1].odd);
        }
        UNROLLED for (int j = 0; j < 16; j++) a[j] = b[j];
    }
}

// Read `height` elements from each of `width` runs that lie `stride` apart, and write them as
// 16 rows that lie `pitch` vectors apart: run j becomes lane j.
INLINE void NAMED(transpose)(global const ELEMENT *p, idx stride, int height, int width,
                             LANES_OF *rows, int pitch) {
    LANES_OF a[16];
    if (height >= 16 && width >= 16) {
        UNROLLED for (int j = 0; j < 16; j++) a[j] = READ(global, p + j * stride);
    } else {
        LANES_OF edge[16];
        ROLLED for (int j = 0; j < 16; j++)
            edge[j] = NAMED(load)(p + j * stride, 1, 0, j < width ? min(height, 16) : 0);
        UNROLLED for (int j = 0; j < 16; j++) a[j] = edge[j];
    }
    NAMED(turn)(a);
    UNROLLED for (int j = 0; j < 16; j++) rows[j * pitch] = a[j];
}

#undef LANES_OF
#undef READ
#undef WRITE
