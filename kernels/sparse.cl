// A CSR matrix times a dense one. A path takes each row's entries and then one step for its end.
// It is cut into chunks of equal length, so that no row, however long or empty, holds up the rest.
// A chunk writes the rows that end in it, and leaves what it has of the next one as its carry.

#include "values.cl"

#define SPARSE_PARAMETERS                                                                          \
    global const INDEX *indptr, long indptr_offset, global const INDEX *indices,                   \
        long indices_offset, global const REAL *data, long data_offset, global const REAL *x,      \
        long x_offset, global REAL *out, long out_offset, global REAL *carries,                    \
        long carries_offset, global INDEX *carry_rows, long carry_rows_offset, idx first_job,      \
        idx stop_job, idx jobs_each, idx rows, idx entries, idx chunk_steps, idx columns,          \
        idx x_row, idx x_column
#define SPARSE_START                                                                               \
    indptr += indptr_offset, indices += indices_offset, data += PARTS * data_offset;               \
    x += PARTS * x_offset, out += PARTS * out_offset, carries += PARTS * carries_offset;           \
    carry_rows += carry_rows_offset
#define STEPS_BEFORE(chunk) min((chunk) * chunk_steps, rows + entries)
#define OUT(row) (out + PARTS * ((row) * columns + column))
#define CARRY(chunk) (carries + PARTS * ((chunk) * columns + column))
// A job is WIDTH columns of one chunk.
#define EACH_JOB                                                                                   \
    const idx start = first_job + get_global_id(0) * jobs_each, across = (columns + WIDTH - 1) / WIDTH; \
    ROLLED for (idx job = start; job < min(stop_job, start + jobs_each); job++)
#define FIND_JOB                                                                                   \
    const idx chunk = job / across, column = (job - chunk * across) * WIDTH;                       \
    const int lanes = min(columns - column, (idx)WIDTH)

// How many rows have ended after so many steps.
INLINE idx rows_within(global const INDEX *indptr, idx rows, idx steps) {
    idx low = 0;
    for (idx high = rows; low < high;) {
        const idx middle = high - (high - low) / 2;
        if (indptr[middle] + middle <= steps) low = middle;
        else high = middle - 1;
    }
    return low;
}

// The first chunk with a carry for a row adds all of that row's carries to it.
KERNEL add_carries(SPARSE_PARAMETERS) {
    SPARSE_START;
    EACH_JOB {
        FIND_JOB;
        const idx row = carry_rows[chunk];
        if (row == rows || (chunk > 0 && carry_rows[chunk - 1] == row)) continue;
        Value sum = FROM_REAL(0);
        const idx last = (indptr[row + 1] + row) / chunk_steps;
        for (idx other = chunk; other < last; other++) sum = plus(sum, elements(CARRY(other), 1, lanes));
        set_elements(OUT(row), 1, lanes, plus(sum, elements(OUT(row), 1, lanes)));
    }
}

KERNEL walk_rows(SPARSE_PARAMETERS) {
    SPARSE_START;
    EACH_JOB {
        FIND_JOB;
        const idx first_row = rows_within(indptr, rows, STEPS_BEFORE(chunk));
        const idx last_row = rows_within(indptr, rows, STEPS_BEFORE(chunk + 1));
        global const REAL *const own = x + PARTS * column * x_column;
        idx entry = STEPS_BEFORE(chunk) - first_row;
#define SUM_TO(stop)                                                                             \
    Value sum = FROM_REAL(0);                                                                    \
    ROLLED for (const idx end = stop; entry < end; entry++)                                      \
        sum = plus_product(sum, element(data + PARTS * entry),                                   \
                           elements(own + PARTS * (ONE_RUN ? 1 : x_row) * indices[entry], x_column, lanes))
        ROLLED for (idx row = first_row; row < last_row; row++) {
            SUM_TO(indptr[row + 1]);
            set_elements(OUT(row), 1, lanes, sum);
        }
        SUM_TO(STEPS_BEFORE(chunk + 1) - last_row);
        set_elements(CARRY(chunk), 1, lanes, sum);
        if (column == 0) carry_rows[chunk] = last_row;
    }
}
