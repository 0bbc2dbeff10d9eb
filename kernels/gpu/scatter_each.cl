// A work-item for each value, where no two write the same element. If SORTED, the index has been
// sorted and `order` has each entry's old place; of equal ones only the last is applied.

#include "scatter.cl"

KERNEL scatter_each(global const long *index, long index_offset, global const long *order,
                    long order_offset, global const Element *values, long values_offset,
                    global Element *out, long out_offset, SCATTER_SIZES, idx by_column) {
    index += index_offset;
    for (idx job = get_global_id(0); job < entries * cols; job += get_global_size(0)) {
        const idx i = by_column ? job % entries : job / cols;
        const idx col = by_column ? job / entries : job % cols;
        const long row = index[i];
        if (!IN_RANGE(row) || (SORTED && i + 1 < entries && index[i + 1] == row)) continue;
        const idx entry = SORTED ? order[order_offset + i] : i;
        APPLY(out[out_offset + row * out_row + col * out_col],
              values[values_offset + entry * values_row + col * values_col]);
    }
}
