#include "reduced.h"

enum {
    MEAN_BITS = 13,
    MEAN_SHIFT = MEAN_BITS + 3,
    MEAN_BIAS = (128 << MEAN_SHIFT) + (1 << (MEAN_SHIFT - 1)),
    /* The mean of each odd frequency over the first half of a block. Over the second half it is negated, and
     * of the even frequencies only the DC has one. */
    MEAN_0 = 1 << MEAN_BITS,
    MEAN_1 = 7423,
    MEAN_3 = -2606,
    MEAN_5 = 1742,
    MEAN_7 = -1477,
    /* Where a block holds the odd frequencies across, and the pairs of odd frequencies down. */
    ODD_ACROSS = BLOCK_SIDE,
    DOWN_1_3 = 4 * BLOCK_SIDE,
    DOWN_5_7 = 6 * BLOCK_SIDE,
};

#define PAIR(across, first, second) (across) * (first) / MEAN_0, (across) * (second) / MEAN_0
#define ODD_PAIRS(first, second)                                                                             \
    PAIR(MEAN_1, first, second), PAIR(MEAN_3, first, second), PAIR(MEAN_5, first, second),                   \
        PAIR(MEAN_7, first, second)

/* The weight of each coefficient in the mean of the top left quarter. No 16-bit input can overflow the sum.
 */
static const int16_t WEIGHTS[BLOCK_SIZE] = {
    MEAN_0,
    [ODD_ACROSS] = ODD_PAIRS(MEAN_0, 0),
    [DOWN_1_3] = PAIR(MEAN_0, MEAN_1, MEAN_3),
    [DOWN_1_3 + ODD_ACROSS] = ODD_PAIRS(MEAN_1, MEAN_3),
    [DOWN_5_7] = PAIR(MEAN_0, MEAN_5, MEAN_7),
    [DOWN_5_7 + ODD_ACROSS] = ODD_PAIRS(MEAN_5, MEAN_7),
};

INLINE int32_t weigh(const int16_t *coefficients, const int16_t *quantizers, int first, int count) {
    int32_t sum = 0;
    KEEP_LOOP
    for (int k = first; k < first + count; k++)
        sum += (int16_t)(coefficients[k] * quantizers[k]) * WEIGHTS[k];
    return sum;
}

INLINE int32_t weigh_one(const int16_t *coefficients, const int16_t *quantizers, int place) {
    return (int16_t)(coefficients[place] * quantizers[place]) * WEIGHTS[place];
}

/* Up to two samples each way, straight from the few coefficients that they depend on. */
INLINE void average_coefficients(const BlockSeries *shared, int width, int height) {
    const BlockSeries series = *shared; /* a copy, which the stores of pixels cannot alias */
    for (int i = 0; i < series.count; i++) {
        const int16_t *block = series.coefficients + i * series.coefficient_step, *steps = series.quantizers;
        int32_t flat = MEAN_BIAS + weigh_one(block, steps, 0), across = 0, down = 0, diagonal = 0;
        if (width == 2)
            across = weigh(block, steps, ODD_ACROSS, BLOCK_SIDE);
        if (height == 2)
            down = weigh_one(block, steps, DOWN_1_3) + weigh_one(block, steps, DOWN_1_3 + 1) +
                   weigh_one(block, steps, DOWN_5_7) + weigh_one(block, steps, DOWN_5_7 + 1);
        if (width == 2 && height == 2)
            diagonal = weigh(block, steps, DOWN_1_3 + ODD_ACROSS, BLOCK_SIDE) +
                       weigh(block, steps, DOWN_5_7 + ODD_ACROSS, BLOCK_SIDE);
        for (int y = 0; y < height; y++) {
            int32_t level = y ? flat - down : flat + down, slope = y ? across - diagonal : across + diagonal;
            uint8_t *out = plane_row(series.out, y) + i * series.out_step;
            for (int x = 0; x < width; x++)
                out[x] = clamp_int((x ? level - slope : level + slope) >> MEAN_SHIFT, 0, UINT8_MAX);
        }
    }
}

/* The chroma of most photos at 1/8, and their luma at 1/4. */
static void average_quarters_portable(const BlockSeries *series) {
    average_coefficients(series, 2, 2);
}

#if HAVE_AVX2
/* Of two rows: four sums of even frequencies across, then four of odd ones. */
AVX2 INLINE __m256i weigh_rows(const int16_t *coefficients, const int16_t *quantizers, int first) {
    __m256i dequantized = _mm256_mullo_epi16(load_32(coefficients + first), load_32(quantizers + first));
    return _mm256_madd_epi16(dequantized, load_32(WEIGHTS + first));
}

AVX2 static void average_quarters_avx2(const BlockSeries *shared) {
    const BlockSeries series = *shared;
    for (int i = 0; i < series.count; i++) {
        const int16_t *block = series.coefficients + i * series.coefficient_step, *steps = series.quantizers;
        __m256i even = weigh_rows(block, steps, 0);
        __m256i odd =
            _mm256_add_epi32(weigh_rows(block, steps, DOWN_1_3), weigh_rows(block, steps, DOWN_5_7));
        __m256i pairs = _mm256_hadd_epi32(_mm256_add_epi32(even, odd), _mm256_sub_epi32(even, odd));
        /* Each half has the sum of the upper row twice, then that of the lower: levels, then slopes. */
        __m256i sums = _mm256_add_epi32(pairs, _mm256_shuffle_epi32(pairs, _MM_SHUFFLE(2, 3, 0, 1)));
        __m128i levels = _mm_add_epi32(_mm256_castsi256_si128(sums), _mm_set1_epi32(MEAN_BIAS));
        __m128i slopes = _mm_sign_epi32(_mm256_extracti128_si256(sums, 1), _mm_setr_epi32(1, -1, 1, -1));
        __m128i means = _mm_srai_epi32(_mm_add_epi32(levels, slopes), MEAN_SHIFT);
        means = _mm_packs_epi32(means, means);
        uint32_t bytes = _mm_cvtsi128_si32(_mm_packus_epi16(means, means));
        for (int y = 0; y < 2; y++, bytes >>= 16)
            memcpy(plane_row(series.out, y) + i * series.out_step, &bytes, 2);
    }
}
#endif

/* More samples depend on nearly every coefficient, so these are the means of the whole transform's. */
INLINE void average_samples(Simd simd, const BlockSeries *shared, int width, int height) {
    const BlockSeries series = *shared;
    enum { STRIDE = MAX_SERIES_BLOCKS * BLOCK_SIDE };
    _Alignas(VECTOR_BYTES) uint8_t samples[BLOCK_SIDE][STRIDE], means[STRIDE];
    BlockSeries whole = series;
    whole.out = (Plane){(uint8_t *)samples, STRIDE};
    whole.out_step = BLOCK_SIDE;
    transform_blocks(simd, &whole);
    const int across = BLOCK_SIDE / width, down = BLOCK_SIDE / height;
    for (int y = 0; y < height; y++) {
        for (int x = 0; x < series.count * width; x++) {
            uint16_t sum = across * down / 2 - y % 2; /* ties go up and down in turn */
            for (int row = y * down; row < (y + 1) * down; row++)
                for (int column = 0; column < across; column++)
                    sum += samples[row][x * across + column];
            means[x] = sum / (across * down);
        }
        for (int i = 0; i < series.count; i++)
            memcpy(plane_row(series.out, y) + i * series.out_step, means + i * width, width);
    }
}

/* Constant sizes let the compiler unroll each and make vectors of it. */
void transform_to_size(Simd simd, const BlockSeries *series, int width, int height) {
    if (width == BLOCK_SIDE && height == BLOCK_SIDE)
        transform_blocks(simd, series);
    else if (width == 1 && height == 1)
        average_coefficients(series, 1, 1);
    else if (width == 2 && height == 2)
        CHOOSE(simd, average_quarters)(series);
    else if (width == 4 && height == 4)
        average_samples(simd, series, 4, 4);
    else if (width == 2 && height == 1)
        average_coefficients(series, 2, 1);
    else if (width == 1 && height == 2)
        average_coefficients(series, 1, 2);
    else if (width == 4 && height == 2)
        average_samples(simd, series, 4, 2);
    else if (width == 2 && height == 4)
        average_samples(simd, series, 2, 4);
    else if (width == 8 && height == 4)
        average_samples(simd, series, 8, 4);
    else
        average_samples(simd, series, 4, 8);
}
