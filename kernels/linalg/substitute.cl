// Solves a x = b for a lower triangle of up to MOST_ROWS. Each lane has one column, and x may be b.
// `imaginary` is -1 for the conjugate of a.

#include "linalg/matrices.cl"

KERNEL substitute(OPERAND(a), OPERAND(b), OPERAND(x), idx first_job, idx stop_job, idx jobs_each,
                  CHECK, STRIDES(a), STRIDES(b), STRIDES(x), idx n, idx columns, idx unit,
                  idx imaginary) {
    const idx start = first_job + get_global_id(0) * jobs_each, across = (columns + WIDTH - 1) / WIDTH;
    ROLLED for (idx job = start; job < min(stop_job, start + jobs_each); job++) {
        const idx matrix = job / across, column = (job - matrix * across) * WIDTH;
        const int lanes = min(columns - column, (idx)WIDTH);
        Value solved[MOST_ROWS];
        ROLLED for (int i = 0; i < n; i++) solved[i] = elements(PLACE(b, i, column), b_column, lanes);
        ROLLED for (int i = 0; i < n; i++) {
#define A(k) value_of((Part)(PLACE(a, i, k)[0]), (Part)(PLACE(a, i, k)[PARTS - 1] * imaginary))
            Value rest = solved[i];
            for (int k = 0; k < i; k++) rest = minus_product(rest, A(k), solved[k]);
            if (!unit) {
                rest = over(rest, A(i));
                if (message && FIRST_LANE(size_of(A(i))) == 0) REPORT();
            }
            solved[i] = rest;
        }
        ROLLED for (int i = 0; i < n; i++) set_elements(PLACE(x, i, column), x_column, lanes, solved[i]);
    }
}
