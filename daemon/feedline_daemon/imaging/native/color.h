/* Chroma upsampling and the conversion from YCbCr to RGB, both with libjpeg's arithmetic. */
#pragma once

#include "header.h"

/* Makes the RGB pixels of `rect`, from the components' samples. All planes are scratch memory that starts at
 * the corner of `area`, a rectangle of whole MCUs that also holds the chroma samples next to those of `rect`.
 * samples[0] is rgb[0], and so are the other two unless they are subsampled. Rows are worked on up to
 * ROW_OVERRUN bytes past their end, and subsampled ones from one byte before their start. */
void convert_color(Simd simd, const Geometry *geometry, Rect area, Rect rect, const Plane samples[RGB],
                   const Plane rgb[RGB]);
