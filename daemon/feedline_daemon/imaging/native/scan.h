/* A whole scan, copied without its stuffing and its restart markers. */
#pragma once

#include "huffman.h"
#include "scratch.h"

/* The end of the data is checked once a block, so a block and one more word may be read past it. */
enum { SCAN_PADDING_BYTES = BLOCK_SIZE * MAX_SYMBOL_BITS / 8 + 16 };

/* A segment is the data between two markers. Positions are in bits, from the start of `plain`. */
typedef struct {
    uint8_t *plain;
    size_t length;
    int segment_count;
    uint64_t *segment_ends;
    size_t end_in_file; /* the byte after the last segment */
} Scan;

/* For the scan at `jpeg->scan_start`, which has this many MCUs. False if memory runs out. */
bool reserve_scan(Scratch *memory, const Jpeg *jpeg, int mcus, Scan *scan);

/* False unless the restart markers are exactly those that the header calls for. */
bool copy_scan(const Jpeg *jpeg, Scan *scan);

/* Whether the end of the image follows it. */
bool is_last_scan(Bytes file, const Scan *scan);

/* At least 57 bits. */
INLINE uint64_t peek_bits(const uint8_t *plain, uint64_t position) {
    return load_big_endian(plain + position / 8) << position % 8;
}
