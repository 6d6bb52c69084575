/* Transforms that make fewer than 8 x 8 samples of a block, for a draft. Each is the mean of its part. */
#pragma once

#include "idct.h"

enum { MAX_REDUCTION = BLOCK_SIDE };

/* Each block gives `width` x `height` samples. Both are 1, 2, 4 or 8, and neither is over twice the other.
 * Any size but 8 x 8 needs a `simd` whose blocks are in the paired order. */
void transform_to_size(Simd simd, const BlockSeries *series, int width, int height);
