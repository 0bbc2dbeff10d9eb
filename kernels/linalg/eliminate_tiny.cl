// Gaussian elimination with a whole matrix in each lane, so with choices in place of branches.
// A GPU is given N and WANTED as constants, and keeps the matrix in registers.

#include "linalg/matrices.cl"

#ifdef N
#define EACH UNROLLED for
#else
#define EACH ROLLED for
#define N n
#define WANTED wanted
#endif

// The parameters mean what they do in eliminate.cl.
KERNEL eliminate_tiny(OPERAND(a), OPERAND(b), OPERAND(first), OPERAND(second), idx first_job,
                      idx stop_job, idx jobs_each, CHECK, DETERMINANT_SIZES, idx first_row,
                      idx first_column, STRIDES(a), STRIDES(b), idx n, idx wanted, idx inverts) {
    const idx start = first_job + get_global_id(0) * jobs_each;
    ROLLED for (idx matrix = start; matrix < min(stop_job, start + jobs_each); matrix += WIDTH) {
        const int lanes = min(stop_job - matrix, (idx)WIDTH);
        Value m[MOST_ROWS][MOST_COLUMNS];
        EACH (int i = 0; i < N; i++) {
            EACH (int j = 0; j < N; j++) m[i][j] = elements(PLACE(a, i, j), a_matrix, lanes);
            EACH (int j = 0; j < WANTED; j++)
                m[i][N + j] = inverts ? FROM_REAL(i == j) : elements(PLACE(b, i, j), b_matrix, lanes);
        }
        Product product = NO_FACTORS;
        Part singular = 0;
        EACH (int k = 0; k < N; k++) {
            Part best = size_of(m[k][k]), from = k;
            EACH (int i = k + 1; i < N; i++) {
                const Part size = size_of(m[i][k]);
                from = size > best ? (Part)i : from;
                best = size > best ? size : best;
            }
            EACH (int j = k; j < N + WANTED; j++) {
                const Value upper = m[k][j];
                Value chosen = upper;
                EACH (int i = k + 1; i < N; i++) {
                    chosen = CHOSEN(from == (REAL)i, m[i][j], chosen);
                    m[i][j] = CHOSEN(from == (REAL)i, upper, m[i][j]);
                }
                m[k][j] = chosen;
            }
            singular = best == 0 ? (Part)1 : singular;
            if (!WANTED) multiply_by(&product, scaled(m[k][k], from == (REAL)k ? (Part)1 : (Part)(-1)));
            const Value divisor = CHOSEN(best == 0, FROM_REAL(1), m[k][k]);
            EACH (int i = k + 1; i < N; i++) {
                const Value multiplier = over(m[i][k], divisor);
                EACH (int j = k + 1; j < N + WANTED; j++)
                    m[i][j] = eliminated(m[i][j], multiplier, m[k][j]);
            }
        }
        EACH (int j = 0; j < WANTED; j++) {
            EACH (int i = N - 1; i >= 0; i--) {
                Value rest = m[i][N + j];
                EACH (int k = i + 1; k < N; k++) rest = minus_product(rest, m[i][k], m[k][N + j]);
                m[i][N + j] = over(rest, m[i][i]);
                set_elements(PLACE(first, i, j), first_matrix, lanes, m[i][N + j]);
            }
        }
        if (!WANTED) WRITE_DETERMINANT(product, lanes);
        else if (ANY((singular > 0) & (LANE_NUMBERS < (REAL)lanes))) REPORT();
    }
}
