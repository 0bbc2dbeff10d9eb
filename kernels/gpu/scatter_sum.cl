// Adds entries whose index has been sorted, with no atomics and in a fixed order. A work-item has
// one column of CHUNK entries, and totals each run of equal indices. A run that another follows is
// added to the output: only one chunk can hold such a run for a given row. A chunk's last run may
// go on in the next chunk, so it becomes an entry for another, CHUNK times smaller, pass.
//
// The first pass has Element values, at the places in `order`. The others have Totals, in order.

#include "scatter.cl"

#if FIRST_PASS
typedef Element Value;
#define VALUE_AT(i) total_of(values[order[order_offset + (i)] * values_row + col * values_col])
#else
typedef Total Value;
#define VALUE_AT(i) values[(i) * values_row + col * values_col]
#endif

INLINE void add_to(global Element *place, Total total) {
    *place = result_of(combine(total_of(*place), total));
}

KERNEL scatter_sum(global const ROW *index, long index_offset, global const long *order,
                   long order_offset, global const Value *values, long values_offset,
                   global Element *out, long out_offset, global long *next_index,
                   long next_index_offset, global Total *next_values, long next_values_offset,
                   SCATTER_SIZES, idx chunks, idx first_job, idx jobs) {
    index += index_offset, values += values_offset, out += out_offset;
    for (idx job = first_job + get_global_id(0); job < jobs; job += get_global_size(0)) {
        const idx chunk = job / cols, col = job % cols;
        const idx start = chunk * CHUNK, stop = min(entries, start + CHUNK);
        long row = index[start];
        Total total = VALUE_AT(start);
        for (idx i = start + 1; i < stop; i++) {
            const Total value = VALUE_AT(i);
            if (index[i] == row) {
                total = combine(total, value);
            } else {
                if (IN_RANGE(row)) add_to(out + row * out_row + col * out_col, total);
                row = index[i], total = value;
            }
        }
        if (chunks > 1) {
            next_values[next_values_offset + job] = total;
            if (col == 0) next_index[next_index_offset + chunk] = row;
        } else if (IN_RANGE(row)) {
            add_to(out + row * out_row + col * out_col, total);
        }
    }
}
