// float16 is stored as ushort and computed as float, so no device needs the fp16 extension.

INLINE float from_half(ushort bits) { return vload_half(0, (const half *)&bits); }

INLINE ushort to_half(float value) {
    ushort bits;
    vstore_half_rte(value, 0, (half *)&bits);
    return bits;
}

#if WIDTH > 1
INLINE VECTOR(float) from_halves(VECTOR(ushort) bits) {
    return VECTOR(vload_half)(0, (const half *)&bits);
}

INLINE VECTOR(ushort) to_halves(VECTOR(float) values) {
    VECTOR(ushort) bits;
    PASTE(VECTOR(vstore_half), _rte)(values, 0, (half *)&bits);
    return bits;
}
#endif
