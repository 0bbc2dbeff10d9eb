// Up to four rows times a coded matrix whose columns are contiguous. A team of neighbouring
// work-items shares four columns, and adds up in a tree. Each member takes four terms from both
// runs of a block, which may share their codes or their scale.

#include "gpu/factors.cl"

#define TERM(at, k) ((k) < depth ? A_ONE((at) + (k) * a_depth_0) : 0)

KERNEL contract(
#include <parameters>
    FACTOR_SIZES SUM_SIZES, idx team) {
    local Four tree[ROWS][GROUP];
    const int item = get_local_id(0), member = item & (team - 1);
    const idx plane = 0, part = 0, col_start = (get_global_id(0) >> (31 - clz((int)team))) * 4;
#include <start>
#include <plane>

    idx lines[4];  // Past the edge, the last column is read again.
    Four sums[ROWS];
    UNROLLED for (int n = 0; n < 4; n++) lines[n] = min(col_start + n, cols - 1) * b_col;
    UNROLLED for (int i = 0; i < ROWS; i++) sums[i] = 0;
    for (uidx block = member / 4; block * 32 < (uidx)depth; block += team / 4) {
        UNROLLED for (int run = 0; run < 2; run++) {
            const idx k = block * 32 | run * 16 | member % 4 * 4;
            Four b[4];
            UNROLLED for (int n = 0; n < 4; n++) b[n] = B_LEVELS(lines[n], k);
            const Four scales = (Four)(B_SCALE(lines[0], k), B_SCALE(lines[1], k),
                                       B_SCALE(lines[2], k), B_SCALE(lines[3], k));
            UNROLLED for (int i = 0; i < ROWS; i++) {
                const idx at = i * a_rows_0;
#if A_RUN == 4
                const Four a = k < depth ? A_FOUR(at + k) : (Four)0;
#else
                const Four a = (Four)(TERM(at, k), TERM(at, k + 1), TERM(at, k + 2), TERM(at, k + 3));
#endif
                Four terms = 0;
                UNROLLED for (int m = 0; m < 4; m++) {
                    const Four across = (Four)(LANE(b[0], m), LANE(b[1], m), LANE(b[2], m), LANE(b[3], m));
                    terms = add_factors((Four)LANE(a, m), across, terms);
                }
                sums[i] = add_factors(terms, scales, sums[i]);
            }
        }
    }
    UNROLLED for (int i = 0; i < ROWS; i++) tree[i][item] = sums[i];
    for (int step = team / 2; step > 0; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (member < step)
            UNROLLED for (int i = 0; i < ROWS; i++) tree[i][item] += tree[i][item + step];
    }
    if (member == 0)
        for (idx row = 0; row < ROWS; row++) {
            const Four total = tree[row][item];
#include <row>
            UNROLLED for (int j = 0; j < 4; j += WIDTH) {
                const idx col = col_start + j;
                if (col >= cols) continue;
                const int lanes = min(cols - col, (idx)WIDTH);
                const VECTOR(REAL) product0 = RESULT(total, j);
#include <element>
            }
        }
}
