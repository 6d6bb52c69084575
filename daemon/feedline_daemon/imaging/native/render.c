#include "render.h"

#include "crop.h"
#include "planes.h"
#include "reduced.h"
#include "resize.h"
#include "strips.h"

/* Rows that go through both passes of the resize and into the output while they are in the cache. */
enum { BAND_ROWS = 32 };

struct Workspace {
    CropDecoder decoder;
    Scratch raw_planes, x_taps, y_taps, column_plan, bands;
    StripMemory strips;
};

/* How the window relates to the source, along one axis. */
typedef struct {
    Scaling scaling;
    int box_start;                  /* in source pixels, which a draft has fewer of */
    int margin;                     /* outputs of fill before the image */
    int first, visible;             /* the outputs of image, as pixels of the resized box */
    int source_start, source_count; /* the source pixels that those need */
    bool resized, flip;             /* what is left to do while bands are painted */
    Taps taps;
} Axis;

typedef struct {
    Axis x, y;
    ColumnPlan columns;
    bool in_strips; /* any filter but bilinear: the source is resized before bands are painted */
    StripPlan strips;
    int channels;
    Plane source[RGB]; /* from (x.source_start, y.source_start) */
    Plane packed;      /* in its place, RGB pixels that only have to be split into their channels */
    Plane between;     /* a band after the vertical pass */
} Painter;

static bool is_side(int length) {
    return length >= 1 && length <= MAX_SIDE;
}

static bool has_valid_shape(const Job *job) {
    Rect box = job->box;
    return is_side(job->width) && is_side(job->height) && is_side(box.width) && is_side(box.height) &&
           box.x >= 0 && box.y >= 0 && box.x <= job->width - box.width && box.y <= job->height - box.height &&
           is_side(job->resized_width) && is_side(job->resized_height) && is_side(job->window.width) &&
           is_side(job->window.height) && job->filter < FILTER_COUNT;
}

static bool fits_output(const Batch *batch, const Job *job) {
    uint64_t pixels = (uint64_t)job->window.width * job->window.height;
    uint64_t length = pixels * output_channels(&batch->format) * sample_bytes(&batch->format);
    return job->out_offset >= 0 && job->out_offset + length <= batch->out_length;
}

/* The most that leaves the box at least as large as its result. A filter that does not antialias picks single
 * pixels, which a draft does not have. */
static int choose_reduction(const Job *job) {
    if (!job->draft || job->index_length == 0 || job->filter == FILTER_PLAIN_HAMMING)
        return 1;
    int reduction = MAX_REDUCTION;
    while (reduction > 1 && (job->box.width < reduction * job->resized_width ||
                             job->box.height < reduction * job->resized_height))
        reduction /= 2;
    return reduction;
}

static Axis place_axis(int reduction, int box_start, int box_size, int resized_size, int window_start,
                       int window_size, bool flip) {
    window_start = clamp_int(window_start, -MAX_SIDE, MAX_SIDE); /* further out is all fill just the same */
    int first = max_int(window_start, 0), end = min_int(window_start + window_size, resized_size);
    int visible = max_int(end - first, 0);
    return (Axis){
        .scaling = {box_size, resized_size, reduction, box_start % reduction},
        .box_start = box_start / reduction,
        .margin = flip ? window_start + window_size - end : first - window_start,
        .first = first,
        .visible = visible,
        .source_start = box_start + first,
        .source_count = visible,
        .resized = box_size != resized_size && visible > 0,
        .flip = flip,
    };
}

static bool plan_bilinear(Scratch *memory, Axis *axis) {
    if (!axis->resized)
        return true;
    if (!compute_taps(memory, axis->scaling, axis->first, axis->visible, axis->flip, &axis->taps))
        return false;
    axis->source_start = axis->box_start + axis->taps.source_start;
    axis->source_count = axis->taps.source_count;
    return true;
}

static bool plan_strips(Simd simd, Filter filter, Scratch *memory, Axis *axis, PairTaps *taps) {
    if (!compute_pair_taps(simd, memory, filter, axis->scaling, axis->first, axis->visible, axis->flip, taps))
        return false;
    axis->source_start = axis->box_start + taps->source_start;
    axis->source_count = taps->source_count;
    axis->resized = axis->flip = false;
    return true;
}

static bool plan_job(Workspace *workspace, Simd simd, const Job *job, Painter *painter) {
    Rect box = job->box, window = job->window;
    Axis *x = &painter->x, *y = &painter->y;
    int reduction = choose_reduction(job);
    *x = place_axis(reduction, box.x, box.width, job->resized_width, window.x, window.width, job->flip_x);
    *y = place_axis(reduction, box.y, box.height, job->resized_height, window.y, window.height, job->flip_y);
    painter->in_strips =
        job->filter != FILTER_BILINEAR && (x->resized || y->resized) && x->visible && y->visible;
    painter->strips.vertical_first =
        goes_vertically_first(box.width, box.height, job->resized_width, job->resized_height);
    if (painter->in_strips)
        return plan_strips(simd, job->filter, &workspace->x_taps, x, &painter->strips.x) &&
               plan_strips(simd, job->filter, &workspace->y_taps, y, &painter->strips.y);
    return plan_bilinear(&workspace->x_taps, x) && plan_bilinear(&workspace->y_taps, y) &&
           (!x->resized || plan_columns(simd, &x->taps, &workspace->column_plan, &painter->columns));
}

static bool is_empty(Rect rect) {
    return rect.width == 0 || rect.height == 0;
}

static bool load_jpeg(Workspace *workspace, Simd simd, const Job *job, Bytes file, Bytes stored_index,
                      Rect needed, Painter *painter) {
    SeekIndex index;
    Jpeg jpeg;
    if (!open_index(stored_index, &index) || !parse_header(indexed_file(&index, file), &jpeg) ||
        !index_fits(&index, &jpeg) || jpeg.geometry.width != job->width ||
        jpeg.geometry.height != job->height)
        return false;
    painter->channels = jpeg.geometry.components;
    return is_empty(needed) || decode_crop(&workspace->decoder, simd, &jpeg, &index,
                                           painter->x.scaling.reduction, needed, painter->source);
}

static bool load_raw(Workspace *workspace, Simd simd, const Job *job, Bytes pixels, Rect needed,
                     Painter *painter) {
    int channels = painter->channels = job->channels;
    if ((channels != 1 && channels != RGB) || (uint64_t)job->width * job->height * channels > pixels.length)
        return false;
    if (is_empty(needed))
        return true;
    size_t stride = round_up(needed.width, VECTOR_BYTES), packed_stride = (size_t)job->width * channels;
    const uint8_t *corner = pixels.data + needed.y * packed_stride + needed.x * channels;
    const Axis *x = &painter->x, *y = &painter->y;
    if (channels == RGB && !painter->in_strips && !x->resized && !y->resized && !x->flip && !y->flip) {
        painter->packed = (Plane){(uint8_t *)corner, packed_stride};
        return true;
    }
    uint64_t size = plane_bytes(needed.width, needed.height, stride);
    void *pieces[RGB];
    if (!reserve_pieces(&workspace->raw_planes, channels, (uint64_t[RGB]){size, size, size}, pieces))
        return false;
    for (int c = 0; c < channels; c++)
        painter->source[c] = (Plane){pieces[c], stride};
    if (channels == RGB)
        split_channels(simd, corner, packed_stride, needed.width, needed.height, painter->source);
    else
        copy_plane(needed.width, needed.height, false, (Plane){(uint8_t *)corner, packed_stride},
                   painter->source[0]);
    return true;
}

static bool slice_source(const Batch *batch, int source, int64_t offset, int64_t length, Bytes *part) {
    return source >= 0 && (size_t)source < batch->source_count &&
           slice_bytes(batch->sources[source], offset, length, part);
}

static bool load_source(Workspace *workspace, const Batch *batch, const Job *job, Painter *painter) {
    Rect needed = {painter->x.source_start, painter->y.source_start, painter->x.source_count,
                   painter->y.source_count};
    Bytes image, index;
    painter->packed.pixels = NULL;
    if (!slice_source(batch, job->source, job->offset, job->length, &image))
        return false;
    if (job->index_length == 0)
        return load_raw(workspace, batch->simd, job, image, needed, painter);
    return slice_source(batch, job->index_source, job->index_offset, job->index_length, &index) &&
           load_jpeg(workspace, batch->simd, job, image, index, needed, painter);
}

static bool resize_source(Workspace *workspace, Simd simd, Painter *painter) {
    return !painter->in_strips ||
           resize_in_strips(simd, &painter->strips, &workspace->strips, painter->channels, painter->source);
}

/* Makes `rows` of one channel's visible part, from `first_row` on. */
static void paint_image(const Painter *painter, Simd simd, int channel, int first_row, int rows, Plane out) {
    Plane source = painter->source[channel];
    /* The horizontal pass writes column by column, an order in which the processor does not fetch ahead. */
    if (painter->x.resized)
        for (ptrdiff_t at = 0; at < rows * out.stride - painter->x.margin; at += CACHE_LINE)
            __builtin_prefetch(out.pixels + at, 1, 2);
    if (painter->y.resized) {
        resize_vertically(simd, &painter->y.taps, first_row, rows, painter->x.source_count, source,
                          painter->between);
        source = painter->between;
    } else if (painter->y.flip) {
        source = (Plane){plane_row(source, painter->y.visible - 1 - first_row), -source.stride};
    } else {
        source = plane_at(source, 0, first_row);
    }
    if (painter->x.resized)
        resize_horizontally(simd, &painter->columns, rows, source, out);
    else
        copy_plane(painter->x.visible, rows, painter->x.flip, source, out);
}

/* Makes `rows` of the window from `top` on, as one unbroken run of pixels for each channel. */
static void paint_band(const Painter *painter, Simd simd, const Job *job, int top, int rows,
                       uint8_t *const rgb[RGB]) {
    int width = job->window.width, first = max_int(top, painter->y.margin);
    int image_rows =
        painter->x.visible ? min_int(top + rows, painter->y.margin + painter->y.visible) - first : 0;
    if (image_rows < rows || painter->x.visible < width)
        for (int c = 0; c < RGB; c++)
            memset(rgb[c], job->fill[c], (size_t)rows * width);
    if (image_rows <= 0)
        return;
    Plane image[RGB];
    for (int c = 0; c < RGB; c++)
        image[c] = plane_at((Plane){rgb[c], width}, painter->x.margin, first - top);
    if (painter->packed.pixels) {
        split_channels(simd, plane_row(painter->packed, first - painter->y.margin), painter->packed.stride,
                       painter->x.visible, image_rows, image);
        return;
    }
    for (int c = 0; c < RGB; c++) {
        if (c < painter->channels)
            paint_image(painter, simd, c, first - painter->y.margin, image_rows, image[c]);
        else
            copy_plane(painter->x.visible, image_rows, false, image[0], image[c]);
    }
}

static bool paint_window(Workspace *workspace, const Batch *batch, const Job *job, Painter *painter) {
    const Format *format = &batch->format;
    size_t width = job->window.width, total = width * job->window.height;
    size_t band_rows = min_int(BAND_ROWS, job->window.height), band_size = band_rows * width;
    size_t between_stride = round_up(painter->x.source_count, VECTOR_BYTES);
    enum { BETWEEN = RGB, SPARE, PIECES }; /* after a band for each channel */
    uint64_t sizes[PIECES] = {band_size, band_size, band_size};
    sizes[BETWEEN] = plane_bytes(painter->x.source_count, band_rows, between_stride);
    sizes[SPARE] = RGB * band_size;
    void *pieces[PIECES];
    if (!reserve_pieces(&workspace->bands, PIECES, sizes, pieces))
        return false;
    painter->between = (Plane){pieces[BETWEEN], between_stride};
    uint8_t *image = batch->out + job->out_offset;
    bool direct = format->planar && format->sample == SAMPLE_UINT8 && format->color != COLOR_GRAY;

    for (int top = 0; top < job->window.height; top += BAND_ROWS) {
        int rows = min_int(BAND_ROWS, job->window.height - top);
        uint8_t *rgb[RGB];
        for (int c = 0; c < RGB; c++)
            rgb[c] = direct ? image + reorder_channel(format, c) * total + top * width : pieces[c];
        paint_band(painter, batch->simd, job, top, rows, rgb);
        if (!direct)
            write_pixels(batch->simd, format, rgb, top * width, rows * width, total, pieces[SPARE], image);
    }
    return true;
}

void render_jobs(Workspace *workspace, const Batch *batch, const void *jobs, size_t count, bool *succeeded) {
    for (size_t i = 0; i < count; i++) {
        Job job;
        Painter painter;
        memcpy(&job, (const uint8_t *)jobs + i * sizeof job, sizeof job);
        succeeded[i] = has_valid_shape(&job) && fits_output(batch, &job) &&
                       plan_job(workspace, batch->simd, &job, &painter) &&
                       load_source(workspace, batch, &job, &painter) &&
                       resize_source(workspace, batch->simd, &painter) &&
                       paint_window(workspace, batch, &job, &painter);
    }
}

Workspace *new_workspace(void) {
    return calloc(1, sizeof(Workspace));
}

void trim_workspace(Workspace *workspace, size_t most_bytes) {
    Scratch *blocks[] = {&workspace->decoder.plane_memory,
                         &workspace->raw_planes,
                         &workspace->x_taps,
                         &workspace->y_taps,
                         &workspace->column_plan,
                         &workspace->strips.copying_taps,
                         &workspace->strips.pieces,
                         &workspace->bands};
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
        if (blocks[i]->capacity > most_bytes) {
            free(blocks[i]->memory);
            *blocks[i] = (Scratch){0};
        }
    }
}

void free_workspace(Workspace *workspace) {
    if (!workspace)
        return;
    trim_workspace(workspace, 0);
    free(workspace->decoder.entropy_memory.memory);
    free(workspace);
}
