// Up to four rows times a matrix whose columns are contiguous, such as a layer's weights. All that
// matters is to read the matrix once and in order, so a task follows STREAMS stretches of it.

#include "cpu/factors.cl"

#if FACTOR_LANES == 16
#define ADD_PRODUCTS(x, y, sum) add_factors(x, y, sum)
#define PRODUCTS(x, y) ((x) * (y))
#define EIGHT_OF(sum) ((sum).lo + (sum).hi)
#else
#define ADD_PRODUCTS(x, y, sum) add_factors((x).hi, (y).hi, add_factors((x).lo, (y).lo, sum))
#define PRODUCTS(x, y) add_factors((x).hi, (y).hi, (x).lo * (y).lo)
#define EIGHT_OF(sum) (sum)
#endif

#define ADD_TERMS(k, count, chain)                                                              \
    UNROLLED for (int n = 0; n < STREAMS; n++) {                                                \
        const Vector y = B_LANES(lines[n], k, count);                                           \
        UNROLLED for (int i = 0; i < ROWS; i++)                                                 \
            sums[n][i][chain] = ADD_PRODUCTS(x[(k) / 16 * ROWS + i], y, sums[n][i][chain]);     \
    }

// Few sums would wait for each other, so each has two chains of additions.
#define CHAINS (!CODED && STREAMS * ROWS < 6 ? 2 : 1)

KERNEL contract(
#include <parameters>
    FACTOR_SIZES SUM_SIZES, idx stream_cols) {
    const idx plane = THIRD_GROUP, part = 0;
    const idx first = get_group_id(0) * STREAMS * stream_cols;
    Vector x[ROOM / 16];
#include <start>
#include <plane>

    for (idx k = 0; k < depth; k += 16)
        ROLLED for (int i = 0; i < ROWS; i++)
            x[k / 16 * ROWS + i] = a_value(PASTE(load_, A_STORED)(
                A_ORIGIN + i * a_rows_0 + k * a_depth_0, a_depth_0, 0, min(depth - k, (idx)16)), 0);

    for (idx left = first; left < min(first + stream_cols, cols); left += 16) {
        Vector totals[STREAMS][ROWS];
        ROLLED for (int lane = 0; lane < 16; lane++) {
            idx lines[STREAMS];  // Past the edge, the last column is read again.
            FACTORS sums[STREAMS][ROWS][CHAINS];
            UNROLLED for (int n = 0; n < STREAMS; n++) {
                lines[n] = min(left + n * stream_cols + lane, cols - 1) * b_col;
                UNROLLED for (int i = 0; i < ROWS; i++) sums[n][i][0] = sums[n][i][CHAINS - 1] = 0;
            }
            ROLLED for (uidx block = 0; block < (uidx)depth / 32; block++) {
                UNROLLED for (int n = 0; n < STREAMS; n++)
                    UNROLLED for (int line = 0; line < 32 * sizeof(B_STORED); line += 64)
                        PREFETCH((global const char *)B_ADDRESS(lines[n], block * 32) + line + AHEAD, 3);
#if CODED  // A scale multiplies the sum of its terms, and not each of them.
                UNROLLED for (int n = 0; n < STREAMS; n++) {
                    const Vector y = B_LEVELS(lines[n], block * 32, 16), z = B_LEVELS(lines[n], block * 32 + 16, 16);
                    const FACTORS of_y = B_SCALE(lines[n], block * 32), of_z = B_SCALE(lines[n], block * 32 + 16);
                    UNROLLED for (int i = 0; i < ROWS; i++) {
                        const Vector *own = x + 2 * block * ROWS + i;
                        const FACTORS terms = PRODUCTS(own[0], y);
                        FACTORS *sum = sums[n][i];
                        *sum = SCALE_RUNS == 1 ? add_factors(ADD_PRODUCTS(own[ROWS], z, terms), of_y, *sum)
                                               : add_factors(PRODUCTS(own[ROWS], z), of_z, add_factors(terms, of_y, *sum));
                    }
                }
#else
                ADD_TERMS(block * 32, 16, 0)
                ADD_TERMS(block * 32 + 16, 16, CHAINS - 1)
#endif
            }
            ROLLED for (idx k = depth / 32 * 32; k < depth; k += 16)
                ADD_TERMS(k, min(depth - k, (idx)16), 0)
            UNROLLED for (int n = 0; n < STREAMS; n++)
                UNROLLED for (int i = 0; i < ROWS; i++) {
                    const FACTORS sum = CHAINS == 1 ? sums[n][i][0] : sums[n][i][0] + sums[n][i][CHAINS - 1];
                    const float8 eight = EIGHT_OF(sum);
                    const float4 four = eight.lo + eight.hi;
                    const float2 two = four.lo + four.hi;
                    ((float *)&totals[n][i])[lane] = two.x + two.y;
                }
        }
        ROLLED for (idx row = 0; row < ROWS; row++) {
#include <row>
            ROLLED for (int n = 0; n < STREAMS; n++) {
                const idx col = left + n * stream_cols;
                if (col >= cols) break;
                const int lanes = min(cols - col, (idx)16);
                const Vector product0 = totals[n][row];
#include <element>
            }
        }
    }
}
