// A map with inputs that are contiguous down the rows. Those pass through local memory, so that
// both the reads and the writes are coalesced.

#define HIGH(i) (idx)((i) / TILE)
#define LOW(i) (idx)((i) % TILE)

// The extra column keeps a tile's rows in different banks.
#define DECLARE_TILE(type, name) local type name[TILE][TILE + 1]
#define FILL_TILE(type, name, origin, stride)                               \
    for (uint i = get_local_id(0); i < TILE * TILE; i += GROUP)             \
        if (tile_col + HIGH(i) < cols && tile_row + LOW(i) < rows)          \
            name[LOW(i)][HIGH(i)] = (origin)[(tile_col + HIGH(i)) * (stride) + tile_row + LOW(i)]
#define FROM_TILE(name) name[HIGH(i)][LOW(i)]

KERNEL map(
#include <parameters>
    idx rows, idx cols, idx tiles_down, idx tiles_across, idx first, idx stop) {
#include <declare_tiles>
#include <start>
    for (idx tile = first + get_group_id(0); tile < stop; tile += get_num_groups(0)) {
        const idx band = (uidx)tile / (uidx)tiles_across, plane = (uidx)band / (uidx)tiles_down;
        const idx tile_col = (tile - band * tiles_across) * TILE;
        const idx tile_row = (band - plane * tiles_down) * TILE;
#include <plane>
#include <fill_tiles>
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint i = get_local_id(0); i < TILE * TILE; i += GROUP) {
            const idx row = tile_row + HIGH(i), col = tile_col + LOW(i);
            if (row < rows && col < cols) {
#include <row>
#include <element>
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
