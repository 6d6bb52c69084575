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
    /* Of the samples within the bound. */
    LOWEST_LEVEL = LEVEL_SHIFT - 512,
    LEVELS = 1024,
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

/* Both passes, which leave the samples transposed. They overwrite `in`. */
INLINE void transform_both_ways(int16_t in[BLOCK_SIDE][BLOCK_SIDE], int16_t result[BLOCK_SIDE][BLOCK_SIDE]) {
    transform_columns(in, COLUMN_BIAS, COLUMN_SHIFT, result);
    transpose(result, in);
    transform_columns(in, ROW_BIAS, ROW_SHIFT, result);
}

static bool is_within_bound_portable(const int16_t *dequantized) {
    int16_t in[BLOCK_SIDE][BLOCK_SIDE], result[BLOCK_SIDE][BLOCK_SIDE];
    for (int y = 0; y < BLOCK_SIDE; y++)
        for (int x = 0; x < BLOCK_SIDE; x++)
            in[y][x] = dequantized[y / 2 * 2 * BLOCK_SIDE + 2 * x + y % 2];
    transform_both_ways(in, result);
    uint16_t seen = 0;
    for (int y = 0; y < BLOCK_SIDE; y++)
        for (int x = 0; x < BLOCK_SIDE; x++)
            seen |= result[y][x] - LOWEST_LEVEL;
    return seen < LEVELS;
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
    transform_both_ways(in, result);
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
#include "idct_avx2.h"
#include "idct_avx512.h"
#elif HAVE_NEON
#include "idct_neon.h"
#endif

bool is_within_bound(Simd simd, const int16_t dequantized[BLOCK_SIZE]) {
    return CHOOSE_VECTOR(simd, is_within_bound)(dequantized);
}

void transform_blocks(Simd simd, const BlockSeries *series) {
    OR_AVX512(CHOOSE_VECTOR, simd, transform_blocks)(series);
}
