/* The AVX2 part of resize.c. Reductions by more than two, and short rows, keep their weights in 16 bits. */
#pragma once

#include "resize_bytes_avx2.h"

AVX2 static void blend_many_rows(const int16_t *restrict weights, int count, int width, Plane source,
                                 uint8_t *restrict out) {
    const __m256i zero = _mm256_setzero_si256();
    for (int x = 0; x < width; x += VECTOR_BYTES) {
        __m256i sums[4] = {zero, zero, zero, zero};
        for (int tap = 0; tap < count; tap += 2) {
            __m256i pair = _mm256_broadcastd_epi32(_mm_loadu_si32(weights + tap));
            __m256i upper = load_32(plane_row(source, tap) + x);
            __m256i lower = tap + 1 < count ? load_32(plane_row(source, tap + 1) + x) : zero;
            __m256i halves[2] = {interleave(upper, lower, 0), interleave(upper, lower, 1)};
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
    if (count <= 2)
        blend_few_rows_avx2(weights, count, 1, width, source, out);
    else if (count <= 2 * BYTE_PAIRS)
        blend_few_rows_avx2(weights, count, BYTE_PAIRS, width, source, out);
    else
        blend_many_rows(weights, count, width, source, out);
}

enum {
    QUAD = 4,              /* outputs whose pixels one 16-byte shuffle gathers */
    GROUP_OUTPUTS = 16,    /* outputs that are made together */
    MAX_PAIRS = 5,         /* of taps */
    SHUFFLE_ZERO = 0x8000, /* in a 16-bit shuffle control: clear the upper byte */
};

_Static_assert(2 * (MAX_PAIRS - 1) + sizeof(__m128i) - 1 <= ROW_OVERRUN,
               "a quad may start at the last pixel of a row, and loads for every pair");

/* Vector v holds quads v and v + 2, so that packing the two puts the outputs in order. */
typedef struct ColumnGroup {
    _Alignas(VECTOR_BYTES) uint16_t shuffles[2][2 * QUAD][2];
    int16_t weights[MAX_PAIRS][2][2 * QUAD][2];
    int32_t quad_starts[GROUP_OUTPUTS / QUAD];
    int32_t first_output;
} ColumnGroup;

/* False if the pixels of a quad are too far apart to come from one load. */
static bool plan_group(const Taps *taps, int first_output, ColumnGroup *group) {
    group->first_output = first_output;
    for (int quad = 0; quad < GROUP_OUTPUTS / QUAD; quad++) {
        int output = first_output + quad * QUAD;
        const int32_t *firsts = taps->firsts + output;
        int start = group->quad_starts[quad] = min_int(firsts[0], firsts[QUAD - 1]);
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

AVX2 INLINE __m256i shuffle_row(const ColumnGroup *group, int pairs, const uint8_t *row) {
    __m256i sums[2] = {_mm256_setzero_si256(), _mm256_setzero_si256()};
    for (int pair = 0; pair < pairs; pair++) {
        for (int v = 0; v < 2; v++) {
            const int32_t *starts = group->quad_starts + v;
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
    if (plan->byte_groups) {
        shuffle_byte_groups(plan, rows, source, out);
        return;
    }
    if (!plan->groups) {
        sum_long_taps(plan->taps, rows, source, out);
        return;
    }
    int pairs = divide_up(plan->taps->most_taps, 2);
    for (int i = 0; i < divide_up(plan->taps->outputs, GROUP_OUTPUTS); i++) {
        if (pairs == 2)
            shuffle_rows(&plan->groups[i], 2, rows, source, out);
        else if (pairs == 3)
            shuffle_rows(&plan->groups[i], 3, rows, source, out);
        else
            shuffle_rows(&plan->groups[i], pairs, rows, source, out);
    }
}

static bool plan_groups_avx2(const Taps *taps, Scratch *memory, ColumnPlan *plan) {
    if (!plan_byte_groups(taps, memory, plan))
        return false;
    if (plan->byte_groups || taps->outputs < GROUP_OUTPUTS || taps->most_taps > 2 * MAX_PAIRS)
        return true;
    int count = divide_up(taps->outputs, GROUP_OUTPUTS);
    ColumnGroup *groups = reserve(memory, count * sizeof *groups);
    if (!groups)
        return false;
    /* The last group overlaps the one before it, and so stays inside the row. */
    for (int i = 0; i < count; i++)
        if (!plan_group(taps, min_int(i * GROUP_OUTPUTS, taps->outputs - GROUP_OUTPUTS), &groups[i]))
            return true;
    plan->groups = groups;
    return true;
}
