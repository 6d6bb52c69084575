"""Images with captions: COCO, Karpathy-split and prepared files as a source to pack."""
