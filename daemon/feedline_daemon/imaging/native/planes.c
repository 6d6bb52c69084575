#include "planes.h"

INLINE void copy_word(const uint8_t *from, bool reverse, uint8_t *to) {
    uint64_t word;
    memcpy(&word, from, sizeof word);
    word = reverse ? __builtin_bswap64(word) : word;
    memcpy(to, &word, sizeof word);
}

/* Words, the last of which overlaps the one before it. For short rows this is faster than a call to memcpy.
 */
INLINE void copy_by_words(int width, int rows, bool mirror, Plane source, Plane out) {
    int last = width - sizeof(uint64_t);
    for (int x = 0; x < width; x += sizeof(uint64_t)) {
        int to = min_int(x, last), from = mirror ? last - to : to;
        for (int y = 0; y < rows; y++)
            copy_word(plane_row(source, y) + from, mirror, plane_row(out, y) + to);
    }
}

void copy_plane(int width, int rows, bool mirror, Plane source, Plane out) {
    if (width < (int)sizeof(uint64_t)) {
        for (int y = 0; y < rows; y++)
            for (int x = 0; x < width; x++)
                plane_row(out, y)[x] = plane_row(source, y)[mirror ? width - 1 - x : x];
    } else if (mirror) {
        copy_by_words(width, rows, true, source, out);
    } else if (width <= VECTOR_BYTES) {
        copy_by_words(width, rows, false, source, out);
    } else {
        for (int y = 0; y < rows; y++)
            memcpy(plane_row(out, y), plane_row(source, y), width);
    }
}

static void split_channels_portable(const uint8_t *packed, size_t stride, int width, int rows,
                                    const Plane out[RGB]) {
    for (int y = 0; y < rows; y++) {
        const uint8_t *restrict from = packed + y * stride;
        uint8_t *restrict red = plane_row(out[0], y), *restrict green = plane_row(out[1], y),
                          *restrict blue = plane_row(out[2], y);
        for (int x = 0; x < width; x++) {
            red[x] = from[RGB * x];
            green[x] = from[RGB * x + 1];
            blue[x] = from[RGB * x + 2];
        }
    }
}

static void merge_channels_portable(uint8_t *const channels[RGB], size_t count, uint8_t *restrict packed) {
    const uint8_t *red = channels[0], *green = channels[1], *blue = channels[2];
    for (size_t x = 0; x < count; x++) {
        packed[RGB * x] = red[x];
        packed[RGB * x + 1] = green[x];
        packed[RGB * x + 2] = blue[x];
    }
}

#if HAVE_AVX2
/* Sixteen pixels fill three vectors. Since 16 is 1 modulo 3, a channel is at different places in each of the
 * three, so two blends collect it, and one shuffle sorts it. */
enum { PIECE = 16 };

/* The bytes of `a` at places 0, 3, 6..., of `b` at 1, 4, 7... and of `c` at 2, 5, 8... */
AVX2 INLINE __m128i take_in_turn(__m128i a, __m128i b, __m128i c) {
    const __m128i second = _mm_setr_epi8(0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0);
    return _mm_blendv_epi8(_mm_blendv_epi8(a, b, second), c, _mm_slli_si128(second, 1));
}

/* Pixel i of channel c is at place (3 * i + c) % 16. */
AVX2 INLINE __m128i sort_channel(__m128i collected, int channel) {
    const __m128i places = _mm_setr_epi8(0, 3, 6, 9, 12, 15, 2, 5, 8, 11, 14, 1, 4, 7, 10, 13);
    return _mm_shuffle_epi8(collected, _mm_add_epi8(places, _mm_set1_epi8(channel)));
}

/* The inverse, which is a multiplication by 11 modulo 16. */
AVX2 INLINE __m128i scatter_channel(__m128i sorted, int channel) {
    const __m128i pixels = _mm_setr_epi8(0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10, 5);
    return _mm_shuffle_epi8(sorted, _mm_add_epi8(pixels, _mm_set1_epi8((PIECE - 11) * channel)));
}

AVX2 static void split_channels_avx2(const uint8_t *packed, size_t stride, int width, int rows,
                                     const Plane out[RGB]) {
    if (width < PIECE) {
        split_channels_portable(packed, stride, width, rows, out);
        return;
    }
    const Plane red = out[0], green = out[1], blue = out[2];
    for (int y = 0; y < rows; y++) {
        for (int next = 0; next < width; next += PIECE) {
            int x = min_int(next, width - PIECE);
            const uint8_t *from = packed + y * stride + RGB * x;
            __m128i a = load_16(from), b = load_16(from + PIECE), c = load_16(from + 2 * PIECE);
            store_16(plane_row(red, y) + x, sort_channel(take_in_turn(a, c, b), 0));
            store_16(plane_row(green, y) + x, sort_channel(take_in_turn(b, a, c), 1));
            store_16(plane_row(blue, y) + x, sort_channel(take_in_turn(c, b, a), 2));
        }
    }
}

AVX2 static void merge_channels_avx2(uint8_t *const channels[RGB], size_t count, uint8_t *restrict packed) {
    size_t x = 0;
    for (; x + PIECE <= count; x += PIECE) {
        __m128i red = scatter_channel(load_16(channels[0] + x), 0);
        __m128i green = scatter_channel(load_16(channels[1] + x), 1);
        __m128i blue = scatter_channel(load_16(channels[2] + x), 2);
        store_16(packed + RGB * x, take_in_turn(red, green, blue));
        store_16(packed + RGB * x + PIECE, take_in_turn(green, blue, red));
        store_16(packed + RGB * x + 2 * PIECE, take_in_turn(blue, red, green));
    }
    uint8_t *const rest[RGB] = {channels[0] + x, channels[1] + x, channels[2] + x};
    merge_channels_portable(rest, count - x, packed + RGB * x);
}
#endif

void split_channels(bool avx2, const uint8_t *packed, size_t stride, int width, int rows,
                    const Plane out[RGB]) {
    CHOOSE(avx2, split_channels)(packed, stride, width, rows, out);
}

void merge_channels(bool avx2, uint8_t *const channels[RGB], size_t count, uint8_t *packed) {
    CHOOSE(avx2, merge_channels)(channels, count, packed);
}
