// Running totals. A task has `share` lanes of the segment that dimension 1 of the grid names.

#include "scan.cl"

// For lanes that lie along memory.
KERNEL scan_rows(SCAN_PARAMETERS, idx share) {
    const idx segment = get_group_id(1), stop = min(lanes, (idx)(get_group_id(0) + 1) * share);
    for (idx lane = get_group_id(0) * share; lane < stop; lane++)
        scan_in_turn(START(x, lane, segment), x_step, START(out, lane, segment), out_step,
                     COUNT(segment), CARRY(lane, segment), segment == 0);
}

// For lanes that lie side by side: up to COLUMNS of them advance together.
KERNEL scan_columns(SCAN_PARAMETERS, idx share) {
    const idx segment = get_group_id(1), stop = min(lanes, (idx)(get_group_id(0) + 1) * share);
    const idx count = COUNT(segment);
    Total totals[COLUMNS];
    for (idx lane = get_group_id(0) * share, width; lane < stop; lane += width) {
        width = min(min(stop - lane, inner - lane % inner), (idx)COLUMNS);
        global const Source *from = START(x, lane, segment);
        global Result *to = START(out, lane, segment);
        for (idx c = 0; c < width; c++) {
            const Total first = total_of(from[c * x_inner]);
            totals[c] = segment ? combine(CARRY(lane + c, segment), first) : first;
            to[c * out_inner] = result_of(totals[c]);
        }
        for (idx i = 1; i < count; i++) {
            from += x_step, to += out_step;
            if (x_inner == 1 && out_inner == 1) {  // The same loop, which then gets vectors.
                for (idx c = 0; c < width; c++)
                    to[c] = result_of(totals[c] = combine(totals[c], total_of(from[c])));
            } else {
                for (idx c = 0; c < width; c++) {
                    totals[c] = combine(totals[c], total_of(from[c * x_inner]));
                    to[c * out_inner] = result_of(totals[c]);
                }
            }
        }
    }
}
