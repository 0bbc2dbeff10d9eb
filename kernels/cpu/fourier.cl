// Fourier transforms of 16 lines at a time, one in each lane, along the inner axis.

#include "fourier.cl"

#define LOAD PASTE(load_, REAL)
#define STORE PASTE(store_, REAL)
// Exchanging the two parts on the way in and out makes the transform the inverse one.
#define POINT(at) value_of(re[2 * (at)], im[2 * (at)])
#define SET_POINT(at, value) set_point(re + 2 * (at), im + 2 * (at), value)
#define EACH_BUTTERFLY                                                 \
    ROLLED for (int block = 0; block < length; block += RADIX * gap)   \
        ROLLED for (int j = 0, first = block; j < gap; j++, first++)
#define AHEAD 8  // Points. A column's are in different pages, where nothing else prefetches.

#ifdef NATIVE_VECTORS
#define FETCH_PAIRS(p) UNROLLED for (int i = 0; i < 32; i += 64 / sizeof(REAL)) __builtin_prefetch(p + i)
#else
#define FETCH_PAIRS(p)
#endif

INLINE void set_point(Part *re, Part *im, Value value) { *re = value.re, *im = value.im; }

// Real number t of each line goes to data[t].
INLINE void read_lines(Part *data, global const REAL *p, int count, int lanes, idx step, idx part,
                       idx across) {
    if (step == 2 && part == 1) {
        ROLLED for (int t = 0; t < count; t += 16)
            PASTE(transpose_, REAL)(p + t, across, count - t, lanes, data + t, 1);
    } else if (across == 2 && part == 1 && count % 2 == 0) {
        ROLLED for (int t = 0; t < count; t += 2, p += step) {
            FETCH_PAIRS(p + AHEAD * step);
            const Part low = LOAD(p, 1, 0, min(2 * lanes, 16));
            const Part high = LOAD(p + 16, 1, 0, max(2 * lanes - 16, 0));
            data[t] = (Part)(low.even, high.even);
            data[t + 1] = (Part)(low.odd, high.odd);
        }
    } else {
        ROLLED for (int t = 0; t < count; t++)
            data[t] = LOAD(p + t / 2 * step + t % 2 * part, across, 0, lanes);
    }
}

// The reverse, for up to 16 real numbers.
INLINE void write_lines(Part *data, global REAL *p, int count, int lanes, idx step, idx part,
                        idx across) {
    if (step == 2 && part == 1) {
        Part rows[16];
        UNROLLED for (int t = 0; t < 16; t++) rows[t] = data[t];
        PASTE(turn_, REAL)(rows);
        UNROLLED for (int t = 0; t < 16; t++) data[t] = rows[t];
        ROLLED for (int lane = 0; lane < lanes; lane++) STORE(p + lane * across, 1, count, data[lane]);
    } else if (across == 2 && part == 1) {
        ROLLED for (int t = 0; t < count; t += 2, p += step) {
            FETCH_PAIRS(p + AHEAD * step);
            Part low, high;
            low.even = data[t].lo, low.odd = data[t + 1].lo;
            high.even = data[t].hi, high.odd = data[t + 1].hi;
            STORE(p, 1, min(2 * lanes, 16), low);
            if (lanes > 8) STORE(p + 16, 1, 2 * lanes - 16, high);
        }
    } else {
        ROLLED for (int t = 0; t < count; t++)
            STORE(p + t / 2 * step + t % 2 * part, across, lanes, data[t]);
    }
}

KERNEL fourier(FOURIER_PARAMETERS, idx jobs, idx task_jobs) {
    FOURIER_START;
    Part data[2 * CAPACITY + 32], finished[16];
    const bool inverse = mode == INVERSE || mode == TO_SIGNAL;
    Part *const re = data + inverse, *const im = data + !inverse;
    const int results = mode == FROM_SIGNAL ? length + 1 : length;
    const idx across = (inners + 15) / 16, first_job = get_group_id(0) * task_jobs;
    global const REAL *const all_roots = roots;
    ROLLED for (int t = 0; t < 16; t++) finished[t] = 0;

    ROLLED for (idx job = first_job; job < min(jobs, first_job + task_jobs); job++) {
        const idx inner = job % across * 16, middle = job / across % middles;
        const idx outer = job / across / middles;
        const int lanes = min(inners - inner, (idx)16);
        read_lines(data, source + START_OF(source, outer, middle, inner), given, lanes, source_step,
                   source_part, source_inner);
        ROLLED for (int t = given; t < 2 * length + 2; t++) data[t] = 0;
        if (mode == TO_SIGNAL) {
            data[1] = data[2 * length + 1] = 0;
            ROLLED for (int k = 0, other = length; k <= other; k++, other--) {
                const Value a = value_of(data[2 * k], -data[2 * k + 1]);
                const Value b = value_of(data[2 * other], -data[2 * other + 1]);
                set_point(data + 2 * k, data + 2 * k + 1,
                          conjugate(untangled(a, b, ROOT(half_roots + 2 * k))));
                set_point(data + 2 * other, data + 2 * other + 1,
                          conjugate(untangled(b, a, ROOT(half_roots + 2 * other))));
            }
        }

        roots = all_roots;
        ROLLED for (int pass = 0; pass < passes; pass++) {
            const int radix = steps[3 * pass], gap = steps[3 * pass + 1];
            switch (radix) {
#include <radices>
            }
            roots += 2 * (radix - 1) * gap;
        }

        global REAL *const out = target + START_OF(target, outer, middle, inner);
        const uint16 twist = (uint)START_OF(twist, outer, middle, inner) +
                             as_uint16(min(LANES, (int16)(lanes - 1))) * (uint)twist_inner;
        ROLLED for (int start = 0; start < results; start += 8) {
            const int count = min(results - start, 8);
            ROLLED for (int t = 0, k = start; t < count; t++, k++) {
                Value value = POINT(places[k]);
                if (mode == FROM_SIGNAL)
                    value = untangled(value, POINT(places[length - k]), ROOT(half_roots + 2 * k));
                if (whole) value = times(value, root_of(twist * (uint)k, whole));
                set_point(finished + 2 * t + inverse, finished + 2 * t + !inverse, scaled(value, scale));
            }
            write_lines(finished, out + start * target_step, 2 * count, lanes, target_step,
                        target_part, target_inner);
        }
    }
}
