#include "checksum.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

/* A long input is cut into stripes, each of which adds to eight sums. They are scrambled after each block. */
enum { SUMS = 8, STRIPE = 64, STRIPES_IN_BLOCK = 16, SECRET_BYTES = 192, LONGEST_SHORT = 240 };

static const uint8_t SECRET[SECRET_BYTES + 1] =
    "\xb8\xfe\x6c\x39\x23\xa4\x4b\xbe\x7c\x01\x81\x2c\xf7\x21\xad\x1c\xde\xd4\x6d\xe9\x83\x90\x97\xdb"
    "\x72\x40\xa4\xa4\xb7\xb3\x67\x1f\xcb\x79\xe6\x4e\xcc\xc0\xe5\x78\x82\x5a\xd0\x7d\xcc\xff\x72\x21"
    "\xb8\x08\x46\x74\xf7\x43\x24\x8e\xe0\x35\x90\xe6\x81\x3a\x26\x4c\x3c\x28\x52\xbb\x91\xc3\x00\xcb"
    "\x88\xd0\x65\x8b\x1b\x53\x2e\xa3\x71\x64\x48\x97\xa2\x0d\xf9\x4e\x38\x19\xef\x46\xa9\xde\xac\xd8"
    "\xa8\xfa\x76\x3f\xe3\x9c\x34\x3f\xf9\xdc\xbb\xc7\xc7\x0b\x4f\x1d\x8a\x51\xe0\x4b\xcd\xb4\x59\x31"
    "\xc8\x9f\x7e\xc9\xd9\x78\x73\x64\xea\xc5\xac\x83\x34\xd3\xeb\xc3\xc5\x81\xa0\xff\xfa\x13\x63\xeb"
    "\x17\x0d\xdd\x51\xb7\xf0\xda\x49\xd3\x16\x55\x26\x29\xd4\x68\x9e\x2b\x16\xbe\x58\x7d\x47\xa1\xfc"
    "\x8f\xf8\xb8\xd1\x7a\xd0\x31\xce\x45\xcb\x3a\x8f\x95\x16\x04\x28\xaf\xd7\xfb\xca\xbb\x4b\x40\x7e";
static const uint8_t *const SCRAMBLE_KEY = SECRET + SECRET_BYTES - STRIPE;

static const uint64_t SMALL_PRIMES[] = {0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D};
static const uint64_t PRIMES[] = {0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9,
                                  0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5};
static const uint64_t MIXERS[] = {0x165667919E3779F9, 0x9FB21C651E98DF25};

INLINE uint64_t load_64(const uint8_t *from) {
    uint64_t word;
    memcpy(&word, from, sizeof word);
    return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? __builtin_bswap64(word) : word;
}

INLINE uint64_t load_32(const uint8_t *from) {
    return from[0] | from[1] << 8 | from[2] << 16 | (uint64_t)from[3] << 24;
}

INLINE uint64_t rotate_left(uint64_t value, int bits) {
    return value << bits | value >> (64 - bits);
}

INLINE uint64_t folded_product(uint64_t a, uint64_t b) {
    unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

INLINE uint64_t mix_16(const uint8_t *data, const uint8_t *key) {
    return folded_product(load_64(data) ^ load_64(key), load_64(data + 8) ^ load_64(key + 8));
}

static uint64_t spread(uint64_t hash) {
    hash = (hash ^ hash >> 37) * MIXERS[0];
    return hash ^ hash >> 32;
}

static uint64_t up_to_3(const uint8_t *data, size_t length) {
    uint64_t hash = load_64(SECRET + 56) ^ load_64(SECRET + 64);
    if (length)
        hash = (data[length - 1] | length << 8 | data[0] << 16 | (uint64_t)data[length / 2] << 24) ^
               load_32(SECRET) ^ load_32(SECRET + 4);
    hash = (hash ^ hash >> 33) * PRIMES[1];
    hash = (hash ^ hash >> 29) * PRIMES[2];
    return hash ^ hash >> 32;
}

static uint64_t up_to_8(const uint8_t *data, size_t length) {
    uint64_t hash =
        (load_32(data) << 32 | load_32(data + length - 4)) ^ load_64(SECRET + 8) ^ load_64(SECRET + 16);
    hash = (hash ^ rotate_left(hash, 49) ^ rotate_left(hash, 24)) * MIXERS[1];
    hash = (hash ^ ((hash >> 35) + length)) * MIXERS[1];
    return hash ^ hash >> 28;
}

static uint64_t up_to_16(const uint8_t *data, size_t length) {
    uint64_t first = load_64(data) ^ load_64(SECRET + 24) ^ load_64(SECRET + 32);
    uint64_t last = load_64(data + length - 8) ^ load_64(SECRET + 40) ^ load_64(SECRET + 48);
    return spread(length + __builtin_bswap64(first) + last + folded_product(first, last));
}

/* Inwards from both ends. */
static uint64_t up_to_128(const uint8_t *data, size_t length) {
    uint64_t hash = length * PRIMES[0];
    for (size_t at = 0; 2 * at < length; at += 16)
        hash += mix_16(data + at, SECRET + 2 * at) + mix_16(data + length - 16 - at, SECRET + 2 * at + 16);
    return spread(hash);
}

static uint64_t up_to_240(const uint8_t *data, size_t length) {
    uint64_t hash = length * PRIMES[0];
    for (size_t at = 0; at < 128; at += 16)
        hash += mix_16(data + at, SECRET + at);
    hash = spread(hash);
    for (size_t at = 128; at + 16 <= length; at += 16)
        hash += mix_16(data + at, SECRET + at - 128 + 3);
    return spread(hash + mix_16(data + length - 16, SECRET + 119));
}

/* The key moves on by 8 bytes with each stripe. */
typedef void AddStripes(uint64_t sums[SUMS], const uint8_t *data, const uint8_t *key, size_t count);

INLINE void add_stripes_portable(uint64_t sums[restrict SUMS], const uint8_t *data, const uint8_t *key,
                                 size_t count) {
    for (; count; count--, data += STRIPE, key += 8)
        for (int i = 0; i < SUMS; i++) {
            uint64_t keyed = load_64(data + 8 * i) ^ load_64(key + 8 * i);
            sums[i] += (uint32_t)keyed * (keyed >> 32) + load_64(data + 8 * (i ^ 1));
        }
}

INLINE uint64_t of_stripes(AddStripes *add_stripes, const uint8_t *data, size_t length) {
    uint64_t sums[SUMS] = {SMALL_PRIMES[2], PRIMES[0],       PRIMES[1], PRIMES[2],
                           PRIMES[3],       SMALL_PRIMES[1], PRIMES[4], SMALL_PRIMES[0]};
    const uint8_t *last_stripe = data + length - STRIPE;
    size_t stripes = (length - 1) / STRIPE;
    for (; stripes >= STRIPES_IN_BLOCK; stripes -= STRIPES_IN_BLOCK, data += STRIPES_IN_BLOCK * STRIPE) {
        add_stripes(sums, data, SECRET, STRIPES_IN_BLOCK);
        for (int i = 0; i < SUMS; i++)
            sums[i] = (sums[i] ^ sums[i] >> 47 ^ load_64(SCRAMBLE_KEY + 8 * i)) * SMALL_PRIMES[0];
    }
    add_stripes(sums, data, SECRET, stripes);
    add_stripes(sums, last_stripe, SCRAMBLE_KEY - 7, 1);
    uint64_t hash = length * PRIMES[0];
    for (int i = 0; i < SUMS; i += 2)
        hash += folded_product(sums[i] ^ load_64(SECRET + 11 + 8 * i),
                               sums[i + 1] ^ load_64(SECRET + 19 + 8 * i));
    return spread(hash);
}

#if defined(__x86_64__)
#include <immintrin.h>
#define AVX2 __attribute__((target("avx2")))

bool cpu_has_simd(void) {
    return __builtin_cpu_supports("avx2");
}

AVX2 INLINE void add_stripes_avx2(uint64_t sums[SUMS], const uint8_t *data, const uint8_t *key,
                                  size_t count) {
    /* Each word is added to its neighbour's sum, so the words are summed first, and swapped once. */
    __m256i products[2] = {0}, words[2] = {0};
    for (; count; count--, data += STRIPE, key += 8)
        for (int half = 0; half < 2; half++) {
            __m256i value = _mm256_loadu_si256((const void *)(data + 32 * half));
            __m256i keyed = value ^ _mm256_loadu_si256((const void *)(key + 32 * half));
            products[half] =
                _mm256_add_epi64(products[half], _mm256_mul_epu32(keyed, _mm256_srli_epi64(keyed, 32)));
            words[half] = _mm256_add_epi64(words[half], value);
        }
    for (int half = 0; half < 2; half++) {
        void *four = sums + 4 * half;
        __m256i added =
            _mm256_add_epi64(products[half], _mm256_shuffle_epi32(words[half], _MM_SHUFFLE(1, 0, 3, 2)));
        _mm256_storeu_si256(four, _mm256_add_epi64(_mm256_loadu_si256(four), added));
    }
}

AVX2 static uint64_t of_stripes_simd(const uint8_t *data, size_t length) {
    return of_stripes(add_stripes_avx2, data, length);
}
#else
bool cpu_has_simd(void) {
    return false;
}

static uint64_t of_stripes_simd(const uint8_t *data, size_t length) {
    return of_stripes(add_stripes_portable, data, length);
}
#endif

uint64_t checksum(bool simd, const uint8_t *data, size_t length) {
    if (length > LONGEST_SHORT)
        return simd ? of_stripes_simd(data, length) : of_stripes(add_stripes_portable, data, length);
    if (length > 16)
        return length > 128 ? up_to_240(data, length) : up_to_128(data, length);
    return length > 8 ? up_to_16(data, length) : length > 3 ? up_to_8(data, length) : up_to_3(data, length);
}
