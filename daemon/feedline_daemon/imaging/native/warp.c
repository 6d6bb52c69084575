/* A pixel is a weighted sum of the 4 x 4 around its source point, with weights from a table of phases. */
#include "warp.h"

enum {
    TAPS = 4,
    PHASE_BITS = 10,
    PHASES = 1 << PHASE_BITS,
    WEIGHT_BITS = 14,
    /* Pillow rounds down. This outweighs the rounding of the weights, so that a flat area keeps its level. */
    BIAS = 1 << (WEIGHT_BITS - 3),
};

/* A row's weight has one bit more, which its product with a column's weight drops again. */
typedef struct {
    int16_t across[PHASES][TAPS], down[PHASES][TAPS];
} Weights;

/* Along one axis: the first of the four pixels, and how far the point lies past the second. */
typedef struct {
    int first, phase;
} Place;

static void compute_weights(WarpFilter filter, Weights *weights) {
    for (int phase = 0; phase < PHASES; phase++) {
        double past = (double)phase / PHASES, before = 1 - past;
        /* Pillow's warps use the cubic with a = -1, which is not that of its resize. */
        double bend = filter == WARP_BICUBIC ? past * before : 0;
        double exact[TAPS] = {-bend * before, before + bend * before, past + bend * past, -bend * past};
        for (int tap = 0; tap < TAPS; tap++) {
            int fine = (int)((exact[tap] + 1) * (2 << WEIGHT_BITS) + 0.5) - (2 << WEIGHT_BITS);
            weights->across[phase][tap] = (fine + 1) >> 1;
            weights->down[phase][tap] = min_int(fine, INT16_MAX);
        }
    }
}

/* For a point that is not negative. A pixel's value lies at its middle. */
INLINE Place place_of(double point) {
    int64_t phases = (int64_t)(point * PHASES + (PHASES + 1) / 2.0);
    return (Place){(int)(phases >> PHASE_BITS) - 2, phases & (PHASES - 1)};
}

INLINE int16_t weight_of(const Weights *weights, Place x, Place y, int i, int j) {
    int product = weights->across[x.phase][i] * weights->down[y.phase][j];
    return (product + (1 << WEIGHT_BITS)) >> (WEIGHT_BITS + 1);
}

/* Past an edge, the outermost pixels repeat. */
INLINE const uint8_t *tap_of(PackedImage source, Place x, Place y, int i, int j) {
    return packed_row(source, clamp_int(y.first + j, 0, source.height - 1)) +
           RGB * clamp_int(x.first + i, 0, source.width - 1);
}

static void blend_anywhere(const Weights *weights, PackedImage source, Place x, Place y, uint8_t *out) {
    int sums[RGB] = {BIAS, BIAS, BIAS};
    for (int j = 0; j < TAPS; j++)
        for (int i = 0; i < TAPS; i++)
            for (int c = 0; c < RGB; c++)
                sums[c] += weight_of(weights, x, y, i, j) * tap_of(source, x, y, i, j)[c];
    for (int c = 0; c < RGB; c++)
        out[c] = clamp_to_byte(sums[c] >> WEIGHT_BITS);
}

/* For points a whole pixel apart, with one phase of 0: all have the same four weights, in a row or a column.
 */
INLINE void blend_run(const Weights *weights, PackedImage source, Place x, Place y, int count,
                      uint8_t *restrict out) {
    const uint8_t *taps[TAPS];
    int16_t line[TAPS];
    for (int tap = 0; tap < TAPS; tap++) {
        int i = x.phase ? tap : 1, j = x.phase ? 1 : tap;
        taps[tap] = tap_of(source, x, y, i, j);
        line[tap] = weight_of(weights, x, y, i, j);
    }
    for (int at = 0; at < RGB * count; at++) {
        int sum = BIAS;
        for (int tap = 0; tap < TAPS; tap++)
            sum += line[tap] * taps[tap][at];
        out[at] = clamp_to_byte(sum >> WEIGHT_BITS);
    }
}

typedef void Blend(const Weights *weights, PackedImage source, Place x, Place y, uint8_t *out);

/* Makes from 1 to `most` pixels from this point on, and says how many. */
INLINE int sample(Blend *blend, const Weights *weights, PackedImage source, Place x, Place y, int most,
                  uint8_t *out) {
    if (most > 1 && !(x.phase && y.phase) && x.first >= 0 && x.first + TAPS <= source.width) {
        int count = min_int(most, source.width - TAPS - x.first + 1);
        blend_run(weights, source, x, y, count, out);
        return count;
    }
    blend(weights, source, x, y, out);
    return 1;
}

INLINE void warp_with(Blend *blend, const Warp *given, PackedImage source, PackedImage out) {
    const Warp warp = *given; /* a copy, which no store to a pixel can change */
    bool rows_only_slide = warp.map[0] == 1 && warp.map[3] == 0;
    Weights weights;
    if (warp.filter != WARP_NEAREST)
        compute_weights(warp.filter, &weights);
    for (int row = 0; row < out.height; row++) {
        double left_x = warp.map[1] * (row + 0.5) + warp.map[2];
        double left_y = warp.map[4] * (row + 0.5) + warp.map[5];
        for (int column = 0, made; column < out.width; column += made) {
            double x = warp.map[0] * (column + 0.5) + left_x, y = warp.map[3] * (column + 0.5) + left_y;
            uint8_t *to = packed_row(out, row) + RGB * column;
            made = 1;
            if (!(x >= 0 && x < source.width && y >= 0 && y < source.height))
                memcpy(to, warp.fill, RGB);
            else if (warp.filter == WARP_NEAREST)
                memcpy(to, packed_row(source, (int)y) + RGB * (int)x, RGB);
            else
                made = sample(blend, &weights, source, place_of(x), place_of(y),
                              rows_only_slide ? out.width - column : 1, to);
        }
    }
}

static void warp_image_portable(const Warp *warp, PackedImage source, PackedImage out) {
    warp_with(blend_anywhere, warp, source, out);
}

#if HAVE_AVX2
/* The lower half of each vector has the two left columns, and the upper half the two right ones. */
AVX2 INLINE void blend_avx2(const Weights *weights, PackedImage source, Place x, Place y, uint8_t *out) {
    enum { LOADED_PIXELS = 6, ZERO = -1 };
    if (UNLIKELY(x.first < 0 || x.first > source.width - LOADED_PIXELS || y.first < 0 ||
                 y.first > source.height - TAPS)) {
        blend_anywhere(weights, source, x, y, out);
        return;
    }
    const __m256i pair_channels =
        _mm256_setr_epi16(0xFF00, 0xFF03, 0xFF01, 0xFF04, 0xFF02, 0xFF05, ZERO, ZERO, //
                          0xFF06, 0xFF09, 0xFF07, 0xFF0A, 0xFF08, 0xFF0B, ZERO, ZERO);
    __m256i across =
        _mm256_permutevar8x32_epi32(_mm256_castsi128_si256(_mm_loadu_si64(weights->across[x.phase])),
                                    _mm256_setr_epi32(0, 0, 0, 0, 1, 1, 1, 1));
    __m256i sums = _mm256_set1_epi32(BIAS / 2);
    for (int j = 0; j < TAPS; j++) {
        __m256i row = _mm256_broadcastsi128_si256(load_16(packed_row(source, y.first + j) + RGB * x.first));
        __m256i both = _mm256_mulhrs_epi16(across, _mm256_set1_epi16(weights->down[y.phase][j]));
        sums = _mm256_add_epi32(sums, _mm256_madd_epi16(_mm256_shuffle_epi8(row, pair_channels), both));
    }
    __m128i levels = _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
    levels = _mm_srai_epi32(levels, WEIGHT_BITS);
    levels = _mm_packs_epi32(levels, levels);
    int32_t pixel = _mm_cvtsi128_si32(_mm_packus_epi16(levels, levels));
    memcpy(out, &pixel, RGB);
}

AVX2 static void warp_image_avx2(const Warp *warp, PackedImage source, PackedImage out) {
    warp_with(blend_avx2, warp, source, out);
}
#endif

void warp_image(Simd simd, const Warp *warp, PackedImage source, PackedImage out) {
    CHOOSE(simd, warp_image)(warp, source, out);
}
