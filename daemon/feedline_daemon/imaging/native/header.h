/* The segments of a JPEG, up to the start of a scan. */
#pragma once

#include "base.h"

enum {
    BLOCK_SIDE = 8,
    BLOCK_SIZE = 64,
    MAX_COMPONENTS = 3,
    MAX_CODE_BITS = 16,
    MAX_SYMBOLS = 256,
    TABLE_SLOTS = 4,
    SAMPLE_BITS = 8,
    MARKER_PREFIX = 0xFF,
    MARKER_BASELINE_FRAME = 0xC0,
    MARKER_EXTENDED_FRAME = 0xC1,
    MARKER_HUFFMAN_TABLES = 0xC4,
    MARKER_FIRST_RESTART = 0xD0,
    RESTART_MARKERS = 8,
    MARKER_START_OF_IMAGE = 0xD8,
    MARKER_END_OF_IMAGE = 0xD9,
    MARKER_START_OF_SCAN = 0xDA,
    MARKER_QUANTIZERS = 0xDB,
    MARKER_BYTES = 2,
    LENGTH_BYTES = 2,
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
    Bytes exif; /* the first such segment, without its marker and length */
    size_t scan_start;
    Geometry geometry;
    int restart_interval;                            /* in MCUs; 0 for none */
    uint16_t quantizers[MAX_COMPONENTS][BLOCK_SIZE]; /* in zig-zag order */
    HuffmanSpecs huffman[MAX_COMPONENTS];
} Jpeg;

/* What the segments so far have declared. Tables are NULL until they are defined. */
typedef struct {
    const uint8_t *quantizers[TABLE_SLOTS];
    bool wide_quantizers[TABLE_SLOTS];
    Bytes dc_tables[TABLE_SLOTS], ac_tables[TABLE_SLOTS];
    uint8_t component_ids[MAX_COMPONENTS], quantizer_slots[MAX_COMPONENTS];
    bool has_frame, is_progressive, has_jfif, has_adobe, has_scan[MAX_COMPONENTS];
    int adobe_transform;
} Declared;

/* What a scan holds. Only the components have been checked. */
typedef struct {
    int component_count, components[MAX_COMPONENTS]; /* in the frame's order */
    int first, last;                                 /* its band of coefficients, in zig-zag order */
    int earlier_shift, shift; /* the low bits that they lack before it (0 if they are new), and after it */
} ScanHeader;

/* Checks the first five fields, and derives the others from them. */
bool complete_geometry(Geometry *geometry);

/* False for a damaged header, and for any file but a sequential 8-bit gray or YCbCr one with a single scan.
 */
bool parse_header(Bytes file, Jpeg *jpeg);

/* For a file of any number of scans. Each leaves in `jpeg` the start and the tables of the scan that it
 * finds. */
bool parse_first_scan(Bytes file, Declared *declared, Jpeg *jpeg, ScanHeader *scan);
bool parse_next_scan(size_t at, Declared *declared, Jpeg *jpeg, ScanHeader *scan);

INLINE bool uses_dc_table(const ScanHeader *scan) {
    return scan->first == 0 && scan->earlier_shift == 0;
}

INLINE bool uses_ac_table(const ScanHeader *scan) {
    return scan->last > 0;
}

INLINE bool has_whole_blocks(const ScanHeader *scan) {
    return scan->first == 0 && scan->last == BLOCK_SIZE - 1 && scan->earlier_shift == 0 && scan->shift == 0;
}

INLINE bool is_only_scan(const Declared *declared, const Geometry *geometry, const ScanHeader *scan) {
    return !declared->is_progressive && scan->component_count == geometry->components &&
           has_whole_blocks(scan);
}

INLINE size_t block_count(const Geometry *geometry) {
    return (size_t)geometry->mcus_across * geometry->mcus_down * geometry->mcu_blocks;
}

/* The chroma components nearly always have the same codes, and one set of tables takes less of the cache. */
INLINE int table_sets(const Jpeg *jpeg) {
    int sets = jpeg->geometry.components;
    return sets - (sets == RGB && memcmp(&jpeg->huffman[1], &jpeg->huffman[2], sizeof(HuffmanSpecs)) == 0);
}

/* The component of a block, given its position in the MCU. */
INLINE int block_component(const Geometry *geometry, int block) {
    return max_int(0, block + 1 - geometry->luma_across * geometry->luma_down);
}
