// What the attention kernels share. A plane is one head's queries, and `sharing` neighbouring
// planes have the same keys and values. The <element> piece turns `product0`, the dot product of
// query `row` and key `col`, into its `score` and the factor `kept` of dropout.
//
// A softmax is summed as it goes: each query has the `top` score so far and the total of
// exp(score - top), and what has been summed shrinks whenever the top grows.

#define ATTENTION_SIZES                                                                         \
    idx queries, idx all_keys, idx width, idx value_width, idx sharing, idx query_step,         \
    idx key_step, idx value_step, idx result_step, idx of_query_step, idx of_key_step,          \
    idx of_value_step

// Keys from number KEYS on are never read, and query `row` sees those before LIMIT(row).
#define KEYS (idx)min((long)all_keys, LENGTH)
#define LIMIT(row) (idx)clamp((row) + AHEAD + 1, 0L, (long)KEYS)
// The first query that sees this key.
#define FIRST_SEEING(key) (idx)clamp((key) - AHEAD, 0L, (long)queries)

// A query that sees no key gets zeros, and not NaN.
#define LEVEL(top) ((top) == -INFINITY ? 0.0f : (top))
#define INVERSE(total) ((total) == 0 ? 0.0f : 1 / (total))

// As in contraction.cl.
#pragma OPENCL FP_CONTRACT ON
INLINE SUMS add_product(SUMS a, SUMS b, SUMS sum) {
#ifdef cl_nv_pragma_unroll
    return fma(a, b, sum);
#else
    return a * b + sum;
#endif
}
#pragma OPENCL FP_CONTRACT OFF
