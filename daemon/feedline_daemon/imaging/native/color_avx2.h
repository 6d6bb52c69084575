/* The AVX2 part of color.c. */
#pragma once

AVX2 INLINE __m256i weigh_chroma(__m256i cb_and_cr, int cb_weight, int cr_weight) {
    return _mm256_maddubs_epi16(_mm256_set1_epi16(cr_weight << 8 | cb_weight), cb_and_cr);
}

/* The factor loses its last two bits, which changes no result for the two that are used. */
AVX2 INLINE __m256i scale_chroma(__m256i doubled, int factor) {
    return _mm256_mulhrs_epi16(doubled, _mm256_set1_epi16((factor + 2) / 4));
}

/* What luma loses. Both factors are even, so their halves are exact in two bytes. No sum lies half-way
 * between two levels, so the sign does not change how it rounds. */
AVX2 INLINE __m256i green_loss(__m256i cb_and_cr) {
    enum { FROM_CB = -GREEN_FROM_CB / 2, FROM_CR = -GREEN_FROM_CR / 2 };
    __m256i coarse = weigh_chroma(cb_and_cr, FROM_CB >> 8, FROM_CR >> 8);
    __m256i fine = weigh_chroma(cb_and_cr, FROM_CB & UINT8_MAX, FROM_CR & UINT8_MAX);
    return _mm256_mulhrs_epi16(_mm256_add_epi16(coarse, _mm256_srai_epi16(fine, 8)),
                               _mm256_set1_epi16(1 << 8));
}

AVX2 static void ycbcr_to_rgb_avx2(uint8_t *restrict red, uint8_t *restrict green, uint8_t *restrict blue,
                                   int count) {
    const __m256i to_signed = _mm256_set1_epi8(-CHROMA_ZERO);
    for (int x = 0; x < count; x += VECTOR_BYTES) {
        __m256i y = load_32(red + x), cb = load_32(green + x) ^ to_signed, cr = load_32(blue + x) ^ to_signed;
        __m256i r[2], g[2], b[2];
        for (int half = 0; half < 2; half++) {
            __m256i luma = interleave(y, _mm256_setzero_si256(), half), chroma = interleave(cb, cr, half);
            r[half] = _mm256_add_epi16(luma, scale_chroma(weigh_chroma(chroma, 0, 2), RED_FROM_CR));
            g[half] = _mm256_sub_epi16(luma, green_loss(chroma));
            b[half] = _mm256_add_epi16(luma, scale_chroma(weigh_chroma(chroma, 2, 0), BLUE_FROM_CB));
        }
        store_32(red + x, _mm256_packus_epi16(r[0], r[1]));
        store_32(green + x, _mm256_packus_epi16(g[0], g[1]));
        store_32(blue + x, _mm256_packus_epi16(b[0], b[1]));
    }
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
