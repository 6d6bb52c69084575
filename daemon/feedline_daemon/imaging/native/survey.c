#include "survey.h"

#include "huffman.h"

enum {
    INDEX_BITS = 10,
    /* The end of the data is checked once a block, so a block and one more word may be read past it. */
    OVERRUN_BYTES = BLOCK_SIZE * MAX_SYMBOL_BITS / 8 + 16,
};

typedef struct {
    HuffmanCode code;
    Step steps[1 << INDEX_BITS];
} Table;

/* A segment is the data between two markers. It is read from a copy without stuffing. */
typedef struct {
    Bytes file;
    Table dc[MAX_COMPONENTS], ac[MAX_COMPONENTS];
    int16_t predictors[MAX_COMPONENTS];
    size_t segment_end;              /* in the file */
    uint64_t position, segment_bits; /* in the copy */
    size_t file_byte, plain_byte;    /* one and the same byte, at or before `position` */
    uint8_t plain[];
} Survey;

static bool prepare_table(const HuffmanSpec *spec, bool is_dc, Table *table) {
    if (!prepare_code(spec, is_dc, &table->code))
        return false;
    build_steps(&table->code, NULL, INDEX_BITS, table->steps);
    return true;
}

static void begin_segment(Survey *survey, size_t start) {
    size_t left = survey->file.length - start;
    Unstuffed copied = unstuff(false, survey->file.data + start, left, left, survey->plain);
    memset(survey->plain + copied.written, 0, OVERRUN_BYTES);
    memset(survey->predictors, 0, sizeof survey->predictors);
    survey->segment_end = start + copied.read;
    survey->segment_bits = 8 * (uint64_t)copied.written;
    survey->position = survey->plain_byte = 0;
    survey->file_byte = start;
}

/* Only the padding of the last byte may be left over. */
static bool segment_ends_with(const Survey *survey, size_t marker_at, int marker) {
    return survey->segment_bits - survey->position < 8 && marker_at + MARKER_BYTES <= survey->file.length &&
           survey->file.data[marker_at + 1] == marker;
}

/* The last marker may come after fill bytes. A restart marker may not: the decoder expects to step over two
 * bytes. */
static bool scan_ends(const Survey *survey) {
    size_t at = survey->segment_end;
    while (at + 1 < survey->file.length && survey->file.data[at + 1] == MARKER_PREFIX)
        at++;
    return segment_ends_with(survey, at, MARKER_END_OF_IMAGE);
}

static Checkpoint take_checkpoint(Survey *survey) {
    size_t target = survey->position / 8, stuffed = 0;
    for (size_t i = survey->plain_byte; i < target; i++)
        stuffed += survey->plain[i] == MARKER_PREFIX;
    survey->file_byte += target - survey->plain_byte + stuffed;
    survey->plain_byte = target;
    Checkpoint checkpoint = {.position = 8 * (uint64_t)survey->file_byte + survey->position % 8};
    memcpy(checkpoint.predictors, survey->predictors, sizeof survey->predictors);
    return checkpoint;
}

INLINE uint64_t peek_bits(const Survey *survey, uint64_t position) {
    return load_big_endian(survey->plain + position / 8) << position % 8;
}

INLINE Step look_up(const Table *table, uint64_t bits) {
    Step step = table->steps[bits >> (64 - INDEX_BITS)];
    return UNLIKELY(step_length(step) == 0) ? decode_symbol(&table->code, bits) : step;
}

static bool skip_block(Survey *survey, int component) {
    uint64_t position = survey->position, bits = peek_bits(survey, position), slot = 1;
    Step step = look_up(&survey->dc[component], bits);
    survey->predictors[component] += last_value(step, bits);
    while (step_length(step) && slot < BLOCK_SIZE) {
        position += step_length(step);
        step = look_up(&survey->ac[component], peek_bits(survey, position));
        slot = next_slot(slot, step);
    }
    survey->position = position + step_length(step);
    return slot == BLOCK_SIZE && survey->position <= survey->segment_bits;
}

static bool walk_scan(Survey *survey, const Jpeg *jpeg, int interval, Checkpoint *checkpoints) {
    const Geometry *geometry = &jpeg->geometry;
    for (int c = 0; c < geometry->components; c++)
        if (!prepare_table(&jpeg->huffman[c].dc, true, &survey->dc[c]) ||
            !prepare_table(&jpeg->huffman[c].ac, false, &survey->ac[c]))
            return false;
    begin_segment(survey, jpeg->scan_start);
    for (int mcu = 0, restarts = 0; mcu < geometry->mcus_across * geometry->mcus_down; mcu++) {
        if (jpeg->restart_interval && mcu > 0 && mcu % jpeg->restart_interval == 0) {
            if (!segment_ends_with(survey, survey->segment_end,
                                   MARKER_FIRST_RESTART + restarts++ % RESTART_MARKERS))
                return false;
            begin_segment(survey, survey->segment_end + MARKER_BYTES);
        }
        if (mcu % geometry->mcus_across % interval == 0)
            *checkpoints++ = take_checkpoint(survey);
        for (int block = 0; block < geometry->mcu_blocks; block++)
            if (!skip_block(survey, block_component(geometry, block)))
                return false;
    }
    *checkpoints = (Checkpoint){.position = 8 * (uint64_t)survey->segment_end};
    return scan_ends(survey);
}

IndexOutcome survey_scan(const Jpeg *jpeg, int interval, Checkpoint *checkpoints) {
    Survey *survey = malloc(sizeof *survey + jpeg->file.length + OVERRUN_BYTES);
    if (!survey)
        return INDEX_OUT_OF_MEMORY;
    survey->file = jpeg->file;
    bool sound = walk_scan(survey, jpeg, interval, checkpoints);
    free(survey);
    return sound ? INDEX_BUILT : INDEX_REFUSED;
}
