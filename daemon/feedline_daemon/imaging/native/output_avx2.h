/* The AVX2 part of output.c. */
#pragma once

AVX2 static void mix_gray_avx2(uint8_t *const rgb[RGB], size_t count, uint8_t *out) {
    mix_gray(rgb, count, out);
}

AVX2 static void to_floats_avx2(const Pattern *pattern, Sample sample, const uint8_t *restrict bytes,
                                size_t count, uint8_t *restrict out) {
    size_t size = sample == SAMPLE_FLOAT32 ? sizeof(float) : sizeof(uint16_t);
    /* A batch of floats is far larger than the cache, so a plain store would first read what it replaces. */
    bool past_the_cache = sample == SAMPLE_FLOAT32 && (uintptr_t)out % VECTOR_BYTES == 0;
    for (; count >= PATTERN; count -= PATTERN) {
        for (int i = 0; i < PATTERN;
             i += VECTOR_FLOATS, bytes += VECTOR_FLOATS, out += VECTOR_FLOATS * size) {
            __m256 values = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(bytes)));
            values = _mm256_add_ps(_mm256_mul_ps(values, _mm256_loadu_ps(pattern->scale + i)),
                                   _mm256_loadu_ps(pattern->bias + i));
            if (past_the_cache)
                _mm256_stream_ps((float *)out, values);
            else if (sample == SAMPLE_FLOAT32)
                store_32(out, _mm256_castps_si256(values));
            else
                store_16(out, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
        }
    }
    _mm_sfence();
    _mm256_zeroupper();
    to_floats_portable(pattern, sample, bytes, count, out);
}
