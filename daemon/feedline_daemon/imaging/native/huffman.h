/* Huffman codes, and the look-up tables that turn the next bits of a scan into a step of the decoder. */
#pragma once

#include "header.h"

enum {
    LONGEST_RUN = 15,
    MAX_VALUE_BITS = 15,
    MAX_SYMBOL_BITS = MAX_CODE_BITS + MAX_VALUE_BITS,
    /* Longer steps are left out of the tables, so that several fit in one word of input. */
    MAX_STEP_BITS = 18,
};

typedef struct {
    /* Read as a 16-bit number, a code of length n + 1 is below limits[n], and no shorter code's limit is
     * above it. */
    int32_t limits[MAX_CODE_BITS];
    int32_t symbol_offsets[MAX_CODE_BITS]; /* from a code of each length to its place in `symbols` */
    HuffmanSpec spec;
    bool is_dc;
} HuffmanCode;

/* One symbol with its value bits, or two. A slot is a position in zig-zag order, counted on from block to
 * block.
 *
 * The value's bits need not lie within the bits that were looked up, only the first, which is its sign:
 * the value is then a fixed distance from the number that all the step's bits spell. */
typedef union {
    struct {
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
        uint8_t length;   /* in bits; 0 if the table does not hold this step */
        uint8_t end_mask; /* 63 at an end of block, and otherwise 0 */
        uint16_t advance; /* in slots */
        int16_t lead;     /* the coefficient at the current slot if there are two symbols, and otherwise 0 */
        uint16_t bias;    /* from the number that the bits spell to the last value */
#else
        uint16_t bias;
        int16_t lead;
        uint16_t advance;
        uint8_t end_mask, length;
#endif
    };
    uint64_t word; /* by which tables are built; `length` is its lowest byte */
} Step;

INLINE uint64_t next_slot(uint64_t slot, const Step *step) {
    return (slot | step->end_mask) + step->advance;
}

/* The coefficient just before the next slot. The step starts at the top of `bits`. */
INLINE int16_t last_value(const Step *step, uint64_t bits) {
    return (int16_t)((bits >> -(uint64_t)step->length % 64) + step->bias);
}

/* False if the table is not a prefix code, or has symbols that it cannot have. */
bool prepare_code(const HuffmanSpec *spec, bool is_dc, HuffmanCode *code);

/* The step of the one symbol at the top of `bits`, without a table. Its length is 0 if no code matches. */
Step decode_symbol(const HuffmanCode *code, uint64_t bits);

/* Fills a table of 2 ** index_bits steps, with the symbols whose code and sign fit in that many bits. */
void build_steps(const HuffmanCode *code, int index_bits, Step *table);

enum { LEAST_FOLLOWER_BITS = 2, MOST_FOLLOWER_BITS = 9 };

/* Such a table of AC symbols for each number of bits that the first symbol of a pair can leave. */
typedef struct {
    Step steps[2 << MOST_FOLLOWER_BITS];
} Followers;

void build_followers(const HuffmanCode *code, Followers *followers);

INLINE const Step *follower_table(const Followers *followers, int index_bits) {
    return followers->steps + (1 << index_bits);
}

/* As `build_steps`, but a step takes two symbols where they fit. */
void build_pair_steps(Simd simd, const HuffmanCode *code, const Followers *followers, int index_bits,
                      Step *table);

typedef struct {
    size_t read, written;
} Unstuffed;

/* Copies scan bytes up to the first marker, without the zero that follows each 0xFF.
 * `plain` needs room for VECTOR_BYTES more than `length`, and `readable` bytes of `stuffed` may be read. */
Unstuffed unstuff(Simd simd, const uint8_t *stuffed, size_t length, size_t readable, uint8_t *plain);
