// The sparse product for few columns. A work-group has one job. It reads a chunk's entries side
// by side and keeps their products in local memory, where each work-item then sums a row.

#include "sparse.cl"

#define RUN 16  // Runs of products are summed first, so that a long row takes few additions.

KERNEL stage_rows(SPARSE_PARAMETERS) {
    local Value products[GROUP * RUN], runs[GROUP];
    local idx bounds[2];
    SPARSE_START;
    const int item = get_local_id(0);
    const idx job = first_job + get_group_id(0), chunk = job / columns, column = job - chunk * columns;
    for (int end = item; end < 2; end += GROUP) bounds[end] = rows_within(indptr, rows, STEPS_BEFORE(chunk + end));
    barrier(CLK_LOCAL_MEM_FENCE);
    const idx first_row = bounds[0], last_row = bounds[1], first = STEPS_BEFORE(chunk) - first_row;
    const int count = STEPS_BEFORE(chunk + 1) - last_row - first;
    UNROLLED for (int turn = 0; turn < RUN; turn++) {
        const int i = turn * GROUP + item;
        Value product = FROM_REAL(0);
        if (i < count)
            product = times(element(data + PARTS * (first + i)),
                            element(x + PARTS * (indices[first + i] * x_row + column * x_column)));
        products[i] = product;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    Value run = FROM_REAL(0);
    // Each starts at another place, so that they keep to different banks.
    UNROLLED for (int i = 0; i < RUN; i++) run = plus(run, products[item * RUN + ((i + (item >> 1)) & (RUN - 1))]);
    runs[item] = run;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (idx row = first_row + item; row <= last_row; row += GROUP) {
        const int stop = row < last_row ? indptr[row + 1] - first : count;
        Value sum = FROM_REAL(0);
        for (int i = max((idx)indptr[row] - first, (idx)0); i < stop;) {
            const bool whole = (i & (RUN - 1)) == 0 && i + RUN <= stop;
            sum = plus(sum, *(whole ? runs + i / RUN : products + i));
            i += whole ? RUN : 1;
        }
        set_elements(row < last_row ? OUT(row) : CARRY(chunk), 1, 1, sum);
    }
    if (item == 0 && column == 0) carry_rows[chunk] = last_row;
}
