#include "taps.h"

enum { RECIPROCAL_BITS = 48 };

/* Positions are counted in units of 1 / (2 * resized_size) full-size pixels, where all of them are whole
 * numbers. */
typedef struct {
    int64_t pitch;  /* from one source pixel to the next */
    int64_t radius; /* of the triangle: a source pixel or an output pixel, whichever is larger */
} Triangle;

INLINE int64_t pixel_center(Triangle filter, int pixel) {
    return pixel * filter.pitch + filter.pitch / 2;
}
INLINE int64_t height_at(Triangle filter, int64_t distance) {
    return filter.radius - llabs(distance);
}

/* Rounds the running sum, not each weight, so that errors do not pile up over many taps. A sum past the
 * middle is rounded from the other end, which makes the weights of mirrored outputs exact mirror images. */
INLINE void normalize(Triangle filter, int64_t first_distance, int count, int16_t *weights) {
    uint64_t total = 0, sum = 0;
    for (int i = 0; i < count; i++)
        total += height_at(filter, first_distance + i * filter.pitch);
    uint64_t reciprocal = ((uint64_t)WEIGHT_ONE << RECIPROCAL_BITS) / total;
    int given = 0;
    for (int i = 0; i < count; i++) {
        sum += height_at(filter, first_distance + i * filter.pitch);
        bool past_middle = 2 * sum > total;
        uint64_t part = past_middle ? total - sum : sum;
        int rounded = (part * reciprocal + (UINT64_C(1) << (RECIPROCAL_BITS - 1))) >> RECIPROCAL_BITS;
        int due = past_middle ? WEIGHT_ONE - rounded : rounded;
        weights[i] = due - given;
        given = due;
    }
}

/* How many source pixels have their center before `position`. */
INLINE int pixels_before(Triangle filter, int64_t position, int source_size) {
    int64_t pixels = (position + filter.pitch / 2 - 1) / filter.pitch;
    return pixels < 0 ? 0 : pixels > source_size ? source_size : pixels;
}

bool compute_taps(Scratch *memory, Scaling scaling, int first_output, int outputs, bool flip, Taps *taps) {
    Triangle filter = {.pitch = 2 * scaling.resized_size * scaling.reduction,
                       .radius = 2 * max_int(scaling.box_size, scaling.resized_size)};
    int source_size = source_pixels(scaling), box_start = 2 * scaling.resized_size * scaling.inset;
    int weight_stride = round_up(divide_up(2 * filter.radius, filter.pitch), WEIGHT_GROUP);
    size_t weight_bytes = (size_t)outputs * weight_stride * sizeof(int16_t);
    uint64_t sizes[] = {outputs * sizeof *taps->firsts, outputs * sizeof *taps->counts, weight_bytes};
    void *pieces[3];
    if (!reserve_pieces(memory, 3, sizes, pieces))
        return false;
    *taps = (Taps){
        .outputs = outputs,
        .weight_stride = weight_stride,
        .firsts = pieces[0],
        .counts = pieces[1],
        .weights = memset(pieces[2], 0, weight_bytes),
    };
    for (int i = 0; i < outputs; i++) {
        int64_t center = box_start + (2 * (int64_t)(first_output + i) + 1) * scaling.box_size;
        int first = pixels_before(filter, center - filter.radius + 1, source_size);
        int end = pixels_before(filter, center + filter.radius, source_size);
        if (i == 0)
            taps->source_start = first;
        taps->source_count = end - taps->source_start;
        taps->most_taps = max_int(taps->most_taps, end - first);
        int output = flip ? outputs - 1 - i : i;
        taps->firsts[output] = first - taps->source_start;
        taps->counts[output] = end - first;
        normalize(filter, pixel_center(filter, first) - center, end - first, output_weights(taps, output));
    }
    return true;
}
