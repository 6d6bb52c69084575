#include "resize.h"

static void blend_row_portable(const int16_t *weights, int count, int width, Plane source,
                               uint8_t *restrict out) {
    enum { PIECE = 512 };
    int32_t sums[PIECE];
    for (int x = 0; x < width; x += PIECE) {
        int length = round_up(min_int(PIECE, width - x), VECTOR_BYTES);
        for (int i = 0; i < length; i++)
            sums[i] = WEIGHT_HALF + weights[0] * (source.pixels + x)[i];
        for (int tap = 1; tap < count; tap++) {
            const uint8_t *pixels = plane_row(source, tap) + x;
            for (int i = 0; i < length; i++)
                sums[i] += weights[tap] * pixels[i];
        }
        for (int i = 0; i < length; i++)
            (out + x)[i] = sums[i] >> WEIGHT_BITS;
    }
}

INLINE void blend_column(const int16_t *restrict weights, int count, int rows, Plane source, Plane out) {
    for (int y = 0; y < rows; y++) {
        int32_t sum = WEIGHT_HALF;
        for (int tap = 0; tap < count; tap++)
            sum += weights[tap] * plane_row(source, y)[tap];
        *plane_row(out, y) = sum >> WEIGHT_BITS;
    }
}

/* A constant count lets the compiler unroll the taps, and keep their weights in registers. */
static void resize_rows_portable(const ColumnPlan *plan, int rows, Plane source, Plane out) {
    const Taps *taps = plan->taps;
    for (int x = 0; x < taps->outputs; x++) {
        const int16_t *weights = output_weights(taps, x);
        Plane from = plane_at(source, taps->firsts[x], 0), to = plane_at(out, x, 0);
        if (taps->counts[x] == 2)
            blend_column(weights, 2, rows, from, to);
        else if (taps->counts[x] == 3)
            blend_column(weights, 3, rows, from, to);
        else if (taps->counts[x] == 4)
            blend_column(weights, 4, rows, from, to);
        else
            blend_column(weights, taps->counts[x], rows, from, to);
    }
}

#if HAVE_AVX2
AVX2 INLINE __m256i round_and_pack(__m256i low, __m256i high) {
    /* Half of the shift on each side of the pack: the second one, a multiplication, also rounds. */
    enum { KEPT_BITS = 7 };
    __m256i packed = _mm256_packs_epi32(_mm256_srai_epi32(low, WEIGHT_BITS - KEPT_BITS),
                                        _mm256_srai_epi32(high, WEIGHT_BITS - KEPT_BITS));
    return _mm256_mulhrs_epi16(packed, _mm256_set1_epi16(1 << (15 - KEPT_BITS)));
}

AVX2 INLINE void blend_taps(const int16_t *restrict weights, int count, int width, Plane source,
                            uint8_t *restrict out) {
    const __m256i zero = _mm256_setzero_si256();
    for (int x = 0; x < width; x += VECTOR_BYTES) {
        __m256i sums[4] = {zero, zero, zero, zero};
        for (int tap = 0; tap < count; tap += 2) {
            __m256i pair = _mm256_broadcastd_epi32(_mm_loadu_si32(weights + tap));
            __m256i upper = load_32(plane_row(source, tap) + x);
            __m256i lower = tap + 1 < count ? load_32(plane_row(source, tap + 1) + x) : zero;
            __m256i halves[2] = {_mm256_unpacklo_epi8(upper, lower), _mm256_unpackhi_epi8(upper, lower)};
            for (int i = 0; i < 2; i++) {
                sums[2 * i] = _mm256_add_epi32(
                    sums[2 * i], _mm256_madd_epi16(_mm256_unpacklo_epi8(halves[i], zero), pair));
                sums[2 * i + 1] = _mm256_add_epi32(
                    sums[2 * i + 1], _mm256_madd_epi16(_mm256_unpackhi_epi8(halves[i], zero), pair));
            }
        }
        store_32(out + x,
                 _mm256_packus_epi16(round_and_pack(sums[0], sums[1]), round_and_pack(sums[2], sums[3])));
    }
}

AVX2 static void blend_row_avx2(const int16_t *weights, int count, int width, Plane source,
                                uint8_t *restrict out) {
    if (count == 2)
        blend_taps(weights, 2, width, source, out);
    else if (count == 3)
        blend_taps(weights, 3, width, source, out);
    else if (count == 4)
        blend_taps(weights, 4, width, source, out);
    else
        blend_taps(weights, count, width, source, out);
}

enum {
    QUAD = 4,              /* outputs whose pixels one 16-byte shuffle gathers */
    GROUP_OUTPUTS = 16,    /* outputs that are made together */
    MAX_PAIRS = 5,         /* of taps */
    SHUFFLE_ZERO = 0x8000, /* in a 16-bit shuffle control: clear the upper byte */
};

/* Vector v holds quads v and v + 2, so that packing the two puts the outputs in order. */
typedef struct ColumnGroup {
    _Alignas(VECTOR_BYTES) uint16_t shuffles[2][2 * QUAD][2];
    int16_t weights[MAX_PAIRS][2][2 * QUAD][2];
    int32_t quad_starts[GROUP_OUTPUTS / QUAD];
    int32_t first_output;
} ColumnGroup;

/* False if the pixels of `span` outputs, one quad or two, are too far apart to come from one load. */
static bool plan_group(const Taps *taps, int first_output, int span, ColumnGroup *group) {
    group->first_output = first_output;
    for (int quad = 0; quad < GROUP_OUTPUTS / QUAD; quad++) {
        int output = first_output + quad * QUAD;
        const int32_t *firsts = taps->firsts + first_output + (quad * QUAD & -span);
        int start = group->quad_starts[quad] = min_int(firsts[0], firsts[span - 1]);
        for (int i = quad / 2 * QUAD, end = i + QUAD; i < end; i++, output++) {
            int offset = taps->firsts[output] - start;
            if (offset + 1 >= (int)sizeof(__m128i))
                return false;
            group->shuffles[quad % 2][i][0] = SHUFFLE_ZERO | offset;
            group->shuffles[quad % 2][i][1] = SHUFFLE_ZERO | (offset + 1);
            for (int pair = 0; 2 * pair < taps->most_taps; pair++)
                memcpy(group->weights[pair][quad % 2][i], output_weights(taps, output) + 2 * pair,
                       2 * sizeof(int16_t));
        }
    }
    return true;
}

/* Up to a reduction by two, neighbouring quads share their loads. */
INLINE bool shares_loads(int pairs) {
    return pairs <= 2;
}

AVX2 INLINE __m256i shuffle_row(const ColumnGroup *group, int pairs, const uint8_t *row) {
    __m256i sums[2] = {_mm256_setzero_si256(), _mm256_setzero_si256()};
    for (int pair = 0; pair < pairs; pair++) {
        for (int v = 0; v < 2; v++) {
            const int32_t *starts = group->quad_starts + (shares_loads(pairs) ? 0 : v);
            __m256i pixels =
                _mm256_set_m128i(load_16(row + starts[2] + 2 * pair), load_16(row + starts[0] + 2 * pair));
            pixels = _mm256_shuffle_epi8(pixels, load_32(group->shuffles[v]));
            sums[v] = _mm256_add_epi32(sums[v], _mm256_madd_epi16(pixels, load_32(group->weights[pair][v])));
        }
    }
    return round_and_pack(sums[0], sums[1]);
}

/* Two rows go together; an odd last one goes with itself. */
AVX2 INLINE void shuffle_rows(const ColumnGroup *restrict group, int pairs, int rows, Plane source,
                              Plane out) {
    out = plane_at(out, group->first_output, 0);
    for (int y = 0; y < rows; y += 2) {
        int next_y = min_int(y + 1, rows - 1);
        __m256i bytes = _mm256_packus_epi16(shuffle_row(group, pairs, plane_row(source, y)),
                                            shuffle_row(group, pairs, plane_row(source, next_y)));
        bytes = _mm256_permute4x64_epi64(bytes, _MM_SHUFFLE(3, 1, 2, 0));
        store_16(plane_row(out, y), _mm256_castsi256_si128(bytes));
        store_16(plane_row(out, next_y), _mm256_extracti128_si256(bytes, 1));
    }
}

/* For steep reductions, where one output has enough taps to fill vectors by itself. Two rows go together. */
AVX2 static void sum_long_taps(const Taps *taps, int rows, Plane source, Plane out) {
    for (int y = 0; y < rows; y += 2) {
        int next_y = min_int(y + 1, rows - 1);
        for (int x = 0; x < taps->outputs; x++) {
            const uint8_t *upper = plane_row(source, y) + taps->firsts[x],
                          *lower = plane_row(source, next_y) + taps->firsts[x];
            __m256i sums = _mm256_setzero_si256();
            for (int tap = 0; tap < taps->counts[x]; tap += WEIGHT_GROUP) {
                __m128i pixels = _mm_unpacklo_epi64(_mm_loadu_si64(upper + tap), _mm_loadu_si64(lower + tap));
                __m256i weights = _mm256_broadcastsi128_si256(load_16(output_weights(taps, x) + tap));
                sums = _mm256_add_epi32(sums, _mm256_madd_epi16(_mm256_cvtepu8_epi16(pixels), weights));
            }
            __m128i halves = _mm_hadd_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
            __m128i totals = _mm_hadd_epi32(halves, halves);
            plane_row(out, y)[x] = (_mm_extract_epi32(totals, 0) + WEIGHT_HALF) >> WEIGHT_BITS;
            plane_row(out, next_y)[x] = (_mm_extract_epi32(totals, 1) + WEIGHT_HALF) >> WEIGHT_BITS;
        }
    }
}

AVX2 static void resize_rows_avx2(const ColumnPlan *plan, int rows, Plane source, Plane out) {
    if (!plan->groups) {
        sum_long_taps(plan->taps, rows, source, out);
        return;
    }
    int pairs = divide_up(plan->taps->most_taps, 2);
    for (int i = 0; i < divide_up(plan->taps->outputs, GROUP_OUTPUTS); i++) {
        if (pairs == 1)
            shuffle_rows(&plan->groups[i], 1, rows, source, out);
        else if (pairs == 2)
            shuffle_rows(&plan->groups[i], 2, rows, source, out);
        else if (pairs == 3)
            shuffle_rows(&plan->groups[i], 3, rows, source, out);
        else
            shuffle_rows(&plan->groups[i], pairs, rows, source, out);
    }
}

bool plan_columns(bool avx2, const Taps *taps, Scratch *memory, ColumnPlan *plan) {
    *plan = (ColumnPlan){.taps = taps};
    if (!avx2 || taps->outputs < GROUP_OUTPUTS || taps->most_taps > 2 * MAX_PAIRS)
        return true;
    int count = divide_up(taps->outputs, GROUP_OUTPUTS);
    ColumnGroup *groups = reserve(memory, count * sizeof *groups);
    if (!groups)
        return false;
    int span = shares_loads(divide_up(taps->most_taps, 2)) ? 2 * QUAD : QUAD;
    /* The last group overlaps the one before it, and so stays inside the row. */
    for (int i = 0; i < count; i++)
        if (!plan_group(taps, min_int(i * GROUP_OUTPUTS, taps->outputs - GROUP_OUTPUTS), span, &groups[i]))
            return true;
    plan->groups = groups;
    return true;
}
#else
bool plan_columns(bool avx2, const Taps *taps, Scratch *memory, ColumnPlan *plan) {
    (void)avx2, (void)memory;
    *plan = (ColumnPlan){.taps = taps};
    return true;
}
#endif

void resize_vertically(bool avx2, const Taps *taps, int first_row, int rows, int width, Plane source,
                       Plane out) {
    for (int y = first_row; y < first_row + rows; y++) {
        Plane first_tap = plane_at(source, 0, taps->firsts[y]);
        CHOOSE(avx2, blend_row)
        (output_weights(taps, y), taps->counts[y], width, first_tap, plane_row(out, y - first_row));
    }
}

void resize_horizontally(bool avx2, const ColumnPlan *plan, int rows, Plane source, Plane out) {
    CHOOSE(avx2, resize_rows)(plan, rows, source, out);
}
