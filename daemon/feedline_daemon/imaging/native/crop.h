/* Decodes a rectangle of a JPEG, and little else, with the help of its seek index. */
#pragma once

#include "entropy.h"

/* What is kept from image to image. Starts zeroed. */
typedef struct {
    Scratch entropy_memory, plane_memory;
    EntropyDecoder *entropy;
} CropDecoder;

/* `rect` lies inside the image, once that is reduced by 1, 2, 4 or 8 and rounded up, and the index fits the
 * file. Gives a plane for each component (gray, or R, G and B) that starts at the corner of `rect` and lasts
 * until the next call. */
bool decode_crop(CropDecoder *decoder, Simd simd, const Jpeg *jpeg, const SeekIndex *index, int reduction,
                 Rect rect, Plane planes[RGB]);
