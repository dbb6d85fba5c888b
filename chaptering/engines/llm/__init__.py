"""Large language model engines."""
