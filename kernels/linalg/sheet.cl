// A team of work-items has one matrix at a time, copied column by column to its own sheet.
//
// The team is split into crews of CREW, which take a column each and share its rows. In the cpu
// family the team is one work-item, and WIDTH rows are lanes. With a sheet in private memory, each
// work-item of a group is a team. Rows are padded with zeros to a multiple of WIDTH.

#include "linalg/matrices.cl"

#define IN_GLOBAL 0
#define IN_LOCAL 1
#define IN_PRIVATE 2

#if SHEET == IN_PRIVATE
#define TEAM 1
#define TEAM_NUMBER get_global_id(0)
#define TEAMS get_global_size(0)
#else
#define TEAM GROUP
#define TEAM_NUMBER get_group_id(0)
#define TEAMS get_num_groups(0)
#endif

#if TEAM == 1
#define MEMBER 0
#define TOGETHER()
#else
#define MEMBER ((int)get_local_id(0))
#define TOGETHER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#endif
#define CREWS (TEAM / CREW)

#define SHARED_EACH 5  // The most numbers that a member passes to the others at once.
#define SHEET_SIZES idx first_job, idx stop_job, idx pitch, idx sheet_size
#if SHEET == IN_GLOBAL
#define SPACE global
#define OWN_SHEET global REAL *const cells = sheets + sheets_offset + TEAM_NUMBER * sheet_size
#elif SHEET == IN_LOCAL
#define SPACE local
#define OWN_SHEET local REAL cells[CAPACITY]
#else
#define SPACE private
#define OWN_SHEET REAL cells[CAPACITY]
#endif
#define TAKE_SHEET OWN_SHEET; local REAL shared[SHARED_EACH * TEAM]
#define EACH_JOB(job) for (idx job = first_job + TEAM_NUMBER; job < stop_job; job += TEAMS)

// A complex column is its real parts, and then its imaginary parts.
#define CELL(i, j) (cells + (j) * PARTS * pitch + (i))
#define AT(i, j) value_of((Part)(CELL(i, j)[0]), (Part)(CELL(i, j)[COMPLEX * pitch]))
#define SET(i, j, value) set_cell(CELL(i, j), pitch, value)
#define ROWS_AT(i, j) value_of(*(SPACE Part *)CELL(i, j), *(SPACE Part *)(CELL(i, j) + COMPLEX * pitch))
#define SET_ROWS(i, j, value) set_rows(CELL(i, j), pitch, value)

INLINE void set_cell(SPACE REAL *cell, idx pitch, Value value) {
    cell[0] = FIRST_LANE(real_part(value));
    if (COMPLEX) cell[pitch] = FIRST_LANE(imaginary_part(value));
}

INLINE void set_rows(SPACE REAL *cell, idx pitch, Value value) {
    *(SPACE Part *)cell = real_part(value);
    if (COMPLEX) *(SPACE Part *)(cell + pitch) = imaginary_part(value);
}

// A crew's, or the whole team's, rows from `from` on. With lanes they may begin before it.
#define CREW_ROWS(i, from, rows) \
    for (int i = ((from) & -WIDTH) + MEMBER % CREW * WIDTH; i < (rows); i += CREW * WIDTH)
#define TEAM_ROWS(i, from, rows) \
    ROLLED for (int i = ((from) & -WIDTH) + MEMBER * WIDTH; i < (rows); i += TEAM * WIDTH)
#define CREW_COLUMNS(j, from, columns) ROLLED for (int j = (from) + MEMBER / CREW; j < (columns); j += CREWS)
#if WIDTH == 1
#define FROM_ROW(from, i, value, otherwise) (value)
#else
#define FROM_ROW(from, i, value, otherwise) CHOSEN(LANE_NUMBERS >= (REAL)((from) - (i)), value, otherwise)
#endif

// Small blocks of elements at a time, which suits either order of a matrix.
#define ACROSS (TEAM < 8 ? 1 : 8)
#define EACH_CELL(i, j, rows, columns)                                \
    ROLLED for (int i = MEMBER / ACROSS; i < (rows); i += TEAM / ACROSS) \
        ROLLED for (int j = MEMBER % ACROSS; j < (columns); j += ACROSS)
#define PADDED(rows) (((rows) + WIDTH - 1) & -WIDTH)
#define CLEAR_PADDING(rows, columns) \
    if (WIDTH > 1) ROLLED for (int j = 0; j < (columns); j++) SET_ROWS(PADDED(rows) - WIDTH, j, FROM_REAL(0))
#define COPY_IN(x, rows, first, columns) \
    EACH_CELL(i, j, rows, columns) SET(i, (first) + j, element(PLACE(x, i, j)))
#define COPY_OUT(x, rows, columns, value) EACH_CELL(i, j, rows, columns) set_element(PLACE(x, i, j), value)

INLINE void set_element(global REAL *p, Value value) {
    p[0] = FIRST_LANE(real_part(value));
    if (COMPLEX) p[1] = FIRST_LANE(imaginary_part(value));
}

#if WIDTH == 1
INLINE REAL lanes_sum(Part x) { return x; }
INLINE REAL lanes_largest(Part x) { return x; }
#else
#define FOLDED(x, combine)                                         \
    const PASTE(REAL, 8) eight = combine(x.lo, x.hi);              \
    const PASTE(REAL, 4) four = combine(eight.lo, eight.hi);       \
    const PASTE(REAL, 2) two = combine(four.lo, four.hi);          \
    return combine(two.x, two.y)
#define SUM(a, b) a + b
#define LARGER(a, b) a > b ? a : b
INLINE REAL lanes_sum(Part x) { FOLDED(x, SUM); }
INLINE REAL lanes_largest(Part x) { FOLDED(x, LARGER); }
#endif

// Each of the numbers becomes its sum, or its largest, over `among` neighbouring members.
// The whole team must call it.
INLINE void pool(local REAL *shared, REAL *numbers, int count, int among, bool largest) {
#if TEAM > 1
    for (int n = 0; n < count; n++) shared[n * TEAM + MEMBER] = numbers[n];
    TOGETHER();
    for (int n = 0; n < count; n++) {
        local const REAL *const first = shared + n * TEAM + (MEMBER & -among);
        REAL total = first[0];
        for (int other = 1; other < among; other++)
            total = largest ? fmax(total, first[other]) : total + first[other];
        numbers[n] = total;
    }
    TOGETHER();
#endif
}

// The largest over the whole team, in two steps.
INLINE REAL team_largest(local REAL *shared, REAL x) {
#if TEAM > 1
    const int step = TEAM < 16 ? TEAM : 16;
    pool(shared, &x, 1, step, true);
    if (TEAM > 16) {
        shared[MEMBER] = x;
        TOGETHER();
        for (int other = 0; other < TEAM; other += step) x = fmax(x, shared[other]);
        TOGETHER();
    }
#endif
    return x;
}
