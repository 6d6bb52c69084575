#include "inflate.h"

enum {
    LONGEST_CODE = 15,
    END_OF_BLOCK = 256,
    LITERAL_SYMBOLS = 286, /* with the end of a block and the lengths of matches */
    DISTANCE_SYMBOLS = 30,
    LENGTH_SYMBOLS = 19, /* of the code in which a block gives its other two */
    MAX_SYMBOLS = 288,
    NO_SYMBOL = MAX_SYMBOLS,

    LITERAL_BITS = 11,
    SMALL_BITS = 8,
    REFILLED_BITS = 56,
    GROUP_LITERALS = 3,
    GROUPS_PER_REFILL = 4,
};

_Static_assert(GROUPS_PER_REFILL *LITERAL_BITS <= REFILLED_BITS, "the groups must fit in the word");
_Static_assert(GROUPS_PER_REFILL *GROUP_LITERALS < INFLATE_PADDING_BYTES, "and in the padding");

typedef struct {
    Bytes stream;
    size_t next;   /* may be past the end, where all bytes are zero */
    uint64_t bits; /* the next `count` bits, from the lowest; they end where `next` starts */
    unsigned count;
} Reader;

typedef struct {
    uint16_t counts[LONGEST_CODE + 1]; /* of the codes of each length */
    uint16_t symbols[MAX_SYMBOLS];     /* in the order of their codes */
    uint16_t words[MAX_SYMBOLS];       /* those codes, if they are in the table */
    uint16_t table[1 << LITERAL_BITS]; /* by the next bits: 16 x symbol + length, or 0 for a longer code */
} Code;

/* As many literals as the bits of one look-up spell, and perhaps none. From the lowest bit: 6 for their
 * length, 2 for their number, and a byte for each. */
typedef uint32_t Group;

typedef struct {
    Code literals, distances;
    Group groups[1 << LITERAL_BITS];
} Codes;

typedef struct {
    uint8_t *start, *next, *end;
    size_t window;
} Output;

INLINE void refill(Reader *reader) {
    uint64_t word = 0;
    if (UNLIKELY(reader->next + sizeof word > reader->stream.length))
        for (size_t i = reader->next; i < reader->stream.length; i++)
            word |= (uint64_t)reader->stream.data[i] << 8 * (i - reader->next);
    else
        word = load_little_endian(reader->stream.data + reader->next);
    reader->bits |= word << reader->count;
    reader->next += (63 - reader->count) / 8;
    reader->count |= REFILLED_BITS;
}

INLINE unsigned take_bits(Reader *reader, unsigned count) {
    unsigned taken = reader->bits & ((UINT64_C(1) << count) - 1);
    reader->bits >>= count;
    reader->count -= count;
    return taken;
}

/* The whole bytes that follow, or false if there are fewer. */
INLINE bool take_bytes(Reader *reader, size_t length, const uint8_t **bytes) {
    size_t start = reader->next - reader->count / 8;
    if (start + length > reader->stream.length)
        return false;
    *bytes = reader->stream.data + start;
    *reader = (Reader){.stream = reader->stream, .next = start + length};
    return true;
}

/* As an entry of the table. The codes of one length are consecutive numbers, with their highest bit first. */
static unsigned find_long_code(const Code *code, uint64_t bits) {
    for (unsigned length = 1, rank = 0, shorter = 0; length <= LONGEST_CODE; length++, bits >>= 1) {
        rank = 2 * rank + (bits & 1);
        if (rank < code->counts[length])
            return code->symbols[shorter + rank] << 4 | length;
        rank -= code->counts[length];
        shorter += code->counts[length];
    }
    return NO_SYMBOL << 4;
}

INLINE unsigned take_symbol(Reader *reader, const Code *code, int table_bits) {
    unsigned entry = code->table[reader->bits % (1 << table_bits)];
    if (UNLIKELY(entry == 0))
        entry = find_long_code(code, reader->bits);
    take_bits(reader, entry % 16);
    return entry / 16;
}

/* The next code of this length, where both have their first bit lowest. */
INLINE unsigned next_reversed(unsigned word, int length) {
    unsigned highest_zero = 1u << (31 - __builtin_clz((word ^ ((1u << length) - 1)) | 1));
    return (word & (highest_zero - 1)) | highest_zero;
}

/* False unless the code is complete. One that `may_be_lone` can also be empty, or one symbol of one bit. */
static bool make_code(const uint8_t *lengths, int count, int table_bits, bool may_be_lone, Code *code) {
    memset(code->counts, 0, sizeof code->counts);
    for (int symbol = 0; symbol < count; symbol++)
        code->counts[lengths[symbol]]++;
    int starts[LONGEST_CODE + 1], used = 0, unused_codes = 1;
    for (int length = 1; length <= LONGEST_CODE; length++) {
        starts[length] = used;
        used += code->counts[length];
        unused_codes = 2 * unused_codes - code->counts[length];
    }
    if (unused_codes != 0 && !(may_be_lone && used <= 1 && used == code->counts[1]))
        return false;
    for (int symbol = 0; symbol < count; symbol++)
        if (lengths[symbol])
            code->symbols[starts[lengths[symbol]]++] = symbol;
    code->table[0] = 0;
    for (int length = 1, word = 0, rank = 0; length <= table_bits; length++) {
        int half = 1 << (length - 1);
        memcpy(code->table + half, code->table, half * sizeof *code->table);
        for (int i = 0; i < code->counts[length]; i++, word = next_reversed(word, length)) {
            code->words[rank] = word;
            code->table[word] = code->symbols[rank++] << 4 | length;
        }
    }
    return true;
}

/* Enters each longer group that starts with `group`, whose bits are `word`. */
static void extend_group(Codes *codes, Group group, unsigned word) {
    const Code *code = &codes->literals;
    unsigned used = group % 64, count = (group >> 6 & 3) + 1;
    for (unsigned length = 1, rank = 0; used + length <= LITERAL_BITS; length++) {
        for (unsigned end = rank + code->counts[length]; rank < end; rank++) {
            if (code->symbols[rank] >= END_OF_BLOCK)
                continue;
            Group longer = group + ((Group)code->symbols[rank] << 8 * count | 1 << 6 | length);
            unsigned longer_word = word | code->words[rank] << used;
            for (unsigned bits = longer_word; bits < 1 << LITERAL_BITS; bits += 1 << (used + length))
                codes->groups[bits] = longer;
            if (count < GROUP_LITERALS)
                extend_group(codes, longer, longer_word);
        }
    }
}

static bool make_codes(const uint8_t *lengths, int literals, int distances, Codes *codes) {
    if (!make_code(lengths, literals, LITERAL_BITS, false, &codes->literals) ||
        !make_code(lengths + literals, distances, SMALL_BITS, true, &codes->distances))
        return false;
    memset(codes->groups, 0, sizeof codes->groups);
    extend_group(codes, 0, 0);
    return true;
}

/* Both have two more symbols than a stream may use. */
static bool make_fixed_codes(Codes *codes) {
    uint8_t lengths[MAX_SYMBOLS + DISTANCE_SYMBOLS + 2];
    for (size_t i = 0; i < sizeof lengths; i++)
        lengths[i] = i < 144 ? 8 : i < END_OF_BLOCK ? 9 : i < 280 ? 7 : i < MAX_SYMBOLS ? 8 : 5;
    return make_codes(lengths, MAX_SYMBOLS, DISTANCE_SYMBOLS + 2, codes);
}

INLINE bool read_codes(Reader *reader, Codes *codes) {
    enum { REPEAT = 16, FEW_ZEROS, MANY_ZEROS };
    static const uint8_t ORDER[LENGTH_SYMBOLS] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                                  11, 4,  12, 3, 13, 2, 14, 1, 15};
    int literals = 257 + take_bits(reader, 5);
    int distances = 1 + take_bits(reader, 5);
    int given = 4 + take_bits(reader, 4);
    uint8_t lengths[LITERAL_SYMBOLS + DISTANCE_SYMBOLS] = {0};
    for (int i = 0; i < given; i++) {
        refill(reader);
        lengths[ORDER[i]] = take_bits(reader, 3);
    }
    Code code;
    if (literals > LITERAL_SYMBOLS || distances > DISTANCE_SYMBOLS ||
        !make_code(lengths, LENGTH_SYMBOLS, SMALL_BITS, false, &code))
        return false;
    for (int at = 0, times; at < literals + distances; at += times) {
        refill(reader);
        int symbol = take_symbol(reader, &code, SMALL_BITS);
        times = symbol < REPEAT       ? 1
                : symbol == REPEAT    ? 3 + take_bits(reader, 2)
                : symbol == FEW_ZEROS ? 3 + take_bits(reader, 3)
                                      : 11 + take_bits(reader, 7);
        if (at + times > literals + distances || (symbol == REPEAT && at == 0))
            return false;
        memset(lengths + at, symbol < REPEAT ? symbol : symbol == REPEAT ? lengths[at - 1] : 0, times);
    }
    return make_codes(lengths, literals, distances, codes);
}

/* A length or a distance, less its least value. Each `1 << step_bits` symbols have one more extra bit. */
INLINE unsigned take_number(Reader *reader, unsigned symbol, int step_bits) {
    int extra_bits = max_int((int)(symbol >> step_bits) - 1, 0);
    return ((symbol - (extra_bits << step_bits)) << extra_bits) + take_bits(reader, extra_bits);
}

INLINE bool copy_match(Reader *reader, const Codes *codes, unsigned symbol, Output *out) {
    enum { SHORTEST = 3, LONGEST = 258, WORD = 8 };
    ptrdiff_t length = symbol == LITERAL_SYMBOLS - 1
                           ? LONGEST
                           : SHORTEST + take_number(reader, symbol - END_OF_BLOCK - 1, 2);
    if ((symbol = take_symbol(reader, &codes->distances, SMALL_BITS)) >= DISTANCE_SYMBOLS)
        return false;
    size_t distance = 1 + take_number(reader, symbol, 1);
    if (distance > out->window || distance > (size_t)(out->next - out->start) ||
        length > out->end - out->next)
        return false;
    /* A near match repeats a pattern, so after its first bytes it can be copied from a multiple of its
     * distance. */
    uint8_t *to = out->next;
    out->next += length;
    if (distance < WORD) {
        for (uint8_t *end = to + WORD; to < end; to++)
            *to = *(to - distance);
        distance *= (uint8_t[WORD]){0, 8, 4, 3, 2, 2, 2, 2}[distance];
    }
    for (; to < out->next; to += WORD)
        memcpy(to, to - distance, WORD);
    return true;
}

INLINE bool decode_block(Reader *reader, const Codes *codes, Output *out) {
    /* Zeros follow the input, and might decode without end. The reader is at most a word ahead. */
    while (out->next <= out->end && reader->next <= reader->stream.length + sizeof reader->bits) {
        refill(reader);
        Group group;
        /* A group of no literals takes no bits, so only the last one needs a look. */
        for (int i = 0; i < GROUPS_PER_REFILL; i++) {
            group = codes->groups[reader->bits % (1 << LITERAL_BITS)];
            uint32_t literals =
                __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? __builtin_bswap32(group >> 8) : group >> 8;
            memcpy(out->next, &literals, sizeof literals);
            out->next += group >> 6 & 3;
            take_bits(reader, group % 64);
        }
        if (group != 0)
            continue;
        refill(reader);
        unsigned symbol = take_symbol(reader, &codes->literals, LITERAL_BITS);
        if (symbol < END_OF_BLOCK)
            *out->next++ = symbol;
        else if (symbol == END_OF_BLOCK)
            return out->next <= out->end;
        else if (symbol >= LITERAL_SYMBOLS || !copy_match(reader, codes, symbol, out))
            return false;
    }
    return false;
}

INLINE bool copy_stored_block(Reader *reader, Output *out) {
    const uint8_t *head, *bytes;
    if (!take_bytes(reader, 4, &head) || (head[0] ^ head[2]) != 0xFF || (head[1] ^ head[3]) != 0xFF)
        return false;
    int length = head[0] | head[1] << 8;
    if (length > out->end - out->next || !take_bytes(reader, length, &bytes))
        return false;
    memcpy(out->next, bytes, length);
    out->next += length;
    return true;
}

/* Adler-32, with sums for each column of a few rows of bytes, which the compiler makes vectors of. */
INLINE uint32_t checksum(const uint8_t *bytes, size_t length) {
    enum { MODULUS = 65521, COLUMNS = 32, ROWS = 256 };
    uint64_t sum = 1, sum_of_sums = 0;
    for (; length >= COLUMNS * ROWS; length -= COLUMNS * ROWS) {
        uint32_t sums[COLUMNS] = {0}, sums_of_sums[COLUMNS] = {0};
        for (int row = 0; row < ROWS; row++, bytes += COLUMNS)
            for (int i = 0; i < COLUMNS; i++)
                sums_of_sums[i] += sums[i] += bytes[i];
        sum_of_sums += sum * COLUMNS * ROWS;
        for (int i = 0; i < COLUMNS; i++) {
            sum += sums[i];
            sum_of_sums += COLUMNS * sums_of_sums[i] - i * sums[i];
        }
        sum %= MODULUS;
        sum_of_sums %= MODULUS;
    }
    for (size_t i = 0; i < length; i++)
        sum_of_sums += sum += bytes[i];
    return sum_of_sums % MODULUS << 16 | sum % MODULUS;
}

INLINE bool inflate_stream(Bytes stream, uint8_t *start, size_t length) {
    enum { DEFLATE = 8, MAX_WINDOW_CODE = 7, HAS_DICTIONARY = 0x20, STORED = 0, FIXED = 1, DYNAMIC = 2 };
    Reader reader = {.stream = stream};
    const uint8_t *head, *tail;
    if (!take_bytes(&reader, 2, &head) || head[0] % 16 != DEFLATE || head[0] / 16 > MAX_WINDOW_CODE ||
        head[1] & HAS_DICTIONARY || (head[0] << 8 | head[1]) % 31)
        return false;
    Output out = {start, start, start + length, .window = 256 << head[0] / 16};
    Codes codes;
    for (int is_last = false, kind = STORED, kind_of_codes = STORED; !is_last;) {
        refill(&reader);
        is_last = take_bits(&reader, 1);
        if ((kind = take_bits(&reader, 2)) == STORED) {
            if (!copy_stored_block(&reader, &out))
                return false;
            continue;
        }
        bool has_codes = kind == FIXED ? kind_of_codes == FIXED || make_fixed_codes(&codes)
                                       : kind == DYNAMIC && read_codes(&reader, &codes);
        kind_of_codes = kind;
        if (!has_codes || !decode_block(&reader, &codes, &out))
            return false;
    }
    return out.next == out.end && take_bytes(&reader, 4, &tail) && reader.next == stream.length &&
           checksum(start, length) == ((uint32_t)tail[0] << 24 | tail[1] << 16 | tail[2] << 8 | tail[3]);
}

static bool inflate_stream_portable(Bytes stream, uint8_t *out, size_t length) {
    return inflate_stream(stream, out, length);
}

#if HAVE_AVX2
/* The same code, with wider vectors and the instructions that shift bits. */
AVX2 static bool inflate_stream_avx2(Bytes stream, uint8_t *out, size_t length) {
    return inflate_stream(stream, out, length);
}
#endif

bool inflate_exactly(Simd simd, Bytes stream, uint8_t *out, size_t length) {
    return CHOOSE(simd, inflate_stream)(stream, out, length);
}
