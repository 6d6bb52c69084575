#include "ids.h"

/* A span of this many bytes would only push other data out of the cache. */
enum { LONG_SPAN = 32 << 10 };

bool expand_runs(const uint8_t *ids, const uint8_t *lengths, size_t count, size_t id_bytes, uint8_t *out,
                 size_t out_ids) {
    for (size_t run = 0; run < count; run++, ids += id_bytes) {
        size_t length = lengths[run];
        if (length > out_ids)
            return false;
        if (id_bytes == 1)
            memset(out, *ids, length);
        else
            for (size_t i = 0; i < length; i++)
                memcpy(out + 2 * i, ids, 2);
        out += length * id_bytes, out_ids -= length;
    }
    return out_ids == 0;
}

static void write_zeros(uint8_t *out, size_t length) {
#if defined(__x86_64__)
    if (length >= LONG_SPAN) {
        size_t head = -(uintptr_t)out % CACHE_LINE;
        memset(out, 0, head);
        for (out += head, length -= head; length >= CACHE_LINE; out += CACHE_LINE, length -= CACHE_LINE)
            for (size_t i = 0; i < CACHE_LINE / sizeof(__m128i); i++)
                _mm_stream_si128((__m128i *)out + i, _mm_setzero_si128());
        _mm_sfence();
    }
#endif
    memset(out, 0, length);
}

/* The patch's pixel for an output, or `size` if it has none. */
INLINE size_t source_of(Lookup axis, size_t output) {
    uint64_t source = (uint64_t)axis.places[output] - (uint64_t)axis.start;
    return source < axis.size ? source : axis.size;
}

INLINE void gather(const uint8_t *restrict row, const size_t *restrict sources, size_t count, size_t id_bytes,
                   uint8_t *restrict out) {
    _Pragma("GCC unroll 8") for (size_t i = 0; i < count; i++)
        memcpy(out + i * id_bytes, row + sources[i] * id_bytes, id_bytes);
}

bool look_up_ids(const uint8_t *patch, size_t id_bytes, Lookup y, Lookup x, uint8_t *out) {
    size_t first = 0, end = x.count, row_bytes = x.size * id_bytes, out_bytes = x.count * id_bytes;
    while (first < end && source_of(x, first) == x.size)
        first++;
    while (first < end && source_of(x, end - 1) == x.size)
        end--;
    /* A row of the patch with a zero after it, and a row of the result. */
    uint8_t *row = calloc(row_bytes + id_bytes + out_bytes, 1);
    size_t *sources = calloc(end - first + 1, sizeof *sources);
    bool has_memory = row && sources;
    if (has_memory) {
        uint8_t *line = row + row_bytes + id_bytes, *shown = line + first * id_bytes;
        for (size_t i = first; i < end; i++)
            sources[i - first] = source_of(x, i);
        size_t written = 0;
        for (size_t i = 0; i < y.count && first < end; i++) {
            size_t source = source_of(y, i);
            if (source == y.size)
                continue;
            if (memcmp(row, patch + source * row_bytes, row_bytes) != 0) {
                memcpy(row, patch + source * row_bytes, row_bytes);
                if (id_bytes == 1)
                    gather(row, sources, end - first, 1, shown);
                else
                    gather(row, sources, end - first, 2, shown);
            }
            write_zeros(out + written * out_bytes, (i - written) * out_bytes);
            memcpy(out + i * out_bytes, line, out_bytes);
            written = i + 1;
        }
        write_zeros(out + written * out_bytes, (y.count - written) * out_bytes);
    }
    free(row);
    free(sources);
    return has_memory;
}
