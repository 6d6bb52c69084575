#include "huffman.h"

static const Step NO_STEP = {.word = 0};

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

INLINE Step pack_step(uint8_t length, uint8_t end_mask, uint16_t advance, int16_t lead, uint16_t bias) {
    return (Step){.word = length | (uint64_t)end_mask << 8 | (uint64_t)advance << 16 |
                          (uint64_t)(uint16_t)lead << 32 | (uint64_t)bias << 48};
}

INLINE Step make_step(const HuffmanCode *code, uint32_t word, int length, int symbol, bool negative) {
    int run = symbol >> 4, value_bits = symbol & 15;
    bool ends_block = !code->is_dc && value_bits == 0 && run != LONGEST_RUN;
    uint32_t bits_of_zero = word << value_bits;
    return pack_step(length + value_bits, ends_block ? BLOCK_SIZE - 1 : 0, ends_block ? 1 : run + 1, 0,
                     -bits_of_zero - negative * negative_offset(value_bits));
}

Step decode_symbol(const HuffmanCode *code, uint64_t bits) {
    int32_t top = bits >> (64 - MAX_CODE_BITS);
    int length = 1;
    for (int i = 0; i < MAX_CODE_BITS; i++)
        length += top >= code->limits[i];
    if (length > MAX_CODE_BITS)
        return NO_STEP;
    int word = top >> (MAX_CODE_BITS - length);
    int symbol = code->spec.symbols[word + code->symbol_offsets[length - 1]];
    return make_step(code, word, length, symbol, !(bits << length >> 63));
}

INLINE void fill_steps(Step *steps, int count, Step step) {
    for (int i = 0; i < count; i++)
        steps[i].word = step.word;
}

void build_steps(const HuffmanCode *code, int index_bits, Step *table) {
    const uint8_t *symbol = code->spec.symbols;
    Step *next = table;
    for (int length = 1, word = 0; length <= index_bits; length++, word *= 2) {
        int entries = 1 << (index_bits - length);
        for (int i = 0; i < code->spec.counts[length - 1]; i++, word++, symbol++, next += entries) {
            int value_bits = *symbol & 15, negatives = value_bits ? entries / 2 : 0;
            if (length + value_bits > MAX_STEP_BITS || (value_bits && !negatives)) {
                fill_steps(next, entries, NO_STEP);
                continue;
            }
            fill_steps(next, negatives, make_step(code, word, length, *symbol, true));
            fill_steps(next + negatives, entries - negatives, make_step(code, word, length, *symbol, false));
        }
    }
    fill_steps(next, table + (1 << index_bits) - next, NO_STEP);
}

/* One bit fewer keeps the steps that do not depend on that bit. */
void build_followers(const HuffmanCode *code, Followers *followers) {
    Step *steps = followers->steps;
    build_steps(code, MOST_FOLLOWER_BITS, steps + (1 << MOST_FOLLOWER_BITS));
    for (int i = (1 << MOST_FOLLOWER_BITS) - 1; i >= 1 << LEAST_FOLLOWER_BITS; i--)
        steps[i].word = steps[2 * i].word & -(uint64_t)(steps[2 * i].word == steps[2 * i + 1].word);
}

/* The first symbol of a pair, with its value. */
typedef struct {
    uint64_t bits;
    int length, value;
} Lead;

/* No field carries into the next, so the lead is added to all at once. This loop is vectorised, but
 * only if it takes the steps as words. */
INLINE void follow_lead(Lead lead, const uint64_t *restrict followers, int count, uint64_t *restrict steps) {
    const uint64_t one_slot = pack_step(0, 0, 1, 0, 0).word,
                   added = pack_step(lead.length, 0, 1, lead.value, 0).word;
    for (int i = 0; i < count; i++) {
        uint64_t second = followers[i], length = second & UINT8_MAX;
        /* An end of block advances to the next block from wherever it is. */
        uint64_t pair = second + added - (second << 8 & one_slot) - (lead.bits << length << 48);
        steps[i] = (int64_t)length > 0 && (int64_t)length <= MAX_STEP_BITS - lead.length ? pair : steps[i];
    }
}

/* A symbol can lead a step if it fills the current slot and nothing else, and all its bits are looked up. */
static inline void add_pairs_portable(const HuffmanCode *code, const Followers *followers, int index_bits,
                                      Step *table) {
    const uint8_t *symbol = code->spec.symbols;
    for (int length = 1, word = 0; length < index_bits; length++, word *= 2) {
        for (int i = 0; i < code->spec.counts[length - 1]; i++, word++, symbol++) {
            int value_bits = *symbol & 15, bits_left = index_bits - length - value_bits;
            bool fills_one_slot = code->is_dc || (*symbol >> 4 == 0 && value_bits > 0);
            if (!fills_one_slot || bits_left < LEAST_FOLLOWER_BITS)
                continue;
            for (int spelt = 0; spelt < 1 << value_bits; spelt++) {
                bool negative = 2 * spelt < 1 << value_bits;
                Lead lead = {
                    .bits = word << value_bits | spelt,
                    .length = length + value_bits,
                    .value = spelt - negative * negative_offset(value_bits),
                };
                follow_lead(lead, (const uint64_t *)follower_table(followers, bits_left), 1 << bits_left,
                            (uint64_t *)(table + (lead.bits << bits_left)));
            }
        }
    }
}

#if HAVE_AVX2
AVX2 __attribute__((flatten)) static void add_pairs_avx2(const HuffmanCode *code, const Followers *followers,
                                                         int index_bits, Step *table) {
    add_pairs_portable(code, followers, index_bits, table);
}
#endif

void build_pair_steps(Simd simd, const HuffmanCode *code, const Followers *followers, int index_bits,
                      Step *table) {
    build_steps(code, index_bits, table);
    CHOOSE(simd, add_pairs)(code, followers, index_bits, table);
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

/* Whole vectors without a marker take no branch that depends on their bytes. */
AVX512 static Unstuffed unstuff_avx512(const uint8_t *stuffed, size_t length, size_t readable,
                                       uint8_t *plain) {
    size_t read = 0, written = 0;
    uint64_t starts_with_zero = 0; /* 1 if the vector before ended in 0xFF */
    for (; read + WIDE_BYTES < length; read += WIDE_BYTES) {
        __m512i bytes = load_64(stuffed + read), next = load_64(stuffed + read + 1);
        uint64_t prefixes = _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(-1));
        if (_mm512_mask_test_epi8_mask(prefixes, next, next))
            break;
        uint64_t kept = ~(prefixes << 1 | starts_with_zero);
        store_64(plain + written, _mm512_maskz_compress_epi8(kept, bytes));
        written += __builtin_popcountll(kept);
        starts_with_zero = prefixes >> (WIDE_BYTES - 1);
    }
    read += starts_with_zero;
    Unstuffed rest = unstuff_avx2(stuffed + read, length - read, readable - read, plain + written);
    return (Unstuffed){read + rest.read, written + rest.written};
}
#endif

Unstuffed unstuff(Simd simd, const uint8_t *stuffed, size_t length, size_t readable, uint8_t *plain) {
    return OR_AVX512(CHOOSE, simd, unstuff)(stuffed, length, readable, plain);
}
