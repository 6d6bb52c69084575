/* Affine warps, within one level of Pillow's `Image.transform`. */
#pragma once

#include "base.h"

typedef enum { WARP_NEAREST, WARP_BILINEAR, WARP_BICUBIC, WARP_FILTER_COUNT } WarpFilter;

typedef struct {
    /* The point (x, y) of the result shows (map[0] x + map[1] y + map[2], map[3] x + map[4] y + map[5]) of
     * the source, both counted from the image's corner. Any values are safe. */
    double map[6];
    WarpFilter filter;
    uint8_t fill[RGB]; /* for points outside the source */
} Warp;

void warp_image(Simd simd, const Warp *warp, PackedImage source, PackedImage out);
