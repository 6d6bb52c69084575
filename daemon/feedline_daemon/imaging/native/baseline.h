/* Writing coefficients as a JPEG of one scan, with Huffman codes that are made for them. */
#pragma once

#include "progressive.h"

/* Takes the geometry and the quantizers from `jpeg`. `copy` lasts until the next call, and has no metadata.
 */
IndexOutcome write_baseline(Indexer *indexer, const Jpeg *jpeg, Coefficients coefficients, Bytes *copy);
