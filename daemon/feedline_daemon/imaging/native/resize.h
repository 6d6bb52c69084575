/* The two passes of a resize. Both read scratch memory, and may read past the end of a row. */
#pragma once

#include "taps.h"

/* Makes `rows` output rows from `first_row` on. Those of `out` need room for `width` rounded up to whole
 * vectors. */
void resize_vertically(bool avx2, const Taps *taps, int first_row, int rows, int width, Plane source,
                       Plane out);

/* The horizontal taps, rearranged for the vector path if it can use shuffles on them. */
typedef struct {
    const Taps *taps;
    const struct ColumnGroup *groups; /* or NULL */
} ColumnPlan;

bool plan_columns(bool avx2, const Taps *taps, Scratch *memory, ColumnPlan *plan);

/* Writes nothing outside the outputs of each row. */
void resize_horizontally(bool avx2, const ColumnPlan *plan, int rows, Plane source, Plane out);
