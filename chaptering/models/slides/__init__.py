"""Finds a video's slides, reads their headings, and combines them with the speech."""
