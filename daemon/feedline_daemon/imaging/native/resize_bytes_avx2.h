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

typedef struct {
    __m256i coarse, fine;
} ByteWeights;

/* Levels in 16 bits, from pairs of neighbouring pixels. */
AVX2 INLINE __m256i blend_bytes(int pairs, const __m256i pixels[], const ByteWeights weights[]) {
    __m256i coarse = _mm256_setzero_si256(), fine = _mm256_setzero_si256();
    for (int pair = 0; pair < pairs; pair++) {
        coarse = _mm256_add_epi16(coarse, _mm256_maddubs_epi16(pixels[pair], weights[pair].coarse));
        fine = _mm256_add_epi16(fine, _mm256_maddubs_epi16(pixels[pair], weights[pair].fine));
    }
    /* The multiplication shifts off the other bits, and rounds. */
    return _mm256_mulhrs_epi16(_mm256_sub_epi16(_mm256_srai_epi16(fine, FINE_BITS), coarse),
                               _mm256_set1_epi16(1 << (15 - (WEIGHT_BITS - FINE_BITS))));
}

/* A tap past the last has a weight of 0, and repeats its row. */
AVX2 INLINE void blend_few_rows(const int16_t *weights, int count, int pairs, int width, Plane source,
                                uint8_t *restrict out) {
    BytePair split[BYTE_PAIRS];
    ByteWeights vectors[BYTE_PAIRS];
    const uint8_t *upper[BYTE_PAIRS], *lower[BYTE_PAIRS];
    split_weights(weights, pairs, split);
    for (int pair = 0; pair < pairs; pair++) {
        vectors[pair] =
            (ByteWeights){_mm256_set1_epi16(split[pair].coarse), _mm256_set1_epi16(split[pair].fine)};
        upper[pair] = plane_row(source, 2 * pair);
        lower[pair] = plane_row(source, min_int(2 * pair + 1, count - 1));
    }
    for (ptrdiff_t x = 0; x < width; x += VECTOR_BYTES) {
        __m256i levels[2], pixels[BYTE_PAIRS];
        for (int half = 0; half < 2; half++) {
            for (int pair = 0; pair < pairs; pair++)
                pixels[pair] = interleave(load_32(upper[pair] + x), load_32(lower[pair] + x), half);
            levels[half] = blend_bytes(pairs, pixels, vectors);
        }
        store_32(out + x, _mm256_packus_epi16(levels[0], levels[1]));
    }
}

enum { OCTET = 8, BYTE_GROUP_OUTPUTS = 4 * OCTET };

/* Vector v holds octets v and v + 2, so that packing the two puts the outputs in order. */
typedef struct ByteGroup {
    _Alignas(VECTOR_BYTES) uint16_t shuffles[2][2 * OCTET];
    uint16_t coarse[2][BYTE_PAIRS][2 * OCTET], fine[2][BYTE_PAIRS][2 * OCTET];
    int32_t octet_starts[BYTE_GROUP_OUTPUTS / OCTET];
    int32_t first_output;
} ByteGroup;

/* False if the pixels of an octet are too far apart to come from one load. */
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
    return true;
}

AVX2 INLINE void shuffle_bytes(const ByteGroup *restrict group, int pairs, int rows, Plane source,
                               Plane out) {
    const int32_t *starts = group->octet_starts;
    ByteWeights weights[2][BYTE_PAIRS];
    for (int v = 0; v < 2; v++)
        for (int pair = 0; pair < pairs; pair++)
            weights[v][pair] = (ByteWeights){load_32(group->coarse[v][pair]), load_32(group->fine[v][pair])};
    for (int y = 0; y < rows; y++) {
        __m256i levels[2], pixels[BYTE_PAIRS];
        for (int v = 0; v < 2; v++) {
            for (int pair = 0; pair < pairs; pair++) {
                const uint8_t *row = plane_row(source, y) + 2 * pair;
                __m256i loaded = _mm256_set_m128i(load_16(row + starts[v + 2]), load_16(row + starts[v]));
                pixels[pair] = _mm256_shuffle_epi8(loaded, load_32(group->shuffles[v]));
            }
            levels[v] = blend_bytes(pairs, pixels, weights[v]);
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
