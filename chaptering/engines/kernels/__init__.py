"""Attention, linear layers and decoding loops that the engines share."""
