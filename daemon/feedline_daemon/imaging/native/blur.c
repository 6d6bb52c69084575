/* A row of RGBRGB... is filtered as a run of bytes whose neighbours are three apart. */
#include "blur.h"

#include "scratch.h"

enum { PASSES = 3, WEIGHT_BITS = 24 };

typedef struct {
    int reach;             /* whole pixels to either side */
    uint32_t inner, outer; /* the weight of each of those, and of the next one */
} Box;

static Box box_of(float radius) {
    int reach = (int)radius;
    uint32_t inner = (uint32_t)((1 << WEIGHT_BITS) / (radius * 2 + 1));
    return (Box){reach, inner, ((1 << WEIGHT_BITS) - (2 * reach + 1) * inner) / 2};
}

INLINE void add_run(uint32_t *restrict sums, const uint8_t *restrict run, size_t count) {
    for (size_t i = 0; i < count; i++)
        sums[i] += run[i];
}

INLINE void weigh(Box box, const uint32_t *sums, const uint8_t *before, const uint8_t *after, size_t count,
                  uint8_t *restrict out) {
    for (size_t i = 0; i < count; i++)
        out[i] = (sums[i] * box.inner + (before[i] + after[i]) * box.outer + (1 << (WEIGHT_BITS - 1))) >>
                 WEIGHT_BITS;
}

/* `padded` has room for the row, and for its outermost pixels repeated past the box's reach. */
INLINE void blur_across(Box box, uint8_t *row, size_t count, uint8_t *padded, uint32_t *sums) {
    ptrdiff_t margin = RGB * (box.reach + 1);
    uint8_t *middle = memcpy(padded + margin, row, count);
    for (ptrdiff_t at = 0; at < margin; at += RGB) {
        memcpy(padded + at, row, RGB);
        memcpy(middle + count + at, row + count - RGB, RGB);
    }
    memset(sums, 0, count * sizeof *sums);
    for (int x = -box.reach; x <= box.reach; x++)
        add_run(sums, middle + RGB * x, count);
    weigh(box, sums, middle - margin, middle + margin, count, row);
}

INLINE const uint8_t *nearest_row(PackedImage image, int y) {
    return packed_row(image, clamp_int(y, 0, image.height - 1));
}

INLINE void blur_down(Box box, PackedImage source, PackedImage out, uint32_t *restrict sums) {
    size_t count = (size_t)RGB * source.width;
    memset(sums, 0, count * sizeof *sums);
    for (int y = -box.reach; y <= box.reach; y++)
        add_run(sums, nearest_row(source, y), count);
    for (int y = 0; y < source.height; y++) {
        const uint8_t *next = nearest_row(source, y + box.reach + 1),
                      *first = nearest_row(source, y - box.reach);
        weigh(box, sums, nearest_row(source, y - box.reach - 1), next, count, packed_row(out, y));
        for (size_t i = 0; i < count; i++)
            sums[i] += next[i] - first[i];
    }
}

INLINE void blur(Box box, PackedImage image, PackedImage spare, uint8_t *padded, uint32_t *sums) {
    size_t count = (size_t)RGB * image.width;
    for (int y = 0; y < image.height; y++) {
        uint8_t *row = memcpy(packed_row(spare, y), packed_row(image, y), count);
        for (int pass = 0; pass < PASSES; pass++)
            blur_across(box, row, count, padded, sums);
    }
    for (int pass = 0; pass < PASSES; pass++) /* an odd number of them, so the last writes to `image` */
        blur_down(box, pass % 2 ? image : spare, pass % 2 ? spare : image, sums);
}

static void blur_portable(Box box, PackedImage image, PackedImage spare, uint8_t *padded, uint32_t *sums) {
    blur(box, image, spare, padded, sums);
}

#if HAVE_AVX2
AVX2 static void blur_avx2(Box box, PackedImage image, PackedImage spare, uint8_t *padded, uint32_t *sums) {
    blur(box, image, spare, padded, sums);
}
#endif

bool blur_image(Simd simd, float radius, PackedImage image) {
    if (!(radius >= 0 && radius <= MAX_BOX_RADIUS))
        return false;
    Box box = box_of(radius);
    uint64_t count = (uint64_t)RGB * image.width;
    enum { SPARE, PADDED, SUMS, PIECES };
    uint64_t sizes[PIECES] = {count * image.height, count + 2 * RGB * (box.reach + 1),
                              count * sizeof(uint32_t)};
    void *pieces[PIECES];
    Scratch scratch = {0};
    bool has_memory = reserve_pieces(&scratch, PIECES, sizes, pieces);
    if (has_memory) {
        PackedImage spare = {pieces[SPARE], image.width, image.height};
        CHOOSE(simd, blur)(box, image, spare, pieces[PADDED], pieces[SUMS]);
    }
    free(scratch.memory);
    return has_memory;
}
