// Attention for a few queries, as in a decoding step. Nothing is reused, so a task has one query,
// and reads the keys and values where they lie, 16 at a time.

#include "cpu/attention_rows.cl"

KERNEL attend(
#include <parameters>
    ATTENTION_SIZES, idx jobs, idx task_jobs) {
#include <start>
    for (idx job = get_group_id(0) * task_jobs; job < min(jobs, (idx)(get_group_id(0) + 1) * task_jobs); job++) {
        const idx plane = job / queries, row = job % queries, limit = LIMIT(row);
#include <plane>
#include <row>
        float16 own[VECTORS], mixed[VALUE_VECTORS], total = 0;
        float top = -INFINITY;
        UNROLLED for (int j = 0; j < VECTORS; j++) own[j] = READ_ROW(QUERY + row * query_step, j, width);
        UNROLLED for (int j = 0; j < VALUE_VECTORS; j++) mixed[j] = 0;
        for (idx col = 0; col < limit; col += 16) {
            const int lanes = min(limit - col, (idx)16);
            float16 dots[16];
            ROLLED for (int n = 0; n < 16; n++) {
                global const STORED *key = KEY + (col + min(n, lanes - 1)) * key_step;
                float16 dot = 0;
                UNROLLED for (int j = 0; j < VECTORS; j++) dot = add_product(own[j], READ_ROW(key, j, width), dot);
                dots[n] = dot;
            }
            UNROLLED for (int left = 8; left; left /= 2)  // Each round halves the lanes of each key.
                UNROLLED for (int n = 0; n < 8; n++)
                    if (n < left)
                        dots[n] = (float16)(dots[2 * n].even, dots[2 * n + 1].even)
                                  + (float16)(dots[2 * n].odd, dots[2 * n + 1].odd);
            const float16 product0 = dots[0];
#include <element>
            const float16 seen = LANES < lanes ? score : -INFINITY;
            if (any(seen > top)) {
                const float now = largest(larger(seen, top));
                const float16 shrink = shrinking(top - now);
                top = now, total *= shrink;
                UNROLLED for (int j = 0; j < VALUE_VECTORS; j++) mixed[j] *= shrink;
            }
            const float16 power = shrinking(seen - LEVEL(top));
            total += power;
            dots[0] = power * kept;
            ROLLED for (int n = 0; n < lanes; n++) {
                global const STORED *value = VALUE + (col + n) * value_step;
                UNROLLED for (int j = 0; j < VALUE_VECTORS; j++)
                    mixed[j] = add_product(((float *)dots)[n], READ_ROW(value, j, value_width), mixed[j]);
            }
        }
        const float inverse = INVERSE(sum_of(total));
        UNROLLED for (int j = 0; j < VALUE_VECTORS; j++)
            WRITE_ROW(RESULT + row * result_step, j, value_width, mixed[j] * inverse);
    }
}
