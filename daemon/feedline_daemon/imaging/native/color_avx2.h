/* The AVX2 part of color.c, and its one routine for AVX-512. */
#pragma once

#define BY_WIDTH NARROW
#include "color_x86.h"
#undef BY_WIDTH
#define BY_WIDTH WIDE
#include "color_x86.h"
#undef BY_WIDTH

AVX2 static void ycbcr_to_rgb_avx2(uint8_t *red, uint8_t *green, uint8_t *blue, int count) {
    for (int x = 0; x < count; x += VECTOR_BYTES)
        convert_vector_avx2(red + x, green + x, blue + x);
}

/* A row has room for a whole number of narrow vectors only. */
AVX512 static void ycbcr_to_rgb_avx512(uint8_t *red, uint8_t *green, uint8_t *blue, int count) {
    int x = 0;
    for (; x + VECTOR_BYTES < count; x += WIDE_BYTES)
        convert_vector_avx512(red + x, green + x, blue + x);
    if (x < count)
        convert_vector_avx2(red + x, green + x, blue + x);
}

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
