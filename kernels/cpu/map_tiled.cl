// A map with inputs that are contiguous down the rows. Those are turned round tile by tile.

#define DECLARE_TILE(type, name) VECTOR(type) name[TILE][TILE / 16]
#define FILL_TILE(type, name, origin, stride)                                                 \
    ROLLED for (int c = 0; c < tile_cols; c += 16)                                            \
        ROLLED for (int r = 0; r < tile_rows; r += 16)                                        \
            transpose_##type((origin) + (tile_col + c) * (stride) + tile_row + r, stride,     \
                             tile_rows - r, tile_cols - c, &name[r][c / 16], TILE / 16)
#define FROM_TILE(name) name[row - tile_row][(col - tile_col) / 16]

KERNEL map(
#include <parameters>
    idx planes, idx rows, idx cols, idx task_planes, idx task_rows, idx task_cols) {
#include "cpu/task.cl"
#include <start>
#include <declare_tiles>
    for (idx plane = plane_start; plane < plane_stop; plane++) {
#include <plane>
        for (idx tile_row = row_start; tile_row < row_stop; tile_row += TILE) {
            for (idx tile_col = col_start; tile_col < col_stop; tile_col += TILE) {
                const int tile_rows = min(row_stop - tile_row, (idx)TILE);
                const int tile_cols = min(col_stop - tile_col, (idx)TILE);
#include <fill_tiles>
                ROLLED for (idx row = tile_row; row < tile_row + tile_rows; row++) {
#include <row>
                    ROLLED for (idx col = tile_col; col < tile_col + tile_cols; col += WIDTH) {
                        const int lanes = min(col_stop - col, (idx)WIDTH);
#include <element>
                    }
                }
            }
        }
    }
}
