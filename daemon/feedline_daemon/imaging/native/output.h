/* From planes of RGB bytes to the layout, colour and sample type that the batch has. */
#pragma once

#include "base.h"

typedef enum { COLOR_RGB, COLOR_BGR, COLOR_GRAY, COLOR_COUNT } Color;
typedef enum { SAMPLE_UINT8, SAMPLE_FLOAT32, SAMPLE_FLOAT16, SAMPLE_COUNT } Sample;

typedef struct {
    bool planar;
    Color color;
    Sample sample;
    float scale[RGB], bias[RGB]; /* finite, in RGB order */
} Format;

INLINE int output_channels(const Format *format) {
    return format->color == COLOR_GRAY ? 1 : RGB;
}

INLINE size_t sample_bytes(const Format *format) {
    return format->sample == SAMPLE_FLOAT32 ? 4 : format->sample == SAMPLE_FLOAT16 ? 2 : 1;
}

/* Where an RGB channel goes in the output, and equally where an output channel comes from. */
INLINE int reorder_channel(const Format *format, int channel) {
    return format->color == COLOR_BGR ? RGB - 1 - channel : channel;
}

/* Writes `count` pixels, from `first` on, of an output image that has `total`. `spare` has room for them in
 * RGB. */
void write_pixels(Simd simd, const Format *format, uint8_t *const rgb[RGB], size_t first, size_t count,
                  size_t total, uint8_t *spare, uint8_t *image);
