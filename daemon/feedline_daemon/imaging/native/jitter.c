/* The loops are in 16-bit integers, which compilers turn into vectors. */
#include "jitter.h"

#include "planes.h"

enum {
    /* Pixels that go through all the changes while they are in the cache. */
    PIECE_PIXELS = 2048,
    /* Past this factor, a difference of one level is already clipped. */
    MAX_FACTOR = 256,
    DIGIT_BITS = 7,
    /* A hue is a distance round the colour circle, whose six sides each have the length of the chroma. */
    HUE_BITS = 3,
    SIDES = 6,
};

typedef struct {
    uint8_t rgb[RGB][PIECE_PIXELS];
    int count;
} Piece;

/* A number that is not negative, in pieces whose products with a level fit in 16 bits. */
typedef struct {
    int16_t whole, coarse, fine; /* the last two are digits of the fraction */
    int16_t reach;               /* a larger distance is clipped just as this one is, but could overflow */
} Factor;

static Factor to_factor(double value) {
    enum { BASE = 1 << DIGIT_BITS };
    int fixed = (value > MAX_FACTOR ? MAX_FACTOR : value > 0 ? value : 0) * BASE * BASE + 0.5;
    int whole = fixed / BASE / BASE;
    return (Factor){whole, fixed / BASE % BASE, fixed % BASE, MAX_FACTOR / max_int(whole, 1) + 1};
}

INLINE int16_t min_short(int16_t a, int16_t b) {
    return a < b ? a : b;
}
INLINE int16_t max_short(int16_t a, int16_t b) {
    return a > b ? a : b;
}

/* Rounded down, as torchvision does. `distance` is at most 255 either way. */
INLINE int16_t multiply(int16_t distance, Factor factor) {
    int16_t fine = distance * factor.fine, fraction = distance * factor.coarse + (fine >> DIGIT_BITS);
    return distance * factor.whole + (fraction >> DIGIT_BITS);
}

/* Scales the distance of `level` from `base`. */
INLINE uint8_t stretch(uint8_t level, uint8_t base, Factor factor) {
    int16_t distance = min_short(max_short(level - base, -factor.reach), factor.reach);
    return clamp_to_byte(base + multiply(distance, factor));
}

/* Exactly Pillow's, with each weight taken a byte at a time. */
INLINE uint8_t luma(const Piece *piece, int x) {
    const int weights[RGB] = {GRAY_FROM_RED, GRAY_FROM_GREEN, GRAY_FROM_BLUE};
    uint16_t high = 1 << 7, low = 0;
    for (int c = 0; c < RGB; c++) {
        high += piece->rgb[c][x] * (weights[c] >> 8);
        low += piece->rgb[c][x] * (weights[c] & UINT8_MAX);
    }
    return (uint16_t)(high + (low >> 8)) >> 8;
}

INLINE uint32_t total_luma_portable(const Piece *piece) {
    uint32_t total = 0;
    for (int x = 0; x < piece->count; x++)
        total += luma(piece, x);
    return total;
}

INLINE void stretch_from_level(Piece *piece, uint8_t base, Factor factor) {
    for (int c = 0; c < RGB; c++)
        for (int x = 0; x < PIECE_PIXELS; x++)
            piece->rgb[c][x] = stretch(piece->rgb[c][x], base, factor);
}

INLINE void stretch_from_luma(Piece *piece, Factor factor) {
    for (int x = 0; x < PIECE_PIXELS; x++) {
        uint8_t base = luma(piece, x);
        for (int c = 0; c < RGB; c++)
            piece->rgb[c][x] = stretch(piece->rgb[c][x], base, factor);
    }
}

/* For a place that is less than one turn too far. */
INLINE int16_t wrap(int16_t place, int16_t circle) {
    return place - (place >= circle ? circle : 0);
}

/* With the circle scaled by the chroma, the way to HSV and back needs no division. */
INLINE void turn_hue(Piece *piece, Factor shift) {
    for (int x = 0; x < PIECE_PIXELS; x++) {
        int16_t red = piece->rgb[0][x] << HUE_BITS, green = piece->rgb[1][x] << HUE_BITS,
                blue = piece->rgb[2][x] << HUE_BITS;
        int16_t top = max_short(max_short(red, green), blue);
        int16_t side = top - min_short(min_short(red, green), blue), circle = SIDES * side;
        int16_t near_red = circle + green - blue, near_green = 2 * side + blue - red,
                near_blue = 4 * side + red - green;
        int16_t hue = top == red ? wrap(near_red, circle) : top == green ? near_green : near_blue;
        hue = wrap(hue + multiply(side >> HUE_BITS, shift), circle);
        for (int c = 0; c < RGB; c++) {
            /* From where this channel begins to fall: it falls for one side, and rises again after two more.
             */
            int16_t place = wrap(hue + (SIDES - 1 - 2 * c) * side, circle);
            int16_t fall = max_short(min_short(min_short(place, 4 * side - place), side), 0);
            piece->rgb[c][x] = (int16_t)(top - fall + (1 << HUE_BITS) / 2) >> HUE_BITS;
        }
    }
}

/* A hue moves forwards, by one turn at most. */
INLINE Factor factor_of(Jitter change) {
    double turns = change.amount + (change.amount < 0);
    return to_factor(change.kind == HUE ? (SIDES << HUE_BITS) * (turns > 1 ? 1 : turns) : change.amount);
}

static void change_piece_portable(Piece *piece, Jitter change, uint8_t base) {
    if (change.kind == HUE)
        turn_hue(piece, factor_of(change));
    else if (change.kind == SATURATION)
        stretch_from_luma(piece, factor_of(change));
    else
        stretch_from_level(piece, base, factor_of(change));
}

#if HAVE_AVX2
/* Compilers do not find the upper half of a product, nor the clamp that packing gives for nothing. */
typedef int16_t Levels __attribute__((vector_size(VECTOR_BYTES)));

/* A vector of bytes, widened. Narrowing puts the two halves back in order. */
typedef struct {
    Levels halves[2];
} Wide;

AVX2 INLINE Wide load_wide(const uint8_t *from) {
    __m256i bytes = load_32(from), zero = _mm256_setzero_si256();
    return (Wide){{(Levels)_mm256_unpacklo_epi8(bytes, zero), (Levels)_mm256_unpackhi_epi8(bytes, zero)}};
}

AVX2 INLINE void store_clamped(uint8_t *to, Wide levels) {
    store_32(to, _mm256_packus_epi16((__m256i)levels.halves[0], (__m256i)levels.halves[1]));
}

AVX2 INLINE Levels least(Levels a, Levels b) {
    return (Levels)_mm256_min_epi16((__m256i)a, (__m256i)b);
}
AVX2 INLINE Levels most(Levels a, Levels b) {
    return (Levels)_mm256_max_epi16((__m256i)a, (__m256i)b);
}
AVX2 INLINE Levels choose(Levels mask, Levels yes, Levels no) {
    return (Levels)_mm256_blendv_epi8((__m256i)no, (__m256i)yes, (__m256i)mask);
}

/* Taking a turn too many makes an unsigned number larger. */
AVX2 INLINE Levels wrap_levels(Levels place, Levels circle) {
    return (Levels)_mm256_min_epu16((__m256i)place, (__m256i)(place - circle));
}

/* As `multiply`, for a factor below 2. */
AVX2 INLINE Levels multiply_levels(Levels distance, Factor factor) {
    int16_t fixed = ((factor.whole << DIGIT_BITS) + factor.coarse) << DIGIT_BITS | factor.fine;
    return (Levels)_mm256_mulhi_epi16((__m256i)(distance * (1 << (16 - 2 * DIGIT_BITS))),
                                      _mm256_set1_epi16(fixed));
}

AVX2 INLINE Levels luma_levels(const Levels rgb[RGB]) {
    typedef uint16_t Sums __attribute__((vector_size(VECTOR_BYTES)));
    const int weights[RGB] = {GRAY_FROM_RED, GRAY_FROM_GREEN, GRAY_FROM_BLUE};
    Sums high = {0}, low = {0};
    for (int c = 0; c < RGB; c++) {
        high += (Sums)_mm256_mullo_epi16((__m256i)rgb[c], _mm256_set1_epi16(weights[c] >> 8));
        low += (Sums)_mm256_mullo_epi16((__m256i)rgb[c], _mm256_set1_epi16(weights[c] & UINT8_MAX));
    }
    return (Levels)((high + (low >> 8) + (1 << 7)) >> 8);
}

AVX2 INLINE void turn_levels(Levels rgb[RGB], Factor shift) {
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

AVX2 INLINE void change_vectors(Piece *piece, int kind, int16_t level, Factor factor) {
    for (int x = 0; x < piece->count; x += VECTOR_BYTES) {
        Wide wide[RGB] = {load_wide(piece->rgb[0] + x), load_wide(piece->rgb[1] + x),
                          load_wide(piece->rgb[2] + x)};
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++) {
            Levels rgb[RGB] = {wide[0].halves[half], wide[1].halves[half], wide[2].halves[half]};
            Levels base = kind == SATURATION ? luma_levels(rgb) : (Levels){0} + level;
            if (kind == HUE)
                turn_levels(rgb, factor);
            for (int c = 0; c < RGB; c++)
                wide[c].halves[half] = kind == HUE ? rgb[c] : base + multiply_levels(rgb[c] - base, factor);
        }
        for (int c = 0; c < RGB; c++)
            store_clamped(piece->rgb[c] + x, wide[c]);
    }
}

AVX2 static void change_piece_avx2(Piece *piece, Jitter change, uint8_t base) {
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

AVX2 static uint32_t total_luma_avx2(const Piece *piece) {
    return total_luma_portable(piece);
}
#endif

/* Between two passes, a piece's own place in the image holds its channels one after the other. */
static void load_piece(bool simd, const uint8_t *pixels, bool is_planar, Piece *piece) {
    const Plane planes[RGB] = {{piece->rgb[0], 0}, {piece->rgb[1], 0}, {piece->rgb[2], 0}};
    if (is_planar)
        for (int c = 0; c < RGB; c++)
            memcpy(piece->rgb[c], pixels + c * piece->count, piece->count);
    else
        split_channels(simd, pixels, 0, piece->count, 1, planes);
}

static void store_piece(bool simd, Piece *piece, bool is_planar, uint8_t *pixels) {
    uint8_t *const channels[RGB] = {piece->rgb[0], piece->rgb[1], piece->rgb[2]};
    if (is_planar)
        for (int c = 0; c < RGB; c++)
            memcpy(pixels + c * piece->count, channels[c], piece->count);
    else
        merge_channels(simd, channels, piece->count, pixels);
}

/* Contrast needs the mean of what comes before it, so each one ends a pass over the image and begins the
 * next. */
void jitter_pixels(bool simd, const Jitter *changes, int change_count, uint8_t *pixels, size_t count) {
    if (!count)
        return;
    _Alignas(CACHE_LINE) Piece piece = {0};
    uint8_t mean_luma = 0;
    bool is_planar = false;
    for (int first = 0, end = 0; first < change_count; first = end++) {
        while (end < change_count && changes[end].kind != CONTRAST)
            end++;
        bool is_last = end == change_count;
        uint64_t total = 0;
        for (size_t start = 0; start < count; start += PIECE_PIXELS) {
            piece.count = count - start < PIECE_PIXELS ? count - start : PIECE_PIXELS;
            load_piece(simd, pixels + RGB * start, is_planar, &piece);
            for (int i = first; i < end; i++)
                CHOOSE(simd, change_piece)(&piece, changes[i], changes[i].kind == CONTRAST ? mean_luma : 0);
            if (!is_last)
                total += CHOOSE(simd, total_luma)(&piece);
            store_piece(simd, &piece, !is_last, pixels + RGB * start);
        }
        is_planar = true;
        mean_luma = (total + count / 2) / count;
    }
}
