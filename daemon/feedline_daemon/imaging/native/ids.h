/* A mask's ids, which are only ever copied. Each has one or two bytes. */
#pragma once

#include "base.h"

/* Repeats each of `count` ids by its length. False unless they fill `out` exactly. */
bool expand_runs(const uint8_t *ids, const uint8_t *lengths, size_t count, size_t id_bytes, uint8_t *out,
                 size_t out_ids);

/* Along one axis: the patch has `size` pixels from `start` on, and each of `count` outputs shows the pixel
 * that `places` names. Any values are safe. */
typedef struct {
    int64_t start;
    size_t size, count;
    const int64_t *places;
} Lookup;

/* Writes all of `out`, with 0 for places outside the patch. False if memory runs out. */
bool look_up_ids(const uint8_t *patch, size_t id_bytes, Lookup y, Lookup x, uint8_t *out);
