// Attention for a few queries, as in a decoding step. A work-group has one query, and every
// `parts`-th run of GROUP keys, so the work stays shared out however long the sequence is so far.
// Each work-item scores one key of a run. Then it sums four columns of every BANDS-th value.

#include "gpu/attention_rows.cl"

#define BANDS (GROUP / COLUMNS)

KERNEL attend(
#include <parameters>
    ATTENTION_SIZES, idx parts, idx first_group) {
    local float4 shared[GROUP];
    local float scores[GROUP], factors[GROUP];
    const int item = get_local_id(0) % GROUP, band = item / COLUMNS, at = item % COLUMNS * 4;
    const uidx number = first_group + get_group_id(0), job = number / (uidx)parts;
    const idx part = number - job * parts, plane = job / (uidx)queries, row = job - plane * queries;
#include <start>
#include <plane>
#include <row>

    const idx limit = LIMIT(row);
    float4 mixed = 0;
    float top = -INFINITY, total = 0;
    shared[item] = read_four(QUERY + row * query_step, 4 * item, width);
    idx left = part * GROUP;
    do {
        barrier(CLK_LOCAL_MEM_FENCE);
        const idx col = left + item;
        scores[item] = -INFINITY, factors[item] = 0;
        if (col < limit) {
            float4 dot = 0;
            UNROLL_DEPTH for (int k = 0; k < DEPTH; k += 4)
                dot = add_product(shared[k / 4], read_four(KEY + col * key_step, k, width), dot);
            const float product0 = (dot.s0 + dot.s1) + (dot.s2 + dot.s3);
#include <element>
            scores[item] = score, factors[item] = kept;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        float now = top;
        UNROLL_DEPTH for (int n = 0; n < GROUP; n += BANDS) now = fmax(now, scores[n + band]);
        const float level = LEVEL(now), shrink = exp(top - level);
        top = now, total *= shrink, mixed *= shrink;
        UNROLL_DEPTH for (int n = 0; n < GROUP; n += BANDS) {
            const idx key = left + n + band;
            const float power = exp(scores[n + band] - level);
            const float4 value = read_four(VALUE + key * value_step, at, key < limit ? value_width : 0);
            total += power;
            mixed = add_product((float4)(power * factors[n + band]), value, mixed);
        }
    } while ((left += parts * GROUP) < limit);

    barrier(CLK_LOCAL_MEM_FENCE);
    shared[item] = mixed, scores[item] = top, factors[item] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (band == 0) {
        for (int n = item; n < GROUP; n += COLUMNS) top = fmax(top, scores[n]);
        mixed = 0, total = 0;
        for (int n = item; n < GROUP; n += COLUMNS) {
            const float shrink = exp(scores[n] - LEVEL(top));
            mixed += shrink * shared[n], total += shrink * factors[n];
        }
#ifdef PARTS  // For each part: its sums, in COLUMNS vectors, and then a vector with its top and total.
        global float4 *line = (global float4 *)PARTS + (row * parts + part) * (COLUMNS + 1);
        line[item] = mixed;
        if (item == 0) line[COLUMNS] = (float4)(top, total, 0, 0);
#else
        write_four(RESULT + row * result_step, at, value_width, mixed * INVERSE(total));
#endif
    }
}
