/* The NEON part of idct.c. */
#pragma once

#include "neon.h"

/* Of the second pass's shift, 16 bits go with the narrowing of its sums. */
enum { LAST_BITS = ROW_SHIFT - 16 };

/* The part of a sample that comes from `count` frequencies, from `first` on. */
INLINE Sums weigh(const int16x8_t in[BLOCK_SIDE], int sample, int first, int count) {
    Sums sums = multiply(in[first], vdupq_n_s16(COSINES[sample][first]));
    for (int i = first + 1; i < first + count; i++)
        sums = multiply_add(sums, in[i], vdupq_n_s16(COSINES[sample][i]));
    return sums;
}

INLINE void add_and_subtract(Sums a, Sums b, Sums *sum, Sums *difference) {
    *sum = (Sums){vaddq_s32(a.low, b.low), vaddq_s32(a.high, b.high)};
    *difference = (Sums){vsubq_s32(a.low, b.low), vsubq_s32(a.high, b.high)};
}

INLINE int16x8_t narrow(Sums sums, bool last_pass) {
    return last_pass ? vuzp2q_s16(vreinterpretq_s16_s32(sums.low), vreinterpretq_s16_s32(sums.high))
                     : ROUND_SUMS(sums, COLUMN_SHIFT);
}

/* Eight transforms side by side. */
INLINE void transform_vectors(const int16x8_t in[BLOCK_SIDE], bool last_pass, int16x8_t out[BLOCK_SIDE]) {
    Sums even[HALF], first, last;
    for (int n = 0; n < 2; n++)
        add_and_subtract(weigh(in, n, 0, 2), weigh(in, n, 2, 2), &even[n], &even[HALF - 1 - n]);
    for (int n = 0; n < HALF; n++) {
        add_and_subtract(even[n], weigh(in, n, HALF, HALF), &first, &last);
        out[n] = narrow(first, last_pass);
        out[BLOCK_SIDE - 1 - n] = narrow(last, last_pass);
    }
}

/* From the four vector pairs of a block to its columns, which have LAST_BITS too many and no level shift. */
INLINE void transform_block(const int16x8_t block[BLOCK_SIDE], int16x8_t columns[BLOCK_SIDE]) {
    int16x8_t frequencies[BLOCK_SIDE], halfway[BLOCK_SIDE];
    for (int y = 0; y < BLOCK_SIDE; y += 2) {
        frequencies[y] = vuzp1q_s16(block[y], block[y + 1]);
        frequencies[y + 1] = vuzp2q_s16(block[y], block[y + 1]);
    }
    transform_vectors(frequencies, false, halfway);
    transpose_shorts(halfway);
    transform_vectors(halfway, true, columns);
}

/* Transposes as transpose_shorts does, with two lines in a vector. */
INLINE void store_columns(const int16x8_t columns[BLOCK_SIDE], Plane out) {
    int8x16_t lines[HALF];
    for (int i = 0; i < HALF; i++)
        lines[i] =
            vqrshrn_high_n_s16(vqrshrn_n_s16(columns[2 * i], LAST_BITS), columns[2 * i + 1], LAST_BITS);
    for (int round = 0; round < 3; round++) {
        const int8x16_t before[HALF] = {lines[0], lines[1], lines[2], lines[3]};
        for (int i = 0; i < 2; i++) {
            lines[2 * i] = vzip1q_s8(before[i], before[2 + i]);
            lines[2 * i + 1] = vzip2q_s8(before[i], before[2 + i]);
        }
    }
    for (int i = 0; i < HALF; i++) {
        uint8x16_t rows = vaddq_u8(vreinterpretq_u8_s8(lines[i]), vdupq_n_u8(LEVEL_SHIFT));
        vst1_u8(plane_row(out, 2 * i), vget_low_u8(rows));
        vst1_u8(plane_row(out, 2 * i + 1), vget_high_u8(rows));
    }
}

static void transform_blocks_neon(const BlockSeries *shared) {
    const BlockSeries series = *shared; /* a copy, which the stores of pixels cannot alias */
    for (int i = 0; i < series.count; i++) {
        /* Unsigned, since the products of a damaged file may wrap. */
        const uint16_t *coefficients = (const uint16_t *)series.coefficients + i * series.coefficient_step,
                       *quantizers = (const uint16_t *)series.quantizers;
        int16x8_t block[BLOCK_SIDE], columns[BLOCK_SIDE];
        for (int y = 0; y < BLOCK_SIDE; y++)
            block[y] = vreinterpretq_s16_u16(
                vmulq_u16(vld1q_u16(coefficients + y * BLOCK_SIDE), vld1q_u16(quantizers + y * BLOCK_SIDE)));
        transform_block(block, columns);
        store_columns(columns, plane_at(series.out, i * series.out_step, 0));
    }
}

static bool is_within_bound_neon(const int16_t *dequantized) {
    int16x8_t block[BLOCK_SIDE], columns[BLOCK_SIDE], seen = vdupq_n_s16(0);
    for (int y = 0; y < BLOCK_SIDE; y++)
        block[y] = vld1q_s16(dequantized + y * BLOCK_SIDE);
    transform_block(block, columns);
    for (int x = 0; x < BLOCK_SIDE; x++)
        seen = vorrq_s16(seen, vrsraq_n_s16(vdupq_n_s16(LEVEL_SHIFT - LOWEST_LEVEL), columns[x], LAST_BITS));
    return vmaxvq_u16(vreinterpretq_u16_s16(seen)) < LEVELS;
}
