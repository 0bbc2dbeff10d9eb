// Gathers single elements from a vector that is too big for the caches. A stretch's places are
// worked out first, so that the loop that fetches them can ask for many at once.

#define STRETCH 1024
#define AHEAD 64

#ifdef NATIVE_VECTORS
#define FETCH_AHEAD(p) __builtin_prefetch(p, 0, 2)
#else
#define FETCH_AHEAD(p) (void)0
#endif

KERNEL gather(
#include <parameters>
    idx cols, idx task_cols, idx length, idx step) {
    const idx plane = 0, row = 0, stop = min(cols, (idx)(get_group_id(0) + 1) * task_cols);
#include <start>
#include <plane>
#include <row>
    long16 vectors[(STRETCH + AHEAD) / WIDTH] = {0};
    const long *places = (const long *)vectors;
    for (idx start = get_group_id(0) * task_cols; start < stop; start += STRETCH) {
        for (idx col = start; col < min(stop, start + STRETCH + AHEAD); col += WIDTH) {
            const int lanes = min(stop - col, (idx)WIDTH);
#include <element>
            vectors[(col - start) / WIDTH] = place;
        }
        const int count = min(stop - start, (idx)STRETCH);
        for (int i = 0; i < count; i++) {
            FETCH_AHEAD(SOURCE + places[i + AHEAD] * step);
            TARGET[start + i] = (ulong)places[i] < (ulong)length ? SOURCE[places[i] * step] : 0;
        }
    }
}
