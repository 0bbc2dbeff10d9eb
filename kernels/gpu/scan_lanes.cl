// Running totals with a work-item for each segment of each lane: for lanes that lie side by side,
// where neighbouring items then read neighbouring elements, and for very short ones.

#include "scan.cl"

KERNEL scan_lanes(SCAN_PARAMETERS, idx segments, idx first, idx stop) {
    for (idx job = first + get_global_id(0); job < stop; job += get_global_size(0)) {
        const idx lane = job % lanes, segment = job / lanes;
        global Result *to = START(out, lane, segment);
#if RESUMES  // An earlier launch has done the segment before.
        const Total carry = segment ? to[-out_step] : IDENTITY;
#else
        const Total carry = CARRY(lane, segment);
#endif
        scan_in_turn(START(x, lane, segment), x_step, to, out_step, COUNT(segment), carry,
                     segment == 0);
    }
}
