// The order that sorting follows. Elements are moved as raw bits, so that signed zeros and NaNs
// arrive unchanged and no device needs half or double precision.
//
// The host defines Element, Key (unsigned, as wide as a real number or one part), KEY_BITS,
// IS_SIGNED, IS_COMPLEX, and INFINITE: the bits of infinity, or 0 for an integer.

#define SIGN_BIT ((Key)1 << (KEY_BITS - 1))
#define LAST_KEY ((Key)(SIGN_BIT | (SIGN_BIT - 1)))

// A number that ascends as the values do. Both zeros have one key, and so have all NaNs.
INLINE Key ascending_key(Key bits) {
#if INFINITE
    const Key size = bits & (SIGN_BIT - 1), negative = -(Key)(bits >> (KEY_BITS - 1));
    const Key key = SIGN_BIT + ((size ^ negative) - negative);
    return size > (Key)INFINITE ? LAST_KEY : key;
#else
    return IS_SIGNED ? bits ^ SIGN_BIT : bits;
#endif
}

#if IS_COMPLEX
// As in NumPy: by which parts are NaN, then by real part, then by imaginary part.
INLINE bool sorts_before(Element a, Element b, idx descending) {
    const Element low = descending ? b : a, high = descending ? a : b;
    const Key low_x = ascending_key(low.x), low_y = ascending_key(low.y);
    const Key high_x = ascending_key(high.x), high_y = ascending_key(high.y);
    const int low_nans = 2 * (low_x == LAST_KEY) + (low_y == LAST_KEY);
    const int high_nans = 2 * (high_x == LAST_KEY) + (high_y == LAST_KEY);
    if (low_nans != high_nans) return low_nans < high_nans;
    return low_x != high_x ? low_x < high_x : low_y < high_y;
}
#else
INLINE Key key_of(Element bits, idx descending) {
    return ascending_key(bits) ^ (descending ? LAST_KEY : 0);
}

// An element that has this key.
INLINE Element element_of(Key key, idx descending) {
    key ^= descending ? LAST_KEY : 0;
#if INFINITE
    return key >= SIGN_BIT ? key - SIGN_BIT : (Key)(SIGN_BIT - key) | SIGN_BIT;
#else
    return IS_SIGNED ? key ^ SIGN_BIT : key;
#endif
}

INLINE bool sorts_before(Element a, Element b, idx descending) {
    return key_of(a, descending) < key_of(b, descending);
}
#endif

// Every pass reads contiguous rows from one pair of arrays and writes them to another. The
// positions are there only if POSITIONS, and the first pass makes them up instead of reading them.
#if POSITIONS
#define PASS_OPERANDS                                                                              \
    global const Element *source, long source_offset, global const long *source_positions,         \
        long source_positions_offset, global Element *target, long target_offset,                  \
        global long *target_positions, long target_positions_offset
#define MOVE_POSITION(to, position) target_positions[target_positions_offset + (to)] = (position)
#define POSITION_AT(from) source_positions[source_positions_offset + (from)]
#else
#define PASS_OPERANDS                                                                              \
    global const Element *source, long source_offset, global Element *target, long target_offset
#define MOVE_POSITION(to, position)
#endif

// A merge of two sorted runs, of which the second follows the first in memory.
typedef struct {
    idx start, first_length, second_length;
} Pair;

// The pair of runs, each `run` long unless the row ends, that holds place `at` of a row.
INLINE Pair pair_around(idx at, idx run, idx length) {
    Pair pair;
    pair.start = at / run / 2 * 2 * run;
    pair.first_length = min(run, length - pair.start);
    pair.second_length = min(run, length - pair.start - pair.first_length);
    return pair;
}

// How many of the first `merged` results come from the first run, which wins ties.
INLINE idx taken_from_first(global const Element *row, Pair pair, idx merged, idx descending) {
    global const Element *first = row + pair.start, *second = first + pair.first_length;
    idx low = max(merged - pair.second_length, (idx)0), high = min(merged, pair.first_length);
    while (low < high) {
        const idx middle = low + (high - low) / 2;
        if (sorts_before(second[merged - 1 - middle], first[middle], descending)) high = middle;
        else low = middle + 1;
    }
    return low;
}
