#include "skim.h"

enum {
    SKIPS_PER_ROUND = 3,
    /* A lane goes this far into the next share, whose own lane is not yet in step there. */
    OVERLAP_BITS = 2048,
};

_Static_assert(7 + (SKIPS_PER_ROUND - 1) * MAX_SKIP_BITS + SKIP_AC_BITS <= 64,
               "a round must fit in one word");

/* The part of a lane's state that lives in registers. */
typedef struct {
    Edge edge;
    Edge *next; /* where the end of the current block goes */
    size_t place;
} Cursor;

typedef struct {
    Cursor cursor;
    uint32_t pause, stop; /* positions: where it next needs attention, and where its work ends */
    const uint64_t *segment_end;
    Edge *first, *last; /* its memory, without the room for one round's overshoot */
} Lane;

INLINE void take_skip(const SkimTables *tables, Cursor *cursor, uint64_t *bits) {
    const Place *from = &tables->places[cursor->place];
    uint64_t selector = from->selector;
    const Skip *skip = &tables->skips[selector + (*bits >> selector % 64)];
    uint64_t length = skip->length;
    *bits <<= length;
    cursor->place = (size_t)from->slot + skip->advance;
    cursor->edge += length + skip->magnitude * tables->quantizers[cursor->place];
    *cursor->next = cursor->edge;
    cursor->next += tables->places[cursor->place].ends_block;
}

/* Until one lane must pause. They are spelt out: not every compiler keeps an array of cursors in registers.
 */
INLINE void skim_all(const SkimTables *tables, const uint8_t *plain, Lane *const lanes[SKIM_LANES]) {
    _Static_assert(SKIM_LANES == 4, "one cursor for each lane");
    Cursor a = lanes[0]->cursor, b = lanes[1]->cursor, c = lanes[2]->cursor, d = lanes[3]->cursor;
    const uint32_t pauses[] = {lanes[0]->pause, lanes[1]->pause, lanes[2]->pause, lanes[3]->pause};
    while (edge_position(a.edge) < pauses[0] && edge_position(b.edge) < pauses[1] &&
           edge_position(c.edge) < pauses[2] && edge_position(d.edge) < pauses[3]) {
        uint64_t a_bits = peek_bits(plain, edge_position(a.edge)),
                 b_bits = peek_bits(plain, edge_position(b.edge)),
                 c_bits = peek_bits(plain, edge_position(c.edge)),
                 d_bits = peek_bits(plain, edge_position(d.edge));
#pragma GCC unroll 3
        for (int skip = 0; skip < SKIPS_PER_ROUND; skip++) {
            take_skip(tables, &a, &a_bits);
            take_skip(tables, &b, &b_bits);
            take_skip(tables, &c, &c_bits);
            take_skip(tables, &d, &d_bits);
        }
    }
    lanes[0]->cursor = a;
    lanes[1]->cursor = b;
    lanes[2]->cursor = c;
    lanes[3]->cursor = d;
}

static void skim_lanes_portable(const SkimTables *tables, const uint8_t *plain, Lane *const lanes[]) {
    skim_all(tables, plain, lanes);
}

#if HAVE_AVX2
/* The same code, compiled with the shifts of BMI2. */
AVX2 static void skim_lanes_avx2(const SkimTables *tables, const uint8_t *plain, Lane *const lanes[]) {
    skim_all(tables, plain, lanes);
}
#endif

/* An MCU does start after a restart marker. The last MCU edge before it is moved there, across the padding,
 * and the block that this lengthens is made too heavy to be believed. */
static void restart_lane(Lane *lane, int mcu_blocks) {
    uint64_t position = *lane->segment_end++;
    Edge *edge = lane->first + (lane->cursor.next - 1 - lane->first) / mcu_blocks * mcu_blocks;
    while (edge_position(*edge) > position)
        edge -= mcu_blocks;
    *edge = ((*edge >> 32) + TOO_HEAVY) << 32 | position;
    lane->cursor = (Cursor){.edge = *edge, .next = edge + 1};
}

/* False if the lane's work is done. */
static bool plan_next_pause(Lane *lane, int mcu_blocks) {
    if (*lane->segment_end < lane->stop && edge_position(lane->cursor.edge) >= *lane->segment_end)
        restart_lane(lane, mcu_blocks);
    uint64_t position = edge_position(lane->cursor.edge);
    if (position >= lane->stop || lane->cursor.next >= lane->last)
        return false;
    uint64_t end = *lane->segment_end < lane->stop ? *lane->segment_end : lane->stop;
    uint64_t full = position + (lane->last - lane->cursor.next); /* an edge takes at least one bit */
    lane->pause = full < end ? full : end;
    return true;
}

static Lane begin_lane(const Scan *scan, int number, Edge *memory, size_t edges) {
    uint64_t bits = 8 * (uint64_t)scan->length, start = bits * number / SKIM_LANES,
             stop = bits * (number + 1) / SKIM_LANES + OVERLAP_BITS;
    const uint64_t *segment_end = scan->segment_ends;
    while (*segment_end <= start)
        segment_end++;
    *memory = start;
    return (Lane){.cursor = {.edge = start, .next = memory + 1},
                  .stop = stop < bits ? stop : bits,
                  .segment_end = segment_end,
                  .first = memory,
                  .last = memory + edges};
}

bool skim_scan(Scratch *memory, Simd simd, const SkimTables *tables, const Geometry *geometry,
               const Scan *scan, Trail trails[SKIM_LANES]) {
    /* One share may hold nearly all the blocks. The extra edges keep pauses far apart. */
    size_t edges = (size_t)geometry->mcus_across * geometry->mcus_down * geometry->mcu_blocks + OVERLAP_BITS;
    uint64_t sizes[SKIM_LANES];
    void *pieces[SKIM_LANES];
    for (int i = 0; i < SKIM_LANES; i++)
        sizes[i] = (uint64_t)(edges + SKIPS_PER_ROUND) * sizeof(Edge);
    if (!reserve_pieces(memory, SKIM_LANES, sizes, pieces))
        return false;
    Lane lanes[SKIM_LANES];
    for (int i = 0; i < SKIM_LANES; i++)
        lanes[i] = begin_lane(scan, i, pieces[i], edges);
    for (;;) {
        Lane *busy[SKIM_LANES];
        int count = 0;
        for (int i = 0; i < SKIM_LANES; i++)
            if (plan_next_pause(&lanes[i], geometry->mcu_blocks))
                busy[count++] = &lanes[i];
        if (count == 0)
            break;
        while (count < SKIM_LANES) /* a turn that is free repeats another's work, which changes nothing */
            busy[count++] = busy[0];
        CHOOSE(simd, skim_lanes)(tables, scan->plain, busy);
    }
    for (int i = 0; i < SKIM_LANES; i++)
        trails[i] = (Trail){lanes[i].first, lanes[i].cursor.next};
    return true;
}
