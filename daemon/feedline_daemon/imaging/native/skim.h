/* A quick pass over a scan, which finds where most blocks end and bounds their coefficients.
 *
 * Each look-up waits for the one before it, so a few lanes take turns, each in its own share of the scan. A
 * lane guesses that an MCU starts where its share does. That is nearly always wrong, but Huffman codes soon
 * fall into step. What it notes is true either way: if an MCU starts here, its blocks end there. */
#pragma once

#include "scan.h"
#include "skim_tables.h"

enum {
    SKIM_LANES = 4,
    MOST_SKIMMED_BYTES = 1 << 28, /* so that a position fits in an edge */
};

/* The edge between two blocks: its position in the low half, and a running weight in the high half. */
typedef uint64_t Edge;

INLINE uint32_t edge_position(Edge edge) {
    return (uint32_t)edge;
}

/* No less than the sum of the magnitudes of the block's dequantised AC coefficients. If it is below
 * TOO_HEAVY, the block is also well formed, and ends at the next edge. */
INLINE uint32_t block_weight(const Edge *start) {
    return (start[1] >> 32) - (start[0] >> 32);
}

/* What one lane has noted, in order of position. It starts with an MCU. */
typedef struct {
    Edge *start, *end;
} Trail;

/* The scan is not empty. False if memory runs out. */
bool skim_scan(Scratch *memory, Simd simd, const SkimTables *tables, const Geometry *geometry,
               const Scan *scan, Trail trails[SKIM_LANES]);
