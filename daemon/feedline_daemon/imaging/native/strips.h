/* A resize as Pillow does it: along one axis, then rounded and clamped to bytes, then along the other. */
#pragma once

#include "filters.h"

typedef struct {
    PairTaps x, y;
    bool vertical_first;
} StripPlan;

/* What is kept from image to image. Starts zeroed. */
typedef struct {
    Scratch copying_taps, pieces;
} StripMemory;

/* The order shows wherever the first pass is clamped, so this is the choice of Pillow 13. */
INLINE bool goes_vertically_first(int width, int height, int resized_width, int resized_height) {
    return height > resized_height && height - resized_height > 2 * (width - resized_width);
}

/* Replaces each of `planes`, which start at the taps' `source_start`, with its resized plane in `memory`. It
 * may read ROW_OVERRUN bytes past the end of a source row. False if memory runs out. */
bool resize_in_strips(Simd simd, const StripPlan *plan, StripMemory *memory, int channels, Plane planes[]);
