/* Reading ranges that the page cache has. Each way goes through the ranges in turn, and returns how many of
 * the first are in place and sound. It stops at any trouble, whose cause the caller finds by a plain read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The arrays need no alignment. */
typedef struct {
    const void *ranges; /* `count` of Location */
    const void *starts; /* as many of int64_t: where each goes in `out` */
    size_t count;
    uint8_t *out;
    size_t out_length;
    bool simd;
} Reads;

/* LOCATION in byte_source.py. */
typedef struct {
    uint32_t file, length;
    uint64_t offset, checksum;
} Location;

/* `descriptors` has an int32_t for each range. It never waits for a disk. */
size_t read_cached(const Reads *reads, const void *descriptors);

/* All ranges are of the mapped file. It handles SIGBUS meanwhile, so only one thread may be in it. */
size_t copy_mapped(const Reads *reads, const uint8_t *mapping, size_t length);
