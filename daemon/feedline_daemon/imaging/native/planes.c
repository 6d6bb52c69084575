#include "planes.h"

enum { WORD = sizeof(uint64_t), TWO_WORDS = 2 * WORD };

INLINE void copy_word(const uint8_t *from, bool reverse, uint8_t *to) {
    uint64_t word;
    memcpy(&word, from, WORD);
    word = reverse ? __builtin_bswap64(word) : word;
    memcpy(to, &word, WORD);
}

INLINE void copy_piece(const uint8_t *from, int size, bool reverse, uint8_t *to) {
    if (!reverse)
        memcpy(to, from, size);
    for (int x = 0; reverse && x < size; x += WORD)
        copy_word(from + size - WORD - x, true, to + x);
}

/* Pieces of `size` bytes, the last of which overlaps the one before it. For short rows this is faster than a
 * call to memcpy. */
INLINE void copy_by_pieces(int width, int rows, int size, bool mirror, Plane source, Plane out) {
    int last = width - size;
    for (int x = 0; x < width; x += 2 * size) {
        int left = min_int(x, last), right = min_int(x + size, last);
        for (int y = 0; y < rows; y++) {
            const uint8_t *from = plane_row(source, y);
            copy_piece(from + (mirror ? last - left : left), size, mirror, plane_row(out, y) + left);
            copy_piece(from + (mirror ? last - right : right), size, mirror, plane_row(out, y) + right);
        }
    }
}

void copy_plane(int width, int rows, bool mirror, Plane source, Plane out) {
    if (!mirror && source.stride == width && out.stride == width) {
        memcpy(out.pixels, source.pixels, (size_t)width * rows);
    } else if (width < WORD) {
        for (int y = 0; y < rows; y++)
            for (int x = 0; x < width; x++)
                plane_row(out, y)[x] = plane_row(source, y)[mirror ? width - 1 - x : x];
    } else if (width < TWO_WORDS) {
        copy_by_pieces(width, rows, WORD, mirror, source, out);
    } else if (mirror) {
        copy_by_pieces(width, rows, TWO_WORDS, true, source, out);
    } else if (width <= VECTOR_BYTES) {
        copy_by_pieces(width, rows, TWO_WORDS, false, source, out);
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
/* Each half of a vector works on a piece of 16 pixels, which fill three halves. Since 16 is 1 modulo 3, a
 * channel is at different places in each of the three, so two blends collect it, and one shuffle sorts it. */
enum { PIECE = 16 };

AVX2 INLINE __m256i twice(__m128i half) {
    return _mm256_broadcastsi128_si256(half);
}

/* The bytes of `a` at places 0, 3, 6..., of `b` at 1, 4, 7... and of `c` at 2, 5, 8... Masks are faster than
 * a blend instruction on recent processors. */
AVX2 INLINE __m256i take_in_turn(__m256i a, __m256i b, __m256i c) {
    const __m256i second = twice(_mm_setr_epi8(0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0));
    return a ^ ((a ^ b) & second) ^ ((a ^ c) & _mm256_slli_si256(second, 1));
}

/* Pixel i of channel c is at place (3 * i + c) % 16. */
AVX2 INLINE __m256i sort_channel(__m256i collected, int channel) {
    const __m128i places = _mm_setr_epi8(0, 3, 6, 9, 12, 15, 2, 5, 8, 11, 14, 1, 4, 7, 10, 13);
    return _mm256_shuffle_epi8(collected, twice(_mm_add_epi8(places, _mm_set1_epi8(channel))));
}

/* The inverse, which is a multiplication by 11 modulo 16. */
AVX2 INLINE __m256i scatter_channel(__m256i sorted, int channel) {
    const __m128i pixels = _mm_setr_epi8(0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10, 5);
    return _mm256_shuffle_epi8(sorted, twice(_mm_add_epi8(pixels, _mm_set1_epi8((PIECE - 11) * channel))));
}

AVX2 INLINE void store_halves(uint8_t *lower, uint8_t *upper, __m256i value) {
    store_16(lower, _mm256_castsi256_si128(value));
    store_16(upper, _mm256_extracti128_si256(value, 1));
}

AVX2 INLINE void split_pieces(const uint8_t *row, ptrdiff_t left, ptrdiff_t right, bool adjacent,
                              uint8_t *const out[RGB]) {
    __m256i parts[RGB];
    for (int i = 0; i < RGB; i++)
        parts[i] =
            _mm256_set_m128i(load_16(row + RGB * right + i * PIECE), load_16(row + RGB * left + i * PIECE));
    for (int c = 0; c < RGB; c++) {
        __m256i sorted = sort_channel(take_in_turn(parts[c], parts[(c + 2) % RGB], parts[(c + 1) % RGB]), c);
        if (adjacent)
            store_32(out[c] + left, sorted);
        else
            store_halves(out[c] + left, out[c] + right, sorted);
    }
}

AVX2 static void split_channels_avx2(const uint8_t *packed, size_t stride, int width, int rows,
                                     const Plane out[RGB]) {
    /* The rows of a box are too short for the processor to fetch ahead. Past the end of a small image lies
     * the next, and any address may be fetched. */
    enum { ROWS_AHEAD = 4, SHORT_ROWS_AHEAD = 24, SHORT_ROW = 2 * CACHE_LINE };
    if (width < PIECE) {
        split_channels_portable(packed, stride, width, rows, out);
        return;
    }
    const Plane planes[RGB] = {out[0], out[1], out[2]};
    size_t ahead = stride * (stride <= SHORT_ROW ? SHORT_ROWS_AHEAD : ROWS_AHEAD);
    for (int y = 0; y < rows; y++) {
        const uint8_t *row = packed + y * stride;
        uintptr_t later = (uintptr_t)row + ahead;
        uint8_t *const to[RGB] = {plane_row(planes[0], y), plane_row(planes[1], y), plane_row(planes[2], y)};
        for (ptrdiff_t at = 0; at < RGB * width; at += CACHE_LINE)
            __builtin_prefetch((const void *)(later + at));
        __builtin_prefetch((const void *)(later + RGB * width - 1));
        int x = 0;
        for (; x + 2 * PIECE <= width; x += 2 * PIECE)
            split_pieces(row, x, x + PIECE, true, to);
        if (x < width) /* the last pieces overlap those before them */
            split_pieces(row, min_int(x, width - PIECE), width - PIECE, false, to);
    }
}

AVX2 static void merge_channels_avx2(uint8_t *const channels[RGB], size_t count, uint8_t *restrict packed) {
    size_t x = 0;
    for (; x + 2 * PIECE <= count; x += 2 * PIECE) {
        __m256i parts[RGB];
        for (int c = 0; c < RGB; c++)
            parts[c] = scatter_channel(load_32(channels[c] + x), c);
        for (int i = 0; i < RGB; i++)
            store_halves(packed + RGB * x + i * PIECE, packed + RGB * (x + PIECE) + i * PIECE,
                         take_in_turn(parts[i], parts[(i + 1) % RGB], parts[(i + 2) % RGB]));
    }
    uint8_t *const rest[RGB] = {channels[0] + x, channels[1] + x, channels[2] + x};
    merge_channels_portable(rest, count - x, packed + RGB * x);
}
#endif

void split_channels(Simd simd, const uint8_t *packed, size_t stride, int width, int rows,
                    const Plane out[RGB]) {
    CHOOSE(simd, split_channels)(packed, stride, width, rows, out);
}

void merge_channels(Simd simd, uint8_t *const channels[RGB], size_t count, uint8_t *packed) {
    CHOOSE(simd, merge_channels)(channels, count, packed);
}
