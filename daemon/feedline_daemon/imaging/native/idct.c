#include "idct.h"

const uint8_t COEFFICIENT_PLACES[BLOCK_SIZE] = {
    0,  8,  32, 16, 40, 4,  10, 36, 24, 33, 1,  41, 20, 42, 2,  12, 34, 26, 37, 9,  48, 17,
    56, 5,  43, 18, 44, 6,  14, 38, 28, 35, 11, 52, 25, 49, 57, 21, 58, 3,  45, 22, 46, 30,
    39, 13, 50, 27, 53, 59, 19, 60, 7,  47, 15, 54, 29, 51, 61, 23, 62, 31, 55, 63};

enum {
    LEVEL_SHIFT = 128,
    COSINE_BITS = 13,
    EXTRA_BITS = 2, /* of precision, kept between the passes */
    COLUMN_SHIFT = COSINE_BITS - EXTRA_BITS,
    ROW_SHIFT = COSINE_BITS + EXTRA_BITS + 3,
    COLUMN_BIAS = 1 << (COLUMN_SHIFT - 1),
    ROW_BIAS = (1 << (ROW_SHIFT - 1)) + (LEVEL_SHIFT << ROW_SHIFT),
    HALF = BLOCK_SIDE / 2,
};

/* The "islow" butterflies round nothing inside a pass, so they multiply out to this matrix: the weight of
 * each frequency (0 4 2 6 1 3 5 7) in samples 0 to 3. Samples 7 to 4 are the same with the odd frequencies
 * negated. */
static const int16_t COSINES[HALF][BLOCK_SIDE] = {
    {8192, 8192, 10703, 4433, 11363, 9633, 6437, 2260},
    {8192, -8192, 4433, -10704, 9633, -2259, -11362, -6436},
    {8192, -8192, -4433, 10704, 6437, -11362, 2261, 9633},
    {8192, 8192, -10703, -4433, 2260, -6436, 9633, -11363},
};

/* Transforms the columns of `in`. No 16-bit input can overflow the sums; the results saturate as vectors do.
 */
INLINE void transform_columns(int16_t in[BLOCK_SIDE][BLOCK_SIDE], int bias, int shift,
                              int16_t out[BLOCK_SIDE][BLOCK_SIDE]) {
    for (int n = 0; n < HALF; n++) {
        const int16_t *c = COSINES[n];
        KEEP_LOOP
        for (int x = 0; x < BLOCK_SIDE; x++) {
            int32_t even = bias + in[0][x] * c[0] + in[1][x] * c[1] + in[2][x] * c[2] + in[3][x] * c[3];
            int32_t odd = in[4][x] * c[4] + in[5][x] * c[5] + in[6][x] * c[6] + in[7][x] * c[7];
            out[n][x] = clamp_int((even + odd) >> shift, INT16_MIN, INT16_MAX);
            out[BLOCK_SIDE - 1 - n][x] = clamp_int((even - odd) >> shift, INT16_MIN, INT16_MAX);
        }
    }
}

INLINE void transpose(int16_t in[BLOCK_SIDE][BLOCK_SIDE], int16_t out[BLOCK_SIDE][BLOCK_SIDE]) {
    KEEP_LOOP
    for (int y = 0; y < BLOCK_SIDE; y++)
        for (int x = 0; x < BLOCK_SIDE; x++)
            out[y][x] = in[x][y];
}

static void transform_block_portable(const int16_t *coefficients, const int16_t *quantizers, Plane out) {
    int16_t in[BLOCK_SIDE][BLOCK_SIDE], result[BLOCK_SIDE][BLOCK_SIDE];
    for (int y = 0; y < BLOCK_SIDE; y += 2) {
        KEEP_LOOP
        for (int x = 0; x < BLOCK_SIDE; x++) {
            int place = y * BLOCK_SIDE + 2 * x;
            in[y][x] = (int16_t)(coefficients[place] * quantizers[place]);
            in[y + 1][x] = (int16_t)(coefficients[place + 1] * quantizers[place + 1]);
        }
    }
    transform_columns(in, COLUMN_BIAS, COLUMN_SHIFT, result);
    transpose(result, in);
    transform_columns(in, ROW_BIAS, ROW_SHIFT, result);
    transpose(result, in);
    int16_t levels[BLOCK_SIZE];
    uint8_t pixels[BLOCK_SIZE];
    memcpy(levels, in, sizeof levels);
    for (int i = 0; i < BLOCK_SIZE; i++)
        pixels[i] = clamp_to_byte(levels[i]);
    for (int y = 0; y < BLOCK_SIDE; y++)
        memcpy(plane_row(out, y), pixels + y * BLOCK_SIDE, BLOCK_SIDE);
}

static void transform_blocks_portable(const BlockSeries *series) {
    for (int i = 0; i < series->count; i++)
        transform_block_portable(series->coefficients + i * series->coefficient_step, series->quantizers,
                                 plane_at(series->out, i * series->out_step, 0));
}

#if HAVE_AVX2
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

/* One loop for each pass: their shorter chains of dependent operations overlap better from block to block. */
AVX2 static void transform_blocks_avx2(const BlockSeries *shared) {
    const BlockSeries series = *shared; /* a copy, which the stores of pixels cannot alias */
    __m256i halfway[MAX_SERIES_BLOCKS][HALF], pairs[HALF], packed[HALF];
    for (int block = 0; block < series.count; block++) {
        const int16_t *coefficients = series.coefficients + block * series.coefficient_step;
        for (int i = 0; i < HALF; i++)
            pairs[i] = _mm256_mullo_epi16(load_32(coefficients + 2 * BLOCK_SIDE * i),
                                          load_32(series.quantizers + 2 * BLOCK_SIDE * i));
        transform_pairs(pairs, COLUMN_BIAS, COLUMN_SHIFT, packed);
        transpose_pairs(packed, halfway[block]);
    }
    for (int block = 0; block < series.count; block++) {
        transform_pairs(halfway[block], ROW_BIAS, ROW_SHIFT, packed);
        store_columns(packed, plane_at(series.out, block * series.out_step, 0));
    }
}
#endif

void transform_blocks(bool avx2, const BlockSeries *series) {
    CHOOSE(avx2, transform_blocks)(series);
}
