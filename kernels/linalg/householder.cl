// Householder's QR, on a sheet, with LAPACK's signs. Column k ends as R above its diagonal, and
// as the vector v of the reflection I - tau v v^H from there down.

#include "linalg/sheet.cl"

#define DIAGONAL columns  // The sheet's further columns: R's diagonal, each tau, and Q.
#define TAUS (columns + 1)
#define EXTRA (columns + 2)
#define BELOW(k, i) FROM_ROW(k, i, ROWS_AT(i, k), FROM_REAL(0))

// Apply reflection k, with this tau, to some of the sheet's columns.
INLINE void reflect(SPACE REAL *cells, idx pitch, local REAL *shared, int k, Value tau, int rows,
                    int first, int stop) {
    ROLLED for (; first < stop; first += CREWS) {
        const int j = first + MEMBER / CREW, own_rows = j < stop ? rows : 0;
        Value sum = FROM_REAL(0);
        CREW_ROWS(i, k, own_rows) sum = plus_product(sum, conjugate(BELOW(k, i)), ROWS_AT(i, j));
        REAL parts[] = {lanes_sum(real_part(sum)), lanes_sum(imaginary_part(sum))};
        pool(shared, parts, PARTS, CREW, false);
        const Value along = times(tau, value_of((Part)(parts[0]), (Part)(parts[1])));
        CREW_ROWS(i, k, own_rows)
            SET_ROWS(i, j, FROM_ROW(k, i, minus_product(ROWS_AT(i, j), ROWS_AT(i, k), along), ROWS_AT(i, j)));
    }
    TOGETHER();
}

// Find reflection k, and give its tau. Each crew works out the column's length for itself.
INLINE Value choose_reflection(SPACE REAL *cells, idx pitch, local REAL *shared, int k, int rows,
                               int columns) {
#define TAIL(i) FROM_ROW(k + 1, i, ROWS_AT(i, k), FROM_REAL(0))
    Part sizes = 0, squares = 0, unused = 0;
    TEAM_ROWS(i, k + 1, rows) sizes = size_of(TAIL(i)) > sizes ? size_of(TAIL(i)) : sizes;
    const REAL largest = team_largest(shared, lanes_largest(sizes));
    const Value first = AT(k, k);
    const Part by = taming(size_of(first) > largest ? size_of(first) : (Part)largest, &unused);
    CREW_ROWS(i, k + 1, rows) squares = plus_square(squares, scaled(TAIL(i), by));
    REAL tail = lanes_sum(squares);
    pool(shared, &tail, 1, CREW, false);

    const Value alpha = scaled(first, by);
    const bool needless = largest == 0 && tail == 0 && FIRST_LANE(imaginary_part(first)) == 0;
    const REAL length = sqrt(FIRST_LANE(plus_square((Part)tail, alpha)));
    const REAL beta = -copysign(length, FIRST_LANE(real_part(alpha)));
    const Value apart = minus(alpha, FROM_REAL(beta));
    const Value tau = needless ? FROM_REAL(0) : scaled(apart, (Part)(-1 / beta));
    const Value factor = needless ? FROM_REAL(0) : over(FROM_REAL(1), apart);
    TEAM_ROWS(i, k, rows) {
        const Value old = ROWS_AT(i, k), v = FROM_ROW(k, i, times(scaled(old, by), factor), old);
        SET_ROWS(i, k, CHOSEN(LANE_NUMBERS == (REAL)(k - i), FROM_REAL(1), v));
    }
    if (MEMBER == 0) {
        SET(k, DIAGONAL, needless ? first : FROM_REAL(beta / FIRST_LANE(by)));
        SET(k, TAUS, tau);
    }
    TOGETHER();
    return tau;
}

// Writes `r_rows` rows of R, and `extras` columns of Q. For a `panel`, the vectors V overwrite a,
// and q gets the W for which Q is I - W V^H.
KERNEL householder(OPERAND(a), OPERAND(r), OPERAND(q), OPERAND(sheets), SHEET_SIZES, STRIDES(a),
                   STRIDES(r), STRIDES(q), idx rows, idx columns, idx r_rows, idx extras, idx panel) {
    TAKE_SHEET;
    const int steps = min(rows, columns);
    EACH_JOB(matrix) {
        CLEAR_PADDING(rows, EXTRA + extras);
        COPY_IN(a, rows, 0, columns);
        TOGETHER();
        ROLLED for (int k = 0; k < steps; k++) {
            const Value tau = choose_reflection(cells, pitch, shared, k, rows, columns);
            reflect(cells, pitch, shared, k, conjugate(tau), rows, k + 1, columns);
        }
        CREW_COLUMNS(j, 0, extras) {
            CREW_ROWS(i, 0, rows) {
                const Part below = LANE_NUMBERS + (REAL)(i - j);
                SET_ROWS(i, EXTRA + j, panel ? CHOSEN(below >= 0, times(AT(j, TAUS), ROWS_AT(i, j)), FROM_REAL(0))
                                             : CHOSEN(below == 0, FROM_REAL(1), FROM_REAL(0)));
            }
        }
        TOGETHER();
        ROLLED for (int k = steps - 1; k >= 0; k--)
            reflect(cells, pitch, shared, k, AT(k, TAUS), rows, EXTRA + k + panel, EXTRA + extras);
        COPY_OUT(r, r_rows, columns, j > i ? AT(i, j) : j == i ? AT(i, DIAGONAL) : FROM_REAL(0));
        COPY_OUT(q, rows, extras, AT(i, EXTRA + j));
        COPY_OUT(a, panel ? rows : 0, columns, j <= i ? AT(i, j) : FROM_REAL(0));
        TOGETHER();
    }
}
