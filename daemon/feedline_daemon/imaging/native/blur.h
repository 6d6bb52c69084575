/* Pillow's blur: three box filters across, then three down, each rounded to whole levels. */
#pragma once

#include "base.h"

enum { MAX_BOX_RADIUS = 1 << 12 };

/* A box takes `radius` pixels to either side, and its fraction of the next. In place. False if the radius is
 * not from 0 to MAX_BOX_RADIUS, or memory runs out. */
bool blur_image(Simd simd, float radius, PackedImage image);
