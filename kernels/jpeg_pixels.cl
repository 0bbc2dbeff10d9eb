// Laying out a decoding, and its last two stages: from planes to colours, and to the result's size.
// Chroma is stretched and converted as libjpeg-turbo does by default, and resizing is Pillow's.

#include "jpeg.cl"

#if WIDTH == 16
#define HALF_WIDTH 8
#else
#define HALF_WIDTH 2
#endif
#define INTS VECTOR(int)
#define HALF_INTS PASTE(int, HALF_WIDTH)
#define BYTES_AT(p) AS(INTS, READ_LANES(uchar, WIDTH, p))
#define HALF_BYTES_AT(p) AS(HALF_INTS, READ_LANES(uchar, HALF_WIDTH, p))

// A work-item for each job, and one for the totals.
KERNEL arrange_jobs(global const int *entry_words, long entries_offset, global int *job_words,
                    long jobs_offset, int count, int channels, int crop) {
    const int image = get_global_id(0);
    if (image > count) return;
    global const Entry *entry = (global const Entry *)(entry_words + entries_offset);
    global Job *const job = (global Job *)(job_words + jobs_offset) + image;
    int blocks = 0, colours = 0, resizing = 0, room = 0, out = 0;
    ROLLED for (int i = 0; i < image; i++, entry++) {
        const uint pixels = entry->out_width * entry->out_height;
        blocks += CEIL_DIV((uint)entry->segments, TASK_SEGMENTS);
        colours += CEIL_DIV((uint)entry->room, TASK_BYTES);
        resizing += entry->resized ? CEIL_DIV(pixels, TASK_PIXELS) : 0;
        room += entry->room, out += channels * pixels;
    }
    job->first_task[0] = blocks, job->first_task[1] = colours, job->first_task[2] = resizing;
    job->room = room, job->out = out;
    if (image == count) return;

    const int shrink = entry->shrink;
    const float2 wanted = (float2)(entry->out_width, entry->out_height);
    const float2 box = (float2)(entry->box_width, entry->box_height) / shrink;
    float2 corner = (float2)(entry->left, entry->top) / shrink, scale = box / wanted;
    if (crop) {
        scale = min(scale.x, scale.y);
        corner += max((box - scale * wanted) / 2, (float2)0);
    }
    const float2 reach = max(scale, (float2)1);
    const float2 low = corner - reach, high = corner + scale * wanted + reach;
    job->x = corner.x, job->y = corner.y, job->x_scale = scale.x, job->y_scale = scale.y;
    job->left = max((int)low.x, 0), job->top = max((int)low.y, 0);
    job->right = min((int)high.x + 1, CEIL_DIV(entry->width, shrink));
    job->bottom = min((int)high.y + 1, CEIL_DIV(entry->height, shrink));
}

// An image that is resized has its colours at the end of its workspace, a word for each pixel.
INLINE int colour_pitch(global const Entry *entry) {
    return (CEIL_DIV(entry->width, entry->shrink) + 15) & -16;
}
INLINE int colour_start(global const Entry *entry) {
    return entry->room - 4 * colour_pitch(entry) * CEIL_DIV(entry->height, entry->shrink);
}

// Chroma for WIDTH pixels from (x, y). Where it is `halved`, a pixel blends the two nearest samples
// by 3 to 1, if the image is `smooth`. `last` is the last sample that is part of the picture.
INLINE INTS chroma_at(global const uchar *plane, int pitch, int x, int y, int2 halved, int2 last,
                      bool smooth) {
    const int row = y >> halved.y;
    const int other = halved.y && smooth ? clamp(row + (y & 1) * 2 - 1, 0, last.y) : row;
    global const uchar *const nearer = plane + row * pitch + (x >> halved.x);
    global const uchar *const farther = nearer + (other - row) * pitch;
    if (!halved.x) return (3 * BYTES_AT(nearer) + BYTES_AT(farther) + 1 + (y & 1)) >> 2;
    const HALF_INTS here = 3 * HALF_BYTES_AT(nearer) + HALF_BYTES_AT(farther);
    HALF_INTS before = here, after = here;
    if (smooth) {
        const HALF_INTS place = x / 2 + LANES.lo;
        before = place > 0 ? 3 * HALF_BYTES_AT(nearer - 1) + HALF_BYTES_AT(farther - 1) : here;
        after = place < last.x ? 3 * HALF_BYTES_AT(nearer + 1) + HALF_BYTES_AT(farther + 1) : here;
    }
    INTS both;
    both.even = 3 * here + before + (halved.y ? 8 : 4);
    both.odd = 3 * here + after + (halved.y ? 7 : 8);
    return both >> 4;
}

INLINE void write_run(global uchar *to, int count, INTS values) {
    if (count >= WIDTH) {
        WRITE_LANES(uchar, WIDTH, to, AS(VECTOR(uchar), values));
        return;
    }
#if WIDTH == 4
    to[0] = values.x;
    if (count > 1) to[1] = values.y;
    if (count > 2) to[2] = values.z;
#else
    int lanes[WIDTH];
    vstore16(values, 0, lanes);
    ROLLED for (int lane = 0; lane < count; lane++) to[lane] = lanes[lane];
#endif
}

// A work-item takes WIDTH pixels of a row at a time. An image's tasks share its rows evenly.
KERNEL convert_colours(STAGE_INPUTS, global uchar *room, long room_offset, global uchar *out,
                       long out_offset, STAGE_NUMBERS) {
    STAGE_START(1);
    EACH_TASK {
        const int image = owner_of(jobs, count, 1, task);
        global const Entry *const entry = entries + image;
        global const Job *const job = jobs + image;
        global uchar *const planes = room + room_offset + job->room;
        global uchar *const result = out + out_offset + job->out;
        global int *const colours = (global int *)(planes + colour_start(entry));
        const int width = entry->out_width, area = width * entry->out_height, pitch = colour_pitch(entry);
        const bool coded = entry->scan, resized = entry->resized;
        const bool grey = entry->components == 1 || channels == 1;

        Planes p = planes_of(entry);
        if (!coded) p.luma_pitch = entry->width, p.luma_bytes = entry->width * entry->height;
        const int2 halved = (int2)(p.luma_x - p.chroma_x, p.luma_y - p.chroma_y) * (p.luma_side / p.chroma_side);
        const int2 last = (int2)((entry->width - 1) / entry->shrink >> halved.x,
                                 (entry->height - 1) / entry->shrink >> halved.y);
        const bool smooth = p.luma_side > 1 && (!halved.x || last.x > 1);

        const int left = job->left & -WIDTH, top = job->top;
        const int in_row = CEIL_DIV(job->right - left, WIDTH), runs = in_row * (job->bottom - top);
        const int each = CEIL_DIV(runs, job[1].first_task[1] - job->first_task[1]);
        const int first = (task - job->first_task[1]) * each, stop = min(first + each, runs);
        ROLLED for (int run = first + get_local_id(0); run < stop; run += GROUP) {
            const int row = (uint)run / in_row, x = left + (run - row * in_row) * WIDTH, y = top + row;
            global const uchar *const own = planes + y * p.luma_pitch + x;
            INTS red = BYTES_AT(own), green = red, blue = red;
            if (!grey && coded) {
                global const uchar *const plane = planes + p.luma_bytes;
                const INTS cb = chroma_at(plane, p.chroma_pitch, x, y, halved, last, smooth) - 128;
                const INTS cr =
                    chroma_at(plane + p.chroma_bytes, p.chroma_pitch, x, y, halved, last, smooth) - 128;
                red = LEVELS(INTS, red + ((91881 * cr + 32768) >> 16));
                green = LEVELS(INTS, green + ((32768 - 22554 * cb - 46802 * cr) >> 16));
                blue = LEVELS(INTS, blue + ((116130 * cb + 32768) >> 16));
            } else if (!grey) {
                green = BYTES_AT(own + p.luma_bytes), blue = BYTES_AT(own + 2 * p.luma_bytes);
            }
            if (resized) {
                WRITE_LANES(int, WIDTH, colours + y * pitch + x, red | green << 8 | blue << 16);
                continue;
            }
            global uchar *const to = result + y * width + x;
            write_run(to, width - x, red);
            if (channels == 1) continue;
            write_run(to + area, width - x, green);
            write_run(to + 2 * area, width - x, blue);
        }
    }
}

#if WIDTH == 16
#define BAND_PIXELS 512

// The same as `resize_pixels` for rows `first` to `stop`, in the stored orientation, as suits a CPU:
// old rows are blended into one, and then its pixels, by weights that all rows share. `taps` is
// the most old pixels across for a new one. The result's steps are in `steps`.
INLINE void resize_rows(global const uchar *colours, int pitch, Job job, int width, int first,
                        int stop, int taps, global uchar *result, int2 steps, int area, int channels) {
#pragma OPENCL FP_CONTRACT ON
    const float x_reach = max(job.x_scale, 1.0f), y_reach = max(job.y_scale, 1.0f);
    const int band = (BAND_PIXELS - taps - 2) / x_reach;  // New columns whose old ones fit `line`.
    union { float16 fours[BAND_PIXELS / 4 + 1]; float4 pixels[BAND_PIXELS + 4]; } line;
    float weights[3 * BAND_PIXELS];
    int starts[BAND_PIXELS];
    ROLLED for (int column = 0; column < width; column += band) {
        const int columns = min(band, width - column);
        ROLLED for (int i = 0; i < columns; i++) {
            const float x = job.x + (column + i + 0.5f) * job.x_scale - 0.5f;
            float *const own = weights + i * taps, total = 0;
            const int start = starts[i] = clamp((int)(x - x_reach + 1), job.left, job.right - taps);
            ROLLED for (int t = 0; t < taps; t++) total += own[t] = max(x_reach - fabs(start + t - x), 0.0f);
            ROLLED for (int t = 0; t < taps; t++) own[t] /= total;
        }
        const int left = starts[0], vectors = CEIL_DIV(starts[columns - 1] + taps - left, 4);
        ROLLED for (int row = first; row < stop; row++) {
            const float y = job.y + (row + 0.5f) * job.y_scale - 0.5f;
            const int top = max((int)(y - y_reach + 1), job.top);
            const int bottom = min((int)(y + y_reach + 1), job.bottom);
            float total = 0;
            ROLLED for (int j = top; j < bottom; j++) {
                const float weight = y_reach - fabs(j - y);
                global const uchar *const old = colours + 4 * (j * pitch + left);
                ROLLED for (int v = 0; v < vectors; v++)
                    line.fours[v] = (j > top ? line.fours[v] : 0) +
                                    weight * AS(float16, READ_LANES(uchar, 16, old + 16 * v));
                total += weight;
            }
            total = 1 / total;
            global uchar *to = result + row * steps.y + column * steps.x;
            ROLLED for (int i = 0; i < columns; i++, to += steps.x) {
                const int start = starts[i] - left;
                float4 sum = 0;
                ROLLED for (int t = 0; t < taps; t++) sum += line.pixels[start + t] * weights[i * taps + t];
                const int4 levels = AS(int4, sum * total + 0.5f);
                to[0] = levels.x;
                if (channels == 3) to[area] = levels.y, to[2 * area] = levels.z;
            }
        }
    }
}
#endif

// A work-item takes a pixel of the upright result at a time. It is a mean of the old pixels under
// a triangle, which widens as the image shrinks. Four of a row are summed at once.
KERNEL resize_pixels(STAGE_INPUTS, global const uchar *room, long room_offset, global uchar *out,
                     long out_offset, STAGE_NUMBERS) {
    STAGE_START(2);
    EACH_TASK {
        const int image = owner_of(jobs, count, 2, task);
        global const Entry *const entry = entries + image;
        const Job job = jobs[image];
        global const uchar *const colours = room + room_offset + job.room + colour_start(entry);
        global uchar *const result = out + out_offset + job.out;
        const int pitch = colour_pitch(entry), area = entry->out_width * entry->out_height;
        const int turn = entry->orientation;
        const bool swapped = turn >= 5, mirrored = turn & 2, upside_down = (turn - 1) & 2;
        const int width = swapped ? entry->out_height : entry->out_width, height = area / width;
        const float x_reach = max(job.x_scale, 1.0f), y_reach = max(job.y_scale, 1.0f);
        const float x_slope = 1 / x_reach, y_slope = 1 / y_reach;
#if WIDTH == 16
        const int taps = min((int)ceil(2 * x_reach), job.right - job.left);
        if (x_reach < BAND_PIXELS / 8) {
            const int each = CEIL_DIV(entry->out_height, jobs[image + 1].first_task[2] - job.first_task[2]);
            const int first = (task - job.first_task[2]) * each;
            const int2 steps = (int2)(mirrored ? -1 : 1, upside_down ? -width : width);
            resize_rows(colours, pitch, job, entry->out_width, first, min(first + each, entry->out_height),
                        taps, result + mirrored * (width - 1) + upside_down * (area - width),
                        swapped ? steps.yx : steps, area, channels);
            continue;
        }
#endif

        const int first = (task - job.first_task[2]) * TASK_PIXELS, stop = min(first + TASK_PIXELS, area);
        ROLLED for (int pixel = first + get_local_id(0); pixel < stop; pixel += GROUP) {
            int row = (uint)pixel / width, column = pixel - row * width;
            if (upside_down) row = height - 1 - row;
            if (mirrored) column = width - 1 - column;
            // Here an old pixel's centre is at a whole number.
            const float x = job.x + ((swapped ? row : column) + 0.5f) * job.x_scale - 0.5f;
            const float y = job.y + ((swapped ? column : row) + 0.5f) * job.y_scale - 0.5f;
            const int left = max((int)(x - x_reach + 1), job.left);
            const int right = min((int)(x + x_reach + 1), job.right);
            const int top = max((int)(y - y_reach + 1), job.top);
            const int bottom = min((int)(y + y_reach + 1), job.bottom);
            float4 sum = 0;
            float total = 0;
            ROLLED for (int i = left; i < right; i += 4) {
                float16 columns = 0;
                float down = 0;
                ROLLED for (int j = top; j < bottom; j++) {
                    const float weight = 1 - fabs(j - y) * y_slope;
                    const uchar16 four = READ_LANES(uchar, 16, colours + 4 * (j * pitch + i));
                    columns += weight * AS(float16, four), down += weight;
                }
                const int4 places = i + (int4)(0, 1, 2, 3);
                const float4 w = places < right ? 1 - fabs(AS(float4, places) - x) * x_slope : 0;
                sum += columns.s0123 * w.x + columns.s4567 * w.y + columns.s89ab * w.z + columns.scdef * w.w;
                total += (w.x + w.y + w.z + w.w) * down;
            }
            const int4 levels = AS(int4, sum / total + 0.5f);
            result[pixel] = levels.x;
            if (channels == 3) result[area + pixel] = levels.y, result[2 * area + pixel] = levels.z;
        }
    }
}
