// A map with inputs that are contiguous down the rows. Those pass through local memory, so that
// both the reads and the writes are coalesced.

// The extra column keeps a tile's rows in different banks.
#define DECLARE_TILE(type, name) local type name[TILE][TILE + 1]
#define FILL_TILE(type, name, origin, stride)                               \
    for (int i = get_local_id(0); i < TILE * TILE; i += GROUP)              \
        if (tile_col + i / TILE < cols && tile_row + i % TILE < rows)       \
            name[i % TILE][i / TILE] = (origin)[(tile_col + i / TILE) * (stride) + tile_row + i % TILE]
#define FROM_TILE(name) name[i / TILE][i % TILE]

KERNEL map(
#include <parameters>
    idx rows, idx cols, idx tiles_down, idx tiles_across, idx tiles) {
#include <declare_tiles>
#include <start>
    for (idx tile = get_group_id(0); tile < tiles; tile += get_num_groups(0)) {
        const idx band = tile / tiles_across, plane = band / tiles_down;
        const idx tile_col = (tile - band * tiles_across) * TILE;
        const idx tile_row = (band - plane * tiles_down) * TILE;
#include <plane>
#include <fill_tiles>
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = get_local_id(0); i < TILE * TILE; i += GROUP) {
            const idx row = tile_row + i / TILE, col = tile_col + i % TILE;
            if (row < rows && col < cols) {
#include <row>
#include <element>
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
