#include "resize.h"

static void blend_row_portable(const int16_t *weights, int count, int width, Plane source,
                               uint8_t *restrict out) {
    enum { PIECE = 512 };
    int32_t sums[PIECE];
    for (int x = 0; x < width; x += PIECE) {
        int length = round_up(min_int(PIECE, width - x), VECTOR_BYTES);
        for (int i = 0; i < length; i++)
            sums[i] = WEIGHT_HALF + weights[0] * (source.pixels + x)[i];
        for (int tap = 1; tap < count; tap++) {
            const uint8_t *pixels = plane_row(source, tap) + x;
            for (int i = 0; i < length; i++)
                sums[i] += weights[tap] * pixels[i];
        }
        for (int i = 0; i < length; i++)
            (out + x)[i] = sums[i] >> WEIGHT_BITS;
    }
}

INLINE void blend_column(const int16_t *restrict weights, int count, int rows, Plane source, Plane out) {
    for (int y = 0; y < rows; y++) {
        int32_t sum = WEIGHT_HALF;
        for (int tap = 0; tap < count; tap++)
            sum += weights[tap] * plane_row(source, y)[tap];
        *plane_row(out, y) = sum >> WEIGHT_BITS;
    }
}

/* A constant count lets the compiler unroll the taps, and keep their weights in registers. */
static void resize_rows_portable(const ColumnPlan *plan, int rows, Plane source, Plane out) {
    const Taps *taps = plan->taps;
    for (int x = 0; x < taps->outputs; x++) {
        const int16_t *weights = output_weights(taps, x);
        Plane from = plane_at(source, taps->firsts[x], 0), to = plane_at(out, x, 0);
        if (taps->counts[x] == 2)
            blend_column(weights, 2, rows, from, to);
        else if (taps->counts[x] == 3)
            blend_column(weights, 3, rows, from, to);
        else if (taps->counts[x] == 4)
            blend_column(weights, 4, rows, from, to);
        else
            blend_column(weights, taps->counts[x], rows, from, to);
    }
}

#if HAVE_AVX2
#include "resize_avx2.h"
#include "resize_avx512.h"
#elif HAVE_NEON
#include "resize_neon.h"
#endif

static bool plan_groups_portable(const Taps *taps, Scratch *memory, ColumnPlan *plan) {
    (void)taps, (void)memory, (void)plan;
    return true;
}

bool plan_columns(Simd simd, const Taps *taps, Scratch *memory, ColumnPlan *plan) {
    *plan = (ColumnPlan){.taps = taps};
    return CHOOSE_VECTOR(simd, plan_groups)(taps, memory, plan);
}

void resize_vertically(Simd simd, const Taps *taps, int first_row, int rows, int width, Plane source,
                       Plane out) {
    for (int y = first_row; y < first_row + rows; y++) {
        Plane first_tap = plane_at(source, 0, taps->firsts[y]);
        OR_AVX512(CHOOSE_VECTOR, simd, blend_row)
        (output_weights(taps, y), taps->counts[y], width, first_tap, plane_row(out, y - first_row));
    }
}

void resize_horizontally(Simd simd, const ColumnPlan *plan, int rows, Plane source, Plane out) {
    OR_AVX512(CHOOSE_VECTOR, simd, resize_rows)(plan, rows, source, out);
}
