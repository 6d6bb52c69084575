#include "scan.h"

bool reserve_scan(Scratch *memory, const Jpeg *jpeg, int mcus, Scan *scan) {
    int segment_count = jpeg->restart_interval ? divide_up(mcus, jpeg->restart_interval) : 1;
    uint64_t sizes[] = {jpeg->file.length - jpeg->scan_start + SCAN_PADDING_BYTES,
                        segment_count * sizeof(uint64_t)};
    void *pieces[2];
    if (!reserve_pieces(memory, 2, sizes, pieces))
        return false;
    *scan = (Scan){.plain = pieces[0], .segment_count = segment_count, .segment_ends = pieces[1]};
    return true;
}

static bool has_marker(Bytes file, size_t at, int marker) {
    return at + MARKER_BYTES <= file.length && file.data[at + 1] == marker;
}

bool copy_scan(const Jpeg *jpeg, Scan *scan) {
    Bytes file = jpeg->file;
    size_t at = jpeg->scan_start;
    for (int segment = 0; segment < scan->segment_count; segment++) {
        if (segment > 0) {
            if (!has_marker(file, at, MARKER_FIRST_RESTART + (segment - 1) % RESTART_MARKERS))
                return false;
            at += MARKER_BYTES;
        }
        size_t left = file.length - at;
        Unstuffed copied = unstuff(SIMD_NONE, file.data + at, left, left, scan->plain + scan->length);
        at += copied.read;
        scan->length += copied.written;
        scan->segment_ends[segment] = 8 * (uint64_t)scan->length;
    }
    memset(scan->plain + scan->length, 0, SCAN_PADDING_BYTES);
    scan->end_in_file = at;
    return true;
}

bool is_last_scan(Bytes file, const Scan *scan) {
    /* This marker may come after fill bytes. A restart marker may not: the decoder steps over two bytes. */
    size_t at = scan->end_in_file;
    while (has_marker(file, at, MARKER_PREFIX))
        at++;
    return has_marker(file, at, MARKER_END_OF_IMAGE);
}
