/* The seek index: places in a JPEG's scan from which decoding can start. docs/kernel.md gives the stored
 * format. */
#pragma once

#include "header.h"
#include "scratch.h"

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
    /* A file of several scans has a baseline copy, which all of the above describes. Otherwise it is empty.
     */
    Bytes copy;
    uint32_t original_length;
} SeekIndex;

/* Checks the header and the length. The checkpoints of an index that opens may still hold anything. */
bool open_index(Bytes stored, SeekIndex *index);

/* The JPEG to decode for `file`: itself, or the copy that its index holds. */
Bytes indexed_file(const SeekIndex *index, Bytes file);

bool index_fits(const SeekIndex *index, const Jpeg *jpeg);
uint64_t read_position(const SeekIndex *index, size_t number);
Checkpoint read_checkpoint(const SeekIndex *index, size_t number);

typedef enum { INDEX_BUILT, INDEX_REFUSED, INDEX_OUT_OF_MEMORY } IndexOutcome;

/* For a shorter scan, the tables of skim.h take more time than they save. */
enum { LEAST_SKIMMED_BYTES = 2048 };

/* What is kept from image to image. Starts zeroed, but for the first three fields. */
typedef struct {
    Simd simd;
    uint64_t max_pixels;
    size_t least_skimmed_bytes; /* at least 1 */
    struct IndexTables *tables;
    Scratch table_memory, scan_memory, trail_memory, checkpoint_memory, index_memory;
    Scratch coefficient_memory, copy_memory;
} Indexer;

/* `stored` lasts until the next call. `exif` is a part of the file, and empty if it has none. */
IndexOutcome build_index(Indexer *indexer, Bytes file, Bytes *stored, Bytes *exif);

void free_indexer(Indexer *indexer);
