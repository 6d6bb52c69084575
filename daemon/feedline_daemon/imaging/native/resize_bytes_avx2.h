/* Both passes of resize.c for up to four taps, which is a reduction by two. Each weight is split into two
 * bytes, which AVX2 multiplies without first widening the pixels. The result is still exact. */
#pragma once

#include "resize.h"

enum { BYTE_PAIRS = 2, FINE_BITS = 7, FINE_ONE = 1 << FINE_BITS };

/* A pair of weights, each of which is fine - coarse * FINE_ONE: a byte holds -128 but not 128. */
typedef struct {
    uint16_t coarse, fine; /* two signed bytes each */
} BytePair;

INLINE uint16_t join_bytes(int first, int second) {
    return (uint8_t)first | (uint8_t)second << 8;
}

/* From -64 to 63. */
INLINE int fine_part(int weight) {
    return ((weight + FINE_ONE / 2) & (FINE_ONE - 1)) - FINE_ONE / 2;
}

/* The fine parts add up to `fine_sum`, and differ by at most 128. So their magnitudes add up to no more. */
INLINE BytePair split_pair(const int16_t weights[2], int fine_sum) {
    int middle = (fine_sum + 1) >> 1, first = middle + fine_part(weights[0] - middle),
        second = fine_sum - first;
    return (BytePair){
        .coarse = join_bytes((first - weights[0]) >> FINE_BITS, (second - weights[1]) >> FINE_BITS),
        .fine = join_bytes(first, second),
    };
}

/* The coarse parts add up to -128. The fine ones add up to 0, and their magnitudes to at most 256. So neither
 * sum of products passes 128 * 255, and both fit in 16 bits. */
INLINE void split_weights(const int16_t *weights, int pairs, BytePair split[BYTE_PAIRS]) {
    int fine_sum = pairs == 1 ? 0 : fine_part(weights[0] + weights[1]);
    for (int pair = 0; pair < pairs; pair++)
        split[pair] = split_pair(weights + 2 * pair, pair ? -fine_sum : fine_sum);
}

#define BY_WIDTH NARROW
#include "resize_bytes_x86.h"
#undef BY_WIDTH
#define BY_WIDTH WIDE
#include "resize_bytes_x86.h"
#undef BY_WIDTH

enum { OCTET = 8, BYTE_GROUP_OUTPUTS = 4 * OCTET };

/* Vector v holds octets v and v + 2, so that packing the two puts the outputs in order. */
typedef struct ByteGroup {
    _Alignas(VECTOR_BYTES) uint16_t shuffles[2][2 * OCTET];
    uint16_t coarse[2][BYTE_PAIRS][2 * OCTET], fine[2][BYTE_PAIRS][2 * OCTET];
    int32_t octet_starts[BYTE_GROUP_OUTPUTS / OCTET];
    int32_t first_output;
} ByteGroup;

/* The bytes that the loads of all four octets cover. */
INLINE int group_span(const ByteGroup *group) {
    return abs(group->octet_starts[3] - group->octet_starts[0]) + sizeof(__m128i);
}

/* False if the pixels of an octet are too far apart for one load, or those of the group for a wide one. */
AVX2 static bool plan_byte_group(const Taps *taps, int first_output, ByteGroup *group) {
    group->first_output = first_output;
    for (int octet = 0, output = first_output; octet < BYTE_GROUP_OUTPUTS / OCTET; octet++) {
        int left = taps->firsts[output], right = taps->firsts[output + OCTET - 1], v = octet % 2;
        if (abs(right - left) + 1 >= (int)sizeof(__m128i))
            return false;
        int start = group->octet_starts[octet] = min_int(left, right);
        for (int i = octet / 2 * OCTET, end = i + OCTET; i < end; i++, output++) {
            BytePair split[BYTE_PAIRS];
            split_weights(output_weights(taps, output), BYTE_PAIRS, split);
            int offset = taps->firsts[output] - start;
            group->shuffles[v][i] = join_bytes(offset, offset + 1);
            for (int pair = 0; pair < BYTE_PAIRS; pair++) {
                group->coarse[v][pair][i] = split[pair].coarse;
                group->fine[v][pair][i] = split[pair].fine;
            }
        }
    }
    return group_span(group) <= WIDE_BYTES;
}

AVX2 INLINE void shuffle_bytes(const ByteGroup *restrict group, int pairs, int rows, Plane source,
                               Plane out) {
    const int32_t *starts = group->octet_starts;
    ByteWeights_avx2 weights[2][BYTE_PAIRS];
    for (int v = 0; v < 2; v++)
        for (int pair = 0; pair < pairs; pair++)
            weights[v][pair] =
                (ByteWeights_avx2){load_32(group->coarse[v][pair]), load_32(group->fine[v][pair])};
    for (int y = 0; y < rows; y++) {
        __m256i levels[2], pixels[BYTE_PAIRS];
        for (int v = 0; v < 2; v++) {
            for (int pair = 0; pair < pairs; pair++) {
                const uint8_t *row = plane_row(source, y) + 2 * pair;
                __m256i loaded = _mm256_set_m128i(load_16(row + starts[v + 2]), load_16(row + starts[v]));
                pixels[pair] = _mm256_shuffle_epi8(loaded, load_32(group->shuffles[v]));
            }
            levels[v] = blend_bytes_avx2(pairs, pixels, weights[v]);
        }
        store_32(plane_row(out, y) + group->first_output, _mm256_packus_epi16(levels[0], levels[1]));
    }
}

AVX2 static void shuffle_byte_groups(const ColumnPlan *plan, int rows, Plane source, Plane out) {
    for (int i = 0; i < divide_up(plan->taps->outputs, BYTE_GROUP_OUTPUTS); i++) {
        if (plan->taps->most_taps <= 2)
            shuffle_bytes(&plan->byte_groups[i], 1, rows, source, out);
        else
            shuffle_bytes(&plan->byte_groups[i], BYTE_PAIRS, rows, source, out);
    }
}

/* Sets `byte_groups` if the taps suit them. False if memory runs out. */
static bool plan_byte_groups(const Taps *taps, Scratch *memory, ColumnPlan *plan) {
    if (taps->outputs < BYTE_GROUP_OUTPUTS || taps->most_taps > 2 * BYTE_PAIRS)
        return true;
    int count = divide_up(taps->outputs, BYTE_GROUP_OUTPUTS), last = taps->outputs - BYTE_GROUP_OUTPUTS;
    ByteGroup *groups = reserve(memory, count * sizeof *groups);
    if (!groups)
        return false;
    /* The last group overlaps the one before it, and so stays inside the row. */
    for (int i = 0; i < count; i++)
        if (!plan_byte_group(taps, min_int(i * BYTE_GROUP_OUTPUTS, last), &groups[i]))
            return true;
    plan->byte_groups = groups;
    return true;
}
