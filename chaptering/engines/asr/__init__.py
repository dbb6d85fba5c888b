"""Automatic speech recognition (ASR) engines and voice activity detection."""
