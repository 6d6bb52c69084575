/* Runs one case on all paths, and aborts if they differ. A case is a Case, then the bytes of its one source.
 *
 * For libFuzzer: clang -g -O1 -fsanitize=fuzzer,address,undefined -I NATIVE, with this file and all of NATIVE
 * but module.c. The tests link it with fuzz_replay.c instead. */
#include <stdio.h>

#include "blur.h"
#include "filters.h"
#include "ids.h"
#include "index.h"
#include "jitter.h"
#include "png.h"
#include "render.h"
#include "warp.h"

enum { MAX_OUT_BYTES = 1 << 20, MAX_SOURCE_SIDE = 4096, JOBS = 2, MAX_PATHS = SIMD_AVX512 + 1 };

/* The source is what the job names, a JPEG to index, or the stream of a PNG of the job's size. */
enum { RENDER, INDEX, PNG, KINDS };

typedef struct {
    Job job;
    uint8_t planar, color, sample, kind;
    uint32_t out_length;
} Case;

/* How many cases got as far as pixels. */
size_t rendered_cases;

/* If set, it gets every result, for a comparison with another processor's. */
FILE *results;

static void require(bool condition) {
    if (!condition)
        abort();
}

static void require_same(const void *first, const void *second, size_t length) {
    require(memcmp(first, second, length) == 0);
    require(!results || fwrite(first, 1, length, results) == length);
}

/* Without vector code the portable path runs twice, since the later paths also reuse memory. */
static int path_count(void) {
    return max_int(cpu_simd() + 1, 2);
}

static Simd simd_of(int path) {
    return min_int(path, cpu_simd());
}

static void require_all_same(uint8_t *const outs[MAX_PATHS], size_t length) {
    for (int path = 2; path < path_count(); path++)
        require(memcmp(outs[0], outs[path], length) == 0);
    require_same(outs[0], outs[1], length);
}

static void free_all(uint8_t *const outs[MAX_PATHS]) {
    for (int path = 0; path < path_count(); path++)
        free(outs[path]);
}

/* Memory of exactly the right size, so that the sanitizer sees any step past it. */
static uint8_t *join(Bytes first, Bytes second) {
    uint8_t *joined = malloc(first.length + second.length);
    memcpy(joined, first.data, first.length);
    memcpy(joined + first.length, second.data, second.length);
    return joined;
}

/* The first bytes of the job, which may be anything, serve as the changes. */
static void jitter_on_all_paths(const Job *job, uint8_t *const outs[MAX_PATHS], size_t length) {
    Jitter changes[JITTER_COUNT];
    memcpy(changes, job, sizeof changes);
    for (int i = 0; i < JITTER_COUNT; i++) {
        changes[i].kind = ((unsigned)job->window.width + i) % JITTER_COUNT;
        if (job->flip_x)
            changes[i].amount = job->fill[i % RGB] / 128.0 - 0.5;
    }
    for (int path = 0; path < path_count(); path++)
        jitter_pixels(simd_of(path), changes, JITTER_COUNT, outs[path], length / RGB);
    require_all_same(outs, length);
}

/* The pixels serve as ids and as the lengths of their runs, and the job as places. */
static void expand_and_look_up(const Job *job, Bytes pixels) {
    size_t id_bytes = 1 + (job->fill[0] & 1), runs = pixels.length / id_bytes % 50, total = 0;
    for (size_t i = 0; i < runs; i++)
        total += pixels.data[i];
    uint8_t *ids = malloc(total * id_bytes + !total);
    require(!total || !expand_runs(pixels.data, pixels.data, runs, id_bytes, ids, total - 1));
    require(expand_runs(pixels.data, pixels.data, runs, id_bytes, ids, total));
    int64_t places[] = {job->box.x, -1, job->box.y, INT64_MIN, job->offset, job->window.x, job->height};
    enum { COUNT = sizeof places / sizeof *places };
    size_t width = 1 + job->fill[1];
    uint8_t *out = malloc(COUNT * COUNT * id_bytes);
    require(look_up_ids(ids, id_bytes, (Lookup){job->window.y, total / width, COUNT, places},
                        (Lookup){job->window.x, width, COUNT, places}, out));
    free(ids);
    free(out);
}

/* The job's first bytes serve as the map, unless it asks for a tame one. The image has memory of exactly its
 * size. */
static void warp_and_blur_on_all_paths(const Job *job, Bytes pixels) {
    enum { MAX_PIXELS = 1 << 11 };
    int count = min_int(pixels.length / RGB, MAX_PIXELS), width = min_int(job->window.width, count);
    if (!width)
        return;
    Warp warp = {.filter = (unsigned)job->window.height % WARP_FILTER_COUNT};
    memcpy(warp.map, job, sizeof warp.map);
    double slant = job->fill[0] / 128.0 - 1, turn = job->flip_y ? job->fill[1] / 128.0 - 1 : 0;
    if (job->flip_x)
        memcpy(warp.map, (double[]){1, slant, job->fill[2] / 16.0 - 8, turn, 1, 0}, sizeof warp.map);
    size_t length = (size_t)RGB * width * (count / width);
    PackedImage source = {memcpy(malloc(length), pixels.data, length), width, count / width};
    uint8_t *outs[MAX_PATHS];
    for (int path = 0; path < path_count(); path++) {
        PackedImage out = {outs[path] = malloc(length), source.width, source.height};
        warp_image(simd_of(path), &warp, source, out);
        require(blur_image(simd_of(path), job->fill[1] / 32.0f, out));
    }
    require_all_same(outs, length);
    free(source.pixels);
    free_all(outs);
}

/* On the later paths the job runs twice, to meet whatever it and earlier cases left in the workspace. */
static bool render_on_all_paths(const Case *given, Job job, Bytes source) {
    static Workspace *used;
    used = used ? used : new_workspace();
    const Job jobs[JOBS] = {job, job};
    Batch batch = {
        .format = {given->planar % 2,
                   given->color % COLOR_COUNT,
                   given->sample % SAMPLE_COUNT,
                   {0.5f, 300, 1e-7f},
                   {1, -2, 0}},
        .sources = &source,
        .source_count = 1,
        .out_length = given->out_length % MAX_OUT_BYTES,
    };
    uint8_t *outs[MAX_PATHS];
    bool succeeded[MAX_PATHS][JOBS];
    for (int path = 0; path < path_count(); path++) {
        batch.simd = simd_of(path);
        batch.out = outs[path] = calloc(batch.out_length, 1);
        Workspace *workspace = path ? used : new_workspace();
        render_jobs(workspace, &batch, jobs, path ? JOBS : 1, succeeded[path]);
        require(!path || (succeeded[path][0] == succeeded[0][0] && succeeded[path][1] == succeeded[0][0]));
        if (path)
            trim_workspace(workspace, 1 << 16);
        else
            free_workspace(workspace);
    }
    require_all_same(outs, batch.out_length);
    if (succeeded[0][0]) {
        jitter_on_all_paths(&job, outs, batch.out_length);
        warp_and_blur_on_all_paths(&job, (Bytes){outs[0], batch.out_length});
        expand_and_look_up(&job, (Bytes){outs[0], batch.out_length});
    }
    free_all(outs);
    return succeeded[0][0];
}

/* Skimming and the path must change nothing. The second indexer keeps its tables and memory from case to
 * case. The index lasts until the next call. */
static bool index_on_all_paths(Bytes file, Bytes *stored) {
    static Indexer used = {.max_pixels = UINT64_MAX};
    Indexer strict = {.max_pixels = UINT64_MAX, .least_skimmed_bytes = SIZE_MAX},
            fresh = {.max_pixels = UINT64_MAX, .least_skimmed_bytes = 1};
    used.simd = cpu_simd();
    used.least_skimmed_bytes = 1;
    Bytes exif, other;
    IndexOutcome outcome = build_index(&used, file, stored, &exif);
    for (int i = 0; i < 2; i++) {
        Indexer *indexer = i ? &fresh : &strict;
        require(build_index(indexer, file, &other, &exif) == outcome);
        if (outcome == INDEX_BUILT) {
            require(other.length == stored->length);
            require_same(other.data, stored->data, other.length);
            require(exif.data >= file.data && exif.data + exif.length <= file.data + file.length);
        }
        free_indexer(indexer);
    }
    return outcome == INDEX_BUILT;
}

/* Whatever file gets an index must also decode. */
static bool index_and_render(const Case *given, Bytes file) {
    Bytes stored;
    SeekIndex index;
    if (!index_on_all_paths(file, &stored))
        return false;
    size_t length = stored.length;
    require(open_index(stored, &index));
    int width = index.geometry.width, height = index.geometry.height;
    Rect box = {0, 0, min_int(width, MAX_SOURCE_SIDE), min_int(height, MAX_SOURCE_SIDE)},
         window = {0, 0, 20, 20};
    Job job = {.offset = length,
               .length = file.length,
               .index_length = length,
               .width = width,
               .height = height,
               .box = box,
               .resized_width = window.width,
               .resized_height = window.height,
               .window = window,
               .filter = given->job.filter % FILTER_COUNT};
    Case roomy = *given;
    roomy.out_length = window.width * window.height * RGB * sizeof(float);
    uint8_t *source = join(stored, file);
    require(render_on_all_paths(&roomy, job, (Bytes){source, length + file.length}));
    free(source);
    return true;
}

/* The box's first pixel must also be what a box of one pixel gives. */
static bool decode_png_on_all_paths(const Job *job, Bytes stream) {
    enum { MAX_SIDE = 512 };
    Png png = {stream, job->width % MAX_SIDE, job->height % MAX_SIDE, job->channels};
    int width = clamp_int(job->box.width, 1, MAX_SIDE), height = clamp_int(job->box.height, 1, MAX_SIDE);
    size_t length = (size_t)RGB * width * height;
    uint8_t *outs[MAX_PATHS], corner[RGB];
    bool succeeded[MAX_PATHS];
    for (int path = 0; path < path_count(); path++) {
        PackedImage out = {outs[path] = calloc(length, 1), width, height};
        succeeded[path] = decode_png(simd_of(path), &png, job->box.x, job->box.y, out);
        require(succeeded[path] == succeeded[0] && memcmp(outs[path], outs[0], length) == 0);
    }
    if (succeeded[0])
        require(decode_png(SIMD_NONE, &png, job->box.x, job->box.y, (PackedImage){corner, 1, 1}) &&
                memcmp(corner, outs[0], RGB) == 0);
    free_all(outs);
    return succeeded[0];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Case given;
    if (size < sizeof given)
        return 0;
    memcpy(&given, data, sizeof given);
    Bytes source = {data + sizeof given, size - sizeof given};
    rendered_cases += given.kind % KINDS == PNG     ? decode_png_on_all_paths(&given.job, source)
                      : given.kind % KINDS == INDEX ? index_and_render(&given, source)
                                                    : render_on_all_paths(&given, given.job, source);
    return 0;
}
