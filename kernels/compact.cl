// What both families' compactions share. The contiguous mask is cut into segments, and `ends` has
// how many are true up to the end of each but the last. `kept` is how many are true in all.

#if POSITIONS
#define VALUES
#define VALUE_AT(i) (i)
#else
#define VALUES global const Element *values, long values_offset,
#define VALUE_AT(i) values[values_offset + (i) * values_step]
#endif

#define COMPACT_PARAMETERS                                                                         \
    global const uchar *mask, long mask_offset, VALUES global const long *ends, long ends_offset,  \
        global Element *out, long out_offset, idx length, idx segment_length, idx kept,            \
        idx values_step, idx out_step
