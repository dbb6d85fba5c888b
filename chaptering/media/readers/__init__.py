"""One reader per container, for what FFmpeg does not report: links, images and hidden entries.

Times are container timestamps in seconds. A chapter whose end is not stored has `end=0`.
"""
