// Element-wise work with neighbouring work-items on neighbouring vectors, in a grid-stride loop.
// Names in angle brackets are generated code.

KERNEL map(
#include <parameters>
    idx cols, idx row_vectors, idx magic, idx first, idx stop) {
#include <start>
    for (idx vector = first + get_global_id(0); vector < stop; vector += get_global_size(0)) {
        const idx plane = 0, row = ONE_ROW ? 0 : quotient(vector, row_vectors, magic);
        const idx col = (vector - row * row_vectors) * WIDTH;
        const int lanes = min(cols - col, (idx)WIDTH);
#include <plane>
#include <row>
#include <element>
    }
}
