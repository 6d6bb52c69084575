/* Runs jobs: each takes one image from its source bytes to its place in a batch. */
#pragma once

#include "output.h"

/* The layout of `JOB` in kernel.py, which explains the fields. A change needs a new `ABI`. */
typedef struct {
    int32_t source, index_source;
    int64_t offset, length, index_offset, index_length;
    int32_t height, width, channels;
    Rect box;
    int32_t resized_width, resized_height;
    Rect window;
    uint8_t fill[RGB], flip_x, flip_y, filter, draft;
    int64_t out_offset;
} Job;

typedef struct {
    Simd simd;
    Format format;
    const Bytes *sources;
    size_t source_count;
    uint8_t *out;
    size_t out_length;
} Batch;

/* Scratch memory and Huffman tables. Using one again saves time, and changes no result. */
typedef struct Workspace Workspace;

/* NULL if memory runs out. */
Workspace *new_workspace(void);
/* Frees each block of scratch memory that is larger than this. */
void trim_workspace(Workspace *workspace, size_t most_bytes);
void free_workspace(Workspace *workspace);

/* `jobs` holds `count` of Job, at any alignment and with any values. A job that fails writes nothing. */
void render_jobs(Workspace *workspace, const Batch *batch, const void *jobs, size_t count, bool *succeeded);
