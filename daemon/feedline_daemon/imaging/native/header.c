#include "header.h"

enum {
    MARKER_PROGRESSIVE_FRAME = 0xC2,
    MARKER_RESTART_INTERVAL = 0xDD,
    MARKER_JFIF = 0xE0,
    MARKER_EXIF = 0xE1,
    MARKER_ADOBE = 0xEE,
    MARKER_LAST_APPLICATION = 0xEF,
    MARKER_COMMENT = 0xFE,

    MAX_SAMPLING = 4,
    JFIF_BYTES = 14,
    ADOBE_BYTES = 12,
    ADOBE_YCBCR = 1,
};

static int read_u16(const uint8_t *from) {
    return from[0] << 8 | from[1];
}

bool complete_geometry(Geometry *geometry) {
    if (geometry->width < 1 || geometry->height < 1 ||
        (geometry->components != 1 && geometry->components != RGB))
        return false;
    int most = geometry->components == 1 ? 1 : 2;
    if (geometry->luma_across < 1 || geometry->luma_across > most || geometry->luma_down < 1 ||
        geometry->luma_down > most)
        return false;
    geometry->mcus_across = divide_up(geometry->width, BLOCK_SIDE * geometry->luma_across);
    geometry->mcus_down = divide_up(geometry->height, BLOCK_SIDE * geometry->luma_down);
    geometry->mcu_blocks = geometry->luma_across * geometry->luma_down + geometry->components - 1;
    return true;
}

static bool parse_frame(Bytes body, Declared *declared, Geometry *geometry) {
    enum { FIXED_BYTES = 6, COMPONENT_BYTES = 3, ONE_BY_ONE = 0x11 };
    if (declared->has_frame || body.length < FIXED_BYTES || body.data[0] != SAMPLE_BITS)
        return false;
    int components = body.data[5];
    if (components > MAX_COMPONENTS || body.length != FIXED_BYTES + COMPONENT_BYTES * (size_t)components)
        return false;
    *geometry = (Geometry){
        .height = read_u16(body.data + 1), .width = read_u16(body.data + 3), .components = components};
    for (int c = 0; c < components; c++) {
        const uint8_t *entry = body.data + FIXED_BYTES + COMPONENT_BYTES * c;
        declared->component_ids[c] = entry[0];
        declared->quantizer_slots[c] = entry[2];
        int across = entry[1] >> 4, down = entry[1] & 15;
        if (min_int(across, down) < 1 || max_int(across, down) > MAX_SAMPLING)
            return false;
        /* A lone component is coded block by block, whatever valid sampling it declares. */
        int sampling = components == 1 ? ONE_BY_ONE : entry[1];
        if (c == 0) {
            geometry->luma_across = sampling >> 4;
            geometry->luma_down = sampling & 15;
        } else if (sampling != ONE_BY_ONE) {
            return false;
        }
    }
    declared->has_frame = true;
    return complete_geometry(geometry);
}

static bool parse_quantizers(Bytes body, Declared *declared) {
    for (size_t at = 0; at < body.length;) {
        int precision = body.data[at] >> 4, slot = body.data[at] & 15;
        size_t size = BLOCK_SIZE * (precision + 1);
        if (precision > 1 || slot >= TABLE_SLOTS || size > body.length - ++at)
            return false;
        declared->quantizers[slot] = body.data + at;
        declared->wide_quantizers[slot] = precision;
        at += size;
    }
    return true;
}

static bool parse_huffman_tables(Bytes body, Declared *declared) {
    for (size_t at = 0; at < body.length;) {
        int kind = body.data[at] >> 4, slot = body.data[at] & 15;
        if (kind > 1 || slot >= TABLE_SLOTS || MAX_CODE_BITS > body.length - ++at)
            return false;
        size_t size = MAX_CODE_BITS;
        for (int i = 0; i < MAX_CODE_BITS; i++)
            size += body.data[at + i];
        if (size > sizeof(HuffmanSpec) || size > body.length - at)
            return false;
        (kind ? declared->ac_tables : declared->dc_tables)[slot] = (Bytes){body.data + at, size};
        at += size;
    }
    return true;
}

static bool take_huffman_spec(const Bytes *tables, int slot, HuffmanSpec *spec) {
    if (slot >= TABLE_SLOTS || !tables[slot].data)
        return false;
    memset(spec, 0, sizeof *spec);
    memcpy(spec, tables[slot].data, tables[slot].length);
    return true;
}

static bool take_quantizers(const Declared *declared, int slot, uint16_t *quantizers) {
    if (slot >= TABLE_SLOTS || !declared->quantizers[slot])
        return false;
    const uint8_t *table = declared->quantizers[slot];
    for (int k = 0; k < BLOCK_SIZE; k++)
        quantizers[k] = declared->wide_quantizers[slot] ? read_u16(table + 2 * k) : table[k];
    return true;
}

/* JPEG does not record its colour space. These are the clues that decoders go by, strongest first. */
static bool is_ycbcr(const Declared *declared) {
    if (declared->has_jfif)
        return true;
    if (declared->has_adobe)
        return declared->adobe_transform == ADOBE_YCBCR;
    return memcmp(declared->component_ids, "RGB", RGB) != 0;
}

/* A component keeps the quantizers that it had at its first scan, as in libjpeg. */
static bool take_tables(Declared *declared, const ScanHeader *scan, int c, int slots, Jpeg *jpeg) {
    bool is_new = !declared->has_scan[c];
    declared->has_scan[c] = true;
    return (!uses_dc_table(scan) ||
            take_huffman_spec(declared->dc_tables, slots >> 4, &jpeg->huffman[c].dc)) &&
           (!uses_ac_table(scan) ||
            take_huffman_spec(declared->ac_tables, slots & 15, &jpeg->huffman[c].ac)) &&
           (!is_new || take_quantizers(declared, declared->quantizer_slots[c], jpeg->quantizers[c]));
}

static bool parse_scan(Bytes body, Declared *declared, Jpeg *jpeg, ScanHeader *scan) {
    enum { FIXED_BYTES = 4, COMPONENT_BYTES = 2 };
    if (!declared->has_frame || body.length <= FIXED_BYTES ||
        body.length != FIXED_BYTES + COMPONENT_BYTES * (size_t)body.data[0])
        return false;
    const uint8_t *entry = body.data + 1, *band = entry + COMPONENT_BYTES * body.data[0];
    *scan =
        (ScanHeader){.first = band[0], .last = band[1], .earlier_shift = band[2] >> 4, .shift = band[2] & 15};
    for (int c = 0; c < jpeg->geometry.components && entry < band; c++) {
        if (entry[0] != declared->component_ids[c])
            continue;
        if (!take_tables(declared, scan, c, entry[1], jpeg))
            return false;
        scan->components[scan->component_count++] = c;
        entry += COMPONENT_BYTES;
    }
    return entry == band && (jpeg->geometry.components == 1 || is_ycbcr(declared));
}

static bool parse_segment(int marker, Bytes body, Declared *declared, Jpeg *jpeg) {
    switch (marker) {
    case MARKER_BASELINE_FRAME:
    case MARKER_EXTENDED_FRAME:
    case MARKER_PROGRESSIVE_FRAME:
        declared->is_progressive = marker == MARKER_PROGRESSIVE_FRAME;
        return parse_frame(body, declared, &jpeg->geometry);
    case MARKER_QUANTIZERS:
        return parse_quantizers(body, declared);
    case MARKER_HUFFMAN_TABLES:
        return parse_huffman_tables(body, declared);
    case MARKER_RESTART_INTERVAL:
        if (body.length != 2)
            return false;
        jpeg->restart_interval = read_u16(body.data);
        return true;
    case MARKER_JFIF:
        declared->has_jfif |= body.length >= JFIF_BYTES && memcmp(body.data, "JFIF", sizeof "JFIF") == 0;
        return true;
    case MARKER_EXIF:
        if (!jpeg->exif.length && body.length >= sizeof "Exif\0" &&
            memcmp(body.data, "Exif\0", sizeof "Exif\0") == 0)
            jpeg->exif = body;
        return true;
    case MARKER_ADOBE:
        if (body.length >= ADOBE_BYTES && memcmp(body.data, "Adobe", strlen("Adobe")) == 0) {
            declared->has_adobe = true;
            declared->adobe_transform = body.data[ADOBE_BYTES - 1];
        }
        return true;
    default:
        return marker == MARKER_COMMENT || (marker > MARKER_JFIF && marker <= MARKER_LAST_APPLICATION);
    }
}

/* Decoders differ on whether metadata after the first scan counts. */
static bool may_follow_scan(int marker) {
    return marker == MARKER_HUFFMAN_TABLES || marker == MARKER_QUANTIZERS ||
           marker == MARKER_RESTART_INTERVAL || marker == MARKER_COMMENT;
}

bool parse_next_scan(size_t at, Declared *declared, Jpeg *jpeg, ScanHeader *scan) {
    Bytes file = jpeg->file;
    while (at + MARKER_BYTES + LENGTH_BYTES <= file.length && file.data[at] == MARKER_PREFIX) {
        int marker = file.data[at + 1];
        if (marker == MARKER_PREFIX) { /* a fill byte */
            at++;
            continue;
        }
        at += MARKER_BYTES;
        size_t length = read_u16(file.data + at);
        if (length < LENGTH_BYTES || length > file.length - at)
            return false;
        Bytes body = {file.data + at + LENGTH_BYTES, length - LENGTH_BYTES};
        at += length;
        if (marker == MARKER_START_OF_SCAN) {
            jpeg->scan_start = at;
            return parse_scan(body, declared, jpeg, scan);
        }
        if ((jpeg->scan_start && !may_follow_scan(marker)) || !parse_segment(marker, body, declared, jpeg))
            return false;
    }
    return false;
}

bool parse_first_scan(Bytes file, Declared *declared, Jpeg *jpeg, ScanHeader *scan) {
    if (file.length < MARKER_BYTES || file.data[0] != MARKER_PREFIX || file.data[1] != MARKER_START_OF_IMAGE)
        return false;
    *declared = (Declared){0};
    jpeg->file = file;
    jpeg->exif = (Bytes){file.data, 0};
    jpeg->scan_start = jpeg->restart_interval = 0;
    return parse_next_scan(MARKER_BYTES, declared, jpeg, scan);
}

bool parse_header(Bytes file, Jpeg *jpeg) {
    Declared declared;
    ScanHeader scan;
    return parse_first_scan(file, &declared, jpeg, &scan) && is_only_scan(&declared, &jpeg->geometry, &scan);
}
