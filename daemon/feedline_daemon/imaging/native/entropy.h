/* Huffman decoding of several runs of MCUs at once.
 *
 * Each symbol waits for the one before it, so a single run leaves most of the processor idle. Here a few
 * independent runs, one in each lane, take turns at a step that has no unpredictable branch. */
#pragma once

#include "huffman.h"
#include "index.h"
#include "scratch.h"

enum {
    LANES = 4,
    MAX_RUN_BLOCKS = 96,
    STEPS_PER_ROUND = 3,
    /* Lanes are checked once a round, so they may decode this many blocks too many. */
    OVERSHOOT_BLOCKS = STEPS_PER_ROUND - 1,
    LANE_SLOTS = (MAX_RUN_BLOCKS + OVERSHOOT_BLOCKS) * BLOCK_SIZE,
    /* Every step fills a slot, so no input makes a lane read further than this. */
    LANE_INPUT_BYTES = LANE_SLOTS * (MAX_SYMBOL_BITS + 1) / 8,
    MAX_STUFFED_BYTES = 2 * LANE_INPUT_BYTES,
    /* Zeros after a lane's input, so that what earlier runs left behind never affects a run that succeeds. */
    PADDING_BYTES = VECTOR_BYTES,

    AC_INDEX_BITS = 11,
    DC_INDEX_BITS = 9,
    LAST_INDEX_BITS = 8,
    /* Each of a component's three tables starts up to 64 entries late: see `selectors`. */
    COMPONENT_STEPS = (1 << AC_INDEX_BITS) + (1 << DC_INDEX_BITS) + (1 << LAST_INDEX_BITS) + 3 * 64,
};

_Static_assert((int)MAX_RUN_BLOCKS >= (int)MAX_INTERVAL_BLOCKS, "a run must reach the next checkpoint");
_Static_assert(7 + STEPS_PER_ROUND * MAX_STEP_BITS < 64, "a round must fit in one word of input");

typedef struct {
    /* The unread bits of the word at `next`, then a one, then a zero for each bit that has been read. */
    uint64_t bits;
    const uint8_t *next, *input_end;
    uint64_t slot, end_slot;
} Lane;

/* Everything is at a fixed distance from the start, so that the hot loop needs only one register to reach it.
 */
typedef struct {
    /* In the path's `block_order`, with DC values still as differences. Zero between runs. */
    _Alignas(CACHE_LINE) int16_t coefficients[LANES][LANE_SLOTS + GUARD_BYTES / sizeof(int16_t)];
    Step steps[MAX_COMPONENTS * COMPONENT_STEPS];
    /* For each slot, where its table starts in `steps`. Modulo 64, it is also the shift that gives the index.
     */
    uint16_t selectors[LANE_SLOTS];
    uint16_t places[LANE_SLOTS]; /* for each slot, where its coefficient goes in the paired order */
    Lane lanes[LANES];
    HuffmanCode dc_codes[MAX_COMPONENTS], ac_codes[MAX_COMPONENTS];
    bool has_tables[MAX_COMPONENTS];
    int selected_layout; /* what `selectors` was filled for */
    uint8_t inputs[LANES][MAX_STUFFED_BYTES + PADDING_BYTES + GUARD_BYTES];
} EntropyDecoder;

void init_entropy_decoder(EntropyDecoder *decoder);

/* Makes the tables for an image, bar those left from the image before. False if they are not valid. */
bool load_tables(EntropyDecoder *decoder, Simd simd, const Jpeg *jpeg);

/* Sets a lane to decode `blocks` from the bit `position` of the file. The data ends before `end_byte`, or at
 * a marker. Returns the byte where it ended. */
size_t start_lane(EntropyDecoder *decoder, Simd simd, int lane, Bytes file, uint64_t position,
                  size_t end_byte, int blocks);

/* Decodes in all lanes, until one of them is done. */
void advance_lanes(EntropyDecoder *decoder, Simd simd);

/* Decodes in one lane alone, until it is done. */
void finish_lane(EntropyDecoder *decoder, Simd simd, int lane);

/* Zeroes the lane's coefficients. False if it has needed more input than it had. */
bool clear_lane(EntropyDecoder *decoder, int lane);

INLINE bool lane_is_done(const EntropyDecoder *decoder, int lane) {
    return decoder->lanes[lane].slot >= decoder->lanes[lane].end_slot;
}
