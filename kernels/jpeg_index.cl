// The one serial walk through each file, which notes where its segments start and checks all of it.

#define KEEPS_BLOCKS 0
#include "jpeg_entropy.cl"

#define FINISHED (-1)

// The bit of the file that is next, which may be some bytes behind the next that is taken.
INLINE uint position_of(const Reader *r, global const uchar *file) {
    const int left = r->count - r->missing, bytes = (left + 7) / 8;
    int at = r->at;
    ROLLED for (int i = 0; i < bytes; i++) at -= 1 + (file[at - 1] == 0 && file[at - 2] == 255);
    return 8 * (uint)at + 8 * bytes - left;
}

// Walk on from a segment, to the first that starts at byte `stop` or later. Gives that segment.
INLINE int walk(global const Entry *entry, global const uchar *file, global uint *index,
                TEAM const Tables *tables, int segment, int stop, global uchar *sound) {
    const Planes p = planes_of(entry);
    const int span = entry->span, segments = entry->segments, restart = entry->restart;
    const int components = entry->components, selectors = entry->selectors;
    const int in_row = CEIL_DIV(p.across, span), mcus = p.across * p.down;
    if (!segment) index[0] = 8 * (uint)entry->scan, index[1] = index[2] = 0;
    Reader r = reader_at(file, entry->length, index[3 * segment]);
    int4 dc = predictors_at(index + 3 * segment);
    int column = segment % in_row * span, mcu = segment / in_row * p.across + column;
    int until_restart = restart ? restart - mcu % restart : mcus + 1;
    ROLLED while (true) {
        ROLLED for (const int end = min(column + span, p.across); column < end; column++) {
            ROLLED for (int c = 0; c < components; c++) {
                int own = dc.x;
                ROLLED for (int left = c ? p.chroma_x * p.chroma_y : p.luma_x * p.luma_y; left; left--)
                    read_block(&r, file, tables, selectors, c, &own, 0);
                dc = components == 1 ? (int4)(own, 0, 0, 0) : (int4)(dc.yz, own, 0);
            }
            if (r.bad || r.missing > r.count) return FINISHED;
            if (++mcu < mcus && !--until_restart) {
                if (pass_marker(&r, file) != 0xD0 + (mcu / restart - 1) % 8) return FINISHED;
                dc = 0, until_restart = restart;
            }
        }
        if (column == p.across) column = 0;
        if (++segment >= segments) break;
        const uint position = position_of(&r, file);
        index[3 * segment] = position;
        index[3 * segment + 1] = (ushort)dc.x | (uint)dc.y << 16;
        index[3 * segment + 2] = (ushort)dc.z;
        if (position / 8 >= stop) return segment;
    }
    *sound = pass_marker(&r, file) == 0xD9;
    return FINISHED;
}

// A group for each file, which does the bytes from `start` to `stop`. `progress` carries the rest.
KERNEL index_files(global const int *entry_words, long entries_offset, global uchar *sound,
                   long sound_offset, global uint *chunk, long chunk_offset, global int *progress,
                   long progress_offset, int first, int start, int stop) {
    constant uchar zigzag[64] = ZIGZAG;
    TEAM Tables tables;
    const int image = first + get_group_id(0);
    global const Entry *const entry = (global const Entry *)(entry_words + entries_offset) + image;
    sound += sound_offset + image, progress += progress_offset + image, chunk += chunk_offset;
    global const uchar *const file = (global const uchar *)(chunk + entry->start);
    int segment = !entry->scan ? FINISHED : start ? *progress : 0;
    build_tables(&tables, entry, file, zigzag, segment != FINISHED);
    if (get_local_id(0) == 0) {
        if (!start) *sound = !entry->scan;
        if (segment != FINISHED)
            segment = walk(entry, file, chunk + entry->index_start, &tables, segment, stop, sound);
        *progress = segment;
    }
}
