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

static uint32_t total_luma_portable(const Piece *piece) {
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
#define BY_WIDTH NARROW
#include "jitter_x86.h"
#undef BY_WIDTH
#define BY_WIDTH WIDE
#include "jitter_x86.h"
#undef BY_WIDTH
#endif

/* Between two passes, a piece's own place in the image holds its channels one after the other. */
static void load_piece(Simd simd, const uint8_t *pixels, bool is_planar, Piece *piece) {
    const Plane planes[RGB] = {{piece->rgb[0], 0}, {piece->rgb[1], 0}, {piece->rgb[2], 0}};
    if (is_planar)
        for (int c = 0; c < RGB; c++)
            memcpy(piece->rgb[c], pixels + c * piece->count, piece->count);
    else
        split_channels(simd, pixels, 0, piece->count, 1, planes);
}

static void store_piece(Simd simd, Piece *piece, bool is_planar, uint8_t *pixels) {
    uint8_t *const channels[RGB] = {piece->rgb[0], piece->rgb[1], piece->rgb[2]};
    if (is_planar)
        for (int c = 0; c < RGB; c++)
            memcpy(pixels + c * piece->count, channels[c], piece->count);
    else
        merge_channels(simd, channels, piece->count, pixels);
}

/* Contrast needs the mean of what comes before it, so each one ends a pass over the image and begins the
 * next. */
void jitter_pixels(Simd simd, const Jitter *changes, int change_count, uint8_t *pixels, size_t count) {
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
                OR_AVX512(CHOOSE, simd, change_piece)
                (&piece, changes[i], changes[i].kind == CONTRAST ? mean_luma : 0);
            if (!is_last)
                total += OR_AVX512(CHOOSE, simd, total_luma)(&piece);
            store_piece(simd, &piece, !is_last, pixels + RGB * start);
        }
        is_planar = true;
        mean_luma = (total + count / 2) / count;
    }
}
