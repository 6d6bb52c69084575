#include "render.h"

#include "crop.h"
#include "planes.h"
#include "resize.h"

/* Rows that go through both passes of the resize and into the output while they are in the cache. */
enum { BAND_ROWS = 32 };

typedef struct {
    CropDecoder decoder;
    Scratch raw_planes, x_taps, y_taps, column_plan, bands;
} Workspace;

/* How the window relates to the source, along one axis. */
typedef struct {
    int margin, visible;            /* outputs of fill before the image, and outputs of image */
    int source_start, source_count; /* the source pixels that those need */
    bool resized, flip;
    Taps taps;
} Axis;

typedef struct {
    Axis x, y;
    ColumnPlan columns;
    int channels;
    Plane source[RGB]; /* from (x.source_start, y.source_start) */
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
           is_side(job->window.height);
}

static bool fits_output(const Batch *batch, const Job *job) {
    uint64_t pixels = (uint64_t)job->window.width * job->window.height;
    uint64_t length = pixels * output_channels(&batch->format) * sample_bytes(&batch->format);
    return job->out_offset >= 0 && job->out_offset + length <= batch->out_length;
}

static bool plan_axis(int box_start, int box_size, int resized_size, int window_start, int window_size,
                      bool flip, Scratch *memory, Axis *axis) {
    window_start = clamp_int(window_start, -MAX_SIDE, MAX_SIDE); /* further out is all fill just the same */
    int first = max_int(window_start, 0), end = min_int(window_start + window_size, resized_size);
    axis->margin = flip ? window_start + window_size - end : first - window_start;
    axis->visible = axis->source_count = max_int(end - first, 0);
    axis->source_start = box_start + first;
    axis->resized = box_size != resized_size && axis->visible > 0;
    axis->flip = flip;
    if (!axis->resized)
        return true;
    if (!compute_taps(memory, box_size, resized_size, first, axis->visible, flip, &axis->taps))
        return false;
    axis->source_start = box_start + axis->taps.source_start;
    axis->source_count = axis->taps.source_count;
    return true;
}

static bool plan_job(Workspace *workspace, bool avx2, const Job *job, Painter *painter) {
    Rect box = job->box, window = job->window;
    if (!plan_axis(box.x, box.width, job->resized_width, window.x, window.width, job->flip_x,
                   &workspace->x_taps, &painter->x) ||
        !plan_axis(box.y, box.height, job->resized_height, window.y, window.height, job->flip_y,
                   &workspace->y_taps, &painter->y))
        return false;
    return !painter->x.resized ||
           plan_columns(avx2, &painter->x.taps, &workspace->column_plan, &painter->columns);
}

static bool is_empty(Rect rect) {
    return rect.width == 0 || rect.height == 0;
}

static bool load_jpeg(Workspace *workspace, bool avx2, const Job *job, Bytes file, Bytes stored_index,
                      Rect needed, Painter *painter) {
    SeekIndex index;
    Jpeg jpeg;
    if (!open_index(stored_index, &index) || !parse_header(file, &jpeg) || !index_fits(&index, &jpeg) ||
        jpeg.geometry.width != job->width || jpeg.geometry.height != job->height)
        return false;
    painter->channels = jpeg.geometry.components;
    return is_empty(needed) || decode_crop(&workspace->decoder, avx2, &jpeg, &index, needed, painter->source);
}

static bool load_raw(Workspace *workspace, bool avx2, const Job *job, Bytes pixels, Rect needed,
                     Painter *painter) {
    int channels = painter->channels = job->channels;
    if ((channels != 1 && channels != RGB) || (uint64_t)job->width * job->height * channels > pixels.length)
        return false;
    if (is_empty(needed))
        return true;
    size_t stride = round_up(needed.width, VECTOR_BYTES), packed_stride = (size_t)job->width * channels;
    uint8_t *memory = reserve(&workspace->raw_planes, (uint64_t)channels * stride * needed.height);
    if (!memory)
        return false;
    for (int c = 0; c < channels; c++)
        painter->source[c] = (Plane){memory + c * stride * needed.height, stride};
    const uint8_t *corner = pixels.data + needed.y * packed_stride + needed.x * channels;
    if (channels == RGB)
        split_channels(avx2, corner, packed_stride, needed.width, needed.height, painter->source);
    else
        copy_plane(needed.width, needed.height, false, (Plane){(uint8_t *)corner, packed_stride},
                   painter->source[0]);
    return true;
}

static bool load_source(Workspace *workspace, const Batch *batch, const Job *job, Painter *painter) {
    Rect needed = {painter->x.source_start, painter->y.source_start, painter->x.source_count,
                   painter->y.source_count};
    Bytes image, index;
    if (job->source < 0 || (size_t)job->source >= batch->source_count ||
        !slice_bytes(batch->sources[job->source], job->offset, job->length, &image))
        return false;
    if (job->index_length == 0)
        return load_raw(workspace, batch->avx2, job, image, needed, painter);
    return slice_bytes(batch->sources[job->source], job->index_offset, job->index_length, &index) &&
           load_jpeg(workspace, batch->avx2, job, image, index, needed, painter);
}

/* Makes `rows` of one channel's visible part, from `first_row` on. */
static void paint_image(const Painter *painter, bool avx2, int channel, int first_row, int rows, Plane out) {
    Plane source = painter->source[channel];
    /* The horizontal pass writes column by column, an order in which the processor does not fetch ahead. */
    if (painter->x.resized)
        for (ptrdiff_t at = 0; at < rows * out.stride - painter->x.margin; at += CACHE_LINE)
            __builtin_prefetch(out.pixels + at, 1, 2);
    if (painter->y.resized) {
        resize_vertically(avx2, &painter->y.taps, first_row, rows, painter->x.source_count, source,
                          painter->between);
        source = painter->between;
    } else if (painter->y.flip) {
        source = (Plane){plane_row(source, painter->y.visible - 1 - first_row), -source.stride};
    } else {
        source = plane_at(source, 0, first_row);
    }
    if (painter->x.resized)
        resize_horizontally(avx2, &painter->columns, rows, source, out);
    else
        copy_plane(painter->x.visible, rows, painter->x.flip, source, out);
}

/* Makes `rows` of the window from `top` on, as one unbroken run of pixels for each channel. */
static void paint_band(const Painter *painter, bool avx2, const Job *job, int top, int rows,
                       uint8_t *const rgb[RGB]) {
    int width = job->window.width, first = max_int(top, painter->y.margin);
    int image_rows =
        painter->x.visible ? min_int(top + rows, painter->y.margin + painter->y.visible) - first : 0;
    Plane image[RGB];
    for (int c = 0; c < RGB; c++) {
        if (image_rows < rows || painter->x.visible < width)
            memset(rgb[c], job->fill[c], (size_t)rows * width);
        if (image_rows <= 0)
            continue;
        image[c] = plane_at((Plane){rgb[c], width}, painter->x.margin, first - top);
        if (c < painter->channels)
            paint_image(painter, avx2, c, first - painter->y.margin, image_rows, image[c]);
        else
            copy_plane(painter->x.visible, image_rows, false, image[0], image[c]);
    }
}

static bool paint_window(Workspace *workspace, const Batch *batch, const Job *job, Painter *painter) {
    const Format *format = &batch->format;
    size_t width = job->window.width, total = width * job->window.height;
    size_t band_rows = min_int(BAND_ROWS, job->window.height), band_size = band_rows * width;
    size_t between_stride = round_up(painter->x.source_count, VECTOR_BYTES),
           between_size = band_rows * between_stride;
    uint8_t *memory = reserve(&workspace->bands, between_size + 2 * RGB * band_size);
    if (!memory)
        return false;
    painter->between = (Plane){memory, between_stride};
    uint8_t *staged = memory + between_size, *image = batch->out + job->out_offset;
    bool direct = format->planar && format->sample == SAMPLE_UINT8 && format->color != COLOR_GRAY;

    for (int top = 0; top < job->window.height; top += BAND_ROWS) {
        int rows = min_int(BAND_ROWS, job->window.height - top);
        uint8_t *rgb[RGB];
        for (int c = 0; c < RGB; c++)
            rgb[c] =
                direct ? image + reorder_channel(format, c) * total + top * width : staged + c * band_size;
        paint_band(painter, batch->avx2, job, top, rows, rgb);
        if (!direct)
            write_pixels(batch->avx2, format, rgb, top * width, rows * width, total, staged + RGB * band_size,
                         image);
    }
    return true;
}

void render_jobs(const Batch *batch, const void *jobs, size_t count, bool *succeeded) {
    Workspace workspace = {0};
    for (size_t i = 0; i < count; i++) {
        Job job;
        Painter painter;
        memcpy(&job, (const uint8_t *)jobs + i * sizeof job, sizeof job);
        succeeded[i] = has_valid_shape(&job) && fits_output(batch, &job) &&
                       plan_job(&workspace, batch->avx2, &job, &painter) &&
                       load_source(&workspace, batch, &job, &painter) &&
                       paint_window(&workspace, batch, &job, &painter);
    }
    free_crop_decoder(&workspace.decoder);
    free(workspace.raw_planes.memory);
    free(workspace.x_taps.memory);
    free(workspace.y_taps.memory);
    free(workspace.column_plan.memory);
    free(workspace.bands.memory);
}
