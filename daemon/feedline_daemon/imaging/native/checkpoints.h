/* One strict pass over a whole scan, which finds the checkpoints of its seek index. */
#pragma once

#include "index.h"

/* A block takes at least two bits. This keeps a small file that claims a huge size from costing time or
 * memory. */
INLINE bool can_hold_blocks(const Geometry *geometry, uint64_t file_length) {
    return block_count(geometry) <= 4 * file_length;
}

/* Records a checkpoint every `interval` MCUs of each row, and then the position of the scan's end.
 * Refuses all damage that shows, and any block outside the bound of idct.h: decoders differ on both. */
IndexOutcome find_checkpoints(Indexer *indexer, const Jpeg *jpeg, int interval, Checkpoint *checkpoints);
