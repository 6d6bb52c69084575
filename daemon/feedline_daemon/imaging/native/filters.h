/* The weights of Pillow's filters along one axis, for a resize that takes source pixels two at a time. */
#pragma once

#include "taps.h"

/* In the order of `FILTERS` in kernel.py. */
typedef enum {
    FILTER_BILINEAR, /* has weights and passes of its own, in taps.c and resize.c */
    FILTER_BICUBIC,
    FILTER_LANCZOS,
    FILTER_BOX,
    FILTER_HAMMING,
    FILTER_PLAIN_HAMMING, /* does not widen when it shrinks */
    FILTER_COUNT
} Filter;

/* Outputs whose weights are computed together, and lie side by side. */
enum { TAP_LANES = 8 };

/* The mean of a box is often half-way between two levels, so it has Pillow's precision, and rounds alike. */
enum { SHARE_BITS = 22 };

/* Two signed 16-bit weights, the first in the lower half. */
typedef uint32_t WeightPair;

/* Pairs count from `source_start`. The last may end one pixel past the source, with a weight of 0. */
typedef struct {
    int outputs;
    int source_start, source_count; /* the source pixels that any output needs */
    int most_pairs;
    int32_t *firsts, *counts; /* for each output, the pairs of pixels that it reads */
    WeightPair *weights;      /* each output's add up to WEIGHT_ONE, except in a box, where each is 1 */
    int32_t *shares;          /* for each output of a box, what its sum is multiplied by; otherwise NULL */
} PairTaps;

/* The taps of `outputs` pixels from `first_output` on, in reverse order if `flip`. False if memory runs out.
 */
bool compute_pair_taps(Simd simd, Scratch *memory, Filter filter, Scaling scaling, int first_output,
                       int outputs, bool flip, PairTaps *taps);

/* An output's first pair of weights. Each next one is TAP_LANES further on. */
INLINE WeightPair *pair_weights(const PairTaps *taps, size_t output) {
    return taps->weights + output / TAP_LANES * TAP_LANES * taps->most_pairs + output % TAP_LANES;
}
