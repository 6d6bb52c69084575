/* The checksum of a cell: XXH3 of 64 bits, with no seed. It equals `xxhash.xxh3_64_intdigest`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool cpu_has_simd(void);

/* Both values of `simd` give the same number. */
uint64_t checksum(bool simd, const uint8_t *data, size_t length);
