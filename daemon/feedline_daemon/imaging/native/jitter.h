/* Changes of brightness, contrast, saturation and hue, within one level of torchvision's. */
#pragma once

#include "base.h"

typedef enum { BRIGHTNESS, CONTRAST, SATURATION, HUE, JITTER_COUNT } JitterKind;

typedef struct {
    JitterKind kind;
    double amount; /* a factor, or for hue a share of the colour circle; any value is safe */
} Jitter;

/* Makes the changes in turn, in `count` pixels of RGBRGB... */
void jitter_pixels(Simd simd, const Jitter *changes, int change_count, uint8_t *pixels, size_t count);
