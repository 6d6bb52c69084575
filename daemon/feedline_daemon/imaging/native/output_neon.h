/* The NEON part of output.c. */
#pragma once

#include "neon.h"

enum { NEON_FLOATS = 4 };

static void to_floats_neon(const Pattern *pattern, Sample sample, const uint8_t *restrict bytes, size_t count,
                           uint8_t *restrict out) {
    size_t size = sample == SAMPLE_FLOAT32 ? sizeof(float) : sizeof(uint16_t);
    for (; count >= PATTERN; count -= PATTERN) {
        for (int i = 0; i < PATTERN; i += NEON_SHORTS, bytes += NEON_SHORTS) {
            uint16x8_t shorts = vmovl_u8(vld1_u8(bytes));
            for (int half = 0; half < 2; half++, out += NEON_FLOATS * size) {
                int at = i + half * NEON_FLOATS;
                float32x4_t values =
                    vcvtq_f32_u32(half ? vmovl_high_u16(shorts) : vmovl_u16(vget_low_u16(shorts)));
                values = vaddq_f32(vmulq_f32(values, vld1q_f32(pattern->scale + at)),
                                   vld1q_f32(pattern->bias + at));
                if (sample == SAMPLE_FLOAT32)
                    vst1q_u8(out, vreinterpretq_u8_f32(values));
                else
                    vst1_u8(out, vreinterpret_u8_f16(vcvt_f16_f32(values)));
            }
        }
    }
    to_floats_portable(pattern, sample, bytes, count, out);
}
