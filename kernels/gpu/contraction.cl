// Matrix products and convolutions. A work-group computes a TILE_ROWS x TILE_COLS tile from
// slices of A and B in local memory, and each work-item keeps ROWS x COLS sums in registers.
// There are two copies of each slice. The next is fetched while the present one is multiplied,
// which hides the wait for memory and leaves one barrier for each slice.

#include "gpu/factors.cl"

#define ITEMS_ACROSS (TILE_COLS / COLS)
#define ITEMS_DOWN (TILE_ROWS / ROWS)

// X is A or B, and a line is a row of A or a column of B. One load is X_RUN elements, 1 or 4, and
// neighbouring work-items' loads go the way that memory is contiguous: along k, or across lines.
#define A_LINES TILE_ROWS
#define B_LINES TILE_COLS
#define RUNS(X) (X##_LINES * TILE_DEPTH / X##_RUN)
#define LOADS(X) ((RUNS(X) + GROUP - 1) / GROUP)
#define HAS_LOAD(X, i) (((i) + 1) * GROUP <= RUNS(X) || item + (i) * GROUP < RUNS(X))
#define SPOT(X, i) ((item + (i) * GROUP) * X##_RUN)
#define K_OF(X, i) (X##_ALONG_K ? SPOT(X, i) % TILE_DEPTH : SPOT(X, i) / X##_LINES)
#define LINE_OF(X, i) (X##_ALONG_K ? SPOT(X, i) / TILE_DEPTH : SPOT(X, i) % X##_LINES)
// Past an edge, the last lines are read again; those sums are never stored.
#define LAST_LINE(X, count) ((count) - (X##_ALONG_K ? 1 : X##_RUN))

// A work-item reads its factors four at a time, interleaved with its neighbours'. Where results
// are stored one by one, neighbours need neighbouring columns, so B's slice is shuffled to suit.
#define MY_ROW(i) (((i) / 4 * ITEMS_DOWN + down) * 4 + (i) % 4)
#define MY_COL(j) (((j) / WIDTH * ITEMS_ACROSS + across) * WIDTH)
#define A_SHUFFLED 0
#define B_SHUFFLED (WIDTH == 1 && GATES == 1)
#define SLOT(X, line)                                                                           \
    (X##_SHUFFLED ? ((line) / ITEMS_ACROSS / 4 * ITEMS_ACROSS + (line) % ITEMS_ACROSS) * 4      \
                        + (line) / ITEMS_ACROSS % 4                                             \
                  : (line))

// Dividing is slow, so where k stands for nested axes, each offset is found once for the group.
#define FIND_STEPS(X, x, side, k_start)                                                         \
    UNROLLED for (uint first = 0; X##_NESTED && first < TILE_DEPTH; first += GROUP)             \
        if (first + item < TILE_DEPTH) {                                                        \
            const idx k = (k_start) + first + item;                                             \
            x##_steps[side][first + item] = offset_in(AXES_OF(x##_depth), k);                   \
            if (X##_BOUNDED) place_steps[side][first + item] = offset_in(PLACES_OF(a_depth), k); \
        }
#define STEP(X, x, side, k_start, k)                                                            \
    (X##_NESTED ? x##_steps[side][k] : ((k_start) + (idx)(k)) * x##_depth_0)
#define A_BOUNDED BOUNDED
#define B_BOUNDED 0
#define A_HAS(i, side, k_start)                                                                 \
    IS_INSIDE(places[i] + (A_NESTED ? place_steps[side][K_OF(A, i)]                             \
                                    : ((k_start) + (idx)K_OF(A, i)) * PLACES_OF(a_depth).outer_stride))
#define B_HAS(i, side, k_start) true

// With WHOLE_SLICES no load needs a test: after the last slice, that one is fetched again.
#define IS_TERM(k) (WHOLE_SLICES || (k) < k_stop)

// From global memory to registers.
#define FETCH(X, x, side, k_start)                                                              \
    UNROLLED for (uint i = 0; i < LOADS(X); i++) {                                              \
        x##_next[i] = 0;                                                                        \
        if (HAS_LOAD(X, i) && IS_TERM((k_start) + (idx)K_OF(X, i)) && X##_HAS(i, side, k_start)) { \
            const idx at = x##_offsets[i] + STEP(X, x, side, k_start, K_OF(X, i));              \
            if (X##_RUN == 4) x##_next[i] = X##_FOUR(at);                                       \
            else x##_next[i].s0 = X##_ONE(at);                                                  \
        }                                                                                       \
    }

// One spare vector for each k spreads the writes along k over the banks.
#define PITCH(X) (X##_LINES / 4 + 1)
#define SLICE(X, x, side, k) (x##_slice[side] + (k) * PITCH(X))

// From registers to a slice.
#define PUT(X, x, side, i, lane)                                                                \
    ((local REAL *)SLICE(X, x, side, K_OF(X, i) + X##_ALONG_K * lane))                          \
        [SLOT(X, LINE_OF(X, i) + !X##_ALONG_K * lane)] = x##_next[i].s##lane
#define PLACE(X, x, side)                                                                       \
    UNROLLED for (uint i = 0; i < LOADS(X); i++) {                                              \
        if (!HAS_LOAD(X, i)) continue;                                                          \
        if (X##_RUN == 1) {                                                                     \
            PUT(X, x, side, i, 0);                                                              \
        } else if (X##_ALONG_K || X##_SHUFFLED) {                                               \
            PUT(X, x, side, i, 0); PUT(X, x, side, i, 1);                                       \
            PUT(X, x, side, i, 2); PUT(X, x, side, i, 3);                                       \
        } else {                                                                                \
            SLICE(X, x, side, K_OF(X, i))[LINE_OF(X, i) / 4] = x##_next[i];                     \
        }                                                                                       \
    }

KERNEL contract(
#include <parameters>
    FACTOR_SIZES SUM_SIZES, idx tiles_across, idx tiles_down, idx first_tile) {
    local Four a_slice[2][TILE_DEPTH * PITCH(A)], b_slice[2][TILE_DEPTH * PITCH(B)];
    local idx a_steps[2][TILE_DEPTH], b_steps[2][TILE_DEPTH], place_steps[2][TILE_DEPTH];
    const uint item = get_local_id(0) % GROUP;
#if ITEMS_ACROSS % 8 == 0 && ITEMS_DOWN % 4 == 0
    // 32 neighbours cover 4 x 8 blocks, so what they read together is one pass over 32 banks.
    const uint across = item / 32 % (ITEMS_ACROSS / 8) * 8 + item % 8;
    const uint down = item / (4 * ITEMS_ACROSS) * 4 + item / 8 % 4;
#else
    const uint across = item % ITEMS_ACROSS, down = item / ITEMS_ACROSS;
#endif
    const uidx tile = first_tile + get_group_id(0), band = tile / (uidx)tiles_across;
    const uidx sheet = band / (uidx)tiles_down;
    const idx col_start = (tile - band * tiles_across) * TILE_COLS;
    const idx row_start = (band - sheet * tiles_down) * TILE_ROWS;
    const idx plane = sheet / (uidx)parts, part = sheet - plane * parts;
    const idx k_first = part * part_depth, k_stop = min(depth, k_first + part_depth);
#include <start>
#include <plane>

    idx a_offsets[LOADS(A)], places[LOADS(A)], b_offsets[LOADS(B)];
    UNROLLED for (uint i = 0; i < LOADS(A); i++) {
        const idx row = min(row_start + (idx)LINE_OF(A, i), LAST_LINE(A, rows));
        a_offsets[i] = a_skip + ROW_OFFSET(AXES_OF(a_rows), row);
        places[i] = first_place + ROW_OFFSET(PLACES_OF(a_rows), row);
    }
    UNROLLED for (uint i = 0; i < LOADS(B); i++)
        b_offsets[i] = min(col_start + (idx)LINE_OF(B, i), LAST_LINE(B, cols)) * b_col;

    Four sums[ROWS][COLS / 4], a_next[LOADS(A)], b_next[LOADS(B)];
    UNROLLED for (int i = 0; i < ROWS; i++)
        UNROLLED for (int j = 0; j < COLS / 4; j++) sums[i][j] = 0;
#if A_NESTED || B_NESTED
    UNROLLED for (int side = 0; side < 2; side++) {
        FIND_STEPS(A, a, side, k_first + side * TILE_DEPTH)
        FIND_STEPS(B, b, side, k_first + side * TILE_DEPTH)
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    FETCH(A, a, 0, k_first)
    FETCH(B, b, 0, k_first)
    PLACE(A, a, 0)
    PLACE(B, b, 0)
    uint side = 0;
    idx k_start = k_first;
    do {  // An unrolling hint here makes Mesa's compiler abort.
        barrier(CLK_LOCAL_MEM_FENCE);
        const idx k_next =
            WHOLE_SLICES ? min(k_start, k_stop - 2 * TILE_DEPTH) + TILE_DEPTH : k_start + TILE_DEPTH;
        FETCH(A, a, side ^ 1, k_next)
        FETCH(B, b, side ^ 1, k_next)
        FIND_STEPS(A, a, side, k_start + 2 * TILE_DEPTH)
        FIND_STEPS(B, b, side, k_start + 2 * TILE_DEPTH)
        local const Four *my_a = SLICE(A, a, side, 0) + down, *my_b = SLICE(B, b, side, 0) + across;
        UNROLL_DEPTH for (int k = 0; k < TILE_DEPTH; k++) {
            Four b[COLS / 4];
            UNROLLED for (int j = 0; j < COLS / 4; j++)
                b[j] = my_b[k * PITCH(B) + j * ITEMS_ACROSS];
            UNROLLED for (int i = 0; i < ROWS; i += 4) {
                const Four a = my_a[k * PITCH(A) + i / 4 * ITEMS_DOWN];
                UNROLLED for (int j = 0; j < COLS / 4; j++) {
                    sums[i][j] = add_factors((Four)a.s0, b[j], sums[i][j]);
                    sums[i + 1][j] = add_factors((Four)a.s1, b[j], sums[i + 1][j]);
                    sums[i + 2][j] = add_factors((Four)a.s2, b[j], sums[i + 2][j]);
                    sums[i + 3][j] = add_factors((Four)a.s3, b[j], sums[i + 3][j]);
                }
            }
        }
        PLACE(A, a, side ^ 1)
        PLACE(B, b, side ^ 1)
        side ^= 1;
        k_start += TILE_DEPTH;
    } while (k_start < k_stop);

    UNROLLED for (int i = 0; i < ROWS; i++) {
        const idx row = row_start + MY_ROW(i);
        if (row >= rows) continue;
#include <row>
#if GATES == 4  // Four neighbouring columns make one of the outputs'.
        UNROLLED for (int j = 0; j < COLS / 4; j++) {
            const idx col = col_start / 4 + j * ITEMS_ACROSS + across;
            if (4 * col >= cols) continue;
            const REAL product0 = sums[i][j].s0, product1 = sums[i][j].s1;
            const REAL product2 = sums[i][j].s2, product3 = sums[i][j].s3;
#include <element>
        }
#else
        UNROLLED for (int j = 0; j < COLS; j += WIDTH) {
            const idx col = col_start + MY_COL(j);
            if (col >= cols) continue;
            const int lanes = min(cols - col, (idx)WIDTH);
            const VECTOR(REAL) product0 = RESULT(sums[i][j / 4], j % 4);
#include <element>
        }
#endif
    }
}
