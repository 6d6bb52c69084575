/* Dequantisation and the inverse DCT, with the constants and roundings of libjpeg's "islow" method. */
#pragma once

#include "header.h"

/* Where a block holds each coefficient, by zig-zag position. Frequencies go in the order 0 4 2 6 1 3 5 7 on
 * both axes, and each two rows are interleaved: these are the pairs that one multiply-add combines. */
extern const uint8_t COEFFICIENT_PLACES[BLOCK_SIZE];

enum { MAX_SERIES_BLOCKS = 48 };

/* Blocks at even distances, and where their pixels go. */
typedef struct {
    const int16_t *coefficients, *quantizers;
    int count, coefficient_step;
    Plane out;
    int out_step;
} BlockSeries;

void transform_blocks(bool avx2, const BlockSeries *series);
