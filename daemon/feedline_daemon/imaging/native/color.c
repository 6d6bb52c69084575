#include "color.h"

enum {
    CHROMA_ZERO = 128,
    COLOR_BITS = 16,
    COLOR_ONE = 1 << COLOR_BITS,
    COLOR_HALF = COLOR_ONE / 2,
    RED_FROM_CR = 91881,
    GREEN_FROM_CB = -22554,
    GREEN_FROM_CR = -46802,
    BLUE_FROM_CB = 116130,
    /* libjpeg repeats chroma samples, and does not interpolate, in rows that have no more than this. */
    NARROW_SAMPLES = 2,
};

INLINE int16_t round_color(int32_t sum) {
    return (sum + COLOR_HALF) >> COLOR_BITS;
}

/* Converts in place: Y, Cb and Cr become R, G and B. The vector path rounds `count` up. */
static void ycbcr_to_rgb_portable(uint8_t *restrict red, uint8_t *restrict green, uint8_t *restrict blue,
                                  int count) {
    for (int x = 0; x < count; x++) {
        /* Whole multiples are split off the factors, so that all products are of 16-bit numbers. */
        int16_t luma = red[x], cb = green[x] - CHROMA_ZERO, cr = blue[x] - CHROMA_ZERO;
        red[x] = clamp_to_byte(luma + cr + round_color((RED_FROM_CR - COLOR_ONE) * cr));
        green[x] =
            clamp_to_byte(luma - cr + round_color(GREEN_FROM_CB * cb + (GREEN_FROM_CR + COLOR_ONE) * cr));
        blue[x] = clamp_to_byte(luma + 2 * cb + round_color((BLUE_FROM_CB - 2 * COLOR_ONE) * cb));
    }
}

/* A triangle filter: on each axis, three parts of the nearer sample to one of the farther. The rounding
 * differs between left and right pixels, so that it does not drift one way. Reads one sample past each end.
 */
static void double_row_portable(const uint8_t *restrict near, const uint8_t *restrict far, int count,
                                int left_bias, int right_bias, uint8_t *restrict out) {
    for (ptrdiff_t x = 0; x < count; x++) {
        uint16_t before = 3 * near[x - 1] + far[x - 1], here = 3 * near[x] + far[x],
                 after = 3 * near[x + 1] + far[x + 1];
        out[2 * x] = (uint16_t)(3 * here + before + left_bias) >> 4;
        out[2 * x + 1] = (uint16_t)(3 * here + after + right_bias) >> 4;
    }
}

#if HAVE_AVX2
#include "color_avx2.h"
#elif HAVE_NEON
#include "color_neon.h"
#endif

static void blend_rows(const uint8_t *restrict near, const uint8_t *restrict far, int count, int bias,
                       uint8_t *restrict out) {
    for (int x = 0; x < count; x++)
        out[x] = (3 * near[x] + far[x] + bias) >> 2;
}

/* The filter stops at the image's true edge, not at the edge of the last block. */
static void repeat_edge_samples(const Geometry *geometry, Rect area, Plane chroma) {
    int samples = min_int(divide_up(geometry->width - area.x, 2), area.width / 2);
    for (int y = 0; y < area.height / geometry->luma_down; y++) {
        uint8_t *row = plane_row(chroma, y);
        row[-1] = row[0];
        row[samples] = row[samples - 1];
    }
}

/* Makes row `y` of the image, over the whole width of `area`. */
static void upsample_row(Simd simd, const Geometry *geometry, Rect area, Plane chroma, int y, uint8_t *out) {
    bool tall = geometry->luma_down == 2, lower = y % 2;
    int near_y = y >> tall;
    int far_y = tall ? clamp_int(lower ? near_y + 1 : near_y - 1, 0, (geometry->height - 1) / 2) : near_y;
    const uint8_t *near = plane_row(chroma, near_y - (area.y >> tall)),
                  *far = plane_row(chroma, far_y - (area.y >> tall));
    if (geometry->luma_across == 1)
        blend_rows(near, far, area.width, lower ? 2 : 1, out);
    else if (geometry->width <= 2 * NARROW_SAMPLES)
        for (int x = 0; x < geometry->width; x++)
            out[x] = near[x / 2];
    else
        CHOOSE_VECTOR(simd, double_row)(near, far, area.width / 2, tall ? 8 : 4, tall ? 7 : 8, out);
}

void convert_color(Simd simd, const Geometry *geometry, Rect area, Rect rect, const Plane samples[RGB],
                   const Plane rgb[RGB]) {
    bool subsampled = geometry->mcu_blocks > RGB;
    for (int c = 1; c < RGB && geometry->luma_across == 2; c++)
        repeat_edge_samples(geometry, area, samples[c]);
    int left = (rect.x - area.x) / VECTOR_BYTES * VECTOR_BYTES, count = rect.x - area.x + rect.width - left;
    for (int y = rect.y; y < rect.y + rect.height; y++) {
        uint8_t *rows[RGB];
        for (int c = 0; c < RGB; c++)
            rows[c] = plane_row(rgb[c], y - area.y);
        for (int c = 1; c < RGB && subsampled; c++)
            upsample_row(simd, geometry, area, samples[c], y, rows[c]);
        OR_AVX512(CHOOSE_VECTOR, simd, ycbcr_to_rgb)(rows[0] + left, rows[1] + left, rows[2] + left, count);
    }
}
