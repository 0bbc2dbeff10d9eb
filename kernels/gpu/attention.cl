// Attention in tiles. A work-group owns TILE queries, or with OF_KEYS that many keys, and takes the
// others a tile at a time. Each work-item has 4 x 4 of a tile's scores, and four rows of the owned
// results. Backward is two such kernels, so that no two groups add to the same place.

#include "gpu/attention_rows.cl"

#define TILE (4 * SIDE)
#define SLICE 16
#define PITCH (SIDE + 1)  // In vectors. The spare one spreads writes over the banks.
#define CHUNKS(width) (((width) + TILE - 1) / TILE)

// Rows of a matrix, of which those from number `count` on count as zero.
typedef struct { global const STORED *first; idx step, count, length; } Rows;

INLINE float4 four_of(Rows rows, idx row, idx at) {
    return read_four(rows.first + row * rows.step, at, row < rows.count ? rows.length : 0);
}

// sums[i] gets the dot products of row 4 * down + i of `a` with rows 4 * across on of `b`.
INLINE void find_dots(float4 *sums, Rows a, Rows b, local float4 *slices, int item, int down, int across) {
    UNROLLED for (int i = 0; i < 4; i++) sums[i] = 0;
    idx start = 0;
    do {
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLLED for (int load = 0; load < TILE * SLICE / 4; load += GROUP) {
            const int row = (load + item) / (SLICE / 4), k = (load + item) % (SLICE / 4) * 4;
            const float4 x = four_of(a, row, start + k), y = four_of(b, row, start + k);
            UNROLLED for (int n = 0; n < 4; n++) {
                ((local float *)(slices + (k + n) * PITCH))[row] = LANE(x, n);
                ((local float *)(slices + (SLICE + k + n) * PITCH))[row] = LANE(y, n);
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL_DEPTH for (int k = 0; k < SLICE; k++) {
            const float4 x = slices[k * PITCH + down], y = slices[(SLICE + k) * PITCH + across];
            UNROLLED for (int i = 0; i < 4; i++) sums[i] = add_product((float4)LANE(x, i), y, sums[i]);
        }
    } while ((start += SLICE) < a.length);
}

// Adds the rows of `others` to four owned rows, each of `chunks` vectors, by weights[other][own].
INLINE void mix(float4 *sums, int chunks, local const float4 *weights, Rows others,
                local float4 *slices, int item, int down, int across) {
    const int room = chunks == 1 ? 1 : chunks == 2 ? 2 : chunks <= 4 ? 4 : 8, lines = 2 * SLICE / room;
    int start = 0;
    do {
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLLED for (int load = 0; load < 2 * SLICE * SIDE; load += GROUP) {
            const int line = (load + item) / (room * SIDE), at = (load + item) % (room * SIDE);
            slices[load + item] = four_of(others, start + line, 4 * at);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL_DEPTH for (int k = 0; k < 2 * SLICE; k++) {
            if (k >= lines) continue;
            const float4 x = weights[(start + k) * PITCH + down];
            UNROLLED for (int c = 0; c < 8; c++) {
                if (c >= chunks) continue;
                const float4 y = slices[(k * room + c) * SIDE + across];
                UNROLLED for (int i = 0; i < 4; i++)
                    sums[4 * c + i] = add_product((float4)LANE(x, i), y, sums[4 * c + i]);
            }
        }
    } while ((start += lines) < TILE);
}

// The sum or the maximum of what the work-items with the same rows have.
INLINE float4 over_row(float4 own, bool adds, local float4 *slices, int down, int across) {
    barrier(CLK_LOCAL_MEM_FENCE);
    slices[down * PITCH + across] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    float4 all = slices[down * PITCH];
    UNROLL_DEPTH for (int n = 1; n < SIDE; n++) {
        const float4 other = slices[down * PITCH + n];
        all = adds ? all + other : fmax(all, other);
    }
    return all;
}

#define PLACE slices, item, down, across
#define ROWS_OF(origin, step, first, count, length) ((Rows){origin + (first) * step, step, (count) - (first), length})
#define CLEAR(sums, width) UNROLLED for (int n = 0; n < 4 * CHUNKS(width); n++) sums[n] = 0
#define WRITE(origin, step, count, length, width, sums, factors)                                \
    UNROLLED for (int n = 0; n < 4 * CHUNKS(width); n++)                                        \
        if (own + 4 * down + n % 4 < (count))                                                   \
            write_four(origin + (own + 4 * down + n % 4) * step, n / 4 * TILE + 4 * across, length, \
                       sums[n] * LANE(factors, n % 4))
// Whoever reads the weights first waits at a barrier, as does the next tile's first slice.
#if OF_KEYS
#define PUT(x) UNROLLED for (int i = 0; i < 4; i++) \
    weights[(4 * down + i) * PITCH + across] = (float4)(x[i][0], x[i][1], x[i][2], x[i][3])
#else
#define PUT(x) UNROLLED for (int j = 0; j < 4; j++) \
    weights[(4 * across + j) * PITCH + down] = (float4)(x[0][j], x[1][j], x[2][j], x[3][j])
#endif

KERNEL attend(
#include <parameters>
    ATTENTION_SIZES, idx tiles, idx first_group) {
    local float4 slices[2 * SLICE * PITCH], weights[TILE * PITCH];
    const int item = get_local_id(0) % GROUP;
    // 32 neighbours cover 4 x 8 blocks, so what they read together is one pass over 32 banks.
    const int across = item / 32 % (SIDE / 8) * 8 + item % 8, down = item / (4 * SIDE) * 4 + item / 8 % 4;
    const uidx number = first_group + get_group_id(0), head = number / (uidx)tiles, tile = number - head * tiles;
    const idx own = (OF_KEYS ? tile : tiles - 1 - tile) * TILE;  // The longest work goes first.
#include <start>

    float4 sums[4 * CHUNKS(BACKWARD ? DEPTH : VALUE_DEPTH)];
    CLEAR(sums, BACKWARD ? DEPTH : VALUE_DEPTH);
#if OF_KEYS
    float4 of_values[4 * CHUNKS(VALUE_DEPTH)];
    CLEAR(of_values, VALUE_DEPTH);
    const idx begin = FIRST_SEEING(own), turns = max((queries - begin + TILE - 1) / TILE, (idx)1);
    idx plane = head * sharing, turn = 0;
#else
    const idx turns = max((LIMIT(min(own + TILE, queries) - 1) + TILE - 1) / TILE, (idx)1);
    const idx plane = head;
    idx turn = 0;
    float4 tops = -INFINITY, totals = 0;
#endif
    do {
#include <plane>
#if OF_KEYS
        const idx first = begin + turn * TILE, left = own;
#else
        const idx first = own, left = turn * TILE;
#endif
        const Rows some = ROWS_OF(QUERY, query_step, first, queries, width);
        const Rows keys = ROWS_OF(KEY, key_step, left, KEYS, width);
        const Rows values = ROWS_OF(VALUE, value_step, left, KEYS, value_width);
        float4 dots[4];
        float scores[4][4], factors[4][4];
        find_dots(dots, some, keys, PLACE);
        UNROLL_DEPTH for (int i = 0; i < 4; i++) {
            const idx row = min(first + 4 * down + i, queries - 1);
            const idx limit = first + 4 * down + i < queries ? LIMIT(row) : 0;
#include <row>
            UNROLL_DEPTH for (int j = 0; j < 4; j++) {
                const idx col = min(left + 4 * across + j, all_keys - 1);
                const float product0 = LANE(dots[i], j);
#include <element>
                scores[i][j] = left + 4 * across + j < limit ? score : -INFINITY;
                factors[i][j] = kept;
            }
        }
#if !BACKWARD
        float4 now = tops;
        UNROLLED for (int j = 0; j < 4; j++)
            now = fmax(now, (float4)(scores[0][j], scores[1][j], scores[2][j], scores[3][j]));
        now = over_row(now, false, slices, down, across);
        const float4 level = LEVEL(now), shrink = exp(tops - level);
        tops = now, totals *= shrink;
        UNROLLED for (int n = 0; n < 4 * CHUNKS(VALUE_DEPTH); n++) sums[n] *= LANE(shrink, n % 4);
        UNROLL_DEPTH for (int j = 0; j < 4; j++) {
            const float4 power = exp((float4)(scores[0][j], scores[1][j], scores[2][j], scores[3][j]) - level);
            totals += power;
            UNROLLED for (int i = 0; i < 4; i++) scores[i][j] = LANE(power, i) * factors[i][j];
        }
        PUT(scores);
        mix(sums, CHUNKS(VALUE_DEPTH), weights, values, PLACE);
#else
        const Rows grads = ROWS_OF(GRAD, result_step, first, queries, value_width);
        float slopes[4][4];
        find_dots(dots, grads, values, PLACE);
        UNROLL_DEPTH for (int i = 0; i < 4; i++) {
            const idx row = min(first + 4 * down + i, queries - 1);
            const float level = NOTES[2 * row], inverse = NOTES[2 * row + 1], pull = PULLS[row];
            const float4 line = exp((float4)(scores[i][0], scores[i][1], scores[i][2], scores[i][3]) - level) * inverse;
            UNROLLED for (int j = 0; j < 4; j++) {
                slopes[i][j] = LANE(line, j) * (LANE(dots[i], j) * factors[i][j] - pull) * SCALE;
                scores[i][j] = LANE(line, j) * factors[i][j];
            }
        }
#if OF_KEYS
        PUT(scores);
        mix(of_values, CHUNKS(VALUE_DEPTH), weights, grads, PLACE);
        barrier(CLK_LOCAL_MEM_FENCE);
        PUT(slopes);
        mix(sums, CHUNKS(DEPTH), weights, some, PLACE);
#else
        PUT(slopes);
        mix(sums, CHUNKS(DEPTH), weights, keys, PLACE);
#endif
#endif
#if OF_KEYS
        if (++turn == turns) turn = 0, plane++;
    } while (plane < (idx)(head + 1) * sharing);
    plane--;
#else
    } while (++turn < turns);
#endif

#include <plane>
#if OF_KEYS
    WRITE(OF_KEY, of_key_step, all_keys, width, DEPTH, sums, (float4)1);
    WRITE(OF_VALUE, of_value_step, all_keys, value_width, VALUE_DEPTH, of_values, (float4)1);
#elif BACKWARD
    WRITE(OF_QUERY, of_query_step, queries, width, DEPTH, sums, (float4)1);
#else
    totals = over_row(totals, true, slices, down, across);
    const float4 inverses = INVERSE(totals);
    WRITE(RESULT, result_step, queries, value_width, VALUE_DEPTH, sums, inverses);
#ifdef NOTES
    if (across < 4 && own + 4 * down + across < queries) {
        const idx row = own + 4 * down + across;
        NOTES[2 * row] = LEVEL(LANE(tops, across)), NOTES[2 * row + 1] = LANE(inverses, across);
    }
#endif
#endif
}
