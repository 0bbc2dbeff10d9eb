// float16 is stored as ushort and computed as float, so no device needs the fp16 extension.
//
// The built-in conversions take an address. In a kernel with barriers, PoCL 3.0 can give every
// work-item the first one's copy of a private variable whose address is cast, so CPU runtimes
// convert with arithmetic instead. No step of it makes a float denormal, which may be flushed.

#define CONVERT_BY_ARITHMETIC(from_name, to_name, n)                                               \
    INLINE float##n from_name(ushort##n bits) {                                                    \
        const uint##n word = convert_uint##n(bits), size = word & 0x7fffu;                         \
        const uint##n bias = size < 0x7c00u ? (uint##n)(112u << 23) : (uint##n)(224u << 23);       \
        const uint##n small = as_uint##n(convert_float##n(as_int##n(size)) * 0x1p-24f);            \
        return as_float##n((size < 0x400u ? small : (size << 13) + bias) | (word ^ size) << 16);   \
    }                                                                                              \
    INLINE ushort##n to_name(float##n value) {                                                     \
        const uint##n word = as_uint##n(value), size = word & 0x7fffffffu;                         \
        /* Beside a half, a float's last place is that of a float16 denormal. */                   \
        const uint##n small = as_uint##n(as_float##n(size) + 0.5f) - as_uint(0.5f);                \
        const uint##n rounded = (size - (112u << 23) + 0xfffu + (size >> 13 & 1u)) >> 13;          \
        const uint##n beyond = size > 0x7f800000u ? size >> 13 & 0x7fffu | 0x200u                  \
                                                  : (uint##n)0x7c00u;                              \
        const uint##n result = size < 113u << 23 ? small : rounded < 0x7c00u ? rounded : beyond;   \
        return convert_ushort##n(result | (word ^ size) >> 16);                                    \
    }

#ifdef CLANG_FOR_CPU
CONVERT_BY_ARITHMETIC(from_half, to_half, )
#else
INLINE float from_half(ushort bits) { return vload_half(0, (const half *)&bits); }

INLINE ushort to_half(float value) {
    ushort bits;
    vstore_half_rte(value, 0, (half *)&bits);
    return bits;
}
#endif

// Kernels with 16 lanes have no barriers, and there the built-ins are single instructions.
#if WIDTH == 4 && defined(CLANG_FOR_CPU)
CONVERT_BY_ARITHMETIC(from_halves, to_halves, 4)
#elif WIDTH > 1
INLINE VECTOR(float) from_halves(VECTOR(ushort) bits) {
    return VECTOR(vload_half)(0, (const half *)&bits);
}

INLINE VECTOR(ushort) to_halves(VECTOR(float) values) {
    VECTOR(ushort) bits;
    PASTE(VECTOR(vstore_half), _rte)(values, 0, (half *)&bits);
    return bits;
}
#endif
