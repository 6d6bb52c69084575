/* The AVX-512 part of resize.c, for up to four taps. It has the arithmetic and the plan of
 * resize_bytes_avx2.h, and touches no byte beyond those that AVX2 does. */
#pragma once

#include "resize_avx2.h"

AVX512 static void blend_row_avx512(const int16_t *weights, int count, int width, Plane source,
                                    uint8_t *restrict out) {
    if (width < WIDE_BYTES || count > 2 * BYTE_PAIRS)
        blend_row_avx2(weights, count, width, source, out);
    else if (count <= 2)
        blend_few_rows_avx512(weights, count, 1, width, source, out);
    else
        blend_few_rows_avx512(weights, count, BYTE_PAIRS, width, source, out);
}

AVX512 INLINE __m512i load_first(int count, const uint8_t *from) {
    CHECK_READABLE(from, count);
    return _mm512_maskz_loadu_epi8(_bzhi_u64(UINT64_MAX, count), from);
}

/* For each pair of taps, one load and one permutation serve all four octets. */
AVX512 INLINE void permute_bytes(const ByteGroup *restrict group, int pairs, int rows, Plane source,
                                 Plane out) {
    const int32_t *starts = group->octet_starts;
    int start = min_int(starts[0], starts[3]), span = group_span(group);
    __m256i offsets[2];
    for (int v = 0; v < 2; v++)
        offsets[v] = _mm256_set_m128i(_mm_set1_epi8(starts[v + 2] - start), _mm_set1_epi8(starts[v] - start));
    __m512i places = _mm512_add_epi8(load_64(group->shuffles), join_halves(offsets[0], offsets[1]));
    ByteWeights_avx512 weights[BYTE_PAIRS];
    for (int pair = 0; pair < pairs; pair++)
        weights[pair] = (ByteWeights_avx512){
            join_halves(load_32(group->coarse[0][pair]), load_32(group->coarse[1][pair])),
            join_halves(load_32(group->fine[0][pair]), load_32(group->fine[1][pair]))};
    for (int y = 0; y < rows; y++) {
        __m512i pixels[BYTE_PAIRS];
        for (int pair = 0; pair < pairs; pair++)
            pixels[pair] =
                _mm512_permutexvar_epi8(places, load_first(span, plane_row(source, y) + start + 2 * pair));
        __m512i levels = blend_bytes_avx512(pairs, pixels, weights);
        store_32(plane_row(out, y) + group->first_output,
                 _mm256_packus_epi16(_mm512_castsi512_si256(levels), _mm512_extracti64x4_epi64(levels, 1)));
    }
}

AVX512 static void resize_rows_avx512(const ColumnPlan *plan, int rows, Plane source, Plane out) {
    if (!plan->byte_groups) {
        resize_rows_avx2(plan, rows, source, out);
        return;
    }
    for (int i = 0; i < divide_up(plan->taps->outputs, BYTE_GROUP_OUTPUTS); i++) {
        if (plan->taps->most_taps <= 2)
            permute_bytes(&plan->byte_groups[i], 1, rows, source, out);
        else
            permute_bytes(&plan->byte_groups[i], BYTE_PAIRS, rows, source, out);
    }
}
