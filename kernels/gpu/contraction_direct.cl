// Products with no local memory and no barriers. A work-item keeps ROWS x COLS sums in registers,
// and reads its factors itself, K_RUN terms at a time. Its neighbours have the next columns, and
// then the next rows, or with PLANES_BESIDE the next planes.

#include "gpu/factors.cl"

// The summed axes are walked without dividing. A step has A's, its place's and B's in one vector.
#if INDEX_BITS == 64
typedef long4 Step;
#else
typedef int4 Step;
#endif
// Here a fourth axis is the outermost, and has stride number 3.
#if BOUNDED
#define PLACE_STRIDES STRIDES(place),
#define STEP(axis) ((Step)(a_##axis, place_##axis, b_##axis, 0))
#else
#define PLACE_STRIDES
#define STEP(axis) ((Step)(a_##axis, 0, b_##axis, 0))
#endif

// Past an edge, the last row or columns are read again; those sums are never stored.
#define COLUMN(j, run) min(col_start + (j), cols - (run))
#define ONE(X, at, step, j) X##_ONE((at) + COLUMN(j, 1) * (step))
#define SIDE_BY_SIDE(X, at, step, j)                                                            \
    (X##_RUN == 4 ? X##_FOUR((at) + COLUMN(j, 4))                                               \
                  : (Four)(ONE(X, at, step, j), ONE(X, at, step, j + 1),                        \
                           ONE(X, at, step, j + 2), ONE(X, at, step, j + 3)))

// Gives n % length, and leaves n / length in n.
INLINE idx take(uidx *n, uidx length) {
    const uidx whole = *n;
    *n = whole / length;
    return whole - *n * length;
}

KERNEL contract(
#include <parameters>
    A_AXES(a_rows), IF_FOUR(idx outer_length,) idx middle, idx inner,
    STRIDES(a), PLACE_STRIDES STRIDES(b), idx b_col, BOUNDS
    SUM_SIZES, idx planes, idx blocks_down, idx blocks_across, idx strip, idx first, idx stop) {
    uidx job = first + get_global_id(0);
    if (job >= stop) return;
    idx across = take(&job, strip);
    const idx plane_beside = PLANES_BESIDE ? take(&job, planes) : 0;
    const idx row_start = take(&job, blocks_down) * ROWS;
    if (strip < blocks_across) across += take(&job, (blocks_across + strip - 1) / strip) * strip;
    if (across >= blocks_across) return;
    const idx plane = PLANES_BESIDE ? plane_beside : take(&job, planes), part = job;
    const idx col_start = across * COLS;
    const idx k_first = part * part_depth, k_stop = min(depth, k_first + part_depth);
#include <start>
#include <plane>

    idx offsets[ROWS], places[ROWS];
    Four sums[ROWS][COLS / 4];
    UNROLLED for (int i = 0; i < ROWS; i++) {
        const idx row = min(row_start + i, rows - 1);
        offsets[i] = a_skip + ROW_OFFSET(AXES_OF(a_rows), row);
        places[i] = first_place + ROW_OFFSET(PLACES_OF(a_rows), row);
        UNROLLED for (int j = 0; j < COLS / 4; j++) sums[i][j] = 0;
    }
    uidx outer = k_first;
    idx at_inner = NESTED_DEPTH ? take(&outer, inner) : k_first;
    idx at_middle = NESTED_DEPTH ? take(&outer, middle) : 0;
    Step at = at_inner * STEP(2) + at_middle * STEP(1);
#if NESTING == 4
    idx at_outer = NESTED_DEPTH ? take(&outer, outer_length) : 0;
    if (NESTED_DEPTH) at += at_outer * STEP(0) + (idx)outer * STEP(3);
#else
    if (NESTED_DEPTH) at += (idx)outer * STEP(0);
#endif
    for (idx k = k_first; k < k_stop; k += K_RUN) {
        Four b[K_RUN][COLS / 4];
        UNROLLED for (int j = 0; j < COLS / 4; j++) {
#if B_ALONG_K && B_RUN == 4
            Four along[4];
            UNROLLED for (int n = 0; n < 4; n++)
                along[n] = B_FOUR(at.z + COLUMN(4 * j + n, 1) * b_col);
            UNROLLED for (int n = 0; n < 4; n++)
                b[n][j] = (Four)(LANE(along[0], n), LANE(along[1], n),
                                 LANE(along[2], n), LANE(along[3], n));
#else
            UNROLLED for (int n = 0; n < K_RUN; n++)
                b[n][j] = SIDE_BY_SIDE(B, at.z + n * b_2, b_col, 4 * j);
#endif
        }
        UNROLLED for (int i = 0; i < ROWS; i++) {
            const bool inside = IS_INSIDE(places[i] + at.y);
            const idx from = offsets[i] + at.x;
            Four a = 0;
#if !DEPTHWISE
            if (inside) a = A_RUN == 4 ? A_FOUR(from) : (Four)A_ONE(from);
#endif
            UNROLLED for (int j = 0; j < COLS / 4; j++) {
#if DEPTHWISE
                if (inside) a = SIDE_BY_SIDE(A, from, 1, 4 * j);
#endif
                UNROLLED for (int n = 0; n < K_RUN; n++)
                    sums[i][j] = add_factors(DEPTHWISE ? a : (Four)LANE(a, n), b[n][j], sums[i][j]);
            }
        }
        at += K_RUN * STEP(2);
        if (NESTED_DEPTH && (at_inner += K_RUN) == inner) {
            at_inner = 0;
            at += STEP(1) - inner * STEP(2);
            if (++at_middle == middle) {
                at_middle = 0, at += STEP(0) - middle * STEP(1);
#if NESTING == 4
                if (++at_outer == outer_length) at_outer = 0, at += STEP(3) - outer_length * STEP(0);
#endif
            }
        }
    }

    UNROLLED for (int i = 0; i < ROWS; i++) {
        const idx row = row_start + i;
        if (row >= rows) continue;
#include <row>
        UNROLLED for (int j = 0; j < COLS; j += WIDTH) {
            const idx col = col_start + j;
            if (col >= cols) continue;
            const int lanes = min(cols - col, (idx)WIDTH);
            const VECTOR(REAL) product0 = RESULT(sums[i][j / 4], j % 4);
#include <element>
        }
    }
}
