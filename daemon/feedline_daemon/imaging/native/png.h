/* The pixels of a PNG that has 8-bit samples, no palette and no interlacing. png.py reads its chunks. */
#pragma once

#include "base.h"

typedef struct {
    Bytes stream; /* its IDAT chunks, joined */
    int width, height;
    int channels; /* gray, gray and alpha, RGB, or RGB and alpha */
} Png;

/* Fills `out` with the box that starts at (x, y), without alpha. The whole stream is checked, whatever the
 * box. False if it is damaged or irregular, if the box is not inside the image, or if memory runs out. */
bool decode_png(Simd simd, const Png *png, int x, int y, PackedImage out);
