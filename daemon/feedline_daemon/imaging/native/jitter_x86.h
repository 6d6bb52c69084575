/* The vector part of jitter.c, at either width: see x86.h. */
#define Levels SUFFIX(Levels)
#define Widened SUFFIX(Widened)
#define load_widened SUFFIX(load_widened)
#define store_clamped SUFFIX(store_clamped)
#define least SUFFIX(least)
#define most SUFFIX(most)
#define choose SUFFIX(choose)
#define wrap_levels SUFFIX(wrap_levels)
#define multiply_levels SUFFIX(multiply_levels)
#define luma_levels SUFFIX(luma_levels)
#define turn_levels SUFFIX(turn_levels)
#define change_vectors SUFFIX(change_vectors)

/* Compilers do not find the upper half of a product, nor the clamp that packing gives for nothing. */
typedef int16_t Levels __attribute__((vector_size(sizeof(Vector))));

/* A vector of bytes, widened. Narrowing puts the two halves back in order. */
typedef struct {
    Levels halves[2];
} Widened;

X86 INLINE Widened load_widened(const uint8_t *from) {
    Vector bytes = load_vector(from), zero = (Vector){0};
    return (Widened){{(Levels)MM(unpacklo_epi8)(bytes, zero), (Levels)MM(unpackhi_epi8)(bytes, zero)}};
}

X86 INLINE void store_clamped(uint8_t *to, Widened levels) {
    store_vector(to, MM(packus_epi16)((Vector)levels.halves[0], (Vector)levels.halves[1]));
}

X86 INLINE Levels least(Levels a, Levels b) {
    return (Levels)MM(min_epi16)((Vector)a, (Vector)b);
}
X86 INLINE Levels most(Levels a, Levels b) {
    return (Levels)MM(max_epi16)((Vector)a, (Vector)b);
}
X86 INLINE Levels choose(Levels mask, Levels yes, Levels no) {
    return (mask & yes) | (~mask & no);
}

/* Taking a turn too many makes an unsigned number larger. */
X86 INLINE Levels wrap_levels(Levels place, Levels circle) {
    return (Levels)MM(min_epu16)((Vector)place, (Vector)(place - circle));
}

/* As `multiply`, for a factor below 2. */
X86 INLINE Levels multiply_levels(Levels distance, Factor factor) {
    int16_t fixed = ((factor.whole << DIGIT_BITS) + factor.coarse) << DIGIT_BITS | factor.fine;
    return (Levels)MM(mulhi_epi16)((Vector)(distance * (1 << (16 - 2 * DIGIT_BITS))), MM(set1_epi16)(fixed));
}

X86 INLINE Levels luma_levels(const Levels rgb[RGB]) {
    typedef uint16_t Sums __attribute__((vector_size(sizeof(Vector))));
    const int weights[RGB] = {GRAY_FROM_RED, GRAY_FROM_GREEN, GRAY_FROM_BLUE};
    Sums high = {0}, low = {0};
    for (int c = 0; c < RGB; c++) {
        high += (Sums)MM(mullo_epi16)((Vector)rgb[c], MM(set1_epi16)(weights[c] >> 8));
        low += (Sums)MM(mullo_epi16)((Vector)rgb[c], MM(set1_epi16)(weights[c] & UINT8_MAX));
    }
    return (Levels)((high + (low >> 8) + (1 << 7)) >> 8);
}

X86 INLINE void turn_levels(Levels rgb[RGB], Factor shift) {
    Levels red = rgb[0] << HUE_BITS, green = rgb[1] << HUE_BITS, blue = rgb[2] << HUE_BITS;
    Levels top = most(most(red, green), blue), side = top - least(least(red, green), blue);
    Levels circle = 2 * side + 4 * side, chroma = side >> HUE_BITS;
    Levels hue = choose(top == red, wrap_levels(circle + green - blue, circle),
                        choose(top == green, 2 * side + blue - red, 4 * side + red - green));
    Levels turn = chroma * shift.whole + multiply_levels(chroma, (Factor){0, shift.coarse, shift.fine, 0});
    Levels place = wrap_levels(hue + turn, circle) + side;
    for (int c = RGB - 1; c >= 0; c--, place += 2 * side) {
        place = wrap_levels(place, circle);
        Levels fall = most(least(least(place, 4 * side - place), side), (Levels){0});
        rgb[c] = (top + (1 << HUE_BITS) / 2 - fall) >> HUE_BITS;
    }
}

X86 INLINE void change_vectors(Piece *piece, int kind, int16_t level, Factor factor) {
    for (int x = 0; x < piece->count; x += sizeof(Vector)) {
        Widened widened[RGB] = {load_widened(piece->rgb[0] + x), load_widened(piece->rgb[1] + x),
                                load_widened(piece->rgb[2] + x)};
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++) {
            Levels rgb[RGB] = {widened[0].halves[half], widened[1].halves[half], widened[2].halves[half]};
            Levels base = kind == SATURATION ? luma_levels(rgb) : (Levels){0} + level;
            if (kind == HUE)
                turn_levels(rgb, factor);
            for (int c = 0; c < RGB; c++)
                widened[c].halves[half] =
                    kind == HUE ? rgb[c] : base + multiply_levels(rgb[c] - base, factor);
        }
        for (int c = 0; c < RGB; c++)
            store_clamped(piece->rgb[c] + x, widened[c]);
    }
}

/* These two have no alias, since jitter.c chooses them by their plain names. */
X86 static void SUFFIX(change_piece)(Piece *piece, Jitter change, uint8_t base) {
    Factor factor = factor_of(change);
    if (change.kind == HUE)
        change_vectors(piece, HUE, base, factor);
    else if (factor.whole >= 2)
        change_piece_portable(piece, change, base);
    else if (change.kind == SATURATION)
        change_vectors(piece, SATURATION, base, factor);
    else
        change_vectors(piece, CONTRAST, base, factor);
}

X86 static uint32_t SUFFIX(total_luma)(const Piece *piece) {
    _Static_assert(PIECE_PIXELS / (sizeof(Levels) / 2) * UINT8_MAX <= INT16_MAX, "the sums must fit");
    Levels sums = {0};
    int x = 0;
    for (; x + (int)sizeof(Vector) <= piece->count; x += sizeof(Vector)) {
        Widened widened[RGB] = {load_widened(piece->rgb[0] + x), load_widened(piece->rgb[1] + x),
                                load_widened(piece->rgb[2] + x)};
        for (int half = 0; half < 2; half++)
            sums += luma_levels(
                (Levels[RGB]){widened[0].halves[half], widened[1].halves[half], widened[2].halves[half]});
    }
    uint32_t total = 0;
    for (size_t i = 0; i < sizeof sums / sizeof sums[0]; i++)
        total += sums[i];
    for (; x < piece->count; x++)
        total += luma(piece, x);
    return total;
}
