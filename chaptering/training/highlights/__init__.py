"""Trains HiSum, and implements the video summarization benchmark protocol."""
