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

#if HAVE_AVX2
/* For a factor between 1 and 2. It loses its last bit, which changes no result for the two that are used. */
AVX2 INLINE __m256i scale_chroma(__m256i chroma, int factor) {
    return _mm256_add_epi16(chroma, _mm256_mulhrs_epi16(chroma, _mm256_set1_epi16((factor - COLOR_ONE) / 2)));
}

/* Both factors are even, so their halves fit in 16 bits and are exact. */
AVX2 INLINE __m256i green_offset(__m256i cb_and_cr) {
    __m256i sum = _mm256_madd_epi16(cb_and_cr, weight_pair(GREEN_FROM_CB / 2, GREEN_FROM_CR / 2));
    return _mm256_srai_epi32(_mm256_add_epi32(sum, _mm256_set1_epi32(COLOR_HALF / 2)), COLOR_BITS - 1);
}

AVX2 INLINE __m256i widen(__m256i bytes, int half) {
    return half ? _mm256_unpackhi_epi8(bytes, _mm256_setzero_si256())
                : _mm256_unpacklo_epi8(bytes, _mm256_setzero_si256());
}

AVX2 static void ycbcr_to_rgb_avx2(uint8_t *restrict red, uint8_t *restrict green, uint8_t *restrict blue,
                                   int count) {
    const __m256i zero = _mm256_set1_epi16(CHROMA_ZERO);
    for (int x = 0; x < count; x += VECTOR_BYTES) {
        __m256i r[2], g[2], b[2];
        for (int half = 0; half < 2; half++) {
            __m256i luma = widen(load_32(red + x), half);
            __m256i cb = _mm256_sub_epi16(widen(load_32(green + x), half), zero);
            __m256i cr = _mm256_sub_epi16(widen(load_32(blue + x), half), zero);
            __m256i to_green = _mm256_packs_epi32(green_offset(_mm256_unpacklo_epi16(cb, cr)),
                                                  green_offset(_mm256_unpackhi_epi16(cb, cr)));
            r[half] = _mm256_add_epi16(luma, scale_chroma(cr, RED_FROM_CR));
            g[half] = _mm256_add_epi16(luma, to_green);
            b[half] = _mm256_add_epi16(luma, scale_chroma(cb, BLUE_FROM_CB));
        }
        store_32(red + x, _mm256_packus_epi16(r[0], r[1]));
        store_32(green + x, _mm256_packus_epi16(g[0], g[1]));
        store_32(blue + x, _mm256_packus_epi16(b[0], b[1]));
    }
}
#endif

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
/* One pixel from each pair of samples, which have the weights `first` and `second`. */
AVX2 INLINE __m256i filter_pairs(const uint8_t *near, const uint8_t *far, int first, int second, int bias) {
    int weights = second << 8 | first;
    __m256i sums = _mm256_add_epi16(_mm256_maddubs_epi16(load_32(near), _mm256_set1_epi16(3 * weights)),
                                    _mm256_maddubs_epi16(load_32(far), _mm256_set1_epi16(weights)));
    return _mm256_srli_epi16(_mm256_add_epi16(sums, _mm256_set1_epi16(bias)), 4);
}

/* The two pixels of every second sample. */
AVX2 INLINE __m256i double_alternate(const uint8_t *near, const uint8_t *far, int left_bias, int right_bias) {
    __m256i left = filter_pairs(near - 1, far - 1, 1, 3, left_bias),
            right = filter_pairs(near, far, 3, 1, right_bias);
    return _mm256_or_si256(left, _mm256_slli_epi16(right, 8));
}

/* Writes whole vectors. */
AVX2 static void double_row_avx2(const uint8_t *restrict near, const uint8_t *restrict far, int count,
                                 int left_bias, int right_bias, uint8_t *restrict out) {
    for (ptrdiff_t x = 0; x < count; x += VECTOR_BYTES) {
        __m256i even = double_alternate(near + x, far + x, left_bias, right_bias);
        __m256i odd = double_alternate(near + x + 1, far + x + 1, left_bias, right_bias);
        __m256i low = _mm256_unpacklo_epi16(even, odd), high = _mm256_unpackhi_epi16(even, odd);
        store_32(out + 2 * x, _mm256_permute2x128_si256(low, high, 0x20));
        if (x + VECTOR_BYTES / 2 < count)
            store_32(out + 2 * x + VECTOR_BYTES, _mm256_permute2x128_si256(low, high, 0x31));
    }
}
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
static void upsample_row(bool avx2, const Geometry *geometry, Rect area, Plane chroma, int y, uint8_t *out) {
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
        CHOOSE(avx2, double_row)(near, far, area.width / 2, tall ? 8 : 4, tall ? 7 : 8, out);
}

void convert_color(bool avx2, const Geometry *geometry, Rect area, Rect rect, const Plane samples[RGB],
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
            upsample_row(avx2, geometry, area, samples[c], y, rows[c]);
        CHOOSE(avx2, ycbcr_to_rgb)(rows[0] + left, rows[1] + left, rows[2] + left, count);
    }
}
