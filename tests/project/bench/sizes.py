"""Of the photos and records that the benchmarks are tested on."""

PHOTOS, RECORDS, SIDE = 4, 64, 32
WIDTH, HEIGHT, BLUE_STEP = 256, 224, 60
