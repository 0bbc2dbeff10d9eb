// Matrix products and convolutions. Each task packs PANELS panels of B that are VECTORS vectors
// wide, and sweeps its rows of A past them with ROWS x VECTORS accumulators in registers. A is read
// in place, one element at a time, so any strides suit it; or, if it converts, from a strip.

#include "cpu/factors.cl"

#define PANEL (VECTORS * 16)
#define PIECES (16 / FACTOR_LANES)  // Two where whole vectors would not fit in the registers.

#if !A_CONVERTS
#define A_AT(i, k) a[i][a_steps[k]]
#elif A_ALONG_K
#define STRIP_PITCH (BLOCK_DEPTH + 16)
#define A_AT(i, k) strip[(i) * STRIP_PITCH + (k)]

// `runs[k]` counts the terms from k on that lie side by side.
INLINE void fill_strip(REAL *strip, global const A_STORED **a, const idx *steps, const int *runs, int count) {
    ROLLED for (int k = 0; k < count; k += min(runs[k], 16)) {
        if (runs[k] >= 16)
            UNROLLED for (int i = 0; i < ROWS; i++) PUT_LANES(&A_AT(i, k), A_LANES(a[i] + steps[k], 16));
        else
            ROLLED for (int i = 0; i < ROWS; i++) PUT_LANES(&A_AT(i, k), A_LANES(a[i] + steps[k], runs[k]));
    }
}
#else
#define STRIP_PITCH BLOCK_DEPTH
#define A_AT(i, k) strip[(k) * ROWS + (i)]

INLINE void fill_strip(REAL *strip, global const A_STORED **a, const idx *steps, const int *runs, int count) {
    VECTOR(A_STORED) gathered[BLOCK_DEPTH * ROWS / 16];
    A_STORED *stored = (A_STORED *)gathered;
    bool beside = true;
    UNROLLED for (int i = 1; i < ROWS; i++) beside &= a[i] == a[0] + i;
    if (beside)  // The compiler joins these moves.
        ROLLED for (int k = 0; k < count; k++)
            UNROLLED for (int i = 0; i < ROWS; i++) stored[k * ROWS + i] = a[0][steps[k] + i];
    else
        ROLLED for (int k = 0; k < count; k++)
            UNROLLED for (int i = 0; i < ROWS; i++) stored[k * ROWS + i] = a[i][steps[k]];
    for (int j = 0; j < count * ROWS; j += 16) PUT_LANES(strip + j, a_value(gathered[j / 16], 0));
}
#endif

KERNEL contract(
#include <parameters>
    FACTOR_SIZES SUM_SIZES, idx task_rows, idx block_depth) {
    const idx col_start = get_group_id(0) * PANELS * PANEL;
    const idx width = min(cols - col_start, (idx)(PANELS * PANEL));
    const idx row_start = get_group_id(1) * task_rows, row_stop = min(rows, row_start + task_rows);
    const idx plane = THIRD_GROUP / parts, part = THIRD_GROUP % parts;
    const idx k_first = part * part_depth, k_stop = min(depth, k_first + part_depth);
    Vector panels[PANELS][BLOCK_DEPTH * VECTORS], sums[TASK_ROWS][PANELS * VECTORS];
    idx a_steps[BLOCK_DEPTH];
#if A_CONVERTS
    REAL strip[ROWS * STRIP_PITCH];
    int runs[BLOCK_DEPTH];
#endif
#include <start>
#include <plane>

    for (idx k_start = k_first; k_start == k_first || k_start < k_stop; k_start += block_depth) {
        const int count = min(k_stop - k_start, block_depth);
        const bool first = k_start == k_first, last = k_start + block_depth >= k_stop;
        ROLLED for (int p = 0; p < PANELS && p * PANEL < width; p++) {
            Vector *panel = panels[p];
            const idx left = col_start + p * PANEL, filled = width - p * PANEL;
#include "cpu/pack.cl"
        }
        Walker at = walker_at(AXES_OF(a_depth), k_start);
        ROLLED for (int k = 0; k < count; k++, advance(&at, AXES_OF(a_depth)))
            a_steps[k] = at.offset;
#if A_CONVERTS
        ROLLED for (int k = count - 1; k >= 0; k--)
            runs[k] = k + 1 < count && a_steps[k + 1] == a_steps[k] + 1 ? runs[k + 1] + 1 : 1;
#endif

        // With few rows, packing is mostly a wait for memory. So the sums ask, a line at a time, for
        // the next block of B, or for the first of the next task, which this core is likely to get.
        global const B_STORED *coming =
            last ? B_ADDRESS((col_start + PANELS * PANEL) * b_col, k_first * b_depth_0)
                 : B_ADDRESS(col_start * b_col, (k_start + count) * b_depth_0);
        int asked = 0;
        at = walker_at(AXES_OF(a_rows), row_start);
        ROLLED for (idx top = row_start; top < row_stop; top += ROWS) {
            global const A_STORED *a[ROWS];
            UNROLLED for (int i = 0; i < ROWS; i++) {
                a[i] = A_ORIGIN + at.offset;
                if (top + i + 1 < row_stop) advance(&at, AXES_OF(a_rows));  // Else repeat a row.
            }
#if A_CONVERTS
            fill_strip(strip, a, a_steps, runs, count);
#endif
            // Sums wait here between blocks of k. With a single block, one tile's room will do.
            Vector(*tile)[PANELS * VECTORS] = sums + (first && last ? 0 : top - row_start);
            ROLLED for (int turn = 0; turn < PANELS * PIECES && turn / PIECES * PANEL < width; turn++) {
                const int p = PANELS > 1 ? turn / PIECES : 0, piece = turn % PIECES;
                const Vector *panel = panels[p];
#define PIECE(vector) ((FACTORS *)&(vector))[piece]
                FACTORS block[ROWS][VECTORS];
                UNROLLED for (int i = 0; i < ROWS; i++)
                    UNROLLED for (int j = 0; j < VECTORS; j++) block[i][j] = 0;
                ROLLED for (int some = 0; some < count; some += 16) {
                    UNROLLED for (int j = 0; j < VECTORS; j++)
                        PREFETCH(coming + (B_ALONG_K ? (j * 16 + asked % 16) * b_col + (asked & -16)
                                                     : asked * b_depth_0 + j * 16), 2);
                    asked += asked < count;
                    ROLLED for (int k = some; k < min(some + 16, count); k++)
                        UNROLLED for (int i = 0; i < ROWS; i++)
                            UNROLLED for (int j = 0; j < VECTORS; j++)
                                block[i][j] = add_factors((FACTORS)A_AT(i, k),
                                                          PIECE(panel[k * VECTORS + j]), block[i][j]);
                }
                if (!first)
                    UNROLLED for (int i = 0; i < ROWS; i++)
                        UNROLLED for (int j = 0; j < VECTORS; j++)
                            block[i][j] += PIECE(tile[i][p * VECTORS + j]);
                UNROLLED for (int i = 0; i < ROWS; i++)
                    UNROLLED for (int j = 0; j < VECTORS; j++)
                        PIECE(tile[i][p * VECTORS + j]) = block[i][j];
            }
            if (!last) continue;
            ROLLED for (idx row = top; row < min(row_stop, top + ROWS); row++) {
#include <row>
#if GATES == 4  // Four neighbouring columns make one of the outputs'. A panel has at most 16 of those.
#define AT(j) tile[row - top][j < VECTORS ? j : 0]
                const idx col = col_start / 4;
                const int lanes = width / 4;
#define GATE(first, second) \
    (Vector)(AT(0).first.second, AT(1).first.second, AT(2).first.second, AT(3).first.second)
                const Vector product0 = GATE(even, even), product1 = GATE(odd, even);
                const Vector product2 = GATE(even, odd), product3 = GATE(odd, odd);
#include <element>
#else
                ROLLED for (int j = 0; j < width; j += 16) {
                    const idx col = col_start + j;
                    const int lanes = min(width - j, (idx)16);
                    const Vector product0 = tile[row - top][j / 16];
#include <element>
                }
#endif
            }
        }
    }
}
