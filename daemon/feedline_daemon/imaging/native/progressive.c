#include "progressive.h"

#include "scan.h"

enum {
    LOOKUP_BITS = 10,
    NO_SYMBOL = -1,
    MAX_SHIFT = 13,
    MAX_MCU_BLOCKS = 6,
    UNSEEN = -1,
    DC_LIMIT = 1 << 14, /* so that a difference of two has at most MAX_VALUE_BITS */
    REFILLED_BITS = 56,
};

typedef struct {
    HuffmanCode code;
    struct {
        uint8_t length, symbol; /* the length is 0 for a longer code */
    } short_codes[1 << LOOKUP_BITS];
} Table;

typedef struct {
    uint64_t bits; /* the next `count` bits, from the top; they end where `next` starts */
    unsigned count;
    const uint8_t *next;
} Reader;

/* What is carried from block to block, up to a restart marker. */
typedef struct {
    Reader reader;
    int predictors[MAX_COMPONENTS];
    unsigned ended_blocks; /* how many more have no new coefficient in this band */
} Segment;

/* A scan of one component goes block by block, and leaves out the blocks that only pad an MCU. */
typedef struct {
    int across, down;               /* the scan's own MCUs */
    int x_shift, y_shift;           /* from those to the image's MCUs */
    int blocks;                     /* in one of the scan's MCUs */
    uint8_t places[MAX_MCU_BLOCKS]; /* of those blocks in an MCU of the image */
} Order;

typedef struct {
    ScanHeader header;
    bool is_progressive;
    const Jpeg *jpeg;
    Order order;
    Scan scan;
    Table dc[MAX_COMPONENTS], ac[MAX_COMPONENTS];
    Coefficients out;
} Pass;

static bool load_table(const HuffmanSpec *spec, bool is_dc, Table *table) {
    if (!prepare_code(spec, is_dc, &table->code))
        return false;
    memset(table->short_codes, 0, sizeof table->short_codes);
    for (int length = 1, entry = 0, symbol = 0; length <= LOOKUP_BITS; length++) {
        for (int i = 0; i < spec->counts[length - 1]; i++, symbol++) {
            for (int end = entry + (1 << (LOOKUP_BITS - length)); entry < end; entry++) {
                table->short_codes[entry].length = length;
                table->short_codes[entry].symbol = spec->symbols[symbol];
            }
        }
    }
    return true;
}

INLINE void refill(Reader *reader) {
    reader->bits |= load_big_endian(reader->next) >> reader->count;
    reader->next += (63 - reader->count) / 8;
    reader->count |= REFILLED_BITS;
}

/* `count` may be 0. */
INLINE uint64_t take_bits(Reader *reader, unsigned count) {
    uint64_t taken = reader->bits >> 1 >> (63 - count);
    reader->bits <<= count;
    reader->count -= count;
    return taken;
}

/* Leaves at least 40 bits to take. */
INLINE int take_symbol(Reader *reader, const Table *table) {
    refill(reader);
    size_t entry = reader->bits >> (64 - LOOKUP_BITS);
    if (LIKELY(table->short_codes[entry].length != 0)) {
        take_bits(reader, table->short_codes[entry].length);
        return table->short_codes[entry].symbol;
    }
    const HuffmanCode *code = &table->code;
    for (int length = LOOKUP_BITS + 1; length <= MAX_CODE_BITS; length++)
        if ((int32_t)(reader->bits >> (64 - MAX_CODE_BITS)) < code->limits[length - 1])
            return code->spec.symbols[(int)take_bits(reader, length) + code->symbol_offsets[length - 1]];
    return NO_SYMBOL;
}

INLINE uint64_t position_of(const Reader *reader, const Scan *scan) {
    return 8 * (uint64_t)(reader->next - scan->plain) - reader->count;
}

INLINE bool start_dc(Segment *segment, const Table *table, int shift, int component, uint16_t *dc) {
    int size = take_symbol(&segment->reader, table);
    if (size == NO_SYMBOL)
        return false;
    int spelt = take_bits(&segment->reader, size), range = 1 << size;
    segment->predictors[component] += 2 * spelt < range ? spelt + 1 - range : spelt;
    int value = segment->predictors[component] * (1 << shift);
    *dc = (uint16_t)value;
    return value >= -DC_LIMIT && value < DC_LIMIT;
}

INLINE bool start_band(Segment *segment, const Table *table, ScanHeader band, uint16_t *values,
                       uint64_t *nonzero) {
    if (segment->ended_blocks) {
        segment->ended_blocks--;
        return true;
    }
    Reader *reader = &segment->reader;
    uint64_t found = 0;
    for (int k = max_int(band.first, 1); k <= band.last; k++) {
        int symbol = take_symbol(reader, table), run = symbol >> 4, size = symbol & 15;
        if (size == 0 && run != LONGEST_RUN) {
            segment->ended_blocks = (1 << run) - 1 + take_bits(reader, run);
            break;
        }
        k += run;
        if (UNLIKELY(symbol == NO_SYMBOL || k > band.last || size + band.shift > MAX_VALUE_BITS))
            return false;
        if (UNLIKELY(size == 0))
            continue;
        unsigned is_negative = ~reader->bits >> 63;
        unsigned magnitude = take_bits(reader, size) ^ (-is_negative & ((1 << size) - 1));
        values[k] = magnitude << band.shift | is_negative << SIGN_BIT;
        found |= UINT64_C(1) << k;
    }
    *nonzero |= found;
    return true;
}

/* Appends a bit for each of the `passed` coefficients. It follows `take_symbol` and one more bit, or a
 * refill. */
INLINE uint64_t take_corrections(Reader *reader, uint64_t corrections, uint64_t passed) {
    enum { AT_ONCE = 32 };
    int count = __builtin_popcountll(passed);
    if (UNLIKELY(count > AT_ONCE)) {
        corrections = corrections << AT_ONCE | take_bits(reader, AT_ONCE);
        count -= AT_ONCE;
        refill(reader);
    }
    return corrections << count | take_bits(reader, count);
}

/* Without its `count` lowest ones. Most counts are small, and a branch on them would be unpredictable. */
INLINE uint64_t without_lowest(uint64_t set, int count) {
    set &= set - (count > 0);
    set &= set - (count > 1);
    set &= set - (count > 2);
    for (; count > 3; count--)
        set &= set - 1;
    return set;
}

/* Runs count only the zeros, and each other coefficient that a run passes has its next bit after the symbol.
 * Sets of positions take the place of a loop over the band. */
INLINE bool refine_band(Segment *segment, const Table *table, ScanHeader band, uint16_t *values,
                        uint64_t *nonzero) {
    Reader *reader = &segment->reader;
    uint64_t in_band = (UINT64_MAX << band.first) & (UINT64_MAX >> (63 - band.last));
    uint64_t old = *nonzero & in_band, zeros_ahead = in_band & ~old, old_ahead = old, found = 0,
             corrections = 0;
    if (segment->ended_blocks) {
        segment->ended_blocks--;
    } else {
        while (zeros_ahead | old_ahead) {
            int symbol = take_symbol(reader, table), run = symbol >> 4, size = symbol & 15;
            if (size == 0 && run != LONGEST_RUN) {
                segment->ended_blocks = (1 << run) - 1 + take_bits(reader, run);
                break;
            }
            zeros_ahead = without_lowest(zeros_ahead, run);
            if (UNLIKELY(size > 1 || !zeros_ahead)) /* NO_SYMBOL too */
                return false;
            int k = __builtin_ctzll(zeros_ahead);
            if (LIKELY(size != 0)) {
                values[k] = 1 << band.shift | !take_bits(reader, 1) << SIGN_BIT;
                found |= UINT64_C(1) << k;
            }
            uint64_t passed = old_ahead & (zeros_ahead ^ (zeros_ahead - 1));
            corrections = take_corrections(reader, corrections, passed);
            old_ahead ^= passed;
            zeros_ahead &= zeros_ahead - 1;
        }
    }
    refill(reader);
    corrections = take_corrections(reader, corrections, old_ahead);
    corrections <<= (64 - __builtin_popcountll(old)) % 64; /* the first goes to the top */
    for (; old; old &= old - 1, corrections <<= 1)
        values[__builtin_ctzll(old)] |= corrections >> 63 << band.shift;
    *nonzero |= found;
    return true;
}

INLINE bool decode_block(const Pass *pass, Segment *segment, int component, size_t block) {
    ScanHeader band = pass->header;
    uint16_t *values = pass->out.values[block];
    uint64_t *nonzero = &pass->out.nonzero[block];
    if (band.earlier_shift == 0) {
        if (band.first == 0 && !start_dc(segment, &pass->dc[component], band.shift, component, values))
            return false;
        return band.last == 0 || (start_band(segment, &pass->ac[component], band, values, nonzero) &&
                                  (pass->is_progressive || !segment->ended_blocks));
    }
    if (band.first > 0)
        return refine_band(segment, &pass->ac[component], band, values, nonzero);
    refill(&segment->reader);
    values[0] |= take_bits(&segment->reader, 1) << band.shift;
    return true;
}

/* Only the padding of the last byte may be left over. */
INLINE bool is_used_up(const Segment *segment, const Scan *scan, uint64_t end) {
    return end - position_of(&segment->reader, scan) < 8 && !segment->ended_blocks;
}

INLINE bool decode_blocks(const Pass *pass) {
    const Order *order = &pass->order;
    const Geometry *geometry = &pass->jpeg->geometry;
    const uint64_t *end = pass->scan.segment_ends;
    int interval = pass->jpeg->restart_interval, until_restart = interval ? interval : INT32_MAX;
    Segment segment = {.reader.next = pass->scan.plain};
    for (int y = 0; y < order->down; y++) {
        size_t row = (size_t)(y >> order->y_shift) * geometry->mcus_across * geometry->mcu_blocks +
                     (y & order->y_shift) * geometry->luma_across;
        for (int x = 0; x < order->across; x++) {
            if (until_restart-- == 0) {
                if (!is_used_up(&segment, &pass->scan, *end))
                    return false;
                segment = (Segment){.reader.next = pass->scan.plain + *end++ / 8};
                until_restart = interval - 1;
            }
            size_t first = row + (x >> order->x_shift) * geometry->mcu_blocks + (x & order->x_shift);
            for (int i = 0; i < order->blocks; i++)
                if (!decode_block(pass, &segment, block_component(geometry, order->places[i]),
                                  first + order->places[i]) ||
                    position_of(&segment.reader, &pass->scan) > *end)
                    return false;
        }
    }
    return is_used_up(&segment, &pass->scan, *end);
}

static bool decode_blocks_portable(const Pass *pass) {
    return decode_blocks(pass);
}

#if HAVE_AVX2
/* The same code, with the instructions that count and shift bits. */
AVX2 static bool decode_blocks_avx2(const Pass *pass) {
    return decode_blocks(pass);
}
#endif

static Order order_of(const Geometry *geometry, const ScanHeader *header) {
    if (header->component_count == 1 && header->components[0] == 0)
        return (Order){.across = divide_up(geometry->width, BLOCK_SIDE),
                       .down = divide_up(geometry->height, BLOCK_SIDE),
                       .x_shift = geometry->luma_across - 1,
                       .y_shift = geometry->luma_down - 1,
                       .blocks = 1};
    Order order = {.across = geometry->mcus_across, .down = geometry->mcus_down};
    for (int i = 0; i < header->component_count; i++)
        for (int place = 0; place < geometry->mcu_blocks; place++)
            if (block_component(geometry, place) == header->components[i])
                order.places[order.blocks++] = place;
    return order;
}

static bool is_valid_band(const ScanHeader *header, bool is_progressive) {
    if (!is_progressive)
        return has_whole_blocks(header);
    bool is_ac = header->first > 0 && header->first <= header->last && header->last < BLOCK_SIZE &&
                 header->component_count == 1;
    return (is_ac || (header->first == 0 && header->last == 0)) && header->shift <= MAX_SHIFT &&
           (header->earlier_shift == 0 || header->earlier_shift == header->shift + 1);
}

/* `shifts` has the low bits that each coefficient still lacks. False unless the scan is the next for its
 * band. */
static bool note_progress(const ScanHeader *header, int8_t shifts[BLOCK_SIZE]) {
    for (int k = header->first; k <= header->last; k++) {
        if (shifts[k] != (header->earlier_shift ? header->earlier_shift : UNSEEN))
            return false;
        shifts[k] = header->shift;
    }
    return shifts[0] != UNSEEN;
}

static bool prepare_pass(Pass *pass, int8_t shifts[][BLOCK_SIZE]) {
    const ScanHeader *header = &pass->header;
    if (!is_valid_band(header, pass->is_progressive))
        return false;
    for (int i = 0; i < header->component_count; i++) {
        int c = header->components[i];
        const HuffmanSpecs *specs = &pass->jpeg->huffman[c];
        if (!note_progress(header, shifts[c]) ||
            (uses_dc_table(header) && !load_table(&specs->dc, true, &pass->dc[c])) ||
            (uses_ac_table(header) && !load_table(&specs->ac, false, &pass->ac[c])))
            return false;
    }
    pass->order = order_of(&pass->jpeg->geometry, header);
    return true;
}

static bool reserve_zeros(Scratch *memory, uint64_t blocks, Coefficients *coefficients) {
    uint64_t sizes[] = {blocks * sizeof *coefficients->values, blocks * sizeof *coefficients->nonzero};
    void *pieces[2];
    if (!reserve_pieces(memory, 2, sizes, pieces))
        return false;
    *coefficients = (Coefficients){memset(pieces[0], 0, sizes[0]), memset(pieces[1], 0, sizes[1])};
    return true;
}

IndexOutcome decode_scans(Indexer *indexer, Declared *declared, Jpeg *jpeg, ScanHeader header,
                          Coefficients *coefficients) {
    static const int8_t COMPLETE[MAX_COMPONENTS][BLOCK_SIZE];
    const uint8_t *ids = declared->component_ids;
    int components = jpeg->geometry.components;
    if (components == RGB && (ids[0] == ids[1] || ids[0] == ids[2] || ids[1] == ids[2]))
        return INDEX_REFUSED; /* decoders differ on which of two a scan then means */
    if (!reserve_zeros(&indexer->coefficient_memory, block_count(&jpeg->geometry), coefficients))
        return INDEX_OUT_OF_MEMORY;
    Pass pass = {
        .header = header, .is_progressive = declared->is_progressive, .jpeg = jpeg, .out = *coefficients};
    int8_t shifts[MAX_COMPONENTS][BLOCK_SIZE];
    memset(shifts, UNSEEN, sizeof shifts);
    while (prepare_pass(&pass, shifts)) {
        if (!reserve_scan(&indexer->scan_memory, jpeg, pass.order.across * pass.order.down, &pass.scan))
            return INDEX_OUT_OF_MEMORY;
        if (!copy_scan(jpeg, &pass.scan) || !CHOOSE(indexer->simd, decode_blocks)(&pass))
            break;
        if (is_last_scan(jpeg->file, &pass.scan))
            return memcmp(shifts, COMPLETE, components * sizeof *shifts) == 0 ? INDEX_BUILT : INDEX_REFUSED;
        if (!parse_next_scan(pass.scan.end_in_file, declared, jpeg, &pass.header))
            break;
    }
    return INDEX_REFUSED;
}
