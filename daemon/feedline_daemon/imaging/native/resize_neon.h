/* The NEON part of resize.c. */
#pragma once

#include "neon.h"

INLINE void blend_taps(const int16_t *restrict weights, int count, int width, Plane source,
                       uint8_t *restrict out) {
    for (int x = 0; x < width; x += NEON_BYTES) {
        Sums sums[2];
        for (int half = 0; half < 2; half++)
            sums[half] = multiply(widen_half(vld1q_u8(source.pixels + x), half), vdupq_n_s16(weights[0]));
        for (int tap = 1; tap < count; tap++) {
            uint8x16_t pixels = vld1q_u8(plane_row(source, tap) + x);
            for (int half = 0; half < 2; half++)
                sums[half] = multiply_add(sums[half], widen_half(pixels, half), vdupq_n_s16(weights[tap]));
        }
        vst1q_u8(out + x, vqmovun_high_s16(vqmovun_s16(ROUND_SUMS(sums[0], WEIGHT_BITS)),
                                           ROUND_SUMS(sums[1], WEIGHT_BITS)));
    }
}

static void blend_row_neon(const int16_t *weights, int count, int width, Plane source,
                           uint8_t *restrict out) {
    if (count == 2)
        blend_taps(weights, 2, width, source, out);
    else if (count == 3)
        blend_taps(weights, 3, width, source, out);
    else if (count == 4)
        blend_taps(weights, 4, width, source, out);
    else
        blend_taps(weights, count, width, source, out);
}

enum {
    GROUP_OUTPUTS = NEON_SHORTS,   /* outputs that are made together */
    GROUP_PIXELS = 2 * NEON_BYTES, /* that one table look-up chooses from */
    MAX_GROUP_TAPS = 8,
    LOOK_UP_ZERO = 0xFF00, /* in a 16-bit place: clear the upper byte */
};

_Static_assert(GROUP_PIXELS - 1 <= ROW_OVERRUN, "a group may start at the last pixel of a row");

typedef struct ColumnGroup {
    uint16_t places[MAX_GROUP_TAPS][GROUP_OUTPUTS];
    int16_t weights[MAX_GROUP_TAPS][GROUP_OUTPUTS];
    int32_t start, first_output;
} ColumnGroup;

/* False if its pixels are too far apart for one look-up. */
static bool plan_group(const Taps *taps, int first_output, ColumnGroup *group) {
    const int32_t *firsts = taps->firsts + first_output;
    group->first_output = first_output;
    group->start = min_int(firsts[0], firsts[GROUP_OUTPUTS - 1]);
    for (int i = 0; i < GROUP_OUTPUTS; i++) {
        int offset = firsts[i] - group->start;
        if (offset + taps->counts[first_output + i] > GROUP_PIXELS)
            return false;
        for (int tap = 0; tap < taps->most_taps; tap++) {
            group->places[tap][i] = LOOK_UP_ZERO | (offset + tap);
            group->weights[tap][i] = output_weights(taps, first_output + i)[tap];
        }
    }
    return true;
}

static bool plan_groups_neon(const Taps *taps, Scratch *memory, ColumnPlan *plan) {
    if (taps->outputs < GROUP_OUTPUTS || taps->most_taps > MAX_GROUP_TAPS)
        return true;
    int count = divide_up(taps->outputs, GROUP_OUTPUTS);
    ColumnGroup *groups = reserve(memory, count * sizeof *groups);
    if (!groups)
        return false;
    /* The last group overlaps the one before it, and so stays inside the row. */
    for (int i = 0; i < count; i++)
        if (!plan_group(taps, min_int(i * GROUP_OUTPUTS, taps->outputs - GROUP_OUTPUTS), &groups[i]))
            return true;
    plan->groups = groups;
    return true;
}

INLINE int16x8_t look_up(uint8x16x2_t pixels, const uint16_t places[GROUP_OUTPUTS]) {
    return vreinterpretq_s16_u8(vqtbl2q_u8(pixels, vreinterpretq_u8_u16(vld1q_u16(places))));
}

INLINE void look_up_rows(const ColumnGroup *restrict group, int count, int rows, Plane source, Plane out) {
    source = plane_at(source, group->start, 0);
    out = plane_at(out, group->first_output, 0);
    for (int y = 0; y < rows; y++) {
        const uint8_t *row = plane_row(source, y);
        uint8x16x2_t pixels = {{vld1q_u8(row), vld1q_u8(row + NEON_BYTES)}};
        Sums sums = multiply(look_up(pixels, group->places[0]), vld1q_s16(group->weights[0]));
        for (int tap = 1; tap < count; tap++)
            sums = multiply_add(sums, look_up(pixels, group->places[tap]), vld1q_s16(group->weights[tap]));
        vst1_u8(plane_row(out, y), vqmovun_s16(ROUND_SUMS(sums, WEIGHT_BITS)));
    }
}

/* For steep reductions, where one output has enough taps to fill vectors by itself. */
static void sum_long_taps(const Taps *taps, int rows, Plane source, Plane out) {
    for (int x = 0; x < taps->outputs; x++) {
        const int16_t *weights = output_weights(taps, x);
        int first = taps->firsts[x], count = taps->counts[x];
        for (int y = 0; y < rows; y++) {
            const uint8_t *pixels = plane_row(source, y) + first;
            Sums sums = {vdupq_n_s32(0), vdupq_n_s32(0)};
            for (int tap = 0; tap < count; tap += WEIGHT_GROUP)
                sums = multiply_add(sums, vreinterpretq_s16_u16(vmovl_u8(vld1_u8(pixels + tap))),
                                    vld1q_s16(weights + tap));
            plane_row(out, y)[x] = (vaddvq_s32(vaddq_s32(sums.low, sums.high)) + WEIGHT_HALF) >> WEIGHT_BITS;
        }
    }
}

static void resize_rows_neon(const ColumnPlan *plan, int rows, Plane source, Plane out) {
    if (!plan->groups) {
        sum_long_taps(plan->taps, rows, source, out);
        return;
    }
    int count = plan->taps->most_taps;
    for (int i = 0; i < divide_up(plan->taps->outputs, GROUP_OUTPUTS); i++) {
        if (count == 2)
            look_up_rows(&plan->groups[i], 2, rows, source, out);
        else if (count == 3)
            look_up_rows(&plan->groups[i], 3, rows, source, out);
        else if (count == 4)
            look_up_rows(&plan->groups[i], 4, rows, source, out);
        else
            look_up_rows(&plan->groups[i], count, rows, source, out);
    }
}
