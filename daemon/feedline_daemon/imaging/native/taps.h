/* The weights of an antialiased bilinear resize along one axis. */
#pragma once

#include "base.h"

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

typedef struct {
    int outputs;
    int source_start, source_count; /* the source pixels that any output reads */
    int most_taps, weight_stride;
    int32_t *firsts, *counts; /* for each output, the pixels it reads, from `source_start` */
    int16_t *weights;         /* each output's add up to WEIGHT_ONE */
} Taps;

/* The taps of `outputs` pixels from `first_output` on, in reverse order if `flip`. False if memory runs out.
 */
bool compute_taps(Scratch *memory, int source_size, int resized_size, int first_output, int outputs,
                  bool flip, Taps *taps);

INLINE int16_t *output_weights(const Taps *taps, int output) {
    return taps->weights + (size_t)output * taps->weight_stride;
}
