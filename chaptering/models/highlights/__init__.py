"""HiSum scores a video's frames, shots and events jointly, to select the segments of a highlight reel."""

TEXT_ENCODER_MODEL = "sentence-transformers/all-MiniLM-L6-v2"  # It embedded the training captions.
ENCODER_WIDTH = 384
VERSION = "hisum-3"  # Change it when the scores change, to invalidate stored results.
SUMMARY_RATIO = 0.15  # The length of a benchmark summary and of the default reel, relative to the video's.
