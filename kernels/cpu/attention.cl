// Attention in tiles. A task packs TILE keys and values as floats, and takes STRIP queries at a
// time past them, so that scores never leave the cache.

#include "cpu/attention_rows.cl"

#define STRIP 6
#define TILE 96
#define ACROSS (TILE / 16)

// out (+)= a times b, for STRIP rows of `vectors` vectors, `block` of them at a time.
INLINE void multiply(float16 *out, const float *a, int a_row, int a_k, const float16 *b, int pitch,
                     int vectors, int block, int depth, bool adds) {
    ROLLED for (int first = 0; first < vectors; first += block) {
        float16 sums[STRIP][MOST_VECTORS];
        UNROLLED for (int i = 0; i < STRIP; i++)
            UNROLLED for (int j = 0; j < MOST_VECTORS; j++) sums[i][j] = 0;
        _Pragma("unroll 2") for (int k = 0; k < depth; k++)
            UNROLLED for (int i = 0; i < STRIP; i++)
                UNROLLED for (int j = 0; j < MOST_VECTORS; j++)
                    if (j < block)
                        sums[i][j] = add_product(a[i * a_row + k * a_k], b[k * pitch + first + j], sums[i][j]);
        UNROLLED for (int i = 0; i < STRIP; i++)
            UNROLLED for (int j = 0; j < MOST_VECTORS; j++)
                if (j < block) {
                    float16 *place = out + i * pitch + first + j;
                    *place = adds ? *place + sums[i][j] : sums[i][j];
                }
    }
}

// The most vectors that fit in the registers and divide `vectors`.
#define FITS(vectors, n) (MOST_VECTORS >= (n) && (vectors) % (n) == 0)
#define BLOCK(vectors) (FITS(vectors, 4) ? 4 : FITS(vectors, 3) ? 3 : FITS(vectors, 2) ? 2 : 1)
// A strip's dot products with the first `count` rows of a tile that has been turned.
#define DOTS(out, rows, depth, turned, count) \
    multiply(out, (const float *)(rows), depth, 1, turned, ACROSS, ((count) + 15) / 16, BLOCK(ACROSS), depth, false)
// Adds a tile's first `count` rows, by a strip of weights.
#define MIX(out, weights, a_row, a_k, rows, vectors, count, adds) \
    multiply(out, (const float *)(weights), a_row, a_k, rows, vectors, vectors, BLOCK(vectors), count, adds)

// `count` rows, and then zeros up to `room`.
INLINE void read_rows(float16 *rows, int vectors, global const STORED *p, idx step, idx length, int count, int room) {
    ROLLED for (int i = 0; i < count; i++)
        for (int j = 0; j < vectors; j++) rows[i * vectors + j] = READ_ROW(p + i * step, j, length);
    ROLLED for (int i = count * vectors; i < room * vectors; i++) rows[i] = 0;
}

INLINE void write_rows(global STORED *p, idx step, idx length, const float16 *rows, int vectors, int count) {
    ROLLED for (int i = 0; i < count; i++)
        ROLLED for (int j = 0; j < vectors; j++) WRITE_ROW(p + i * step, j, length, rows[i * vectors + j]);
}

INLINE void turn_tile(float16 *turned, const float16 *rows, int vectors) {
    ROLLED for (int across = 0; across < ACROSS; across++)
        ROLLED for (int j = 0; j < vectors; j++) {
            float16 square[16];
            UNROLLED for (int n = 0; n < 16; n++) square[n] = rows[(across * 16 + n) * vectors + j];
            turn_float(square);
            UNROLLED for (int n = 0; n < 16; n++) turned[(j * 16 + n) * ACROSS + across] = square[n];
        }
}

#define VISIBLE(score) (LANES < (int)(limit - col) ? (score) : -INFINITY)

#if !BACKWARD
// A task has up to BAND queries. The last go first, as they see the most keys.
KERNEL attend(
#include <parameters>
    ATTENTION_SIZES, idx band) {
    const idx plane = get_group_id(1), first = (get_num_groups(0) - 1 - get_group_id(0)) * band;
    const int height = min(queries - first, band), room = (height + STRIP - 1) / STRIP * STRIP;
    float16 own[BAND * VECTORS], mixed[BAND * VALUE_VECTORS], totals[BAND];
    float16 keys[TILE * VECTORS], turned[DEPTH * ACROSS], values[TILE * VALUE_VECTORS];
    float16 weights[STRIP * ACROSS];
    float tops[BAND];
#include <start>
#include <plane>

    read_rows(own, VECTORS, QUERY + first * query_step, query_step, width, height, room);
    ROLLED for (int i = 0; i < room; i++) totals[i] = 0, tops[i] = -INFINITY;
    ROLLED for (int i = 0; i < room * VALUE_VECTORS; i++) mixed[i] = 0;
    const idx stop = LIMIT(first + height - 1);
    for (idx left = 0; left < stop; left += TILE) {
        const int count = min(stop - left, (idx)TILE);
        read_rows(keys, VECTORS, KEY + left * key_step, key_step, width, count, TILE);
        read_rows(values, VALUE_VECTORS, VALUE + left * value_step, value_step, value_width, count, 0);
        turn_tile(turned, keys, VECTORS);
        ROLLED for (int top = 0; top < height; top += STRIP) {
            const int last = min(top + STRIP, height) - 1;
            const int seen = min(LIMIT(first + last) - left, (idx)count);
            if (seen <= 0) continue;
            DOTS(weights, own + top * VECTORS, DEPTH, turned, seen);
            ROLLED for (int i = top; i <= last; i++) {
                const idx row = first + i, limit = LIMIT(row);
                float16 *line = weights + (i - top) * ACROSS, highest = tops[i], factors[ACROSS];
#include <row>
                ROLLED for (int j = 0; j * 16 < seen; j++) {
                    const idx col = left + j * 16;
                    const int lanes = min(all_keys - col, (idx)16);
                    const float16 product0 = line[j];
#include <element>
                    line[j] = VISIBLE(score);
                    if (DROPS) factors[j] = kept;
                    highest = larger(line[j], highest);
                }
                if (any(highest > tops[i])) {
                    const float now = largest(highest);
                    const float16 shrink = shrinking(tops[i] - now);
                    tops[i] = now;
                    totals[i] *= shrink;
                    for (int j = 0; j < VALUE_VECTORS; j++) mixed[i * VALUE_VECTORS + j] *= shrink;
                }
                const float level = LEVEL(tops[i]);
                float16 total = 0;
                ROLLED for (int j = 0; j * 16 < seen; j++) {
                    const float16 power = shrinking(line[j] - level);
                    total += power;
                    line[j] = DROPS ? power * factors[j] : power;
                }
                totals[i] += total;
            }
            MIX(mixed + top * VALUE_VECTORS, weights, TILE, 1, values, VALUE_VECTORS, seen, true);
        }
    }
    ROLLED for (int i = 0; i < height; i++) {
        const float inverse = INVERSE(sum_of(totals[i]));
        for (int j = 0; j < VALUE_VECTORS; j++) mixed[i * VALUE_VECTORS + j] *= inverse;
#ifdef NOTES
        NOTES[2 * (first + i)] = LEVEL(tops[i]), NOTES[2 * (first + i) + 1] = inverse;
#endif
    }
    write_rows(RESULT + first * result_step, result_step, value_width, mixed, VALUE_VECTORS, height);
}

#else
// A task has every so many tiles of one head's keys, and meets all the queries that see them. It
// adds to gradients of the queries that are its own, and which a later pass sums.
KERNEL attend(
#include <parameters>
    ATTENTION_SIZES, idx part_step) {
    const idx part = get_group_id(0), parts = get_num_groups(0), first_plane = get_group_id(1) * sharing;
    float16 own[TILE * VECTORS], grads[TILE * VALUE_VECTORS], keys[TILE * VECTORS];
    float16 turned[DEPTH * ACROSS], turned_values[VALUE_DEPTH * ACROSS];
    float16 of_keys[TILE * VECTORS], of_values[TILE * VALUE_VECTORS], of_strip[STRIP * VECTORS];
    float16 weights[TILE * ACROSS], slopes[TILE * ACROSS];
#include <start>

    ROLLED for (int i = 0; i < TILE * ACROSS; i++) weights[i] = slopes[i] = 0;
    for (idx left = part * TILE; left < all_keys; left += parts * TILE) {
        const int count = min(all_keys - left, (idx)TILE);
        for (idx plane = first_plane; plane < first_plane + sharing; plane++) {
#include <plane>
            global float *of_queries = OF_QUERY + part * part_step;
            if (left == part * TILE)
                ROLLED for (idx i = 0; i < queries * VECTORS; i++) store_float(of_queries + 16 * i, 1, 16, 0);
            if (plane == first_plane) {
                const int real = clamp(KEYS - left, (idx)0, (idx)count);
                read_rows(keys, VECTORS, KEY + left * key_step, key_step, width, real, TILE);
                read_rows(of_values, VALUE_VECTORS, VALUE + left * value_step, value_step, value_width, real, TILE);
                turn_tile(turned, keys, VECTORS);
                turn_tile(turned_values, of_values, VALUE_VECTORS);
                ROLLED for (int i = 0; i < TILE * VECTORS; i++) of_keys[i] = 0;
                ROLLED for (int i = 0; i < TILE * VALUE_VECTORS; i++) of_values[i] = 0;
            }
            for (idx first = FIRST_SEEING(left); first < queries; first += TILE) {
                const int height = min(queries - first, (idx)TILE), room = (height + STRIP - 1) / STRIP * STRIP;
                read_rows(own, VECTORS, QUERY + first * query_step, query_step, width, height, room);
                read_rows(grads, VALUE_VECTORS, GRAD + first * result_step, result_step, value_width, height, room);
                ROLLED for (int top = 0; top < height; top += STRIP) {
                    const int stop = min(top + STRIP, height);
                    DOTS(weights + top * ACROSS, own + top * VECTORS, DEPTH, turned, count);
                    DOTS(slopes + top * ACROSS, grads + top * VALUE_VECTORS, VALUE_DEPTH, turned_values, count);
                    ROLLED for (int i = top; i < stop; i++) {
                        const idx row = first + i, limit = LIMIT(row);
                        const float level = NOTES[2 * row], inverse = NOTES[2 * row + 1], pull = PULLS[row];
#include <row>
                        ROLLED for (int j = 0; j * 16 < count; j++) {
                            const idx col = left + j * 16;
                            const int lanes = min(all_keys - col, (idx)16), at = i * ACROSS + j;
                            const float16 product0 = weights[at];
#include <element>
                            const float16 weight = shrinking(VISIBLE(score) - level) * inverse;
                            weights[at] = weight * kept;
                            slopes[at] = weight * (slopes[at] * kept - pull) * SCALE;
                        }
                    }
                    MIX(of_strip, slopes + top * ACROSS, TILE, 1, keys, VECTORS, count, false);
                    global float *sums = of_queries + (first + top) * DEPTH;
                    ROLLED for (int i = 0; i < (stop - top) * VECTORS; i++)
                        store_float(sums + 16 * i, 1, 16, load_float(sums + 16 * i, 1, 0, 16) + of_strip[i]);
                }
                ROLLED for (int key = 0; key < count; key += STRIP)
                    MIX(of_values + key * VALUE_VECTORS, (const float *)weights + key, 1, TILE, grads, VALUE_VECTORS, height, true);
                ROLLED for (int key = 0; key < count; key += STRIP)
                    MIX(of_keys + key * VECTORS, (const float *)slopes + key, 1, TILE, own, VECTORS, height, true);
            }
            if (plane < first_plane + sharing - 1) continue;
            write_rows(OF_KEY + left * of_key_step, of_key_step, width, of_keys, VECTORS, count);
            write_rows(OF_VALUE + left * of_value_step, of_value_step, value_width, of_values, VALUE_VECTORS, count);
        }
    }
}
#endif
