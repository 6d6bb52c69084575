/* The arithmetic of resize_bytes_avx2.h and its vertical pass, at either width: see x86.h. */
#define ByteWeights SUFFIX(ByteWeights)
#define blend_bytes SUFFIX(blend_bytes)
#define blend_few_rows SUFFIX(blend_few_rows)

typedef struct {
    Vector coarse, fine;
} ByteWeights;

/* Levels in 16 bits, from pairs of neighbouring pixels. */
X86 INLINE Vector blend_bytes(int pairs, const Vector pixels[], const ByteWeights weights[]) {
    Vector coarse = (Vector){0}, fine = (Vector){0};
    for (int pair = 0; pair < pairs; pair++) {
        coarse = MM(add_epi16)(coarse, MM(maddubs_epi16)(pixels[pair], weights[pair].coarse));
        fine = MM(add_epi16)(fine, MM(maddubs_epi16)(pixels[pair], weights[pair].fine));
    }
    /* The multiplication shifts off the other bits, and rounds. */
    return MM(mulhrs_epi16)(MM(sub_epi16)(MM(srai_epi16)(fine, FINE_BITS), coarse),
                            MM(set1_epi16)(1 << (15 - (WEIGHT_BITS - FINE_BITS))));
}

/* A tap past the last has a weight of 0, and repeats its row. */
X86 INLINE void blend_few_rows(const int16_t *weights, int count, int pairs, int width, Plane source,
                               uint8_t *restrict out) {
    BytePair split[BYTE_PAIRS];
    ByteWeights vectors[BYTE_PAIRS];
    const uint8_t *upper[BYTE_PAIRS], *lower[BYTE_PAIRS];
    split_weights(weights, pairs, split);
    for (int pair = 0; pair < pairs; pair++) {
        vectors[pair] = (ByteWeights){MM(set1_epi16)(split[pair].coarse), MM(set1_epi16)(split[pair].fine)};
        upper[pair] = plane_row(source, 2 * pair);
        lower[pair] = plane_row(source, min_int(2 * pair + 1, count - 1));
    }
    /* A row has room for a whole number of narrow vectors, so the last wide one may overlap another. */
    const ptrdiff_t step = sizeof(Vector), last = round_up(width, VECTOR_BYTES) - step;
    for (ptrdiff_t at = 0; at < width; at += step) {
        ptrdiff_t x = step > VECTOR_BYTES && at > last ? last : at;
        Vector levels[2], pixels[BYTE_PAIRS];
        for (int half = 0; half < 2; half++) {
            for (int pair = 0; pair < pairs; pair++)
                pixels[pair] =
                    interleave_vectors(load_vector(upper[pair] + x), load_vector(lower[pair] + x), half);
            levels[half] = blend_bytes(pairs, pixels, vectors);
        }
        store_vector(out + x, MM(packus_epi16)(levels[0], levels[1]));
    }
}
