#include "index.h"

#include "baseline.h"
#include "checkpoints.h"

/* Where the header's fields are. */
enum {
    AT_VERSION = 0,
    AT_COMPONENTS = 1,
    AT_SAMPLING = 2,
    AT_INTERVAL = 3,
    AT_WIDTH = 4,
    AT_HEIGHT = 6,
    AT_FILE_LENGTH = 8,
    AT_POSITION_BITS = 12,
    AT_PREDICTOR_BITS = 13,
    HEADER_BYTES = 16,
};

/* An index with a copy has a header of its own. The copy's index follows it, and then the copy. */
enum { AT_ORIGINAL_LENGTH = 1, AT_INDEX_LENGTH = 5, COPY_HEADER_BYTES = 9 };

enum {
    VERSION = 1,
    VERSION_WITH_COPY = 2,
    MAX_POSITION_BITS = 35,
    MAX_PREDICTOR_BITS = 16,
    INTERVAL_PIXELS = 32,
    /* An index that would be a larger part of its file keeps only every second checkpoint. */
    MAX_PERCENT_OF_FILE = 6,
    /* A larger image is a bad record without an index, so it must not get one. */
    LIBJPEG_MAX_SIDE = 65500,
};

/* Both treat their bytes as one little-endian number. A field has at most 57 bits. */
static uint64_t read_bits(Bytes from, uint64_t position, int count) {
    size_t at = position / 8;
    uint64_t word = 0;
    if (at + sizeof word <= from.length)
        word = load_little_endian(from.data + at);
    else
        for (size_t i = at; i < from.length; i++)
            word |= (uint64_t)from.data[i] << 8 * (i - at);
    return word >> position % 8 & ((UINT64_C(1) << count) - 1);
}

static void write_bits(uint8_t *zeroed, uint64_t position, int count, uint64_t value) {
    value = (value & ((UINT64_C(1) << count) - 1)) << position % 8;
    for (size_t at = position / 8; value; at++, value >>= 8)
        zeroed[at] |= (uint8_t)value;
}

static size_t checkpoint_count(const SeekIndex *index) {
    return (size_t)index->row_checkpoints * index->geometry.mcus_down + 1;
}

/* Derives the layout of the checkpoints from the header's fields, and returns the length of the whole index.
 */
static size_t lay_out(SeekIndex *index) {
    index->row_checkpoints = divide_up(index->geometry.mcus_across, index->interval);
    index->checkpoint_bits = index->position_bits;
    for (int c = 0; c < MAX_COMPONENTS; c++)
        index->checkpoint_bits += index->predictor_bits[c];
    return HEADER_BYTES + ((uint64_t)checkpoint_count(index) * index->checkpoint_bits + 7) / 8;
}

static bool open_plain_index(Bytes stored, SeekIndex *index) {
    if (stored.length < HEADER_BYTES || stored.data[AT_VERSION] != VERSION)
        return false;
    *index = (SeekIndex){
        .geometry.width = read_bits(stored, 8 * AT_WIDTH, 16),
        .geometry.height = read_bits(stored, 8 * AT_HEIGHT, 16),
        .geometry.components = stored.data[AT_COMPONENTS],
        .geometry.luma_across = stored.data[AT_SAMPLING] >> 4,
        .geometry.luma_down = stored.data[AT_SAMPLING] & 15,
        .file_length = read_bits(stored, 8 * AT_FILE_LENGTH, 32),
        .interval = stored.data[AT_INTERVAL],
        .position_bits = stored.data[AT_POSITION_BITS],
        .checkpoints = {stored.data + HEADER_BYTES, stored.length - HEADER_BYTES},
    };
    for (int c = 0; c < MAX_COMPONENTS; c++) {
        index->predictor_bits[c] = stored.data[AT_PREDICTOR_BITS + c];
        if (index->predictor_bits[c] > MAX_PREDICTOR_BITS)
            return false;
    }
    return complete_geometry(&index->geometry) && index->interval >= 1 &&
           index->interval * index->geometry.mcu_blocks <= MAX_INTERVAL_BLOCKS && index->position_bits >= 1 &&
           index->position_bits <= MAX_POSITION_BITS &&
           can_hold_blocks(&index->geometry, index->file_length) && lay_out(index) == stored.length;
}

bool open_index(Bytes stored, SeekIndex *index) {
    if (stored.length < COPY_HEADER_BYTES || stored.data[AT_VERSION] != VERSION_WITH_COPY)
        return open_plain_index(stored, index);
    Bytes plain;
    if (!slice_bytes(stored, COPY_HEADER_BYTES, read_bits(stored, 8 * AT_INDEX_LENGTH, 32), &plain) ||
        !open_plain_index(plain, index))
        return false;
    index->copy = (Bytes){plain.data + plain.length, stored.length - COPY_HEADER_BYTES - plain.length};
    index->original_length = read_bits(stored, 8 * AT_ORIGINAL_LENGTH, 32);
    return index->copy.length == index->file_length;
}

Bytes indexed_file(const SeekIndex *index, Bytes file) {
    if (!index->copy.length)
        return file;
    return file.length == index->original_length ? index->copy : (Bytes){file.data, 0};
}

bool index_fits(const SeekIndex *index, const Jpeg *jpeg) {
    return index->file_length == jpeg->file.length &&
           memcmp(&index->geometry, &jpeg->geometry, sizeof(Geometry)) == 0;
}

uint64_t read_position(const SeekIndex *index, size_t number) {
    return read_bits(index->checkpoints, (uint64_t)number * index->checkpoint_bits, index->position_bits);
}

Checkpoint read_checkpoint(const SeekIndex *index, size_t number) {
    Checkpoint checkpoint = {.position = read_position(index, number)};
    uint64_t at = (uint64_t)number * index->checkpoint_bits + index->position_bits;
    uint64_t fields = read_bits(index->checkpoints, at, index->checkpoint_bits - index->position_bits);
    for (int c = 0; c < MAX_COMPONENTS; c++) {
        int range = 1 << index->predictor_bits[c], sign = range / 2;
        checkpoint.predictors[c] = ((int)(fields & (range - 1)) ^ sign) - sign;
        fields >>= index->predictor_bits[c];
    }
    return checkpoint;
}

static void write_header(const SeekIndex *index, uint8_t *stored) {
    stored[AT_VERSION] = VERSION;
    stored[AT_COMPONENTS] = index->geometry.components;
    stored[AT_SAMPLING] = index->geometry.luma_across << 4 | index->geometry.luma_down;
    stored[AT_INTERVAL] = index->interval;
    write_bits(stored, 8 * AT_WIDTH, 16, index->geometry.width);
    write_bits(stored, 8 * AT_HEIGHT, 16, index->geometry.height);
    write_bits(stored, 8 * AT_FILE_LENGTH, 32, index->file_length);
    stored[AT_POSITION_BITS] = index->position_bits;
    for (int c = 0; c < MAX_COMPONENTS; c++)
        stored[AT_PREDICTOR_BITS + c] = index->predictor_bits[c];
}

static void write_checkpoints(const SeekIndex *index, const Checkpoint *checkpoints, uint8_t *stored) {
    uint64_t at = 8 * HEADER_BYTES;
    for (size_t i = 0; i < checkpoint_count(index); i++) {
        write_bits(stored, at, index->position_bits, checkpoints[i].position);
        at += index->position_bits;
        for (int c = 0; c < MAX_COMPONENTS; c++) {
            write_bits(stored, at, index->predictor_bits[c], checkpoints[i].predictors[c]);
            at += index->predictor_bits[c];
        }
    }
}

static int bit_length(uint64_t value) {
    return value ? 64 - __builtin_clzll(value) : 0;
}

/* Makes each field as narrow as its values allow, and returns the length of the index. */
static size_t choose_widths(SeekIndex *index, const Checkpoint *checkpoints) {
    size_t count = checkpoint_count(index);
    index->position_bits = bit_length(checkpoints[count - 1].position);
    for (int c = 0; c < index->geometry.components; c++) {
        int magnitudes = 0;
        for (size_t i = 0; i < count; i++)
            magnitudes |= max_int(checkpoints[i].predictors[c], ~checkpoints[i].predictors[c]);
        index->predictor_bits[c] = bit_length(magnitudes) + 1;
    }
    return lay_out(index);
}

static void double_interval(SeekIndex *index, Checkpoint *checkpoints) {
    size_t kept = 0, count = checkpoint_count(index);
    for (size_t i = 0; i < count; i++)
        if (i % index->row_checkpoints % 2 == 0)
            checkpoints[kept++] = checkpoints[i];
    index->interval *= 2;
    lay_out(index);
}

static bool is_within_limits(const Indexer *indexer, const Jpeg *jpeg) {
    const Geometry *geometry = &jpeg->geometry;
    uint64_t pixels = (uint64_t)geometry->width * geometry->height;
    return jpeg->file.length <= INT32_MAX && can_hold_blocks(geometry, jpeg->file.length) &&
           max_int(geometry->width, geometry->height) <= LIBJPEG_MAX_SIDE && pixels <= OPENCV_MAX_PIXELS &&
           pixels <= indexer->max_pixels;
}

static IndexOutcome store_index(Scratch *memory, const SeekIndex *index, const Checkpoint *checkpoints,
                                size_t length, Bytes *stored) {
    size_t start = index->copy.length ? COPY_HEADER_BYTES : 0, total = start + length + index->copy.length;
    uint8_t *bytes = reserve(memory, total);
    if (!bytes)
        return INDEX_OUT_OF_MEMORY;
    memset(bytes, 0, start + length);
    write_header(index, bytes + start);
    write_checkpoints(index, checkpoints, bytes + start);
    if (index->copy.length) {
        bytes[AT_VERSION] = VERSION_WITH_COPY;
        write_bits(bytes, 8 * AT_ORIGINAL_LENGTH, 32, index->original_length);
        write_bits(bytes, 8 * AT_INDEX_LENGTH, 32, length);
        memcpy(bytes + start + length, index->copy.data, index->copy.length);
    }
    *stored = (Bytes){bytes, total};
    return INDEX_BUILT;
}

/* Of `index`, only the copy and the original's length are given. */
static IndexOutcome index_scan(Indexer *indexer, const Jpeg *jpeg, SeekIndex index, Bytes *stored) {
    index.geometry = jpeg->geometry;
    index.file_length = jpeg->file.length;
    index.interval = INTERVAL_PIXELS / (BLOCK_SIDE * jpeg->geometry.luma_across);
    lay_out(&index);
    Checkpoint *checkpoints =
        reserve(&indexer->checkpoint_memory, (uint64_t)checkpoint_count(&index) * sizeof *checkpoints);
    IndexOutcome outcome =
        checkpoints ? find_checkpoints(indexer, jpeg, index.interval, checkpoints) : INDEX_OUT_OF_MEMORY;
    if (outcome != INDEX_BUILT)
        return outcome;
    size_t length = choose_widths(&index, checkpoints);
    if (length > (uint64_t)index.file_length * MAX_PERCENT_OF_FILE / 100) {
        double_interval(&index, checkpoints);
        length = choose_widths(&index, checkpoints);
    }
    return store_index(&indexer->index_memory, &index, checkpoints, length, stored);
}

IndexOutcome build_index(Indexer *indexer, Bytes file, Bytes *stored, Bytes *exif) {
    Declared declared;
    Jpeg jpeg;
    ScanHeader scan;
    if (!parse_first_scan(file, &declared, &jpeg, &scan) || !is_within_limits(indexer, &jpeg))
        return INDEX_REFUSED;
    *exif = jpeg.exif;
    SeekIndex index = {.original_length = file.length};
    if (!is_only_scan(&declared, &jpeg.geometry, &scan)) {
        Coefficients coefficients;
        IndexOutcome outcome = decode_scans(indexer, &declared, &jpeg, scan, &coefficients);
        if (outcome == INDEX_BUILT)
            outcome = write_baseline(indexer, &jpeg, coefficients, &index.copy);
        if (outcome != INDEX_BUILT)
            return outcome;
        if (!parse_header(index.copy, &jpeg))
            return INDEX_REFUSED;
    }
    return index_scan(indexer, &jpeg, index, stored);
}

void free_indexer(Indexer *indexer) {
    free(indexer->table_memory.memory);
    free(indexer->scan_memory.memory);
    free(indexer->trail_memory.memory);
    free(indexer->checkpoint_memory.memory);
    free(indexer->index_memory.memory);
    free(indexer->coefficient_memory.memory);
    free(indexer->copy_memory.memory);
}
