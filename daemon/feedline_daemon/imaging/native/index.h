/* The seek index: places in a JPEG's scan from which decoding can start. docs/kernel.md gives the stored
 * format. */
#pragma once

#include "header.h"

/* No index has more blocks than this between two checkpoints. */
enum { MAX_INTERVAL_BLOCKS = 32 };

typedef struct {
    uint64_t position; /* in bits, from the start of the file */
    int16_t predictors[MAX_COMPONENTS];
} Checkpoint;

typedef struct {
    Geometry geometry;
    uint32_t file_length;
    int interval; /* MCUs from one checkpoint to the next in a row */
    int position_bits, predictor_bits[MAX_COMPONENTS];
    int row_checkpoints, checkpoint_bits;
    Bytes checkpoints; /* row by row, and then one for the end of the scan */
} SeekIndex;

/* Checks the header and the length. The checkpoints of an index that opens may still hold anything. */
bool open_index(Bytes stored, SeekIndex *index);

bool index_fits(const SeekIndex *index, const Jpeg *jpeg);
uint64_t read_position(const SeekIndex *index, size_t number);
Checkpoint read_checkpoint(const SeekIndex *index, size_t number);

typedef enum { INDEX_BUILT, INDEX_REFUSED, INDEX_OUT_OF_MEMORY } IndexOutcome;

/* The caller frees `*stored`. */
IndexOutcome build_index(Bytes file, uint8_t **stored, size_t *length);
