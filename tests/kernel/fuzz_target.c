/* Runs one case on both paths, and aborts if they differ. A case is a Case, then the bytes of its one source.
 *
 * For libFuzzer: clang -g -O1 -fsanitize=fuzzer,address,undefined -I NATIVE, with this file and all of NATIVE
 * but module.c. The tests link it with fuzz_replay.c instead. */
#include "index.h"
#include "jitter.h"
#include "render.h"

enum { MAX_OUT_BYTES = 1 << 20, MAX_SOURCE_SIDE = 4096, JOBS = 2 };

typedef struct {
    Job job;
    uint8_t planar, color, sample, rebuild_index;
    uint32_t out_length;
} Case;

/* How many cases got as far as pixels. */
size_t rendered_cases;

static void require(bool condition) {
    if (!condition)
        abort();
}

/* Memory of exactly the right size, so that the sanitizer sees any step past it. */
static uint8_t *join(Bytes first, Bytes second) {
    uint8_t *joined = malloc(first.length + second.length);
    memcpy(joined, first.data, first.length);
    memcpy(joined + first.length, second.data, second.length);
    return joined;
}

/* The first bytes of the job, which may be anything, serve as the changes. */
static void jitter_on_both_paths(const Job *job, uint8_t *const outs[2], size_t length) {
    Jitter changes[JITTER_COUNT];
    memcpy(changes, job, sizeof changes);
    for (int i = 0; i < JITTER_COUNT; i++) {
        changes[i].kind = ((unsigned)job->window.width + i) % JITTER_COUNT;
        if (job->flip_x)
            changes[i].amount = job->fill[i % RGB] / 128.0 - 0.5;
    }
    for (int path = 0; path < 2; path++)
        jitter_pixels(path && cpu_has_avx2(), changes, JITTER_COUNT, outs[path], length / RGB);
    require(memcmp(outs[0], outs[1], length) == 0);
}

/* On the second path the job runs twice, to meet whatever it left in scratch memory. */
static bool render_on_both_paths(const Case *given, Job job, Bytes source) {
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
    uint8_t *outs[2];
    bool succeeded[2][JOBS];
    for (int path = 0; path < 2; path++) {
        batch.avx2 = path && cpu_has_avx2();
        batch.out = outs[path] = calloc(batch.out_length, 1);
        render_jobs(&batch, jobs, path + 1, succeeded[path]);
    }
    require(succeeded[0][0] == succeeded[1][0] && succeeded[0][0] == succeeded[1][1]);
    require(memcmp(outs[0], outs[1], batch.out_length) == 0);
    if (succeeded[0][0])
        jitter_on_both_paths(&job, outs, batch.out_length);
    free(outs[0]);
    free(outs[1]);
    return succeeded[0][0];
}

/* Whatever file gets an index must also decode. */
static bool index_and_render(const Case *given, Bytes file) {
    uint8_t *stored;
    size_t length;
    SeekIndex index;
    if (build_index(file, &stored, &length) != INDEX_BUILT)
        return false;
    require(open_index((Bytes){stored, length}, &index));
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
               .window = window};
    Case roomy = *given;
    roomy.out_length = window.width * window.height * RGB * sizeof(float);
    uint8_t *source = join((Bytes){stored, length}, file);
    require(render_on_both_paths(&roomy, job, (Bytes){source, length + file.length}));
    free(source);
    free(stored);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Case given;
    if (size < sizeof given)
        return 0;
    memcpy(&given, data, sizeof given);
    Bytes source = {data + sizeof given, size - sizeof given};
    rendered_cases += given.rebuild_index % 2 ? index_and_render(&given, source)
                                              : render_on_both_paths(&given, given.job, source);
    return 0;
}
