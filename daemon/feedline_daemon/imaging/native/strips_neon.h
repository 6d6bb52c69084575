/* The NEON part of strips.c. */
#pragma once

#include "neon.h"

/* A PixelPair is in the order of the portable path, whose pair_rows the compiler makes vectors of. */
enum { VECTORS = LINES / NEON_SHORTS };

static void transpose_neon(Plane source, int lines, int pairs, PixelPair *restrict out) {
    for (int first = 0; first < LINES; first += NEON_SHORTS) {
        const uint8_t *pixels[NEON_SHORTS];
        for (int i = 0; i < NEON_SHORTS; i++)
            pixels[i] = line_of(source, lines, first + i);
        for (ptrdiff_t pair = 0; pair < pairs; pair += STEP_PAIRS) {
            int16x8_t square[NEON_SHORTS];
            for (int i = 0; i < NEON_SHORTS; i++)
                square[i] = vreinterpretq_s16_u8(vld1q_u8(pixels[i] + 2 * pair));
            transpose_shorts(square);
            for (int i = 0; i < STEP_PAIRS; i++) {
                uint16x8_t both = vreinterpretq_u16_s16(square[i]);
                uint16_t *values = (uint16_t *)out[pair + i].values + first;
                vst1q_u16(values, vandq_u16(both, vdupq_n_u16(UINT8_MAX)));
                vst1q_u16(values + LINES, vshrq_n_u16(both, 8));
            }
        }
    }
}

INLINE int32x4_t take_share(int32x4_t sums, int32_t share) {
    return vshrq_n_s32(vmulq_n_s32(sums, share), SHARE_BITS - WEIGHT_BITS);
}

static void blend_neon(const PairTaps *given, int first_output, int outputs, const PixelPair *source,
                       int first_pair, Plane out) {
    const PairTaps taps = *given; /* or each store would have it read again */
    for (int i = 0, output = first_output; i < outputs; i++, output++) {
        const WeightPair *weights = pair_weights(&taps, output);
        const PixelPair *pixels = source + (taps.firsts[output] - first_pair),
                        *end = pixels + taps.counts[output];
        Sums sums[VECTORS];
        for (int v = 0; v < VECTORS; v++)
            sums[v] = (Sums){vdupq_n_s32(0), vdupq_n_s32(0)};
        for (; pixels < end; pixels++, weights += TAP_LANES) {
            int16x8_t first = vdupq_n_s16((int16_t)*weights), second = vdupq_n_s16((int16_t)(*weights >> 16));
            for (int v = 0; v < VECTORS; v++) {
                const int16_t *values = pixels->values + v * NEON_SHORTS;
                sums[v] = multiply_add(sums[v], vld1q_s16(values), first);
                sums[v] = multiply_add(sums[v], vld1q_s16(values + LINES), second);
            }
        }
        if (UNLIKELY(taps.shares))
            for (int v = 0; v < VECTORS; v++)
                sums[v] = (Sums){take_share(sums[v].low, taps.shares[output]),
                                 take_share(sums[v].high, taps.shares[output])};
        for (int v = 0; v < VECTORS; v++)
            vst1_u8(plane_row(out, i) + v * NEON_SHORTS, vqmovun_s16(ROUND_SUMS(sums[v], WEIGHT_BITS)));
    }
}
