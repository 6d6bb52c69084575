/* The weights of an antialiased bilinear resize along one axis. */
#pragma once

#include "scratch.h"

enum {
    /* The longest side of a source, a resized box or a window. The arithmetic here cannot overflow below it.
     */
    MAX_SIDE = 1 << 20,
    WEIGHT_BITS = 14,
    WEIGHT_ONE = 1 << WEIGHT_BITS,
    WEIGHT_HALF = WEIGHT_ONE / 2,
    /* Each output's weights are followed by zeros, up to a multiple of this. */
    WEIGHT_GROUP = 8,
};

/* A box and the size that it gets, along one axis. The box is measured at the image's full size. In a draft,
 * a source pixel stands for several of those, so the box may start and end inside one. */
typedef struct {
    int box_size, resized_size;
    int reduction; /* 1, or at most box_size / resized_size */
    int inset;     /* of the box, from the start of the first source pixel: less than `reduction` */
} Scaling;

/* The source pixels that the box touches. */
INLINE int source_pixels(Scaling scaling) {
    return divide_up(scaling.inset + scaling.box_size, scaling.reduction);
}

typedef struct {
    int outputs;
    int source_start, source_count; /* the source pixels that any output reads */
    int most_taps, weight_stride;
    int32_t *firsts, *counts; /* for each output, the pixels it reads, from `source_start` */
    int16_t *weights;         /* each output's add up to WEIGHT_ONE */
} Taps;

/* The taps of `outputs` pixels from `first_output` on, in reverse order if `flip`. False if memory runs out.
 */
bool compute_taps(Scratch *memory, Scaling scaling, int first_output, int outputs, bool flip, Taps *taps);

INLINE int16_t *output_weights(const Taps *taps, int output) {
    return taps->weights + (size_t)output * taps->weight_stride;
}

#if HAVE_AVX2
/* From sums of weighted pixels to levels in 16 bits. Those above 255 stay above it. */
AVX2 INLINE __m256i round_and_pack(__m256i low, __m256i high) {
    /* Half of the shift on each side of the pack: the second one, a multiplication, also rounds. */
    enum { KEPT_BITS = 7 };
    __m256i packed = _mm256_packs_epi32(_mm256_srai_epi32(low, WEIGHT_BITS - KEPT_BITS),
                                        _mm256_srai_epi32(high, WEIGHT_BITS - KEPT_BITS));
    return _mm256_mulhrs_epi16(packed, _mm256_set1_epi16(1 << (15 - KEPT_BITS)));
}
#endif
