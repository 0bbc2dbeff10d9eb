// Moving 16 complex numbers whose parts are ELEMENT. In registers, each part is a vector.

#define C PASTE(c, ELEMENT)
#define LANES_OF VECTOR(ELEMENT)

typedef struct { LANES_OF x, y; } VECTOR(C);

INLINE VECTOR(C) NAMED(pair)(LANES_OF x, LANES_OF y) {
    const VECTOR(C) z = {x, y};
    return z;
}

INLINE VECTOR(C) NAMED(spread)(C z) { return NAMED(pair)((LANES_OF)(z.x), (LANES_OF)(z.y)); }

INLINE VECTOR(C) PASTE(load_, C)(global const C *z, idx stride, int first, int stop) {
    global const ELEMENT *p = (global const ELEMENT *)z;
    if (stride == 1 && first <= 0 && stop >= 16) {
        const LANES_OF a = NAMED(load)(p, 1, 0, 16), b = NAMED(load)(p + 16, 1, 0, 16);
        return NAMED(pair)((LANES_OF)(a.even, b.even), (LANES_OF)(a.odd, b.odd));
    }
    ELEMENT x[16], y[16];
    ROLLED for (int lane = 0; lane < 16; lane++) {
        const C own = lane >= first && lane < stop ? z[lane * stride] : (C)0;
        x[lane] = own.x, y[lane] = own.y;
    }
    return NAMED(pair)(vload16(0, x), vload16(0, y));
}

INLINE void PASTE(store_, C)(global C *z, idx stride, int count, VECTOR(C) value) {
    if (stride == 1 && count >= 16) {
        LANES_OF a, b;
        a.even = value.x.lo, a.odd = value.y.lo, b.even = value.x.hi, b.odd = value.y.hi;
        NAMED(store)((global ELEMENT *)z, 1, 16, a);
        NAMED(store)((global ELEMENT *)z + 16, 1, 16, b);
        return;
    }
    ELEMENT x[16], y[16];
    vstore16(value.x, 0, x);
    vstore16(value.y, 0, y);
    ROLLED for (int lane = 0; lane < count; lane++) z[lane * stride] = (C)(x[lane], y[lane]);
}

#undef C
#undef LANES_OF
