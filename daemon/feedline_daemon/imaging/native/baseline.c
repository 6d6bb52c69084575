#include "baseline.h"

enum {
    END_OF_BLOCK = 0x00,
    SIXTEEN_ZEROS = 0xF0,
    MAX_HEADER_BYTES = 2048,
    /* Stuffed and with its index, a copy then fits in a cell of a dataset. */
    MAX_SCAN_BYTES = 1 << 28,
};

typedef struct {
    uint32_t uses[MAX_SYMBOLS];
    HuffmanSpec spec;
    int symbol_count;
    /* Each symbol's code with room for its value bits, and the length of both. */
    uint32_t words[MAX_SYMBOLS];
    uint8_t lengths[MAX_SYMBOLS];
} Code;

enum { DC, AC };

/* For luma and for chroma, a DC and an AC code. */
typedef Code Codes[2][2];

typedef struct {
    uint64_t bits; /* the lowest `count` are not yet in a whole byte */
    unsigned count;
    uint8_t *next; /* 8 bytes are written here at a time */
} Writer;

INLINE void put_bits(Writer *writer, uint32_t bits, unsigned count) {
    writer->bits = writer->bits << count | bits;
    writer->count += count;
    uint64_t word = writer->bits << (64 - writer->count) % 64;
    word = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? word : __builtin_bswap64(word);
    memcpy(writer->next, &word, sizeof word);
    writer->next += writer->count / 8;
    writer->count %= 8;
}

/* Without a writer, it is only counted. */
INLINE void put_symbol(Writer *writer, Code *code, unsigned symbol, uint32_t value_bits) {
    if (writer)
        put_bits(writer, code->words[symbol] | value_bits, code->lengths[symbol]);
    else
        code->uses[symbol]++;
}

INLINE void put_value(Writer *writer, Code *code, unsigned run, unsigned magnitude, unsigned is_negative) {
    unsigned size = 31 - __builtin_clz(2 * magnitude + 1);
    put_symbol(writer, code, run << 4 | size, magnitude ^ (-is_negative & ((1 << size) - 1)));
}

INLINE void put_block(Writer *writer, Code codes[2], int difference, const uint16_t *values,
                      uint64_t nonzero) {
    put_value(writer, &codes[DC], 0, abs(difference), difference < 0);
    unsigned next = 1;
    for (; nonzero; nonzero &= nonzero - 1) {
        unsigned k = __builtin_ctzll(nonzero), run = k - next;
        for (; UNLIKELY(run >= 16); run -= 16)
            put_symbol(writer, &codes[AC], SIXTEEN_ZEROS, 0);
        put_value(writer, &codes[AC], run, values[k] % (1 << SIGN_BIT), values[k] >> SIGN_BIT);
        next = k + 1;
    }
    if (next < BLOCK_SIZE)
        put_symbol(writer, &codes[AC], END_OF_BLOCK, 0);
}

INLINE void put_blocks(Writer *writer, Codes codes, Geometry geometry, Coefficients from) {
    int predictors[MAX_COMPONENTS] = {0};
    for (size_t block = 0; block < block_count(&geometry);) {
        for (int place = 0; place < geometry.mcu_blocks; place++, block++) {
            int c = block_component(&geometry, place), dc = (int16_t)from.values[block][0];
            put_block(writer, codes[c > 0], dc - predictors[c], from.values[block], from.nonzero[block]);
            predictors[c] = dc;
        }
    }
}

/* Writes the scan without stuffing. If `plain` is NULL, it only counts the symbols. */
INLINE void code_scan(Codes codes, const Geometry *geometry, Coefficients from, uint8_t *plain) {
    if (!plain) {
        put_blocks(NULL, codes, *geometry, from);
        return;
    }
    Writer writer = {.next = plain};
    put_blocks(&writer, codes, *geometry, from);
    put_bits(&writer, 0x7F, 7); /* ones fill the last byte */
}

static void code_scan_portable(Codes codes, const Geometry *geometry, Coefficients from, uint8_t *plain) {
    code_scan(codes, geometry, from, plain);
}

#if HAVE_AVX2
/* The same code, with the instructions that count and shift bits. */
AVX2 static void code_scan_avx2(Codes codes, const Geometry *geometry, Coefficients from, uint8_t *plain) {
    code_scan(codes, geometry, from, plain);
}
#endif

/* Huffman's method, for two or more rising weights, which have room for the inner nodes after them.
 * Gives the number of leaves at each depth from 1, or false if one is too deep. */
static bool count_depths(uint64_t *weights, int leaves, int counts[MAX_CODE_BITS]) {
    int parents[2 * MAX_SYMBOLS + 1], depths[2 * MAX_SYMBOLS + 1], root = 2 * leaves - 2;
    for (int node = leaves, leaf = 0, inner = leaves; node <= root; node++) {
        weights[node] = 0;
        for (int i = 0; i < 2; i++) {
            int lightest =
                leaf < leaves && (inner == node || weights[leaf] <= weights[inner]) ? leaf++ : inner++;
            weights[node] += weights[lightest];
            parents[lightest] = node;
        }
    }
    memset(counts, 0, MAX_CODE_BITS * sizeof *counts);
    depths[root] = 0;
    for (int node = root - 1; node >= 0; node--) {
        depths[node] = depths[parents[node]] + 1;
        if (depths[node] > MAX_CODE_BITS)
            return false;
        counts[depths[node] - 1] += node < leaves;
    }
    return true;
}

/* Lists the symbols that are used, the most frequent first. */
static void rank_symbols(Code *code) {
    uint8_t *ranked = code->spec.symbols;
    for (int symbol = 0; symbol < MAX_SYMBOLS; symbol++) {
        if (!code->uses[symbol])
            continue;
        int at = code->symbol_count++;
        for (; at > 0 && code->uses[ranked[at - 1]] < code->uses[symbol]; at--)
            ranked[at] = ranked[at - 1];
        ranked[at] = symbol;
    }
}

/* Returns the bits that its symbols and their values take in the scan. */
static uint64_t make_code(Code *code) {
    rank_symbols(code);
    const uint8_t *symbol = code->spec.symbols;
    /* One more leaf, the lightest, takes the code of all ones, which is reserved. */
    uint64_t weights[2 * MAX_SYMBOLS + 1] = {0}, total = 0;
    int counts[MAX_CODE_BITS], leaves = code->symbol_count + 1;
    uint64_t least = 1;
    do {
        for (int i = 1; i < leaves; i++) {
            uint32_t uses = code->uses[symbol[leaves - 1 - i]];
            weights[i] = uses > least ? uses : least;
        }
        least *= 2; /* which makes the tree flatter */
    } while (!count_depths(weights, leaves, counts));
    for (uint32_t length = 1, word = 0, left = code->symbol_count; left; length++, word *= 2) {
        int count = code->spec.counts[length - 1] = min_int(counts[length - 1], left);
        for (left -= count; count > 0; count--, word++, symbol++) {
            code->words[*symbol] = word << (*symbol & 15);
            code->lengths[*symbol] = length + (*symbol & 15);
            total += (uint64_t)code->uses[*symbol] * code->lengths[*symbol];
        }
    }
    return total;
}

static uint8_t *put_bytes(uint8_t *out, const void *bytes, size_t length) {
    return (uint8_t *)memcpy(out, bytes, length) + length;
}

#define PUT(out, ...) put_bytes(out, (uint8_t[]){__VA_ARGS__}, sizeof(uint8_t[]){__VA_ARGS__})

static uint8_t *start_segment(uint8_t *out, int marker, int body_length) {
    return PUT(out, MARKER_PREFIX, marker, (LENGTH_BYTES + body_length) >> 8, LENGTH_BYTES + body_length);
}

static uint8_t *put_frame(uint8_t *out, const Jpeg *jpeg) {
    const Geometry *geometry = &jpeg->geometry;
    bool is_wide = false;
    for (int c = 0; c < geometry->components; c++)
        for (int k = 0; k < BLOCK_SIZE; k++)
            is_wide |= jpeg->quantizers[c][k] > UINT8_MAX;
    out = start_segment(out, MARKER_QUANTIZERS, geometry->components * (1 + (BLOCK_SIZE << is_wide)));
    for (int c = 0; c < geometry->components; c++) {
        out = PUT(out, is_wide << 4 | c);
        for (int k = 0; k < BLOCK_SIZE; k++) {
            int quantizer = jpeg->quantizers[c][k];
            out = is_wide ? PUT(out, quantizer >> 8, quantizer) : PUT(out, quantizer);
        }
    }
    out = start_segment(out, is_wide ? MARKER_EXTENDED_FRAME : MARKER_BASELINE_FRAME,
                        6 + 3 * geometry->components);
    out = PUT(out, SAMPLE_BITS, geometry->height >> 8, geometry->height, geometry->width >> 8,
              geometry->width, geometry->components);
    for (int c = 0; c < geometry->components; c++)
        out = PUT(out, 1 + c, c == 0 ? geometry->luma_across << 4 | geometry->luma_down : 0x11, c);
    return out;
}

static uint8_t *put_scan_header(uint8_t *out, int components, Codes codes) {
    for (int set = 0; set < min_int(components, 2); set++) {
        for (int kind = DC; kind <= AC; kind++) {
            int length = MAX_CODE_BITS + codes[set][kind].symbol_count;
            out = PUT(start_segment(out, MARKER_HUFFMAN_TABLES, 1 + length), kind << 4 | set);
            out = put_bytes(out, &codes[set][kind].spec, length);
        }
    }
    out = PUT(start_segment(out, MARKER_START_OF_SCAN, 4 + 2 * components), components);
    for (int c = 0; c < components; c++)
        out = PUT(out, 1 + c, c == 0 ? 0x00 : 0x11);
    return PUT(out, 0, BLOCK_SIZE - 1, 0);
}

static uint8_t *put_stuffed(uint8_t *out, const uint8_t *plain, const uint8_t *end) {
    for (const uint8_t *found; (found = memchr(plain, MARKER_PREFIX, end - plain)); plain = found + 1)
        out = PUT(put_bytes(out, plain, found + 1 - plain), 0);
    return put_bytes(out, plain, end - plain);
}

IndexOutcome write_baseline(Indexer *indexer, const Jpeg *jpeg, Coefficients coefficients, Bytes *copy) {
    const Geometry *geometry = &jpeg->geometry;
    Codes codes = {0};
    CHOOSE(indexer->simd, code_scan)(codes, geometry, coefficients, NULL);
    uint64_t bits = 0;
    for (int set = 0; set < min_int(geometry->components, 2); set++)
        for (int kind = DC; kind <= AC; kind++)
            bits += make_code(&codes[set][kind]);
    uint64_t length = (bits + 7) / 8;
    if (length > MAX_SCAN_BYTES)
        return INDEX_REFUSED;
    void *pieces[2];
    if (!reserve_pieces(&indexer->copy_memory, 2,
                        (uint64_t[]){length + sizeof(uint64_t), MAX_HEADER_BYTES + 2 * length}, pieces))
        return INDEX_OUT_OF_MEMORY;
    uint8_t *plain = pieces[0], *start = pieces[1];
    CHOOSE(indexer->simd, code_scan)(codes, geometry, coefficients, plain);
    uint8_t *out = put_frame(PUT(start, MARKER_PREFIX, MARKER_START_OF_IMAGE), jpeg);
    out = put_stuffed(put_scan_header(out, geometry->components, codes), plain, plain + length);
    out = PUT(out, MARKER_PREFIX, MARKER_END_OF_IMAGE);
    *copy = (Bytes){start, out - start};
    return INDEX_BUILT;
}
