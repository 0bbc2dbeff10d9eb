// What both families' scatters share. Entry i has a row of `cols` values, for row `index[i]` of
// the output unless that is outside 0 to `rows`.
//
// The host defines Element and ADDS, and to add: Total, with total_of, result_of and combine.

#define SCATTER_SIZES                                                                              \
    idx entries, idx rows, idx cols, idx values_row, idx values_col, idx out_row, idx out_col

#define IN_RANGE(row) ((ulong)(row) < (ulong)rows)

// If CHECKED, a negative index counts from the end, and one that is out of range is reported.
#if CHECKED
#define CHECKS global int *status, idx message,
#define ROW_AT(i) checked_row(index[i], rows, status, message)
INLINE long checked_row(long index, idx rows, global int *status, int message) {
    const long row = index < 0 ? index + rows : index;
    if (!IN_RANGE(row)) atomic_cmpxchg(status, 0, message);
    return row;
}
#else
#define CHECKS
#define ROW_AT(i) index[i]
#endif

#if ADDS
#define APPLY(place, value) ((place) = result_of(combine(total_of(place), total_of(value))))
#else
#define APPLY(place, value) ((place) = (value))
#endif
