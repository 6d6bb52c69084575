/* The AVX2 part of strips.c. */
#pragma once

/* Vector v of a PixelPair holds four lines from 4 v on and four from 16 + 4 v on, which packing sorts. */
enum { VECTORS = 4, HALF = LINES / 2 };

AVX2 INLINE void transpose_lines(Plane source, int lines, int pairs, PixelPair *restrict out) {
    const __m256i zero = _mm256_setzero_si256();
    for (int v = 0; v < VECTORS; v++) {
        const uint8_t *lower[4], *upper[4];
        for (int i = 0; i < 4; i++) {
            lower[i] = line_of(source, lines, 4 * v + i);
            upper[i] = line_of(source, lines, HALF + 4 * v + i);
        }
        for (ptrdiff_t pair = 0; pair < pairs; pair += STEP_PAIRS) {
            __m256i ones[4], twos[4];
            for (int i = 0; i < 4; i++)
                ones[i] = _mm256_set_m128i(load_16(upper[i] + 2 * pair), load_16(lower[i] + 2 * pair));
            for (int i = 0; i < 2; i++) {
                twos[i] = _mm256_unpacklo_epi16(ones[2 * i], ones[2 * i + 1]);
                twos[2 + i] = _mm256_unpackhi_epi16(ones[2 * i], ones[2 * i + 1]);
            }
            for (int i = 0; i < 4; i++) {
                __m256i fours = i % 2 ? _mm256_unpackhi_epi32(twos[i - 1], twos[i])
                                      : _mm256_unpacklo_epi32(twos[i], twos[i + 1]);
                store_32(out[pair + 2 * i].values + HALF * v, _mm256_unpacklo_epi8(fours, zero));
                store_32(out[pair + 2 * i + 1].values + HALF * v, _mm256_unpackhi_epi8(fours, zero));
            }
        }
    }
}

/* With all lines there, their addresses cost less. */
AVX2 static void transpose_avx2(Plane source, int lines, int pairs, PixelPair *restrict out) {
    if (lines >= LINES)
        transpose_lines(source, LINES, pairs, out);
    else
        transpose_lines(source, lines, pairs, out);
}

AVX2 static void pair_rows_avx2(Plane source, int rows, PixelPair *restrict out) {
    const __m256i zero = _mm256_setzero_si256();
    for (int y = 0; y < rows; y += 2, out++) {
        __m256i first = load_32(plane_row(source, y)), second = load_32(line_of(source, rows, y + 1));
        __m256i halves[2] = {_mm256_unpacklo_epi8(first, second), _mm256_unpackhi_epi8(first, second)};
        for (int i = 0; i < 2; i++) {
            store_32(out->values + HALF * 2 * i, _mm256_unpacklo_epi8(halves[i], zero));
            store_32(out->values + HALF * (2 * i + 1), _mm256_unpackhi_epi8(halves[i], zero));
        }
    }
}

AVX2 INLINE __m256i weighted(const PixelPair *pixels, int v, const WeightPair *weights) {
    return _mm256_madd_epi16(((const __m256i *)pixels->values)[v], _mm256_set1_epi32(*weights));
}

AVX2 static void blend_avx2(const PairTaps *given, int first_output, int outputs, const PixelPair *source,
                            int first_pair, Plane out) {
    const PairTaps taps = *given; /* or each store would have it read again */
    for (int i = 0, output = first_output; i < outputs; i++, output++) {
        const WeightPair *weights = pair_weights(&taps, output);
        const PixelPair *pixels = source + (taps.firsts[output] - first_pair),
                        *end = pixels + taps.counts[output];
        __m256i sums[VECTORS];
        for (int v = 0; v < VECTORS; v++)
            sums[v] = weighted(pixels, v, weights);
        while (++pixels < end) {
            weights += TAP_LANES;
            for (int v = 0; v < VECTORS; v++)
                sums[v] = _mm256_add_epi32(sums[v], weighted(pixels, v, weights));
        }
        if (UNLIKELY(taps.shares))
            for (int v = 0; v < VECTORS; v++)
                sums[v] =
                    _mm256_srai_epi32(_mm256_mullo_epi32(sums[v], _mm256_set1_epi32(taps.shares[output])),
                                      SHARE_BITS - WEIGHT_BITS);
        store_32(plane_row(out, i),
                 _mm256_packus_epi16(round_and_pack(sums[0], sums[1]), round_and_pack(sums[2], sums[3])));
    }
}
