/* The tables with which skim.c gets past several symbols in one look-up, without decoding their values. */
#pragma once

#include "huffman.h"

enum {
    SKIP_AC_BITS = 11,
    SKIP_DC_BITS = 9,
    SKIP_SINGLE_BITS = 9,
    /* A longer code takes two look-ups. The first drops its leading ones. */
    LEADING_ONES = 6,
    SKIP_LONG_BITS = MAX_CODE_BITS - LEADING_ONES,
    /* No block within the bound has a coefficient of more bits. */
    MAX_SKIPPED_VALUE_BITS = 12,
    MAX_SKIP_BITS = SKIP_AC_BITS + MAX_SKIPPED_VALUE_BITS,
    /* More than any block within the bound weighs. It is small enough that no block's weight overflows. */
    TOO_HEAVY = 1 << 12,

    /* A place is a slot of a block plus the advance of a skip. These are the advances that are no count. */
    ADVANCE_DAMAGED = BLOCK_SIZE + 1,
    ADVANCE_END_OF_BLOCK = 2 * BLOCK_SIZE,
    ADVANCE_LONG_CODE = 3 * BLOCK_SIZE + 1,
    BLOCK_PLACES = ADVANCE_LONG_CODE + BLOCK_SIZE,
    MAX_MCU_BLOCKS = 6,

    /* Each of a component's five tables starts up to 64 entries late: see `selector`. */
    COMPONENT_SKIPS =
        (1 << SKIP_AC_BITS) + (1 << SKIP_DC_BITS) + (1 << SKIP_SINGLE_BITS) + (2 << SKIP_LONG_BITS) + 5 * 64,
};

/* One symbol with its value bits, or several. The sum of two words is the skip that takes both. */
typedef union {
    struct {
        uint8_t length, advance; /* in bits, and in places */
        uint16_t magnitude;      /* the most that those of its AC coefficients can add up to */
    };
    uint32_t word;
} Skip;

typedef struct {
    uint16_t selector; /* where the next table starts. Modulo 64, it is also the shift that gives the index */
    uint16_t slot;     /* the place that the next advance is added to */
    uint32_t ends_block;
} Place;

/* An MCU starts at the first place. */
typedef struct {
    Skip skips[MAX_COMPONENTS * COMPONENT_SKIPS];
    Place places[MAX_MCU_BLOCKS * BLOCK_PLACES];
    /* For each place, the largest that a skip can have met on its way there, in the high half. */
    uint64_t quantizers[MAX_MCU_BLOCKS * BLOCK_PLACES];
} SkimTables;

/* The codes are valid. A set of tables serves one component, or both chroma components. */
void build_skips(SkimTables *tables, int set, const HuffmanSpecs *specs);

void build_places(SkimTables *tables, const Jpeg *jpeg, int sets);
