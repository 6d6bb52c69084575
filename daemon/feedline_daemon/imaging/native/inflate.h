/* A strict decoder for zlib streams whose length is known, made for the short literal codes of a photo. */
#pragma once

#include "base.h"

/* The end of the output is checked once for several literals, and a match is copied in whole words. */
enum { INFLATE_PADDING_BYTES = 16 };

/* False unless all of `stream` is one sound stream of exactly `length` bytes. What it takes, zlib takes too.
 * `out` needs INFLATE_PADDING_BYTES more. */
bool inflate_exactly(Simd simd, Bytes stream, uint8_t *out, size_t length);
