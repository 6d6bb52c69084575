/* Runs jobs: each takes one image from its source bytes to its place in a batch. */
#pragma once

#include "output.h"

/* The layout of `JOB` in kernel.py, which explains the fields. */
typedef struct {
    int32_t source;
    int64_t offset, length, index_offset, index_length;
    int32_t height, width, channels;
    Rect box;
    int32_t resized_width, resized_height;
    Rect window;
    uint8_t fill[RGB], flip_x, flip_y;
    int64_t out_offset;
} Job;

typedef struct {
    bool avx2;
    Format format;
    const Bytes *sources;
    size_t source_count;
    uint8_t *out;
    size_t out_length;
} Batch;

/* `jobs` holds `count` of Job, at any alignment and with any values. A job that fails writes nothing. */
void render_jobs(const Batch *batch, const void *jobs, size_t count, bool *succeeded);
