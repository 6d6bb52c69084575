#include "huffman.h"

enum { LONGEST_RUN = 15 };

/* Symbols that a step has already taken. */
typedef struct {
    uint32_t bits;
    int length, slots, value;
} Prefix;

static const Prefix NO_PREFIX = {0};

bool prepare_code(const HuffmanSpec *spec, bool is_dc, HuffmanCode *code) {
    int next_code = 0, symbols = 0;
    for (int length = 1; length <= MAX_CODE_BITS; length++) {
        code->symbol_offsets[length - 1] = symbols - next_code;
        symbols += spec->counts[length - 1];
        next_code += spec->counts[length - 1];
        if (next_code >= 1 << length || symbols > MAX_SYMBOLS) /* the code of all ones is reserved */
            return false;
        code->limits[length - 1] = next_code << (MAX_CODE_BITS - length);
        next_code *= 2;
    }
    for (int i = 0; is_dc && i < symbols; i++)
        if (spec->symbols[i] > MAX_VALUE_BITS)
            return false;
    code->spec = *spec;
    code->is_dc = is_dc;
    return true;
}

/* Value bits that start with 0 stand for a negative number, this far below the number that they spell. */
INLINE int negative_offset(int value_bits) {
    return (1 << value_bits) - 1;
}

INLINE Step make_step(const HuffmanCode *code, Prefix prefix, uint32_t word, int length, int symbol,
                      bool negative) {
    int run = symbol >> 4, value_bits = symbol & 15;
    bool ends_block = !code->is_dc && value_bits == 0 && run != LONGEST_RUN;
    uint32_t bits_of_zero = (prefix.bits << length | word) << value_bits;
    return pack_step(prefix.length + length + value_bits, ends_block ? BLOCK_SIZE - 1 : 0,
                     ends_block ? 1 : prefix.slots + run + 1, prefix.value,
                     -bits_of_zero - negative * negative_offset(value_bits));
}

Step decode_symbol(const HuffmanCode *code, uint64_t bits) {
    int32_t top = bits >> (64 - MAX_CODE_BITS);
    int length = 1;
    for (int i = 0; i < MAX_CODE_BITS; i++)
        length += top >= code->limits[i];
    if (length > MAX_CODE_BITS)
        return 0;
    int word = top >> (MAX_CODE_BITS - length);
    int symbol = code->spec.symbols[word + code->symbol_offsets[length - 1]];
    return make_step(code, NO_PREFIX, word, length, symbol, !(bits << length >> 63));
}

INLINE void fill_steps(Step *steps, int count, Step step) {
    for (int i = 0; i < count; i++)
        steps[i] = step;
}

/* Writes the steps of the symbols whose code and sign fit in `index_bits`, and leaves the other entries
 * alone. */
static void place_symbols(const HuffmanCode *code, Prefix prefix, int index_bits, Step *table) {
    const uint8_t *symbol = code->spec.symbols;
    for (int length = 1, word = 0; length <= index_bits; length++, word *= 2) {
        int entries = 1 << (index_bits - length);
        for (int i = 0; i < code->spec.counts[length - 1]; i++, word++, symbol++) {
            int value_bits = *symbol & 15;
            if (prefix.length + length + value_bits > MAX_STEP_BITS)
                continue;
            Step *steps = table + word * entries;
            Step positive = make_step(code, prefix, word, length, *symbol, false);
            if (value_bits == 0) {
                fill_steps(steps, entries, positive);
            } else {
                fill_steps(steps, entries / 2, make_step(code, prefix, word, length, *symbol, true));
                fill_steps(steps + entries / 2, entries / 2, positive);
            }
        }
    }
}

/* A symbol can lead a step if it fills the current slot and nothing else, and all its bits are looked up. */
static void place_pairs(const HuffmanCode *code, const HuffmanCode *following, int index_bits, Step *table) {
    const uint8_t *symbol = code->spec.symbols;
    for (int length = 1, word = 0; length < index_bits; length++, word *= 2) {
        for (int i = 0; i < code->spec.counts[length - 1]; i++, word++, symbol++) {
            int value_bits = *symbol & 15, bits_left = index_bits - length - value_bits;
            bool fills_one_slot = code->is_dc || (*symbol >> 4 == 0 && value_bits > 0);
            if (!fills_one_slot || bits_left < 2)
                continue;
            for (int spelt = 0; spelt < 1 << value_bits; spelt++) {
                bool negative = 2 * spelt < 1 << value_bits;
                Prefix prefix = {
                    .bits = word << value_bits | spelt,
                    .length = length + value_bits,
                    .slots = 1,
                    .value = spelt - negative * negative_offset(value_bits),
                };
                place_symbols(following, prefix, bits_left, table + (prefix.bits << bits_left));
            }
        }
    }
}

void build_steps(const HuffmanCode *code, const HuffmanCode *following, int index_bits, Step *table) {
    memset(table, 0, sizeof *table << index_bits);
    place_symbols(code, NO_PREFIX, index_bits, table);
    if (following)
        place_pairs(code, following, index_bits, table);
}

static Unstuffed unstuff_portable(const uint8_t *stuffed, size_t length, size_t readable, uint8_t *plain) {
    size_t read = 0, written = 0;
    while (read < length) {
        const uint8_t *found = memchr(stuffed + read, MARKER_PREFIX, length - read);
        size_t clean = found ? (size_t)(found - stuffed) - read : length - read;
        memcpy(plain + written, stuffed + read, clean);
        read += clean;
        written += clean;
        if (!found || read + 1 >= readable || stuffed[read + 1] != 0)
            break;
        plain[written++] = MARKER_PREFIX;
        read += 2;
    }
    return (Unstuffed){read, written};
}

#if HAVE_AVX2
AVX2 static Unstuffed unstuff_avx2(const uint8_t *stuffed, size_t length, size_t readable, uint8_t *plain) {
    if (readable - length <= VECTOR_BYTES)
        return unstuff_portable(stuffed, length, readable, plain);
    size_t read = 0, written = 0;
    while (read < length) {
        __m256i bytes = load_32(stuffed + read);
        store_32(plain + written, bytes);
        uint32_t prefixes = _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(-1)));
        size_t clean = _tzcnt_u32(prefixes), left = length - read;
        if (clean >= left)
            return (Unstuffed){length, written + left};
        if (!prefixes) {
            read += VECTOR_BYTES;
            written += VECTOR_BYTES;
        } else if (stuffed[read + clean + 1] == 0) {
            read += clean + 2;
            written += clean + 1;
        } else {
            return (Unstuffed){read + clean, written + clean};
        }
    }
    return (Unstuffed){read, written};
}
#endif

Unstuffed unstuff(bool avx2, const uint8_t *stuffed, size_t length, size_t readable, uint8_t *plain) {
    return CHOOSE(avx2, unstuff)(stuffed, length, readable, plain);
}
