#include "scratch.h"

static size_t room_for(size_t size) {
    return round_up(size, CACHE_LINE) + GUARD_BYTES;
}

static bool grow(Scratch *scratch, size_t needed) {
    /* realloc keeps the pages that were already touched. */
    size_t capacity = needed + scratch->capacity / 2;
    uint8_t *grown = realloc(scratch->memory, capacity);
    if (grown)
        *scratch = (Scratch){grown, capacity};
    return grown != NULL;
}

bool reserve_pieces(Scratch *scratch, int count, const uint64_t sizes[], void *pieces[]) {
    size_t needed = CACHE_LINE; /* to align the first piece */
    for (int i = 0; i < count; i++) {
        if (needed + sizes[i] > PTRDIFF_MAX / 2)
            return false;
        needed += room_for(sizes[i]);
    }
    if (needed > scratch->capacity && !grow(scratch, needed))
        return false;
    POISON(scratch->memory, scratch->capacity);
    uint8_t *next = scratch->memory + -(uintptr_t)scratch->memory % CACHE_LINE;
    for (int i = 0; i < count; i++) {
        pieces[i] = next;
        UNPOISON(next, sizes[i]);
        next += room_for(sizes[i]);
    }
    return true;
}
