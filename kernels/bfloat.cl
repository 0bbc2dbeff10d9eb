// bfloat16 is the upper half of a float. It is stored as ushort and computed as float.

// Rounds to the nearest, and ties to even. The carry would turn some NaNs into other values.
#define ROUNDED_UPPER_HALF(word) \
    (((word) & 0x7fffffffu) > 0x7f800000u ? (word) >> 16 | 0x40u : ((word) + 0x7fffu + ((word) >> 16 & 1u)) >> 16)

INLINE float from_bfloat(ushort bits) { return as_float((uint)bits << 16); }

INLINE ushort to_bfloat(float value) { return ROUNDED_UPPER_HALF(as_uint(value)); }

#if WIDTH > 1
INLINE VECTOR(float) from_bfloats(VECTOR(ushort) bits) {
    return VECTOR(as_float)(CONVERT(bits, uint) << 16);
}

INLINE VECTOR(ushort) to_bfloats(VECTOR(float) values) {
    const VECTOR(uint) word = VECTOR(as_uint)(values);
    return CONVERT(ROUNDED_UPPER_HALF(word), ushort);
}
#endif
