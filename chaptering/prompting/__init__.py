"""The prompt, the parser and the sliding window: pure functions that inference and training share."""
