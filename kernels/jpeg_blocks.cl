// From indexed files to planes of components. A work-item takes a segment.
// The inverse cosine transforms round just as libjpeg's accurate integer ones do.

#define KEEPS_BLOCKS 1
#include "jpeg_entropy.cl"

#define PLAIN_SEGMENT_WORDS 128

// Along each lane, 8 coefficients become `side` values: 8, or the means of 2 or 4 neighbours.
// The factors are cosines times 2^13, and the results are divided by 2^shift.
INLINE void cosine_pass(int8 *v, int side, int shift) {
    shift += side == 8 ? 0 : side == 4 ? 1 : 2;
    const int8 mean = v[0] * (8 / side << 13) + (1 << (shift - 1));
    if (side == 8) {
        const int8 plus = mean + v[4] * 8192, minus = mean - v[4] * 8192;
        const int8 outer = v[2] * 10703 + v[6] * 4433, inner = v[2] * 4433 - v[6] * 10704;
        const int8 even[4] = {plus + outer, minus + inner, minus - inner, plus - outer};
        const int8 odd[4] = {
            v[1] * 11363 + v[3] * 9633 + v[5] * 6437 + v[7] * 2260,
            v[1] * 9633 - v[3] * 2259 - v[5] * 11362 - v[7] * 6436,
            v[1] * 6437 - v[3] * 11362 + v[5] * 2261 + v[7] * 9633,
            v[1] * 2260 - v[3] * 6436 + v[5] * 9633 - v[7] * 11363,
        };
        UNROLLED for (int i = 0; i < 4; i++)
            v[i] = (even[i] + odd[i]) >> shift, v[7 - i] = (even[i] - odd[i]) >> shift;
    } else if (side == 4) {
        const int8 even = v[2] * 15137 - v[6] * 6270;
        const int8 outer = v[1] * 20995 + v[3] * 7373 - v[5] * 4926 - v[7] * 4176;
        const int8 inner = v[1] * 8697 - v[3] * 17799 + v[5] * 11893 - v[7] * 1730;
        v[0] = (mean + even + outer) >> shift, v[3] = (mean + even - outer) >> shift;
        v[1] = (mean - even + inner) >> shift, v[2] = (mean - even - inner) >> shift;
    } else {
        const int8 odd = v[1] * 29692 - v[3] * 10426 + v[5] * 6967 - v[7] * 5906;
        v[0] = (mean + odd) >> shift, v[1] = (mean - odd) >> shift;
    }
}

// Lane i of vector j becomes lane j of vector i.
INLINE void turn_block(int8 *v) {
    UNROLLED for (int round = 0; round < 3; round++) {
        int8 w[8];
        UNROLLED for (int j = 0; j < 4; j++) {
            w[j] = (int8)(v[2 * j].even, v[2 * j + 1].even);
            w[j + 4] = (int8)(v[2 * j].odd, v[2 * j + 1].odd);
        }
        UNROLLED for (int j = 0; j < 8; j++) v[j] = w[j];
    }
}

// `side` is a constant wherever this is called, so that only its own arithmetic is left.
INLINE void write_square(int8 *v, int side, global uchar *to, int pitch) {
    cosine_pass(v, side, 11);
    turn_block(v);
    cosine_pass(v, side, 18);
    turn_block(v);
    UNROLLED for (int row = 0; row < 8; row++) {
        if (row >= side) continue;
        const uchar8 pixels = AS(uchar8, LEVELS(int8, v[row] + 128));
        // Workspaces are aligned, and pitches are multiples of the side.
        if (side == 8) *(global uchar8 *)(to + row * pitch) = pixels;
        else if (side == 4) *(global uchar4 *)(to + row * pitch) = pixels.lo;
        else *(global uchar2 *)(to + row * pitch) = pixels.lo.lo;
    }
}

INLINE void write_block(TEAM const short *block, int side, global uchar *to, int pitch) {
    int8 v[8];
    UNROLLED for (int row = 0; row < 8; row++) {
        TEAM const short *const b = block + 8 * row * GROUP;
        v[row] = AS(int8, (short8)(b[0], b[GROUP], b[2 * GROUP], b[3 * GROUP], b[4 * GROUP],
                                   b[5 * GROUP], b[6 * GROUP], b[7 * GROUP]));
    }
    if (side == 8) write_square(v, 8, to, pitch);
    else if (side == 4) write_square(v, 4, to, pitch);
    else if (side == 2) write_square(v, 2, to, pitch);
    else *to = clamp(((v[0].x + 4) >> 3) + 128, 0, 255);
}

// Decode a row's MCUs from the start of a segment up to `stop`, and keep those from `first` on.
INLINE void decode_segment(global const Entry *entry, global const uchar *file,
                           global const uint *point, TEAM const Tables *tables, TEAM short *block,
                           Planes p, int row, int column, int first, int stop, int channels,
                           global uchar *planes) {
    const int components = entry->components, selectors = entry->selectors, restart = entry->restart;
    int until_restart = restart ? restart - (row * p.across + column) % restart : p.across + 1;
    Reader r = reader_at(file, entry->length, point[0]);
    int4 dc = predictors_at(point);
    ROLLED for (; column < stop; column++) {
        ROLLED for (int c = 0; c < components; c++) {
            const int wide = c ? p.chroma_x : p.luma_x, high = c ? p.chroma_y : p.luma_y;
            const int side = c ? p.chroma_side : p.luma_side, pitch = c ? p.chroma_pitch : p.luma_pitch;
            global uchar *const plane = planes + (c ? p.luma_bytes + (c - 1) * p.chroma_bytes : 0);
            int own = dc.x;
            ROLLED for (int b = 0; b < wide * high; b++) {
                UNROLLED for (int i = 0; i < 64; i++) block[i * GROUP] = 0;
                read_block(&r, file, tables, selectors, c, &own, block);
                const int x = column * wide + (b & (wide - 1)), y = row * high + (b >> (wide - 1));
                if (column >= first && c < channels)
                    write_block(block, side, plane + (y * pitch + x) * side, pitch);
            }
            dc = components == 1 ? (int4)(own, 0, 0, 0) : (int4)(dc.yz, own, 0);
        }
        if (!--until_restart) {
            pass_marker(&r, file);
            dc = 0, until_restart = restart;
        }
    }
}

// `extra` is the number of the first of the four chunks. Images in others are left alone.
KERNEL decode_blocks(STAGE_INPUTS, global const uint *chunk0, long offset0, global const uint *chunk1,
                     long offset1, global const uint *chunk2, long offset2,
                     global const uint *chunk3, long offset3, global uchar *room, long room_offset,
                     STAGE_NUMBERS) {
    constant uchar zigzag[64] = ZIGZAG;
    TEAM Tables tables;
    TEAM short blocks[64 * GROUP];
    STAGE_START(0);
    const int me = get_local_id(0);
#if SHARED
    const int task = first_task + get_group_id(0);  // One, so that no barrier is in a loop.
#else
    EACH_TASK
#endif
    {
        const int image = owner_of(jobs, count, 0, task);
        global const Entry *const entry = entries + image;
        global const Job *const job = jobs + image;
        const uint which = entry->chunk - extra;
        global const uint *const chunk =
            PICK(which, chunk0 + offset0, chunk1 + offset1, chunk2 + offset2, chunk3 + offset3);
        global const uint *const words = chunk + entry->start;
        global uchar *const planes = room + room_offset + job->room;

        // The MCUs under the pixels that are needed, and under the chroma that they blend with.
        const Planes p = planes_of(entry);
        const int wide = p.luma_x * p.luma_side, high = p.luma_y * p.luma_side, span = entry->span;
        const int left = max(job->left - 2, 0) / wide, right = min((job->right + 1) / wide + 1, p.across);
        const int top = max(job->top - 2, 0) / high, bottom = min((job->bottom + 1) / high + 1, p.down);
        const int in_row = (right - 1) / span - left / span + 1;
        const int needed = entry->scan ? in_row * (bottom - top) : entry->segments;
        const int first = (task - job->first_task[0]) * TASK_SEGMENTS;
        const int stop = task < stop_task && which < 4 ? min(first + TASK_SEGMENTS, needed) : 0;

        build_tables(&tables, entry, (global const uchar *)words, zigzag, entry->scan && first < stop);
        const int plain = entry->scan ? 0 : min(stop * PLAIN_SEGMENT_WORDS, (entry->length + 3) / 4);
        for (int i = first * PLAIN_SEGMENT_WORDS + me; i < plain; i += GROUP)
            ((global uint *)planes)[i] = words[i];
        ROLLED for (int i = first + me; i < (entry->scan ? stop : 0); i += GROUP) {
            const int row = top + i / in_row, place = left / span + i % in_row;
            const int segment = row * CEIL_DIV(p.across, span) + place;
            decode_segment(entry, (global const uchar *)words, chunk + entry->index_start + 3 * segment,
                           &tables, blocks + me, p, row, place * span, left,
                           min((place + 1) * span, right), channels, planes);
        }
    }
}
