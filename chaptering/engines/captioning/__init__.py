"""Image captioning engines."""
