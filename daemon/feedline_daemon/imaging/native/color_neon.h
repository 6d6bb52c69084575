/* The NEON part of color.c. */
#pragma once

#include "neon.h"

/* For a factor between 1 and 2. It loses its last bit, which changes no result for the two that are used. */
INLINE int16x8_t scale_chroma(int16x8_t chroma, int factor) {
    return vaddq_s16(chroma, vqrdmulhq_n_s16(chroma, (factor - COLOR_ONE) / 2));
}

/* Both factors are even, so their halves fit in 16 bits and are exact. */
INLINE int16x8_t green_offset(int16x8_t cb, int16x8_t cr) {
    Sums sums =
        multiply_add(multiply(cb, vdupq_n_s16(GREEN_FROM_CB / 2)), cr, vdupq_n_s16(GREEN_FROM_CR / 2));
    return ROUND_SUMS(sums, COLOR_BITS - 1);
}

INLINE void store_clamped(uint8_t *to, const int16x8_t halves[2]) {
    vst1q_u8(to, vqmovun_high_s16(vqmovun_s16(halves[0]), halves[1]));
}

static void ycbcr_to_rgb_neon(uint8_t *restrict red, uint8_t *restrict green, uint8_t *restrict blue,
                              int count) {
    const int16x8_t zero = vdupq_n_s16(CHROMA_ZERO);
    for (int x = 0; x < count; x += NEON_BYTES) {
        int16x8_t r[2], g[2], b[2];
        for (int half = 0; half < 2; half++) {
            int16x8_t luma = widen_half(vld1q_u8(red + x), half);
            int16x8_t cb = vsubq_s16(widen_half(vld1q_u8(green + x), half), zero);
            int16x8_t cr = vsubq_s16(widen_half(vld1q_u8(blue + x), half), zero);
            r[half] = vaddq_s16(luma, scale_chroma(cr, RED_FROM_CR));
            g[half] = vaddq_s16(luma, green_offset(cb, cr));
            b[half] = vaddq_s16(luma, scale_chroma(cb, BLUE_FROM_CB));
        }
        store_clamped(red + x, r);
        store_clamped(green + x, g);
        store_clamped(blue + x, b);
    }
}

INLINE uint16x8_t blend_samples(const uint8_t *near, const uint8_t *far) {
    return vmlal_u8(vmovl_u8(vld1_u8(far)), vld1_u8(near), vdup_n_u8(3));
}

static void double_row_neon(const uint8_t *restrict near, const uint8_t *restrict far, int count,
                            int left_bias, int right_bias, uint8_t *restrict out) {
    for (ptrdiff_t x = 0; x < count; x += NEON_SHORTS) {
        uint16x8_t here = blend_samples(near + x, far + x);
        uint16x8_t left = vmlaq_n_u16(blend_samples(near + x - 1, far + x - 1), here, 3);
        uint16x8_t right = vmlaq_n_u16(blend_samples(near + x + 1, far + x + 1), here, 3);
        left = vshrq_n_u16(vaddq_u16(left, vdupq_n_u16(left_bias)), 4);
        right = vshrq_n_u16(vaddq_u16(right, vdupq_n_u16(right_bias)), 4);
        vst1q_u8(out + 2 * x, vreinterpretq_u8_u16(vsliq_n_u16(left, right, 8)));
    }
}
