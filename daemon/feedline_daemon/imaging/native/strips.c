/* Both passes are the same two steps: transpose 32 lines, so that a vector holds one place of many lines, and
 * blend those vectors. After the second pass the image is upright again. It is made a strip of 32 columns at
 * a time, so that what lies between the steps stays in the cache. */
#include "strips.h"

enum {
    LINES = VECTOR_BYTES,
    STEP_PAIRS = 8, /* that are transposed at once */
};

/* Two neighbouring pixels of each line, in an order that is each path's own. */
typedef struct {
    _Alignas(VECTOR_BYTES) int16_t values[2 * LINES];
} PixelPair;

/* Where there are too few lines, the last one is repeated. */
INLINE const uint8_t *line_of(Plane source, int lines, int line) {
    return plane_row(source, min_int(line, lines - 1));
}

static void transpose_portable(Plane source, int lines, int pairs, PixelPair *restrict out) {
    for (int line = 0; line < LINES; line++) {
        const uint8_t *pixels = line_of(source, lines, line);
        for (int pair = 0; pair < pairs; pair++) {
            out[pair].values[line] = pixels[2 * pair];
            out[pair].values[LINES + line] = pixels[2 * pair + 1];
        }
    }
}

static void pair_rows_portable(Plane source, int rows, PixelPair *restrict out) {
    for (int y = 0; y < rows; y += 2, out++) {
        const uint8_t *first = plane_row(source, y), *second = line_of(source, rows, y + 1);
        KEEP_LOOP
        for (int x = 0; x < LINES; x++) {
            out->values[x] = first[x];
            out->values[LINES + x] = second[x];
        }
    }
}

static void blend_portable(const PairTaps *taps, int first_output, int outputs, const PixelPair *source,
                           int first_pair, Plane out) {
    for (int i = 0, output = first_output; i < outputs; i++, output++) {
        const WeightPair *weights = pair_weights(taps, output);
        const PixelPair *pixels = source + (taps->firsts[output] - first_pair);
        int32_t sums[LINES] = {0};
        for (int pair = 0; pair < taps->counts[output]; pair++) {
            int16_t first = weights[pair * TAP_LANES], second = weights[pair * TAP_LANES] >> 16;
            KEEP_LOOP
            for (int line = 0; line < LINES; line++)
                sums[line] += first * pixels[pair].values[line] + second * pixels[pair].values[LINES + line];
        }
        if (taps->shares) {
            KEEP_LOOP
            for (int line = 0; line < LINES; line++)
                sums[line] = sums[line] * taps->shares[output] >> (SHARE_BITS - WEIGHT_BITS);
        }
        uint8_t *restrict bytes = plane_row(out, i);
        KEEP_LOOP
        for (int line = 0; line < LINES; line++)
            bytes[line] = clamp_to_byte((sums[line] + WEIGHT_HALF) >> WEIGHT_BITS);
    }
}

#if HAVE_AVX2
#include "strips_avx2.h"
#elif HAVE_NEON
#include "strips_neon.h"
#endif

typedef struct {
    Simd simd;
    const PairTaps *x_taps, *y_taps;
    PixelPair *columns; /* of the source: those that the strip needs, in 32 of its rows */
    PixelPair *rows;    /* of the strip after the horizontal pass: all of them */
} Passes;

static void resize_strip(const Passes *passes, int left, Plane source, Plane out) {
    const PairTaps *x_taps = passes->x_taps, *y_taps = passes->y_taps;
    int width = min_int(LINES, x_taps->outputs - left), first_pair = MAX_SIDE, end_pair = 0;
    for (int x = left; x < left + width; x++) {
        first_pair = min_int(first_pair, x_taps->firsts[x]);
        end_pair = max_int(end_pair, x_taps->firsts[x] + x_taps->counts[x]);
    }
    _Alignas(VECTOR_BYTES) uint8_t tile_bytes[LINES * LINES];
    Plane tile = {tile_bytes, LINES};
    for (int top = 0; top < y_taps->source_count; top += LINES) {
        Plane corner = plane_at(source, 2 * first_pair, top);
        CHOOSE_VECTOR(passes->simd, transpose)
        (corner, y_taps->source_count - top, end_pair - first_pair, passes->columns);
        CHOOSE_VECTOR(passes->simd, blend)(x_taps, left, width, passes->columns, first_pair, tile);
        CHOOSE_VECTOR(passes->simd, transpose)(tile, width, LINES / 2, passes->rows + top / 2);
    }
    CHOOSE_VECTOR(passes->simd, blend)(y_taps, 0, y_taps->outputs, passes->rows, 0, plane_at(out, left, 0));
}

/* The vertical pass alone, for which the columns are lines as they lie. */
static void resize_columns(Simd simd, const PairTaps *taps, int width, Plane source, PixelPair *rows,
                           Plane out) {
    for (int left = 0; left < width; left += LINES) {
        CHOOSE(simd, pair_rows)(plane_at(source, left, 0), taps->source_count, rows);
        CHOOSE_VECTOR(simd, blend)(taps, 0, taps->outputs, rows, 0, plane_at(out, left, 0));
    }
}

bool resize_in_strips(Simd simd, const StripPlan *plan, StripMemory *memory, int channels, Plane planes[]) {
    int source_width = plan->x.source_count, width = plan->x.outputs, height = plan->y.outputs;
    PairTaps last_taps = plan->y;
    /* If the vertical pass comes first, a second one only turns the image upright. */
    if (plan->vertical_first &&
        !compute_pair_taps(simd, &memory->copying_taps, FILTER_HAMMING, (Scaling){height, height, 1, 0}, 0,
                           height, false, &last_taps))
        return false;
    size_t stride = round_up(width, LINES), between_stride = round_up(source_width, LINES);
    enum { COLUMNS, ROWS, BETWEEN, RESIZED };
    uint64_t sizes[RESIZED + RGB] = {
        [COLUMNS] = round_up(divide_up(source_width, 2), STEP_PAIRS) * sizeof(PixelPair),
        [ROWS] =
            round_up(max_int(plan->y.source_count, last_taps.source_count), LINES) / 2 * sizeof(PixelPair),
        [BETWEEN] = plan->vertical_first ? plane_bytes(source_width, height, between_stride) : 0,
    };
    for (int c = 0; c < channels; c++)
        sizes[RESIZED + c] = (uint64_t)stride * height;
    void *pieces[RESIZED + RGB];
    if (!reserve_pieces(&memory->pieces, RESIZED + channels, sizes, pieces))
        return false;
    Passes passes = {simd, &plan->x, &last_taps, pieces[COLUMNS], pieces[ROWS]};
    for (int c = 0; c < channels; c++) {
        Plane source = planes[c], between = {pieces[BETWEEN], between_stride};
        if (plan->vertical_first) {
            resize_columns(simd, &plan->y, source_width, source, passes.rows, between);
            source = between;
        }
        planes[c] = (Plane){pieces[RESIZED + c], stride};
        for (int left = 0; left < width; left += LINES)
            resize_strip(&passes, left, source, planes[c]);
    }
    return true;
}
