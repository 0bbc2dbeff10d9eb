// The Cholesky factor, on a sheet. It may overwrite a, and its rows get zeros up to `width`.

#include "linalg/sheet.cl"

KERNEL cholesky(OPERAND(a), OPERAND(factor), OPERAND(sheets), SHEET_SIZES, CHECK, STRIDES(a),
                STRIDES(factor), idx n, idx width) {
    TAKE_SHEET;
    EACH_JOB(matrix) {
        CLEAR_PADDING(n, n);
        COPY_IN(a, n, 0, n);
        TOGETHER();
        bool indefinite = false;
        // Lanes above the diagonal are updated too, and never read.
        ROLLED for (int k = 0; k < n; k++) {
            const REAL square = *CELL(k, k), root = sqrt(square);
            indefinite |= square <= 0;
            TOGETHER();
            TEAM_ROWS(i, k, n) {
                const Value old = ROWS_AT(i, k);
                const Value value = value_of(real_part(old) / root, imaginary_part(old) / root);
                SET_ROWS(i, k, CHOSEN(LANE_NUMBERS == (REAL)(k - i), FROM_REAL(root), value));
            }
            TOGETHER();
            CREW_COLUMNS(j, k + 1, n) {
                const Value beside = conjugate(AT(j, k));
                CREW_ROWS(i, j, n) SET_ROWS(i, j, minus_product(ROWS_AT(i, j), ROWS_AT(i, k), beside));
            }
            TOGETHER();
        }
        COPY_OUT(factor, n, width, j <= i ? AT(i, j) : FROM_REAL(0));
        if (MEMBER == 0 && indefinite) REPORT();
        TOGETHER();
    }
}
