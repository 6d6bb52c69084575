/* The segments of a JPEG, up to the start of its scan. */
#pragma once

#include "base.h"

enum {
    BLOCK_SIDE = 8,
    BLOCK_SIZE = 64,
    MAX_COMPONENTS = 3,
    MAX_CODE_BITS = 16,
    MAX_SYMBOLS = 256,
    MARKER_PREFIX = 0xFF,
    MARKER_FIRST_RESTART = 0xD0,
    RESTART_MARKERS = 8,
    MARKER_END_OF_IMAGE = 0xD9,
    MARKER_BYTES = 2,
};

/* A Huffman table as the file gives it, padded with zeros so that two can be compared as bytes. */
typedef struct {
    uint8_t counts[MAX_CODE_BITS]; /* of the codes of each length, from 1 */
    uint8_t symbols[MAX_SYMBOLS];
} HuffmanSpec;

typedef struct {
    HuffmanSpec dc, ac;
} HuffmanSpecs;

typedef struct {
    int width, height, components;
    int luma_across, luma_down; /* luma blocks in an MCU; each chroma component has one */
    int mcus_across, mcus_down, mcu_blocks;
} Geometry;

typedef struct {
    Bytes file;
    size_t scan_start;
    Geometry geometry;
    int restart_interval;                            /* in MCUs; 0 for none */
    uint16_t quantizers[MAX_COMPONENTS][BLOCK_SIZE]; /* in zig-zag order */
    HuffmanSpecs huffman[MAX_COMPONENTS];
} Jpeg;

/* Checks the first five fields, and derives the others from them. */
bool complete_geometry(Geometry *geometry);

/* False for a damaged header, and for any file but a sequential 8-bit gray or YCbCr one with a single scan.
 */
bool parse_header(Bytes file, Jpeg *jpeg);

/* The component of a block, given its position in the MCU. */
INLINE int block_component(const Geometry *geometry, int block) {
    return max_int(0, block + 1 - geometry->luma_across * geometry->luma_down);
}
