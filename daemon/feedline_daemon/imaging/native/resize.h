/* The two passes of a resize. Both may read ROW_OVERRUN bytes past the end of a source row. */
#pragma once

#include "taps.h"

/* Makes `rows` output rows from `first_row` on. Those of `out` need room for `width` rounded up to whole
 * vectors. */
void resize_vertically(Simd simd, const Taps *taps, int first_row, int rows, int width, Plane source,
                       Plane out);

/* The horizontal taps, rearranged for the vector path if it can use shuffles on them. */
typedef struct {
    const Taps *taps;
    const struct ColumnGroup *groups;    /* or NULL */
    const struct ByteGroup *byte_groups; /* AVX2 may have these instead */
} ColumnPlan;

bool plan_columns(Simd simd, const Taps *taps, Scratch *memory, ColumnPlan *plan);

/* Writes nothing outside the outputs of each row. */
void resize_horizontally(Simd simd, const ColumnPlan *plan, int rows, Plane source, Plane out);
