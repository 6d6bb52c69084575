#include "skim_tables.h"

enum {
    /* The most slots that a skip of several symbols covers. Nearer the end of a block than this, symbols are
     * taken singly, since the next one may belong to the next block. */
    MAX_JOINT_ADVANCE = 8,
    ZERO_RUN = 0xF0,
    /* Of a value, these first bits tighten the magnitude if they are looked up. */
    TELLING_BITS = 3,
};

typedef enum { TABLE_AC, TABLE_DC, TABLE_SINGLE, TABLE_LONG_AC, TABLE_LONG_DC } TableKind;

static const int INDEX_BITS[] = {SKIP_AC_BITS, SKIP_DC_BITS, SKIP_SINGLE_BITS, SKIP_LONG_BITS,
                                 SKIP_LONG_BITS};

static int selector_of(int set, TableKind kind) {
    int start = set * COMPONENT_SKIPS;
    for (TableKind earlier = 0; earlier < kind; earlier++)
        start += (1 << INDEX_BITS[earlier]) + 64;
    return start + 64 - INDEX_BITS[kind];
}

static const Skip NO_SKIP = {.word = 0}, DAMAGED = {{8, ADVANCE_DAMAGED, 1}},
                  LONG_CODE = {{LEADING_ONES, ADVANCE_LONG_CODE, 0}};

/* A run of zeros gets a magnitude too, so that it weighs too much if it leaves its block. */
INLINE Skip symbol_skip(bool is_dc, int code_bits, int symbol) {
    int value_bits = symbol & 15;
    if (value_bits > MAX_SKIPPED_VALUE_BITS)
        return NO_SKIP;
    if (is_dc)
        return (Skip){{code_bits + value_bits, 1, 0}};
    if (value_bits == 0 && symbol != ZERO_RUN)
        return (Skip){{code_bits, ADVANCE_END_OF_BLOCK + 1, 0}};
    return (Skip){{code_bits + value_bits, (symbol >> 4) + 1, max_int((1 << value_bits) - 1, 1)}};
}

INLINE void fill_skips(Skip *skips, int count, Skip skip) {
    for (int i = 0; i < count; i++)
        skips[i].word = skip.word;
}

INLINE void join_skips(Skip first, const Skip *restrict rest, int count, Skip *restrict joined) {
    /* An end of block counts as one slot. */
    const uint32_t slots = (Skip){.advance = ADVANCE_END_OF_BLOCK - 1}.word,
                   room = (Skip){.advance = MAX_JOINT_ADVANCE - first.advance}.word;
    for (int i = 0; i < count; i++)
        joined[i].word = first.word + ((rest[i].word & slots) <= room ? rest[i].word : 0);
}

/* Fills the entries that start with `skip`, each with what fits in the `bits_left` after it. */
INLINE void place_skip(Skip skip, int bits_left, const Skip *rests, int entries, Skip *table) {
    if (!rests || !skip.word || bits_left < 1 || skip.advance >= MAX_JOINT_ADVANCE)
        fill_skips(table, entries, skip);
    else
        for (int at = 0, count = 1 << bits_left; at < entries; at += count)
            join_skips(skip, rests + count, count, table + at);
}

/* Leaves NO_SKIP where no code fits. If given, `rests` has the table of AC skips for each smaller number of
 * bits n, from entry 2 ** n. */
static void place_skips(const HuffmanSpec *spec, bool is_dc, int index_bits, const Skip *rests, Skip *table) {
    const uint8_t *symbol = spec->symbols;
    Skip *next = table;
    for (int length = 1; length <= index_bits; length++) {
        for (int i = 0; i < spec->counts[length - 1]; i++, symbol++) {
            Skip skip = symbol_skip(is_dc, length, *symbol);
            int value_bits = skip.magnitude > 1 ? *symbol & 15 : 0;
            int known = min_int(min_int(value_bits, TELLING_BITS), index_bits - length);
            int entries = 1 << (index_bits - length - known), last = (1 << known) - 1;
            for (int spelt = 0; spelt <= last; spelt++, next += entries) {
                if (known) /* a negative value is spelt as the complement of its magnitude */
                    skip.magnitude = ((max_int(spelt, last - spelt) + 1) << (value_bits - known)) - 1;
                place_skip(skip, index_bits - skip.length, rests, entries, next);
            }
        }
    }
    fill_skips(next, table + (1 << index_bits) - next, NO_SKIP);
}

/* The codes that start with the leading ones, without those. */
static void place_long_skips(const HuffmanSpec *spec, bool is_dc, Skip *table) {
    enum { ENTRIES = 1 << SKIP_LONG_BITS };
    const uint8_t *symbol = spec->symbols;
    fill_skips(table, ENTRIES, NO_SKIP);
    for (int length = 1, at = ENTRIES - (1 << MAX_CODE_BITS); length <= MAX_CODE_BITS; length++)
        for (int i = 0, entries = 1 << (MAX_CODE_BITS - length); i < spec->counts[length - 1];
             i++, symbol++, at += entries)
            if (at >= 0)
                fill_skips(table + at, entries, symbol_skip(is_dc, length - LEADING_ONES, *symbol));
}

/* What the tables cannot follow counts as damage, which only leaves its block to the strict pass. */
static void fill_gaps(TableKind kind, Skip *table) {
    int entries = 1 << INDEX_BITS[kind];
    int first_long = kind < TABLE_LONG_AC ? entries - (entries >> LEADING_ONES) : entries;
    for (int i = 0; i < first_long; i++)
        table[i].word = table[i].word ? table[i].word : DAMAGED.word;
    for (int i = first_long; i < entries; i++)
        table[i].word = table[i].word ? table[i].word : LONG_CODE.word;
}

void build_skips(SkimTables *tables, int set, const HuffmanSpecs *specs) {
    Skip rests[1 << SKIP_AC_BITS];
    for (int bits = 1; bits < SKIP_AC_BITS; bits++)
        place_skips(&specs->ac, false, bits, rests, rests + (1 << bits));
    for (TableKind kind = 0; kind <= TABLE_LONG_DC; kind++) {
        Skip *table = tables->skips + selector_of(set, kind);
        bool is_dc = kind == TABLE_DC || kind == TABLE_LONG_DC;
        const HuffmanSpec *spec = is_dc ? &specs->dc : &specs->ac;
        if (kind < TABLE_LONG_AC)
            place_skips(spec, is_dc, INDEX_BITS[kind], kind == TABLE_SINGLE ? NULL : rests, table);
        else
            place_long_skips(spec, is_dc, table);
        fill_gaps(kind, table);
    }
}

INLINE void set_place(SkimTables *tables, int number, Place place, int quantizer) {
    tables->places[number] = place;
    tables->quantizers[number] = (uint64_t)quantizer << 32;
}

static void place_block(SkimTables *tables, const uint16_t *quantizers, int set, int first,
                        Place next_block) {
    int ac = selector_of(set, TABLE_AC), single = selector_of(set, TABLE_SINGLE),
        long_ac = selector_of(set, TABLE_LONG_AC);
    set_place(tables, first, (Place){selector_of(set, TABLE_DC), first, false}, 0);
    set_place(tables, first + ADVANCE_LONG_CODE, (Place){selector_of(set, TABLE_LONG_DC), first, false}, 0);
    int largest = 0; /* of the AC quantizers before the slot */
    for (int slot = 1, at = first + 1; slot < BLOCK_SIZE; slot++, at++) {
        set_place(tables, at, (Place){slot + MAX_JOINT_ADVANCE <= BLOCK_SIZE ? ac : single, at, false},
                  largest);
        set_place(tables, at + ADVANCE_LONG_CODE, (Place){long_ac, at, false}, 0);
        set_place(tables, at + ADVANCE_END_OF_BLOCK + 1, next_block, largest);
        largest = clamp_int(quantizers[slot], largest, TOO_HEAVY);
    }
    set_place(tables, first + BLOCK_SIZE, next_block, largest);
    for (int place = ADVANCE_DAMAGED; place <= ADVANCE_END_OF_BLOCK + 1; place++)
        set_place(tables, first + place, next_block, TOO_HEAVY);
}

void build_places(SkimTables *tables, const Jpeg *jpeg, int sets) {
    const Geometry *geometry = &jpeg->geometry;
    for (int block = 0; block < geometry->mcu_blocks; block++) {
        int component = block_component(geometry, block), next = (block + 1) % geometry->mcu_blocks;
        int next_set = min_int(block_component(geometry, next), sets - 1);
        Place next_block = {selector_of(next_set, TABLE_DC), next * BLOCK_PLACES, true};
        place_block(tables, jpeg->quantizers[component], min_int(component, sets - 1), block * BLOCK_PLACES,
                    next_block);
    }
}
