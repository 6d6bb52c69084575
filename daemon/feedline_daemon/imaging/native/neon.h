/* What the NEON parts of the stages share. */
#pragma once

#include <arm_neon.h>

#include "base.h"

enum { NEON_BYTES = 16, NEON_SHORTS = 8 };

/* Each round moves one bit of the row's number into the column's, and one the other way. */
INLINE void transpose_shorts(int16x8_t rows[NEON_SHORTS]) {
    for (int round = 0; round < 3; round++) {
        int16x8_t before[NEON_SHORTS];
        for (int i = 0; i < NEON_SHORTS; i++)
            before[i] = rows[i];
        for (int i = 0; i < NEON_SHORTS / 2; i++) {
            rows[2 * i] = vzip1q_s16(before[i], before[NEON_SHORTS / 2 + i]);
            rows[2 * i + 1] = vzip2q_s16(before[i], before[NEON_SHORTS / 2 + i]);
        }
    }
}

/* The lower or upper eight bytes, in 16 bits. */
INLINE int16x8_t widen_half(uint8x16_t bytes, int half) {
    return vreinterpretq_s16_u16(half ? vmovl_high_u8(bytes) : vmovl_u8(vget_low_u8(bytes)));
}

/* Eight sums of products, in 32 bits. */
typedef struct {
    int32x4_t low, high;
} Sums;

INLINE Sums multiply(int16x8_t values, int16x8_t weights) {
    return (Sums){vmull_s16(vget_low_s16(values), vget_low_s16(weights)), vmull_high_s16(values, weights)};
}
INLINE Sums multiply_add(Sums sums, int16x8_t values, int16x8_t weights) {
    return (Sums){vmlal_s16(sums.low, vget_low_s16(values), vget_low_s16(weights)),
                  vmlal_high_s16(sums.high, values, weights)};
}

/* Rounds off the lowest `bits`, and saturates to 16. It is a macro since `bits` must be a constant. */
#define ROUND_SUMS(sums, bits) vqrshrn_high_n_s32(vqrshrn_n_s32((sums).low, bits), (sums).high, bits)
