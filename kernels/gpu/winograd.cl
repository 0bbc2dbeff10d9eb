// 3x3 convolution by Winograd's method, with 16 multiplications for a 2x2 tile in place of 36.
//
// A 4x4 patch of an image, and what it is multiplied by, are each transformed into 16 numbers.
// Their products are summed as 16 matrix products, whose results are transformed back. A group has
// 32 lines of A and 32 of B in all 16, and each work-item has 8 x 8 sums of one.
//
//                  a line of A   a line of B   summed over   B's patch   result
//     forward      a tile        a filter      channels      3x3 taps    2x2 pixels
//     OF_WEIGHTS   a channel     a filter      tiles         2x2 pixels  3x3 taps

#include "gpu/factors.cl"

#define SIDE 32
#define SLICE 8
#define B_SIDE (OF_WEIGHTS ? 2 : 3)
#define RESULT_SIDE (OF_WEIGHTS ? 3 : 2)

// Each work-item transforms one patch of each slice, and neighbours go the way that memory does.
#define K_OF(X) (X##_ALONG_K ? item % SLICE : item / SIDE)
#define LINE_OF(X) (X##_ALONG_K ? item / SLICE : item % SIDE)

// A slice is [16][SLICE][SIDE]. Each k has its vectors in another order, or writes along k would
// all meet in one bank.
#define A_SLICE 0
#define B_SLICE (16 * SLICE * SIDE / 4)
#define PUT(X, place, value)                                                                    \
    ((local float *)(shared + X##_SLICE))                                                       \
        [K_OF(X) * SIDE + (LINE_OF(X) ^ 4 * K_OF(X)) + (place) * SLICE * SIDE] = value

typedef struct { idx image, top, left; } Tile;

#define TILE(number) tile_of(number, across, across_magic, down, down_magic)
INLINE Tile tile_of(idx number, idx across, idx across_magic, idx down, idx down_magic) {
    const idx above = quotient(number, across, across_magic);
    const idx image = quotient(above, down, down_magic);
    return (Tile){image, 2 * (above - image * down), 2 * (number - above * across)};
}

// The transforms of one row or column, whose elements are `step` apart in `v`.
INLINE void spread_image(float *v, int step) {
    const float a = v[0], b = v[step], c = v[2 * step], d = v[3 * step];
    v[0] = a - c, v[step] = b + c, v[2 * step] = c - b, v[3 * step] = b - d;
}

// The middle two lack their factor of a half, which `gather` applies.
INLINE void spread_other(float *v, int step) {
    const float a = v[0], b = v[step], c = v[2 * step], ends = OF_WEIGHTS ? a : a + c;
    v[step] = ends + b, v[2 * step] = ends - b, v[3 * step] = OF_WEIGHTS ? b : c;
}

// How much of product `from` goes into result `to`, along one axis.
INLINE float gather(int to, int from) {
    if (from == 0) return to == 0;
    if (from == 3) return -(to == RESULT_SIDE - 1);
    return from == 2 && to == 1 ? -0.5f : 0.5f;
}

KERNEL contract(
#include <parameters>
    idx a_image, idx a_channel, idx a_y, idx a_x, idx a_height, idx a_width, idx pad_y, idx pad_x,
    idx b_k, idx b_line, idx b_y, idx b_x, idx b_skip, idx height, idx width, idx lines,
    idx across, idx across_magic, idx down, idx down_magic, SUM_SIZES,
    idx groups_across, idx groups_down, idx first_group) {
    local Four shared[2 * B_SLICE];
    const uint item = get_local_id(0) % GROUP;
    const uint place = item / 16, my_down = item / 4 % 4, my_across = item % 4;
    const uidx number = first_group + get_group_id(0), band = number / (uidx)groups_across;
    const idx plane = 0, part = band / (uidx)groups_down;
    const idx col_start = (number - band * groups_across) * SIDE;
    const idx line_start = (band - part * groups_down) * SIDE;
    const idx k_first = part * part_depth, k_stop = min(depth, k_first + part_depth);
#include <start>
#include <plane>

    // Past an edge, the last line is read again; those sums are never stored.
    const idx a_line = min(line_start + (idx)LINE_OF(A), lines - 1);
    const idx b_start = b_skip + min(col_start + (idx)LINE_OF(B), cols - 1) * b_line;
    Four sums[8][2];
    UNROLLED for (int i = 0; i < 8; i++) sums[i][0] = sums[i][1] = 0;
    // A slice is fetched while the one before it is multiplied.
    idx k_start = k_first;
    do {
        float a[16], b[16];
        const idx a_k = k_start + K_OF(A), k = k_start + K_OF(B);
        const Tile tile = TILE(OF_WEIGHTS ? a_k : a_line);
        const idx top = tile.top - pad_y, left = tile.left - pad_x;
        const idx a_at = tile.image * a_image + (OF_WEIGHTS ? a_line : a_k) * a_channel
                         + top * a_y + left * a_x;
        UNROLLED for (int i = 0; i < 16; i++) {
            const bool inside = a_k < k_stop & (uidx)(top + i / 4) < (uidx)a_height;
            a[i] = 0;
            if (inside & (uidx)(left + i % 4) < (uidx)a_width)
                a[i] = A_ONE(a_at + (i / 4 * a_y + i % 4 * a_x));
        }
        const Tile own = OF_WEIGHTS ? TILE(k) : (Tile){k, 0, 0};
        const idx b_at = b_start + own.image * b_k + own.top * b_y + own.left * b_x;
        UNROLLED for (int i = 0; i < 16; i++) {
            const bool inside = !OF_WEIGHTS | (own.top + i / 4 < height & own.left + i % 4 < width);
            b[i] = 0;
            if (i / 4 < B_SIDE && i % 4 < B_SIDE && k < k_stop & inside)
                b[i] = B_ONE(b_at + (i / 4 * b_y + i % 4 * b_x));
        }
        if (k_start > k_first) {
            UNROLL_DEPTH for (int n = 0; n < SLICE; n++) {
                local const Four *line = shared + (place * SLICE + n) * (SIDE / 4);
                UNROLLED for (int i = 0; i < 8; i += 4) {
                    const Four x = line[A_SLICE + (my_down ^ n % 4) + (i ^ n & 4)];
                    UNROLLED for (int j = 0; j < 2; j++) {
                        const Four y = line[B_SLICE + (my_across ^ n % 4) + (4 * j ^ n & 4)];
                        UNROLLED for (int m = 0; m < 4; m++)
                            sums[i + m][j] = add_factors((Four)LANE(x, m), y, sums[i + m][j]);
                    }
                }
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (k_start < k_stop) {
            UNROLLED for (int i = 0; i < 4; i++) spread_image(a + i, 4);
            UNROLLED for (int i = 0; i < B_SIDE; i++) spread_other(b + i, 4);
            UNROLLED for (int i = 0; i < 16; i += 4) spread_image(a + i, 1), spread_other(b + i, 1);
            UNROLLED for (int i = 0; i < 16; i++) PUT(A, i, a[i]), PUT(B, i, b[i]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        k_start += SLICE;
    } while (k_start < k_stop + SLICE);

    // Half of the products at a time go through local memory, to the work-item that has all 16 for
    // one line of A and four of B.
    Four results[RESULT_SIDE][RESULT_SIDE];
    UNROLLED for (int i = 0; i < RESULT_SIDE * RESULT_SIDE; i++)
        results[i / RESULT_SIDE][i % RESULT_SIDE] = 0;
    UNROLLED for (int turn = 0; turn < 2; turn++) {
        if (place / 8 == turn)
            UNROLLED for (int i = 0; i < 16; i++) {
                const int line = i / 8 * 16 + i / 2 % 4, vector = i % 2 * 4;
                shared[(place % 8 * SIDE + my_down * 4 + line) * (SIDE / 4) + my_across + vector] =
                    sums[i / 2][i % 2];
            }
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLLED for (int y = 2 * turn; y < 2 * turn + 2; y++)
            UNROLLED for (int j = 0; j < RESULT_SIDE; j++) {
                Four along = 0;
                UNROLLED for (int x = 0; x < 4; x++)
                    if (gather(j, x) != 0)
                        along += gather(j, x) * shared[(y % 2 * 4 + x) * GROUP + item];
                UNROLLED for (int i = 0; i < RESULT_SIDE; i++)
                    if (gather(i, y) != 0) results[i][j] += gather(i, y) * along;
            }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    const idx line = line_start + item / 8;
    const Tile tile = TILE(line);
    UNROLLED for (int i = 0; i < RESULT_SIDE * RESULT_SIDE; i++) {
        const idx y = tile.top + i / 2, x = tile.left + i % 2;
        if (line >= lines || (!OF_WEIGHTS && (y >= height || x >= width))) continue;
        const idx row = OF_WEIGHTS ? 9 * line + i : (tile.image * height + y) * width + x;
#include <row>
        UNROLLED for (int j = 0; j < 4; j += WIDTH) {
            const idx col = col_start + item % 8 * 4 + j;
            if (col >= cols) continue;
            const int lanes = min(cols - col, (idx)WIDTH);
            const VECTOR(REAL) product0 = RESULT(results[i / RESULT_SIDE][i % RESULT_SIDE], j);
#include <element>
        }
    }
}
