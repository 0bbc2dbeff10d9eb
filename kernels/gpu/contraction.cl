// Matrix products and convolutions. A work-group computes a TILE_ROWS x TILE_COLS tile from
// slices of A and B in local memory, and each work-item keeps ROWS x COLS sums in registers.
// The next slices are fetched while the present ones are multiplied.

#include "contraction.cl"

#define ITEMS_ACROSS (TILE_COLS / COLS)
#define ITEMS_DOWN (TILE_ROWS / ROWS)
#define A_LOADS (TILE_ROWS * TILE_DEPTH / GROUP)
#define B_LOADS (TILE_COLS * TILE_DEPTH / GROUP)

// Load number i of a work-item. Neighbouring work-items go the way that memory is contiguous.
#define SPOT(i) (item + (i) * GROUP)
#define A_K(i) (A_ALONG_K ? SPOT(i) % TILE_DEPTH : SPOT(i) / TILE_ROWS)
#define A_ROW(i) (A_ALONG_K ? SPOT(i) / TILE_DEPTH : SPOT(i) % TILE_ROWS)
#define B_K(i) (B_ALONG_K ? SPOT(i) % TILE_DEPTH : SPOT(i) / TILE_COLS)
#define B_COL(i) (B_ALONG_K ? SPOT(i) / TILE_DEPTH : SPOT(i) % TILE_COLS)

// A work-item's sums come in runs that it reads as one vector, interleaved with its neighbours'.
#define MY_ROW(i) (((i) / 4 * ITEMS_DOWN + down) * 4 + (i) % 4)
#define MY_COL(j) (((j) / WIDTH * ITEMS_ACROSS + across) * WIDTH + (j) % WIDTH)

#if NESTED_DEPTH
// Dividing is slow, so each offset along k is found once for the whole group.
#define FIND_STEPS(k_start)                                               \
    for (uint k = item; k < TILE_DEPTH; k += GROUP) {                     \
        a_steps[k] = offset_in(AXES_OF(a_depth), (k_start) + k);          \
        b_steps[k] = offset_in(AXES_OF(b_depth), (k_start) + k);          \
    }
#define STEP(name, k_start, k) name##_steps[k]
#else
#define FIND_STEPS(k_start)
#define STEP(name, k_start, k) (((k_start) + (idx)(k)) * name##_depth_0)
#endif

#define FETCH(k_start)                                                                         \
    UNROLLED for (uint i = 0; i < A_LOADS; i++)                                                \
        a_next[i] = (k_start) + (idx)A_K(i) < k_stop                                           \
                        ? A[a_offsets[i] + STEP(a, k_start, A_K(i))] : 0;                      \
    UNROLLED for (uint i = 0; i < B_LOADS; i++)                                                \
        b_next[i] = (k_start) + (idx)B_K(i) < k_stop                                           \
                        ? B[b_offsets[i] + STEP(b, k_start, B_K(i))] : 0;

KERNEL contract(
#include <parameters>
    AXES(a_rows), AXES(a_depth), AXES(b_depth), idx b_col, idx rows, idx cols, idx depth,
    idx parts, idx part_depth, idx part_stride, idx tiles_across, idx tiles_down) {
    // The padding spreads a slice's rows over the banks, and keeps them aligned.
    local REAL a_slice[TILE_DEPTH][TILE_ROWS + 4] __attribute__((aligned(32)));
    local REAL b_slice[TILE_DEPTH][TILE_COLS + 4] __attribute__((aligned(32)));
#if NESTED_DEPTH
    local idx a_steps[TILE_DEPTH], b_steps[TILE_DEPTH];
#endif
    const uint item = get_local_id(0) % GROUP, across = item % ITEMS_ACROSS;
    const uint down = item / ITEMS_ACROSS;
    const idx band = get_group_id(0) / tiles_across, sheet = band / tiles_down;
    const idx col_start = (get_group_id(0) - band * tiles_across) * TILE_COLS;
    const idx row_start = (band - sheet * tiles_down) * TILE_ROWS;
    const idx plane = sheet / parts, part = sheet - plane * parts;
    const idx k_first = part * part_depth, k_stop = min(depth, k_first + part_depth);
#include <start>
#include <plane>

    // Past an edge, the last row or column is read again; those sums are never stored.
    idx a_offsets[A_LOADS], b_offsets[B_LOADS];
    UNROLLED for (uint i = 0; i < A_LOADS; i++) {
        const idx row = min(row_start + (idx)A_ROW(i), rows - 1);
        a_offsets[i] = NESTED_ROWS ? offset_in(AXES_OF(a_rows), row) : row * a_rows_0;
    }
    UNROLLED for (uint i = 0; i < B_LOADS; i++)
        b_offsets[i] = min(col_start + (idx)B_COL(i), cols - 1) * b_col;

    REAL sums[ROWS][COLS], a_next[A_LOADS], b_next[B_LOADS];
    UNROLLED for (int i = 0; i < ROWS; i++) UNROLLED for (int j = 0; j < COLS; j++) sums[i][j] = 0;
    FIND_STEPS(k_first)
    barrier(CLK_LOCAL_MEM_FENCE);
    FETCH(k_first)
    for (idx k_next = k_first + TILE_DEPTH; k_next - TILE_DEPTH < k_stop; k_next += TILE_DEPTH) {
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLLED for (uint i = 0; i < A_LOADS; i++) a_slice[A_K(i)][A_ROW(i)] = a_next[i];
        UNROLLED for (uint i = 0; i < B_LOADS; i++) b_slice[B_K(i)][B_COL(i)] = b_next[i];
        FIND_STEPS(k_next)
        barrier(CLK_LOCAL_MEM_FENCE);
        FETCH(k_next)
        UNROLL_DEPTH for (int k = 0; k < TILE_DEPTH; k++) {
            REAL a[ROWS], b[COLS];
            UNROLLED for (int i = 0; i < ROWS; i++) a[i] = a_slice[k][MY_ROW(i)];
            UNROLLED for (int j = 0; j < COLS; j++) b[j] = b_slice[k][MY_COL(j)];
            UNROLLED for (int i = 0; i < ROWS; i++)
                UNROLLED for (int j = 0; j < COLS; j++) sums[i][j] += a[i] * b[j];
        }
    }

    UNROLLED for (int i = 0; i < ROWS; i++) {
        const idx row = row_start + MY_ROW(i);
        if (row >= rows) continue;
#include <row>
        UNROLLED for (int j = 0; j < COLS; j += WIDTH) {
            const idx col = col_start + MY_COL(j);
            if (col >= cols) continue;
            const int lanes = min(cols - col, (idx)WIDTH);
#if WIDTH == 4
            const VECTOR(REAL) product =
                (VECTOR(REAL))(sums[i][j], sums[i][j + 1], sums[i][j + 2], sums[i][j + 3]);
#else
            const REAL product = sums[i][j];
#endif
#include <element>
        }
    }
}
