#include "crop.h"

#include "color.h"
#include "reduced.h"

_Static_assert((int)MAX_RUN_BLOCKS <= (int)MAX_SERIES_BLOCKS, "a run of gray blocks is one series");

/* A stretch is a part of an MCU row that starts at a checkpoint and fits in a lane. It is decoded as one run,
 * or as several if restart markers divide it. */
typedef struct {
    int row, column, end_column; /* of the current run, in MCUs; the run is empty if the lane is idle */
    int stretch_end_column;
    size_t input_end, stretch_end_byte;
    int16_t predictors[MAX_COMPONENTS];
} Run;

/* The pixels that are made of an MCU. */
typedef struct {
    int width, height;
    int luma_side;
    int chroma_width, chroma_height; /* in samples */
} McuSize;

typedef struct {
    Simd simd;
    bool damaged;
    const Jpeg *jpeg;
    const SeekIndex *index;
    EntropyDecoder *entropy;
    McuSize mcu;
    Rect mcus; /* those whose pixels are needed */
    Plane samples[MAX_COMPONENTS];
    _Alignas(WIDE_BYTES) int16_t quantizers[MAX_COMPONENTS][BLOCK_SIZE];
    int stretch_intervals;
    int next_row, next_interval; /* where the next stretch starts */
    Run runs[LANES];
} Crop;

/* In a reduced image, chroma has a sample for each pixel, and needs no upsampling. */
static McuSize mcu_size(const Geometry *geometry, int reduction) {
    int side = BLOCK_SIDE / reduction, width = side * geometry->luma_across,
        height = side * geometry->luma_down;
    return (McuSize){width, height, side, min_int(width, BLOCK_SIDE), min_int(height, BLOCK_SIDE)};
}

static bool is_subsampled(McuSize mcu) {
    return mcu.chroma_width < mcu.width || mcu.chroma_height < mcu.height;
}

/* Upsampling reads the chroma samples next to a pixel's own, which may be in the next MCU. */
static Rect needed_mcus(const Geometry *geometry, McuSize mcu, Rect rect) {
    int reach_x = mcu.chroma_width < mcu.width, reach_y = mcu.chroma_height < mcu.height;
    int left = max_int(rect.x - reach_x, 0) / mcu.width, top = max_int(rect.y - reach_y, 0) / mcu.height;
    int right = min_int(divide_up(rect.x + rect.width + reach_x, mcu.width), geometry->mcus_across);
    int bottom = min_int(divide_up(rect.y + rect.height + reach_y, mcu.height), geometry->mcus_down);
    return (Rect){left, top, right - left, bottom - top};
}

static void start_run(Crop *crop, int lane, uint64_t position) {
    const Jpeg *jpeg = crop->jpeg;
    Run *run = &crop->runs[lane];
    if (position / 8 >= run->stretch_end_byte) {
        crop->damaged = true;
        return;
    }
    run->end_column = run->stretch_end_column;
    if (jpeg->restart_interval) {
        int since_restart = (run->row * jpeg->geometry.mcus_across + run->column) % jpeg->restart_interval;
        run->end_column = min_int(run->end_column, run->column + jpeg->restart_interval - since_restart);
    }
    int blocks = (run->end_column - run->column) * jpeg->geometry.mcu_blocks;
    run->input_end =
        start_lane(crop->entropy, crop->simd, lane, jpeg->file, position, run->stretch_end_byte, blocks);
}

/* The file is seldom in the cache. The next stretch has about as many bytes as the one before it. */
static void prefetch_next_stretch(const Crop *crop, uint64_t length) {
    Bytes file = crop->jpeg->file;
    size_t number = (size_t)crop->next_row * crop->index->row_checkpoints + crop->next_interval;
    uint64_t start = read_position(crop->index, number) / 8;
    uint64_t end = start + (length < LANE_INPUT_BYTES ? length : LANE_INPUT_BYTES) + 2 * CACHE_LINE;
    for (uint64_t at = start; at < end && at < file.length; at += CACHE_LINE)
        __builtin_prefetch(file.data + at, 0, 2);
}

static void start_next_stretch(Crop *crop, int lane) {
    const SeekIndex *index = crop->index;
    int rows_left = crop->mcus.y + crop->mcus.height - crop->next_row;
    if (!rows_left)
        return;
    int end_column = crop->mcus.x + crop->mcus.width, row_end = divide_up(end_column, index->interval);
    /* Stretches get shorter towards the end, so that the lanes finish together. */
    int first = crop->next_interval;
    int intervals_left = (rows_left - 1) * (row_end - crop->mcus.x / index->interval) + row_end - first;
    int end = min_int(first + min_int(crop->stretch_intervals, divide_up(intervals_left, LANES)), row_end);
    size_t row_start = (size_t)crop->next_row * index->row_checkpoints;
    Checkpoint checkpoint = read_checkpoint(index, row_start + first);
    uint64_t end_byte = (read_position(index, row_start + end) + 7) / 8;

    Run *run = &crop->runs[lane];
    run->row = crop->next_row;
    run->column = run->end_column = first * index->interval;
    run->stretch_end_column = min_int(end * index->interval, end_column);
    run->stretch_end_byte = end_byte <= crop->jpeg->file.length ? end_byte : 0;
    memcpy(run->predictors, checkpoint.predictors, sizeof run->predictors);
    start_run(crop, lane, checkpoint.position);

    crop->next_interval = end;
    if (end == row_end) {
        crop->next_row++;
        crop->next_interval = crop->mcus.x / index->interval;
    }
    if (rows_left > 1 || end < row_end)
        prefetch_next_stretch(crop, end_byte - checkpoint.position / 8);
}

static void accumulate_dc(const Geometry *geometry, const Run *run, int16_t *coefficients) {
    int luma_blocks = geometry->luma_across * geometry->luma_down;
    int16_t luma = run->predictors[0], cb = run->predictors[1], cr = run->predictors[2];
    for (int column = run->column; column < run->end_column; column++) {
        for (int block = 0; block < luma_blocks; block++, coefficients += BLOCK_SIZE)
            coefficients[0] = luma += coefficients[0];
        if (geometry->components == RGB) {
            coefficients[0] = cb += coefficients[0];
            coefficients[BLOCK_SIZE] = cr += coefficients[BLOCK_SIZE];
            coefficients += 2 * BLOCK_SIZE;
        }
    }
}

/* MCUs between the checkpoint and the crop's left edge are decoded only to get past them. */
static void transform_run(const Crop *crop, const Run *run, const int16_t *coefficients) {
    const Geometry *geometry = &crop->jpeg->geometry;
    const McuSize mcu = crop->mcu;
    int first = max_int(run->column, crop->mcus.x);
    if (first >= run->end_column)
        return;
    BlockSeries series = {.count = run->end_column - first,
                          .coefficient_step = geometry->mcu_blocks * BLOCK_SIZE};
    series.coefficients = coefficients + (first - run->column) * series.coefficient_step;
    for (int c = 0; c < geometry->components; c++) {
        int width = c ? mcu.chroma_width : mcu.width, block_width = c ? width : mcu.luma_side;
        int height = c ? mcu.chroma_height : mcu.height, block_height = c ? height : mcu.luma_side;
        Plane corner =
            plane_at(crop->samples[c], (first - crop->mcus.x) * width, (run->row - crop->mcus.y) * height);
        series.quantizers = crop->quantizers[c];
        series.out_step = width;
        for (int y = 0; y < height; y += block_height) {
            for (int x = 0; x < width; x += block_width, series.coefficients += BLOCK_SIZE) {
                series.out = plane_at(corner, x, y);
                transform_to_size(crop->simd, &series, block_width, block_height);
            }
        }
    }
}

/* Turns a decoded run into samples, and gives its lane the next one. */
static void complete_run(Crop *crop, int lane) {
    Run *run = &crop->runs[lane];
    accumulate_dc(&crop->jpeg->geometry, run, crop->entropy->coefficients[lane]);
    transform_run(crop, run, crop->entropy->coefficients[lane]);
    crop->damaged |= !clear_lane(crop->entropy, lane);
    run->column = run->end_column;
    if (crop->damaged)
        return;
    if (run->column < run->stretch_end_column) {
        memset(run->predictors, 0, sizeof run->predictors);
        start_run(crop, lane, 8 * ((uint64_t)run->input_end + MARKER_BYTES));
    } else {
        start_next_stretch(crop, lane);
    }
}

static bool is_busy(const Crop *crop, int lane) {
    return crop->runs[lane].column < crop->runs[lane].end_column;
}

static bool all_are_busy(const Crop *crop) {
    for (int lane = 0; lane < LANES; lane++)
        if (!is_busy(crop, lane))
            return false;
    return true;
}

static void decode_samples(Crop *crop) {
    for (int lane = 0; lane < LANES; lane++)
        start_next_stretch(crop, lane);
    while (all_are_busy(crop)) {
        advance_lanes(crop->entropy, crop->simd);
        for (int lane = 0; lane < LANES; lane++)
            if (lane_is_done(crop->entropy, lane))
                complete_run(crop, lane);
    }
    /* Also after damage, so that every lane is left clear for the next image. */
    for (int lane = 0; lane < LANES; lane++) {
        while (is_busy(crop, lane)) {
            finish_lane(crop->entropy, crop->simd, lane);
            complete_run(crop, lane);
        }
    }
}

/* Components at full resolution are decoded where their colour will be. Subsampled ones get planes of their
 * own. */
static bool reserve_planes(CropDecoder *decoder, Crop *crop, Rect area, Plane rgb[RGB]) {
    const Geometry *geometry = &crop->jpeg->geometry;
    bool subsampled = is_subsampled(crop->mcu);
    /* An odd number of vectors, so that the rows of a block do not compete for the same cache sets. */
    size_t stride = round_up(area.width, VECTOR_BYTES) | VECTOR_BYTES;
    int chroma_width = crop->mcus.width * BLOCK_SIDE, chroma_rows = crop->mcus.height * BLOCK_SIDE;
    size_t chroma_stride = round_up(chroma_width + 2, VECTOR_BYTES); /* with the repeated edges */
    uint64_t size = plane_bytes(area.width, area.height, stride);
    /* The first row's left edge is one byte before it, but a whole vector keeps the rows aligned. */
    uint64_t chroma_size = VECTOR_BYTES + plane_bytes(chroma_width, chroma_rows, chroma_stride);
    uint64_t sizes[RGB + 2] = {size, size, size, chroma_size, chroma_size};
    void *pieces[RGB + 2];
    if (!reserve_pieces(&decoder->plane_memory, subsampled ? RGB + 2 : geometry->components, sizes, pieces))
        return false;
    for (int c = 0; c < geometry->components; c++)
        crop->samples[c] = rgb[c] = (Plane){pieces[c], stride};
    for (int c = 1; c < RGB && subsampled; c++) {
        uint8_t *piece = pieces[RGB + c - 1];
        POISON(piece, VECTOR_BYTES - 1);
        crop->samples[c] = (Plane){piece + VECTOR_BYTES, chroma_stride};
    }
    return true;
}

static bool prepare_entropy_decoder(CropDecoder *decoder, Simd simd, const Jpeg *jpeg) {
    if (!decoder->entropy) {
        decoder->entropy = reserve(&decoder->entropy_memory, sizeof *decoder->entropy);
        if (!decoder->entropy)
            return false;
        init_entropy_decoder(decoder->entropy);
    }
    return load_tables(decoder->entropy, simd, jpeg);
}

/* The image as the colour conversion gets it. */
static Geometry reduced_geometry(const Geometry *geometry, int reduction) {
    if (reduction == 1)
        return *geometry;
    Geometry reduced = {.width = divide_up(geometry->width, reduction),
                        .height = divide_up(geometry->height, reduction),
                        .components = geometry->components,
                        .luma_across = 1,
                        .luma_down = 1};
    complete_geometry(&reduced);
    return reduced;
}

bool decode_crop(CropDecoder *decoder, Simd simd, const Jpeg *jpeg, const SeekIndex *index, int reduction,
                 Rect rect, Plane planes[RGB]) {
    const Geometry *geometry = &jpeg->geometry;
    if (reduction > 1 && block_order(simd) != PAIRED_ORDER)
        simd = SIMD_BASIC; /* reduced.c reads only that order */
    if (!prepare_entropy_decoder(decoder, simd, jpeg))
        return false;
    McuSize mcu = mcu_size(geometry, reduction);
    Rect mcus = needed_mcus(geometry, mcu, rect);
    Rect area = {mcus.x * mcu.width, mcus.y * mcu.height, mcus.width * mcu.width, mcus.height * mcu.height};
    Crop crop = {
        .simd = simd,
        .jpeg = jpeg,
        .index = index,
        .entropy = decoder->entropy,
        .mcu = mcu,
        .mcus = mcus,
        .stretch_intervals = MAX_RUN_BLOCKS / (index->interval * geometry->mcu_blocks),
        .next_row = mcus.y,
        .next_interval = mcus.x / index->interval,
    };
    for (int c = 0; c < geometry->components; c++)
        for (int k = 0; k < BLOCK_SIZE; k++)
            crop.quantizers[c][block_order(simd) == ZIGZAG_ORDER ? k : COEFFICIENT_PLACES[k]] =
                (int16_t)jpeg->quantizers[c][k];
    if (!reserve_planes(decoder, &crop, area, planes))
        return false;

    decode_samples(&crop);
    if (crop.damaged)
        return false;
    Geometry decoded = reduced_geometry(geometry, reduction);
    if (geometry->components == RGB)
        convert_color(simd, &decoded, area, rect, crop.samples, planes);
    for (int c = 0; c < geometry->components; c++)
        planes[c] = plane_at(planes[c], rect.x - area.x, rect.y - area.y);
    return true;
}
