// Jacobi's rotations. The columns come in `blocks` of `block`, and a team has two blocks on its
// sheet. With more than two, each `meeting` pairs them differently and is a launch of its own.

#include "linalg/sheet.cl"

// Of an even number of players, the two at this table in this round. All meet once.
INLINE int2 players(int count, int round, int table) {
    const int last = count - 1, ahead = round + table, behind = round - table;
    const int a = ahead >= last ? ahead - last : ahead;
    const int b = table == 0 ? last : behind < 0 ? behind + last : behind;
    return (int2)(min(a, b), max(a, b));
}

// Rotate columns p and q, whose vectors V are `others` further on. Says whether it mattered.
INLINE bool rotate_pair(SPACE REAL *cells, idx pitch, local REAL *shared, int p, int q, int others,
                        int rows, bool hermitian, REAL tolerance, REAL negligible) {
    Part own_p = 0, own_q = 0, noise = 0;
    Value cross = FROM_REAL(0);
    if (hermitian) {
        CREW_ROWS(i, 0, rows) {
            const Value gp = ROWS_AT(i, p), gq = ROWS_AT(i, q);
            const Value vp = conjugate(ROWS_AT(i, others + p)), vq = ROWS_AT(i, others + q);
            own_p += real_part(times(vp, gp));
            own_q += real_part(times(conjugate(vq), gq));
            cross = plus(cross, plus_product(times(vp, gq), conjugate(gp), vq));
            noise += size_of(vp) * size_of(gq) + size_of(gp) * size_of(vq);
        }
        cross = scaled(cross, (Part)0.5f);
    } else {
        CREW_ROWS(i, 0, rows) {
            const Value gp = ROWS_AT(i, p), gq = ROWS_AT(i, q);
            own_p = plus_square(own_p, gp);
            own_q = plus_square(own_q, gq);
            cross = plus_product(cross, conjugate(gp), gq);
        }
    }
    REAL sums[] = {lanes_sum(own_p), lanes_sum(own_q), lanes_sum(noise), lanes_sum(real_part(cross)),
                   lanes_sum(imaginary_part(cross))};
    pool(shared, sums, 3 + PARTS, CREW, false);
    const REAL size = COMPLEX ? hypot(sums[3], sums[4]) : fabs(sums[3]);
    const REAL beside = fmax(sqrt(fabs(sums[0])) * sqrt(fabs(sums[1])), sums[2] / 2);
    const bool known = (hermitian ? size : fmin(sums[0], sums[1])) > negligible;
    if (!(known && size > EPSILON * beside)) return false;

    const REAL gap = (sums[1] - sums[0]) / 2, ratio = fmin(size, fabs(gap)) / fmax(size, fabs(gap));
    const REAL longer = sqrt(1 + ratio * ratio);
    const REAL tangent = copysign(size < fabs(gap) ? ratio / (1 + longer) : 1 / (ratio + longer), gap);
    const REAL secant = sqrt(1 + tangent * tangent), sine = tangent / secant;
    // A cosine near 1 would round the same way each time, so this has 1 less the cosine.
    const Part shrink = sine * tangent / (1 + secant);
    const Value mix = value_of((Part)(sine * (sums[3] / size)), (Part)(sine * (sums[4] / size)));
    ROLLED for (int set = 0; set <= (others > 0); set++, p += others, q += others) {
        CREW_ROWS(i, 0, rows) {
            const Value x = ROWS_AT(i, p), y = ROWS_AT(i, q);
            SET_ROWS(i, p, minus(x, plus_product(scaled(x, shrink), conjugate(mix), y)));
            SET_ROWS(i, q, minus(y, minus_product(scaled(y, shrink), mix, x)));
        }
    }
    return size > tolerance * beside;
}

// `unsettled` says for each matrix and sweep whether a rotation mattered.
KERNEL jacobi(OPERAND(a), global int *unsettled, long unsettled_offset, OPERAND(sheets),
              SHEET_SIZES, CHECK, STRIDES(a), REAL tolerance, REAL negligible, idx a_set, idx sets,
              idx rows, idx columns, idx hermitian, idx block, idx blocks, idx meeting,
              idx first_sweep, idx stop_sweep) {
    TAKE_SHEET;
    const int seats = 2 * block, others = (sets - 1) * seats;
    EACH_JOB(job) {
        const idx matrix = job / (blocks / 2);
        const int2 met = players(blocks, meeting, job - matrix * (blocks / 2));
        global int *const flags = unsettled + unsettled_offset + (blocks > 2 ? matrix * SWEEPS : 0);
        bool moved = first_sweep == 0 || flags[first_sweep - 1];
        const int own_seats = moved ? seats : 0;
#define COLUMN(j) ((j) < block ? met.x * block + (j) : (met.y - 1) * block + (j))
#define EACH_ELEMENT(i, j, set, rows)              \
    ROLLED for (int set = 0; set < sets; set++) \
        CREW_COLUMNS(j, 0, own_seats) for (int i = MEMBER % CREW; i < (rows); i += CREW)
#define ELEMENT_OF(i, j, set) (PLACE(a, COLUMN(j), i) + PARTS * set * a_set)
        EACH_ELEMENT(i, j, set, PADDED(rows))
            SET(i, set * seats + j, i < rows && COLUMN(j) < columns ? element(ELEMENT_OF(i, j, set)) : FROM_REAL(0));
        TOGETHER();

        int sweep = first_sweep;
        ROLLED for (; moved && sweep < stop_sweep; sweep++) {
            bool mattered = false;
            // Two columns of one block need to meet only once in a sweep.
            ROLLED for (int round = 0; round < (meeting ? block : seats - 1); round++) {
                ROLLED for (int first = 0; first < block; first += CREWS) {
                    const int table = first + MEMBER / CREW, across = table + round;
                    const int2 pair = meeting ? (int2)(table, across < block ? across + block : across)
                                              : players(seats, round, table);
                    mattered |= rotate_pair(cells, pitch, shared, pair.x, pair.y, others,
                                            table < block ? rows : 0, hermitian, tolerance, negligible);
                }
                TOGETHER();
            }
            moved = team_largest(shared, mattered) > 0;
        }
        EACH_ELEMENT(i, j, set, COLUMN(j) < columns ? rows : 0)
            set_element(ELEMENT_OF(i, j, set), AT(i, set * seats + j));
        if (MEMBER == 0 && moved && blocks > 2) atomic_or(flags + first_sweep, 1);
        if (MEMBER == 0 && moved && sweep == SWEEPS) REPORT();
        TOGETHER();
    }
}
