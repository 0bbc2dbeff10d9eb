// A work-item for each value, where no two write the same element. If SORTED, the index has been
// sorted and `order` has each entry's old place; of equal ones only the last is applied. With
// BY_LAST, `order` has one more than the number of each row's last entry.

#include "scatter.cl"

#if BY_LAST
typedef uint Order;
#else
typedef long Order;
#endif

KERNEL scatter_each(global const ROW *index, long index_offset, global const Order *order,
                    long order_offset, global const Element *values, long values_offset,
                    global Element *out, long out_offset, CHECKS SCATTER_SIZES, idx by_column,
                    idx first, idx stop) {
    index += index_offset;
    for (idx job = first + get_global_id(0); job < stop; job += get_global_size(0)) {
        const idx i = by_column ? job % entries : job / cols;
        const idx col = by_column ? job / entries : job % cols;
        const long row = ROW_AT(i);
        if (!IN_RANGE(row) || (SORTED && i + 1 < entries && index[i + 1] == row)) continue;
        if (BY_LAST && order[order_offset + row] != i + 1) continue;
        const idx entry = SORTED ? order[order_offset + i] : i;
        APPLY(out[out_offset + row * out_row + col * out_col],
              values[values_offset + entry * values_row + col * values_col]);
    }
}
