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
#include "output_avx2.h"
#elif HAVE_NEON
#include "output_neon.h"
#endif

/* For samples that cycle through `channels` output channels, once `skipped` of them are written. */
INLINE void set_pattern(const Format *format, int first_channel, int channels, int skipped,
                        Pattern *pattern) {
    for (int c = 0; c < channels; c++) {
        int channel = reorder_channel(format, first_channel + (c + skipped) % channels);
        for (int i = c; i < PATTERN; i += channels) {
            pattern->scale[i] = format->scale[channel];
            pattern->bias[i] = format->bias[channel];
        }
    }
}

/* Writes samples that cycle through `channels` output channels, from `first_channel` on. */
static void write_samples(Simd simd, const Format *format, int first_channel, int channels,
                          const uint8_t *bytes, size_t count, uint8_t *out) {
    if (format->sample == SAMPLE_UINT8) {
        memcpy(out, bytes, count);
        return;
    }
    Pattern pattern;
    set_pattern(format, first_channel, channels, 0, &pattern);
    /* Only aligned stores go past the cache, and an image of odd sides has few planes that begin so. */
    size_t head = -(uintptr_t)out % VECTOR_BYTES / sizeof(float);
    if (format->sample == SAMPLE_FLOAT32 && head && head < count) {
        to_floats_portable(&pattern, format->sample, bytes, head, out);
        set_pattern(format, first_channel, channels, head, &pattern);
        bytes += head, count -= head, out += head * sizeof(float);
    }
    CHOOSE_VECTOR(simd, to_floats)(&pattern, format->sample, bytes, count, out);
}

void write_pixels(Simd simd, const Format *format, uint8_t *const rgb[RGB], size_t first, size_t count,
                  size_t total, uint8_t *spare, uint8_t *image) {
    size_t size = sample_bytes(format);
    uint8_t *const ordered[RGB] = {rgb[reorder_channel(format, 0)], rgb[1], rgb[reorder_channel(format, 2)]};
    if (format->color == COLOR_GRAY) {
        CHOOSE(simd, mix_gray)(rgb, count, spare);
        write_samples(simd, format, 0, 1, spare, count, image + first * size);
    } else if (format->planar) {
        for (int c = 0; c < RGB; c++)
            write_samples(simd, format, c, 1, ordered[c], count, image + (c * total + first) * size);
    } else if (format->sample == SAMPLE_UINT8) {
        merge_channels(simd, ordered, count, image + RGB * first);
    } else {
        merge_channels(simd, ordered, count, spare);
        write_samples(simd, format, 0, RGB, spare, RGB * count, image + RGB * first * size);
    }
}
