// What both families' scatters share. Entry i has a row of `cols` values, for row `index[i]` of
// the output unless that is outside 0 to `rows`.
//
// The host defines Element and ADDS, and to add: Total, with total_of, result_of and combine.

#define SCATTER_SIZES                                                                              \
    idx entries, idx rows, idx cols, idx values_row, idx values_col, idx out_row, idx out_col

#define IN_RANGE(row) ((ulong)(row) < (ulong)rows)

#if ADDS
#define APPLY(place, value) ((place) = result_of(combine(total_of(place), total_of(value))))
#else
#define APPLY(place, value) ((place) = (value))
#endif
