"""The numbers that both sides must agree on."""

MAX_BATCH_SIZE = 1 << 20
MAX_PREFETCH = 64
MAX_VIEWS = 256
MAX_WORKERS = 1024
MAX_WORLD_SIZE = 1 << 20
# Beyond those in flight: the batch in use, the one before it, and one for a copy still under way.
SPARE_SLOTS = 3
# Smaller batches are ordered up to a burst at a time, since waking the daemon costs more than making one.
SMALL_BATCH_BYTES, MAX_BURST = 1 << 20, 16
