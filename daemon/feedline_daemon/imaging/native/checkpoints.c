#include "checkpoints.h"

#include "idct.h"
#include "skim.h"

enum { DC_BITS = 8, AC_BITS = 10, STEPS_PER_WORD = 3 };

_Static_assert(7 + STEPS_PER_WORD * MAX_STEP_BITS <= 64, "steps from the table must fit in the word");
_Static_assert((int)MAX_LIGHT_WEIGHT < (int)TOO_HEAVY, "a light block must be a well-formed one");

typedef struct {
    bool has_steps, has_skips;
    HuffmanCode dc, ac;
    Step dc_steps[1 << DC_BITS], ac_steps[1 << AC_BITS];
} Codes;

typedef struct IndexTables {
    Codes codes[MAX_COMPONENTS];
    SkimTables skim;
} IndexTables;

typedef struct {
    Simd simd;
    const Jpeg *jpeg;
    const Codes *codes[MAX_COMPONENTS];
    Scan scan;
    Trail trails[SKIM_LANES];
    int trail;                   /* the first that is not used up */
    const uint8_t *next_stuffed; /* the first 0xFF of the copy that `dropped_bytes` does not count */
    size_t dropped_bytes;        /* what the file has and the copy has not, so far */
} Walk;

/* Tables left from the image before are kept. False if the codes are not valid. */
static bool load_codes(Codes *codes, const HuffmanSpecs *specs) {
    if (codes->has_steps && memcmp(&codes->dc.spec, &specs->dc, sizeof specs->dc) == 0 &&
        memcmp(&codes->ac.spec, &specs->ac, sizeof specs->ac) == 0)
        return true;
    codes->has_skips = false;
    codes->has_steps =
        prepare_code(&specs->dc, true, &codes->dc) && prepare_code(&specs->ac, false, &codes->ac);
    if (codes->has_steps) {
        build_steps(&codes->dc, DC_BITS, codes->dc_steps);
        build_steps(&codes->ac, AC_BITS, codes->ac_steps);
    }
    return codes->has_steps;
}

INLINE Step look_up(const HuffmanCode *code, const Step *steps, int index_bits, uint64_t bits) {
    Step step = steps[bits >> (64 - index_bits)];
    return UNLIKELY(step.length == 0) ? decode_symbol(code, bits) : step;
}

/* Decodes the AC coefficients that start at `position`. Returns their end, or UINT64_MAX if the block is
 * damaged or outside the bound. */
static uint64_t check_block(const Walk *walk, int component, int32_t dc, uint64_t position) {
    const Codes *codes = walk->codes[component];
    const uint16_t *quantizers = walk->jpeg->quantizers[component];
    _Alignas(VECTOR_BYTES) int16_t block[BLOCK_SIZE] = {(int16_t)dc};
    uint32_t sizes = (uint32_t)dc - INT16_MIN; /* it stays in 16 bits if all the values do */
    for (uint64_t slot = 1; slot < BLOCK_SIZE;) {
        uint64_t bits = peek_bits(walk->scan.plain, position);
#pragma GCC unroll 3
        for (int i = 0; i < STEPS_PER_WORD && slot < BLOCK_SIZE; i++) {
            Step step = codes->ac_steps[bits >> (64 - AC_BITS)];
            if (UNLIKELY(step.length == 0)) {
                bits = peek_bits(walk->scan.plain, position);
                step = decode_symbol(&codes->ac, bits);
                i = STEPS_PER_WORD; /* it may use up the word */
            }
            slot = next_slot(slot, &step);
            if (UNLIKELY(step.length == 0 || slot > BLOCK_SIZE))
                return UINT64_MAX;
            int32_t value = last_value(&step, bits) * quantizers[slot - 1];
            block[COEFFICIENT_PLACES[slot - 1]] = (int16_t)value;
            sizes |= (uint32_t)value - INT16_MIN;
            bits <<= step.length % 64;
            position += step.length;
        }
    }
    return sizes <= UINT16_MAX && is_within_bound(walk->simd, block) ? position : UINT64_MAX;
}

/* The edges of the MCU that starts at `position`, if a lane has noted them. */
INLINE const Edge *find_edges(Walk *walk, int mcu_blocks, uint64_t position) {
    for (; walk->trail < SKIM_LANES; walk->trail++) {
        Trail *trail = &walk->trails[walk->trail];
        for (; trail->end - trail->start > mcu_blocks; trail->start += mcu_blocks)
            if (edge_position(*trail->start) >= position)
                return edge_position(*trail->start) == position ? trail->start : NULL;
    }
    return NULL;
}

/* Moves `at` to the end of its MCU, which must not be past `end`. Of a light block, only the DC is decoded.
 */
INLINE bool pass_mcu(Walk *walk, Checkpoint *at, uint64_t end) {
    const Geometry *geometry = &walk->jpeg->geometry;
    uint64_t position = at->position;
    const Edge *edges = find_edges(walk, geometry->mcu_blocks, position);
    for (int block = 0; block < geometry->mcu_blocks; block++) {
        int component = block_component(geometry, block);
        const Codes *codes = walk->codes[component];
        uint64_t bits = peek_bits(walk->scan.plain, position);
        Step step = look_up(&codes->dc, codes->dc_steps, DC_BITS, bits);
        at->predictors[component] += last_value(&step, bits);
        int32_t dc = at->predictors[component] * walk->jpeg->quantizers[component][0];
        if (edges && edge_position(edges[block]) == position && is_light(dc, block_weight(edges + block)))
            position = edge_position(edges[block + 1]);
        else
            position = check_block(walk, component, dc, position + step.length);
        if (UNLIKELY(step.length == 0 || position > end))
            return false;
    }
    at->position = position;
    return true;
}

static const uint8_t *find_stuffed(const Scan *scan, const uint8_t *from) {
    const uint8_t *end = scan->plain + scan->length, *found = memchr(from, MARKER_PREFIX, end - from);
    return found ? found : end;
}

/* Positions are asked for in order. */
INLINE uint64_t position_in_file(Walk *walk, uint64_t position) {
    for (; walk->next_stuffed < walk->scan.plain + position / 8; walk->dropped_bytes++)
        walk->next_stuffed = find_stuffed(&walk->scan, walk->next_stuffed + 1);
    return position + 8 * (uint64_t)walk->dropped_bytes;
}

/* Of each segment, only the padding of the last byte may be left over. */
static bool walk_scan(Walk *walk, int interval, Checkpoint *checkpoints) {
    const Jpeg *jpeg = walk->jpeg;
    const uint64_t *end = walk->scan.segment_ends;
    walk->next_stuffed = find_stuffed(&walk->scan, walk->scan.plain);
    walk->dropped_bytes = jpeg->scan_start;
    Checkpoint at = {0};
    int until_restart = jpeg->restart_interval ? jpeg->restart_interval : INT32_MAX;
    for (int row = 0; row < jpeg->geometry.mcus_down; row++) {
        for (int column = 0, next_checkpoint = 0; column < jpeg->geometry.mcus_across; column++) {
            if (until_restart-- == 0) {
                if (*end - at.position >= 8)
                    return false;
                at = (Checkpoint){.position = *end++};
                walk->dropped_bytes += MARKER_BYTES;
                until_restart = jpeg->restart_interval - 1;
            }
            if (column == next_checkpoint) {
                *checkpoints = at;
                checkpoints++->position = position_in_file(walk, at.position);
                next_checkpoint += interval;
            }
            if (!pass_mcu(walk, &at, *end))
                return false;
        }
    }
    *checkpoints = (Checkpoint){.position = 8 * (uint64_t)walk->scan.end_in_file};
    return *end - at.position < 8;
}

static bool reserve_tables(Indexer *indexer) {
    if (!indexer->tables && (indexer->tables = reserve(&indexer->table_memory, sizeof *indexer->tables)))
        for (int set = 0; set < MAX_COMPONENTS; set++)
            indexer->tables->codes[set].has_steps = false;
    return indexer->tables != NULL;
}

static bool skim(Indexer *indexer, int sets, Walk *walk) {
    IndexTables *tables = indexer->tables;
    for (int set = 0; set < sets; set++) {
        if (!tables->codes[set].has_skips)
            build_skips(&tables->skim, set, &walk->jpeg->huffman[set]);
        tables->codes[set].has_skips = true;
    }
    build_places(&tables->skim, walk->jpeg, sets);
    walk->trail = 0;
    return skim_scan(&indexer->trail_memory, indexer->simd, &tables->skim, &walk->jpeg->geometry, &walk->scan,
                     walk->trails);
}

IndexOutcome find_checkpoints(Indexer *indexer, const Jpeg *jpeg, int interval, Checkpoint *checkpoints) {
    Walk walk = {.simd = indexer->simd, .jpeg = jpeg, .trail = SKIM_LANES};
    int mcus = jpeg->geometry.mcus_across * jpeg->geometry.mcus_down;
    if (!reserve_tables(indexer) || !reserve_scan(&indexer->scan_memory, jpeg, mcus, &walk.scan))
        return INDEX_OUT_OF_MEMORY;
    if (!copy_scan(jpeg, &walk.scan) || !is_last_scan(jpeg->file, &walk.scan))
        return INDEX_REFUSED;
    int sets = table_sets(jpeg);
    for (int c = 0; c < jpeg->geometry.components; c++) {
        Codes *codes = &indexer->tables->codes[min_int(c, sets - 1)];
        if (!load_codes(codes, &jpeg->huffman[c]))
            return INDEX_REFUSED;
        walk.codes[c] = codes;
    }
    bool skims = walk.scan.length >= indexer->least_skimmed_bytes && walk.scan.length <= MOST_SKIMMED_BYTES;
    if (skims && !skim(indexer, sets, &walk))
        return INDEX_OUT_OF_MEMORY;
    return walk_scan(&walk, interval, checkpoints) ? INDEX_BUILT : INDEX_REFUSED;
}
