// Running totals with a work-item for each segment of each lane: for lanes that lie side by side,
// where neighbouring items then read neighbouring elements, and for very short ones.

#include "scan.cl"

KERNEL scan_lanes(SCAN_PARAMETERS, idx segments) {
    for (idx job = get_global_id(0); job < lanes * segments; job += get_global_size(0)) {
        const idx lane = job % lanes, segment = job / lanes;
        scan_in_turn(START(x, lane, segment), x_step, START(out, lane, segment), out_step,
                     COUNT(segment), CARRY(lane, segment));
    }
}
