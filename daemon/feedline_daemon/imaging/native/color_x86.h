/* The conversion to RGB of color.c, at either width: see x86.h. */
#define weigh_chroma SUFFIX(weigh_chroma)
#define scale_chroma SUFFIX(scale_chroma)
#define green_loss SUFFIX(green_loss)
#define convert_vector SUFFIX(convert_vector)

X86 INLINE Vector weigh_chroma(Vector cb_and_cr, int cb_weight, int cr_weight) {
    return MM(maddubs_epi16)(MM(set1_epi16)(cr_weight << 8 | cb_weight), cb_and_cr);
}

/* The factor loses its last two bits, which changes no result for the two that are used. */
X86 INLINE Vector scale_chroma(Vector doubled, int factor) {
    return MM(mulhrs_epi16)(doubled, MM(set1_epi16)((factor + 2) / 4));
}

/* What luma loses. Both factors are even, so their halves are exact in two bytes. No sum lies half-way
 * between two levels, so the sign does not change how it rounds. */
X86 INLINE Vector green_loss(Vector cb_and_cr) {
    enum { FROM_CB = -GREEN_FROM_CB / 2, FROM_CR = -GREEN_FROM_CR / 2 };
    Vector coarse = weigh_chroma(cb_and_cr, FROM_CB >> 8, FROM_CR >> 8);
    Vector fine = weigh_chroma(cb_and_cr, FROM_CB & UINT8_MAX, FROM_CR & UINT8_MAX);
    return MM(mulhrs_epi16)(MM(add_epi16)(coarse, MM(srai_epi16)(fine, 8)), MM(set1_epi16)(1 << 8));
}

X86 INLINE void convert_vector(uint8_t *restrict red, uint8_t *restrict green, uint8_t *restrict blue) {
    const Vector to_signed = MM(set1_epi8)(-CHROMA_ZERO);
    Vector y = load_vector(red), cb = load_vector(green) ^ to_signed, cr = load_vector(blue) ^ to_signed;
    Vector r[2], g[2], b[2];
    for (int half = 0; half < 2; half++) {
        Vector luma = interleave_vectors(y, (Vector){0}, half), chroma = interleave_vectors(cb, cr, half);
        r[half] = MM(add_epi16)(luma, scale_chroma(weigh_chroma(chroma, 0, 2), RED_FROM_CR));
        g[half] = MM(sub_epi16)(luma, green_loss(chroma));
        b[half] = MM(add_epi16)(luma, scale_chroma(weigh_chroma(chroma, 2, 0), BLUE_FROM_CB));
    }
    store_vector(red, MM(packus_epi16)(r[0], r[1]));
    store_vector(green, MM(packus_epi16)(g[0], g[1]));
    store_vector(blue, MM(packus_epi16)(b[0], b[1]));
}
