/* The loops over lanes have no branches, so that the compiler makes vectors of them. Nothing here calls the
 * math library, whose last bits differ between machines. */
#include "filters.h"

#define PI_SQUARED 9.8696044f

/* A box in a draft. Whole pixels of that would move an output by up to half its width, so each counts by how
 * much of it the box covers. */
static const Filter FILTER_COVERAGE = FILTER_COUNT;

/* Positions are counted in units of 1 / (2 * resized_size) full-size pixels, where all of them are whole
 * numbers. */
typedef struct {
    int source_size, box_size, resized_size;
    int box_start;
    int first_output, step; /* of the outputs, which is -1 for a flip */
    int pitch;              /* from one source pixel to the next */
    int unit;               /* what the filter takes for 1 */
    int radius;
} Scale;

INLINE float positive_part(float value) {
    return 0.5f * (value + __builtin_fabsf(value));
}

/* sin(pi x) / (pi x) to within 2e-7 for x up to 1, and 0 beyond. It takes the square of x. */
INLINE float sinc_lobe(float square) {
    float fit =
        0.99999993f +
        square * (-0.64492930f + square * (0.16675723f + square * (-0.02375740f + square * 0.00193267f)));
    return positive_part(1 - square) * fit;
}

/* `pitch` is the width of a source pixel, in the units of x. */
INLINE float height_at(Filter filter, float x, float pitch) {
    if (filter == FILTER_BICUBIC) { /* Keys's, with a = -0.5 */
        float outer = positive_part(2 - __builtin_fabsf(x)), inner = positive_part(1 - __builtin_fabsf(x));
        return 0.5f * outer * outer * (outer - 1) + inner * inner * (1 - 2 * inner);
    }
    if (filter == FILTER_LANCZOS) { /* sinc(x) sinc(x / 3), by the sine of a triple angle */
        float square = x * x * (1.0f / 9), window = sinc_lobe(square);
        return window * window * (1 - 4 * PI_SQUARED / 3 * square * window * window);
    }
    if (filter == FILTER_HAMMING) { /* sinc(x) (0.54 + 0.46 cos(pi x)), by the cosine of a double angle */
        float half = sinc_lobe(x * x / 4);
        return sinc_lobe(x * x) * (1 - 0.23f * PI_SQUARED * x * x * half * half);
    }
    if (filter == FILTER_COVERAGE) {
        float inside = (0.5f - __builtin_fabsf(x)) / pitch;
        return positive_part(inside + 0.5f) - positive_part(inside - 0.5f);
    }
    return 1;
}

INLINE double center_of(Scale scale, int output) {
    return scale.box_start + (2 * (scale.first_output + scale.step * output) + 1) * (double)scale.box_size;
}

/* How many source pixels have their center before `position`. The quotient's whole part is exact. */
INLINE int pixels_before(Scale scale, double position) {
    return clamp_int((position + (scale.pitch / 2 - 1)) / scale.pitch, 0, scale.source_size);
}

/* A pixel's center often lies on the very edge of a box. Whether it counts then depends on how doubles
 * round, so these are the operations that decide it in Pillow. */
INLINE void find_box(Scale scale, int output, int32_t *first, int32_t *end) {
    double ratio = (double)scale.source_size / scale.resized_size, width = ratio < 1 ? 1 : ratio;
    double center = (scale.first_output + scale.step * output + 0.5) * ratio;
    int low = clamp_int(center - width / 2 + 0.5, 0, scale.source_size - 1);
    int high = min_int(center + width / 2 + 0.5, scale.source_size);
    low += (low - center + 0.5) * (1 / width) <= -0.5;
    high -= (high - 1 - center + 0.5) * (1 / width) > 0.5;
    *first = min_int(low, scale.source_size - 1);
    *end = max_int(high, *first + 1);
}

/* Half away from zero. */
INLINE int round_symmetrically(float value) {
    return value + __builtin_copysignf(0.5f, value);
}

/* Rounds the running sum, not each weight, so that errors do not pile up over many taps. The sum is exact and
 * is counted from its middle, which makes the weights of mirrored outputs exact mirror images. */
INLINE void normalize(int pairs, const int32_t (*restrict heights)[TAP_LANES], const int32_t *restrict totals,
                      WeightPair *restrict weights) {
    int32_t sums[TAP_LANES], given[TAP_LANES];
    float factors[TAP_LANES];
    KEEP_LOOP
    for (int lane = 0; lane < TAP_LANES; lane++) {
        sums[lane] = -totals[lane];
        given[lane] = -WEIGHT_HALF;
        factors[lane] = (float)WEIGHT_HALF / totals[lane];
    }
    for (int pair = 0; pair < pairs; pair++, heights += 2, weights += TAP_LANES) {
        KEEP_LOOP
        for (int lane = 0; lane < TAP_LANES; lane++) {
            int32_t halfway = sums[lane] + 2 * heights[0][lane];
            sums[lane] = halfway + 2 * heights[1][lane];
            int first = round_symmetrically(halfway * factors[lane]);
            int second = round_symmetrically(sums[lane] * factors[lane]);
            weights[lane] = (uint16_t)(first - given[lane]) | (uint32_t)(second - first) << 16;
            given[lane] = second;
        }
    }
}

INLINE void share_evenly(int pairs, const int32_t (*restrict heights)[TAP_LANES],
                         const int32_t *restrict totals, WeightPair *restrict weights,
                         int32_t *restrict shares) {
    KEEP_LOOP
    for (int lane = 0; lane < TAP_LANES; lane++)
        shares[lane] = (double)(1 << SHARE_BITS) / totals[lane] + 0.5;
    for (int pair = 0; pair < pairs; pair++, heights += 2, weights += TAP_LANES) {
        KEEP_LOOP
        for (int lane = 0; lane < TAP_LANES; lane++)
            weights[lane] = heights[0][lane] | heights[1][lane] << 16;
    }
}

/* On entry `firsts` and `counts` hold the first pixel of each output and the one after its last. */
INLINE void weigh(Filter filter, Scale scale, int32_t (*restrict heights)[TAP_LANES], const PairTaps *taps) {
    const float per_unit = 1.0f / scale.unit;
    const float peak = filter == FILTER_BOX ? 1 : 0x1p28f * scale.pitch / scale.unit; /* sums fit 32 bits */
    const int pairs = taps->most_pairs, start = taps->source_start;
    for (int output = 0; output < taps->outputs; output += TAP_LANES) {
        int32_t *restrict firsts = taps->firsts + output, *restrict counts = taps->counts + output;
        int32_t skips[TAP_LANES], ends[TAP_LANES], distances[TAP_LANES], totals[TAP_LANES] = {0};
        KEEP_LOOP
        for (int lane = 0; lane < TAP_LANES; lane++) {
            skips[lane] = (firsts[lane] - start) & 1;
            int pixel = firsts[lane] - skips[lane];
            ends[lane] = counts[lane] - pixel;
            distances[lane] =
                (pixel + 0.5) * scale.pitch - center_of(scale, min_int(output + lane, taps->outputs - 1));
            firsts[lane] = (pixel - start) >> 1;
            counts[lane] = (ends[lane] + 1) >> 1;
        }
        for (int tap = 0; tap < 2 * pairs; tap++) {
            KEEP_LOOP
            for (int lane = 0; lane < TAP_LANES; lane++) {
                int32_t inside = -((tap >= skips[lane]) & (tap < ends[lane]));
                float x = ((distances[lane] + tap * scale.pitch) & inside) * per_unit;
                totals[lane] += heights[tap][lane] =
                    (int32_t)(height_at(filter, x, scale.pitch * per_unit) * peak) & inside;
            }
        }
        if (filter == FILTER_BOX)
            share_evenly(pairs, heights, totals, pair_weights(taps, output), taps->shares + output);
        else
            normalize(pairs, heights, totals, pair_weights(taps, output));
    }
}

INLINE void fill_taps(Filter filter, Scale scale, void *heights, PairTaps *taps) {
    int32_t *restrict firsts = taps->firsts, *restrict ends = taps->counts;
    int outputs = taps->outputs, start = scale.source_size, end = 0;
    if (filter == FILTER_BOX) {
        for (int i = 0; i < outputs; i++)
            find_box(scale, i, &firsts[i], &ends[i]);
    } else {
        for (int i = 0; i < outputs; i++) {
            firsts[i] = pixels_before(scale, center_of(scale, i) - scale.radius + 1);
            ends[i] = pixels_before(scale, center_of(scale, i) + scale.radius);
        }
    }
    for (int i = 0; i < outputs; i++) {
        start = min_int(start, firsts[i]);
        end = max_int(end, ends[i]);
    }
    for (int i = outputs; i % TAP_LANES; i++) { /* spare lanes repeat the last output */
        firsts[i] = firsts[i - 1];
        ends[i] = ends[i - 1];
    }
    taps->source_start = start;
    taps->source_count = end - start;

    if (filter == FILTER_BICUBIC)
        weigh(FILTER_BICUBIC, scale, heights, taps);
    else if (filter == FILTER_LANCZOS)
        weigh(FILTER_LANCZOS, scale, heights, taps);
    else if (filter == FILTER_BOX)
        weigh(FILTER_BOX, scale, heights, taps);
    else if (filter == FILTER_COVERAGE)
        weigh(FILTER_COVERAGE, scale, heights, taps);
    else
        weigh(FILTER_HAMMING, scale, heights, taps);
}

static void fill_taps_portable(Filter filter, Scale scale, void *heights, PairTaps *taps) {
    fill_taps(filter, scale, heights, taps);
}

#if HAVE_AVX2
AVX2 static void fill_taps_avx2(Filter filter, Scale scale, void *heights, PairTaps *taps) {
    fill_taps(filter, scale, heights, taps);
}
#endif

bool compute_pair_taps(Simd simd, Scratch *memory, Filter filter, Scaling scaling, int first_output,
                       int outputs, bool flip, PairTaps *taps) {
    static const int widths[FILTER_COUNT] = {
        [FILTER_BICUBIC] = 4, [FILTER_LANCZOS] = 6,       [FILTER_BOX] = 1,
        [FILTER_HAMMING] = 2, [FILTER_PLAIN_HAMMING] = 2,
    };
    int source_size = source_pixels(scaling), box_size = scaling.box_size,
        resized_size = scaling.resized_size;
    if (box_size == resized_size)
        filter = FILTER_HAMMING; /* which copies with one tap */
    int unit = 2 * (filter == FILTER_PLAIN_HAMMING ? resized_size : max_int(box_size, resized_size));
    Scale scale = {
        .source_size = source_size,
        .box_size = box_size,
        .resized_size = resized_size,
        .box_start = 2 * resized_size * scaling.inset,
        .first_output = flip ? first_output + outputs - 1 : first_output,
        .step = flip ? -1 : 1,
        .pitch = 2 * resized_size * scaling.reduction,
        .unit = unit,
        .radius = unit / 2 * widths[filter],
    };
    if (filter == FILTER_BOX && scaling.reduction > 1) {
        filter = FILTER_COVERAGE;
        scale.radius += scale.pitch / 2;
    }
    /* A box may have a pixel on both of its edges, and any output may start in the middle of a pair. */
    int most_taps = min_int(divide_up(2 * scale.radius + (filter == FILTER_BOX), scale.pitch), source_size);
    uint64_t pairs = most_taps / 2 + 1, lanes = round_up(outputs, TAP_LANES);
    enum { FIRSTS, COUNTS, SHARES, WEIGHTS, HEIGHTS, PIECES };
    uint64_t sizes[PIECES] = {lanes * sizeof *taps->firsts, lanes * sizeof *taps->counts,
                              lanes * sizeof *taps->shares, lanes * pairs * sizeof *taps->weights,
                              2 * pairs * TAP_LANES * sizeof(int32_t)};
    void *pieces[PIECES];
    if (!reserve_pieces(memory, PIECES, sizes, pieces))
        return false;
    *taps = (PairTaps){
        .outputs = outputs,
        .most_pairs = pairs,
        .firsts = pieces[FIRSTS],
        .counts = pieces[COUNTS],
        .weights = pieces[WEIGHTS],
        .shares = filter == FILTER_BOX ? pieces[SHARES] : NULL,
    };
    CHOOSE(simd, fill_taps)(filter, scale, pieces[HEIGHTS], taps);
    return true;
}
