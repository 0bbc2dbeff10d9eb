// Depthwise convolutions, in which each column has its own element of A. Nothing is reused, so a
// task goes through memory in order, all its columns at each pixel, and pads as it reads.

#include "cpu/factors.cl"

KERNEL contract(
#include <parameters>
    FACTOR_SIZES SUM_SIZES, idx task_rows, idx task_cols) {
    const idx col_start = get_group_id(0) * task_cols, col_stop = min(cols, col_start + task_cols);
    const idx row_start = get_group_id(1) * task_rows, row_stop = min(rows, row_start + task_rows);
    const idx plane = 0, part = THIRD_GROUP;
    const idx k_first = part * part_depth, k_stop = min(depth, k_first + part_depth);
    // Sums wait here between blocks of k, if there are several.
    Vector totals[WAITING_ROWS][TASK_VECTORS];
    idx a_steps[BLOCK_DEPTH], b_steps[BLOCK_DEPTH], places[BLOCK_DEPTH];
#include <start>
#include <plane>

    Walker a_at = walker_at(AXES_OF(a_depth), k_first), b_at = walker_at(AXES_OF(b_depth), k_first);
    Walker place_at = walker_at(PLACES_OF(a_depth), k_first);
    for (idx k_start = k_first; k_start < k_stop; k_start += BLOCK_DEPTH) {
        const int count = min(k_stop - k_start, (idx)BLOCK_DEPTH);
        const bool first = k_start == k_first, last = k_start + BLOCK_DEPTH >= k_stop;
        ROLLED for (int k = 0; k < count; k++) {
            a_steps[k] = a_skip + a_at.offset, b_steps[k] = b_at.offset;
            places[k] = first_place + place_at.offset;
            advance(&a_at, AXES_OF(a_depth)), advance(&b_at, AXES_OF(b_depth));
            advance(&place_at, PLACES_OF(a_depth));
        }
        Walker at = walker_at(AXES_OF(a_rows), row_start);
        Walker place = walker_at(PLACES_OF(a_rows), row_start);
        ROLLED for (idx row = row_start; row < row_stop; row++) {
#include <row>
            ROLLED for (idx left = col_start; left < col_stop; left += VECTORS * 16) {
#define LANES_AT(j) (WHOLE_VECTORS ? 16 : (int)clamp(col_stop - left - 16 * (j), (idx)0, (idx)16))
#define A_PART(j) A_LANES(a + left + 16 * (j), LANES_AT(j))
#define B_PART(j) B_LANES(b_steps[k], left + 16 * (j), LANES_AT(j))
                Vector sums[VECTORS];
                UNROLLED for (int j = 0; j < VECTORS; j++) sums[j] = 0;
                ROLLED for (int k = 0; k < count; k++) {
                    // Padding is still multiplied, as its product with inf or NaN is NaN.
                    const bool inside = IS_INSIDE(place.offset + places[k]);
                    global const A_STORED *a = A_ORIGIN + at.offset + a_steps[k];
                    if (inside)
                        UNROLLED for (int j = 0; j < VECTORS; j++)
                            sums[j] = add_factors(A_PART(j), B_PART(j), sums[j]);
                    else
                        UNROLLED for (int j = 0; j < VECTORS; j++)
                            sums[j] = add_factors(0, B_PART(j), sums[j]);
                }
                UNROLLED for (int j = 0; j < VECTORS; j++) {
                    Vector *total =
                        totals[first && last ? 0 : row - row_start] + (left - col_start) / 16 + j;
                    const Vector product0 = first ? sums[j] : sums[j] + *total;
                    const idx col = left + 16 * j;
                    const int lanes = LANES_AT(j);
                    if (!last) {
                        *total = product0;
                    } else if (lanes) {
#include <element>
                    }
                }
            }
            advance(&at, AXES_OF(a_rows)), advance(&place, PLACES_OF(a_rows));
        }
    }
}
