/* A strict decoder for JPEGs of several scans, progressive or sequential. It gives coefficients, not pixels.
 */
#pragma once

#include "index.h"

enum { SIGN_BIT = 15 };

/* The blocks of an image, in the order of a scan that interleaves all components. */
typedef struct {
    /* In zig-zag order, and not dequantised. The DC is in two's complement, and within 15 bits. Any other is
     * a magnitude, with SIGN_BIT set if it is negative. */
    uint16_t (*values)[BLOCK_SIZE];
    uint64_t *nonzero; /* for each block, a bit for each AC coefficient that is not zero */
} Coefficients;

/* Goes on from `parse_first_scan` to the end of the image, and leaves each component's quantizers in `jpeg`.
 * Refuses all damage that shows, and a file that lacks any bit of any coefficient: libjpeg smooths its
 * blocks. */
IndexOutcome decode_scans(Indexer *indexer, Declared *declared, Jpeg *jpeg, ScanHeader header,
                          Coefficients *coefficients);
