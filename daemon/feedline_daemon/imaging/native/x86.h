/* AVX2 and AVX-512: the features that each needs, and names for code that is the same in both.
 * Only base.h includes this. */
#pragma once

#include <immintrin.h>

#define AVX2_FEATURES "avx2,bmi,bmi2,f16c,movbe"
#define AVX2 __attribute__((target(AVX2_FEATURES)))
#define AVX512 __attribute__((target(AVX2_FEATURES ",avx512bw,avx512vl,avx512vbmi,avx512vbmi2,avx512vnni")))

/* No processor has these three without also having F16C and MOVBE. */
static inline bool cpu_has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
}

/* VBMI2 also leaves out the early processors, which slow their clock for wide vectors. */
static inline bool cpu_has_avx512(void) {
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2") &&
           __builtin_cpu_supports("avx512vnni");
}

AVX2 INLINE __m128i load_16(const void *from) {
    return _mm_loadu_si128(from);
}
AVX2 INLINE __m256i load_32(const void *from) {
    return _mm256_loadu_si256(from);
}
AVX512 INLINE __m512i load_64(const void *from) {
    return _mm512_loadu_si512(from);
}
AVX2 INLINE void store_16(void *to, __m128i value) {
    _mm_storeu_si128(to, value);
}
AVX2 INLINE void store_32(void *to, __m256i value) {
    _mm256_storeu_si256(to, value);
}
AVX512 INLINE void store_64(void *to, __m512i value) {
    _mm512_storeu_si512(to, value);
}

AVX512 INLINE __m512i join_halves(__m256i lower, __m256i upper) {
    return _mm512_inserti64x4(_mm512_castsi256_si512(lower), upper, 1);
}

/* The bytes of the two in turn, from the lower or upper eight of each 16. Packing restores their order. */
AVX2 INLINE __m256i interleave(__m256i first, __m256i second, int half) {
    return half ? _mm256_unpackhi_epi8(first, second) : _mm256_unpacklo_epi8(first, second);
}
AVX512 INLINE __m512i interleave_wide(__m512i first, __m512i second, int half) {
    return half ? _mm512_unpackhi_epi8(first, second) : _mm512_unpacklo_epi8(first, second);
}

/* The operand of a multiply-add that weighs each pair of 16-bit values. */
AVX2 INLINE __m256i weight_pair(int first, int second) {
    return _mm256_set1_epi32((int32_t)((uint32_t)second << 16 | (uint16_t)first));
}

/* Code that differs only in the width of its vectors is in STAGE_x86.h. That is included twice, with
 * BY_WIDTH defined as NARROW and then as WIDE, and it starts with aliases that give its own names a SUFFIX.
 * Other files must spell the suffix out. */
#define NARROW(avx2, avx512) avx2
#define WIDE(avx2, avx512) avx512
#define SUFFIX(name) BY_WIDTH(name##_avx2, name##_avx512)
#define X86 BY_WIDTH(AVX2, AVX512)
#define Vector BY_WIDTH(__m256i, __m512i)
#define MM(intrinsic) BY_WIDTH(_mm256_##intrinsic, _mm512_##intrinsic)
#define load_vector BY_WIDTH(load_32, load_64)
#define store_vector BY_WIDTH(store_32, store_64)
#define interleave_vectors BY_WIDTH(interleave, interleave_wide)
