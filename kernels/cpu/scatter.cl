// Applies the entries in order. No two tasks write the same element: they have different columns,
// or different entries if none repeats, or else each goes through all the entries and takes those
// for the rows that it owns. With `task_out`, each stretch of entries has an output of its own.

#include "scatter.cl"

KERNEL scatter(global const long *index, long index_offset, global const Element *values,
               long values_offset, global Element *out, long out_offset, CHECKS SCATTER_SIZES,
               idx task_cols, idx task_entries, idx by_column, idx task_out) {
    const idx first_col = get_group_id(0) * task_cols, width = min(task_cols, cols - first_col);
    const idx start = get_group_id(1) * task_entries, stop = min(entries, start + task_entries);
    const ulong owner = get_group_id(2), owners = get_num_groups(2);
    index += index_offset;
    values += values_offset + first_col * values_col;
    out += out_offset + first_col * out_col + get_group_id(1) * task_out;
    if (by_column) {
        for (idx col = 0; col < width; col++, values += values_col, out += out_col) {
            for (idx i = start; i < stop; i++) {
                const long row = ROW_AT(i);
                if (IN_RANGE(row)) APPLY(out[row * out_row], values[i * values_row]);
            }
        }
        return;
    }
    for (idx i = start; i < stop; i++) {
        const long row = ROW_AT(i);
        // A hash shares the rows out evenly, even if the low ones are the common ones.
        if (!IN_RANGE(row) || ((uint)row * 0x9e3779b9u * owners) >> 32 != owner) continue;
        global const Element *restrict from = values + i * values_row;
        global Element *restrict to = out + row * out_row;
        if (values_col == 1 && out_col == 1) {  // The same loop, which then gets vectors.
            for (idx col = 0; col < width; col++) APPLY(to[col], from[col]);
        } else {
            for (idx col = 0; col < width; col++) APPLY(to[col * out_col], from[col * values_col]);
        }
    }
}
