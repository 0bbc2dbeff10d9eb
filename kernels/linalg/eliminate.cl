// Gaussian elimination with row exchanges, on a sheet.

#include "linalg/sheet.cl"

// The first row from k on whose element in column k is the largest.
INLINE int pivot_row(SPACE REAL *cells, idx pitch, local REAL *shared, int k, int rows) {
    Part best = -1, row = k;
    TEAM_ROWS(i, k, rows) {
        const Part size = real_part(FROM_ROW(k, i, FROM_REAL(size_of(ROWS_AT(i, k))), FROM_REAL(-1)));
        row = size > best ? LANE_NUMBERS + (REAL)i : row;
        best = size > best ? size : best;
    }
    const REAL largest = team_largest(shared, lanes_largest(best));
    const int found = -team_largest(shared, lanes_largest(best == largest ? -row : (Part)(-rows)));
    return found < rows ? found : k;  // A NaN can leave only the padding to choose from.
}

// Clear column k below its diagonal, leaving the multipliers there, and give the pivot.
INLINE Value eliminate_column(SPACE REAL *cells, idx pitch, int k, int from, int rows, int columns) {
    ROLLED for (int j = MEMBER; j < columns; j += TEAM) {
        const Value upper = AT(k, j), lower = AT(from, j);
        SET(from, j, upper);
        SET(k, j, lower);
    }
    TOGETHER();
    const Value pivot = AT(k, k), divisor = CHOSEN(size_of(pivot) == 0, FROM_REAL(1), pivot);
    TEAM_ROWS(i, k + 1, rows) SET_ROWS(i, k, FROM_ROW(k + 1, i, over(ROWS_AT(i, k), divisor), ROWS_AT(i, k)));
    TOGETHER();
    CREW_COLUMNS(j, k + 1, columns) {
        const Value above = AT(k, j);
        CREW_ROWS(i, k + 1, rows) {
            const Value old = ROWS_AT(i, j);
            SET_ROWS(i, j, FROM_ROW(k + 1, i, eliminated(old, ROWS_AT(i, k), above), old));
        }
    }
    TOGETHER();
    return pivot;
}

#if !PANEL
// Solves a x = b for `wanted` columns, where b may be the identity. With none, x is `first`.
KERNEL eliminate(OPERAND(a), OPERAND(b), OPERAND(first), OPERAND(second), OPERAND(sheets),
                 SHEET_SIZES, CHECK, DETERMINANT_SIZES, idx first_row, idx first_column, STRIDES(a),
                 STRIDES(b), idx n, idx wanted, idx inverts) {
    TAKE_SHEET;
    EACH_JOB(matrix) {
        CLEAR_PADDING(n, n + wanted);
        COPY_IN(a, n, 0, n);
        EACH_CELL(i, j, n, wanted) SET(i, n + j, inverts ? FROM_REAL(i == j) : element(PLACE(b, i, j)));
        TOGETHER();
        Product product = NO_FACTORS;
        bool singular = false;
        ROLLED for (int k = 0; k < n; k++) {
            const int from = pivot_row(cells, pitch, shared, k, n);
            const Value pivot = eliminate_column(cells, pitch, k, from, n, n + wanted);
            singular |= FIRST_LANE(size_of(pivot)) == 0;
            if (!wanted) multiply_by(&product, scaled(pivot, (Part)(from == k ? 1 : -1)));
        }
        // Row k is not divided by its pivot until it is written, since others read it meanwhile.
        ROLLED for (int k = n - 1; k > 0; k--) {
            CREW_COLUMNS(j, n, n + wanted) {
                const Value solved = over(AT(k, j), AT(k, k));
                CREW_ROWS(i, 0, k) {
                    const Value old = ROWS_AT(i, j), rest = minus_product(old, ROWS_AT(i, k), solved);
                    SET_ROWS(i, j, WIDTH == 1 ? rest : FROM_ROW(k, i, old, rest));
                }
            }
            TOGETHER();
        }
        COPY_OUT(first, n, wanted, over(AT(i, n + j), AT(i, i)));
        if (MEMBER == 0 && !wanted) WRITE_DETERMINANT(product, 1);
        if (MEMBER == 0 && wanted && singular) REPORT();
        TOGETHER();
    }
}
#else
// Factors `columns` columns of a, from `start` on, in place. Rows are exchanged across the whole
// of a, which is `width` wide. Each pivot goes to `pivots`, negated if rows were exchanged for it.
KERNEL eliminate_panel(OPERAND(a), OPERAND(pivots), OPERAND(sheets), SHEET_SIZES, CHECK, STRIDES(a),
                       STRIDES(pivots), idx rows, idx start, idx columns, idx width) {
    TAKE_SHEET;
    EACH_JOB(matrix) {
        CLEAR_PADDING(rows, columns);
        EACH_CELL(i, j, rows, columns) SET(i, j, element(PLACE(a, i, start + j)));
        TOGETHER();
        ROLLED for (int k = 0; k < columns; k++) {
            const int from = pivot_row(cells, pitch, shared, k, rows);
            const Value pivot = eliminate_column(cells, pitch, k, from, rows, columns);
            // The rows of a are whole vectors. The panel's own columns are overwritten below.
            global Part *const upper = (global Part *)PLACE(a, k, 0);
            global Part *const lower = (global Part *)PLACE(a, from, 0);
            for (int j = MEMBER; j < (from == k ? 0 : (PARTS * width + WIDTH - 1) / WIDTH); j += TEAM) {
                const Part moved = upper[j];
                upper[j] = lower[j];
                lower[j] = moved;
            }
            if (MEMBER == 0) {
                set_element(PLACE(pivots, 0, k), scaled(pivot, (Part)(from == k ? 1 : -1)));
                if (message && FIRST_LANE(size_of(pivot)) == 0) REPORT();
            }
        }
        TOGETHER();
        EACH_CELL(i, j, rows, columns) set_element(PLACE(a, i, start + j), AT(i, j));
        TOGETHER();
    }
}
#endif
