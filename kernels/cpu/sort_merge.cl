// Sorts short rows: runs of RUN elements by counting, and then merges. It also serves complex
// numbers of any length. A task takes `share` of the `pieces` that the rows are cut into.

#include "order.cl"

// Each element goes to the place given by how many come before it. Counting has no branches, and
// the compiler does it with vectors.
KERNEL sort_runs(PASS_OPERANDS, idx length, idx descending, idx row_pieces, idx pieces, idx share) {
    const idx last_piece = min(pieces, (idx)(get_group_id(0) + 1) * share);
    for (idx piece = get_group_id(0) * share; piece < last_piece; piece++) {
        const idx at = piece % row_pieces * RUN, start = piece / row_pieces * length + at;
        const int count = min(length - at, (idx)RUN);
        global const Element *run = source + source_offset + start;
#if !IS_COMPLEX
        Key keys[RUN];
        for (int i = 0; i < RUN; i++) keys[i] = LAST_KEY;
        for (int i = 0; i < count; i++) keys[i] = key_of(run[i], descending);
        uchar ties[RUN];
        for (int i = 0; i < RUN; i++) ties[i] = 0;
#endif
        for (int i = 0; i < count; i++) {
            int place = 0;
#if IS_COMPLEX
            for (int j = 0; j < i; j++) place += !sorts_before(run[i], run[j], descending);
            for (int j = i + 1; j < count; j++) place += sorts_before(run[j], run[i], descending);
#else
            for (int j = 0; j < RUN; j++) place += keys[j] < keys[i];
            place += ties[place]++;
#endif
            target[target_offset + start + place] = run[i];
            MOVE_POSITION(start + place, at + i);
        }
    }
}

// A piece is `size` results, and never spans two pairs of runs.
KERNEL merge_runs(PASS_OPERANDS, idx length, idx descending, idx run, idx size, idx row_pieces,
                  idx pieces, idx share) {
    const idx last_piece = min(pieces, (idx)(get_group_id(0) + 1) * share);
    for (idx piece = get_group_id(0) * share; piece < last_piece; piece++) {
        const idx at = piece % row_pieces * size, base = piece / row_pieces * length;
        global const Element *row = source + source_offset + base;
        const Pair pair = pair_around(at, run, length);
        const idx first_stop = pair.start + pair.first_length;
        const idx second_stop = first_stop + pair.second_length, stop = min(at + size, length);
        idx first = pair.start + taken_from_first(row, pair, at - pair.start, descending);
        idx second = first_stop + at - first, to = at;
        for (; to < stop && first < first_stop && second < second_stop; to++) {
            const idx later = sorts_before(row[second], row[first], descending);
            const idx from = first + ((second - first) & -later);  // A branch would be a guess.
            target[target_offset + base + to] = row[from];
            MOVE_POSITION(base + to, POSITION_AT(base + from));
            second += later;
            first += 1 - later;
        }
        for (idx from = first < first_stop ? first : second; to < stop; to++, from++) {
            target[target_offset + base + to] = row[from];
            MOVE_POSITION(base + to, POSITION_AT(base + from));
        }
    }
}
