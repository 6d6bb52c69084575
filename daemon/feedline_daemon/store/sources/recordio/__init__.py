"""RecordIO, as MXNet's im2rec and InsightFace write it: a .rec file, and perhaps its .idx."""
