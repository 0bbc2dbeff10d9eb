// Huffman decoding. A file's bytes may be anything: no read passes its end, every table index is
// masked, and every loop has a bound that the bytes cannot raise.

#include "jpeg.cl"

#if SHARED
#define TEAM local
#define TEAM_BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#else
#define TEAM private
#define TEAM_BARRIER
#endif

#define QUICK_BITS 10
// Where each coefficient of the zigzag order lies in its block.
#define ZIGZAG                                                                                     \
    {0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,       \
     41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,       \
     30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63}

// Two DC tables and two AC tables. A token is four bits for the zeros before a value, four for
// the value's length, and eight for the length of the code and the value together.
typedef struct {
    ushort quick[4][1 << QUICK_BITS];  // The token that these bits start, or 0 if its code is longer.
    int limit[4][17];                  // 16 bits below this start a code of at most that length.
    int shift[4][17];                  // From a code of that length to its place in `symbols`.
    uchar symbols[4][256];
    ushort steps[3][64];  // For each coefficient, its step and above that its place in the block.
} Tables;

INLINE uint token_of(uint symbol, int length) {
    const uint size = symbol & 15;
    return (size || symbol == 0xF0 ? symbol << 8 : 0) | (length + size);  // Else it ends a block.
}

// The whole group must call this. Unless the tables are `wanted`, it only passes the barriers.
INLINE void build_tables(TEAM Tables *tables, global const Entry *entry, global const uchar *file,
                         constant uchar *zigzag, bool wanted) {
    const int me = get_local_id(0), count = wanted ? 4 : 0, last = entry->length - 1;
    const int4 at = (int4)(entry->dc0, entry->dc1, entry->ac0, entry->ac1);
    ROLLED for (int t = me; t < count; t += GROUP) {
        int code = 0, before = 0;
        tables->limit[t][0] = 0;
        ROLLED for (int length = 1; length <= 16; length++) {
            const int codes = file[PICK(t, at.x, at.y, at.z, at.w) + length - 1];
            tables->shift[t][length] = before - code;
            code = min(code + codes, 1 << length), before += codes;
            tables->limit[t][length] = code << (16 - length);
            code *= 2;
        }
    }
    ROLLED for (int t = 0; t < count; t++) {
        const int first = PICK(t, at.x, at.y, at.z, at.w) + 16;
        ROLLED for (int i = me; i < 256; i += GROUP) tables->symbols[t][i] = file[min(first + i, last)];
    }
    ROLLED for (int c = 0; c < count - 1; c++) {
        const int first = PICK(c, entry->steps0, entry->steps1, entry->steps2, 0);
        ROLLED for (int k = me; k < 64; k += GROUP) tables->steps[c][k] = zigzag[k] << 8 | file[first + k];
    }
    TEAM_BARRIER;
    ROLLED for (int t = 0; t < count; t++) {
        int i = me;
        ROLLED for (int length = 1; length <= QUICK_BITS; length++) {
            const int stop = tables->limit[t][length] >> (16 - QUICK_BITS);
            const int shift = tables->shift[t][length];
            ROLLED for (; i < stop; i += GROUP)
                tables->quick[t][i] =
                    token_of(tables->symbols[t][((i >> (QUICK_BITS - length)) + shift) & 255], length);
        }
        ROLLED for (; i < 1 << QUICK_BITS; i += GROUP) tables->quick[t][i] = 0;
    }
    TEAM_BARRIER;
}

typedef struct {
    ulong bits;   // The next `count` bits, from the top down.
    int count;
    int missing;  // How many zeros were put in place of bits after a marker or the file's end.
    int at, end;  // The next byte to take, and the file's length.
    int bad;      // Whether it has met what no encoder writes.
} Reader;

// Have at least 32 bits. In coded data, the byte 255 is followed by a zero, or else is a marker.
INLINE void refill(Reader *r, global const uchar *file) {
    if (r->count >= 32) return;
    uint word = 0xFF;
    if (r->at + 4 <= r->end) word = as_uint(READ_LANES(uchar, 4, file + r->at).wzyx);
    if ((~word - 0x01010101u) & word & 0x80808080u) {  // One of the four is 255.
        ROLLED for (int i = 0; i < 4; i++) {
            const bool more = r->at + 1 < r->end;
            const uint byte = more ? file[r->at] : 0;
            const bool real = more && (byte != 255 || file[r->at + 1] == 0);
            word = word << 8 | (real ? byte : 0);
            r->at += real ? 1 + (byte == 255) : 0;
            r->missing += real ? 0 : 8;
        }
    } else {
        r->at += 4;
    }
    r->bits |= (ulong)word << (32 - r->count);
    r->count += 32;
}

INLINE Reader reader_at(global const uchar *file, int length, uint position) {
    Reader r = {0, 0, 0, position >> 3, length, 0};
    refill(&r, file);
    r.bits <<= position & 7, r.count -= position & 7;
    return r;
}

// Take the next code of table `t` and the value after it. Gives the token.
INLINE uint read_value(Reader *r, global const uchar *file, TEAM const Tables *tables, int t,
                       int *value) {
    refill(r, file);
    const uint top = r->bits >> 32;
    uint token = tables->quick[t][r->bits >> (64 - QUICK_BITS)];
    if (!token) {
        const int code = top >> 16;
        int length = QUICK_BITS + 1;
        UNROLLED for (int l = QUICK_BITS + 1; l < 16; l++) length += code >= tables->limit[t][l];
        r->bad |= code >= tables->limit[t][16];
        const int place = (code >> (16 - length)) + tables->shift[t][length];
        token = token_of(tables->symbols[t][place & 255], length);
    }
    const int taken = token & 63, mask = (1 << (token >> 8 & 15)) - 1;
    const int raw = top >> (32 - taken) & mask;
    *value = 2 * raw > mask ? raw : raw - mask;
    r->bits <<= taken, r->count -= taken;
    return token;
}

// Read a block of component `c`. With KEEPS_BLOCKS its coefficients go to `block`, GROUP apart.
INLINE void read_block(Reader *r, global const uchar *file, TEAM const Tables *tables,
                       int selectors, int c, int *dc, TEAM short *block) {
    int value, k = 1;
    read_value(r, file, tables, selectors >> 2 * c & 1, &value);
    *dc += value;
    value = *dc * (tables->steps[c][0] & 255);
#if KEEPS_BLOCKS
    block[0] = value;
#endif
    float energy = (float)value * (float)value;
    const int ac = 2 + (selectors >> (2 * c + 1) & 1);
    ROLLED for (; k < 64; k++) {  // Mesa 22 aborts on a ROLLED do-while.
        const uint token = read_value(r, file, tables, ac, &value);
        if (token < 256) break;
        k += token >> 12;
        const int step = tables->steps[c][k & 63];
        value *= step & 255;
#if KEEPS_BLOCKS
        block[(step >> 8) * GROUP] = value;
#endif
        energy += (float)value * (float)value;
    }
    // Real pixels give at most 2^20. From 2^22 on libjpeg-turbo's 16 bits may overflow, and ours not.
    r->bad |= k > 64 || energy >= 0x1p22f;
}

// Pass the marker that must come next, and give its second byte; or 0 if something else comes.
INLINE int pass_marker(Reader *r, global const uchar *file) {
    const int left = r->count - r->missing;
    int at = r->at;
    ROLLED for (int fill = 0; fill < 16; fill++)
        if (at + 2 < r->end && file[at] == 255 && file[at + 1] == 255) at++;
        else break;
    const bool found = left >= 0 && left < 8 && at + 2 <= r->end && file[at] == 255;
    r->bits = r->count = r->missing = 0;
    r->at = found ? at + 2 : r->end;
    return found ? file[at + 1] : 0;
}

// A segment's place in the index: its position in bits, and the DC values that it starts from.
INLINE int4 predictors_at(global const uint *point) {
    return (int4)((short)point[1], (short)(point[1] >> 16), (short)point[2], 0);
}
