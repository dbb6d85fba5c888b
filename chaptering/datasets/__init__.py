"""Collections of recordings, and the files that accompany them."""
