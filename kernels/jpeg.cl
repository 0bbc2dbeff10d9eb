// What the JPEG kernels share. The host defines Entry; kelparray/_core/jpeg.py explains it.

#ifdef CLANG_FOR_CPU
// CPU runtimes' own conversions and vload work lane by lane, and are not always put back together.
#define AS(type, value) __builtin_convertvector(value, type)
#define READ_LANES(type, n, p) ({ PASTE(type, n) v_; __builtin_memcpy(&v_, p, sizeof v_); v_; })
#define WRITE_LANES(type, n, p, v) ({ PASTE(type, n) v_ = v; __builtin_memcpy(p, &v_, sizeof v_); })
#else
#define AS(type, value) PASTE(convert_, type)(value)
#define READ_LANES(type, n, p) PASTE(vload, n)(0, p)
#define WRITE_LANES(type, n, p, v) PASTE(vstore, n)(v, 0, p)
#endif

#define PICK(i, a, b, c, d) ((i) == 0 ? (a) : (i) == 1 ? (b) : (i) == 2 ? (c) : (d))
// Oclgrind 21.10 gets it wrong if a vector's bounds are scalars.
#define LEVELS(type, value) clamp(value, (type)0, (type)255)
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

// One image's part in a decoding. A last job, after the images' own, has only the totals of tasks.
typedef struct {
    int first_task[3];  // In each stage: blocks, colours and resizing.
    int room, out;      // Where its workspace and its result start.
    // In shrunk pixels: those that the result needs, its corner, and the size of its own pixels.
    int left, top, right, bottom;
    float x, y, x_scale, y_scale;
} Job;

#define STAGE_INPUTS                                                                               \
    global const int *entry_words, long entries_offset, global const int *job_words, long jobs_offset
#define STAGE_NUMBERS int count, int channels, int first_task, int stop_task, int extra
#define STAGE_START(stage)                                                                         \
    global const Entry *const entries = (global const Entry *)(entry_words + entries_offset);      \
    global const Job *const jobs = (global const Job *)(job_words + jobs_offset);                  \
    stop_task = min(stop_task, jobs[count].first_task[stage])
#define EACH_TASK                                                                                  \
    ROLLED for (int task = first_task + get_group_id(0); task < stop_task; task += get_num_groups(0))

// The image that a task belongs to.
INLINE int owner_of(global const Job *jobs, int count, int stage, int task) {
    int low = 0;
    for (int high = count - 1; low < high;) {
        const int middle = (low + high + 1) / 2;
        if (jobs[middle].first_task[stage] <= task) low = middle;
        else high = middle - 1;
    }
    return low;
}

// How an image's components lie in its workspace: each is a plane that covers whole MCUs.
typedef struct {
    int across, down;                       // MCUs in the image.
    int luma_x, luma_y, chroma_x, chroma_y; // Blocks in an MCU.
    int luma_side, chroma_side;             // Pixels along a decoded block.
    int luma_pitch, chroma_pitch, luma_bytes, chroma_bytes;
} Planes;

INLINE Planes planes_of(global const Entry *entry) {
    Planes p;
    const int sampling = entry->sampling;
    p.luma_x = sampling >> 12, p.luma_y = sampling >> 8 & 15;
    p.chroma_x = sampling >> 4 & 15, p.chroma_y = sampling & 15;
    // There are one or two blocks each way, so these shifts divide.
    p.across = (entry->width + 8 * p.luma_x - 1) >> (2 + p.luma_x);
    p.down = (entry->height + 8 * p.luma_y - 1) >> (2 + p.luma_y);
    p.luma_side = 8 >> (31 - clz(entry->shrink));
    // Chroma that is halved both ways is shrunk less, instead of being stretched afterwards.
    p.chroma_side = sampling == 0x2211 ? min(2 * p.luma_side, 8) : p.luma_side;
    p.luma_pitch = p.across * p.luma_x * p.luma_side;
    p.chroma_pitch = p.across * p.chroma_x * p.chroma_side;
    p.luma_bytes = p.luma_pitch * p.down * p.luma_y * p.luma_side;
    p.chroma_bytes = p.chroma_pitch * p.down * p.chroma_y * p.chroma_side;
    return p;
}
