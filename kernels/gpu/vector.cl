// Moving 4 lanes of ELEMENT in one access. The host chooses this width only where every vector
// is aligned and contiguous, so `stride` is 1 and `first` is 0.

INLINE VECTOR(ELEMENT) NAMED(load)(global const ELEMENT *p, idx stride, int first, int stop) {
    if (stop >= 4) return *(global const VECTOR(ELEMENT) *)p;
    VECTOR(ELEMENT) value = (VECTOR(ELEMENT))0;
    value.s0 = p[0];
    if (stop > 1) value.s1 = p[1];
    if (stop > 2) value.s2 = p[2];
    return value;
}

INLINE void NAMED(store)(global ELEMENT *p, idx stride, int count, VECTOR(ELEMENT) value) {
    if (count >= 4) {
        *(global VECTOR(ELEMENT) *)p = value;
        return;
    }
    p[0] = value.s0;
    if (count > 1) p[1] = value.s1;
    if (count > 2) p[2] = value.s2;
}
