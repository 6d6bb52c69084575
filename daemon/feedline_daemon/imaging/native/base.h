/* What every stage shares: the choice of code path, byte ranges and pixel planes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define COLD __attribute__((cold, noinline))
/* A short loop that GCC has unrolled is no longer vectorised. */
#define KEEP_LOOP _Pragma("GCC unroll 1")
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Each level includes those before it. The basic one is AVX2 or NEON. */
typedef enum { SIMD_NONE, SIMD_BASIC, SIMD_AVX512 } Simd;

/* All paths of a routine give the same bytes. CHOOSE is for one that has NAME_portable and NAME_avx2, and
 * CHOOSE_VECTOR for one that also has NAME_neon. OR_AVX512 adds NAME_avx512 to either.
 * A stage with several keeps them in STAGE_avx2.h and so on, which only STAGE.c includes, after its
 * constants and its portable path. */
#if defined(__x86_64__)
#include "x86.h"
#define HAVE_AVX2 1
#define HAVE_NEON 0
#define CHOOSE(simd, name) ((simd) ? name##_avx2 : name##_portable)
#define CHOOSE_VECTOR CHOOSE
#define OR_AVX512(choose, simd, name) ((simd) == SIMD_AVX512 ? name##_avx512 : choose(simd, name))

static inline Simd cpu_simd(void) {
    return !cpu_has_avx2() ? SIMD_NONE : cpu_has_avx512() ? SIMD_AVX512 : SIMD_BASIC;
}
#elif defined(__aarch64__) && defined(__ARM_NEON) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define HAVE_AVX2 0
#define HAVE_NEON 1
#define CHOOSE(simd, name) ((void)(simd), name##_portable)
#define CHOOSE_VECTOR(simd, name) ((simd) ? name##_neon : name##_portable)
#define OR_AVX512(choose, simd, name) choose(simd, name)

static inline Simd cpu_simd(void) {
    return SIMD_BASIC;
}
#else
#define HAVE_AVX2 0
#define HAVE_NEON 0
#define CHOOSE(simd, name) ((void)(simd), name##_portable)
#define CHOOSE_VECTOR CHOOSE
#define OR_AVX512(choose, simd, name) choose(simd, name)

static inline Simd cpu_simd(void) {
    return SIMD_NONE;
}
#endif

enum {
    RGB = 3,
    VECTOR_BYTES = 32,
    WIDE_BYTES = 64, /* of an AVX-512 vector */
    CACHE_LINE = 64,
    OPENCV_MAX_PIXELS = 1 << 30,
};

/* Pillow's weights. */
enum { GRAY_BITS = 16, GRAY_FROM_RED = 19595, GRAY_FROM_GREEN = 38470, GRAY_FROM_BLUE = 7471 };

typedef struct {
    const uint8_t *data;
    size_t length;
} Bytes;

typedef struct {
    int x, y, width, height;
} Rect;

/* One channel of an image. A negative stride walks it from the bottom up. */
typedef struct {
    uint8_t *pixels;
    ptrdiff_t stride;
} Plane;

/* Rows of RGBRGB... with no gaps. Both sides are at least 1. */
typedef struct {
    uint8_t *pixels;
    int width, height;
} PackedImage;

INLINE int min_int(int a, int b) {
    return a < b ? a : b;
}
INLINE int max_int(int a, int b) {
    return a > b ? a : b;
}
INLINE int clamp_int(int value, int low, int high) {
    return min_int(max_int(value, low), high);
}
INLINE uint8_t clamp_to_byte(int16_t value) {
    value = value < 0 ? 0 : value;
    return value > UINT8_MAX ? UINT8_MAX : value;
}
INLINE int divide_up(int value, int divisor) {
    return (value + divisor - 1) / divisor;
}
INLINE size_t round_up(size_t value, size_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}
INLINE uint8_t *plane_row(Plane plane, int y) {
    return plane.pixels + y * plane.stride;
}
INLINE uint8_t *packed_row(PackedImage image, int y) {
    return image.pixels + (size_t)y * image.width * RGB;
}
INLINE Plane plane_at(Plane plane, int x, int y) {
    return (Plane){plane_row(plane, y) + x, plane.stride};
}

INLINE uint64_t load_big_endian(const uint8_t *from) {
    uint64_t word;
    memcpy(&word, from, sizeof word);
    return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? word : __builtin_bswap64(word);
}
INLINE uint64_t load_little_endian(const uint8_t *from) {
    return __builtin_bswap64(load_big_endian(from));
}

/* Takes a part of `whole`, if it lies inside. */
static inline bool slice_bytes(Bytes whole, int64_t offset, int64_t length, Bytes *part) {
    if (offset < 0 || length <= 0 || (uint64_t)offset + (uint64_t)length > whole.length)
        return false;
    *part = (Bytes){whole.data + offset, (size_t)length};
    return true;
}
