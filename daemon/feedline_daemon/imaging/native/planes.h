/* Moves pixels about without changing them. None of these reads or writes outside the pixels that it is
 * given. */
#pragma once

#include "base.h"

/* Copies `rows` of `width` pixels, each from right to left if `mirror`. */
void copy_plane(int width, int rows, bool mirror, Plane source, Plane out);

/* From rows of RGBRGB..., `stride` bytes apart, to three planes. */
void split_channels(Simd simd, const uint8_t *packed, size_t stride, int width, int rows,
                    const Plane out[RGB]);

/* From three runs of `count` pixels to one of RGBRGB... */
void merge_channels(Simd simd, uint8_t *const channels[RGB], size_t count, uint8_t *packed);
