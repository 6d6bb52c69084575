/* Memory that grows to the largest need and is reused from job to job.
 *
 * A piece's size counts every byte that is read or written, since the next piece may start right after it.
 * Under AddressSanitizer, pieces have guards between them and all but the pieces is poisoned. */
#pragma once

#include "base.h"

/* GCC defines the first, and Clang has the second. */
#if defined(__SANITIZE_ADDRESS__)
#define HAVE_ASAN 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define HAVE_ASAN 1
#endif
#endif

#ifdef HAVE_ASAN
#include <sanitizer/asan_interface.h>
enum { GUARD_BYTES = 4 * CACHE_LINE };
#define POISON(start, size) __asan_poison_memory_region(start, size)
#define UNPOISON(start, size) __asan_unpoison_memory_region(start, size)
/* For a masked load, which GCC's sanitizer does not check. */
#define CHECK_READABLE(start, size) (__asan_region_is_poisoned((void *)(start), size) ? abort() : (void)0)
#else
enum { GUARD_BYTES = 0 };
#define POISON(start, size) ((void)0)
#define UNPOISON(start, size) ((void)0)
#define CHECK_READABLE(start, size) ((void)0)
#endif

/* A loop that ends a row with a whole vector goes at most this far past its last pixel. */
enum { ROW_OVERRUN = VECTOR_BYTES - 1 };

/* Starts zeroed. */
typedef struct {
    uint8_t *memory;
    size_t capacity;
} Scratch;

/* The size of a plane that vector loops may work on. */
INLINE uint64_t plane_bytes(int width, int rows, size_t stride) {
    return (uint64_t)(rows - 1) * stride + width + ROW_OVERRUN;
}

/* Replaces the earlier pieces with `count` new ones, each of unspecified content and aligned to a cache line.
 * False if memory runs out. */
bool reserve_pieces(Scratch *scratch, int count, const uint64_t sizes[], void *pieces[]);

/* A single piece, or NULL. */
INLINE void *reserve(Scratch *scratch, uint64_t size) {
    void *piece;
    return reserve_pieces(scratch, 1, &size, &piece) ? piece : NULL;
}
