/* The AVX2 part of idct.c. */
#pragma once

AVX2 INLINE __m256i weigh(const __m256i pairs[HALF], int sample, int pair) {
    return _mm256_madd_epi16(pairs[pair],
                             weight_pair(COSINES[sample][2 * pair], COSINES[sample][2 * pair + 1]));
}

/* Eight transforms side by side. Each half of packed[i] has four values of sample 2i, then four of 2i + 1. */
AVX2 INLINE void transform_pairs(const __m256i pairs[HALF], int bias, int shift, __m256i packed[HALF]) {
    __m256i samples[BLOCK_SIDE], even[HALF];
    for (int n = 0; n < 2; n++) {
        __m256i flat = _mm256_add_epi32(weigh(pairs, n, 0), _mm256_set1_epi32(bias)),
                curved = weigh(pairs, n, 1);
        even[n] = _mm256_add_epi32(flat, curved);
        even[HALF - 1 - n] = _mm256_sub_epi32(flat, curved);
    }
    for (int n = 0; n < HALF; n++) {
        __m256i odd = _mm256_add_epi32(weigh(pairs, n, 2), weigh(pairs, n, 3));
        samples[n] = _mm256_srai_epi32(_mm256_add_epi32(even[n], odd), shift);
        samples[BLOCK_SIDE - 1 - n] = _mm256_srai_epi32(_mm256_sub_epi32(even[n], odd), shift);
    }
    for (int i = 0; i < HALF; i++)
        packed[i] = _mm256_packs_epi32(samples[2 * i], samples[2 * i + 1]);
}

/* Regroups the column pass's rows by pair of frequencies. Their low halves hold the even frequencies. */
AVX2 INLINE void transpose_pairs(const __m256i rows[HALF], __m256i pairs[HALF]) {
    __m256 a = _mm256_castsi256_ps(rows[0]), b = _mm256_castsi256_ps(rows[1]);
    __m256 c = _mm256_castsi256_ps(rows[2]), d = _mm256_castsi256_ps(rows[3]);
    __m256i top[2] = {_mm256_castps_si256(_mm256_shuffle_ps(a, b, _MM_SHUFFLE(2, 0, 2, 0))),
                      _mm256_castps_si256(_mm256_shuffle_ps(a, b, _MM_SHUFFLE(3, 1, 3, 1)))};
    __m256i bottom[2] = {_mm256_castps_si256(_mm256_shuffle_ps(c, d, _MM_SHUFFLE(2, 0, 2, 0))),
                         _mm256_castps_si256(_mm256_shuffle_ps(c, d, _MM_SHUFFLE(3, 1, 3, 1)))};
    for (int i = 0; i < 2; i++) {
        pairs[i] = _mm256_inserti128_si256(top[i], _mm256_castsi256_si128(bottom[i]), 1);
        pairs[2 + i] = _mm256_permute2x128_si256(top[i], bottom[i], 0x31);
    }
}

AVX2 INLINE void store_two_rows(Plane out, int y, __m128i rows) {
    _mm_storel_epi64((void *)plane_row(out, y), rows);
    _mm_storeh_pi((void *)plane_row(out, y + 1), _mm_castsi128_ps(rows));
}

AVX2 INLINE void store_columns(const __m256i columns[HALF], Plane out) {
    const __m256i transpose =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
    __m256i left = _mm256_shuffle_epi8(_mm256_packus_epi16(columns[0], columns[1]), transpose);
    __m256i right = _mm256_shuffle_epi8(_mm256_packus_epi16(columns[2], columns[3]), transpose);
    __m256i rows_0145 = _mm256_unpacklo_epi32(left, right), rows_2367 = _mm256_unpackhi_epi32(left, right);
    store_two_rows(out, 0, _mm256_castsi256_si128(rows_0145));
    store_two_rows(out, 2, _mm256_castsi256_si128(rows_2367));
    store_two_rows(out, 4, _mm256_extracti128_si256(rows_0145, 1));
    store_two_rows(out, 6, _mm256_extracti128_si256(rows_2367, 1));
}

/* Each eight blocks fetch the eight rows that they will write. */
INLINE void prefetch_rows(const BlockSeries *series, int block) {
    int last_of_eight = min_int(block | (BLOCK_SIDE - 1), series->count - 1);
    __builtin_prefetch(plane_row(series->out, block % BLOCK_SIDE) + last_of_eight * series->out_step, 1);
}

/* One loop for each pass: their shorter chains of dependent operations overlap better from block to block. */
AVX2 static void transform_blocks_avx2(const BlockSeries *shared) {
    const BlockSeries series = *shared; /* a copy, which the stores of pixels cannot alias */
    __m256i halfway[MAX_SERIES_BLOCKS][HALF], pairs[HALF], packed[HALF];
    for (int block = 0; block < series.count; block++) {
        const int16_t *coefficients = series.coefficients + block * series.coefficient_step;
        for (int i = 0; i < HALF; i++)
            pairs[i] = _mm256_mullo_epi16(load_32(coefficients + 2 * BLOCK_SIDE * i),
                                          load_32(series.quantizers + 2 * BLOCK_SIDE * i));
        prefetch_rows(&series, block);
        transform_pairs(pairs, COLUMN_BIAS, COLUMN_SHIFT, packed);
        transpose_pairs(packed, halfway[block]);
    }
    for (int block = 0; block < series.count; block++) {
        transform_pairs(halfway[block], ROW_BIAS, ROW_SHIFT, packed);
        store_columns(packed, plane_at(series.out, block * series.out_step, 0));
    }
}

AVX2 static bool is_within_bound_avx2(const int16_t *dequantized) {
    __m256i pairs[HALF], packed[HALF], seen = _mm256_setzero_si256();
    for (int i = 0; i < HALF; i++)
        pairs[i] = load_32(dequantized + 2 * BLOCK_SIDE * i);
    transform_pairs(pairs, COLUMN_BIAS, COLUMN_SHIFT, packed);
    transpose_pairs(packed, pairs);
    transform_pairs(pairs, ROW_BIAS, ROW_SHIFT, packed);
    for (int i = 0; i < HALF; i++)
        seen |= _mm256_sub_epi16(packed[i], _mm256_set1_epi16(LOWEST_LEVEL));
    return _mm256_testz_si256(seen, _mm256_set1_epi16(-LEVELS));
}
