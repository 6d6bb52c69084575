/* The AVX-512 part of idct.c. Both halves of a vector hold the same eight pairs of frequencies, and weigh
 * them for neighbouring samples. */
#pragma once

/* The inverse of COEFFICIENT_PLACES. */
static const uint16_t ZIGZAG_POSITIONS[HALF][2 * BLOCK_SIDE] = {
    {0, 10, 14, 39, 5, 23, 27, 52, 1, 19, 6, 32, 15, 45, 28, 54},
    {3, 21, 25, 50, 12, 37, 41, 59, 8, 34, 17, 47, 30, 56, 43, 61},
    {2, 9, 16, 31, 7, 18, 29, 44, 4, 11, 13, 24, 26, 40, 42, 53},
    {20, 35, 46, 57, 33, 48, 55, 62, 22, 36, 38, 49, 51, 58, 60, 63},
};

AVX512 INLINE __m512i add_weighed(__m512i sums, const __m512i pairs[HALF], int sample, int pair) {
    const int16_t *lower = COSINES[sample] + 2 * pair, *upper = COSINES[sample + 1] + 2 * pair;
    return _mm512_dpwssd_epi32(sums, pairs[pair],
                               join_halves(weight_pair(lower[0], lower[1]), weight_pair(upper[0], upper[1])));
}

/* Eight transforms side by side. Each quarter of packed[i] has four values of a sample n, then four of 7 - n.
 * In the lower half n is 2i, and in the upper one 2i + 1. */
AVX512 INLINE void transform_wide(const __m512i pairs[HALF], int bias, int shift, __m512i packed[2]) {
    for (int i = 0; i < 2; i++) {
        __m512i even = add_weighed(add_weighed(_mm512_set1_epi32(bias), pairs, 2 * i, 0), pairs, 2 * i, 1);
        __m512i odd = add_weighed(add_weighed(_mm512_setzero_si512(), pairs, 2 * i, 2), pairs, 2 * i, 3);
        packed[i] = _mm512_packs_epi32(_mm512_srai_epi32(_mm512_add_epi32(even, odd), shift),
                                       _mm512_srai_epi32(_mm512_sub_epi32(even, odd), shift));
    }
}

/* One pair of frequencies from each of the column pass's eight rows, in both halves. The places follow from
 * `transform_wide`, in units of a pair: a row's even frequencies are a quarter before its odd ones. */
AVX512 INLINE __m512i gather_pair(const __m512i rows[2], int pair) {
    const __m512i row_starts = _mm512_broadcast_i64x4(_mm256_setr_epi32(0, 8, 16, 24, 26, 18, 10, 2));
    __m512i places = _mm512_add_epi32(row_starts, _mm512_set1_epi32(pair / 2 * 4 + pair % 2));
    return _mm512_permutex2var_epi32(rows[0], places, rows[1]);
}

/* After packing, a column's upper four pixels are a quarter before its lower four. */
AVX512 INLINE void store_wide_columns(const __m512i columns[2], Plane out) {
    const __m512i column_starts = _mm512_broadcastq_epi64(_mm_setr_epi8(0, 32, 8, 40, 44, 12, 36, 4, //
                                                                        0, 0, 0, 0, 0, 0, 0, 0));
    const int64_t each_byte = 0x0101010101010101;
    const __m512i row_offsets = _mm512_setr_epi64(0, 1, 2, 3, 16, 17, 18, 19) * each_byte;
    __m512i rows = _mm512_permutexvar_epi8(_mm512_add_epi8(column_starts, row_offsets),
                                           _mm512_packus_epi16(columns[0], columns[1]));
    store_two_rows(out, 0, _mm512_castsi512_si128(rows));
    store_two_rows(out, 2, _mm512_extracti32x4_epi32(rows, 1));
    store_two_rows(out, 4, _mm512_extracti32x4_epi32(rows, 2));
    store_two_rows(out, 6, _mm512_extracti32x4_epi32(rows, 3));
}

/* A loop for each pass, as with AVX2. */
AVX512 static void transform_blocks_avx512(const BlockSeries *shared) {
    const BlockSeries series = *shared;
    __m512i halfway[MAX_SERIES_BLOCKS][2], positions[HALF], pairs[HALF], packed[2];
    for (int i = 0; i < HALF; i++)
        positions[i] = _mm512_broadcast_i64x4(load_32(ZIGZAG_POSITIONS[i]));
    for (int block = 0; block < series.count; block++) {
        const int16_t *coefficients = series.coefficients + block * series.coefficient_step;
        __m512i early = _mm512_mullo_epi16(load_64(coefficients), load_64(series.quantizers));
        __m512i late = _mm512_mullo_epi16(load_64(coefficients + BLOCK_SIZE / 2),
                                          load_64(series.quantizers + BLOCK_SIZE / 2));
        for (int i = 0; i < HALF; i++)
            pairs[i] = _mm512_permutex2var_epi16(early, positions[i], late);
        prefetch_rows(&series, block);
        transform_wide(pairs, COLUMN_BIAS, COLUMN_SHIFT, halfway[block]);
    }
    for (int block = 0; block < series.count; block++) {
        for (int i = 0; i < HALF; i++)
            pairs[i] = gather_pair(halfway[block], i);
        transform_wide(pairs, ROW_BIAS, ROW_SHIFT, packed);
        store_wide_columns(packed, plane_at(series.out, block * series.out_step, 0));
    }
}
