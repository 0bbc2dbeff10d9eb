// Matrix products and convolutions. Each task packs a panel of B that is VECTORS vectors wide,
// and sweeps its rows of A past it with ROWS x VECTORS accumulators in registers. A is read in
// place, one element at a time, so any strides suit it.

#include "cpu/factors.cl"

#define PANEL (VECTORS * 16)
#define PIECES (16 / FACTOR_LANES)  // Two where whole vectors would not fit in the registers.

INLINE void pack(Vector *panel, global const REAL *b, Axes b_depth, idx b_col,
                 idx k_start, int count, int width) {
#if B_ALONG_K
    ROLLED for (int j = 0; j < VECTORS; j++)
        ROLLED for (int k = 0; k < count; k += 16)
            PASTE(transpose_, REAL)(b + j * 16 * b_col + k_start + k, b_col, count - k,
                                    width - j * 16, panel + k * VECTORS + j, VECTORS);
#else
    Walker at = walker_at(b_depth, k_start);
    ROLLED for (int k = 0; k < count; k++, advance(&at, b_depth))
        UNROLLED for (int j = 0; j < VECTORS; j++)
            panel[k * VECTORS + j] =
                PASTE(load_, REAL)(b + at.offset + j * 16, 1, 0, clamp(width - j * 16, 0, 16));
#endif
}

KERNEL contract(
#include <parameters>
    FACTOR_SIZES SUM_SIZES, idx task_rows, idx block_depth) {
    const idx col_start = get_group_id(0) * PANEL, width = min(cols - col_start, (idx)PANEL);
    const idx row_start = get_group_id(1) * task_rows, row_stop = min(rows, row_start + task_rows);
    const idx plane = THIRD_GROUP / parts, part = THIRD_GROUP % parts;
    const idx k_first = part * part_depth, k_stop = min(depth, k_first + part_depth);
    Vector panel[BLOCK_DEPTH * VECTORS], sums[TASK_ROWS][VECTORS];
    idx a_steps[BLOCK_DEPTH];
#include <start>
#include <plane>

    for (idx k_start = k_first; k_start == k_first || k_start < k_stop; k_start += block_depth) {
        const int count = min(k_stop - k_start, block_depth);
        const bool first = k_start == k_first, last = k_start + block_depth >= k_stop;
        pack(panel, B + col_start * b_col, AXES_OF(b_depth), b_col, k_start, count, width);
        Walker at = walker_at(AXES_OF(a_depth), k_start);
        ROLLED for (int k = 0; k < count; k++, advance(&at, AXES_OF(a_depth)))
            a_steps[k] = at.offset;

        at = walker_at(AXES_OF(a_rows), row_start);
        ROLLED for (idx top = row_start; top < row_stop; top += ROWS) {
            global const REAL *a[ROWS];
            UNROLLED for (int i = 0; i < ROWS; i++) {
                a[i] = A + at.offset;
                if (top + i + 1 < row_stop) advance(&at, AXES_OF(a_rows));  // Else repeat a row.
            }
            // Sums wait here between blocks of k. With a single block, one tile's room will do.
            Vector(*tile)[VECTORS] = sums + (first && last ? 0 : top - row_start);
            ROLLED for (int piece = 0; piece < PIECES; piece++) {
#define PIECE(vector) ((FACTORS *)&(vector))[piece]
                FACTORS block[ROWS][VECTORS];
                UNROLLED for (int i = 0; i < ROWS; i++)
                    UNROLLED for (int j = 0; j < VECTORS; j++) block[i][j] = 0;
                ROLLED for (int k = 0; k < count; k++) {
                    const idx step = a_steps[k];
                    UNROLLED for (int i = 0; i < ROWS; i++)
                        UNROLLED for (int j = 0; j < VECTORS; j++)
                            block[i][j] = add_factors((FACTORS)a[i][step], PIECE(panel[k * VECTORS + j]),
                                                      block[i][j]);
                }
                if (!first)
                    UNROLLED for (int i = 0; i < ROWS; i++)
                        UNROLLED for (int j = 0; j < VECTORS; j++) block[i][j] += PIECE(tile[i][j]);
                UNROLLED for (int i = 0; i < ROWS; i++)
                    UNROLLED for (int j = 0; j < VECTORS; j++) PIECE(tile[i][j]) = block[i][j];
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
