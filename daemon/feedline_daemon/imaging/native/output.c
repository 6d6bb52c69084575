#include "output.h"

#include "planes.h"

enum {
    VECTOR_FLOATS = 8,
    PATTERN = RGB * VECTOR_FLOATS,
};

/* The scale and bias of successive samples. It repeats after whole pixels and whole vectors alike. */
typedef struct {
    float scale[PATTERN], bias[PATTERN];
} Pattern;

INLINE void mix_gray(uint8_t *const rgb[RGB], size_t count, uint8_t *restrict out) {
    const uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
    for (size_t x = 0; x < count; x++)
        out[x] = (GRAY_FROM_RED * red[x] + GRAY_FROM_GREEN * green[x] + GRAY_FROM_BLUE * blue[x] +
                  (1 << (GRAY_BITS - 1))) >>
                 GRAY_BITS;
}

static void mix_gray_portable(uint8_t *const rgb[RGB], size_t count, uint8_t *out) {
    mix_gray(rgb, count, out);
}

/* IEEE half precision, rounded to the nearest and on a tie to the even. The value is not a NaN. */
static uint16_t to_half(float value) {
    enum {
        DROPPED_BITS = 23 - 10,
        EXPONENT_SHIFT = (127 - 15) << 23,
        HALF_INFINITY = 0x7C00,
        HALF_SIGN = 0x8000
    };
    float magnitude = __builtin_fabsf(value);
    uint16_t sign = __builtin_signbit(value) ? HALF_SIGN : 0;
    uint32_t bits;
    if (magnitude < 0x1p-14f) {
        /* Floats just above 0.5 are as far apart as subnormal halves, so the addition does the rounding. */
        magnitude += 0.5f;
        memcpy(&bits, &magnitude, sizeof bits);
        return sign | (uint16_t)bits;
    }
    memcpy(&bits, &magnitude, sizeof bits);
    uint32_t rounding = (1 << (DROPPED_BITS - 1)) - 1 + (bits >> DROPPED_BITS & 1);
    return sign | min_int((bits - EXPONENT_SHIFT + rounding) >> DROPPED_BITS, HALF_INFINITY);
}

static void to_floats_portable(const Pattern *pattern, Sample sample, const uint8_t *restrict bytes,
                               size_t count, uint8_t *restrict out) {
    for (size_t start = 0; start < count; start += PATTERN) {
        size_t length = count - start < PATTERN ? count - start : PATTERN;
        for (size_t i = 0; i < length; i++) {
            float value = bytes[start + i] * pattern->scale[i] + pattern->bias[i];
            if (sample == SAMPLE_FLOAT32) {
                memcpy(out + (start + i) * sizeof value, &value, sizeof value);
            } else {
                uint16_t half = to_half(value);
                memcpy(out + (start + i) * sizeof half, &half, sizeof half);
            }
        }
    }
}

#if HAVE_AVX2
AVX2 static void mix_gray_avx2(uint8_t *const rgb[RGB], size_t count, uint8_t *out) {
    mix_gray(rgb, count, out);
}

AVX2 static void to_floats_avx2(const Pattern *pattern, Sample sample, const uint8_t *restrict bytes,
                                size_t count, uint8_t *restrict out) {
    size_t size = sample == SAMPLE_FLOAT32 ? sizeof(float) : sizeof(uint16_t);
    for (; count >= PATTERN; count -= PATTERN) {
        for (int i = 0; i < PATTERN;
             i += VECTOR_FLOATS, bytes += VECTOR_FLOATS, out += VECTOR_FLOATS * size) {
            __m256 values = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(bytes)));
            values = _mm256_add_ps(_mm256_mul_ps(values, _mm256_loadu_ps(pattern->scale + i)),
                                   _mm256_loadu_ps(pattern->bias + i));
            if (sample == SAMPLE_FLOAT32)
                store_32(out, _mm256_castps_si256(values));
            else
                store_16(out, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
        }
    }
    _mm256_zeroupper();
    to_floats_portable(pattern, sample, bytes, count, out);
}
#endif

/* Writes samples that cycle through `channels` output channels, from `first_channel` on. */
static void write_samples(bool avx2, const Format *format, int first_channel, int channels,
                          const uint8_t *bytes, size_t count, uint8_t *out) {
    if (format->sample == SAMPLE_UINT8) {
        memcpy(out, bytes, count);
        return;
    }
    Pattern pattern;
    for (int i = 0; i < PATTERN; i += channels) {
        for (int c = 0; c < channels; c++) {
            pattern.scale[i + c] = format->scale[reorder_channel(format, first_channel + c)];
            pattern.bias[i + c] = format->bias[reorder_channel(format, first_channel + c)];
        }
    }
    CHOOSE(avx2, to_floats)(&pattern, format->sample, bytes, count, out);
}

void write_pixels(bool avx2, const Format *format, uint8_t *const rgb[RGB], size_t first, size_t count,
                  size_t total, uint8_t *spare, uint8_t *image) {
    size_t size = sample_bytes(format);
    uint8_t *const ordered[RGB] = {rgb[reorder_channel(format, 0)], rgb[1], rgb[reorder_channel(format, 2)]};
    if (format->color == COLOR_GRAY) {
        CHOOSE(avx2, mix_gray)(rgb, count, spare);
        write_samples(avx2, format, 0, 1, spare, count, image + first * size);
    } else if (format->planar) {
        for (int c = 0; c < RGB; c++)
            write_samples(avx2, format, c, 1, ordered[c], count, image + (c * total + first) * size);
    } else if (format->sample == SAMPLE_UINT8) {
        merge_channels(avx2, ordered, count, image + RGB * first);
    } else {
        merge_channels(avx2, ordered, count, spare);
        write_samples(avx2, format, 0, RGB, spare, RGB * count, image + RGB * first * size);
    }
}
