#include "entropy.h"

#include "idct.h"

enum {
    /* What the steps after a run's last one can read. */
    OVERSHOOT_BYTES = (STEPS_PER_ROUND - 1) * (MAX_SYMBOL_BITS + 1) / 8,
};

_Static_assert(OVERSHOOT_BYTES + 8 <= PADDING_BYTES, "an overshoot must stay within the padding");
_Static_assert((int)VECTOR_BYTES <= (int)PADDING_BYTES, "so must the last vector that unstuff writes");
_Static_assert(AC_INDEX_BITS - 2 <= MOST_FOLLOWER_BITS, "an AC lead has a bit of code and one of value");
_Static_assert(DC_INDEX_BITS - 1 <= MOST_FOLLOWER_BITS, "a DC lead has a bit of code");
_Static_assert((int)LAST_INDEX_BITS <= (int)MOST_FOLLOWER_BITS, "the last slot's table is a follower table");

typedef struct {
    /* The last slot of a block has a table of single symbols, since a second one would belong to the next
     * block. */
    uint16_t dc, ac, last;
} Selectors;

static Selectors component_selectors(int component) {
    int ac = component * COMPONENT_STEPS, dc = ac + (1 << AC_INDEX_BITS) + 64,
        last = dc + (1 << DC_INDEX_BITS) + 64;
    return (Selectors){
        .dc = dc + 64 - DC_INDEX_BITS, .ac = ac + 64 - AC_INDEX_BITS, .last = last + 64 - LAST_INDEX_BITS};
}

void init_entropy_decoder(EntropyDecoder *decoder) {
    memset(decoder->coefficients, 0, sizeof decoder->coefficients);
    for (int lane = 0; lane < LANES; lane++) {
        POISON(decoder->coefficients[lane] + LANE_SLOTS, GUARD_BYTES);
        POISON(decoder->inputs[lane] + MAX_STUFFED_BYTES + PADDING_BYTES, GUARD_BYTES);
    }
    memset(decoder->has_tables, 0, sizeof decoder->has_tables);
    decoder->selected_layout = 0;
    for (int block = 0; block < LANE_SLOTS; block += BLOCK_SIZE)
        for (int k = 0; k < BLOCK_SIZE; k++)
            decoder->places[block + k] = block + COEFFICIENT_PLACES[k];
}

static bool load_component(EntropyDecoder *decoder, Simd simd, int component, const HuffmanSpecs *specs) {
    HuffmanCode *dc = &decoder->dc_codes[component], *ac = &decoder->ac_codes[component];
    if (decoder->has_tables[component] && memcmp(&dc->spec, &specs->dc, sizeof specs->dc) == 0 &&
        memcmp(&ac->spec, &specs->ac, sizeof specs->ac) == 0)
        return true;
    decoder->has_tables[component] =
        prepare_code(&specs->dc, true, dc) && prepare_code(&specs->ac, false, ac);
    if (!decoder->has_tables[component])
        return false;
    Selectors selectors = component_selectors(component);
    Followers followers;
    build_followers(ac, &followers);
    build_pair_steps(simd, dc, &followers, DC_INDEX_BITS, decoder->steps + selectors.dc);
    build_pair_steps(simd, ac, &followers, AC_INDEX_BITS, decoder->steps + selectors.ac);
    memcpy(decoder->steps + selectors.last, follower_table(&followers, LAST_INDEX_BITS),
           sizeof(Step) << LAST_INDEX_BITS);
    return true;
}

bool load_tables(EntropyDecoder *decoder, Simd simd, const Jpeg *jpeg) {
    const Geometry *geometry = &jpeg->geometry;
    int sets = table_sets(jpeg);
    for (int c = 0; c < sets; c++)
        if (!load_component(decoder, simd, c, &jpeg->huffman[c]))
            return false;

    int layout = geometry->mcu_blocks * MAX_COMPONENTS + sets;
    if (layout == decoder->selected_layout)
        return true;
    decoder->selected_layout = layout;
    for (int block = 0; block < LANE_SLOTS / BLOCK_SIZE; block++) {
        int component = block_component(geometry, block % geometry->mcu_blocks);
        Selectors selectors = component_selectors(min_int(component, sets - 1));
        uint16_t *slots = decoder->selectors + block * BLOCK_SIZE;
        for (int k = 0; k < BLOCK_SIZE; k++)
            slots[k] = selectors.ac;
        slots[0] = selectors.dc;
        slots[BLOCK_SIZE - 1] = selectors.last;
    }
    return true;
}

size_t start_lane(EntropyDecoder *decoder, Simd simd, int lane, Bytes file, uint64_t position,
                  size_t end_byte, int blocks) {
    uint8_t *input = decoder->inputs[lane];
    size_t start = position / 8, length = end_byte - start;
    if (length > MAX_STUFFED_BYTES)
        length = MAX_STUFFED_BYTES;
    Unstuffed copied = unstuff(simd, file.data + start, length, file.length - start, input);
    memset(input + copied.written, 0, PADDING_BYTES);
    decoder->lanes[lane] = (Lane){
        .bits = UINT64_C(1) << position % 8,
        .next = input,
        .input_end = input + copied.written,
        .end_slot = blocks * BLOCK_SIZE,
    };
    return start + copied.read;
}

bool clear_lane(EntropyDecoder *decoder, int lane) {
    const Lane *state = &decoder->lanes[lane];
    memset(decoder->coefficients[lane], 0,
           (state->end_slot + OVERSHOOT_BLOCKS * BLOCK_SIZE) * sizeof(int16_t));
    return state->next + __builtin_ctzll(state->bits) / 8 - state->input_end <= OVERSHOOT_BYTES;
}

/* The part of a lane's state that lives in registers. */
typedef struct {
    uint64_t bits, slot;
} Cursor;

INLINE uint64_t refill(Lane *lane, uint64_t bits) {
    unsigned used = __builtin_ctzll(bits);
    lane->next += used / 8;
    return (load_big_endian(lane->next) | 1) << used % 8;
}

INLINE int16_t *coefficient_at(EntropyDecoder *decoder, BlockOrder order, int lane, uint64_t slot) {
    return &decoder->coefficients[lane][order == ZIGZAG_ORDER ? slot : decoder->places[slot]];
}

/* Loading each field takes fewer instructions than shifting it out of the word. */
INLINE Cursor apply_step(EntropyDecoder *decoder, BlockOrder order, int lane, Cursor cursor,
                         const Step *step) {
    Cursor next = {cursor.bits << step->length % 64, next_slot(cursor.slot, step)};
    int16_t lead = step->lead, last = last_value(step, cursor.bits);
    *coefficient_at(decoder, order, lane, cursor.slot) = lead;
    *coefficient_at(decoder, order, lane, next.slot - 1) = last;
    return next;
}

COLD static Cursor take_long_step(EntropyDecoder *decoder, BlockOrder order, int lane, Cursor cursor) {
    int component = decoder->selectors[cursor.slot] / COMPONENT_STEPS;
    const HuffmanCode *codes = cursor.slot % BLOCK_SIZE ? decoder->ac_codes : decoder->dc_codes;
    cursor.bits = refill(&decoder->lanes[lane], cursor.bits);
    Step step = decode_symbol(&codes[component], cursor.bits);
    /* An overshoot can meet bits that are no code. Any step that makes progress will do there. */
    if (step.length == 0)
        step = (Step){.length = 1, .end_mask = BLOCK_SIZE - 1, .advance = 1};
    cursor = apply_step(decoder, order, lane, cursor, &step);
    cursor.bits = refill(&decoder->lanes[lane], cursor.bits);
    return cursor;
}

INLINE Cursor take_step(EntropyDecoder *decoder, BlockOrder order, int lane, Cursor cursor) {
    uint64_t selector = decoder->selectors[cursor.slot];
    const Step *table = decoder->steps + selector;
    __asm__("" : "+r"(table)); /* or the compiler adds the selector after the shift, and not during it */
    const Step *step = table + (cursor.bits >> selector % 64);
    if (UNLIKELY(step->length == 0))
        return take_long_step(decoder, order, lane, cursor);
    return apply_step(decoder, order, lane, cursor, step);
}

INLINE Cursor resume_lane(const Lane *lane) {
    return (Cursor){lane->bits, lane->slot};
}

INLINE void suspend_lane(Lane *lane, Cursor cursor) {
    lane->bits = cursor.bits;
    lane->slot = cursor.slot;
}

/* The lanes are spelt out: not every compiler keeps an array of cursors in registers. */
INLINE void decode_all(EntropyDecoder *decoder, BlockOrder order) {
    _Static_assert(LANES == 4, "one cursor for each lane");
    Lane *lanes = decoder->lanes;
    Cursor a = resume_lane(&lanes[0]), b = resume_lane(&lanes[1]), c = resume_lane(&lanes[2]),
           d = resume_lane(&lanes[3]);
    while (a.slot < lanes[0].end_slot && b.slot < lanes[1].end_slot && c.slot < lanes[2].end_slot &&
           d.slot < lanes[3].end_slot) {
        a.bits = refill(&lanes[0], a.bits);
        b.bits = refill(&lanes[1], b.bits);
        c.bits = refill(&lanes[2], c.bits);
        d.bits = refill(&lanes[3], d.bits);
#pragma GCC unroll 3
        for (int step = 0; step < STEPS_PER_ROUND; step++) {
            a = take_step(decoder, order, 0, a);
            b = take_step(decoder, order, 1, b);
            c = take_step(decoder, order, 2, c);
            d = take_step(decoder, order, 3, d);
        }
    }
    suspend_lane(&lanes[0], a);
    suspend_lane(&lanes[1], b);
    suspend_lane(&lanes[2], c);
    suspend_lane(&lanes[3], d);
}

INLINE void decode_one(EntropyDecoder *decoder, BlockOrder order, int lane) {
    Lane *state = &decoder->lanes[lane];
    Cursor cursor = resume_lane(state);
    while (cursor.slot < state->end_slot) {
        cursor.bits = refill(state, cursor.bits);
        for (int step = 0; step < STEPS_PER_ROUND; step++)
            cursor = take_step(decoder, order, lane, cursor);
    }
    suspend_lane(state, cursor);
}

static void advance_lanes_portable(EntropyDecoder *decoder) {
    decode_all(decoder, block_order(SIMD_NONE));
}
static void finish_lane_portable(EntropyDecoder *decoder, int lane) {
    decode_one(decoder, block_order(SIMD_NONE), lane);
}

#if HAVE_AVX2
/* The same code, compiled with the shifts of BMI2. */
AVX2 static void advance_lanes_avx2(EntropyDecoder *decoder) {
    decode_all(decoder, block_order(SIMD_BASIC));
}
AVX2 static void finish_lane_avx2(EntropyDecoder *decoder, int lane) {
    decode_one(decoder, block_order(SIMD_BASIC), lane);
}

/* And again, for the order that the wide IDCT reads. It needs no more than BMI2 either. */
AVX2 static void advance_lanes_avx512(EntropyDecoder *decoder) {
    decode_all(decoder, block_order(SIMD_AVX512));
}
AVX2 static void finish_lane_avx512(EntropyDecoder *decoder, int lane) {
    decode_one(decoder, block_order(SIMD_AVX512), lane);
}
#endif

void advance_lanes(EntropyDecoder *decoder, Simd simd) {
    OR_AVX512(CHOOSE, simd, advance_lanes)(decoder);
}
void finish_lane(EntropyDecoder *decoder, Simd simd, int lane) {
    OR_AVX512(CHOOSE, simd, finish_lane)(decoder, lane);
}
