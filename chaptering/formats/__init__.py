"""Readers and writers of transcripts and chapters. A format is detected from content, not the file name."""
