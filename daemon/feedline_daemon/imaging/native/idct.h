/* Dequantisation and the inverse DCT, with the constants and roundings of libjpeg's "islow" method. */
#pragma once

#include "header.h"

/* How a block holds its coefficients. AVX-512 pairs them as it loads them, which spares the Huffman decoder
 * two look-ups in each step. */
typedef enum { PAIRED_ORDER, ZIGZAG_ORDER } BlockOrder;

INLINE BlockOrder block_order(Simd simd) {
    return simd == SIMD_AVX512 ? ZIGZAG_ORDER : PAIRED_ORDER;
}

/* The place of each zig-zag position in the paired order. Frequencies go in the order 0 4 2 6 1 3 5 7 on
 * both axes, and each two rows are interleaved: these are the pairs that one multiply-add combines. */
extern const uint8_t COEFFICIENT_PLACES[BLOCK_SIZE];

enum { MAX_SERIES_BLOCKS = 96 };

/* Blocks at even distances, and where their pixels go. They and the quantisers are in `block_order`. */
typedef struct {
    const int16_t *coefficients, *quantizers;
    int count, coefficient_step;
    Plane out;
    int out_step;
} BlockSeries;

void transform_blocks(Simd simd, const BlockSeries *series);

/* The bound: before they are clamped, a block's samples lie from -512 to 511 around mid-gray. Within it, all
 * of libjpeg's versions of the method equal this one. docs/kernel.md has the proofs. */
bool is_within_bound(Simd simd, const int16_t dequantized[BLOCK_SIZE]);

enum { MAX_LIGHT_WEIGHT = 2112 };

/* Enough to be within the bound, given the sum of the AC coefficients' magnitudes. All are dequantised. */
INLINE bool is_light(int32_t dc, uint32_t ac_weight) {
    return (uint64_t)ac_weight + (uint64_t)llabs(dc) * 17 / 32 <= MAX_LIGHT_WEIGHT;
}
