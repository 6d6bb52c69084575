#include "png.h"

#include "inflate.h"

/* Each row starts with one of these, which says from which neighbours its bytes are predicted. */
enum { NONE, LEFT, ABOVE, AVERAGE, PAETH };

enum { MAX_CHANNELS = 4, LIBPNG_MAX_SIDE = 1000000 };

/* The neighbour that is nearest to left + above - corner, the first of them on a tie. With the three
 * distances written out, only the place of one number among the other two neighbours is left to decide. */
INLINE int paeth(int left, int above, int corner) {
    int low = min_int(left, above), high = max_int(left, above), place = 3 * corner - above - left;
    int unless_high = place >= high ? low : corner;
    return unless_high ^ ((unless_high ^ high) & -(place <= low));
}

/* A byte depends only on its own channel, so alpha is left as it is. */
INLINE void undo_filter(int filter, int channels, uint8_t *restrict row, const uint8_t *restrict above,
                        int width) {
    int lefts[RGB] = {0}, corners[RGB] = {0};
    for (int x = 0; x < width; x++, row += channels, above += channels) {
        for (int c = 0; c < (channels < RGB ? 1 : RGB); c++) {
            int predicted = filter == LEFT      ? lefts[c]
                            : filter == AVERAGE ? (lefts[c] + above[c]) / 2
                                                : paeth(lefts[c], above[c], corners[c]);
            lefts[c] = row[c] += predicted;
            corners[c] = above[c];
        }
    }
}

INLINE void decode_row(int filter, int channels, uint8_t *restrict row, const uint8_t *restrict above,
                       int width) {
    if (filter == ABOVE)
        for (int i = 0; i < width * channels; i++)
            row[i] += above[i];
    else if (filter == LEFT)
        undo_filter(LEFT, channels, row, above, width);
    else if (filter == AVERAGE)
        undo_filter(AVERAGE, channels, row, above, width);
    else if (filter == PAETH)
        undo_filter(PAETH, channels, row, above, width);
}

INLINE void copy_as_rgb(int channels, const uint8_t *restrict from, int width, uint8_t *restrict to) {
    if (channels == RGB)
        memcpy(to, from, width * RGB);
    else
        for (int x = 0; x < width; x++)
            for (int c = 0; c < RGB; c++)
                to[x * RGB + c] = from[x * channels + (channels < RGB ? 0 : c)];
}

/* A row of zeros comes before `rows`. Nothing to the right of the box or below it is needed. */
INLINE void decode_box(int channels, uint8_t *rows, size_t stride, int x, int y, PackedImage out) {
    int first = y;
    while (first > 0 && rows[first * stride] > LEFT)
        first--;
    for (int i = first; i < y + out.height; i++) {
        uint8_t *row = rows + i * stride + 1;
        decode_row(row[-1], channels, row, row - stride, x + out.width);
        if (i >= y)
            copy_as_rgb(channels, row + x * channels, out.width, packed_row(out, i - y));
    }
}

static bool has_known_filters(const uint8_t *rows, size_t stride, int height) {
    for (int y = 0; y < height; y++)
        if (rows[y * stride] > PAETH)
            return false;
    return true;
}

bool decode_png(Simd simd, const Png *png, int x, int y, PackedImage out) {
    if (png->channels < 1 || png->channels > MAX_CHANNELS ||
        max_int(png->width, png->height) > LIBPNG_MAX_SIDE || min_int(x, y) < 0 ||
        (int64_t)x + out.width > png->width || (int64_t)y + out.height > png->height ||
        (int64_t)png->width * png->height > OPENCV_MAX_PIXELS)
        return false;
    size_t stride = 1 + (size_t)png->width * png->channels;
    uint64_t length = (uint64_t)stride * png->height;
    uint8_t *memory = length < PTRDIFF_MAX / 2 ? malloc(stride + length + INFLATE_PADDING_BYTES) : NULL;
    if (!memory)
        return false;
    uint8_t *rows = (uint8_t *)memset(memory, 0, stride) + stride;
    bool is_sound =
        inflate_exactly(simd, png->stream, rows, length) && has_known_filters(rows, stride, png->height);
    /* Each number of channels gets loops of its own. */
#pragma GCC unroll 4
    for (int channels = 1; channels <= MAX_CHANNELS; channels++)
        if (is_sound && channels == png->channels)
            decode_box(channels, rows, stride, x, y, out);
    free(memory);
    return is_sound;
}
